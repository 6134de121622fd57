/* SPDX-License-Identifier: BSD-2-Clause */
/* libFuzzer target for all that a hook reads from a peer: messages, cards and suffixes. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "peer/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void check_targets(const struct hmem_targets *targets)
{
	require(targets->count >= 1 && targets->count <= HMEM_WIRE_MOST_TARGETS);
	require(hmem_targets_bytes(targets) != SIZE_MAX);
}

static void check_rts(const struct hmem_message *message, const char *bytes, size_t size)
{
	const struct hmem_rts *rts = &message->rts;
	const struct hmem_far_memory *far = &rts->far;

	if (message->flags & HMEM_WIRE_INLINE)
		require(hmem_within((uintptr_t)rts->bytes, rts->len, (uintptr_t)bytes, size));
	if (message->flags & HMEM_WIRE_FAR)
		require(far->addr + rts->len >= far->addr &&
			(far->runtime == HMEM_FAR_HOST ||
			 (far->runtime < HMEM_RUNTIME_COUNT &&
			  hmem_within(far->addr, rts->len, far->base, far->size))));
	if (!(message->id & (HMEM_ID_READ | HMEM_ID_MESSAGE))) {
		check_targets(&rts->targets);
		require(hmem_targets_bytes(&rts->targets) == rts->len);
	}
}

static void check_who(const struct hmem_who *who)
{
	require(who->id && who->name.len < sizeof(who->name.bytes) &&
		!who->name.bytes[who->name.len]);
}

/* What the handlers take for granted. */
static void check_message(const char *bytes, size_t size)
{
	char again[HMEM_WIRE_MOST_BYTES];
	struct hmem_message message;

	if (hmem_wire_decode(bytes, size, &message))
		return;
	require(hmem_wire_encode(&message, again) == size && !memcmp(again, bytes, size));
	require(message.type < HMEM_MSG_TYPES);
	if (message.type == HMEM_MSG_HELLO)
		check_who(&message.hello.who);
	else if (message.type == HMEM_MSG_READ)
		check_targets(&message.targets);
	else if (message.type == HMEM_MSG_RTS)
		check_rts(&message, bytes, size);
	else if (message.type == HMEM_MSG_RTR)
		require(message.rtr.slot < HMEM_WIRE_SLOTS &&
			message.rtr.len - 1 < HMEM_WIRE_MOST_CHUNK);
	else if (message.type == HMEM_MSG_CHUNK_READY)
		require(message.ready.slot < HMEM_WIRE_SLOTS);
}

/* Few inputs would get a hash right, so each is also tried with one that fits. */
static void check_card(const char *bytes, size_t size)
{
	struct hmem_card card = { 0 };
	struct hmem_who who;

	memcpy(&card, bytes, hmem_min(size, sizeof(card)));
	for (int round = 0; round < 2; round++) {
		if (hmem_card_decode(&card, &who) == HMEM_CARD_GPU)
			check_who(&who);
		card.check = htole64(hmem_hash((const char *)&card.who, sizeof(card.who)));
	}
}

static void check_suffix(const char *bytes, size_t size)
{
	struct hmem_name_suffix suffix;
	struct hmem_who who;

	if (size < sizeof(suffix))
		return;
	size -= sizeof(suffix);
	memcpy(&suffix, bytes + size, sizeof(suffix));
	for (int round = 0; round < 2; round++) {
		if (hmem_suffix_decode(bytes, size, &suffix, &who))
			check_who(&who);
		suffix.check = htole32(
			(uint32_t)(hmem_hash(bytes, size) ^ le64toh(suffix.id) ^ HMEM_WIRE_MAGIC));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint64_t stamp = htole64(HMEM_WIRE_STAMP);
	char *bytes = malloc(size + !size);

	if (!bytes)
		return 0;
	memcpy(bytes, data, size);

	/* Once as it is, and once past the stamp, which few inputs would get right. */
	for (int round = 0; round < 2; round++) {
		check_message(bytes, size);
		check_card(bytes, size);
		check_suffix(bytes, size);
		memcpy(bytes, &stamp, hmem_min(size, sizeof(stamp)));
	}
	free(bytes);
	return 0;
}
