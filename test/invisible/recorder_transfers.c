/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording provider's 37 transfer calls. */
#include "recorder.h"

/* The arguments that the calls share. */
#define INJECTED ADDRESS(ep), ADDRESS(buf), NUMBER(len), NUMBER(peer)
#define BUFFER INJECTED, ADDRESS(desc), remember(context)
#define BUFFERS ADDRESS(ep), VECTOR(iov, desc, count), NUMBER(peer), remember(context)
#define MESSAGE \
	ADDRESS(ep), VECTOR(msg->msg_iov, msg->desc, msg->iov_count), NUMBER(msg->addr), \
		NUMBER(msg->data), remember(msg->context), NUMBER(flags), \
		trigger(msg->context, flags)
#define TARGET NUMBER(addr), NUMBER(key)
#define TARGETS BYTES(msg->rma_iov, msg->rma_iov_count * sizeof(*msg->rma_iov))
#define ATOMIC TARGET, NUMBER(datatype), NUMBER(op)
#define ATOMIC_MESSAGE MESSAGE, TARGETS, NUMBER(msg->datatype), NUMBER(msg->op)
#define RESULTS VECTOR(result, result_desc, result_count)
#define COMPARANDS VECTOR(compare, compare_desc, compare_count)

static void *last_context;

void *recorder_last_context(void)
{
	return last_context;
}

static struct argument remember(void *context)
{
	last_context = context;
	return ADDRESS(context);
}

static struct argument trigger(const struct fi_triggered_context *context, uint64_t flags)
{
	uint64_t words[3] = { 0 };

	if (flags & FI_TRIGGER) {
		words[0] = context->event_type;
		words[1] = recorder_address(context->trigger.threshold.cntr);
		words[2] = context->trigger.threshold.threshold;
	}
	return (struct argument){ "trigger", recorder_digest(words, sizeof(words)) };
}

void recorder_note_work(const struct fi_deferred_work *work)
{
	NOTE(ADDRESS(work), NUMBER(work->threshold), ADDRESS(work->triggering_cntr),
	     ADDRESS(work->completion_cntr), NUMBER(work->op_type));
	if (work->op_type == FI_OP_SEND) {
		const struct fid_ep *ep = work->op.msg->ep;
		const struct fi_msg *msg = &work->op.msg->msg;
		const uint64_t flags = work->op.msg->flags;

		NOTE(MESSAGE);
	} else {
		NOTE(ADDRESS(work->op.cntr->cntr), NUMBER(work->op.cntr->value));
	}
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			void *context)
{
	return RECORD("fi_recv", BUFFER);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	return RECORD("fi_recvv", BUFFERS);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return RECORD("fi_recvmsg", MESSAGE);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			void *context)
{
	return RECORD("fi_send", BUFFER);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	return RECORD("fi_sendv", BUFFERS);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return RECORD("fi_sendmsg", MESSAGE);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer)
{
	return RECORD("fi_inject", INJECTED);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t peer, void *context)
{
	return RECORD("fi_senddata", BUFFER, NUMBER(data));
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer)
{
	return RECORD("fi_injectdata", INJECTED, NUMBER(data));
}

static struct fi_ops_msg msg_ops = {
	.size = sizeof(msg_ops),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return RECORD("fi_trecv", BUFFER, NUMBER(tag), NUMBER(ignore));
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
	return RECORD("fi_trecvv", BUFFERS, NUMBER(tag), NUMBER(ignore));
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return RECORD("fi_trecvmsg", MESSAGE, NUMBER(msg->tag), NUMBER(msg->ignore));
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   fi_addr_t peer, uint64_t tag, void *context)
{
	return RECORD("fi_tsend", BUFFER, NUMBER(tag));
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, void *context)
{
	return RECORD("fi_tsendv", BUFFERS, NUMBER(tag));
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return RECORD("fi_tsendmsg", MESSAGE, NUMBER(msg->tag));
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			     uint64_t tag)
{
	return RECORD("fi_tinject", INJECTED, NUMBER(tag));
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t peer, uint64_t tag, void *context)
{
	return RECORD("fi_tsenddata", BUFFER, NUMBER(data), NUMBER(tag));
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
				 fi_addr_t peer, uint64_t tag)
{
	return RECORD("fi_tinjectdata", INJECTED, NUMBER(data), NUMBER(tag));
}

static struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return RECORD("fi_read", BUFFER, TARGET);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return RECORD("fi_readv", BUFFERS, TARGET);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return RECORD("fi_readmsg", MESSAGE, TARGETS);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	return RECORD("fi_write", BUFFER, TARGET);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return RECORD("fi_writev", BUFFERS, TARGET);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return RECORD("fi_writemsg", MESSAGE, TARGETS);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return RECORD("fi_inject_write", INJECTED, TARGET);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	return RECORD("fi_writedata", BUFFER, NUMBER(data), TARGET);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return RECORD("fi_inject_writedata", INJECTED, NUMBER(data), TARGET);
}

static struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return RECORD("fi_atomic", BUFFER, ATOMIC);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			     fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	return RECORD("fi_atomicv", BUFFERS, ATOMIC);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return RECORD("fi_atomicmsg", ATOMIC_MESSAGE);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	return RECORD("fi_inject_atomic", INJECTED, ATOMIC);
}

static ssize_t fetch_one(struct fid_ep *ep, const void *buf, size_t len, void *desc, void *result,
			 void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			 enum fi_datatype datatype, enum fi_op op, void *context)
{
	return RECORD("fi_fetch_atomic", BUFFER, ADDRESS(result), ADDRESS(result_desc), ATOMIC);
}

static ssize_t fetch_vector(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			    struct fi_ioc *result, void **result_desc, size_t result_count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return RECORD("fi_fetch_atomicv", BUFFERS, RESULTS, ATOMIC);
}

static ssize_t fetch_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, struct fi_ioc *result,
			 void **result_desc, size_t result_count, uint64_t flags)
{
	return RECORD("fi_fetch_atomicmsg", ATOMIC_MESSAGE, RESULTS);
}

static ssize_t compare_one(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   const void *compare, void *compare_desc, void *result, void *result_desc,
			   fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			   enum fi_op op, void *context)
{
	return RECORD("fi_compare_atomic", BUFFER, ADDRESS(compare), ADDRESS(compare_desc),
		      ADDRESS(result), ADDRESS(result_desc), ATOMIC);
}

static ssize_t compare_vector(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
			      size_t count, const struct fi_ioc *compare, void **compare_desc,
			      size_t compare_count, struct fi_ioc *result, void **result_desc,
			      size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	return RECORD("fi_compare_atomicv", BUFFERS, COMPARANDS, RESULTS, ATOMIC);
}

static ssize_t compare_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compare, void **compare_desc, size_t compare_count,
			   struct fi_ioc *result, void **result_desc, size_t result_count,
			   uint64_t flags)
{
	return RECORD("fi_compare_atomicmsg", ATOMIC_MESSAGE, COMPARANDS, RESULTS);
}

static int atomic_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return RECORD("fi_atomicvalid", ADDRESS(ep), NUMBER(datatype), NUMBER(op), ADDRESS(count));
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return RECORD("fi_fetch_atomicvalid", ADDRESS(ep), NUMBER(datatype), NUMBER(op),
		      ADDRESS(count));
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return RECORD("fi_compare_atomicvalid", ADDRESS(ep), NUMBER(datatype), NUMBER(op),
		      ADDRESS(count));
}

static struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = fetch_one,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare_one,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = atomic_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};

void recorder_set_transfers(struct fid_ep *ep)
{
	ep->msg = &msg_ops;
	ep->tagged = &tagged_ops;
	ep->rma = &rma_ops;
	ep->atomic = &atomic_ops;
}
