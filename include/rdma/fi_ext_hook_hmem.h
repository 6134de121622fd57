/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a program can ask of hmem-hook. Programs need none of this to move device buffers.
 *
 *	struct fi_hook_hmem_ops *hook;
 *	struct fi_hook_hmem_stats stats = { .size = sizeof(stats) };
 *
 *	if (fi_open_ops(&domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&hook, NULL) == 0)
 *		hook->get_stats(hook, &stats);
 *
 * fi_open_ops() fails when hmem-hook is not loaded. The table lives as long as the domain, and
 * its calls follow the domain's threading level. Structures and enums only grow at the end.
 */
#ifndef FI_EXT_HOOK_HMEM_H
#define FI_EXT_HOOK_HMEM_H

#include <stddef.h>
#include <stdint.h>

#include <rdma/fabric.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FI_HOOK_HMEM_OPS "ofi_hook_hmem_ops"

enum fi_hook_hmem_path {
	FI_HOOK_HMEM_HOST,   /* passed on untouched */
	FI_HOOK_HMEM_DIRECT, /* registered; the provider moves it */
	FI_HOOK_HMEM_STAGED, /* copied through a host buffer */
	FI_HOOK_HMEM_REFUSED /* needs staging, which MODE=direct forbids */
};

/* Why device memory does not take the direct path. */
enum fi_hook_hmem_reason {
	FI_HOOK_HMEM_NO_REASON,
	FI_HOOK_HMEM_MODE_STAGE,
	FI_HOOK_HMEM_NO_FI_HMEM,
	FI_HOOK_HMEM_NO_IFACE,
	FI_HOOK_HMEM_DESC_IGNORED,
	FI_HOOK_HMEM_REG_REFUSED,
	FI_HOOK_HMEM_REG_NO_ROOM,
	FI_HOOK_HMEM_HOST_LOCATED,
	FI_HOOK_HMEM_UNORDERED,
	FI_HOOK_HMEM_MAPPINGS,
	FI_HOOK_HMEM_MIXED_VECTOR,
	FI_HOOK_HMEM_PREFIX,
	FI_HOOK_HMEM_INJECT,
	FI_HOOK_HMEM_COLLECTIVE,
	FI_HOOK_HMEM_OPERAND,
	FI_HOOK_HMEM_SAME_NODE,
	FI_HOOK_HMEM_GPU_NOT_IN_USE,
	FI_HOOK_HMEM_FIRST_QUERY,
	FI_HOOK_HMEM_POST_REFUSED,
	FI_HOOK_HMEM_SHARED_MRS,
	FI_HOOK_HMEM_EMPTY
};

#define FI_HOOK_HMEM_MAX_REASONS 32

/* How a cooperating peer's data is fetched. IPC is tried first, then CMA, then XPMEM. */
enum fi_hook_hmem_copier {
	FI_HOOK_HMEM_IPC, /* from its GPU memory, mapped here */
	FI_HOOK_HMEM_XPMEM,
	FI_HOOK_HMEM_CMA,
	FI_HOOK_HMEM_PROVIDER
};

#define FI_HOOK_HMEM_MAX_COPIERS 8

struct fi_hook_hmem_traffic {
	uint64_t operations; /* accepted by the provider */
	uint64_t bytes;	     /* in their buffers, so a receive counts its capacity */
};

struct fi_hook_hmem_stats {
	size_t size; /* set by the caller to sizeof(struct fi_hook_hmem_stats) */

	/* Host traffic is counted only while the STATS setting is on. */
	struct fi_hook_hmem_traffic host;
	struct fi_hook_hmem_traffic direct;
	struct fi_hook_hmem_traffic staged; /* at least one segment was staged */
	uint64_t in_flight;		    /* operations that await their completion */

	uint64_t registrations; /* of device memory, made by the hook */
	uint64_t cache_hits;
	uint64_t cache_misses;
	uint64_t cache_stale; /* entries dropped because their memory was freed or remapped */
	uint64_t cache_evictions;
	uint64_t cache_entries;
	uint64_t cache_bytes;

	uint64_t pinned_bytes;
	uint64_t pinned_peak;
	uint64_t bounce_overflows; /* buffers taken from ordinary memory past the pool's limit */

	/* Staged operations, by enum fi_hook_hmem_reason. */
	uint64_t fallbacks[FI_HOOK_HMEM_MAX_REASONS];

	/*
	 * With the PEER setting. These operations are in none of the three paths above. A receive
	 * is counted in one of those when it is posted, and is taken out if it meets a rendezvous.
	 */
	struct fi_hook_hmem_traffic rendezvous; /* tagged sends that the receiver pulls */
	struct fi_hook_hmem_traffic accesses;	/* reads and writes of peers' served regions */
	struct fi_hook_hmem_traffic served;	/* peers' reads and writes of ours */
	uint64_t pulled_bytes[FI_HOOK_HMEM_MAX_COPIERS]; /* by enum fi_hook_hmem_copier */
};

struct fi_hook_hmem_route {
	enum fi_hook_hmem_path path;
	enum fi_hook_hmem_reason reason;
};

struct fi_hook_hmem_cooperation {
	const char *obstacle; /* why this domain does not cooperate with peers; NULL if it does */
	unsigned copiers;     /* those that it will try: 1 << enum fi_hook_hmem_copier */
};

/* Where the path of a transfer depends on more than its buffer. */
struct fi_hook_hmem_rules {
	size_t size; /* set by the caller to sizeof(struct fi_hook_hmem_rules) */

	/* From these lengths a staged tagged message goes by rendezvous, or never for SIZE_MAX. */
	size_t rendezvous_within_node;
	size_t rendezvous_between_nodes;

	/* Why these are staged even where the buffer could go direct, or FI_HOOK_HMEM_NO_REASON. */
	enum fi_hook_hmem_reason injects;
	enum fi_hook_hmem_reason transmits_within_node;
};

/* Calls that return int give 0 or -FI_E*. */
struct fi_hook_hmem_ops {
	size_t size;
	const char *version;

	int (*get_stats)(struct fi_hook_hmem_ops *hook, struct fi_hook_hmem_stats *stats);

	/* The path that a plain send of this buffer would take. May register the buffer. */
	int (*query_buffer)(struct fi_hook_hmem_ops *hook, const void *buf, size_t len,
			    struct fi_hook_hmem_route *route);

	/* The path that plain device memory of "cuda", "hip" or "ze" would take. */
	int (*query_runtime)(struct fi_hook_hmem_ops *hook, const char *runtime,
			     struct fi_hook_hmem_route *route);

	/* Closes every idle registration and frees every idle bounce buffer. */
	int (*flush)(struct fi_hook_hmem_ops *hook);

	/* A one-word name and a sentence for a reason. NULL for an unknown value. */
	const char *(*reason_name)(enum fi_hook_hmem_reason reason);
	const char *(*reason_text)(enum fi_hook_hmem_reason reason);

	/* The provider's own handle for one of the hook's, for provider-specific extensions. */
	struct fid *(*unwrap)(struct fid *fid);

	/*
	 * For Level Zero drivers that hide allocations from other contexts: the application's
	 * ze_context_handle_t. It applies to the whole process and must outlive all transfers.
	 */
	int (*set_ze_context)(struct fi_hook_hmem_ops *hook, void *context);

	/* What came of the PEER setting on this domain. */
	int (*query_cooperation)(struct fi_hook_hmem_ops *hook,
				 struct fi_hook_hmem_cooperation *cooperation);

	/* "ipc", "xpmem", "cma" or "provider". NULL for an unknown value. */
	const char *(*copier_name)(enum fi_hook_hmem_copier copier);

	/* Older releases lack this member, which `size` shows. */
	int (*query_rules)(struct fi_hook_hmem_ops *hook, struct fi_hook_hmem_rules *rules);
};

#ifdef __cplusplus
}
#endif

#endif
