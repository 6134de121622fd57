/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The arithmetic that turns a provider's counter into the application's. The two differ because
 * the provider counts a staged receive before its copy, knows nothing of a copy that fails, and
 * counts each chunk of a long read or write.
 */
#ifndef HMEM_HOOK_XFER_CNTR_ADJUST_H
#define HMEM_HOOK_XFER_CNTR_ADJUST_H

#include "hmem/util.h"

/* What completions add up for one counter, from any thread. It starts zeroed. */
struct hmem_cntr_adjust {
	_Atomic uint64_t
		finished;	 /* Successes for the provider, which the hook has finished too. */
	_Atomic uint64_t lost;	 /* Those of them whose data never reached the device. */
	_Atomic uint64_t hidden; /* Those of them that are no operation of the application's. */
	_Atomic uint64_t hidden_errors; /* Errors that the application must not count either. */
	atomic_bool mixed; /* The provider also counts things that `finished` does not. */
};

/* What the application has been shown. It starts zeroed, and the counter's lock guards it. */
struct hmem_cntr_view {
	uint64_t shown;
	uint64_t base;	    /* What the counter would read if `finished` were 0. */
	uint64_t explained; /* The sum of `base` and `finished` when a count was last held back. */
	/* When that began, in milliseconds, or 0 if it has ended. It may be read with no lock. */
	_Atomic int64_t behind_since;

	/* The adjustments as they stood when the application last set each value. */
	uint64_t uncounted_at_set;
	uint64_t extra_errors_at_set;
};

/*
 * Returns the count to show when the provider's is `counted`. If `may_be_early`, the provider may
 * have counted an operation whose entry it has yet to write, and such a count is held back.
 */
uint64_t hmem_cntr_view_count(struct hmem_cntr_view *view, struct hmem_cntr_adjust *adjust,
			      uint64_t counted, bool may_be_early, int64_t now_ms);

/* Returns what to add to the provider's error count. It may be negative. */
int64_t hmem_cntr_view_extra_errors(const struct hmem_cntr_view *view,
				    const struct hmem_cntr_adjust *adjust);

/* Returns the error count to show, from the provider's and the result of the function above. */
uint64_t hmem_cntr_view_errors(struct hmem_cntr_view *view, uint64_t counted, int64_t extra);

/* These record that fi_cntr_add(), fi_cntr_set() or fi_cntr_seterr() has succeeded. */
void hmem_cntr_view_add(struct hmem_cntr_view *view, uint64_t value);
void hmem_cntr_view_set(struct hmem_cntr_view *view, const struct hmem_cntr_adjust *adjust,
			uint64_t value);
void hmem_cntr_view_set_errors(struct hmem_cntr_view *view, const struct hmem_cntr_adjust *adjust);

#endif
