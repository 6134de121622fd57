/* SPDX-License-Identifier: BSD-2-Clause */
/* The CQ object, and reading it while no lock is needed. */
#include <stdlib.h>
#include <string.h>

#include "data/cntr.h"
#include "data/cq_gate.h"
#include "hmem/op.h"

HMEM_INLINE bool is_gated(const struct hmem_cq *cq)
{
	return atomic_load_explicit(&cq->engine->gated, memory_order_acquire);
}

/* Swaps our contexts for the application's, and narrows the entries if `out` is another array. */
HMEM_INLINE void pass_on(const struct hmem_cq *cq, const char *in, char *out, size_t count)
{
	for (; count; count--, in += cq->inner_size, out += cq->entry_size) {
		void *context = ((const struct fi_cq_entry *)(const void *)in)->op_context;
		struct hmem_op *op = hmem_records_find(&cq->engine->records, context);

		if (in != out && cq->entry_size == sizeof(struct fi_cq_msg_entry))
			memcpy(out, in, sizeof(struct fi_cq_msg_entry));
		((struct fi_cq_entry *)(void *)out)->op_context =
			op ? hmem_op_complete_plain(op) : context;
	}
}

/* Reads no more than one batch. */
HMEM_INLINE ssize_t read_batch(struct hmem_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	struct fi_cq_data_entry wider[HMEM_CQ_BATCH];
	void *entries = cq->entry_size == cq->inner_size ? buf : wider;
	ssize_t ret;

	if (HMEM_UNLIKELY(is_gated(cq)))
		return hmem_cq_read_gated(cq, &(struct hmem_cq_read){ buf, count, sources });
	ret = sources ? fi_cq_readfrom(cq->object.inner.cq, entries, count, sources) :
			fi_cq_read(cq->object.inner.cq, entries, count);
	if (ret <= 0 || (entries == buf && hmem_records_unused(&cq->engine->records)))
		return ret;
	if (HMEM_UNLIKELY(is_gated(cq)))
		return hmem_cq_adopt(cq, entries, (size_t)ret,
				     &(struct hmem_cq_read){ buf, count, sources });
	pass_on(cq, entries, buf, (size_t)ret);
	return ret;
}

static HMEM_OUT_OF_LINE ssize_t read_batches(struct hmem_cq *cq, char *buf, size_t count,
					     fi_addr_t *sources)
{
	size_t done = 0;
	ssize_t ret;

	do {
		ret = read_batch(cq, buf + done * cq->entry_size,
				 hmem_min(count - done, HMEM_CQ_BATCH),
				 sources ? sources + done : NULL);
		done += ret > 0 ? (size_t)ret : 0;
	} while (ret == HMEM_CQ_BATCH && done < count);
	return done ? (ssize_t)done : ret;
}

HMEM_INLINE ssize_t read_entries(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, fid);
	const ssize_t ret = HMEM_LIKELY(count <= HMEM_CQ_BATCH) ?
				    read_batch(cq, buf, count, sources) :
				    read_batches(cq, buf, count, sources);

	if (ret == -FI_EAGAIN)
		hmem_engine_idle(cq->engine);
	return ret;
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	return read_entries(cq, buf, count, NULL);
}

static ssize_t cq_readfrom(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	return read_entries(cq, buf, count, sources);
}

static ssize_t cq_readerr(struct fid_cq *cq, struct fi_cq_err_entry *error, uint64_t flags)
{
	return hmem_cq_readerr(HMEM_SELF(struct hmem_cq, cq), error, flags);
}

static ssize_t cq_sreadfrom(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout)
{
	return hmem_cq_sread(HMEM_SELF(struct hmem_cq, cq),
			     &(struct hmem_cq_read){ buf, count, sources }, condition, timeout);
}

static ssize_t cq_sread(struct fid_cq *cq, void *buf, size_t count, const void *condition,
			int timeout)
{
	return cq_sreadfrom(cq, buf, count, NULL, condition, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, fid);
	int ret;

	cq->signalled = true;
	ret = fi_cq_signal(cq->object.inner.cq);
	if (ret)
		cq->signalled = false;
	return ret;
}

static const char *cq_strerror(struct fid_cq *cq, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	return fi_cq_strerror(HMEM_INNER(cq).cq, prov_errno, err_data, buf, len);
}

static HMEM_PADDED(struct fi_ops_cq) cq_ops = {
	{
		.size = sizeof(struct fi_ops_cq),
		.read = cq_read,
		.readfrom = cq_readfrom,
		.readerr = cq_readerr,
		.sread = cq_sread,
		.sreadfrom = cq_sreadfrom,
		.signal = cq_signal,
		.strerror = cq_strerror,
	},
	HMEM_PADDING,
};

void hmem_cq_serve_shared_rx(struct hmem_cq *cq, bool selective, struct hmem_cntr *cntr)
{
	hmem_cq_enter(cq);
	cq->selective_shared_rx = selective;
	if (cntr && !cq->shared_rx_cntr) {
		hmem_object_hold(&cntr->object);
		cq->shared_rx_cntr = cntr;
	}
	hmem_cq_leave(cq);
}

static int cq_close(struct hmem_object *object)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, object);
	int ret;

	hmem_cq_enter(cq);
	ret = fi_close(object->inner.fid);
	cq->closed = !ret;
	hmem_cq_leave(cq);
	if (!ret)
		hmem_wait_set_leave(&cq->wait_set);
	return ret;
}

static void cq_destroy(struct hmem_object *object)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, object);

	if (cq->shared_rx_cntr)
		hmem_object_release(&cq->shared_rx_cntr->object);
	hmem_held_destroy(&cq->held);
}

static int cq_control(struct hmem_object *object, int command, void *arg)
{
	if (command == FI_GETWAIT)
		HMEM_SELF(struct hmem_cq, object)->watched = true;
	return fi_control(object->inner.fid, command, arg);
}

static bool cq_has_news(struct hmem_object *object)
{
	const struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, object);

	return cq->held.count || cq->domain->has_backlog;
}

static const struct hmem_class cq_class = {
	.close = cq_close,
	.destroy = cq_destroy,
	.control = cq_control,
	.has_news = cq_has_news,
};

static size_t size_of_format(enum fi_cq_format format)
{
	switch (format) {
	case FI_CQ_FORMAT_MSG:
		return sizeof(struct fi_cq_msg_entry);
	case FI_CQ_FORMAT_DATA:
		return sizeof(struct fi_cq_data_entry);
	case FI_CQ_FORMAT_TAGGED:
		return sizeof(struct fi_cq_tagged_entry);
	default:
		return sizeof(struct fi_cq_entry);
	}
}

/* Most providers take FI_CQ_FORMAT_UNSPEC as CONTEXT, and the others say what they chose. */
static int learn_default_format(const struct hmem_domain *domain, struct fi_cq_attr *attr)
{
	struct fi_cq_attr trial = *attr;
	struct fid_cq *cq;
	const int ret = fi_cq_open(domain->object.inner.domain, &trial, &cq, NULL);

	if (ret)
		return ret;
	hmem_fabric_discard(hmem_domain_fabric(domain), &cq->fid);
	attr->format = trial.format;
	return 0;
}

/* Leaves in `attr` what the provider made of it, with the application's format. */
static int open_inner(struct hmem_cq *cq, const struct hmem_domain *wrapper,
		      struct fi_cq_attr *attr, void *context)
{
	struct fid_domain *domain = wrapper->object.inner.domain;
	int ret = attr->format == FI_CQ_FORMAT_UNSPEC ? learn_default_format(wrapper, attr) : 0;
	const enum fi_cq_format format = attr->format;
	/* An agent needs tags too, and keeps the engine gated, where any format can be narrowed. */
	const enum fi_cq_format least = wrapper->agent ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_DATA;

	if (ret)
		return ret;
	attr->format = format < least ? least : format;
	ret = fi_cq_open(domain, attr, &cq->object.inner.cq, context);
	if (ret == -FI_ENOSYS && format < FI_CQ_FORMAT_DATA && !wrapper->agent) {
		attr->format = FI_CQ_FORMAT_MSG;
		ret = fi_cq_open(domain, attr, &cq->object.inner.cq, context);
	}
	cq->inner_size = size_of_format(attr->format);
	cq->entry_size = size_of_format(format);
	attr->format = format;
	return ret;
}

int hmem_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **opened,
		 void *context)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, fid);
	struct fi_cq_attr inner_attr = attr ? *attr : (struct fi_cq_attr){ 0 };
	struct fid_wait *wait_set = inner_attr.wait_set;
	const enum fi_wait_obj wait_obj = inner_attr.wait_obj;
	struct hmem_cq *cq;
	int ret;

	if (inner_attr.flags & FI_PEER)
		return fi_cq_open(domain->object.inner.domain, attr, opened, context);
	inner_attr.wait_set = hmem_inner_wait_set(wait_obj, wait_set);
	cq = hmem_object_alloc(sizeof(*cq));
	ret = cq ? open_inner(cq, domain, &inner_attr, context) : -FI_ENOMEM;
	if (ret) {
		free(cq);
		return ret;
	}
	if (attr) {
		HMEM_WRITE_BACK(attr, &inner_attr, size);
		HMEM_WRITE_BACK(attr, &inner_attr, format);
		HMEM_WRITE_BACK(attr, &inner_attr, wait_obj);
	}
	cq->domain = domain;
	cq->engine = &domain->engine;
	cq->idler.run = hmem_cq_drive_locked;
	cq->can_signal = wait_obj != FI_WAIT_NONE;
	cq->watched = wait_obj == FI_WAIT_SET;
	pthread_mutex_init(&cq->lock, NULL);
	hmem_object_init(&cq->object, &cq_class, &domain->object);
	cq->object.outer.cq.ops = &cq_ops.ops;
	hmem_wait_set_join(&cq->wait_set, &cq->object, wait_obj, wait_set);
	*opened = &cq->object.outer.cq;
	return 0;
}

int hmem_cq_open_private(struct hmem_domain *domain, struct hmem_cq **cq)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_DATA };
	struct fid_cq *fid;
	const int ret = hmem_cq_open(&domain->object.outer.domain, &attr, &fid, NULL);

	if (ret)
		return ret;
	*cq = HMEM_SELF(struct hmem_cq, fid);
	(*cq)->is_private = true;
	return 0;
}
