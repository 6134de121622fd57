/* SPDX-License-Identifier: BSD-2-Clause */
#include "calls.h"

const struct call calls[CALL_COUNT] = {
	{ "fi_send", CALL_SEND, FORM_PLAIN },
	{ "fi_sendv", CALL_SEND, FORM_VECTOR },
	{ "fi_sendmsg", CALL_SEND, FORM_MSG },
	{ "fi_senddata", CALL_SEND, FORM_DATA },
	{ "fi_inject", CALL_SEND, FORM_INJECT },
	{ "fi_injectdata", CALL_SEND, FORM_INJECT_DATA },
	{ "fi_recv", CALL_RECV, FORM_PLAIN },
	{ "fi_recvv", CALL_RECV, FORM_VECTOR },
	{ "fi_recvmsg", CALL_RECV, FORM_MSG },
	{ "fi_tsend", CALL_TSEND, FORM_PLAIN },
	{ "fi_tsendv", CALL_TSEND, FORM_VECTOR },
	{ "fi_tsendmsg", CALL_TSEND, FORM_MSG },
	{ "fi_tsenddata", CALL_TSEND, FORM_DATA },
	{ "fi_tinject", CALL_TSEND, FORM_INJECT },
	{ "fi_tinjectdata", CALL_TSEND, FORM_INJECT_DATA },
	{ "fi_trecv", CALL_TRECV, FORM_PLAIN },
	{ "fi_trecvv", CALL_TRECV, FORM_VECTOR },
	{ "fi_trecvmsg", CALL_TRECV, FORM_MSG },
	{ "fi_write", CALL_WRITE, FORM_PLAIN },
	{ "fi_writev", CALL_WRITE, FORM_VECTOR },
	{ "fi_writemsg", CALL_WRITE, FORM_MSG },
	{ "fi_writedata", CALL_WRITE, FORM_DATA },
	{ "fi_inject_write", CALL_WRITE, FORM_INJECT },
	{ "fi_inject_writedata", CALL_WRITE, FORM_INJECT_DATA },
	{ "fi_read", CALL_READ, FORM_PLAIN },
	{ "fi_readv", CALL_READ, FORM_VECTOR },
	{ "fi_readmsg", CALL_READ, FORM_MSG },
	{ "fi_atomic", CALL_ATOMIC, FORM_PLAIN },
	{ "fi_atomicv", CALL_ATOMIC, FORM_VECTOR },
	{ "fi_atomicmsg", CALL_ATOMIC, FORM_MSG },
	{ "fi_inject_atomic", CALL_ATOMIC, FORM_INJECT },
	{ "fi_fetch_atomic", CALL_FETCH, FORM_PLAIN },
	{ "fi_fetch_atomicv", CALL_FETCH, FORM_VECTOR },
	{ "fi_fetch_atomicmsg", CALL_FETCH, FORM_MSG },
	{ "fi_compare_atomic", CALL_COMPARE, FORM_PLAIN },
	{ "fi_compare_atomicv", CALL_COMPARE, FORM_VECTOR },
	{ "fi_compare_atomicmsg", CALL_COMPARE, FORM_MSG },
};

uint64_t call_caps(const struct call *call)
{
	if (call->family >= CALL_ATOMIC)
		return FI_ATOMIC | FI_RMA;
	if (call->family >= CALL_WRITE)
		return FI_RMA;
	return call->family >= CALL_TSEND ? FI_TAGGED : 0;
}

static void **descs(struct call_list *list)
{
	return list->no_desc_array ? NULL : list->desc;
}

/* Shorthand for the arguments that the calls share. */
#define BUF a->data.iov[0].iov_base, a->data.iov[0].iov_len
#define BUF_DESC BUF, a->data.desc[0]
#define VECTOR a->data.iov, descs(&a->data), a->data.count
#define TARGET a->peer, a->remote.addr, a->remote.key
#define ELEMENTS a->data.ioc[0].addr, a->data.ioc[0].count
#define FIRST(list) a->list.ioc[0].addr, a->list.desc[0]
#define IOCS(list) a->list.ioc, descs(&a->list), a->list.count

static ssize_t post_msg(const struct call *call, struct fid_ep *ep, struct call_args *a)
{
	const struct fi_msg msg = { VECTOR, a->peer, a->context, a->cq_data };
	const bool send = call->family == CALL_SEND;

	switch (call->form) {
	case FORM_PLAIN:
		return send ? fi_send(ep, BUF_DESC, a->peer, a->context) :
			      fi_recv(ep, BUF_DESC, a->peer, a->context);
	case FORM_VECTOR:
		return (send ? fi_sendv : fi_recvv)(ep, VECTOR, a->peer, a->context);
	case FORM_MSG:
		return (send ? fi_sendmsg : fi_recvmsg)(ep, &msg, a->flags);
	case FORM_DATA:
		return fi_senddata(ep, BUF_DESC, a->cq_data, a->peer, a->context);
	case FORM_INJECT:
		return fi_inject(ep, BUF, a->peer);
	default:
		return fi_injectdata(ep, BUF, a->cq_data, a->peer);
	}
}

static ssize_t post_tagged(const struct call *call, struct fid_ep *ep, struct call_args *a)
{
	const struct fi_msg_tagged msg = { VECTOR,    a->peer,	  a->tag,
					   a->ignore, a->context, a->cq_data };
	const bool send = call->family == CALL_TSEND;

	switch (call->form) {
	case FORM_PLAIN:
		return send ? fi_tsend(ep, BUF_DESC, a->peer, a->tag, a->context) :
			      fi_trecv(ep, BUF_DESC, a->peer, a->tag, a->ignore, a->context);
	case FORM_VECTOR:
		return send ? fi_tsendv(ep, VECTOR, a->peer, a->tag, a->context) :
			      fi_trecvv(ep, VECTOR, a->peer, a->tag, a->ignore, a->context);
	case FORM_MSG:
		return (send ? fi_tsendmsg : fi_trecvmsg)(ep, &msg, a->flags);
	case FORM_DATA:
		return fi_tsenddata(ep, BUF_DESC, a->cq_data, a->peer, a->tag, a->context);
	case FORM_INJECT:
		return fi_tinject(ep, BUF, a->peer, a->tag);
	default:
		return fi_tinjectdata(ep, BUF, a->cq_data, a->peer, a->tag);
	}
}

static ssize_t post_rma(const struct call *call, struct fid_ep *ep, struct call_args *a)
{
	const struct fi_msg_rma msg = { VECTOR, a->peer, &a->remote, 1, a->context, a->cq_data };
	const bool write = call->family == CALL_WRITE;

	switch (call->form) {
	case FORM_PLAIN:
		return write ? fi_write(ep, BUF_DESC, TARGET, a->context) :
			       fi_read(ep, BUF_DESC, TARGET, a->context);
	case FORM_VECTOR:
		return (write ? fi_writev : fi_readv)(ep, VECTOR, TARGET, a->context);
	case FORM_MSG:
		return (write ? fi_writemsg : fi_readmsg)(ep, &msg, a->flags);
	case FORM_DATA:
		return fi_writedata(ep, BUF_DESC, a->cq_data, TARGET, a->context);
	case FORM_INJECT:
		return fi_inject_write(ep, BUF, TARGET);
	default:
		return fi_inject_writedata(ep, BUF, a->cq_data, TARGET);
	}
}

static ssize_t post_atomic(const struct call *call, struct fid_ep *ep, struct call_args *a)
{
	const enum fi_op op = call->family == CALL_COMPARE ? FI_CSWAP : FI_SUM;
	const struct fi_msg_atomic msg = { IOCS(data), a->peer, &a->remote_ioc, 1,
					   FI_UINT64,  op,	a->context,	a->cq_data };

#define REST TARGET, FI_UINT64, op, a->context
	if (call->form == FORM_INJECT)
		return fi_inject_atomic(ep, ELEMENTS, TARGET, FI_UINT64, op);
	if (call->family == CALL_ATOMIC && call->form == FORM_PLAIN)
		return fi_atomic(ep, ELEMENTS, a->data.desc[0], REST);
	if (call->family == CALL_ATOMIC)
		return call->form == FORM_MSG ? fi_atomicmsg(ep, &msg, a->flags) :
						fi_atomicv(ep, IOCS(data), REST);
	if (call->family == CALL_FETCH && call->form == FORM_PLAIN)
		return fi_fetch_atomic(ep, ELEMENTS, a->data.desc[0], FIRST(result), REST);
	if (call->family == CALL_FETCH)
		return call->form == FORM_MSG ?
			       fi_fetch_atomicmsg(ep, &msg, IOCS(result), a->flags) :
			       fi_fetch_atomicv(ep, IOCS(data), IOCS(result), REST);
	if (call->form == FORM_PLAIN)
		return fi_compare_atomic(ep, ELEMENTS, a->data.desc[0], FIRST(compare),
					 FIRST(result), REST);
	if (call->form == FORM_MSG)
		return fi_compare_atomicmsg(ep, &msg, IOCS(compare), IOCS(result), a->flags);
	return fi_compare_atomicv(ep, IOCS(data), IOCS(compare), IOCS(result), REST);
}

static void count_elements(struct call_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		list->ioc[i] = (struct fi_ioc){ list->iov[i].iov_base,
						list->iov[i].iov_len / sizeof(uint64_t) };
}

ssize_t call_post(const struct call *call, struct fid_ep *ep, struct call_args *args)
{
	if (call->family <= CALL_RECV)
		return post_msg(call, ep, args);
	if (call->family <= CALL_TRECV)
		return post_tagged(call, ep, args);
	if (call->family <= CALL_READ)
		return post_rma(call, ep, args);
	count_elements(&args->data);
	count_elements(&args->result);
	count_elements(&args->compare);
	args->remote_ioc =
		(struct fi_rma_ioc){ args->remote.addr, args->remote.len / sizeof(uint64_t),
				     args->remote.key };
	return post_atomic(call, ep, args);
}
