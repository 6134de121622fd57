/* SPDX-License-Identifier: BSD-2-Clause */
#include "stats.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hmem/mpi_layer.h"
#include "hmem/report.h"
#include "hmem/stats.h"
#include "library.h"
#include "pool.h"

static struct hmem_traffic staged;
static _Atomic uint64_t copies;
static _Atomic uint64_t passed;
static atomic_bool used_libfabric;
static atomic_bool reported;

/* This is the plugin's part of the file, as it last wrote it. */
static char *_Atomic json_domains;

void mpi_count_staged(void)
{
	hmem_count(&staged.operations, 1);
}

void mpi_count_copy(size_t bytes)
{
	hmem_count(&copies, 1);
	hmem_count(&staged.bytes, bytes);
}

void mpi_count_passed(void)
{
	hmem_count(&passed, 1);
}

void mpi_stats_note_libfabric(bool used)
{
	if (used)
		used_libfabric = true;
}

/* Returns the layer's JSON object, which the caller frees, or NULL. */
static char *format_json(void)
{
	char *text = NULL;
	size_t len;
	FILE *out = mpi_library.recognised ? open_memstream(&text, &len) : NULL;

	if (!out)
		return NULL;
	fputs("{\"library\": ", out);
	hmem_print_json_string(out, mpi_library.name);
	fprintf(out,
		", \"libfabric\": %s, \"staged\": {\"operations\": %" PRIu64 ", \"bytes\": %" PRIu64
		"}, \"passed\": {\"operations\": %" PRIu64 "}, \"copies\": %" PRIu64
		", \"pinned_peak\": %" PRIu64 "}",
		used_libfabric ? "true" : "false", (uint64_t)staged.operations,
		(uint64_t)staged.bytes, (uint64_t)passed, (uint64_t)copies, mpi_pool_peak());
	if (!fclose(out))
		return text;
	free(text);
	return NULL;
}

char *hmem_mpi_exchange_json(const char *domains)
{
	free(atomic_exchange(&json_domains, strdup(domains)));
	return format_json();
}

static bool write_json(void)
{
	char *domains = atomic_exchange(&json_domains, NULL);
	char *mpi = format_json();
	const bool written = hmem_report_write_json(mpi_settings.report_path, domains, mpi);

	free(mpi);
	free(domains);
	return written;
}

/* One call prints all the lines, so that those of many ranks do not interleave. */
static void print_table(void)
{
	const struct hmem_label label = hmem_report_label("mpi");

	fprintf(stderr,
		"%s %s: %s\n"
		"%s staged %" PRIu64 " operations: %" PRIu64 " bytes in %" PRIu64
		" copies, with at most %" PRIu64 " bytes pinned\n"
		"%s passed %" PRIu64 " device buffers on to MPI\n",
		label.text, mpi_library.name,
		used_libfabric ? "MPI used libfabric" :
				 "MPI did not use libfabric; `fi_hmem run --mpi-ofi` selects it",
		label.text, (uint64_t)staged.operations, (uint64_t)staged.bytes, (uint64_t)copies,
		mpi_pool_peak(), label.text, (uint64_t)passed);
}

bool hmem_mpi_has_reported(void)
{
	return reported;
}

void mpi_stats_report(void)
{
	if (mpi_settings.report == HMEM_REPORT_NONE || atomic_exchange(&reported, true))
		return;
	if (mpi_settings.report == HMEM_REPORT_TABLE || !write_json())
		print_table();
}
