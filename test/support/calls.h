/* SPDX-License-Identifier: BSD-2-Clause */
/* The 37 transfer calls behind one signature, for table-driven tests. */
#ifndef HMEM_TEST_SUPPORT_CALLS_H
#define HMEM_TEST_SUPPORT_CALLS_H

#include "rig.h"

enum call_family {
	CALL_SEND,
	CALL_RECV,
	CALL_TSEND,
	CALL_TRECV,
	CALL_WRITE,
	CALL_READ,
	CALL_ATOMIC, /* FI_SUM */
	CALL_FETCH,  /* FI_SUM */
	CALL_COMPARE /* FI_CSWAP */
};

enum call_form {
	FORM_PLAIN,
	FORM_VECTOR,
	FORM_MSG,
	FORM_DATA,
	FORM_INJECT,
	FORM_INJECT_DATA
};

struct call {
	const char *name;
	enum call_family family;
	enum call_form form;
};

#define CALL_COUNT 37
#define CALL_MOST_SEGMENTS 16

/* Lengths are in bytes, also for atomics, whose elements are FI_UINT64. */
struct call_list {
	struct iovec iov[CALL_MOST_SEGMENTS];
	void *desc[CALL_MOST_SEGMENTS];
	size_t count;
	bool no_desc_array;
	struct fi_ioc ioc[CALL_MOST_SEGMENTS]; /* call_post()'s */
};

/* Must outlive the operation, for providers with FI_ASYNC_IOV. */
struct call_args {
	struct call_list data;
	struct call_list result;
	struct call_list compare;
	fi_addr_t peer;
	struct fi_rma_iov remote;
	uint64_t tag;
	uint64_t ignore;
	uint64_t cq_data;
	uint64_t flags; /* for FORM_MSG */
	void *context;
	struct fi_rma_ioc remote_ioc; /* call_post()'s */
};

extern const struct call calls[CALL_COUNT];

static inline bool call_takes_vector(const struct call *call)
{
	return call->form == FORM_VECTOR || call->form == FORM_MSG;
}

static inline bool call_is_inject(const struct call *call)
{
	return call->form == FORM_INJECT || call->form == FORM_INJECT_DATA;
}

static inline bool call_has_cq_data(const struct call *call)
{
	return call->form == FORM_DATA || call->form == FORM_INJECT_DATA;
}

/* The capabilities that it needs besides FI_MSG. */
uint64_t call_caps(const struct call *call);

ssize_t call_post(const struct call *call, struct fid_ep *ep, struct call_args *args);

#endif
