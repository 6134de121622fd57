/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The provider counts a staged receive when the data is in the bounce buffer, which is too early.
 * So before a count is shown, the CQs behind it are drained, which does the copies. That also frees
 * the records of a program that never reads its CQ.
 *
 * A provider may count an operation before it writes the entry. While a counter has seen only
 * operations with a record, such a count is held back (hook/xfer/cntr_adjust.c). Once it has seen
 * others, the provider's CQ read is relied on to wait for the thread that is between the two steps.
 */
#include "object/cntr.h"

#include <sched.h>
#include <stdlib.h>

#include "object/sets.h"
#include "xfer/cq.h"

/* A full CQ can stall the provider, so a long wait stops this often to drain it. */
#define MAX_WAIT_MS 10

static bool is_serialized(const struct hmem_cntr *cntr)
{
	return cntr->domain->serialized;
}

void hmem_cntr_add_binding(struct hmem_cntr *cntr, struct hmem_cntr_binding *binding)
{
	hmem_object_hold(&cntr->object);
	binding->cntr = cntr;
	pthread_mutex_lock(&cntr->lock);
	LIST_INSERT_HEAD(&cntr->bindings, binding, link);
	pthread_mutex_unlock(&cntr->lock);
}

void hmem_cntr_remove_binding(struct hmem_cntr_binding *binding)
{
	struct hmem_cntr *cntr = binding->cntr;

	/* The provider may have counted operations in flight, which will never be finished. */
	cntr->adjust.mixed = true;
	pthread_mutex_lock(&cntr->lock);
	LIST_REMOVE(binding, link);
	pthread_mutex_unlock(&cntr->lock);
	binding->cntr = NULL;
	hmem_object_release(&cntr->object);
}

void hmem_cntr_note_foreign(struct fid *fid)
{
	if (hmem_object_of(fid) && fid->fclass == FI_CLASS_CNTR)
		HMEM_SELF(struct hmem_cntr, fid)->adjust.mixed = true;
}

static bool may_count_too_early(const struct hmem_cntr *cntr)
{
	return cntr->domain->op_table.copy_backs || cntr->chunked_operations || cntr->domain->peer;
}

/*
 * Drains the counter's CQs. Unless `fully` is set, it skips work that would mean waiting for
 * another thread. The caller holds the counter's lock.
 */
static void drain(struct hmem_cntr *cntr, bool fully)
{
	const struct hmem_domain *domain = cntr->domain;
	const struct hmem_cntr_binding *binding;
	const struct hmem_cq *previous = NULL;

	if (!fully && !may_count_too_early(cntr))
		return;
	if (fully && domain->peer)
		domain->peer_ops->sync(domain->peer);
	LIST_FOREACH(binding, &cntr->bindings, link) {
		struct hmem_cq *cq = hmem_ep_cq(binding->core, hmem_dir_of(binding->kind));

		if (!cq || cq == previous)
			continue;
		if (fully)
			hmem_cq_drain(cq);
		else
			hmem_cq_try_drain(cq);
		previous = cq;
	}
}

/* Returns the count to show to the application. The caller holds the counter's lock. */
static uint64_t visible_count(struct hmem_cntr *cntr)
{
	const uint64_t counted = fi_cntr_read(cntr->object.inner.cntr);

	drain(cntr, counted != cntr->drained_at);
	cntr->drained_at = counted;
	return hmem_cntr_view_count(&cntr->view, &cntr->adjust, counted, may_count_too_early(cntr),
				    hmem_coarse_ms());
}

/* Returns the error count to show to the application. The caller holds the counter's lock. */
static uint64_t visible_errors(struct hmem_cntr *cntr)
{
	uint64_t counted = fi_cntr_readerr(cntr->object.inner.cntr);
	int64_t extra;

	drain(cntr, counted != cntr->errors_drained_at);
	extra = hmem_cntr_view_extra_errors(&cntr->view, &cntr->adjust);
	/* It is read again, so that no error is hidden that the first reading left out. */
	if (cntr->adjust.hidden_errors)
		counted = fi_cntr_readerr(cntr->object.inner.cntr);
	cntr->errors_drained_at = counted;
	return hmem_cntr_view_errors(&cntr->view, counted, extra);
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	uint64_t count;

	if (!is_serialized(cntr)) {
		count = fi_cntr_read(cntr->object.inner.cntr);
		if (!is_serialized(cntr)) {
			hmem_domain_idle(cntr->domain);
			return count;
		}
	}
	hmem_domain_progress(cntr->domain);
	pthread_mutex_lock(&cntr->lock);
	count = visible_count(cntr);
	pthread_mutex_unlock(&cntr->lock);
	hmem_domain_idle(cntr->domain);
	return count;
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	uint64_t errors;

	if (!is_serialized(cntr)) {
		errors = fi_cntr_readerr(cntr->object.inner.cntr);
		if (errors != cntr->errors_known)
			cntr->errors_known = errors;
		return errors;
	}
	pthread_mutex_lock(&cntr->lock);
	errors = visible_errors(cntr);
	cntr->errors_known = errors;
	pthread_mutex_unlock(&cntr->lock);
	return errors;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	int ret;

	pthread_mutex_lock(&cntr->lock);
	ret = fi_cntr_add(cntr->object.inner.cntr, value);
	if (!ret)
		hmem_cntr_view_add(&cntr->view, value);
	pthread_mutex_unlock(&cntr->lock);
	return ret;
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	int ret;

	pthread_mutex_lock(&cntr->lock);
	if (is_serialized(cntr))
		drain(cntr, true);
	ret = fi_cntr_set(cntr->object.inner.cntr, value);
	if (!ret) {
		hmem_cntr_view_set(&cntr->view, &cntr->adjust, value);
		cntr->drained_at = value;
	}
	pthread_mutex_unlock(&cntr->lock);
	return ret;
}

static int cntr_adderr(struct fid_cntr *cntr, uint64_t value)
{
	return fi_cntr_adderr(HMEM_INNER(cntr).cntr, value);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	int ret;

	pthread_mutex_lock(&cntr->lock);
	ret = fi_cntr_seterr(cntr->object.inner.cntr, value);
	if (!ret) {
		hmem_cntr_view_set_errors(&cntr->view, &cntr->adjust);
		cntr->errors_known = value;
	}
	pthread_mutex_unlock(&cntr->lock);
	return ret;
}

/*
 * A wait ends when the error count changes. Reading it drives progress, and so can swallow the
 * very error that we wait for. We start instead from what the application last knew, unless it has
 * since read errors from a CQ.
 */
static uint64_t errors_before_wait(struct hmem_cntr *cntr)
{
	const unsigned errors_read = cntr->domain->errors_read;

	if (atomic_exchange(&cntr->errors_read, errors_read) != errors_read)
		return cntr_readerr(&cntr->object.outer.cntr);
	return cntr->errors_known;
}

static int wait_serialized(struct hmem_cntr *cntr, uint64_t threshold, int64_t deadline)
{
	struct fid_cntr *outer = &cntr->object.outer.cntr;
	const uint64_t errors = errors_before_wait(cntr);

	for (bool last = false;; last = !hmem_time_left(deadline, 1)) {
		int ret;

		if (cntr_read(outer) >= threshold)
			return 0;
		if (cntr_readerr(outer) != errors)
			return -FI_EAVAIL;
		if (last)
			return -FI_ETIMEDOUT;

		/* Wait only for the next count, so that copies overlap with later messages. */
		ret = fi_cntr_wait(
			cntr->object.inner.cntr, cntr->drained_at + !cntr->view.behind_since,
			hmem_time_left(deadline,
				       hmem_domain_needs_polling(cntr->domain) ? 1 : MAX_WAIT_MS));
		/* The sockets provider can return a timeout as a positive number. */
		if (ret && abs(ret) != FI_ETIMEDOUT && ret != -FI_EAVAIL)
			return ret;
		if (cntr->view.behind_since)
			sched_yield();
	}
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	const int64_t deadline = hmem_deadline(timeout);

	if (!is_serialized(cntr)) {
		const int ret = fi_cntr_wait(cntr->object.inner.cntr, threshold, timeout);

		if (ret == -FI_EAVAIL)
			cntr_readerr(fid);
		if (ret || !is_serialized(cntr))
			return ret;
	}
	return wait_serialized(cntr, threshold, deadline);
}

static HMEM_PADDED(struct fi_ops_cntr) cntr_ops = {
	{
		.size = sizeof(struct fi_ops_cntr),
		.read = cntr_read,
		.readerr = cntr_readerr,
		.add = cntr_add,
		.set = cntr_set,
		.wait = cntr_wait,
		.adderr = cntr_adderr,
		.seterr = cntr_seterr,
	},
	HMEM_PADDING,
};

static int cntr_close(struct hmem_object *object)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, object);
	struct hmem_peer_domain *peer = cntr->domain->peer;
	const int ret =
		peer ? cntr->domain->peer_ops->cntr_close(peer, cntr) : fi_close(object->inner.fid);

	if (!ret)
		hmem_wait_set_leave(&cntr->wait_set);
	return ret;
}

static bool cntr_has_pending(struct hmem_object *object)
{
	const struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, object);

	return cntr->view.behind_since || hmem_domain_needs_polling(cntr->domain);
}

static const struct hmem_class cntr_class = { .close = cntr_close,
					      .has_pending = cntr_has_pending };

int hmem_cntr_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **opened,
		   void *context)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, fid);
	struct fi_cntr_attr *inner_attr;
	struct hmem_cntr *cntr;
	int ret;

	if (attr && attr->flags & FI_PEER)
		return fi_cntr_open(domain->object.inner.domain, attr, opened, context);
	cntr = hmem_object_alloc(sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	if (attr)
		hmem_copy_cntr_attr(&cntr->inner_attr, attr);
	inner_attr = &cntr->inner_attr.cntr;
	inner_attr->wait_set = hmem_inner_wait_set(inner_attr->wait_obj, inner_attr->wait_set);
	ret = fi_cntr_open(domain->object.inner.domain, attr ? inner_attr : NULL,
			   &cntr->object.inner.cntr, context);
	if (ret) {
		free(cntr);
		return ret;
	}
	cntr->domain = domain;
	domain->slow_cq_reads = true;
	cntr->errors_read = domain->errors_read;
	cntr->adjust.mixed = inner_attr->events != FI_CNTR_EVENTS_COMP;
	pthread_mutex_init(&cntr->lock, NULL);
	hmem_object_init(&cntr->object, &cntr_class, &domain->object);
	cntr->object.outer.cntr.ops = &cntr_ops.ops;
	if (attr) {
		hmem_wait_set_join(&cntr->wait_set, &cntr->object, attr->wait_obj, attr->wait_set);
		HMEM_WRITE_BACK(attr, inner_attr, wait_obj);
	}
	*opened = &cntr->object.outer.cntr;
	return 0;
}
