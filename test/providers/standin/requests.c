/* SPDX-License-Identifier: BSD-2-Clause */
/* The ibv_wr_*() calls, which build a batch of requests. Their errors come out when it ends. */
#include "internal.h"

static void begin(struct ibv_qp_ex *ex, struct request fields)
{
	struct request *request = malloc(sizeof(*request));
	struct qp *qp = (struct qp *)ex;

	if (!request) {
		qp->batch_error = ENOMEM;
		return;
	}
	*request = fields;
	request->from = qp;
	request->id = ex->wr_id;
	TAILQ_INSERT_TAIL(&qp->batch, request, link);
}

/* The request that is being built. NULL once the batch has failed, as it does if not `valid`. */
static struct request *latest(struct ibv_qp_ex *ex, bool valid)
{
	struct qp *qp = (struct qp *)ex;

	if (!qp->batch_error && (!valid || TAILQ_EMPTY(&qp->batch)))
		qp->batch_error = EINVAL;
	return qp->batch_error ? NULL : TAILQ_LAST(&qp->batch, requests);
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin(ex, (struct request){ .opcode = IBV_WR_SEND });
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate)
{
	begin(ex, (struct request){ .opcode = IBV_WR_SEND_WITH_IMM, .immediate = immediate });
}

static void wr_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin(ex,
	      (struct request){ .opcode = IBV_WR_RDMA_READ, .rkey = rkey, .remote_addr = addr });
}

static void wr_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin(ex,
	      (struct request){ .opcode = IBV_WR_RDMA_WRITE, .rkey = rkey, .remote_addr = addr });
}

static void wr_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 immediate)
{
	begin(ex, (struct request){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
				    .rkey = rkey,
				    .remote_addr = addr,
				    .immediate = immediate });
}

static void wr_set_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct request *request = latest(ex, ah != NULL);

	if (!request)
		return;
	request->remote_qpn = qpn;
	request->remote_qkey = qkey;
}

static void wr_set_segments(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct request *request = latest(ex, count <= MAX_SEND_SEGMENTS);

	if (!request)
		return;
	request->local.count = count;
	memcpy(request->local.list, list, count * sizeof(*list));
}

/* The CPU copies inline data, so a device address faults here as it does in libefa. */
static void wr_set_inline(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	struct request *request;
	size_t len = 0;

	for (size_t i = 0; i < count; i++)
		len += list[i].length;
	request = latest(ex, len <= MAX_INLINE);
	for (size_t i = 0; request && i < count; i++) {
		memcpy(request->inline_bytes + request->inline_len, list[i].addr, list[i].length);
		request->inline_len += list[i].length;
	}
}

static void wr_start(struct ibv_qp_ex *ex)
{
	((struct qp *)ex)->batch_error = 0;
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct qp *qp = (struct qp *)ex;
	struct request *request;
	struct request *next;

	pthread_mutex_lock(&standin_lock);
	TAILQ_FOREACH_SAFE(request, &qp->batch, link, next) {
		if (qp->batch_error)
			free(request);
		else
			wire_submit(request);
	}
	pthread_mutex_unlock(&standin_lock);
	TAILQ_INIT(&qp->batch);
	return qp->batch_error;
}

static int post_send(struct ibv_qp_ex *ex, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf parts[MAX_SEND_SEGMENTS];

	if (wr->opcode != IBV_WR_SEND || wr->num_sge > MAX_SEND_SEGMENTS)
		return EINVAL;
	for (int i = 0; i < wr->num_sge; i++)
		parts[i] =
			(struct ibv_data_buf){ (void *)wr->sg_list[i].addr, wr->sg_list[i].length };
	wr_start(ex);
	ex->wr_id = wr->wr_id;
	wr_send(ex);
	wr_set_address(ex, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (wr->send_flags & IBV_SEND_INLINE)
		wr_set_inline(ex, wr->num_sge, parts);
	else
		wr_set_segments(ex, wr->num_sge, wr->sg_list);
	return wr_complete(ex);
}

/* efa sends through this older call in libfabric 1.17. */
int requests_post_sends(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error = 0;

	while (wr && !(error = post_send(ibv_qp_to_qp_ex(qp), wr)))
		wr = wr->next;
	if (error)
		*bad = wr;
	return error;
}

void requests_set_ops(struct ibv_qp_ex *ex)
{
	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_rdma_read = wr_read;
	ex->wr_rdma_write = wr_write;
	ex->wr_rdma_write_imm = wr_write_imm;
	ex->wr_set_ud_addr = wr_set_address;
	ex->wr_set_sge_list = wr_set_segments;
	ex->wr_set_inline_data_list = wr_set_inline;
}
