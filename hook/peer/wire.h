/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What cooperating hooks say to each other. docs/protocol.md describes the protocol.
 *
 * Integers are little-endian. A message that hmem_wire_decode() accepts is consistent in itself;
 * whether it fits the state of its link is for its handler to check.
 */
#ifndef HMEM_HOOK_PEER_WIRE_H
#define HMEM_HOOK_PEER_WIRE_H

#include <rdma/fi_rma.h>

#include "peer/copy/copier.h"

#define HMEM_WIRE_VERSION 1
#define HMEM_WIRE_MAGIC 0x6d656d68U

/* The first word of every message and card, in every version. */
#define HMEM_WIRE_STAMP ((uint64_t)HMEM_WIRE_VERSION << 32 | HMEM_WIRE_MAGIC)

/* Providers complete messages of up to this size in order. */
#define HMEM_WIRE_MOST_BYTES 4096
#define HMEM_CONTROL_TAG 0 /* of messages; each chunk has its own */
#define HMEM_WIRE_MOST_INLINE 3584
#define HMEM_WIRE_MOST_TARGETS 8
#define HMEM_WIRE_MOST_NAME 96
#define HMEM_WIRE_CARDS 128
#define HMEM_WIRE_SLOTS 4
#define HMEM_WIRE_MOST_CHUNK (2 * HMEM_MIB)
#define HMEM_WIRE_MOST_LEASE_MS 8000

/* What one link may have outstanding in each direction. */
#define HMEM_WIRE_MOST_ACCESSES 256
#define HMEM_WIRE_MOST_MESSAGES 65536

/* The initiator numbers its operations. The top bits keep the kinds apart; a write has none. */
#define HMEM_ID_READ (1ULL << 63)
#define HMEM_ID_MESSAGE (1ULL << 62)

/*
 * A ticket is the remote CQ data of the empty message that stands in for a long one: a mark, the
 * low bits of the receiver's secret for the link, and the low bits of the offer's id.
 */
#define HMEM_TICKET_MARK 0x9e7bULL
#define HMEM_TICKET_BITS 24
#define HMEM_TICKET_MASK ((1ULL << HMEM_TICKET_BITS) - 1)

static inline bool hmem_is_ticket(size_t len, uint64_t data)
{
	return !len && data >> 2 * HMEM_TICKET_BITS == HMEM_TICKET_MARK;
}

static inline uint64_t hmem_ticket(uint64_t secret, uint64_t id)
{
	return (HMEM_TICKET_MARK << HMEM_TICKET_BITS | (secret & HMEM_TICKET_MASK))
		       << HMEM_TICKET_BITS |
	       (id & HMEM_TICKET_MASK);
}

enum hmem_verb {
	HMEM_SAY_HELLO,
	HMEM_SAY_BYE,
	HMEM_SAY_PING,
	HMEM_SAY_MOVED,	   /* one of its endpoints has closed, so an address may now be another's */
	HMEM_SAY_ASK,	   /* whether a key is served */
	HMEM_SAY_TELL,	   /* the answer */
	HMEM_SAY_READ,	   /* please offer these targets */
	HMEM_SAY_OFFER,	   /* here are bytes to pull */
	HMEM_SAY_FETCH,	   /* one chunk of them, please */
	HMEM_SAY_READY,	   /* the chunk is at this address */
	HMEM_SAY_DONE,	   /* the puller has finished, or given up */
	HMEM_SAY_CONFIRM,  /* the offer stood until then */
	HMEM_SAY_WITHDRAW, /* it no longer does */
	HMEM_VERBS
};

enum hmem_wire_flags {
	HMEM_WIRE_INLINE = 1 << 0,	  /* OFFER: the bytes follow */
	HMEM_WIRE_FAR = 1 << 1,		  /* OFFER: a copy engine can reach them */
	HMEM_WIRE_CQ_DATA = 1 << 2,	  /* OFFER */
	HMEM_WIRE_SERVED = 1 << 3,	  /* TELL */
	HMEM_WIRE_COUNTS_WRITES = 1 << 4, /* TELL: the target has a counter for remote writes */
	HMEM_WIRE_UNCONFIRMED = 1 << 5,	  /* DONE: the puller waits for CONFIRM */
	HMEM_WIRE_FLAGS = (1 << 6) - 1
};

/* An address of the provider's. The bytes after `len` are zero. */
struct hmem_name {
	uint64_t len;
	char bytes[HMEM_WIRE_MOST_NAME];
};

struct hmem_targets {
	uint64_t count;
	struct fi_rma_iov iov[HMEM_WIRE_MOST_TARGETS];
};

struct hmem_hello {
	uint64_t agent;
	uint64_t secret;  /* for the addressee to put in its messages */
	uint64_t answers; /* the secret in the HELLO that this answers, or 0 */
	uint64_t card;	  /* where the sender's own is, in its process's directory */
	uint64_t sink;	  /* the address for empty writes */
	struct hmem_identity identity;
	struct hmem_name name;
};

struct hmem_terms_of_offer {
	uint64_t len;
	uint64_t cq_data;
	uint64_t tag;		     /* for a message */
	uint64_t endpoint;	     /* and where it went, as on a card; 0 if unknown */
	struct hmem_targets targets; /* for a write */
	struct hmem_far_memory far;
	const char *bytes; /* not owned */
};

struct hmem_message {
	enum hmem_verb verb;
	unsigned flags;
	uint64_t secret; /* the addressee's, for this link. In HELLO, its agent's id. */
	uint64_t id;	 /* of the operation. In ASK and TELL, the key. */
	union {
		struct hmem_hello hello;
		uint64_t lease_ms;	     /* ASK */
		struct hmem_targets targets; /* READ */
		struct hmem_terms_of_offer offer;
		struct {
			uint64_t slot;
			uint64_t offset;
			uint64_t len;
			uint64_t tag; /* to send it with; 0 to lend it */
		} fetch;
		struct {
			uint64_t slot;
			uint64_t addr;
		} ready;
		uint64_t error; /* DONE and WITHDRAW: a positive FI_E* code, or 0 */
	};
};

/* Needs room for HMEM_WIRE_MOST_BYTES. Returns the length. */
size_t hmem_wire_encode(const struct hmem_message *message, char *bytes);

/* Returns NULL, or what is wrong. Inline data points into `bytes`. */
const char *hmem_wire_decode(const char *bytes, size_t len, struct hmem_message *message);

/* SIZE_MAX if the sum overflows. */
size_t hmem_targets_bytes(const struct hmem_targets *targets);

#endif
