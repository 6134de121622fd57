/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What cooperating hooks send to each other. docs/protocol.md describes the protocol.
 *
 * Integers are little-endian. Whatever a decoder here accepts is consistent in itself. Whether a
 * message fits the state of its connection is for its handler to check.
 */
#ifndef HMEM_HOOK_PEER_WIRE_H
#define HMEM_HOOK_PEER_WIRE_H

#include <rdma/fi_rma.h>

#include "peer/copy/copier.h"

#define HMEM_WIRE_VERSION 2
#define HMEM_WIRE_MAGIC 0x6d656d68U

/* This is the first word of every message and card, in every version. */
#define HMEM_WIRE_STAMP ((uint64_t)HMEM_WIRE_VERSION << 32 | HMEM_WIRE_MAGIC)

/* Providers complete messages of up to this size in order. */
#define HMEM_WIRE_MOST_BYTES 4096
#define HMEM_CONTROL_TAG 0 /* Messages have this tag, and each chunk has one of its own. */
#define HMEM_WIRE_MOST_INLINE 3584
#define HMEM_WIRE_MOST_TARGETS 8
#define HMEM_WIRE_MOST_NAME 96
#define HMEM_WIRE_SLOTS 4
#define HMEM_WIRE_MOST_CHUNK (2 * HMEM_MIB)

/* These limit what one connection may have outstanding in each direction. */
#define HMEM_WIRE_MOST_ACCESSES 256
#define HMEM_WIRE_MOST_MESSAGES 65536

/* The initiator numbers its operations. The top bits keep the kinds apart, and a write has none. */
#define HMEM_ID_READ (1ULL << 63)
#define HMEM_ID_MESSAGE (1ULL << 62)

/* The card's MR has as much of this key as the provider's keys have room for. */
#define HMEM_CARD_KEY 0xd1c7a4f06b3e9a51ULL
#define HMEM_CARD_KEYS 16

enum hmem_message_type {
	HMEM_MSG_HELLO,
	HMEM_MSG_BYE,
	HMEM_MSG_PING,
	HMEM_MSG_PONG,
	HMEM_MSG_EP_CLOSED, /* An address of the sender's may now be another process's. */
	HMEM_MSG_KEY_QUERY, /* It asks whether a key is served. */
	HMEM_MSG_KEY_REPLY,
	HMEM_MSG_KEY_FLUSH, /* All earlier replies are void. */
	HMEM_MSG_READ,	    /* It asks for an RTS for these targets. */
	HMEM_MSG_RTS,
	HMEM_MSG_RTR,	      /* It asks for one chunk. */
	HMEM_MSG_CHUNK_READY, /* A copy engine may read that chunk at this address. */
	HMEM_MSG_FIN,	      /* The inbound side has finished, or has given up. */
	HMEM_MSG_FIN_ACK,     /* The outbound side's buffer was valid until then. */
	HMEM_MSG_ABORT,	      /* The outbound side has given up. */
	HMEM_MSG_TYPES
};

enum hmem_wire_flags {
	HMEM_WIRE_INLINE = 1 << 0,    /* In an RTS, the bytes follow. */
	HMEM_WIRE_FAR = 1 << 1,	      /* In an RTS, a copy engine can reach them. */
	HMEM_WIRE_CQ_DATA = 1 << 2,   /* In an RTS, the operation has remote CQ data. */
	HMEM_WIRE_SERVED = 1 << 3,    /* In a KEY_REPLY, the key is served. */
	HMEM_WIRE_NOTIFY = 1 << 4,    /* In a FIN, the write needs a notification. */
	HMEM_WIRE_NEEDS_ACK = 1 << 5, /* In a FIN, its sender waits for FIN_ACK. */
	HMEM_WIRE_SETTLED = 1 << 6, /* In a BYE, each envelope of its sender's has been matched. */
	HMEM_WIRE_FLAGS = (1 << 7) - 1
};

/* An endpoint's name, as the provider has it. The bytes after `len` are zero. */
struct hmem_name {
	uint64_t len;
	char bytes[HMEM_WIRE_MOST_NAME];
};

/* A domain, and its control endpoint. */
struct hmem_who {
	uint64_t id; /* This is random, and never 0. */
	struct hmem_name name;
};

/* What a domain publishes about itself. It is read in this layout, with no message. */
struct hmem_card {
	uint64_t stamp;
	uint64_t check; /* This is the hash of `who` once the process uses a GPU. */
	struct hmem_who who;
	uint64_t key_count; /* This counts the host keys so far, of which `keys` has the latest. */
	uint64_t keys[HMEM_CARD_KEYS];
};

enum hmem_card_kind {
	HMEM_CARD_FOREIGN, /* It is not a card of this version. */
	HMEM_CARD_NO_GPU,
	HMEM_CARD_GPU
};

/* What follows an endpoint's name where no card can be found without it. */
struct hmem_name_suffix {
	uint64_t id;
	uint64_t card_addr;
	uint32_t check; /* This is a hash of the name and the id, in every version. */
	uint8_t version;
	uint8_t offset; /* The control endpoint's name has `patch` here, and is otherwise equal. */
	char patch[10];
};

struct hmem_targets {
	uint64_t count;
	struct fi_rma_iov iov[HMEM_WIRE_MOST_TARGETS];
};

struct hmem_hello {
	struct hmem_who who;
	uint64_t secret;  /* The addressee puts this in its messages. */
	uint64_t answers; /* This is the secret in the HELLO that it answers, or 0. */
	struct hmem_identity identity;
	uint64_t proof_addr; /* This is where that process keeps `who`. */
	uint64_t proof_fd;   /* This is its descriptor of the file that is named after `who`. */
};

struct hmem_rts {
	uint64_t len;
	uint64_t cq_data;
	uint64_t tag;		     /* Only a message has this. */
	uint64_t endpoint;	     /* For a message, this is the hash of its destination. */
	struct hmem_targets targets; /* Only a write has these. */
	struct hmem_far_memory far;
	const char *bytes; /* These are not owned. */
};

struct hmem_message {
	enum hmem_message_type type;
	unsigned flags;
	uint64_t secret; /* This is the addressee's for the connection, or in a HELLO its id. */
	uint64_t id;	 /* This names the operation, the key or the PING. */
	union {
		struct hmem_hello hello;
		struct hmem_targets targets; /* A READ has these. */
		struct hmem_rts rts;
		struct {
			uint64_t slot;
			uint64_t offset;
			uint64_t len;
			uint64_t tag; /* The chunk is sent with this, or if it is 0, is lent. */
		} rtr;
		struct {
			uint64_t slot;
			uint64_t addr;
		} ready;
		struct {
			uint64_t error; /* In FIN and ABORT, this is a positive FI_E* code or 0. */
			struct fi_rma_iov notify; /* With HMEM_WIRE_NOTIFY, this is its target. */
		};
	};
};

/* Needs room for HMEM_WIRE_MOST_BYTES, and returns the length. */
size_t hmem_wire_encode(const struct hmem_message *message, char *bytes);

/* Returns NULL, or what is wrong. Inline data points into `bytes`. */
const char *hmem_wire_decode(const char *bytes, size_t len, struct hmem_message *message);

/* Returns the sum of the lengths, or SIZE_MAX if that overflows. */
size_t hmem_targets_bytes(const struct hmem_targets *targets);

/* Puts the id and name on a card. */
void hmem_card_encode(struct hmem_card *card, const struct hmem_who *who);

/* Sets `who` only for HMEM_CARD_GPU. A card that was read while it changed counts as the older. */
enum hmem_card_kind hmem_card_decode(const struct hmem_card *card, struct hmem_who *who);

/* Makes the suffix for an endpoint's name. Returns false if the two names differ too much. */
bool hmem_suffix_encode(const char *name, const struct hmem_who *who, uint64_t card_addr,
			struct hmem_name_suffix *suffix);

/* Whether the bytes that follow a name are a suffix, of any version. */
bool hmem_suffix_fits(const char *name, size_t len, const struct hmem_name_suffix *suffix);

/* Returns false unless the suffix is for this name and of this version. */
bool hmem_suffix_decode(const char *name, size_t len, const struct hmem_name_suffix *suffix,
			struct hmem_who *who);

#endif
