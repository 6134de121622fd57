/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Interposes fi_getinfo, in which libfabric gives hooks no say. This library does not link to
 * libfabric: it is loaded into shells and launchers too, and must not choose the program's copy.
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <rdma/fi_errno.h>

#include "handles.h"
#include "hmem/mpi_layer.h"
#include "hmem/util.h"
#include "hook_list.h"

#pragma weak hmem_mpi_has_reported

/* libfabric marks the queries that it makes for itself with bits above all public flags. */
#define PRIVATE_FLAGS (~0ULL << 58)

static _Thread_local bool inside_query;

/* It only grows, and plugins are never unloaded. */
static struct hmem_plugin *_Atomic plugins;

void hmem_preload_attach(struct hmem_plugin *plugin)
{
	plugin->next = plugins;
	while (!atomic_compare_exchange_weak(&plugins, &plugin->next, plugin))
		;
}

/* Without this line, a user who asked for statistics could not tell why there are none. */
__attribute__((destructor)) static void explain_missing_statistics(void)
{
	const char *pid = getenv(HMEM_STATS_PID_VARIABLE);

	if (!pid || strtol(pid, NULL, 10) != getpid() ||
	    (hmem_mpi_has_reported && hmem_mpi_has_reported()))
		return;
	for (const struct hmem_plugin *plugin = plugins; plugin; plugin = plugin->next)
		if (plugin->has_statistics())
			return;
	fprintf(stderr,
		"hmem-hook: %s opened no libfabric domain itself, so the hook has no statistics "
		"for it\n",
		program_invocation_short_name);
}

/* The plugin that will hook this libfabric, which loads its plugins in its first query. */
static const struct hmem_plugin *find_hook(const struct hmem_query *query)
{
	static atomic_bool warned;

	if (!hmem_hook_is_named())
		return NULL;
	for (const struct hmem_plugin *plugin = plugins; plugin; plugin = plugin->next)
		if (plugin->serves((const void *)query->libfabric.getinfo))
			return plugin;
	if (!plugins && !atomic_exchange(&warned, true))
		fputs("hmem-hook: FI_HOOK names hmem, but libfabric did not load " HMEM_PLUGIN_FILE
		      ", so device buffers will not work; check FI_PROVIDER_PATH\n",
		      stderr);
	return NULL;
}

static bool asks_for_hmem(const struct fi_info *hints)
{
	return hints && (hints->caps | (hints->tx_attr ? hints->tx_attr->caps : 0) |
			 (hints->rx_attr ? hints->rx_attr->caps : 0)) &
				FI_HMEM;
}

/*
 * Given FI_HMEM, the OFI plugins of NCCL and RCCL flush a receive by reading their own device
 * buffer through RMA, which only cooperating peers can stage. Refused, they stage by themselves.
 * They are built as libnccl-net.so, libnccl-net-ofi.so, librccl-net.so and librccl-net-ofi.so.
 */
static bool is_better_refused(const char *caller, const struct hmem_plugin *hook)
{
	return (hmem_file_is(caller, "libnccl-") || hmem_file_is(caller, "librccl-")) &&
	       !hook->cooperates();
}

static int ask_as_given(const struct hmem_query *query, struct fi_info **info)
{
	return query->libfabric.getinfo(query->version, query->node, query->service, query->flags,
					query->hints, info);
}

static int ask_and_widen(const struct hmem_query *query, const char *caller, struct fi_info **info)
{
	const bool wants_hmem = asks_for_hmem(query->hints);
	struct hmem_variable *variables = wants_hmem ? hmem_variables_save() : NULL;
	int ret = ask_as_given(query, info);
	const int saved_errno = errno;
	const struct hmem_plugin *hook = !ret || ret == -FI_ENODATA ? find_hook(query) : NULL;

	if (hook && wants_hmem && !is_better_refused(caller, hook)) {
		if (ret)
			*info = NULL;
		hmem_offers_widen(query, variables, info);
		ret = *info ? 0 : -FI_ENODATA;
	}
	hmem_variables_free(variables);
	errno = saved_errno;
	return ret;
}

/* libfabric and its providers must keep seeing their own handles. */
static bool is_program(const char *caller, const struct hmem_query *query)
{
	return !strstr(caller, "-fi.so") &&
	       strcmp(caller, hmem_file_of((const void *)query->libfabric.getinfo)) != 0;
}

static int answer(struct hmem_query *query, const char *caller, struct fi_info **info)
{
	struct fi_info *inner_hints;
	int ret = hmem_handles_unwrap(plugins, query, &inner_hints);

	if (ret)
		return ret;
	if (inner_hints)
		query->hints = inner_hints;
	ret = ask_and_widen(query, caller, info);
	if (!ret && is_program(caller, query)) {
		hmem_handles_wrap(plugins, *info);
		for (const struct hmem_plugin *plugin = plugins; plugin; plugin = plugin->next)
			plugin->note_hints(query->hints);
	}
	if (inner_hints)
		query->libfabric.freeinfo(inner_hints);
	return ret;
}

static int interpose(const char *abi, const void *return_address, struct hmem_query *query,
		     struct fi_info **info)
{
	const char *caller = hmem_file_of(return_address);
	int ret;

	if (!hmem_lookup(caller, abi, &query->libfabric))
		return -FI_ENOSYS;
	if (inside_query || query->flags & (PRIVATE_FLAGS | FI_PROV_ATTR_ONLY))
		return ask_as_given(query, info);
	inside_query = true;
	ret = answer(query, caller, info);
	inside_query = false;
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
		return interpose(abi, __builtin_return_address(0), &query, info); \
	}

ENTRY_POINT(getinfo_1_0, "FABRIC_1.0")
ENTRY_POINT(getinfo_1_1, "FABRIC_1.1")
ENTRY_POINT(getinfo_1_2, "FABRIC_1.2")
ENTRY_POINT(getinfo_1_3, "FABRIC_1.3")
ENTRY_POINT(getinfo_1_7, "FABRIC_1.7")
ENTRY_POINT(getinfo_1_8, "FABRIC_1.8")
ENTRY_POINT(getinfo_1_9, "FABRIC_1.9")
ENTRY_POINT(getinfo_1_10, "FABRIC_1.10")
