/* SPDX-License-Identifier: BSD-2-Clause */
/* Comparing what a provider saw with the hook and without it. */
#ifndef HMEM_TEST_INVISIBLE_COMPARE_H
#define HMEM_TEST_INVISIBLE_COMPARE_H

#include "program.h"

/* A field that differs between two records of a call, or a call that only the hook makes. */
struct change {
	const struct scenario *scenario;
	const struct step *step;
	int64_t result; /* that the program got from the step with no hook */
	uint64_t flags; /* of the program's call, if it takes any */
	uint64_t count; /* likewise */
	uint64_t plain; /* the field's two values */
	uint64_t hooked;
};

struct difference {
	const char *calls; /* a pattern for fnmatch(), with FNM_EXTMATCH */
	const char *field; /* likewise; NULL for an extra call */
	size_t most_extra; /* in one step */
	bool unrestricted; /* so that the calls may be changed, added or left out */
	bool (*is_allowed)(const struct change *change);
	const char *reason;
	size_t seen;
};

/* Prints each difference that is not in the table, and returns their number. Raises `seen`. */
size_t compare_recordings(const struct scenario *scenario, const struct recording *plain,
			  const struct recording *hooked, struct difference *table, size_t count);

#endif
