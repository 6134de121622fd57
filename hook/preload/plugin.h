/* SPDX-License-Identifier: BSD-2-Clause */
/* What the plugin does for the preload library. Both come from one release. */
#ifndef HMEM_PRELOAD_PLUGIN_H
#define HMEM_PRELOAD_PLUGIN_H

#include <stdbool.h>

#include <rdma/fabric.h>

/* `fi_hmem run --stats` sets this to the id of the process that is to report. */
#define HMEM_STATS_PID_VARIABLE "HMEM_HOOK_STATS_PID"

struct hmem_plugin {
	/* Whether this function belongs to the copy of libfabric that the plugin hooks. */
	bool (*serves)(const void *function);
	/* Whether the PEER setting is on. */
	bool (*cooperates)(void);
	/* Whether this process has opened a domain under the STATS setting. */
	bool (*has_statistics)(void);
	/* Tells the plugin what a successful query of the program's asked for. `hints` may be NULL.
	 */
	void (*note_hints)(const struct fi_info *hints);
	/* These return any other handle as it is, and never follow one: it may be closed. */
	struct fid *(*unwrap)(struct fid *ours);
	struct fid *(*wrap)(struct fid *inner);

	struct hmem_plugin *next; /* for the preload library, as two installations may be loaded */
};

/* The plugin calls this once as libfabric loads it, if the preload library is there. */
__attribute__((visibility("default"))) void hmem_preload_attach(struct hmem_plugin *plugin);

#endif
