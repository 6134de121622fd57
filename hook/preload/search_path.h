/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_PROVIDER_PATH, for fi_hmem and the preload library. Intel's libfabric has no provider built
 * in, and takes all but psm3 from the first folder of that path alone. So a folder with libfabric's
 * own providers must stay in front, and our plugins must then be named one by one, as "+FILE".
 */
#ifndef HMEM_PRELOAD_SEARCH_PATH_H
#define HMEM_PRELOAD_SEARCH_PATH_H

#include <stdbool.h>

/* Holds a copy of the path when fi_hmem made it up to stand for libfabric's default search. */
#define HMEM_DEFAULT_PATH_VARIABLE "HMEM_HOOK_DEFAULT_PROVIDER_PATH"

/* Whether the path is still the one that fi_hmem made up. */
bool hmem_path_is_default(void);

/* Whether the folder holds any provider plugin. */
bool hmem_holds_providers(const char *folder);

/* Whether it holds one of the providers that most builds have built in. */
bool hmem_holds_core_providers(const char *folder);

/* Moves or adds the folder to the front. Returns false, with errno set, if it cannot. */
bool hmem_path_lead_with(const char *folder);

#endif
