/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/card.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hmem_card *directory;

void hmem_card_write(struct hmem_card *card, uint64_t agent, uint64_t endpoint,
		     const struct hmem_name *name)
{
	*card = (struct hmem_card){ htole64(HMEM_WIRE_STAMP), htole64(agent), htole64(endpoint),
				    *name };
	card->name.len = htole64(name->len);
}

const char *hmem_card_find(const struct hmem_card *cards, size_t count, uint64_t endpoint,
			   uint64_t *agent, struct hmem_name *name)
{
	const uint64_t stamp = le64toh(cards->stamp);

	if (stamp != HMEM_WIRE_STAMP && (uint32_t)stamp == HMEM_WIRE_MAGIC)
		return "its hmem-hook speaks another version of the protocol";
	for (const struct hmem_card *card = cards; stamp == HMEM_WIRE_STAMP && card < cards + count;
	     card++) {
		if (!card->agent || le64toh(card->endpoint) != endpoint)
			continue;
		*agent = le64toh(card->agent);
		*name = (struct hmem_name){ .len = le64toh(card->name.len) };
		if (!name->len || name->len >= sizeof(name->bytes))
			return "its card is malformed";
		memcpy(name->bytes, card->name.bytes, name->len);
		return NULL;
	}
	return "it has no card for that endpoint";
}

uint64_t hmem_card_endpoint(uint32_t addr_format, const char *name, size_t len)
{
	uint64_t hash;

	if (addr_format == FI_ADDR_STR) {
		const char *scheme_end;

		len = strnlen(name, len);
		scheme_end = memmem(name, len, "://", 3);
		if (scheme_end) {
			len -= (size_t)(scheme_end + 3 - name);
			name = scheme_end + 3;
		}
	}
	hash = hmem_hash(name, len);
	return hash ? hash : 1;
}

static void map_directory(void)
{
	const size_t bytes = HMEM_WIRE_CARDS * sizeof(*directory);
	/* Without MAP_FIXED the address is a wish, which the kernel grants if it is free. */
	struct hmem_card *cards = mmap((void *)HMEM_DIRECTORY_ADDRESS, bytes,
				       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if ((uintptr_t)cards == HMEM_DIRECTORY_ADDRESS) {
		directory = cards;
		directory->stamp = htole64(HMEM_WIRE_STAMP);
	} else if (cards != MAP_FAILED) {
		munmap(cards, bytes);
	}
}

bool hmem_cards_map(void)
{
	bool mapped;

	pthread_mutex_lock(&lock);
	if (!directory)
		map_directory();
	mapped = directory != NULL;
	pthread_mutex_unlock(&lock);
	return mapped;
}

size_t hmem_cards_enter(const struct hmem_card *card)
{
	size_t place = 0;

	pthread_mutex_lock(&lock);
	while (place < HMEM_NO_CARD && (!directory || directory[place].agent))
		place++;
	if (place < HMEM_NO_CARD)
		directory[place] = *card;
	pthread_mutex_unlock(&lock);
	return place;
}

void hmem_cards_strike(size_t place)
{
	pthread_mutex_lock(&lock);
	if (place < HMEM_NO_CARD)
		directory[place].agent = 0;
	pthread_mutex_unlock(&lock);
}
