/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/cntr.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>

#include "binding.h"
#include "data/cq.h"
#include "peer/peer.h"

enum {
	/* If no entry has explained a count by then, it is something that we do not know of. */
	LONGEST_HOLD_BACK_MS = 1000,
	/* A full CQ can stall the provider, so a long wait stops to drain it. */
	WAIT_SLICE_MS = 10
};

static bool is_serialized(const struct hmem_cntr *cntr)
{
	return cntr->domain->engine.serialized;
}

void hmem_cntr_link(struct hmem_cntr *cntr, struct hmem_cntr_binding *link)
{
	hmem_object_hold(&cntr->object);
	link->cntr = cntr;
	pthread_mutex_lock(&cntr->lock);
	LIST_INSERT_HEAD(&cntr->links, link, link);
	pthread_mutex_unlock(&cntr->lock);
}

void hmem_cntr_unlink(struct hmem_cntr_binding *link)
{
	struct hmem_cntr *cntr = link->cntr;

	/* What was still in flight on that endpoint may have been counted, and never will be
	 * tallied. */
	cntr->adjust.mixed = true;
	pthread_mutex_lock(&cntr->lock);
	LIST_REMOVE(link, link);
	pthread_mutex_unlock(&cntr->lock);
	link->cntr = NULL;
	hmem_object_release(&cntr->object);
}

void hmem_cntr_note_foreign(struct fid *fid)
{
	if (hmem_object_of(fid) && fid->fclass == FI_CLASS_CNTR)
		HMEM_SELF(struct hmem_cntr, fid)->adjust.mixed = true;
}

/* What the provider has counted as successes, and we do not. */
static uint64_t uncounted(const struct hmem_cntr *cntr)
{
	return cntr->adjust.lost + cntr->adjust.parts;
}

/* May wrap around, as may the sum that it goes into. */
static uint64_t extra_errors(const struct hmem_cntr *cntr)
{
	return cntr->adjust.lost - cntr->adjust.failed_parts;
}

static bool may_count_too_early(const struct hmem_cntr *cntr)
{
	return cntr->domain->engine.copy_backs || cntr->chunked_operations || cntr->domain->peer;
}

/* These need the lock, from here to visible_errors(). */
static void drain(struct hmem_cntr *cntr, bool fully)
{
	const struct hmem_cntr_binding *link;
	const struct hmem_cq *previous = NULL;

	if (!fully && !may_count_too_early(cntr))
		return;
	if (fully && cntr->domain->peer)
		hmem_peer_settle(cntr->domain->peer);
	LIST_FOREACH(link, &cntr->links, link) {
		struct hmem_cq *cq = hmem_ep_cq(link->core, hmem_dir_of(link->kind));

		if (!cq || cq == previous)
			continue;
		if (fully)
			hmem_cq_drain(cq);
		else
			hmem_cq_try_drain(cq);
		previous = cq;
	}
}

static uint64_t hold_back(struct hmem_cntr *cntr, uint64_t counted)
{
	const uint64_t explained = cntr->base + cntr->adjust.finished;

	if (counted > explained && !cntr->adjust.mixed && may_count_too_early(cntr)) {
		const int64_t now = hmem_coarse_ms();

		if (!cntr->behind_since || explained != cntr->explained)
			cntr->behind_since = now;
		cntr->explained = explained;
		if (now - cntr->behind_since < LONGEST_HOLD_BACK_MS)
			return explained;
		cntr->adjust.mixed = true;
	}
	cntr->behind_since = 0;
	return counted;
}

static uint64_t visible_count(struct hmem_cntr *cntr)
{
	const uint64_t counted = fi_cntr_read(cntr->object.inner.cntr);
	uint64_t count;
	uint64_t excess;

	drain(cntr, counted != cntr->drained_at);
	cntr->drained_at = counted;
	count = hold_back(cntr, counted);

	/* We may see an entry before the provider has counted it, and must not go backwards. */
	excess = uncounted(cntr) - cntr->uncounted_at_set;
	if ((int64_t)excess < 0)
		cntr->shown =
			count - excess; /* a chunked operation that began before the last set */
	else
		cntr->shown =
			excess ? hmem_max(cntr->shown, count - hmem_min(count, excess)) : count;
	return cntr->shown;
}

static uint64_t visible_errors(struct hmem_cntr *cntr)
{
	uint64_t counted = fi_cntr_readerr(cntr->object.inner.cntr);
	uint64_t extra;

	/* Read again, so that we subtract no failed part that the first reading left out. */
	drain(cntr, counted != cntr->errors_drained_at);
	extra = extra_errors(cntr) - cntr->extra_errors_at_set;
	if (cntr->adjust.failed_parts)
		counted = fi_cntr_readerr(cntr->object.inner.cntr);
	cntr->errors_drained_at = counted;
	/* tcp does not count every operation that a lost connection cancels. */
	if ((int64_t)extra < 0 && counted < -extra) {
		cntr->extra_errors_at_set += counted + extra;
		return 0;
	}
	return counted + extra;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, fid);
	uint64_t count;

	if (!is_serialized(cntr)) {
		count = fi_cntr_read(cntr->object.inner.cntr);
		if (!is_serialized(cntr))
			return count;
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
	if (!ret) {
		cntr->base += value;
		cntr->shown += value;
	}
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
		cntr->base = value - cntr->adjust.finished;
		cntr->uncounted_at_set = uncounted(cntr);
		cntr->shown = value;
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
		cntr->extra_errors_at_set = extra_errors(cntr);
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

		/* For the next count only, so that copies run while later messages arrive. */
		ret = fi_cntr_wait(
			cntr->object.inner.cntr, cntr->drained_at + !cntr->behind_since,
			hmem_time_left(deadline, cntr->domain->has_backlog ? 1 : WAIT_SLICE_MS));
		/* sockets can give a timeout without its sign. */
		if (ret && abs(ret) != FI_ETIMEDOUT && ret != -FI_EAVAIL)
			return ret;
		if (cntr->behind_since)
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
	struct hmem_peer_domain *agent = cntr->domain->peer;
	const int ret = agent ? hmem_peer_close_counter(agent, cntr) : fi_close(object->inner.fid);

	if (!ret)
		hmem_wait_set_leave(&cntr->wait_set);
	return ret;
}

static bool cntr_has_news(struct hmem_object *object)
{
	const struct hmem_cntr *cntr = HMEM_SELF(struct hmem_cntr, object);

	return cntr->behind_since || cntr->domain->has_backlog;
}

static const struct hmem_class cntr_class = { .close = cntr_close, .has_news = cntr_has_news };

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
