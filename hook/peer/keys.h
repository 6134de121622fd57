/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a peer's key is served by its hook or by the provider. Using the provider on a served key
 * can cost the connection, so an answer must never be stale. The target therefore remembers what it
 * has said, and takes that back before a registration makes it untrue.
 */
#ifndef HMEM_HOOK_PEER_KEYS_H
#define HMEM_HOOK_PEER_KEYS_H

#include "peer/domain.h"

struct hmem_conn;

enum hmem_key_kind {
	HMEM_KEY_UNKNOWN,
	HMEM_KEY_ASKED,
	HMEM_KEY_HOST,
	HMEM_KEY_SERVED
};

/* It starts zeroed. */
struct hmem_key_set {
	RB_HEAD(hmem_key_tree, hmem_key) tree;
	size_t count;
};

/* Past this many keys, the owner of a set clears it. */
#define HMEM_MOST_KEYS 1024

enum hmem_key_kind hmem_key_set_get(struct hmem_key_set *set, uint64_t key);
void hmem_key_set_put(struct hmem_key_set *set, uint64_t key, enum hmem_key_kind kind);
void hmem_key_set_clear(struct hmem_key_set *set);

/* Returns what the peer has said of a key, or asks it and returns HMEM_KEY_ASKED. */
enum hmem_key_kind hmem_keys_query(struct hmem_conn *conn, uint64_t key);
void hmem_keys_on_reply(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_keys_on_flush(struct hmem_conn *conn, const struct hmem_message *message);

/* Answers a KEY_QUERY. */
void hmem_keys_reply(struct hmem_conn *conn, uint64_t key, bool served);

/* Under no lock: returns once no peer believes any more that the key is of this kind. */
void hmem_keys_revoke(struct hmem_peer_domain *peers, uint64_t key, enum hmem_key_kind stale);

#endif
