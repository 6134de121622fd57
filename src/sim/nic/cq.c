/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues. They have no size limit, and keep errors in line with successes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nic.h"

struct queued {
	struct simnic_event event;
	uint64_t due; /* in polls */
	STAILQ_ENTRY(queued) link;
};

struct simnic_cq {
	struct fid_cq fid;
	struct simnic_domain *domain;
	size_t users;
	size_t entry_size;
	bool waitable;
	bool overrun;
	atomic_bool signalled;
	STAILQ_HEAD(, queued) queue;
};

void simnic_cq_add_users(struct simnic_cq *cq, int count)
{
	if (cq)
		cq->users += (size_t)count;
}

void simnic_cq_write(struct simnic_cq *cq, const struct simnic_event *event)
{
	struct queued *queued;

	if (!cq)
		return;
	queued = malloc(sizeof(*queued));
	if (!queued) {
		cq->overrun = true;
		return;
	}
	queued->event = *event;
	queued->due = simnic_polls() + simnic_switches()->entry_delay;
	STAILQ_INSERT_TAIL(&cq->queue, queued, link);
}

static const struct simnic_event *next_event(const struct simnic_cq *cq)
{
	const struct queued *queued = STAILQ_FIRST(&cq->queue);

	return queued && queued->due <= simnic_polls() ? &queued->event : NULL;
}

static void drop_event(struct simnic_cq *cq)
{
	struct queued *queued = STAILQ_FIRST(&cq->queue);

	STAILQ_REMOVE_HEAD(&cq->queue, link);
	free(queued);
}

static ssize_t take_events(struct simnic_cq *cq, char *buf, size_t count, fi_addr_t *sources)
{
	const struct simnic_event *event;
	size_t taken = 0;

	for (; (event = next_event(cq)) && !event->error && taken < count; taken++) {
		/* Each format is the head of the next. */
		memcpy(buf + taken * cq->entry_size, &event->entry, cq->entry_size);
		if (sources)
			sources[taken] = event->source;
		drop_event(cq);
	}
	if (taken || (event && !event->error))
		return (ssize_t)taken;
	if (event)
		return -FI_EAVAIL;
	return cq->overrun ? -FI_EOVERRUN : -FI_EAGAIN;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	ssize_t ret;

	simnic_lock();
	simnic_poll();
	ret = take_events((struct simnic_cq *)fid, buf, count, sources);
	simnic_unlock();
	return ret;
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	return cq_readfrom(fid, buf, count, NULL);
}

static void write_error(const struct simnic_event *event, uint32_t version,
			struct fi_cq_err_entry *buf)
{
	union hmem_cq_err_entry error = { .tail.src_addr = event->source };

	memcpy(&error.entry, &event->entry, sizeof(event->entry));
	error.entry.olen = event->overflow;
	error.entry.err = error.entry.prov_errno = event->error;
	if (version >= FI_VERSION(1, 5) && buf->err_data_size)
		error.entry.err_data = buf->err_data;
	memcpy(buf, &error, hmem_cq_err_entry_size(version));
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *buf, uint64_t flags)
{
	struct simnic_cq *cq = (struct simnic_cq *)fid;
	const struct simnic_event *event;
	ssize_t ret = -FI_EAGAIN;

	simnic_lock();
	simnic_poll();
	event = next_event(cq);
	if (event && event->error) {
		write_error(event, cq->domain->api_version, buf);
		drop_event(cq);
		ret = 1;
	}
	simnic_unlock();
	return ret;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *cond, int timeout)
{
	struct simnic_cq *cq = (struct simnic_cq *)fid;
	const int64_t deadline = hmem_deadline(timeout);
	ssize_t ret;

	if (!cq->waitable)
		return -FI_ENOSYS;
	do {
		ret = cq_readfrom(fid, buf, count, sources);
	} while (ret == -FI_EAGAIN && !atomic_exchange(&cq->signalled, false) &&
		 simnic_rest(deadline));
	return ret;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *cond, int timeout)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct simnic_cq *cq = (struct simnic_cq *)fid;

	cq->signalled = true;
	return cq->waitable ? 0 : -FI_ENOSYS;
}

static const char *cq_strerror(struct fid_cq *fid, int error, const void *data, char *buf,
			       size_t len)
{
	if (!buf || !len)
		return fi_strerror(error);
	snprintf(buf, len, "%s", fi_strerror(error));
	return buf;
}

static int cq_close(struct fid *fid)
{
	struct simnic_cq *cq = (struct simnic_cq *)fid;
	int ret = simnic_enter(SIMNIC_CLOSE);

	if (!ret)
		ret = simnic_leave(&cq->domain->users, &cq->users);
	if (ret)
		return ret;
	while (!STAILQ_EMPTY(&cq->queue))
		drop_event(cq);
	free(cq);
	return 0;
}

static struct fi_ops fid_ops = SIMNIC_FID_OPS(cq_close, SIMNIC_NO, SIMNIC_NO);
static struct fi_ops_cq cq_ops = {
	.size = offsetof(struct fi_ops_cq, strerror) + sizeof(cq_ops.strerror),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

struct simnic_cq *simnic_as_cq(struct fid *fid)
{
	return fid->ops == &fid_ops ? (struct simnic_cq *)fid : NULL;
}

int simnic_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result,
		   void *context)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	const bool waitable = simnic_can_wait_on(attr->wait_obj);
	const int ret = simnic_enter(SIMNIC_OPEN);
	struct simnic_cq *cq;

	if (ret)
		return ret;
	if ((size_t)attr->format >= HMEM_COUNT(sizes) ||
	    (!waitable && attr->wait_obj != FI_WAIT_NONE))
		return -FI_ENOSYS;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->domain = (struct simnic_domain *)fid;
	cq->entry_size = sizes[attr->format];
	cq->waitable = waitable;
	STAILQ_INIT(&cq->queue);
	simnic_join(&cq->domain->users);
	*result = &cq->fid;
	return 0;
}
