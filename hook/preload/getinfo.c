/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Interposes fi_getinfo, in which libfabric gives hooks no say. This library does not link to
 * libfabric: it is loaded into shells and launchers too, and must not choose the program's copy.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#include <rdma/fi_errno.h>

#include "hmem/util.h"
#include "hook_list.h"
#include "offers.h"

/* libfabric marks the queries that it makes for itself with bits above all public flags. */
#define PRIVATE_FLAGS (~0ULL << 58)

struct search {
	const char *prefix;
	const char *path;
};

static _Thread_local bool inside_query;

static int match_library(struct dl_phdr_info *library, size_t size, void *data)
{
	struct search *search = data;
	const char *slash = strrchr(library->dlpi_name, '/');
	const char *name = slash ? slash + 1 : library->dlpi_name;

	if (!strncmp(name, search->prefix, strlen(search->prefix)))
		search->path = library->dlpi_name;
	return search->path != NULL;
}

static const char *find_loaded(const char *prefix)
{
	struct search search = { .prefix = prefix };

	dl_iterate_phdr(match_library, &search);
	return search.path;
}

/* RTLD_NEXT misses a libfabric that came in through a local module, as it does in Open MPI. */
static void *hold_libfabric(void)
{
	void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
	const char *renamed = library ? NULL : find_loaded("libfabric-"); /* in a Python wheel */

	return renamed ? dlopen(renamed, RTLD_LAZY | RTLD_NOLOAD) : library;
}

static bool resolve(void *library, const char *abi, struct hmem_query *query)
{
	query->getinfo = dlvsym(library, "fi_getinfo", abi);
	query->dupinfo = dlvsym(library, "fi_dupinfo", abi);
	query->freeinfo = dlvsym(library, "fi_freeinfo", abi);
	return query->getinfo && query->dupinfo && query->freeinfo;
}

/* Meaningful once libfabric has loaded its plugins, which its first query makes it do. */
static bool hook_will_run(void)
{
	static atomic_bool warned;

	if (!hmem_hook_is_named())
		return false;
	if (find_loaded(HMEM_PLUGIN_FILE))
		return true;
	if (!atomic_exchange(&warned, true))
		fputs("hmem-hook: FI_HOOK names hmem, but libfabric did not load " HMEM_PLUGIN_FILE
		      ", so device buffers will not work; check FI_PROVIDER_PATH\n",
		      stderr);
	return false;
}

static bool asks_for_hmem(const struct fi_info *hints)
{
	return hints && (hints->caps | (hints->tx_attr ? hints->tx_attr->caps : 0) |
			 (hints->rx_attr ? hints->rx_attr->caps : 0)) &
				FI_HMEM;
}

static int answer(const struct hmem_query *query, struct fi_info **info)
{
	const bool nested = inside_query;
	int ret;

	inside_query = true;
	ret = query->getinfo(query->version, query->node, query->service, query->flags,
			     query->hints, info);
	if (!nested && !(query->flags & (PRIVATE_FLAGS | FI_PROV_ATTR_ONLY)) &&
	    (!ret || ret == -FI_ENODATA) && hook_will_run() && asks_for_hmem(query->hints)) {
		if (ret)
			*info = NULL;
		hmem_offers_widen(query, info);
		ret = *info ? 0 : -FI_ENODATA;
	}
	inside_query = nested;
	return ret;
}

/* Nothing is remembered between calls, as the program may unload libfabric. */
static int interpose(const char *abi, struct hmem_query *query, struct fi_info **info)
{
	void *library = hold_libfabric();
	int ret = -FI_ENOSYS;

	if (resolve(library ? library : RTLD_NEXT, abi, query))
		ret = answer(query, info);
	if (library)
		dlclose(library);
	return ret;
}

/* The attribute survives link-time optimisation, where a compiler has it. */
#if __has_attribute(symver)
#define BIND_VERSION(name, abi) __attribute__((symver("fi_getinfo@" abi)))
#else
#define BIND_VERSION(name, abi) __asm__(".symver " #name ", fi_getinfo@" abi);
#endif

/*
 * A symbol version fixes the layout of struct fi_info, and only the entry point tells which one
 * the caller has. None is the default version, so dlsym() never finds us.
 */
#define ENTRY_POINT(name, abi) \
	BIND_VERSION(name, abi) \
	HMEM_EXPORT __typeof__(fi_getinfo)(name); \
	int name(uint32_t version, const char *node, const char *service, uint64_t flags, \
		 const struct fi_info *hints, struct fi_info **info) \
	{ \
		struct hmem_query query = { .version = version, \
					    .node = node, \
					    .service = service, \
					    .flags = flags, \
					    .hints = hints }; \
\
		return interpose(abi, &query, info); \
	}

ENTRY_POINT(getinfo_1_0, "FABRIC_1.0")
ENTRY_POINT(getinfo_1_1, "FABRIC_1.1")
ENTRY_POINT(getinfo_1_2, "FABRIC_1.2")
ENTRY_POINT(getinfo_1_3, "FABRIC_1.3")
ENTRY_POINT(getinfo_1_7, "FABRIC_1.7")
ENTRY_POINT(getinfo_1_8, "FABRIC_1.8")
ENTRY_POINT(getinfo_1_9, "FABRIC_1.9")
ENTRY_POINT(getinfo_1_10, "FABRIC_1.10")
