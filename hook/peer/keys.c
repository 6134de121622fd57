/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/keys.h"

#include <stdlib.h>

#include "peer/card.h"
#include "peer/packet.h"
#include "peer/peer.h"
#include "peer/progress.h"

enum {
	FLUSH_PATIENCE_MS = 10000,
	RETRY_US = 50
};

struct hmem_key {
	uint64_t key;
	enum hmem_key_kind kind;
	RB_ENTRY(hmem_key) node;
};

static int compare_keys(const struct hmem_key *a, const struct hmem_key *b)
{
	return hmem_compare(a->key, b->key);
}

HMEM_TREE(hmem_key_tree, hmem_key, node, compare_keys)

static struct hmem_key *find(struct hmem_key_set *set, uint64_t key)
{
	return RB_FIND(hmem_key_tree, &set->tree, &(struct hmem_key){ .key = key });
}

enum hmem_key_kind hmem_key_set_get(struct hmem_key_set *set, uint64_t key)
{
	const struct hmem_key *entry = find(set, key);

	return entry ? entry->kind : HMEM_KEY_UNKNOWN;
}

void hmem_key_set_put(struct hmem_key_set *set, uint64_t key, enum hmem_key_kind kind)
{
	struct hmem_key *entry = find(set, key);

	if (!entry) {
		entry = hmem_alloc_nofail(sizeof(*entry));
		entry->key = key;
		RB_INSERT(hmem_key_tree, &set->tree, entry);
		set->count++;
	}
	entry->kind = kind; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
}

static void remove_all_but(struct hmem_key_set *set, enum hmem_key_kind kept)
{
	struct hmem_key *entry;
	struct hmem_key *next;

	RB_FOREACH_SAFE(entry, hmem_key_tree, &set->tree, next) {
		if (entry->kind == kept)
			continue;
		RB_REMOVE(hmem_key_tree, &set->tree, entry);
		set->count--;
		free(entry);
	}
}

void hmem_key_set_clear(struct hmem_key_set *set)
{
	remove_all_but(set, HMEM_KEY_UNKNOWN);
}

enum hmem_key_kind hmem_keys_query(struct hmem_conn *conn, uint64_t key)
{
	const enum hmem_key_kind kind = hmem_key_set_get(&conn->known_keys, key);

	if (kind != HMEM_KEY_UNKNOWN)
		return kind;
	hmem_key_set_put(&conn->known_keys, key, HMEM_KEY_ASKED);
	conn->queries++;
	conn->peers->questions++;
	hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_KEY_QUERY, .id = key });
	return HMEM_KEY_ASKED;
}

void hmem_keys_on_reply(struct hmem_conn *conn, const struct hmem_message *message)
{
	if (hmem_key_set_get(&conn->known_keys, message->id) != HMEM_KEY_ASKED) {
		hmem_conn_reject(conn, "it answers a question that was not asked");
		return;
	}
	hmem_key_set_put(&conn->known_keys, message->id,
			 message->flags & HMEM_WIRE_SERVED ? HMEM_KEY_SERVED : HMEM_KEY_HOST);
	conn->queries--;
}

void hmem_keys_on_flush(struct hmem_conn *conn, const struct hmem_message *message)
{
	remove_all_but(&conn->known_keys, HMEM_KEY_ASKED);
}

static void flush(struct hmem_conn *conn)
{
	hmem_key_set_clear(&conn->told_keys);
	hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_KEY_FLUSH });
	conn->flush_ping = hmem_conn_ping(conn);
}

void hmem_keys_reply(struct hmem_conn *conn, uint64_t key, bool served)
{
	if (conn->told_keys.count >= HMEM_MOST_KEYS)
		flush(conn);
	hmem_key_set_put(&conn->told_keys, key, served ? HMEM_KEY_SERVED : HMEM_KEY_HOST);
	hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_KEY_REPLY,
						     .flags = served ? HMEM_WIRE_SERVED : 0,
						     .id = key });
}

/* Returns whether a peer may still hold a stale answer. */
static bool await_flushes(struct hmem_peer_domain *peers, uint64_t key, enum hmem_key_kind stale,
			  int64_t deadline)
{
	struct hmem_conn *next;
	bool waiting = false;

	for (struct hmem_conn *conn = hmem_conn_first(peers); conn; conn = next) {
		next = hmem_conn_next(conn);
		if (hmem_key_set_get(&conn->told_keys, key) == stale)
			flush(conn);
		if (conn->last_pong >= conn->flush_ping)
			continue;
		waiting = true;
		if (!hmem_time_left(deadline, 1))
			hmem_conn_fail(conn, FI_ETIMEDOUT, "it does not confirm a change of keys");
	}
	return waiting;
}

void hmem_keys_revoke(struct hmem_peer_domain *peers, uint64_t key, enum hmem_key_kind stale)
{
	const int64_t deadline = hmem_deadline(FLUSH_PATIENCE_MS);

	hmem_peers_lock(peers);
	while (await_flushes(peers, key, stale, deadline)) {
		hmem_peers_progress(peers);
		hmem_peers_unlock(peers);
		usleep(RETRY_US);
		hmem_peers_lock(peers);
	}
	hmem_peers_unlock(peers);
}

/* A provider's own key can happen to look marked, and peers then ask about it too. */
void hmem_peer_mr_note_key(struct hmem_peer_domain *peers, uint64_t key)
{
	if (peers->marks_keys && (key & HMEM_MARKED_KEY_MASK) != HMEM_MARKED_KEY_BITS)
		return;
	hmem_peers_notice_gpu(peers);
	hmem_peers_lock(peers);
	if (peers->noticed_gpu || peers->has_full_card || peers->marks_keys)
		hmem_peers_activate(peers);
	else
		hmem_card_add_key(peers, key);
	hmem_peers_unlock(peers);
	hmem_keys_revoke(peers, key, HMEM_KEY_SERVED);
}
