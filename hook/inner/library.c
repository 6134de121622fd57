/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>

#include "hmem/symbols.h"
#include "hmem/util.h"

enum {
	TEXT_MAX_BYTES = 1024
};

struct functions {
	struct hmem_library shared;
	__typeof__(fi_version) *version;
	__typeof__(fi_strerror) *strerror;
	__typeof__(fi_log) *log;
	__typeof__(fi_log_enabled) *log_enabled;
	__typeof__(fi_param_define) *param_define;
	__typeof__(fi_param_get) *param_get;
};

/* Two copies of libfabric can start at once. The lock guards the one write to `bound`. */
static pthread_mutex_t bind_lock = PTHREAD_MUTEX_INITIALIZER;
static struct functions bound;

/* The library is never closed, as the plugin is never unloaded. */
static bool resolve(const char *path, int flags, struct functions *found)
{
	const struct hmem_symbol symbols[] = {
		{ "fi_getinfo", &found->shared.getinfo, true },
		{ "fi_dupinfo", &found->shared.dupinfo, true },
		{ "fi_freeinfo", &found->shared.freeinfo, true },
		{ "fi_fabric", &found->shared.fabric, true },
		{ "fi_version", &found->version, true },
		{ "fi_strerror", &found->strerror, true },
		{ "fi_log", &found->log, true },
		{ "fi_log_enabled", &found->log_enabled, true },
		{ "fi_param_define", &found->param_define, true },
		{ "fi_param_get", &found->param_get, true },
	};
	void *handle = dlopen(path, RTLD_LAZY | flags);

	if (!handle)
		dlerror();
	return handle && !hmem_symbols_resolve(handle, symbols, HMEM_COUNT(symbols));
}

/* A static libfabric exports nothing, so the system's copy is used in its place. */
static bool find_library(const void *caller, struct functions *found)
{
	Dl_info where;

	return (dladdr(caller, &where) && resolve(where.dli_fname, RTLD_NOLOAD, found)) ||
	       resolve("libfabric.so.1", 0, found);
}

int hmem_library_bind(const void *caller)
{
	struct functions found;
	int ret = 0;

	if (!find_library(caller, &found))
		return -FI_ENOSYS;
	pthread_mutex_lock(&bind_lock);
	if (bound.version)
		ret = bound.version == found.version ? -FI_EALREADY : -FI_EBUSY;
	else
		bound = found;
	pthread_mutex_unlock(&bind_lock);
	return ret;
}

const struct hmem_library *hmem_library(void)
{
	return &bound.shared;
}

bool hmem_library_holds(const void *address)
{
	Dl_info theirs;
	Dl_info ours;

	return dladdr(address, &theirs) && dladdr((const void *)bound.version, &ours) &&
	       theirs.dli_fbase == ours.dli_fbase;
}

uint32_t fi_version(void)
{
	return bound.version();
}

const char *fi_strerror(int errnum)
{
	return bound.strerror(errnum);
}

int fi_log_enabled(const struct fi_provider *prov, enum fi_log_level level,
		   enum fi_log_subsys subsys)
{
	return bound.log_enabled(prov, level, subsys);
}

void fi_log(const struct fi_provider *prov, enum fi_log_level level, enum fi_log_subsys subsys,
	    const char *func, int line, const char *fmt, ...)
{
	char text[TEXT_MAX_BYTES];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	bound.log(prov, level, subsys, func, line, "%s", text);
}

__attribute__((format(printf, 4, 5))) int fi_param_define(const struct fi_provider *provider,
							  const char *param_name,
							  enum fi_param_type type,
							  const char *help_string_fmt, ...)
{
	char text[TEXT_MAX_BYTES];
	va_list args;

	va_start(args, help_string_fmt);
	vsnprintf(text, sizeof(text), help_string_fmt, args);
	va_end(args);
	return bound.param_define(provider, param_name, type, "%s", text);
}

int fi_param_get(struct fi_provider *provider, const char *param_name, void *value)
{
	return bound.param_get(provider, param_name, value);
}
