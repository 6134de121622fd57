/* SPDX-License-Identifier: BSD-2-Clause */
/* libFuzzer target for all that a hook reads from a peer: messages and cards. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "peer/card.h"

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

static void check_offer(const struct hmem_message *message, const char *bytes, size_t size)
{
	const struct hmem_terms_of_offer *offer = &message->offer;
	const struct hmem_far_memory *far = &offer->far;

	if (message->flags & HMEM_WIRE_INLINE)
		require(hmem_within((uintptr_t)offer->bytes, offer->len, (uintptr_t)bytes, size));
	if (message->flags & HMEM_WIRE_FAR)
		require(far->addr + offer->len >= far->addr &&
			(far->runtime == HMEM_FAR_HOST ||
			 (far->runtime < HMEM_RUNTIME_COUNT &&
			  hmem_within(far->addr, offer->len, far->base, far->size))));
	if (!(message->id & (HMEM_ID_READ | HMEM_ID_MESSAGE))) {
		check_targets(&offer->targets);
		require(hmem_targets_bytes(&offer->targets) == offer->len);
	}
}

/* What the handlers take for granted. */
static void check_message(const char *bytes, size_t size)
{
	char again[HMEM_WIRE_MOST_BYTES];
	struct hmem_message message;

	if (hmem_wire_decode(bytes, size, &message))
		return;
	require(hmem_wire_encode(&message, again) == size && !memcmp(again, bytes, size));
	require(message.verb < HMEM_VERBS);
	if (message.verb == HMEM_SAY_HELLO)
		require(!message.hello.name.bytes[HMEM_WIRE_MOST_NAME - 1] &&
			message.hello.card <= HMEM_NO_CARD);
	else if (message.verb == HMEM_SAY_READ)
		check_targets(&message.targets);
	else if (message.verb == HMEM_SAY_OFFER)
		check_offer(&message, bytes, size);
	else if (message.verb == HMEM_SAY_FETCH)
		require(message.fetch.slot < HMEM_WIRE_SLOTS &&
			message.fetch.len - 1 < HMEM_WIRE_MOST_CHUNK);
	else if (message.verb == HMEM_SAY_READY)
		require(message.ready.slot < HMEM_WIRE_SLOTS);
}

static void check_cards(const char *bytes, size_t size)
{
	const size_t count = size / sizeof(struct hmem_card);
	struct hmem_name name;
	uint64_t agent;

	if (count && !hmem_card_find((const void *)bytes, count, 0, &agent, &name))
		require(agent && name.len && name.len < sizeof(name.bytes) &&
			!name.bytes[name.len]);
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
		check_cards(bytes, size);
		memcpy(bytes, &stamp, hmem_min(size, sizeof(stamp)));
	}
	free(bytes);
	return 0;
}
