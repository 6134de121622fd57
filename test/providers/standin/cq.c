/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues and their event channels. */
#include <fcntl.h>
#include <unistd.h>

#include "internal.h"

struct completion {
	TAILQ_ENTRY(completion) link;
	struct ibv_wc wc;
};

struct cq {
	struct ibv_cq_ex ex;
	struct efadv_cq dv;
	TAILQ_HEAD(, completion) completions;
	bool armed;
	struct ibv_wc current; /* belongs to the thread that polls */
};

/* An event is the address of its CQ, written to a pipe. */
struct channel {
	struct ibv_comp_channel channel;
	int write_fd;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = malloc(sizeof(*channel));
	int ends[2];

	if (!channel || pipe2(ends, O_CLOEXEC)) {
		free(channel);
		return NULL;
	}
	*channel = (struct channel){ { .context = context, .fd = ends[0] }, ends[1] };
	return &channel->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(((struct channel *)channel)->write_fd);
	close(channel->fd);
	free(channel);
	return 0;
}

int cq_request_event(struct ibv_cq *ibv_cq, int solicited_only)
{
	pthread_mutex_lock(&standin_lock);
	((struct cq *)ibv_cq)->armed = true;
	pthread_mutex_unlock(&standin_lock);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	void *address;

	if (read(channel->fd, &address, sizeof(address)) != sizeof(address))
		return -1;
	*cq = address;
	*cq_context = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
}

static void raise_event(struct cq *cq)
{
	const struct channel *channel = (struct channel *)cq->ex.channel;
	const void *address = cq;

	cq->armed = false;
	if (channel && write(channel->write_fd, &address, sizeof(address)) != sizeof(address))
		abort();
}

void cq_add(struct ibv_cq *ibv_cq, const struct ibv_wc *wc)
{
	struct completion *completion = malloc(sizeof(*completion));
	struct cq *cq = (struct cq *)ibv_cq;

	/* A NIC has no way to report that it lost a completion. */
	if (!completion)
		abort();
	completion->wc = *wc;
	TAILQ_INSERT_TAIL(&cq->completions, completion, link);
	if (cq->armed)
		raise_event(cq);
}

void cq_forget_qp(struct ibv_cq *ibv_cq, uint32_t qpn)
{
	struct cq *cq = (struct cq *)ibv_cq;
	struct completion *completion;
	struct completion *next;

	TAILQ_FOREACH_SAFE(completion, &cq->completions, link, next) {
		if (completion->wc.qp_num != qpn)
			continue;
		TAILQ_REMOVE(&cq->completions, completion, link);
		free(completion);
	}
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = (struct cq *)ex;
	struct completion *completion;

	pthread_mutex_lock(&standin_lock);
	completion = TAILQ_FIRST(&cq->completions);
	if (completion)
		TAILQ_REMOVE(&cq->completions, completion, link);
	pthread_mutex_unlock(&standin_lock);
	if (!completion)
		return ENOENT;
	cq->current = completion->wc;
	ex->wr_id = cq->current.wr_id;
	ex->status = cq->current.status;
	free(completion);
	return 0;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	return next_poll(ex);
}

static void end_poll(struct ibv_cq_ex *ex)
{
}

static const struct ibv_wc *current(const struct ibv_cq_ex *ex)
{
	return &((const struct cq *)ex)->current;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex)
{
	return current(ex)->opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ex)
{
	return current(ex)->vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	return current(ex)->byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ex)
{
	return current(ex)->imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	return current(ex)->qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex)
{
	return current(ex)->src_qp;
}

static unsigned read_wc_flags(struct ibv_cq_ex *ex)
{
	return current(ex)->wc_flags;
}

static uint32_t read_slid(struct ibv_cq_ex *ex)
{
	return current(ex)->slid;
}

struct ibv_cq_ex *cq_create(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return NULL;
	cq->ex = (struct ibv_cq_ex){ .context = context,
				     .channel = attr->channel,
				     .cq_context = attr->cq_context,
				     .cqe = (int)attr->cqe,
				     .start_poll = start_poll,
				     .next_poll = next_poll,
				     .end_poll = end_poll,
				     .read_opcode = read_opcode,
				     .read_vendor_err = read_vendor_err,
				     .read_byte_len = read_byte_len,
				     .read_imm_data = read_imm_data,
				     .read_qp_num = read_qp_num,
				     .read_src_qp = read_src_qp,
				     .read_wc_flags = read_wc_flags,
				     .read_slid = read_slid };
	TAILQ_INIT(&cq->completions);
	return &cq->ex;
}

/* The device has none of the capabilities that the further fields and flags need. */
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *ibvctx, struct ibv_cq_init_attr_ex *attr_ex,
				  struct efadv_cq_init_attr *efa_attr, uint32_t inlen)
{
	return efa_attr->wc_flags ? fail_with(EOPNOTSUPP) : cq_create(ibvctx, attr_ex);
}

struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *ibvcqx)
{
	return &((struct cq *)ibvcqx)->dv;
}

/* Its QPs have gone first, and their completions with them. */
int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(cq);
	return 0;
}
