/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving an operation's data through bounce buffers. In both directions, starting the copies and
 * waiting for them are separate steps, so that the copies of several operations can overlap.
 *
 * These functions call the GPU driver. Hold no CQ's lock, and no struct hmem_lock.
 */
#ifndef HMEM_HOOK_XFER_STAGE_H
#define HMEM_HOOK_XFER_STAGE_H

#include "xfer/ep.h"

/* The copies from the device that come before one operation is posted. */
struct hmem_staging {
	struct hmem_copies copies; /* The caller sets `overlap` if it will start others too. */
	bool may_rndv;		   /* The caller sets this for HMEM_OP_MAY_RNDV. */
	bool chained; /* The caller sets this if it will call hmem_stage_fill() itself. */
	int error;
};

/*
 * Gives a bounce buffer to each segment that has a reason to be staged, puts it in the record's
 * `iov` and `desc`, and starts to fill those that the provider will read. The caller must follow
 * with hmem_stage_wait().
 */
void hmem_stage_start(const struct hmem_ep_core *core, struct hmem_op *op,
		      struct hmem_staging *staging);

/* Starts to copy a segment from the device to its bounce buffer. A failure sets `*error`. */
void hmem_stage_fill(const struct hmem_segment *segment, struct hmem_copies *copies, int *error);

/* Waits for the copies, and returns 0 if the operation can be posted. */
int hmem_stage_wait(const struct hmem_op *op, struct hmem_staging *staging);

/* Whether this completion of an active operation may have brought data for the device. */
HMEM_INLINE bool hmem_stage_has_data(const struct hmem_op *op, int error)
{
	/* Under FI_SOURCE_ERR, FI_EADDRNOTAVAIL is a whole message from a sender not yet known. */
	return op->flags & HMEM_OP_COPIES_BACK &&
	       (!error ||
		(op->kind == HMEM_RECV && (error == FI_ETRUNC || error == FI_EADDRNOTAVAIL)));
}

/*
 * Starts to copy to the device what the entry says has arrived. The caller has a reference on the
 * record, and waits for `copies`. A failure sets `*copy_error`.
 */
void hmem_stage_copy_back(const struct hmem_op *op, const struct fi_cq_tagged_entry *entry,
			  bool truncated, struct hmem_copies *copies, int *copy_error);

#endif
