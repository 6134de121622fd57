/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/cq.h"

#include <alloca.h>
#include <stdlib.h>
#include <string.h>

#include "object/sets.h"
#include "xfer/cntr.h"

/* Most reads ask for no more entries than this, and they must suit a small stack. */
#define USUAL_COUNT 16

HMEM_INLINE bool is_serialized(const struct hmem_cq *cq)
{
	return cq->domain->serialized;
}

/* Copies entries from the provider's wider format into the application's. */
HMEM_INLINE void narrow(const struct hmem_cq *cq, const char *in, char *out, size_t count)
{
	const size_t inner_size = cq->inner_size;
	const size_t size = cq->entry_size;

	for (; count; count--, in += inner_size, out += size) {
		if (size == sizeof(struct fi_cq_msg_entry))
			memcpy(out, in, sizeof(struct fi_cq_msg_entry));
		else if (size == sizeof(struct fi_cq_entry))
			memcpy(out, in, sizeof(struct fi_cq_entry));
		else
			memcpy(out, in, sizeof(struct fi_cq_data_entry));
	}
}

/* Completes the operations that have records, and puts the application's contexts back. */
static HMEM_OUT_OF_LINE void swap_contexts(const struct hmem_cq *cq, char *entries, size_t count)
{
	do {
		struct fi_cq_msg_entry *entry = (void *)entries;
		struct hmem_op *op = hmem_cq_find_record(cq, entry);

		if (op)
			entry->op_context = hmem_op_complete_plain(op);
		entries += cq->inner_size;
	} while (--count);
}

/*
 * Makes one call to the provider, without the CQ's lock. `wider` is an array in the provider's
 * format, or NULL if that is the application's too.
 */
HMEM_INLINE ssize_t read_into(struct hmem_cq *cq, void *wider, void *buf, size_t count,
			      fi_addr_t *sources, const struct hmem_cq_wait *wait)
{
	void *entries = wider ? wider : buf;
	const ssize_t ret =
		hmem_cq_call_provider(cq->object.inner.cq, entries, count, sources, wait);
	bool has_records;

	if (ret <= 0)
		return ret;
	has_records = !hmem_arena_is_unused(&cq->domain->op_table.arena);
	if (!has_records && !wider)
		return ret;
	if (HMEM_UNLIKELY(is_serialized(cq)))
		return hmem_cq_adopt(cq, entries, (size_t)ret,
				     &(struct hmem_cq_read){ buf, (size_t)ret, sources });
	if (has_records)
		swap_contexts(cq, entries, (size_t)ret);
	if (wider)
		narrow(cq, wider, buf, (size_t)ret);
	return ret;
}

/* Reads without the CQ's lock. Entries that need narrowing come HMEM_CQ_BATCH at a time. */
static HMEM_OUT_OF_LINE ssize_t read_batches(struct hmem_cq *cq, const struct hmem_cq_read *read,
					     const struct hmem_cq_wait *wait)
{
	struct fi_cq_tagged_entry *wider = NULL;
	size_t batch = read->count;
	size_t done = 0;
	ssize_t ret;

	if (cq->entry_size != cq->inner_size) {
		batch = hmem_min(batch, HMEM_CQ_BATCH);
		/* This takes only as much stack as the call needs. */
		wider = alloca(batch * sizeof(*wider));
	}
	do {
		char *buf = (char *)read->buf + done * cq->entry_size;

		batch = hmem_min(batch, read->count - done);
		ret = read_into(cq, wider, buf, batch, read->sources ? read->sources + done : NULL,
				done ? NULL : wait);
		done += ret > 0 ? (size_t)ret : 0;
	} while ((size_t)ret == batch && done < read->count && !is_serialized(cq));
	return done ? (ssize_t)done : ret;
}

/*
 * A counter must not be shown while a read without the CQ's lock may have taken a staged
 * operation's entry. So such a read announces itself before it looks at `serialized`, and
 * hmem_cq_drain() waits for it.
 */
static ssize_t read_slow_path(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	ssize_t ret = 0;
	bool done = false;

	if (!is_serialized(cq)) {
		const bool announces = cq->domain->slow_cq_reads && !cq->domain->single_threaded;

		if (announces)
			cq->unlocked_readers++;
		done = !is_serialized(cq);
		if (done)
			ret = read_batches(cq, read, NULL);
		if (announces)
			cq->unlocked_readers--;
	}
	if (done)
		return ret;
	hmem_domain_progress(cq->domain);
	return hmem_cq_read_serialized(cq, read);
}

/* Returns the result of a read that does not block. If it is empty, the caller is only waiting. */
HMEM_INLINE ssize_t end_read(const struct hmem_cq *cq, ssize_t ret)
{
	if (ret == -FI_EAGAIN)
		hmem_domain_idle(cq->domain);
	return ret;
}

static HMEM_OUT_OF_LINE ssize_t read_any(struct hmem_cq *cq, void *buf, size_t count,
					 fi_addr_t *sources)
{
	return end_read(cq, read_slow_path(cq, &(struct hmem_cq_read){ buf, count, sources }));
}

HMEM_INLINE ssize_t read_narrowed(struct hmem_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	struct fi_cq_tagged_entry wider[USUAL_COUNT];

	return end_read(cq, read_into(cq, wider, buf, count, sources, NULL));
}

HMEM_INLINE ssize_t read_entries(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, fid);

	if (HMEM_UNLIKELY(cq->domain->slow_cq_reads))
		return read_any(cq, buf, count, sources);
	if (cq->entry_size == cq->inner_size)
		return end_read(cq, read_into(cq, NULL, buf, count, sources, NULL));
	return HMEM_LIKELY(count <= USUAL_COUNT) ? read_narrowed(cq, buf, count, sources) :
						   read_any(cq, buf, count, sources);
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	return read_entries(cq, buf, count, NULL);
}

static ssize_t cq_readfrom(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	if (sources)
		hmem_set_flag(&HMEM_SELF(struct hmem_cq, cq)->wants_sources);
	return read_entries(cq, buf, count, sources);
}

static ssize_t read_error_unlocked(struct hmem_cq *cq, struct fi_cq_err_entry *error,
				   uint64_t flags)
{
	struct fid_cq *inner = cq->object.inner.cq;
	/* This avoids fi_cq_readerr(), which in 2.x writes a field that the caller may lack. */
	const ssize_t ret = inner->ops->readerr(inner, error, flags);
	struct hmem_op *op = ret > 0 ? hmem_cq_find_record(cq, (void *)error) : NULL;

	if (ret > 0 && is_serialized(cq))
		return hmem_cq_adopt_error(cq, error);
	if (op)
		error->op_context = hmem_op_complete_plain(op);
	return ret;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, fid);
	ssize_t ret = 0;
	bool serialized;

	cq->unlocked_readers++;
	serialized = is_serialized(cq);
	if (!serialized)
		ret = read_error_unlocked(cq, error, flags);
	cq->unlocked_readers--;
	if (serialized)
		ret = hmem_cq_readerr_serialized(cq, error);
	if (ret > 0)
		cq->domain->errors_read++;
	return ret;
}

static bool has_only_host_traffic(const struct hmem_cq *cq)
{
	return hmem_arena_is_unused(&cq->domain->op_table.arena) && !is_serialized(cq);
}

static ssize_t sleep_in_provider(struct hmem_cq *cq, const struct hmem_cq_read *read,
				 const struct hmem_cq_wait *wait)
{
	struct hmem_domain *domain = cq->domain;
	struct hmem_sleeper sleeper = { .cq = cq };
	ssize_t ret = -FI_EAGAIN;

	pthread_mutex_lock(&domain->sleeper_lock);
	LIST_INSERT_HEAD(&domain->sleepers, &sleeper, link);
	domain->sleeper_count++;
	pthread_mutex_unlock(&domain->sleeper_lock);

	/*
	 * The thread that makes the first record looks for sleepers afterwards, so at least one of
	 * the two threads sees the other.
	 */
	cq->unlocked_readers++;
	if (has_only_host_traffic(cq))
		ret = read_batches(cq, read, wait);
	cq->unlocked_readers--;

	pthread_mutex_lock(&domain->sleeper_lock);
	LIST_REMOVE(&sleeper, link);
	domain->sleeper_count--;
	pthread_mutex_unlock(&domain->sleeper_lock);
	return ret;
}

/*
 * Returns whether a blocking read timed out or was signalled. For -FI_ECANCELED, see
 * HMEM_QUIRK_SIGNAL_CANCELS_READ.
 */
static bool wait_was_empty(ssize_t ret)
{
	return ret == -FI_EAGAIN || ret == -FI_ETIMEDOUT || ret == -FI_ECANCELED;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, fid);
	const struct hmem_cq_read read = { buf, count, sources };
	const int64_t deadline = hmem_deadline(timeout);
	ssize_t ret;

	if (sources)
		hmem_set_flag(&cq->wants_sources);
	if (has_only_host_traffic(cq)) {
		ret = sleep_in_provider(cq, &read, &(struct hmem_cq_wait){ condition, timeout });
		if (!wait_was_empty(ret) || atomic_exchange(&cq->signalled, false) ||
		    has_only_host_traffic(cq))
			return ret;
	}
	/* Hidden entries and the hook's signals end the provider's wait, but must not end this. */
	do {
		hmem_domain_idle(cq->domain);
		hmem_domain_progress(cq->domain);
		ret = hmem_cq_sread_briefly(cq, &read, condition, deadline);
		if (!wait_was_empty(ret) || atomic_exchange(&cq->signalled, false))
			return ret;
	} while (hmem_time_left(deadline, 1));
	return ret == -FI_ECANCELED ? -FI_EAGAIN : ret;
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
	hmem_cq_lock(cq);
	cq->selective_shared_rx = selective;
	if (cntr && !cq->shared_rx_cntr) {
		hmem_object_hold(&cntr->object);
		cq->shared_rx_cntr = cntr;
	}
	hmem_cq_unlock(cq);
}

static int cq_close(struct hmem_object *object)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, object);
	int ret;

	hmem_cq_lock(cq);
	ret = fi_close(object->inner.fid);
	cq->closed = !ret;
	hmem_cq_unlock(cq);
	if (!ret)
		hmem_wait_set_leave(&cq->wait_set);
	return ret;
}

static void cq_destroy(struct hmem_object *object)
{
	struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, object);

	if (cq->shared_rx_cntr)
		hmem_object_release(&cq->shared_rx_cntr->object);
	hmem_comp_queue_destroy(&cq->comps);
}

static int cq_control(struct hmem_object *object, int command, void *arg)
{
	if (command == FI_GETWAIT)
		HMEM_SELF(struct hmem_cq, object)->has_wait_fd = true;
	return fi_control(object->inner.fid, command, arg);
}

static bool cq_has_pending(struct hmem_object *object)
{
	const struct hmem_cq *cq = HMEM_SELF(struct hmem_cq, object);

	return cq->comps.count || hmem_domain_needs_polling(cq->domain);
}

static const struct hmem_class cq_class = {
	.close = cq_close,
	.destroy = cq_destroy,
	.control = cq_control,
	.has_pending = cq_has_pending,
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
static int learn_default_format(const struct hmem_domain *domain, union hmem_queue_attr *attr,
				void *context)
{
	union hmem_queue_attr trial = *attr;
	struct fid_cq *cq;
	const int ret = fi_cq_open(domain->object.inner.domain, &trial.cq, &cq, context);

	if (ret)
		return ret;
	hmem_fabric_discard(hmem_domain_fabric(domain), &cq->fid);
	attr->cq.format = trial.cq.format;
	return 0;
}

/* Opens the provider's CQ in a format that has lengths, and sets the application's `format`. */
static int open_inner(struct hmem_cq *cq, const struct hmem_domain *wrapper,
		      enum fi_cq_format *format, void *context)
{
	struct fid_domain *domain = wrapper->object.inner.domain;
	struct fi_cq_attr *attr = &cq->inner_attr.cq;
	/* hook/peer needs tags too. */
	const enum fi_cq_format min = wrapper->peer ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_DATA;
	int ret = 0;

	attr->wait_set = hmem_inner_wait_set(attr->wait_obj, attr->wait_set);
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		ret = learn_default_format(wrapper, &cq->inner_attr, context);
	if (ret)
		return ret;
	*format = attr->format;
	attr->format = *format < min ? min : *format;
	ret = fi_cq_open(domain, attr, &cq->object.inner.cq, context);
	if (ret == -FI_ENOSYS && *format < FI_CQ_FORMAT_DATA && !wrapper->peer) {
		attr->format = FI_CQ_FORMAT_MSG;
		ret = fi_cq_open(domain, attr, &cq->object.inner.cq, context);
	}
	cq->inner_size = size_of_format(attr->format);
	cq->entry_size = size_of_format(*format);
	return ret;
}

int hmem_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **opened,
		 void *context)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, fid);
	const enum fi_wait_obj wait_obj = attr ? attr->wait_obj : FI_WAIT_NONE;
	struct fid_wait *wait_set = attr ? attr->wait_set : NULL;
	enum fi_cq_format format;
	struct hmem_cq *cq;
	int ret;

	if (attr && attr->flags & FI_PEER)
		return fi_cq_open(domain->object.inner.domain, attr, opened, context);
	cq = hmem_object_alloc(sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	if (attr)
		hmem_copy_cq_attr(&cq->inner_attr, attr);
	ret = open_inner(cq, domain, &format, context);
	if (ret) {
		free(cq);
		return ret;
	}
	if (attr) {
		HMEM_WRITE_BACK(attr, &cq->inner_attr.cq, size);
		HMEM_WRITE_BACK(attr, &cq->inner_attr.cq, wait_obj);
		HMEM_WRITE_BACK(attr, &(struct fi_cq_attr){ .format = format }, format);
	}
	hmem_cq_init(cq, domain);
	cq->can_signal = wait_obj != FI_WAIT_NONE;
	cq->has_wait_fd = wait_obj == FI_WAIT_SET;
	hmem_object_init(&cq->object, &cq_class, &domain->object);
	cq->object.outer.cq.ops = &cq_ops.ops;
	hmem_wait_set_join(&cq->wait_set, &cq->object, wait_obj, wait_set);
	*opened = &cq->object.outer.cq;
	return 0;
}
