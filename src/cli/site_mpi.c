/* SPDX-License-Identifier: BSD-2-Clause */
#include "site_mpi.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "hmem/util.h"
#include "layout.h"
#include "probe.h"

/* This is the largest MPI_MAX_LIBRARY_VERSION_STRING of any MPI. */
#define VERSION_BYTES 8192

/* The library beside the launcher comes first, as a module may have put only that on a path. */
static void *load_mpi(void)
{
	static const char *const names[] = {
		"libmpi.so",	  "libmpi.so.40",      "libmpi.so.12",
		"libmpich.so.12", "libmpi_cray.so.12", "libmpi_abi.so"
	};
	char *prefix = cli_mpi_prefix();
	void *library = NULL;
	glob_t found;

	if (prefix && !chdir(prefix) &&
	    !glob("./lib{,64}{,/release}/libmpi.so.[0-9]*", GLOB_BRACE, NULL, &found)) {
		char *path = realpath(found.gl_pathv[0], NULL);

		library = path ? dlopen(path, RTLD_LAZY | RTLD_GLOBAL) : NULL;
		free(path);
		globfree(&found);
	}
	for (size_t i = 0; !library && i < HMEM_COUNT(names); i++)
		library = dlopen(names[i], RTLD_LAZY | RTLD_GLOBAL);
	free(prefix);
	return library;
}

/* These are the marks by which the layer, in src/mpi/library.c, knows each ABI. */
static const char *find_abi(void *library)
{
	int (*get_version)(int *major, int *minor) = dlsym(library, "PMPI_Abi_get_version");
	int major = 0;
	int minor;

	if (get_version && !get_version(&major, &minor) && major == 1)
		return "standard";
	if (dlsym(library, "ompi_mpi_comm_world"))
		return "openmpi";
	return dlsym(library, "MPIR_Dup_fn") ? "mpich" : "";
}

static void ask_for_mpi(void *answer)
{
	static char version[VERSION_BYTES];
	struct cli_mpi_facts *facts = answer;
	void *library = load_mpi();
	int (*describe)(char *text, int *len) =
		library ? dlsym(library, "MPI_Get_library_version") : NULL;
	const struct link_map *map;
	char *end = facts->name;

	if (!describe || dlinfo(library, RTLD_DI_LINKMAP, &map) ||
	    !realpath(map->l_name, facts->library))
		return;
	describe(version, &(int){ 0 });
	version[hmem_min(strcspn(version, ",\n"), sizeof(facts->name) - 1)] = '\0';
	for (char *rest = version, *word; (word = strsep(&rest, " \t"));)
		end = stpcpy(stpcpy(end, end > facts->name && *word ? " " : ""), word);
	snprintf(facts->abi, sizeof(facts->abi), "%s", find_abi(library));
}

struct cli_mpi_facts cli_find_mpi(void)
{
	struct cli_mpi_facts facts = { .library = "" };

	if (!cli_ask_in_child(ask_for_mpi, &facts, sizeof(facts)))
		*facts.library = '\0';
	return facts;
}

const char *cli_mpi_treatment(const struct cli_mpi_facts *facts)
{
	if (!*facts->abi)
		return "the MPI layer does not know its ABI and leaves it alone, so it needs GPU "
		       "support of its own";
	if (!strncmp(facts->name, "Open MPI", strlen("Open MPI")))
		return "the MPI layer stages the device buffers that it cannot take itself; over "
		       "libfabric (--mpi-ofi), contiguous sends and receives take the tagged path "
		       "below";
	if (!strncmp(facts->name, "MPICH Version", strlen("MPICH Version")))
		return "the MPI layer stages the device buffers that it cannot take itself; over "
		       "libfabric (--mpi-ofi), with one rank on each node or MPIR_CVAR_NOLOCAL=1, "
		       "contiguous sends and receives take the tagged path below";
	return "the MPI layer stages every device buffer, unless this MPI's own GPU support is on";
}
