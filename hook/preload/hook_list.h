/* SPDX-License-Identifier: BSD-2-Clause */
/* How the environment names the plugin. fi_hmem and the preload library must agree on it. */
#ifndef HMEM_PRELOAD_HOOK_LIST_H
#define HMEM_PRELOAD_HOOK_LIST_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define HMEM_HOOK_PROVIDER "ofi_hook_hmem"
#define HMEM_PLUGIN_FILE "libhook_hmem-fi.so"

static inline bool hmem_list_has(const char *list, const char *separators, const char *item)
{
	while (list && *list) {
		const size_t len = strcspn(list, separators);

		if (len == strlen(item) && !strncmp(list, item, len))
			return true;
		list += len + (list[len] != '\0');
	}
	return false;
}

static inline bool hmem_hook_is_named(void)
{
	const char *hooks = getenv("FI_HOOK");

	return hmem_list_has(hooks, ";", "hmem") || hmem_list_has(hooks, ";", HMEM_HOOK_PROVIDER);
}

#endif
