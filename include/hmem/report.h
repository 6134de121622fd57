/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a process's statistics go, whether they are the plugin's or the MPI layer's. */
#ifndef HMEM_REPORT_H
#define HMEM_REPORT_H

#include <limits.h>
#include <stdbool.h>

/* Returns the rank that a launcher has given this process, or -1. */
long hmem_launcher_rank(void);

/* What each line of a table starts with. */
struct hmem_label {
	char text[HOST_NAME_MAX + 256];
};

/* Returns the label for the statistics of `name`, which says which process they are from. */
struct hmem_label hmem_report_label(const char *name);

/*
 * Returns whether the STATS setting names a pipe, a device or an open descriptor. What goes there
 * stays, whereas a file is written anew each time, with all that the process has reported so far.
 */
bool hmem_report_is_stream(const char *pattern);

/*
 * Writes this process's file, whose name comes from the STATS setting in `pattern`. `domains` is
 * JSON objects joined by commas, `mpi` is one object, and either may be NULL. If the file cannot be
 * written, this says so on stderr and returns false, and the caller prints its table instead.
 */
bool hmem_report_write_json(const char *pattern, const char *domains, const char *mpi);

#endif
