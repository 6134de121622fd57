/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/cntr_adjust.h"

/* A count that no entry has explained by then is of something that the hook does not know of. */
#define HOLD_BACK_TIMEOUT_MS 1000

/* Returns what the provider has counted as successes, and the application must not. */
static uint64_t uncounted(const struct hmem_cntr_adjust *adjust)
{
	return adjust->lost + adjust->hidden;
}

/* While a counter has seen only the hook's operations, it should read exactly `explained`. */
static uint64_t hold_back(struct hmem_cntr_view *view, struct hmem_cntr_adjust *adjust,
			  uint64_t counted, bool may_be_early, int64_t now_ms)
{
	const uint64_t explained = view->base + adjust->finished;

	if (counted > explained && !adjust->mixed && may_be_early) {
		if (!view->behind_since || explained != view->explained)
			view->behind_since = now_ms;
		view->explained = explained;
		if (now_ms - view->behind_since < HOLD_BACK_TIMEOUT_MS)
			return explained;
		adjust->mixed = true;
	}
	view->behind_since = 0;
	return counted;
}

uint64_t hmem_cntr_view_count(struct hmem_cntr_view *view, struct hmem_cntr_adjust *adjust,
			      uint64_t counted, bool may_be_early, int64_t now_ms)
{
	const uint64_t count = hold_back(view, adjust, counted, may_be_early, now_ms);
	const uint64_t excess = uncounted(adjust) - view->uncounted_at_set;

	/*
	 * The excess is negative when a chunked operation began before the count was last set. When
	 * it is positive, it may include an entry that the provider has yet to count, and the
	 * result must not go backwards for that.
	 */
	if ((int64_t)excess <= 0)
		view->shown = count - excess;
	else
		view->shown = hmem_max(view->shown, count - hmem_min(count, excess));
	return view->shown;
}

int64_t hmem_cntr_view_extra_errors(const struct hmem_cntr_view *view,
				    const struct hmem_cntr_adjust *adjust)
{
	return (int64_t)(adjust->lost - adjust->hidden_errors - view->extra_errors_at_set);
}

uint64_t hmem_cntr_view_errors(struct hmem_cntr_view *view, uint64_t counted, int64_t extra)
{
	/* tcp does not count every operation that a lost connection cancels. */
	if (extra < 0 && counted < (uint64_t)-extra) {
		view->extra_errors_at_set += counted + (uint64_t)extra;
		return 0;
	}
	return counted + (uint64_t)extra;
}

void hmem_cntr_view_add(struct hmem_cntr_view *view, uint64_t value)
{
	view->base += value;
	view->shown += value;
}

void hmem_cntr_view_set(struct hmem_cntr_view *view, const struct hmem_cntr_adjust *adjust,
			uint64_t value)
{
	view->base = value - adjust->finished;
	view->uncounted_at_set = uncounted(adjust);
	view->shown = value;
}

void hmem_cntr_view_set_errors(struct hmem_cntr_view *view, const struct hmem_cntr_adjust *adjust)
{
	view->extra_errors_at_set = adjust->lost - adjust->hidden_errors;
}
