/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording provider's CQs, counters, EQs, wait sets and poll sets. */
#include <poll.h>
#include <string.h>

#include "recorder.h"

/* No other thread could end a wait, so one without a limit ends as it would after a signal. */
static void sleep_for(int timeout)
{
	if (timeout > 0)
		poll(NULL, 0, timeout);
}

static size_t entry_size(const struct fid_cq *cq)
{
	static const size_t sizes[] = { [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
					[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
					[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
					[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry) };

	return sizes[((const struct object *)cq)->format];
}

/* Each entry is for the latest transfer, and has its own place in the queue as its numbers. */
static ssize_t deliver(struct fid_cq *cq, char *buf, size_t count, fi_addr_t *sources, int timeout)
{
	size_t *left = &recording->script.entries;
	size_t done = 0;

	if (!*left && recording->script.error)
		return -FI_EAVAIL;
	if (!*left) {
		sleep_for(timeout);
		return -FI_EAGAIN;
	}
	for (; done < count && *left; done++, --*left) {
		const struct fi_cq_tagged_entry entry = { .op_context = recorder_last_context(),
							  .flags = FI_SEND | FI_MSG,
							  .len = *left,
							  .data = *left,
							  .tag = *left };

		memcpy(buf + done * entry_size(cq), &entry, entry_size(cq));
		if (sources)
			sources[done] = *left;
	}
	return (ssize_t)done;
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	RECORD("fi_cq_read", ADDRESS(cq), ADDRESS(buf), NUMBER(count));
	return deliver(cq, buf, count, NULL, 0);
}

static ssize_t cq_readfrom(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	RECORD("fi_cq_readfrom", ADDRESS(cq), ADDRESS(buf), NUMBER(count), ADDRESS(sources));
	return deliver(cq, buf, count, sources, 0);
}

static ssize_t cq_sread(struct fid_cq *cq, void *buf, size_t count, const void *condition,
			int timeout)
{
	RECORD("fi_cq_sread", ADDRESS(cq), ADDRESS(buf), NUMBER(count), ADDRESS(condition),
	       NUMBER(timeout));
	return deliver(cq, buf, count, NULL, timeout);
}

static ssize_t cq_sreadfrom(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout)
{
	RECORD("fi_cq_sreadfrom", ADDRESS(cq), ADDRESS(buf), NUMBER(count), ADDRESS(sources),
	       ADDRESS(condition), NUMBER(timeout));
	return deliver(cq, buf, count, sources, timeout);
}

static ssize_t cq_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	RECORD("fi_cq_readerr", ADDRESS(cq), ADDRESS(entry), NUMBER(flags));
	if (!recording->script.error)
		return -FI_EAGAIN;
	recording->script.error = false;
	entry->op_context = recorder_last_context();
	entry->err = FI_ETRUNC;
	entry->olen = 1;
	return 1;
}

static int cq_signal(struct fid_cq *cq)
{
	return RECORD("fi_cq_signal", ADDRESS(cq));
}

static const char *cq_strerror(struct fid_cq *cq, int error, const void *data, char *buf,
			       size_t len)
{
	RECORD("fi_cq_strerror", ADDRESS(cq), NUMBER(error), ADDRESS(data), ADDRESS(buf),
	       NUMBER(len));
	return buf;
}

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

int recorder_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		     void *context)
{
	struct object *object = recorder_open(FI_CLASS_CQ, context);

	RECORD("fi_cq_open", ADDRESS(domain), NUMBER(attr->size), NUMBER(attr->flags),
	       NUMBER(attr->format), NUMBER(attr->wait_obj), NUMBER(attr->signaling_vector),
	       NUMBER(attr->wait_cond), ADDRESS(attr->wait_set), ADDRESS(context));
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_MSG;
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->format = attr->format;
	object->cq.ops = &cq_ops;
	*cq = &object->cq;
	return 0;
}

static uint64_t cntr_read(struct fid_cntr *cntr)
{
	RECORD("fi_cntr_read", ADDRESS(cntr));
	return ((struct object *)cntr)->value;
}

static uint64_t cntr_readerr(struct fid_cntr *cntr)
{
	RECORD("fi_cntr_readerr", ADDRESS(cntr));
	return ((struct object *)cntr)->errors;
}

static int cntr_add(struct fid_cntr *cntr, uint64_t value)
{
	((struct object *)cntr)->value += value;
	return RECORD("fi_cntr_add", ADDRESS(cntr), NUMBER(value));
}

static int cntr_set(struct fid_cntr *cntr, uint64_t value)
{
	((struct object *)cntr)->value = value;
	return RECORD("fi_cntr_set", ADDRESS(cntr), NUMBER(value));
}

static int cntr_adderr(struct fid_cntr *cntr, uint64_t value)
{
	((struct object *)cntr)->errors += value;
	return RECORD("fi_cntr_adderr", ADDRESS(cntr), NUMBER(value));
}

static int cntr_seterr(struct fid_cntr *cntr, uint64_t value)
{
	((struct object *)cntr)->errors = value;
	return RECORD("fi_cntr_seterr", ADDRESS(cntr), NUMBER(value));
}

static int cntr_wait(struct fid_cntr *cntr, uint64_t threshold, int timeout)
{
	struct object *object = (struct object *)cntr;

	RECORD("fi_cntr_wait", ADDRESS(cntr), NUMBER(threshold), NUMBER(timeout));
	if (object->value >= threshold)
		return 0;
	if (recording->script.counter_error) {
		recording->script.counter_error = false;
		object->errors++;
		return -FI_EAVAIL;
	}
	sleep_for(timeout);
	return -FI_ETIMEDOUT;
}

static struct fi_ops_cntr cntr_ops = {
	.size = offsetof(struct fi_ops_cntr, seterr) + sizeof(cntr_ops.seterr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int recorder_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		       void *context)
{
	struct object *object = recorder_open(FI_CLASS_CNTR, context);

	RECORD("fi_cntr_open", ADDRESS(domain), NUMBER(attr->events), NUMBER(attr->wait_obj),
	       ADDRESS(attr->wait_set), NUMBER(attr->flags), ADDRESS(context));
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->cntr.ops = &cntr_ops;
	*cntr = &object->cntr;
	return 0;
}

/* The event concerns whatever was last bound to the queue. */
static ssize_t deliver_event(struct fid_eq *eq, uint32_t *event, struct fi_eq_cm_entry *entry,
			     int timeout)
{
	if (!recording->script.event) {
		sleep_for(timeout);
		return -FI_EAGAIN;
	}
	*event = recording->script.event;
	*entry = (struct fi_eq_cm_entry){ .fid = ((struct object *)eq)->member };
	if (*event == FI_CONNREQ) {
		entry->info = recorder_dupinfo(NULL);
		entry->info->caps = FI_MSG;
		entry->info->ep_attr->type = FI_EP_MSG;
		entry->info->handle = &recorder_open(FI_CLASS_CONNREQ, NULL)->fid;
	}
	return sizeof(*entry);
}

static ssize_t eq_read(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, uint64_t flags)
{
	RECORD("fi_eq_read", ADDRESS(eq), ADDRESS(buf), NUMBER(len), NUMBER(flags));
	return deliver_event(eq, event, buf, 0);
}

static ssize_t eq_sread(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, int timeout,
			uint64_t flags)
{
	RECORD("fi_eq_sread", ADDRESS(eq), ADDRESS(buf), NUMBER(len), NUMBER(timeout),
	       NUMBER(flags));
	return deliver_event(eq, event, buf, timeout);
}

static ssize_t eq_readerr(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
	RECORD("fi_eq_readerr", ADDRESS(eq), ADDRESS(entry), NUMBER(flags));
	if (!recording->script.error)
		return -FI_EAGAIN;
	*entry = (struct fi_eq_err_entry){ .fid = ((struct object *)eq)->member,
					   .err = FI_ECONNREFUSED };
	return sizeof(*entry);
}

static ssize_t eq_write(struct fid_eq *eq, uint32_t event, const void *buf, size_t len,
			uint64_t flags)
{
	RECORD("fi_eq_write", ADDRESS(eq), NUMBER(event), BYTES(buf, len), NUMBER(flags));
	return (ssize_t)len;
}

static const char *eq_strerror(struct fid_eq *eq, int error, const void *data, char *buf,
			       size_t len)
{
	RECORD("fi_eq_strerror", ADDRESS(eq), NUMBER(error), ADDRESS(data), ADDRESS(buf),
	       NUMBER(len));
	return buf;
}

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int recorder_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		     void *context)
{
	struct object *object = recorder_open(FI_CLASS_EQ, context);

	RECORD("fi_eq_open", ADDRESS(fabric), NUMBER(attr->size), NUMBER(attr->flags),
	       NUMBER(attr->wait_obj), NUMBER(attr->signaling_vector), ADDRESS(attr->wait_set),
	       ADDRESS(context));
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->eq.ops = &eq_ops;
	*eq = &object->eq;
	return 0;
}

static int wait_wait(struct fid_wait *wait, int timeout)
{
	const int ret = RECORD("fi_wait", ADDRESS(wait), NUMBER(timeout));

	if (ret == -FI_ETIMEDOUT)
		sleep_for(timeout);
	return ret;
}

static struct fi_ops_wait wait_ops = { .size = sizeof(wait_ops), .wait = wait_wait };

int recorder_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **wait)
{
	struct object *object = recorder_open(FI_CLASS_WAIT, NULL);

	RECORD("fi_wait_open", ADDRESS(fabric), NUMBER(attr->wait_obj), NUMBER(attr->flags));
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->wait.ops = &wait_ops;
	*wait = &object->wait;
	return 0;
}

static int poll_poll(struct fid_poll *set, void **contexts, int count)
{
	RECORD("fi_poll", ADDRESS(set), ADDRESS(contexts), NUMBER(count));
	if (!recording->script.entries)
		return 0;
	contexts[0] = ((struct object *)set)->member->context;
	return 1;
}

static int poll_add(struct fid_poll *set, struct fid *member, uint64_t flags)
{
	((struct object *)set)->member = member;
	return RECORD("fi_poll_add", ADDRESS(set), ADDRESS(member), NUMBER(flags));
}

static int poll_del(struct fid_poll *set, struct fid *member, uint64_t flags)
{
	return RECORD("fi_poll_del", ADDRESS(set), ADDRESS(member), NUMBER(flags));
}

static struct fi_ops_poll poll_ops = {
	.size = sizeof(poll_ops),
	.poll = poll_poll,
	.poll_add = poll_add,
	.poll_del = poll_del,
};

int recorder_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **poll)
{
	struct object *object = recorder_open(FI_CLASS_POLL, NULL);

	RECORD("fi_poll_open", ADDRESS(domain), NUMBER(attr->flags));
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->poll.ops = &poll_ops;
	*poll = &object->poll;
	return 0;
}
