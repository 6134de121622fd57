/* SPDX-License-Identifier: BSD-2-Clause */
/* Timing one operation on one kind of memory. Both sides call these. */
#ifndef HMEM_CLI_MEASURE_H
#define HMEM_CLI_MEASURE_H

#include "describe.h"

/* Each transfer of a window has a slot of its own in `in`. */
struct cli_meter {
	struct cli_link *link;
	enum cli_operation operation;
	struct cli_buffer out;
	struct cli_buffer in;
	struct cli_buffer ack;
	size_t size;
	unsigned runs;
	int64_t *samples; /* These are the nanoseconds of the latest rounds. */
};

/* Times are in microseconds. Both sides get the leader's figures. */
struct cli_figures {
	double median;
	double p99;
	double megabytes_per_second;
	struct cli_path path;
};

/* Returns false if the memory cannot be the target of RMA. The meter must be closed even then. */
bool cli_meter_open(struct cli_meter *meter, struct cli_link *link, enum cli_operation operation,
		    enum cli_placement placement, size_t largest);
void cli_meter_close(struct cli_meter *meter);

struct cli_figures cli_measure(struct cli_meter *meter, size_t size);

#endif
