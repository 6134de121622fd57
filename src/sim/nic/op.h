/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A transfer, from the call to its completion. The call only checks and queues it; progress reads
 * the buffers into a packet, serves that at the target, and completes with the reply.
 *
 * Everything here needs the NIC's lock unless its comment says otherwise.
 */
#ifndef SIMNIC_OP_H
#define SIMNIC_OP_H

#include "nic.h"

enum simnic_verb {
	SIMNIC_RECV,
	SIMNIC_SEND,
	SIMNIC_READ,
	SIMNIC_WRITE,
	SIMNIC_ATOMIC,
	SIMNIC_FETCH,
	SIMNIC_COMPARE,
	SIMNIC_REPLY
};

/* Where a call's flags come from. */
enum simnic_form {
	SIMNIC_PLAIN, /* the endpoint's defaults */
	SIMNIC_MSG,   /* the caller */
	SIMNIC_INJECT /* nowhere, and success is silent */
};

enum simnic_role {
	SIMNIC_SOURCE,
	SIMNIC_COMPARAND,
	SIMNIC_SINK,
	SIMNIC_ROLES
};

/* The caller's arrays. For atomics they hold struct fi_ioc, which is laid out the same. */
struct simnic_vector {
	const struct iovec *iov;
	void **desc;
	size_t count;
};

/* A vector of one buffer, which lives as long as the enclosing block. */
#define SIMNIC_ONE(buf, len, desc) \
	((struct simnic_vector){ &(struct iovec){ (void *)(buf), len }, (void *[]){ desc }, 1 })

/* The arguments of any of the 37 calls. */
struct simnic_request {
	const char *call;
	enum simnic_verb verb;
	enum simnic_form form;
	bool tagged;
	uint64_t flags;
	struct simnic_vector vectors[SIMNIC_ROLES];
	fi_addr_t peer;
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;
	void *context;
	const struct fi_rma_iov *targets; /* or struct fi_rma_ioc; NULL for `addr` and `key` */
	size_t target_count;
	uint64_t addr;
	uint64_t key;
	enum fi_datatype datatype;
	enum fi_op atomic_op;
};

/* Both ends are one build on one machine, so this is sent as it lies in memory. */
struct simnic_header {
	enum simnic_verb verb;
	bool tagged;
	bool has_data;
	bool wants_reply;
	int status; /* of a reply */
	enum fi_datatype datatype;
	enum fi_op atomic_op;
	struct simnic_address from;
	struct simnic_address to;
	uint64_t id;
	uint64_t tag;
	uint64_t data;
	size_t len;    /* of the payload */
	size_t extent; /* of the targets together */
	size_t target_count;
	struct fi_rma_iov targets[SIMNIC_TARGET_LIMIT];
};

struct simnic_packet {
	TAILQ_ENTRY(simnic_packet) link;
	void *claimant;
	struct simnic_header header;
	char payload[];
};

struct simnic_segment {
	char *addr;
	size_t len;
	void *desc;
};

struct simnic_list {
	struct simnic_segment *segments;
	size_t count;
	size_t len;
	struct simnic_vector borrowed; /* under FI_ASYNC_IOV, else empty */
};

struct simnic_op {
	TAILQ_ENTRY(simnic_op) link;
	struct simnic_ep *ep;
	struct simnic_header header; /* for a receive, `to` is the peer that it accepts */
	uint64_t flags;
	uint64_t ignore;
	void *context;
	size_t scribbled; /* bytes of the context */
	size_t unit;	  /* bytes for each that the vectors count */
	size_t prefix;
	size_t used; /* of a receive's buffer */
	bool signalled;
	int doom;		      /* the failure that a test asked for */
	struct simnic_packet *packet; /* made early, by an inject */
	struct simnic_list lists[SIMNIC_ROLES];
	struct simnic_segment segments[];
};

static inline bool simnic_verb_fetches(enum simnic_verb verb)
{
	return verb == SIMNIC_READ || verb == SIMNIC_FETCH || verb == SIMNIC_COMPARE;
}

static inline bool simnic_verb_is_atomic(enum simnic_verb verb)
{
	return verb == SIMNIC_ATOMIC || verb == SIMNIC_FETCH || verb == SIMNIC_COMPARE;
}

/* post.c. Takes the lock. */
ssize_t simnic_post(struct fid_ep *fid, const struct simnic_request *request);

/* op.c. Creating needs no lock. Only operations that have been admitted may be released. */
struct simnic_op *simnic_op_create(struct simnic_ep *ep, const struct simnic_request *request);
void simnic_op_release(struct simnic_op *op);
void simnic_ops_release(struct simnic_ops *ops);
int simnic_op_take_context(struct simnic_op *op);

/* Counts a completion and writes its entry. Fills in the event's context. */
void simnic_op_report(struct simnic_op *op, struct simnic_event *event);

/* buffers.c. Each check gives -FI_EINVAL for a violation. */
bool simnic_buffers_on_device(const struct simnic_op *op);
int simnic_buffers_check(const struct simnic_op *op);
int simnic_buffers_check_region(const struct simnic_ep *ep, const struct simnic_region *region,
				const void *addr, size_t len);

/* These are for buffers that have passed the check since the lock was taken. */
void simnic_buffers_mark_prefix(const struct simnic_op *op, enum simnic_role role, size_t offset);
int simnic_buffers_copy(const struct simnic_op *op, enum simnic_role role, size_t offset,
			char *bytes, size_t len);

/* transmit.c. Packets are released with free(). */
struct simnic_packet *simnic_packet_create(const struct simnic_header *header);
int simnic_tx_pack(struct simnic_op *op);
bool simnic_tx_progress(struct simnic_ep *ep);

/* Completes and releases an operation that is in no list. `reply` may be NULL. */
void simnic_tx_finish(struct simnic_op *op, int status, struct simnic_packet *reply);

/* target.c. Consumes the packet. Returns the reply, or NULL if there is no memory for one. */
struct simnic_packet *simnic_serve(struct simnic_packet *packet);

/* receive.c. Arriving consumes the packet. */
void simnic_rx_arrive(struct simnic_ep *ep, struct simnic_packet *packet);
bool simnic_rx_progress(struct simnic_ep *ep);
void simnic_rx_cancel(struct simnic_ep *ep, const void *context);
void simnic_rx_drop(struct simnic_ep *ep);
void simnic_packets_release(struct simnic_packets *packets);

/* alu.c. These need no lock. */
bool simnic_alu_supports(enum simnic_verb verb, enum fi_datatype datatype, enum fi_op op);
void simnic_alu_apply(const struct simnic_header *header, char *values, const char *operands);

#endif
