/* SPDX-License-Identifier: BSD-2-Clause */
/* The FI_OFI_HOOK_HMEM_* variables. */
#ifndef HMEM_SETTINGS_H
#define HMEM_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include <rdma/fi_ext_hook_hmem.h>

#define HMEM_SETTING_PREFIX "FI_OFI_HOOK_HMEM_"

enum hmem_mode {
	HMEM_MODE_AUTO,
	HMEM_MODE_DIRECT,
	HMEM_MODE_STAGE
};

enum hmem_runtime_id {
	HMEM_CUDA,
	HMEM_HIP,
	HMEM_ZE,
	HMEM_RUNTIME_COUNT
};

/* Sets of runtimes are masks of 1 << enum hmem_runtime_id. */
#define HMEM_ALL_RUNTIMES ((1U << HMEM_RUNTIME_COUNT) - 1)

/* Sets of same-node copy engines are masks of 1 << enum fi_hook_hmem_copier. */
#define HMEM_LOCAL_COPIERS ((1U << FI_HOOK_HMEM_PROVIDER) - 1)

enum hmem_report {
	HMEM_REPORT_NONE,
	HMEM_REPORT_TABLE,
	HMEM_REPORT_JSON
};

struct hmem_settings {
	enum hmem_mode mode;
	unsigned runtimes;
	size_t cache_max_count;
	size_t cache_max_size;
	size_t bounce_max_size;
	bool initiator_only;
	bool peer;
	unsigned peer_copiers;
	enum hmem_report report;
	char report_path[PATH_MAX];
};

extern const struct hmem_settings hmem_settings_default;
extern const char *const hmem_runtime_names[HMEM_RUNTIME_COUNT];

/* NULL for an unknown value. */
const char *hmem_copier_name(enum fi_hook_hmem_copier copier);

/* Tells libfabric of the variables, so that `fi_info -e` lists them. */
void hmem_settings_define(void);

/* Reads the environment. A bad value gives -FI_EINVAL and one line on stderr. */
int hmem_settings_load(struct hmem_settings *settings);

/*
 * Applies one value, as typed, to the setting called `name` (no prefix, any case). Returns NULL,
 * or the forms that it accepts, leaving `settings` as it was.
 */
const char *hmem_settings_apply(struct hmem_settings *settings, const char *name, const char *text);

/* "64M", "64 MiB", "1.5g", "unlimited". Units are powers of 1024. */
bool hmem_parse_size(const char *text, size_t *size);

/* "cuda", "hip", "ze" or a common other name. HMEM_RUNTIME_COUNT if unknown. */
enum hmem_runtime_id hmem_parse_runtime(const char *text);

#endif
