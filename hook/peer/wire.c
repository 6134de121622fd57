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
	char *bytes; /* These are only read while decoding. */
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
	struct hmem_name *name = &hello->who.name;

	code(cursor, &hello->who.id);
	code(cursor, &hello->secret);
	code(cursor, &hello->answers);
	code(cursor, &identity->node);
	identity->pid = (int64_t)code_value(cursor, (uint64_t)identity->pid);
	identity->xpmem_segment = (int64_t)code_value(cursor, (uint64_t)identity->xpmem_segment);
	code(cursor, &hello->proof_addr);
	code(cursor, &hello->proof_fd);
	if (code_up_to(cursor, &name->len, HMEM_WIRE_MOST_NAME - 1, "its name is too long"))
		code_bytes(cursor, name->bytes, name->len);
	require(cursor, hello->who.id && hello->secret && name->len, "it is anonymous");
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

static void code_inline(struct cursor *cursor, struct hmem_rts *rts)
{
	if (!require(cursor, rts->len <= HMEM_WIRE_MOST_INLINE, "it has too much inline data") ||
	    !has_room(cursor, rts->len))
		return;
	if (cursor->decoding)
		rts->bytes = cursor->bytes + cursor->at;
	else if (rts->len)
		memcpy(cursor->bytes + cursor->at, rts->bytes, rts->len);
	cursor->at += rts->len;
}

static void code_rts(struct cursor *cursor, struct hmem_message *message)
{
	struct hmem_rts *rts = &message->rts;

	code_up_to(cursor, &rts->len, INT64_MAX, "its length is absurd");
	code(cursor, &rts->cq_data);
	if (message->id & HMEM_ID_MESSAGE) {
		require(cursor, message->id - HMEM_ID_MESSAGE < HMEM_WIRE_MOST_MESSAGES,
			"its id fits no token");
		require(cursor, rts->len && !(message->flags & HMEM_WIRE_INLINE),
			"its message is not a long one");
		code(cursor, &rts->tag);
		code(cursor, &rts->endpoint);
	} else if (!(message->id & HMEM_ID_READ)) {
		code_targets(cursor, &rts->targets);
		if (!cursor->fault)
			require(cursor, hmem_targets_bytes(&rts->targets) == rts->len,
				"its targets do not add up");
	}
	if (message->flags & HMEM_WIRE_FAR)
		code_far(cursor, &rts->far, rts->len);
	if (message->flags & HMEM_WIRE_INLINE)
		code_inline(cursor, rts);
}

static void code_body(struct cursor *cursor, struct hmem_message *message)
{
	switch (message->type) {
	case HMEM_MSG_HELLO:
		code_hello(cursor, &message->hello);
		break;
	case HMEM_MSG_READ:
		require(cursor, (message->id & (HMEM_ID_READ | HMEM_ID_MESSAGE)) == HMEM_ID_READ,
			"its id is not that of a read");
		code_targets(cursor, &message->targets);
		break;
	case HMEM_MSG_RTS:
		code_rts(cursor, message);
		break;
	case HMEM_MSG_RTR:
		code_up_to(cursor, &message->rtr.slot, HMEM_WIRE_SLOTS - 1,
			   "there is no such slot");
		code(cursor, &message->rtr.offset);
		code_up_to(cursor, &message->rtr.len, HMEM_WIRE_MOST_CHUNK,
			   "its chunk is too long");
		require(cursor, message->rtr.len, "its chunk is empty");
		code(cursor, &message->rtr.tag);
		break;
	case HMEM_MSG_CHUNK_READY:
		code_up_to(cursor, &message->ready.slot, HMEM_WIRE_SLOTS - 1,
			   "there is no such slot");
		code_up_to(cursor, &message->ready.addr, UINT64_MAX - HMEM_WIRE_MOST_CHUNK,
			   "its buffer wraps around");
		break;
	case HMEM_MSG_FIN:
	case HMEM_MSG_ABORT:
		code_up_to(cursor, &message->error, HIGHEST_ERROR, "its error is unknown");
		require(cursor, message->error || message->type == HMEM_MSG_FIN,
			"it gives no reason");
		if (message->flags & HMEM_WIRE_NOTIFY) {
			code(cursor, &message->notify.addr);
			code(cursor, &message->notify.key);
		}
		break;
	default:
		break;
	}
}

static void code_message(struct cursor *cursor, struct hmem_message *message)
{
	const uint64_t stamp = code_value(cursor, HMEM_WIRE_STAMP);
	uint64_t type = message->type;
	uint64_t flags = message->flags;

	require(cursor, (uint32_t)stamp == HMEM_WIRE_MAGIC, "it is not of this protocol");
	require(cursor, stamp >> 32 == HMEM_WIRE_VERSION, "it is of another version of hmem-hook");
	code(cursor, &message->secret);
	code(cursor, &message->id);
	if (!code_up_to(cursor, &type, HMEM_MSG_TYPES - 1, "its type is unknown") ||
	    !code_up_to(cursor, &flags, HMEM_WIRE_FLAGS, "its flags are unknown"))
		return;
	message->type = (enum hmem_message_type)type;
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

static uint64_t hash_who(const struct hmem_who *who)
{
	return htole64(hmem_hash((const char *)who, sizeof(*who)));
}

void hmem_card_encode(struct hmem_card *card, const struct hmem_who *who)
{
	card->who = *who;
	card->who.id = htole64(who->id);
	card->who.name.len = htole64(who->name.len);
	card->check = hash_who(&card->who);
}

enum hmem_card_kind hmem_card_decode(const struct hmem_card *card, struct hmem_who *who)
{
	const uint64_t len = le64toh(card->who.name.len);

	if (le64toh(card->stamp) != HMEM_WIRE_STAMP)
		return HMEM_CARD_FOREIGN;
	if (card->check != hash_who(&card->who))
		return HMEM_CARD_NO_GPU;
	if (!card->who.id || !len || len >= sizeof(who->name.bytes))
		return HMEM_CARD_FOREIGN;
	*who = (struct hmem_who){ .id = le64toh(card->who.id), .name.len = len };
	memcpy(who->name.bytes, card->who.name.bytes, len);
	return HMEM_CARD_GPU;
}

static uint32_t check_of(const char *name, size_t len, const struct hmem_name_suffix *suffix)
{
	return htole32((uint32_t)(hmem_hash(name, len) ^ le64toh(suffix->id) ^ HMEM_WIRE_MAGIC));
}

bool hmem_suffix_encode(const char *name, const struct hmem_who *who, uint64_t card_addr,
			struct hmem_name_suffix *suffix)
{
	const size_t len = who->name.len;
	size_t offset = 0;
	size_t end;

	while (offset < len && name[offset] == who->name.bytes[offset])
		offset++;
	end = hmem_min(len, offset + sizeof(suffix->patch));
	*suffix = (struct hmem_name_suffix){ .id = htole64(who->id),
					     .card_addr = htole64(card_addr),
					     .version = HMEM_WIRE_VERSION,
					     .offset = (uint8_t)offset };
	suffix->check = check_of(name, len, suffix);
	memcpy(suffix->patch, who->name.bytes + offset, end - offset);
	return !memcmp(name + end, who->name.bytes + end, len - end);
}

bool hmem_suffix_fits(const char *name, size_t len, const struct hmem_name_suffix *suffix)
{
	return suffix->id && suffix->check == check_of(name, len, suffix);
}

bool hmem_suffix_decode(const char *name, size_t len, const struct hmem_name_suffix *suffix,
			struct hmem_who *who)
{
	if (len >= sizeof(who->name.bytes) || !hmem_suffix_fits(name, len, suffix) ||
	    suffix->version != HMEM_WIRE_VERSION || suffix->offset > len)
		return false;
	*who = (struct hmem_who){ .id = le64toh(suffix->id), .name.len = len };
	memcpy(who->name.bytes, name, len);
	memcpy(who->name.bytes + suffix->offset, suffix->patch,
	       hmem_min(len - suffix->offset, sizeof(suffix->patch)));
	return true;
}
