/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/contact.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "hmem/log.h"
#include "peer/card.h"
#include "peer/name.h"
#include "peer/peer.h"
#include "peer/probe.h"

/* docs/protocol.md explains these limits. */
enum {
	MESSAGE_PATIENCE_MS = 2000,
	CARD_PATIENCE_MS = 3000,
	CARD_PATIENCE_WITH_GPU_MS = 10000,
	LONGEST_TRUSTED_SILENCE_MS = 1000
};

enum {
	/* While the application makes no call the hook may do nothing, so that time hardly counts.
	 */
	LONGEST_COUNTED_PAUSE_MS = 250,
	/* A peer that had no use for a connection is asked again, less and less often. */
	SHORTEST_REST_MS = 4,
	LOOKS_WITHOUT_REST = 3,
	DOUBLINGS_AFTER_NO_HELLO = 8,
	MOST_DOUBLINGS = 14
};

/* For how long calls have been refused while the peer is silent. It starts zeroed. */
struct wait {
	int64_t total_ms;
	int64_t last_call;
};

/* What the latest look at a peer's card has shown. */
enum standing {
	UNKNOWN,
	NO_CARD,
	NO_GPU,
	HAS_CONN
};

struct hmem_contact {
	fi_addr_t address;
	uint64_t name_hash;
	enum standing standing;
	int64_t looked_at;
	unsigned fruitless_looks; /* This many in a row have not led to a connection. */
	unsigned failed_hellos;
	struct wait message_wait;
	struct wait card_wait;
	uint64_t secret;     /* This is the connection's. */
	unsigned closed_eps; /* This is its count at the time when the card was read. */

	struct hmem_probe *probe;
	bool has_probed_key; /* A card can vouch only for a key that was known before it was read.
			      */
	uint64_t probed_key;
	struct hmem_key_set host_keys; /* These are of a peer with no connection. */
	bool knew_gpu;		       /* This process used a GPU when they were learnt. */
	unsigned errors_read;	       /* This was the domain's count at the latest look. */
	RB_ENTRY(hmem_contact) node;
};

static int compare_contacts(const struct hmem_contact *a, const struct hmem_contact *b)
{
	return hmem_compare(a->address & HMEM_ADDRESS_BITS, b->address & HMEM_ADDRESS_BITS);
}

HMEM_TREE(hmem_contact_tree, hmem_contact, node, compare_contacts)

static struct hmem_contact *find(struct hmem_peer_ep *endpoint, fi_addr_t address)
{
	struct hmem_contact key;

	key.address = address;
	return RB_FIND(hmem_contact_tree, &endpoint->contacts, &key);
}

static struct hmem_contact *find_or_add(struct hmem_peer_ep *endpoint, fi_addr_t address)
{
	struct hmem_contact *contact = find(endpoint, address);

	if (!contact && (contact = calloc(1, sizeof(*contact)))) {
		contact->address = address;
		RB_INSERT(hmem_contact_tree, &endpoint->contacts, contact);
	}
	return contact;
}

static void settle(struct hmem_contact *contact, enum standing standing)
{
	if (standing == NO_CARD && contact->standing != NO_CARD)
		HMEM_INFO("peer %#llx does not cooperate: it lacks " HMEM_SETTING_PREFIX
			  "PEER=1 or this release of hmem-hook, or its name has no suffix",
			  (unsigned long long)contact->address);
	contact->fruitless_looks += standing == NO_CARD || standing == NO_GPU;
	contact->card_wait = (struct wait){ 0 };
	contact->standing = standing;
}

static void add_host_key(struct hmem_contact *contact, uint64_t key)
{
	if (contact->host_keys.count >= HMEM_MOST_KEYS)
		hmem_key_set_clear(&contact->host_keys);
	hmem_key_set_put(&contact->host_keys, key, HMEM_KEY_HOST);
}

static int connect_to(struct hmem_peer_domain *peers, struct hmem_contact *contact,
		      const struct hmem_who *who)
{
	struct hmem_conn *conn;
	const int ret = hmem_conn_get(peers, who, &conn);

	if (ret)
		return ret;
	settle(contact, HAS_CONN);
	contact->secret = conn->secret;
	contact->closed_eps = conn->closed_eps;
	hmem_key_set_clear(&contact->host_keys);
	return 0;
}

static int use_card(struct hmem_peer_domain *peers, struct hmem_contact *contact,
		    const struct hmem_card *card)
{
	struct hmem_who who;
	const enum hmem_card_kind kind = hmem_card_decode(card, &who);

	if (kind == HMEM_CARD_GPU)
		return connect_to(peers, contact, &who);
	settle(contact, kind == HMEM_CARD_NO_GPU ? NO_GPU : NO_CARD);
	if (kind != HMEM_CARD_NO_GPU)
		return 0;
	for (size_t i = 0; i < hmem_min(le64toh(card->key_count), HMEM_CARD_KEYS); i++)
		add_host_key(contact, le64toh(card->keys[i]));
	if (contact->has_probed_key)
		add_host_key(contact, contact->probed_key);
	return 0;
}

static int follow_probe(struct hmem_peer_domain *peers, struct hmem_contact *contact)
{
	struct hmem_card card;
	int ret = hmem_probe_poll(contact->probe, &card);

	if (ret == -FI_EAGAIN)
		return ret;
	if (!ret)
		ret = use_card(peers, contact, &card);
	hmem_probe_release(contact->probe);
	contact->probe = NULL;
	return ret;
}

/* A name that is too long for a control endpoint is left empty. */
static bool look_up_name(const struct hmem_peer_ep *endpoint, struct hmem_contact *contact,
			 struct hmem_name *name)
{
	const struct hmem_peer_domain *peers = endpoint->peers;
	struct fid_av *av = hmem_peer_ep_av(endpoint);
	char bytes[4 * FI_NAME_MAX] = "";
	size_t len = sizeof(bytes);

	if (!av || contact->address == FI_ADDR_UNSPEC ||
	    fi_av_lookup(av, contact->address, bytes, &len))
		return false;
	len = hmem_peer_plain_name_len(peers, bytes, hmem_min(len, sizeof(bytes)));
	contact->name_hash = hmem_name_hash(peers->addr_format, bytes, len);
	*name = (struct hmem_name){ .len = len < sizeof(name->bytes) ? len : 0 };
	memcpy(name->bytes, bytes, name->len);
	return true;
}

/* Starts a probe, unless the suffix says enough or there is nothing to read. */
static int look_afar(struct hmem_peer_ep *endpoint, struct hmem_contact *contact,
		     const struct hmem_name *name)
{
	struct hmem_peer_domain *peers = endpoint->peers;
	const bool by_address = peers->domain->mr_mode & FI_MR_VIRT_ADDR;
	struct hmem_name_suffix suffix;
	struct hmem_who who;

	if (peers->discovery == HMEM_BY_READ)
		return hmem_probe_start(peers, name, 0, &contact->probe);
	if (!hmem_name_find_suffix(peers, hmem_peer_ep_av(endpoint), contact->address, &suffix) ||
	    !hmem_suffix_decode(name->bytes, name->len, &suffix, &who))
		return -FI_EADDRNOTAVAIL;
	if (peers->marks_keys || !contact->has_probed_key)
		return connect_to(peers, contact, &who);
	return hmem_probe_start(peers, &who.name, by_address ? le64toh(suffix.card_addr) : 0,
				&contact->probe);
}

/* Looks at the peer's card, on behalf of `key` unless that is NULL. It may give -FI_EAGAIN. */
static int look(struct hmem_peer_ep *endpoint, struct hmem_contact *contact, const uint64_t *key)
{
	struct hmem_card card = { 0 };
	struct hmem_name name;
	int ret = -FI_EADDRNOTAVAIL;

	if (contact->probe)
		return follow_probe(endpoint->peers, contact);
	contact->looked_at = hmem_coarse_ms();
	contact->errors_read = endpoint->peers->domain->errors_read;
	contact->has_probed_key = key != NULL;
	contact->probed_key = key ? *key : 0;
	if (!look_up_name(endpoint, contact, &name))
		return use_card(endpoint->peers, contact, &card);
	if (endpoint->peers->discovery != HMEM_BY_FILE)
		ret = look_afar(endpoint, contact, &name);
	else if (!hmem_card_read_file(contact->name_hash, &card))
		card = (struct hmem_card){ .stamp = htole64(HMEM_WIRE_STAMP) };
	if (ret == -FI_EADDRNOTAVAIL || ret == -FI_EINVAL)
		return use_card(endpoint->peers, contact, &card);
	return ret || !contact->probe ? ret : follow_probe(endpoint->peers, contact);
}

/* A peer on shm can replace its control endpoint, and a HELLO to the old one is then lost. */
static bool is_superseded(const struct hmem_peer_domain *peers, const struct hmem_contact *contact,
			  const struct hmem_conn *conn)
{
	struct hmem_card card;
	struct hmem_who who;

	return peers->discovery == HMEM_BY_FILE && !conn->far_secret &&
	       (!hmem_card_read_file(contact->name_hash, &card) ||
		hmem_card_decode(&card, &who) != HMEM_CARD_GPU || who.id != conn->far.id);
}

/* Returns NULL if there is none, or if another process may have the address by now. */
static struct hmem_conn *conn_of(struct hmem_peer_domain *peers, struct hmem_contact *contact)
{
	struct hmem_conn *conn;
	bool is_deaf;

	if (contact->standing != HAS_CONN)
		return NULL;
	conn = hmem_conn_find(peers, contact->secret);
	if (conn && !conn->error && is_superseded(peers, contact, conn)) {
		hmem_conn_drop(conn);
		conn = NULL;
	}
	if (conn && conn->far_secret)
		contact->fruitless_looks = contact->failed_hellos = 0;
	if (conn && !conn->error && conn->closed_eps == contact->closed_eps)
		return conn;
	/* One failed send proves nothing, and without a connection the peer's served keys fail. */
	is_deaf = conn && !conn->far_secret &&
		  (conn->error == FI_ETIMEDOUT || ++contact->failed_hellos > 1);
	if (is_deaf)
		contact->fruitless_looks += DOUBLINGS_AFTER_NO_HELLO;
	contact->looked_at = hmem_coarse_ms();
	settle(contact, is_deaf ? NO_CARD : UNKNOWN);
	return NULL;
}

static bool is_resting(const struct hmem_contact *contact)
{
	return !contact->probe && contact->fruitless_looks > LOOKS_WITHOUT_REST &&
	       hmem_coarse_ms() - contact->looked_at <
		       SHORTEST_REST_MS << hmem_min(contact->fruitless_looks, MOST_DOUBLINGS);
}

/* Once the patience has run out, later calls do not wait either, until the peer has answered. */
static int wait_at_most(struct wait *wait, int64_t patience)
{
	const int64_t now = hmem_now_ms();

	if (wait->last_call)
		wait->total_ms += (int64_t)hmem_min((size_t)(now - wait->last_call),
						    LONGEST_COUNTED_PAUSE_MS);
	wait->last_call = now;
	return wait->total_ms > patience ? HMEM_NOT_FOR_PEERS : -FI_EAGAIN;
}

/* These two return 0 if the peer's hook must be asked about the key. */
static int route_by_file(struct hmem_peer_ep *endpoint, struct hmem_contact *contact)
{
	int ret = 0;

	if (contact->standing == NO_CARD ?
		    !is_resting(contact) :
		    contact->standing == UNKNOWN ||
			    hmem_coarse_ms() - contact->looked_at >= HMEM_NO_FILE_MS)
		ret = look(endpoint, contact, NULL);
	return ret || contact->standing == HAS_CONN ? ret : HMEM_NOT_FOR_PEERS;
}

static int route_by_card(struct hmem_peer_ep *endpoint, struct hmem_contact *contact, uint64_t key)
{
	const struct hmem_peer_domain *peers = endpoint->peers;
	bool is_decided;
	int ret;

	/* The processes of a job tend to begin using their GPUs together, and may then reuse keys.
	 */
	if (contact->knew_gpu != peers->has_full_card)
		hmem_key_set_clear(&contact->host_keys);
	contact->knew_gpu = peers->has_full_card;

	/* What has been decided may have been wrong, so it is checked now and then without waiting.
	 */
	is_decided = contact->standing == NO_CARD || hmem_key_set_get(&contact->host_keys, key);
	if (is_decided && !contact->probe &&
	    ((contact->standing != NO_CARD && contact->errors_read == peers->domain->errors_read) ||
	     is_resting(contact)))
		return HMEM_NOT_FOR_PEERS;
	ret = look(endpoint, contact, &key);
	if (contact->standing == HAS_CONN)
		return 0;
	if (is_decided || contact->standing == NO_CARD ||
	    hmem_key_set_get(&contact->host_keys, key))
		return HMEM_NOT_FOR_PEERS;
	if (ret && ret != -FI_EAGAIN)
		return ret;
	return wait_at_most(&contact->card_wait,
			    peers->has_full_card ? CARD_PATIENCE_WITH_GPU_MS : CARD_PATIENCE_MS);
}

int hmem_contact_route_key(struct hmem_peer_ep *endpoint, fi_addr_t address, uint64_t key,
			   struct hmem_conn **conn)
{
	struct hmem_contact *contact = find_or_add(endpoint, address);
	enum hmem_key_kind kind;

	if (!contact)
		return -FI_ENOMEM;
	*conn = conn_of(endpoint->peers, contact);
	if (!*conn) {
		const int ret = endpoint->peers->discovery == HMEM_BY_FILE ?
					route_by_file(endpoint, contact) :
					route_by_card(endpoint, contact, key);

		if (ret)
			return ret;
		*conn = conn_of(endpoint->peers, contact);
	}
	if (!*conn || !hmem_conn_is_up(*conn))
		return -FI_EAGAIN;
	kind = hmem_keys_query(*conn, key);
	return kind == HMEM_KEY_SERVED ? 0 :
	       kind == HMEM_KEY_HOST   ? HMEM_NOT_FOR_PEERS :
					 -FI_EAGAIN;
}

static bool is_surely_there(struct hmem_conn *conn)
{
	if (hmem_now_ms() - conn->heard_at <= LONGEST_TRUSTED_SILENCE_MS ||
	    hmem_neighbour_vital_sign(conn->neighbour) == HMEM_SIGN_ALIVE)
		return true;
	if (conn->last_pong == conn->last_ping)
		hmem_conn_ping(conn);
	return false;
}

int hmem_contact_route_message(struct hmem_peer_ep *endpoint, fi_addr_t address,
			       struct hmem_conn **conn, uint64_t *name_hash)
{
	struct hmem_peer_domain *peers = endpoint->peers;
	struct hmem_contact *contact = find_or_add(endpoint, address);

	if (!contact)
		return -FI_ENOMEM;
	*conn = conn_of(peers, contact);
	if (!*conn && (!is_resting(contact) ||
		       (peers->discovery == HMEM_BY_FILE && contact->standing == NO_GPU))) {
		const int ret = look(endpoint, contact, NULL);

		/* Only the first look is waited for. A message can always be staged instead. */
		if (ret == -FI_EAGAIN && contact->standing == UNKNOWN)
			return wait_at_most(&contact->message_wait, MESSAGE_PATIENCE_MS);
		*conn = conn_of(peers, contact);
	}
	if (*conn && (!hmem_conn_is_up(*conn) || !is_surely_there(*conn)))
		return wait_at_most(&contact->message_wait, MESSAGE_PATIENCE_MS);
	if (*conn)
		contact->message_wait = (struct wait){ 0 };
	*name_hash = contact->name_hash;
	return *conn ? 0 : HMEM_NOT_FOR_PEERS;
}

void hmem_contact_forget(struct hmem_peer_ep *endpoint, fi_addr_t address)
{
	const bool all = address == FI_ADDR_UNSPEC;
	struct hmem_contact *next =
		all ? RB_MIN(hmem_contact_tree, &endpoint->contacts) : find(endpoint, address);

	for (struct hmem_contact *contact = next; contact; contact = next) {
		next = all ? RB_NEXT(hmem_contact_tree, &endpoint->contacts, contact) : NULL;
		RB_REMOVE(hmem_contact_tree, &endpoint->contacts, contact);
		hmem_probe_release(contact->probe);
		hmem_key_set_clear(&contact->host_keys);
		free(contact);
	}
}
