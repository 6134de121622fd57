/* SPDX-License-Identifier: BSD-2-Clause */
#include "pmi.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli.h"
#include "hmem/symbols.h"
#include "hmem/util.h"
#include "layout.h"

#define GIVE_UP "; use --listen and --connect, or --local"

enum {
	LINE_BYTES = 1024,
	PMIX_STRING = 3,
	PMIX_GLOBAL = 3
};

static unsigned own_rank;

/* PMI-1 is lines of "name=value" words over a socket that the launcher has opened. */
static int pmi_socket;
static char store_name[CLI_PMI_VALUE_BYTES];

static void read_line(char line[LINE_BYTES])
{
	size_t len = 0;

	while (len < LINE_BYTES - 1 && TEMP_FAILURE_RETRY(read(pmi_socket, line + len, 1)) == 1 &&
	       line[len] != '\n')
		len++;
	line[len] = '\0';
}

/* Sends one command. If `field` is not NULL, it is the text before the value that is wanted. */
__attribute__((format(printf, 3, 4))) static void ask(const char *field, char *value,
						      const char *format, ...)
{
	char line[LINE_BYTES];
	const char *found;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	send(pmi_socket, line, strlen(line), MSG_NOSIGNAL);
	read_line(line);
	found = strstr(line, field ? field : "cmd=");
	if (!found || (strstr(line, " rc=") && !strstr(line, " rc=0")))
		cli_die(CLI_FAILED, "the launcher's PMI answered \"%s\"" GIVE_UP, line);
	if (field) {
		found += strlen(field);
		snprintf(value, CLI_PMI_VALUE_BYTES, "%.*s", (int)strcspn(found, " "), found);
	}
}

static void swap_by_pmi1(const char *key, const char *ours, char theirs[CLI_PMI_VALUE_BYTES])
{
	ask(NULL, NULL, "cmd=put kvsname=%s key=fi_hmem-%s-%u value=%s\n", store_name, key,
	    own_rank, ours);
	ask(NULL, NULL, "cmd=barrier_in\n");
	ask(" value=", theirs, "cmd=get kvsname=%s key=fi_hmem-%s-%u\n", store_name, key,
	    !own_rank);
}

static void finish_pmi1(void)
{
	ask(NULL, NULL, "cmd=finalize\n");
}

static const struct cli_pmi *start_pmi1(const char *descriptor)
{
	static const struct cli_pmi pmi = { swap_by_pmi1, finish_pmi1 };

	pmi_socket = (int)strtol(descriptor, NULL, 10);
	ask(NULL, NULL, "cmd=init pmi_version=1 pmi_subversion=1\n");
	ask(" kvsname=", store_name, "cmd=get_my_kvsname\n");
	return &pmi;
}

/* These are pmix_proc_t and pmix_value_t of the PMIx standard's ABI. */
struct pmix_process {
	char job[256];
	uint32_t rank;
};

struct pmix_value {
	uint16_t type;
	const char *string;
	char rest_of_union[32];
};

struct pmix_info;

static struct {
	int (*init)(struct pmix_process *self, struct pmix_info *info, size_t count);
	int (*put)(uint8_t scope, const char *key, struct pmix_value *value);
	int (*commit)(void);
	int (*fence)(const struct pmix_process *processes, size_t process_count,
		     const struct pmix_info *info, size_t count);
	int (*get)(const struct pmix_process *process, const char *key,
		   const struct pmix_info *info, size_t count, struct pmix_value **value);
	int (*finalize)(const struct pmix_info *info, size_t count);
	struct pmix_process other;
} pmix;

static void must(int status, const char *call)
{
	if (status)
		cli_die(CLI_FAILED, "%s failed with %d" GIVE_UP, call, status);
}

static void swap_by_pmix(const char *key, const char *ours, char theirs[CLI_PMI_VALUE_BYTES])
{
	struct pmix_value *value = NULL;

	must(pmix.put(PMIX_GLOBAL, key,
		      &(struct pmix_value){ .type = PMIX_STRING, .string = ours }),
	     "PMIx_Put");
	must(pmix.commit(), "PMIx_Commit");
	must(pmix.fence(NULL, 0, NULL, 0), "PMIx_Fence");
	must(pmix.get(&pmix.other, key, NULL, 0, &value) || value->type != PMIX_STRING, "PMIx_Get");
	snprintf(theirs, CLI_PMI_VALUE_BYTES, "%s", value->string);
	free((char *)value->string);
	free(value);
}

/* The other rank may have yet to fetch the last value. */
static void finish_pmix(void)
{
	must(pmix.fence(NULL, 0, NULL, 0), "PMIx_Fence");
	must(pmix.finalize(NULL, 0), "PMIx_Finalize");
}

/* An MPI that brings its own PMIx keeps it beside its other libraries. */
static void *load_pmix(void)
{
	char *prefix = cli_mpi_prefix();
	char *path = cli_format("%s/lib/libpmix.so.2", prefix ? prefix : "");
	void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);

	free(path);
	free(prefix);
	return library ? library : dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
}

static const struct cli_pmi *start_pmix(void)
{
	static const struct cli_pmi pmi = { swap_by_pmix, finish_pmix };
	const struct hmem_symbol symbols[] = {
		{ "PMIx_Init", &pmix.init, true },     { "PMIx_Put", &pmix.put, true },
		{ "PMIx_Commit", &pmix.commit, true }, { "PMIx_Fence", &pmix.fence, true },
		{ "PMIx_Get", &pmix.get, true },       { "PMIx_Finalize", &pmix.finalize, true },
	};
	void *library = load_pmix();

	if (!library || hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols)))
		return NULL;
	/* The stores in shared memory work only if the launcher has the same release of PMIx. */
	setenv("PMIX_MCA_gds", "hash", true);
	must(pmix.init(&pmix.other, NULL, 0), "PMIx_Init");
	pmix.other.rank = !own_rank;
	return &pmi;
}

const struct cli_pmi *cli_pmi_start(unsigned rank)
{
	const char *descriptor = getenv("PMI_FD");

	own_rank = rank;
	if (descriptor)
		return start_pmi1(descriptor);
	return getenv("PMIX_NAMESPACE") ? start_pmix() : NULL;
}
