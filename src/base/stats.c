/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/stats.h"

#include <inttypes.h>

#include "hmem/settings.h"

static const struct {
	const char *name;
	const char *text;
} reasons[] = {
	[FI_HOOK_HMEM_NO_REASON] = { "none", "the provider moves this memory itself" },
	[FI_HOOK_HMEM_MODE_STAGE] = { "mode_stage", "MODE=stage is set" },
	[FI_HOOK_HMEM_NO_FI_HMEM] = { "no_fi_hmem", "the provider does not offer FI_HMEM" },
	[FI_HOOK_HMEM_NO_IFACE] = { "no_iface", "libfabric has no support for this GPU runtime" },
	[FI_HOOK_HMEM_DESC_IGNORED] = { "desc_ignored",
					"rxm ignores descriptors without FI_MR_LOCAL; set "
					"FI_OFI_RXM_DETECT_HMEM_IFACE=1 (libfabric 1.21 or "
					"later)" },
	[FI_HOOK_HMEM_REG_REFUSED] = { "reg_refused",
				       "the provider refused to register the memory" },
	[FI_HOOK_HMEM_REG_NO_ROOM] = { "reg_no_room",
				       "the provider has no room for the registration" },
	[FI_HOOK_HMEM_HOST_LOCATED] = { "host_located", "the memory is on the host but only the "
							"GPU may access it" },
	[FI_HOOK_HMEM_UNORDERED] = { "unordered",
				     "the driver cannot make copies to this memory synchronous" },
	[FI_HOOK_HMEM_MAPPINGS] = { "mappings",
				    "the buffer spans several mappings, and the provider's own "
				    "cache would miss a change to one" },
	[FI_HOOK_HMEM_MIXED_VECTOR] = { "mixed_vector",
					"the provider wants one kind of memory in a vector" },
	[FI_HOOK_HMEM_PREFIX] = { "prefix", "the provider writes the FI_MSG_PREFIX with the CPU" },
	[FI_HOOK_HMEM_INJECT] = { "inject", "providers inject from host memory only" },
	[FI_HOOK_HMEM_COLLECTIVE] = { "collective", "providers run collectives on the CPU" },
	[FI_HOOK_HMEM_OPERAND] = { "operand",
				   "the provider may read an atomic's operands with the CPU" },
	[FI_HOOK_HMEM_SAME_NODE] = { "same_node", "within a node the provider uses IPC, which can "
						  "fail and has no fallback" },
	[FI_HOOK_HMEM_GPU_NOT_IN_USE] = { "gpu_not_in_use",
					  "the process used no GPU when the domain was opened; "
					  "select the GPU first, or set MODE=direct" },
	[FI_HOOK_HMEM_FIRST_QUERY] = { "first_query", "this provider has FI_HMEM only if the "
						      "program's own first fi_getinfo() gets it" },
	[FI_HOOK_HMEM_POST_REFUSED] = { "post_refused", "the provider registered the memory, but "
							"refused to transfer it" },
	[FI_HOOK_HMEM_SHARED_MRS] = { "shared_mrs", "the provider could give the application an MR "
						    "of the hook's in place of its own" },
	[FI_HOOK_HMEM_EMPTY] = { "empty", "the provider cannot send an empty buffer of this kind" },
};

const char *hmem_reason_name(enum fi_hook_hmem_reason reason)
{
	return (size_t)reason < HMEM_COUNT(reasons) ? reasons[reason].name : NULL;
}

const char *hmem_reason_text(enum fi_hook_hmem_reason reason)
{
	return (size_t)reason < HMEM_COUNT(reasons) ? reasons[reason].text : NULL;
}

static struct fi_hook_hmem_traffic read_traffic(const struct hmem_traffic *traffic)
{
	return (struct fi_hook_hmem_traffic){ traffic->operations, traffic->bytes };
}

void hmem_counters_read(const struct hmem_counters *counters, struct fi_hook_hmem_stats *stats)
{
	*stats = (struct fi_hook_hmem_stats){
		.size = sizeof(*stats),
		.host = read_traffic(&counters->host),
		.in_flight = counters->peer_calls,
		.registrations = counters->registrations,
		.cache_hits = counters->cache_hits,
		.cache_misses = counters->cache_misses,
		.cache_stale = counters->cache_stale,
		.cache_evictions = counters->cache_evictions,
		.cache_entries = counters->cache_entries,
		.cache_bytes = counters->cache_bytes,
		.pinned_bytes = counters->pinned_bytes,
		.pinned_peak = counters->pinned_peak,
		.bounce_overflows = counters->bounce_overflows,
		.rendezvous = read_traffic(&counters->rendezvous),
		.accesses = read_traffic(&counters->accesses),
		.served = read_traffic(&counters->served),
	};
	for (size_t i = 0; i < HMEM_COUNT(counters->pulled_bytes); i++)
		stats->pulled_bytes[i] = counters->pulled_bytes[i];
	for (size_t i = 0; i < HMEM_COUNT(reasons); i++)
		stats->fallbacks[i] = counters->fallbacks[i];
}

static void print_traffic_row(FILE *out, const char *label, const char *path,
			      const struct fi_hook_hmem_traffic *traffic)
{
	fprintf(out, "%s %-8s %12" PRIu64 " %16" PRIu64 "\n", label, path, traffic->operations,
		traffic->bytes);
}

static void print_peer_row(FILE *out, const char *label, const char *what,
			   const struct fi_hook_hmem_traffic *traffic)
{
	if (traffic->operations)
		fprintf(out, "%s peer     %" PRIu64 " %s, %" PRIu64 " bytes\n", label,
			traffic->operations, what, traffic->bytes);
}

static void print_peer_rows(FILE *out, const char *label, const struct fi_hook_hmem_stats *stats)
{
	print_peer_row(out, label, "rendezvous sends", &stats->rendezvous);
	print_peer_row(out, label, "accesses to served regions", &stats->accesses);
	print_peer_row(out, label, "accesses served", &stats->served);
	for (enum fi_hook_hmem_copier i = 0; i <= FI_HOOK_HMEM_PROVIDER; i++)
		if (stats->pulled_bytes[i])
			fprintf(out, "%s pulled   %" PRIu64 " bytes by %s\n", label,
				stats->pulled_bytes[i], hmem_copier_name(i));
}

void hmem_stats_print_table(FILE *out, const char *label, const struct fi_hook_hmem_stats *stats)
{
	fprintf(out, "%s %-8s %12s %16s\n", label, "path", "operations", "bytes");
	print_traffic_row(out, label, "host", &stats->host);
	print_traffic_row(out, label, "direct", &stats->direct);
	print_traffic_row(out, label, "staged", &stats->staged);
	fprintf(out,
		"%s cache    %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64 " stale, %" PRIu64
		" evictions, %" PRIu64 " registrations\n",
		label, stats->cache_hits, stats->cache_misses, stats->cache_stale,
		stats->cache_evictions, stats->registrations);
	fprintf(out, "%s bounce   %" PRIu64 " bytes pinned at peak, %" PRIu64 " overflows\n", label,
		stats->pinned_peak, stats->bounce_overflows);
	for (size_t i = 0; i < HMEM_COUNT(reasons); i++)
		if (stats->fallbacks[i])
			fprintf(out, "%s fallback %" PRIu64 " x %s: %s\n", label,
				stats->fallbacks[i], reasons[i].name, reasons[i].text);
	print_peer_rows(out, label, stats);
}

static void print_traffic_json(FILE *out, const char *path,
			       const struct fi_hook_hmem_traffic *traffic)
{
	fprintf(out, "\"%s\": {\"operations\": %" PRIu64 ", \"bytes\": %" PRIu64 "}, ", path,
		traffic->operations, traffic->bytes);
}

void hmem_stats_print_json(FILE *out, const struct fi_hook_hmem_stats *stats)
{
	const struct {
		const char *name;
		uint64_t value;
	} figures[] = {
		{ "in_flight", stats->in_flight },
		{ "registrations", stats->registrations },
		{ "cache_hits", stats->cache_hits },
		{ "cache_misses", stats->cache_misses },
		{ "cache_stale", stats->cache_stale },
		{ "cache_evictions", stats->cache_evictions },
		{ "cache_entries", stats->cache_entries },
		{ "cache_bytes", stats->cache_bytes },
		{ "pinned_bytes", stats->pinned_bytes },
		{ "pinned_peak", stats->pinned_peak },
		{ "bounce_overflows", stats->bounce_overflows },
	};
	const char *separator = "";

	print_traffic_json(out, "host", &stats->host);
	print_traffic_json(out, "direct", &stats->direct);
	print_traffic_json(out, "staged", &stats->staged);
	print_traffic_json(out, "rendezvous", &stats->rendezvous);
	print_traffic_json(out, "accesses", &stats->accesses);
	print_traffic_json(out, "served", &stats->served);
	for (enum fi_hook_hmem_copier i = 0; i <= FI_HOOK_HMEM_PROVIDER; i++)
		fprintf(out, "%s\"%s\": %" PRIu64 "%s", i ? "" : "\"pulled_bytes\": {",
			hmem_copier_name(i), stats->pulled_bytes[i],
			i < FI_HOOK_HMEM_PROVIDER ? ", " : "}, ");
	for (size_t i = 0; i < HMEM_COUNT(figures); i++)
		fprintf(out, "\"%s\": %" PRIu64 ", ", figures[i].name, figures[i].value);
	fputs("\"fallbacks\": {", out);
	for (size_t i = 0; i < HMEM_COUNT(reasons); i++) {
		if (!stats->fallbacks[i])
			continue;
		fprintf(out, "%s\"%s\": %" PRIu64, separator, reasons[i].name, stats->fallbacks[i]);
		separator = ", ";
	}
	fputc('}', out);
}

/* Returns the length of the valid UTF-8 sequence at `text`, or 0. */
static size_t character_len(const unsigned char *text)
{
	const size_t len = *text < 0x80 ? 1 :
			   *text < 0xc2 ? 0 :
			   *text < 0xe0 ? 2 :
			   *text < 0xf0 ? 3 :
			   *text < 0xf5 ? 4 :
					  0;
	/* These bounds on the second byte rule out overlong forms, surrogates and values past
	 * U+10FFFF. */
	const unsigned least = *text == 0xe0 ? 0xa0 : *text == 0xf0 ? 0x90 : 0x80;
	const unsigned most = *text == 0xed ? 0x9f : *text == 0xf4 ? 0x8f : 0xbf;

	for (size_t i = 1; i < len; i++)
		if (text[i] < (i == 1 ? least : 0x80) || text[i] > (i == 1 ? most : 0xbf))
			return 0;
	return len;
}

void hmem_print_json_string(FILE *out, const char *text)
{
	size_t len;

	fputc('"', out);
	for (const unsigned char *c = (const unsigned char *)text; *c; c += hmem_max(len, 1)) {
		len = character_len(c);
		if (!len)
			fputs("\\ufffd", out);
		else if (*c < ' ' || *c == '"' || *c == '\\')
			fprintf(out, "\\u%04x", *c);
		else
			fwrite(c, 1, len, out);
	}
	fputc('"', out);
}
