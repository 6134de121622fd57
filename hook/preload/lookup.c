/* SPDX-License-Identifier: BSD-2-Clause */
#include "lookup.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "search_path.h"

/* A lookup is remembered, because each new one would discard the caller's pending dlerror(). */
struct binding {
	struct binding *next;
	struct hmem_libfabric libfabric;
	const char *abi;
	char caller[];
};

struct search {
	const char *prefix;
	const char *path;
};

/* It only grows, so it needs no lock. */
static struct binding *_Atomic bindings;

const char *hmem_file_of(const void *address)
{
	Dl_info where;

	return dladdr(address, &where) && where.dli_fname ? where.dli_fname : "";
}

bool hmem_file_is(const char *path, const char *prefix)
{
	const char *slash = strrchr(path, '/');

	return !strncmp(slash ? slash + 1 : path, prefix, strlen(prefix));
}

static int match_library(struct dl_phdr_info *library, size_t size, void *data)
{
	struct search *search = data;

	if (hmem_file_is(library->dlpi_name, search->prefix))
		search->path = library->dlpi_name;
	return search->path != NULL;
}

static const char *find_loaded(const char *prefix)
{
	struct search search = { .prefix = prefix };

	dl_iterate_phdr(match_library, &search);
	return search.path;
}

/*
 * fi_hmem knows only its own libfabric's default search, and the program may find another through
 * its RPATH. That one would have found the providers that lie beside it.
 */
static void keep_providers_beside(const char *library)
{
	char folder[PATH_MAX];

	if (!library || !hmem_path_is_default() || !realpath(library, folder))
		return;
	folder[strrchr(folder, '/') - folder] = '\0';
	if (hmem_holds_core_providers(folder) && !hmem_path_lead_with(folder))
		fprintf(stderr, "hmem-hook: cannot add %s to FI_PROVIDER_PATH: %s\n", folder,
			strerror(errno));
}

/* Intel MPI opens the libfabric beside it with dlopen(), so its queries never come to us. */
__attribute__((constructor)) static void keep_providers_of_program(void)
{
	const int saved_errno = errno;

	keep_providers_beside(find_loaded("libfabric.so"));
	keep_providers_beside(find_loaded("libmpi.so"));
	errno = saved_errno;
}

/* A module that was linked with the preload library finds our own entry point in its scope. */
static bool resolve(void *scope, const char *abi, struct hmem_libfabric *found)
{
	found->getinfo = dlvsym(scope, "fi_getinfo", abi);
	found->dupinfo = dlvsym(scope, "fi_dupinfo", abi);
	found->freeinfo = dlvsym(scope, "fi_freeinfo", abi);
	return found->getinfo && found->dupinfo && found->freeinfo &&
	       hmem_file_of((const void *)found->getinfo) != hmem_file_of(&bindings);
}

/* Looks in a loaded library and in those that it depends on. */
static bool resolve_in(const char *path, const char *abi, struct hmem_libfabric *found)
{
	void *library = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	const bool resolved = library && resolve(library, abi, found);

	if (library)
		dlclose(library);
	return resolved;
}

/*
 * The loader's own order is the global scope, and then what a local module depends on. The names
 * are for a caller that has no such dependency or that made a tail call. Python wheels rename
 * their copy to libfabric-HASH.
 */
static bool search_scopes(const char *caller, const char *abi, struct hmem_libfabric *found)
{
	return resolve(RTLD_NEXT, abi, found) || resolve_in(caller, abi, found) ||
	       resolve_in("libfabric.so.1", abi, found) ||
	       resolve_in(find_loaded("libfabric-"), abi, found);
}

static bool is_still(const void *function, const char *name)
{
	Dl_info where;

	return dladdr(function, &where) && where.dli_saddr == function &&
	       !strcmp(where.dli_sname, name);
}

/* The program may have unloaded libfabric since. */
static const struct binding *recall(const char *caller, const char *abi)
{
	const struct binding *binding = bindings;

	for (; binding; binding = binding->next)
		if (!strcmp(binding->abi, abi) && !strcmp(binding->caller, caller) &&
		    is_still((const void *)binding->libfabric.getinfo, "fi_getinfo") &&
		    is_still((const void *)binding->libfabric.dupinfo, "fi_dupinfo"))
			break;
	return binding;
}

static void remember(const char *caller, const char *abi, const struct hmem_libfabric *found)
{
	const size_t size = strlen(caller) + 1;
	struct binding *binding = malloc(sizeof(*binding) + size);

	if (!binding)
		return;
	*binding = (struct binding){ .next = bindings, .libfabric = *found, .abi = abi };
	memcpy(binding->caller, caller, size);
	while (!atomic_compare_exchange_weak(&bindings, &binding->next, binding))
		;
}

bool hmem_lookup(const char *caller, const char *abi, struct hmem_libfabric *found)
{
	const int saved_errno = errno;
	const struct binding *known = recall(caller, abi);
	bool resolved;

	if (known) {
		*found = known->libfabric;
		return true;
	}
	resolved = search_scopes(caller, abi, found);
	dlerror();
	if (resolved) {
		remember(caller, abi, found);
		keep_providers_beside(hmem_file_of((const void *)found->getinfo));
	}
	errno = saved_errno;
	return resolved;
}
