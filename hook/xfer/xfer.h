/* SPDX-License-Identifier: BSD-2-Clause */
/* The description of one transfer call, in the same shape for every family of calls. */
#ifndef HMEM_HOOK_XFER_XFER_H
#define HMEM_HOOK_XFER_XFER_H

#include <sys/uio.h>

#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

#include "hmem/device.h"

/* Marks the inject calls, which have no flags, context or completion. No provider sees it. */
#define HMEM_INJECT_CALL (1ULL << 23)

/* The kinds of operation. The first four are also the ways to bind a counter. */
enum hmem_kind {
	HMEM_SEND,
	HMEM_RECV,
	HMEM_READ,  /* This includes the atomics that fetch. */
	HMEM_WRITE, /* This includes the other atomics. */
	HMEM_COLLECTIVE
};

#define HMEM_COUNTED_KINDS HMEM_COLLECTIVE
#define HMEM_KINDS (HMEM_COLLECTIVE + 1)

/* The two directions of an endpoint. */
enum hmem_dir {
	HMEM_TX,
	HMEM_RX
};

/* What the provider does with a buffer. */
enum hmem_flow {
	HMEM_FLOW_OUT,	 /* It reads it. */
	HMEM_FLOW_IN,	 /* It writes it. */
	HMEM_FLOW_EITHER /* It may do both or neither, as with the buffers of a collective. */
};

/* Which of a family's calls was made. The provider gets the same one wherever that is possible. */
enum hmem_form {
	HMEM_FORM_BUFFER, /* fi_send, fi_trecv, fi_read, fi_atomic and so on */
	HMEM_FORM_VECTOR,
	HMEM_FORM_MSG,
	HMEM_FORM_DATA, /* fi_senddata, fi_tsenddata and fi_writedata */
	HMEM_FORM_INJECT,
	HMEM_FORM_INJECT_DATA
};

/* An array of struct iovec, or of struct fi_ioc, which has the same layout. */
struct hmem_list {
	const struct iovec *iov;
	void **desc; /* May be NULL. */
	size_t count;
	size_t unit; /* The bytes in each unit of iov_len. */
	enum hmem_flow flow;
	/* If not 0, a collective may use anything up to this many times each segment's length. */
	size_t stretch;
};

/* An atomic has the most lists: its operand, result and compare values. */
#define HMEM_MAX_LISTS 3

/* How far the entry point got in looking for device memory, so that no buffer is queried twice. */
struct hmem_scan {
	bool found;	      /* If false, every segment is host memory. */
	size_t host_segments; /* How many come before the first device segment, in all lists. */

	/* The first device segment. The length is in the units of its list. */
	struct hmem_memory memory;
	uintptr_t addr;
	size_t len;
};

/* What hook/peer keeps with a receive that may match the start of a rendezvous. */
struct hmem_rndv_recv {
	uint64_t flags;
	uint64_t token;
	uint32_t iov_count;
	unsigned runtimes;
};

struct hmem_coll_args;

/* The arguments of one transfer call. */
struct hmem_xfer {
	/* The entry point's callback, which makes the call on one of the provider's endpoints. */
	ssize_t (*call)(struct fid_ep *ep, const struct hmem_xfer *xfer);
	uint64_t family; /* FI_MSG, FI_TAGGED, FI_RMA, FI_ATOMIC or FI_COLLECTIVE */
	enum hmem_kind kind;
	enum hmem_form form;
	uint64_t flags; /* Those that apply, whether they are an argument or the endpoint's. */
	void *context;
	fi_addr_t addr;
	uint64_t data;
	struct hmem_list *lists;
	size_t list_count;
	const struct hmem_rndv_recv *rndv; /* It is NULL except for hook/peer's receives. */
	union {
		struct {
			uint64_t tag;
			uint64_t ignore;
		};
		struct {
			const struct fi_rma_iov *rma_iov; /* For an atomic, lengths are counts. */
			size_t rma_iov_count;
		};
		const struct hmem_coll_args *coll;
		const struct fi_msg_collective *coll_msg;
	};
	enum fi_datatype datatype;
	enum fi_op op;
};

/* Returns the direction in which an operation of this kind is posted. */
static inline enum hmem_dir hmem_dir_of(enum hmem_kind kind)
{
	return kind == HMEM_RECV ? HMEM_RX : HMEM_TX;
}

/* Describes a list of bytes that an operation of this kind reads or writes. */
HMEM_INLINE struct hmem_list hmem_byte_list(enum hmem_kind kind, const struct iovec *iov,
					    void **desc, size_t count)
{
	const bool in = kind == HMEM_RECV || kind == HMEM_READ;

	return (struct hmem_list){ iov, desc, count, 1, in ? HMEM_FLOW_IN : HMEM_FLOW_OUT, 0 };
}

/* Returns the descriptor for a form that takes one buffer. */
HMEM_INLINE void *hmem_first_desc(const struct hmem_list *list)
{
	return list->desc ? list->desc[0] : NULL;
}

/* Whether the application may reuse the call's first list as soon as the call returns. */
HMEM_INLINE bool hmem_is_inject(const struct hmem_xfer *xfer)
{
	return xfer->flags & (HMEM_INJECT_CALL | FI_INJECT) && xfer->kind != HMEM_COLLECTIVE &&
	       xfer->lists->flow == HMEM_FLOW_OUT;
}

#endif
