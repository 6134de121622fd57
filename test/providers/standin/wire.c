/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Carrying requests out. One that needs a receive waits for it, as if it were retried for ever, and
 * its memory is read only then.
 */
#include "internal.h"

/* The device's own statuses, which efa reads as the vendor error. */
enum status {
	DONE = 0,
	BAD_LKEY = 5,
	BAD_REMOTE_ADDRESS = 7,
	BAD_DESTINATION = 9,
	BAD_REMOTE_LENGTH = 11
};

static const enum ibv_wc_status verbs_statuses[] = { [DONE] = IBV_WC_SUCCESS,
						     [BAD_LKEY] = IBV_WC_LOC_PROT_ERR,
						     [BAD_REMOTE_ADDRESS] = IBV_WC_REM_ACCESS_ERR,
						     [BAD_DESTINATION] = IBV_WC_REM_INV_RD_REQ_ERR,
						     [BAD_REMOTE_LENGTH] = IBV_WC_REM_INV_REQ_ERR };

static bool is_send(const struct request *request)
{
	return request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM;
}

static bool has_immediate(const struct request *request)
{
	return request->opcode == IBV_WR_SEND_WITH_IMM ||
	       request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static size_t length(const struct request *request)
{
	return request->inline_len + segments_length(&request->local);
}

static struct segments remote_segment(const struct request *request)
{
	return (struct segments){
		.list[0] = { request->remote_addr, length(request), request->rkey }, .count = 1
	};
}

/* Frees the request. */
static void complete_request(struct request *request, enum status status)
{
	const struct ibv_qp *from = &request->from->ex.qp_base;
	struct ibv_wc wc = { .wr_id = request->id,
			     .status = verbs_statuses[status],
			     .vendor_err = status,
			     .opcode = is_send(request) ? IBV_WC_SEND : IBV_WC_RDMA_WRITE,
			     .byte_len = length(request),
			     .qp_num = from->qp_num };

	if (request->opcode == IBV_WR_RDMA_READ)
		wc.opcode = IBV_WC_RDMA_READ;
	cq_add(from->send_cq, &wc);
	free(request);
}

static void complete_receive(struct qp *to, const struct request *request)
{
	struct receive *receive = TAILQ_FIRST(&to->receives);
	const struct ibv_wc wc = { .wr_id = receive->id,
				   .opcode = is_send(request) ? IBV_WC_RECV :
								IBV_WC_RECV_RDMA_WITH_IMM,
				   .byte_len = length(request),
				   .imm_data = request->immediate,
				   .wc_flags = has_immediate(request) ? IBV_WC_WITH_IMM : 0,
				   .qp_num = to->ex.qp_base.qp_num,
				   .src_qp = request->from->ex.qp_base.qp_num,
				   .slid = ADDRESS_HANDLE_NUMBER };

	cq_add(to->ex.qp_base.recv_cq, &wc);
	TAILQ_REMOVE(&to->receives, receive, link);
	free(receive);
}

static enum status pull(const struct qp *to, const struct request *request, char *bytes)
{
	const struct segments remote = remote_segment(request);
	const size_t len = length(request);

	if (!memory_gather(to->ex.qp_base.pd, &remote, IBV_ACCESS_REMOTE_READ, bytes, len))
		return BAD_REMOTE_ADDRESS;
	if (!memory_scatter(request->from->ex.qp_base.pd, &request->local, IBV_ACCESS_LOCAL_WRITE,
			    bytes, len))
		return BAD_LKEY;
	return DONE;
}

static enum status push(struct qp *to, const struct request *request, char *bytes)
{
	const bool sends = is_send(request);
	const struct segments remote =
		sends ? TAILQ_FIRST(&to->receives)->local : remote_segment(request);
	const unsigned access = sends ? IBV_ACCESS_LOCAL_WRITE : IBV_ACCESS_REMOTE_WRITE;
	const size_t len = length(request);

	memcpy(bytes, request->inline_bytes, request->inline_len);
	if (!memory_gather(request->from->ex.qp_base.pd, &request->local, 0, bytes, len))
		return BAD_LKEY;
	if (len > segments_length(&remote))
		return BAD_REMOTE_LENGTH;
	if (!memory_scatter(to->ex.qp_base.pd, &remote, access, bytes, len))
		return BAD_REMOTE_ADDRESS;
	if (sends || has_immediate(request))
		complete_receive(to, request);
	return DONE;
}

static void carry_out(struct qp *to, struct request *request)
{
	char *bytes = malloc(length(request) + 1);
	enum status status;

	if (!bytes)
		abort();
	status = request->opcode == IBV_WR_RDMA_READ ? pull(to, request, bytes) :
						       push(to, request, bytes);
	free(bytes);
	standin.transfers++;
	complete_request(request, status);
}

void wire_deliver(struct qp *qp)
{
	struct request *request;
	struct request *next;

	TAILQ_FOREACH_SAFE(request, &qp->waiting, link, next) {
		if (TAILQ_EMPTY(&qp->receives))
			return;
		TAILQ_REMOVE(&qp->waiting, request, link);
		carry_out(qp, request);
	}
}

void wire_submit(struct request *request)
{
	struct qp *to = qp_find(request->remote_qpn);

	if (!to || to->qkey != request->remote_qkey)
		complete_request(request, BAD_DESTINATION);
	else if ((is_send(request) || has_immediate(request)) && TAILQ_EMPTY(&to->receives))
		TAILQ_INSERT_TAIL(&to->waiting, request, link);
	else
		carry_out(to, request);
}

static void fail_waiting(struct qp *target, const struct qp *closing)
{
	struct request *request;
	struct request *next;

	TAILQ_FOREACH_SAFE(request, &target->waiting, link, next) {
		if (target != closing && request->from != closing)
			continue;
		TAILQ_REMOVE(&target->waiting, request, link);
		complete_request(request, BAD_DESTINATION);
	}
}

void wire_disconnect(struct qp *qp)
{
	for (uint32_t qpn = 0; qpn < MAX_QPS; qpn++)
		if (qp_find(qpn))
			fail_waiting(qp_find(qpn), qp);
}
