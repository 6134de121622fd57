/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters for events off the fast path, and the two forms of the report. */
#ifndef HMEM_STATS_H
#define HMEM_STATS_H

#include <stdio.h>

#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/util.h"

struct hmem_traffic {
	_Atomic uint64_t operations;
	_Atomic uint64_t bytes;
};

/* Counts one operation of this many bytes. */
static inline void hmem_count_traffic(struct hmem_traffic *traffic, size_t bytes)
{
	hmem_count(&traffic->operations, 1);
	hmem_count(&traffic->bytes, bytes);
}

/* The counters of one domain. The fields mean the same as in struct fi_hook_hmem_stats. */
struct hmem_counters {
	struct hmem_traffic host;
	_Atomic uint64_t registrations;
	_Atomic uint64_t cache_hits;
	_Atomic uint64_t cache_misses;
	_Atomic uint64_t cache_stale;
	_Atomic uint64_t cache_evictions;
	_Atomic uint64_t cache_entries;
	_Atomic uint64_t cache_bytes;
	_Atomic uint64_t pinned_bytes;
	_Atomic uint64_t pinned_peak;
	_Atomic uint64_t bounce_overflows;
	_Atomic uint64_t fallbacks[FI_HOOK_HMEM_MAX_REASONS];
	struct hmem_traffic rendezvous;
	struct hmem_traffic accesses;
	struct hmem_traffic served;
	_Atomic uint64_t pulled_bytes[FI_HOOK_HMEM_PROVIDER + 1];
	_Atomic uint64_t peer_calls; /* This counts only those that are in flight. */
};

/* Fills in `stats` from the counters, and zeroes the fields that endpoints count themselves. */
void hmem_counters_read(const struct hmem_counters *counters, struct fi_hook_hmem_stats *stats);

/* Returns the short name of a reason to stage, or NULL if the reason is unknown. */
const char *hmem_reason_name(enum fi_hook_hmem_reason reason);

/* Returns the explanation of a reason for use in messages, or NULL if the reason is unknown. */
const char *hmem_reason_text(enum fi_hook_hmem_reason reason);

/* Prints the statistics as a table, in which every line starts with `label`. */
void hmem_stats_print_table(FILE *out, const char *label, const struct fi_hook_hmem_stats *stats);

/* Prints the statistics as the members of a JSON object, without its braces. */
void hmem_stats_print_json(FILE *out, const struct fi_hook_hmem_stats *stats);

/* Prints `text` as a quoted JSON string. */
void hmem_print_json_string(FILE *out, const char *text);

#endif
