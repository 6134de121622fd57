/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A work item names endpoints and counters, and providers know it by its address. So we put their
 * handles in it for the length of the call; they copy what they need before they return.
 *
 * The work may end without any completion, so we could never release an MR that we took for it.
 * Device memory therefore needs the application's own descriptor.
 */
#include "object/deferred.h"

#include "hmem/compat.h"
#include "hmem/log.h"
#include "object/cntr.h"
#include "xfer/route.h"

static bool is_ready(struct hmem_domain *domain, const void *segments, void **desc, size_t count,
		     size_t unit)
{
	const struct iovec *iov = segments; /* A struct fi_ioc has the same layout. */

	for (size_t i = 0; iov && i < count; i++)
		if (!hmem_route_is_ready(domain, iov[i].iov_base, iov[i].iov_len * unit,
					 desc ? desc[i] : NULL))
			return false;
	return true;
}

#define IS_READY(domain, list, unit) \
	is_ready(domain, (list).msg_iov, (list).desc, (list).iov_count, unit)

static bool atomic_is_ready(struct hmem_domain *domain, const struct fi_deferred_work *work)
{
	/* The structures of the three kinds of atomic begin with the same fields. */
	const size_t unit = hmem_datatype_size(work->op.atomic->msg.datatype);

	if (work->op_type == FI_OP_FETCH_ATOMIC &&
	    !IS_READY(domain, work->op.fetch_atomic->fetch, unit))
		return false;
	if (work->op_type == FI_OP_COMPARE_ATOMIC &&
	    !(IS_READY(domain, work->op.compare_atomic->fetch, unit) &&
	      IS_READY(domain, work->op.compare_atomic->compare, unit)))
		return false;
	return IS_READY(domain, work->op.atomic->msg, unit);
}

static bool buffers_are_ready(struct hmem_domain *domain, const struct fi_deferred_work *work)
{
	switch (work->op_type) {
	case FI_OP_RECV:
	case FI_OP_SEND:
		return IS_READY(domain, work->op.msg->msg, 1);
	case FI_OP_TRECV:
	case FI_OP_TSEND:
		return IS_READY(domain, work->op.tagged->msg, 1);
	case FI_OP_READ:
	case FI_OP_WRITE:
		return IS_READY(domain, work->op.rma->msg, 1);
	case FI_OP_ATOMIC:
	case FI_OP_FETCH_ATOMIC:
	case FI_OP_COMPARE_ATOMIC:
		return atomic_is_ready(domain, work);
	default:
		return true;
	}
}

/* The counters of the endpoint may count the work too. */
static void note_foreign_counts(struct fid *subject)
{
	hmem_cntr_note_foreign(subject);
	if (!hmem_object_of(subject) || subject->fclass == FI_CLASS_CNTR)
		return;
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		hmem_cntr_note_foreign((struct fid *)HMEM_SELF(struct hmem_ep, subject)
					       ->core->counters[kind]
					       .cntr);
}

int hmem_deferred_control(struct hmem_domain *domain, int command, struct fi_deferred_work *work)
{
	struct fid **handles[3];
	struct fid *ours[HMEM_COUNT(handles)];
	int ret;

	if (work->op_type > FI_OP_CNTR_ADD || !work->op.msg)
		return HMEM_REFUSE(FI_EINVAL, "deferred work has no operation of a known type");
	if (command == FI_QUEUE_WORK && !buffers_are_ready(domain, work))
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"deferred work cannot be staged, and on a provider with FI_HMEM its "
			"device memory needs a descriptor from fi_mr_reg(); use one, or host "
			"memory");

	/* Every kind of operation begins with its endpoint or counter. */
	handles[0] = (struct fid **)&work->op.msg->ep;
	handles[1] = (struct fid **)&work->completion_cntr;
	handles[2] = (struct fid **)&work->triggering_cntr;
	note_foreign_counts(*handles[0]);
	hmem_cntr_note_foreign(*handles[1]);
	for (size_t i = 0; i < HMEM_COUNT(handles); i++) {
		ours[i] = *handles[i];
		*handles[i] = hmem_unwrap(ours[i]);
	}
	ret = fi_control(domain->object.inner.fid, command, work);
	for (size_t i = 0; i < HMEM_COUNT(handles); i++)
		*handles[i] = ours[i];
	return ret;
}
