/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the stand-in share. Calls that return int give 0 or an errno, as verbs do. */
#ifndef HMEM_TEST_STANDIN_INTERNAL_H
#define HMEM_TEST_STANDIN_INTERNAL_H

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* What these headers declare is what the library exports. */
#pragma GCC visibility push(default)
#include <infiniband/efadv.h>
#include <infiniband/verbs.h>
#pragma GCC visibility pop

#include "hmem/util.h"
#include "standin.h"

enum {
	MAX_QPS = 256,
	MAX_MRS = 1 << 16,
	MAX_SEND_SEGMENTS = 2,
	MAX_RECV_SEGMENTS = 3,
	MAX_INLINE = 32,
	MAX_MESSAGE = 8928,
	ADDRESS_HANDLE_NUMBER = 1 /* there is one GID, so every address handle has the same */
};

/* Guards the tables of MRs and QPs, and every queue. */
extern pthread_mutex_t standin_lock;
extern struct standin_state standin;

/* Sets errno, for the calls that return a pointer. */
static inline void *fail_with(int error)
{
	errno = error;
	return NULL;
}

struct segments {
	struct ibv_sge list[MAX_RECV_SEGMENTS];
	size_t count;
};

static inline size_t segments_length(const struct segments *segments)
{
	size_t len = 0;

	for (size_t i = 0; i < segments->count; i++)
		len += segments->list[i].length;
	return len;
}

/* One send, read or write. */
struct request {
	TAILQ_ENTRY(request) link;
	struct qp *from;
	uint64_t id;
	enum ibv_wr_opcode opcode;
	uint32_t immediate;
	uint32_t remote_qpn;
	uint32_t remote_qkey;
	uint64_t remote_addr;
	uint32_t rkey;
	struct segments local;
	size_t inline_len;
	char inline_bytes[MAX_INLINE];
};

struct receive {
	TAILQ_ENTRY(receive) link;
	uint64_t id;
	struct segments local;
};

TAILQ_HEAD(requests, request);

struct qp {
	struct ibv_qp_ex ex;
	uint32_t qkey;
	TAILQ_HEAD(, receive) receives;
	struct requests waiting; /* of any QP, for a receive on this one */

	/* These belong to the thread that is between ibv_wr_start() and ibv_wr_complete(). */
	struct requests batch;
	int batch_error;
};

/* The caller holds the lock for the calls from here to wire_disconnect(). */

/* DMA. False if a key does not allow the access, given as IBV_ACCESS_* bits, within the PD. */
bool memory_gather(const struct ibv_pd *pd, const struct segments *from, unsigned access, char *to,
		   size_t len);
bool memory_scatter(const struct ibv_pd *pd, const struct segments *to, unsigned access,
		    const char *from, size_t len);

void cq_add(struct ibv_cq *cq, const struct ibv_wc *completion);
void cq_forget_qp(struct ibv_cq *cq, uint32_t qpn);

/* NULL if there is no such QP. */
struct qp *qp_find(uint32_t qpn);

/* Takes the request, and carries it out now or once its target has a receive. */
void wire_submit(struct request *request);

/* Carries out the waiting requests for which the QP now has receives. */
void wire_deliver(struct qp *qp);

/* Fails the waiting requests from and to a QP that is being destroyed. */
void wire_disconnect(struct qp *qp);

/* The calls that verbs.h makes through a table. */
void requests_set_ops(struct ibv_qp_ex *ex);
int requests_post_sends(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int qp_post_receives(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int cq_request_event(struct ibv_cq *ibv_cq, int solicited_only);
struct ibv_cq_ex *cq_create(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);

#endif
