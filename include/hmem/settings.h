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

/* Sets of same-node copy methods are masks of 1 << enum fi_hook_hmem_copier. */
#define HMEM_LOCAL_COPIERS ((1U << FI_HOOK_HMEM_PROVIDER) - 1)

/* No shorter message goes by rendezvous, whatever the settings of its sender. */
#define HMEM_MIN_RNDV_BYTES ((size_t)256 << 10)

/* Below this, the copies that a pipeline hides take less time than its messages do on TCP. */
#define HMEM_RNDV_BYTES_ON_CPU ((size_t)8 << 20)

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
	bool hip_wait;
	bool cpu_copy;
	bool initiator_only;
	bool peer;
	unsigned peer_copiers;
	bool peer_ipc_cache;
	size_t peer_threshold; /* This is 0 if the hook is to choose. */
	enum hmem_report report;
	char report_path[PATH_MAX];
};

/* One variable. Its name has no prefix. */
struct hmem_setting {
	const char *name;
	bool (*parse)(char *text, struct hmem_settings *settings);
	const char *forms;
	const char *meaning;
};

/* The last entry has no name. */
extern const struct hmem_setting hmem_setting_table[];

extern const struct hmem_settings hmem_settings_default;
extern const char *const hmem_runtime_names[HMEM_RUNTIME_COUNT];

/* The copy engines in the order in which they are tried. The provider is the last. */
extern const enum fi_hook_hmem_copier hmem_copier_order[FI_HOOK_HMEM_PROVIDER + 1];

/* Returns the name of a copy method, or NULL if the value is unknown. */
const char *hmem_copier_name(enum fi_hook_hmem_copier copier);

/* Tells libfabric of the variables, so that `fi_info -e` lists them. */
void hmem_settings_define(void);

/*
 * Reads the settings from the environment. For a bad value it prints one line on stderr and returns
 * -FI_EINVAL.
 */
int hmem_settings_load(struct hmem_settings *settings);

/* Reads the settings without libfabric's help, and keeps the default in place of a bad value. */
void hmem_settings_from_environment(struct hmem_settings *settings);

/* Returns the setting of this name, which has no prefix and may be in any case, or NULL. */
const struct hmem_setting *hmem_setting_find(const char *name);

/*
 * Parses `text` as the value of the setting called `name`, which has no prefix and may be in any
 * case. Returns NULL on success. Otherwise it leaves `settings` unchanged, and returns a
 * description of the values that it accepts.
 */
const char *hmem_settings_apply(struct hmem_settings *settings, const char *name, const char *text);

/*
 * Parses a size such as "64M", "64 MiB", "1.5g" or "unlimited", and returns whether it is valid.
 * Units are powers of 1024.
 */
bool hmem_parse_size(const char *text, size_t *size);

/* Parses "cuda", "hip", "ze" or a common alias. Returns HMEM_RUNTIME_COUNT for any other text. */
enum hmem_runtime_id hmem_parse_runtime(const char *text);

#endif
