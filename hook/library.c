/* SPDX-License-Identifier: BSD-2-Clause */
#include "library.h"

#include <dlfcn.h>
#include <pthread.h>

#include "hmem/symbols.h"
#include "hmem/util.h"

static struct hmem_library library;
static bool found;

static void find_library(void)
{
	const struct hmem_symbol symbols[] = {
		{ "fi_getinfo", &library.getinfo, true },
		{ "fi_dupinfo", &library.dupinfo, true },
		{ "fi_freeinfo", &library.freeinfo, true },
		{ "fi_fabric", &library.fabric, true },
	};
	void *handle = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);

	found = handle && !hmem_symbols_resolve(handle, symbols, HMEM_COUNT(symbols));
}

const struct hmem_library *hmem_library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_library);
	return found ? &library : NULL;
}
