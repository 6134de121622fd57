/* SPDX-License-Identifier: BSD-2-Clause */
/* One description of each message serves for both encoding and decoding. */
#include "peer/wire.h"

#include <endian.h>
#include <string.h>

enum {
	HIGHEST_ERROR = 4095
};

struct cursor {
	bool decoding;
	char *bytes; /* only read if so */
	size_t at;
	size_t len;
	const char *fault;
};

static bool require(struct cursor *cursor, bool condition, const char *fault)
{
	if (!condition && !cursor->fault)
		cursor->fault = fault;
	return !cursor->fault;
}

static bool has_room(struct cursor *cursor, size_t len)
{
	return require(cursor, len <= cursor->len - cursor->at, "it is cut short");
}

static void code_bytes(struct cursor *cursor, void *field, size_t len)
{
	if (!has_room(cursor, len))
		return;
	if (cursor->decoding)
		memcpy(field, cursor->bytes + cursor->at, len);
	else
		memcpy(cursor->bytes + cursor->at, field, len);
	cursor->at += len;
}

/* Writes the value, or returns the one that it reads instead. */
static uint64_t code_value(struct cursor *cursor, uint64_t value)
{
	uint64_t word = htole64(value);

	code_bytes(cursor, &word, sizeof(word));
	return le64toh(word);
}

static void code(struct cursor *cursor, uint64_t *field)
{
	*field = code_value(cursor, *field);
}

static bool code_up_to(struct cursor *cursor, uint64_t *field, uint64_t most, const char *fault)
{
	code(cursor, field);
	return require(cursor, *field <= most, fault);
}

size_t hmem_targets_bytes(const struct hmem_targets *targets)
{
	size_t bytes = 0;

	for (size_t i = 0; i < targets->count; i++)
		if (__builtin_add_overflow(bytes, targets->iov[i].len, &bytes))
			return SIZE_MAX;
	return bytes;
}

static void code_targets(struct cursor *cursor, struct hmem_targets *targets)
{
	if (!code_up_to(cursor, &targets->count, HMEM_WIRE_MOST_TARGETS, "it has too many targets"))
		return;
	for (struct fi_rma_iov *iov = targets->iov; iov < targets->iov + targets->count; iov++) {
		code(cursor, &iov->addr);
		iov->len = code_value(cursor, iov->len);
		code(cursor, &iov->key);
	}
	require(cursor, targets->count, "it has no target");
	require(cursor, hmem_targets_bytes(targets) != SIZE_MAX, "its lengths overflow");
}

static void code_hello(struct cursor *cursor, struct hmem_hello *hello)
{
	struct hmem_identity *identity = &hello->identity;

	code(cursor, &hello->agent);
	code(cursor, &hello->secret);
	code(cursor, &hello->answers);
	code_up_to(cursor, &hello->card, HMEM_WIRE_CARDS, "its card is out of range");
	code(cursor, &hello->sink);
	code(cursor, &identity->node);
	identity->pid = (int64_t)code_value(cursor, (uint64_t)identity->pid);
	identity->xpmem_segment = (int64_t)code_value(cursor, (uint64_t)identity->xpmem_segment);
	if (code_up_to(cursor, &hello->name.len, HMEM_WIRE_MOST_NAME - 1, "its name is too long"))
		code_bytes(cursor, hello->name.bytes, hello->name.len);
	require(cursor, hello->agent && hello->secret && hello->name.len, "it is anonymous");
}

static void code_far(struct cursor *cursor, struct hmem_far_memory *far, size_t len)
{
	uint64_t runtime = far->runtime;

	code(cursor, &far->addr);
	require(cursor, len <= UINT64_MAX - far->addr, "its buffer wraps around");
	if (!code_up_to(cursor, &runtime, HMEM_FAR_HOST, "its runtime is unknown"))
		return;
	far->runtime = (uint8_t)runtime;
	if (runtime == HMEM_FAR_HOST)
		return;
	code(cursor, &far->base);
	code(cursor, &far->size);
	code(cursor, &far->id);
	code_bytes(cursor, far->handle, sizeof(far->handle));
	require(cursor,
		far->size <= UINT64_MAX - far->base &&
			hmem_within(far->addr, len, far->base, far->size),
		"its buffer is outside its allocation");
}

static void code_inline(struct cursor *cursor, struct hmem_terms_of_offer *offer)
{
	if (!require(cursor, offer->len <= HMEM_WIRE_MOST_INLINE, "it has too much inline data") ||
	    !has_room(cursor, offer->len))
		return;
	if (cursor->decoding)
		offer->bytes = cursor->bytes + cursor->at;
	else if (offer->len)
		memcpy(cursor->bytes + cursor->at, offer->bytes, offer->len);
	cursor->at += offer->len;
}

static void code_offer(struct cursor *cursor, struct hmem_message *message)
{
	struct hmem_terms_of_offer *offer = &message->offer;

	code_up_to(cursor, &offer->len, INT64_MAX, "its length is absurd");
	code(cursor, &offer->cq_data);
	if (message->id & HMEM_ID_MESSAGE) {
		require(cursor, (message->id & ~HMEM_TICKET_MASK) == HMEM_ID_MESSAGE,
			"its id fits no ticket");
		require(cursor, !(message->flags & HMEM_WIRE_INLINE) || !offer->len,
			"it has a message inline");
		code(cursor, &offer->tag);
		code(cursor, &offer->endpoint);
	} else if (!(message->id & HMEM_ID_READ)) {
		code_targets(cursor, &offer->targets);
		if (!cursor->fault)
			require(cursor, hmem_targets_bytes(&offer->targets) == offer->len,
				"its targets do not add up");
	}
	if (message->flags & HMEM_WIRE_FAR)
		code_far(cursor, &offer->far, offer->len);
	if (message->flags & HMEM_WIRE_INLINE)
		code_inline(cursor, offer);
}

static void code_body(struct cursor *cursor, struct hmem_message *message)
{
	switch (message->verb) {
	case HMEM_SAY_HELLO:
		code_hello(cursor, &message->hello);
		break;
	case HMEM_SAY_ASK:
		code_up_to(cursor, &message->lease_ms, HMEM_WIRE_MOST_LEASE_MS,
			   "its lease is too long");
		break;
	case HMEM_SAY_READ:
		require(cursor, (message->id & (HMEM_ID_READ | HMEM_ID_MESSAGE)) == HMEM_ID_READ,
			"its id is not that of a read");
		code_targets(cursor, &message->targets);
		break;
	case HMEM_SAY_OFFER:
		code_offer(cursor, message);
		break;
	case HMEM_SAY_FETCH:
		code_up_to(cursor, &message->fetch.slot, HMEM_WIRE_SLOTS - 1,
			   "there is no such slot");
		code(cursor, &message->fetch.offset);
		code_up_to(cursor, &message->fetch.len, HMEM_WIRE_MOST_CHUNK,
			   "its chunk is too long");
		require(cursor, message->fetch.len, "its chunk is empty");
		code(cursor, &message->fetch.tag);
		break;
	case HMEM_SAY_READY:
		code_up_to(cursor, &message->ready.slot, HMEM_WIRE_SLOTS - 1,
			   "there is no such slot");
		code_up_to(cursor, &message->ready.addr, UINT64_MAX - HMEM_WIRE_MOST_CHUNK,
			   "its buffer wraps around");
		break;
	case HMEM_SAY_DONE:
	case HMEM_SAY_WITHDRAW:
		code_up_to(cursor, &message->error, HIGHEST_ERROR, "its error is unknown");
		require(cursor, message->error || message->verb == HMEM_SAY_DONE,
			"it gives no reason");
		break;
	default:
		break;
	}
}

static void code_message(struct cursor *cursor, struct hmem_message *message)
{
	const uint64_t stamp = code_value(cursor, HMEM_WIRE_STAMP);
	uint64_t verb = message->verb;
	uint64_t flags = message->flags;

	require(cursor, (uint32_t)stamp == HMEM_WIRE_MAGIC, "it is not of this protocol");
	require(cursor, stamp >> 32 == HMEM_WIRE_VERSION, "it is of another version of hmem-hook");
	code(cursor, &message->secret);
	code(cursor, &message->id);
	if (!code_up_to(cursor, &verb, HMEM_VERBS - 1, "its type is unknown") ||
	    !code_up_to(cursor, &flags, HMEM_WIRE_FLAGS, "its flags are unknown"))
		return;
	message->verb = (enum hmem_verb)verb;
	message->flags = (unsigned)flags;
	code_body(cursor, message);
}

size_t hmem_wire_encode(const struct hmem_message *message, char *bytes)
{
	struct cursor cursor = { .bytes = bytes, .len = HMEM_WIRE_MOST_BYTES };
	struct hmem_message copy = *message;

	code_message(&cursor, &copy);
	return cursor.at;
}

const char *hmem_wire_decode(const char *bytes, size_t len, struct hmem_message *message)
{
	struct cursor cursor = { .decoding = true, .bytes = (char *)bytes, .len = len };

	memset(message, 0, sizeof(*message));
	code_message(&cursor, message);
	require(&cursor, cursor.at == len, "it is too long");
	return cursor.fault;
}
