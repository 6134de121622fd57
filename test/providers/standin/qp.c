/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs of the reliable datagram kind, and their receives. */
#include "internal.h"

static struct qp *qps[MAX_QPS];

struct qp *qp_find(uint32_t qpn)
{
	return qpn < MAX_QPS ? qps[qpn] : NULL;
}

static bool assign_number(struct qp *qp)
{
	uint32_t qpn = 0;

	pthread_mutex_lock(&standin_lock);
	while (qp_find(qpn))
		qpn++;
	qp->ex.qp_base.qp_num = qpn;
	if (qpn < MAX_QPS)
		qps[qpn] = qp;
	pthread_mutex_unlock(&standin_lock);
	return qpn < MAX_QPS;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *ibvctx, struct ibv_qp_init_attr_ex *attr_ex,
				  struct efadv_qp_init_attr *efa_attr, uint32_t inlen)
{
	struct qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	qp->ex.qp_base = (struct ibv_qp){ .context = ibvctx,
					  .qp_context = attr_ex->qp_context,
					  .pd = attr_ex->pd,
					  .send_cq = attr_ex->send_cq,
					  .recv_cq = attr_ex->recv_cq,
					  .qp_type = attr_ex->qp_type };
	requests_set_ops(&qp->ex);
	TAILQ_INIT(&qp->receives);
	TAILQ_INIT(&qp->waiting);
	TAILQ_INIT(&qp->batch);
	if (assign_number(qp))
		return &qp->ex.qp_base;
	free(qp);
	return fail_with(ENOMEM);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return (struct ibv_qp_ex *)qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	pthread_mutex_lock(&standin_lock);
	if (attr_mask & IBV_QP_QKEY)
		((struct qp *)qp)->qkey = attr->qkey;
	if (attr_mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	pthread_mutex_unlock(&standin_lock);
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *ibv_qp)
{
	struct qp *qp = (struct qp *)ibv_qp;
	struct receive *receive;
	struct receive *next;

	pthread_mutex_lock(&standin_lock);
	wire_disconnect(qp);
	qps[ibv_qp->qp_num] = NULL;
	cq_forget_qp(ibv_qp->send_cq, ibv_qp->qp_num);
	cq_forget_qp(ibv_qp->recv_cq, ibv_qp->qp_num);
	pthread_mutex_unlock(&standin_lock);
	TAILQ_FOREACH_SAFE(receive, &qp->receives, link, next)
		free(receive);
	free(qp);
	return 0;
}

static int add_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
	struct receive *receive;

	if (wr->num_sge > MAX_RECV_SEGMENTS)
		return EINVAL;
	receive = malloc(sizeof(*receive));
	if (!receive)
		return ENOMEM;
	receive->id = wr->wr_id;
	receive->local.count = wr->num_sge;
	memcpy(receive->local.list, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	TAILQ_INSERT_TAIL(&qp->receives, receive, link);
	return 0;
}

int qp_post_receives(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)ibv_qp;
	int error = 0;

	pthread_mutex_lock(&standin_lock);
	while (wr && !(error = add_receive(qp, wr)))
		wr = wr->next;
	wire_deliver(qp);
	pthread_mutex_unlock(&standin_lock);
	if (error)
		*bad = wr;
	return error;
}
