/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Publishing a domain's card, in an MR or in files, and proving which process it belongs to.
 * docs/protocol.md says why there are several ways.
 */
#ifndef HMEM_HOOK_PEER_CARD_H
#define HMEM_HOOK_PEER_CARD_H

#include "peer/domain.h"

/* A peer that has found no file does not look again for this long, so a new one is waited out. */
#define HMEM_NO_FILE_MS 40

/* Returns a hash that is the same for a name from fi_getname() and from fi_av_lookup(). */
uint64_t hmem_name_hash(uint32_t addr_format, const char *name, size_t len);

/* Lists a host key on the card of a process that uses no GPU. */
void hmem_card_add_key(struct hmem_peer_domain *peers, uint64_t key);

/* Returns whether it lists this key. */
bool hmem_card_has_key(const struct hmem_peer_domain *peers, uint64_t key);

/* Puts `who` on the card, and writes the file of each endpoint that needs one. */
int hmem_card_complete(struct hmem_peer_domain *peers);

/* Learns the endpoint's name, which may have changed, and writes its file if it needs one. */
int hmem_card_follow_name(struct hmem_peer_ep *endpoint);

/* Removes that file, if there is one. */
void hmem_card_remove_file(struct hmem_peer_ep *endpoint);

/* Reads the card of the endpoint with this hash. Returns false unless its owner is running. */
bool hmem_card_read_file(uint64_t name_hash, struct hmem_card *card);

/* Opens the anonymous file that is named after `who`. Without it, neighbours use fewer engines. */
void hmem_card_open_proof(struct hmem_peer_domain *peers);

/* Returns whether that descriptor of that process is such a file. It needs no lock. */
bool hmem_card_check_proof(const struct hmem_who *who, int64_t pid, uint64_t fd);

#endif
