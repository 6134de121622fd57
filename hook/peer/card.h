/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a hook finds its peer's. Each domain publishes a card, with the address of its channel, in
 * an MR under a well-known key. A peer reads it through the application's own endpoint, so it does
 * not matter how the application exchanged addresses.
 *
 * Under FI_MR_VIRT_ADDR a reader needs an address as well. So each process keeps a directory of
 * cards at a fixed one, with a card for each endpoint. The directory also proves to a neighbour
 * which process owns a channel. Its functions may be called from any thread.
 */
#ifndef HMEM_HOOK_PEER_CARD_H
#define HMEM_HOOK_PEER_CARD_H

#include "peer/wire.h"

#define HMEM_CARD_KEY 0xd1c7a4f06b3e9a51ULL
#define HMEM_SINK_KEY (HMEM_CARD_KEY + 1) /* an empty region, for empty writes */

/* Below any executable, above mmap_min_addr, and of no interest to sanitizers. */
#define HMEM_DIRECTORY_ADDRESS ((uintptr_t)0x180000)
#define HMEM_NO_CARD HMEM_WIRE_CARDS

/* As it is on the wire. */
struct hmem_card {
	uint64_t stamp;
	uint64_t agent;	   /* 0 in a free card */
	uint64_t endpoint; /* a hash of its name; 0 in the domain's own card */
	struct hmem_name name;
};

void hmem_card_write(struct hmem_card *card, uint64_t agent, uint64_t endpoint,
		     const struct hmem_name *name);

/* Finds the card for that endpoint among those read from a peer. Returns NULL, or what is wrong. */
const char *hmem_card_find(const struct hmem_card *cards, size_t count, uint64_t endpoint,
			   uint64_t *agent, struct hmem_name *name);

/* The same for the two spellings of a name, from fi_getname() and fi_av_lookup(). */
uint64_t hmem_card_endpoint(uint32_t addr_format, const char *name, size_t len);

/* False if the address is taken. */
bool hmem_cards_map(void);

/* Returns the card's place, or HMEM_NO_CARD if the directory is full or missing. */
size_t hmem_cards_enter(const struct hmem_card *card);

/* Takes HMEM_NO_CARD. */
void hmem_cards_strike(size_t place);

#endif
