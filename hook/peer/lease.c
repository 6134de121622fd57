/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/lease.h"

#include <stdlib.h>

#include "peer/parcel.h"

enum {
	USUAL_LEASE_MS = 100,
	/* How long after its end a lease is kept, for one that was used and one that was not. */
	KEPT_USED_MS = 1000,
	KEPT_UNUSED_MS = 60000
};

struct hmem_key_lease {
	uint64_t key;
	unsigned flags;
	int64_t until;
	int64_t length;
	int64_t asked_at; /* 0 unless we await the answer */
	bool used;
	RB_ENTRY(hmem_key_lease) node;
};

static int compare_leases(const struct hmem_key_lease *a, const struct hmem_key_lease *b)
{
	return hmem_compare(a->key, b->key);
}

HMEM_TREE(hmem_lease_tree, hmem_key_lease, node, compare_leases)

static struct hmem_key_lease *find(struct hmem_link *link, uint64_t key)
{
	return RB_FIND(hmem_lease_tree, &link->leases, &(struct hmem_key_lease){ .key = key });
}

/* One that ran out before the application tried again was too short for this link or program. */
static void ask(struct hmem_link *link, struct hmem_key_lease *lease, int64_t now)
{
	if (lease->used || !lease->length)
		lease->length = USUAL_LEASE_MS;
	else
		lease->length =
			(int64_t)hmem_min((size_t)(2 * (now - lease->until + lease->length)),
					  HMEM_WIRE_MOST_LEASE_MS);
	lease->used = now < lease->until;
	lease->asked_at = now;
	link->questions++;
	hmem_say(link, &(struct hmem_message){ .verb = HMEM_SAY_ASK,
					       .id = lease->key,
					       .lease_ms = (uint64_t)lease->length });
}

int hmem_lease_check(struct hmem_link *link, uint64_t key, unsigned *flags)
{
	struct hmem_key_lease *lease = find(link, key);
	const int64_t now = hmem_now_ms();

	if (!lease) {
		lease = calloc(1, sizeof(*lease));
		if (!lease)
			return -FI_ENOMEM;
		lease->key = key;
		RB_INSERT(hmem_lease_tree, &link->leases, lease);
	}
	lease->used |= now < lease->until;

	/* Early, so that steady traffic never waits. */
	if (!lease->asked_at && now >= lease->until - USUAL_LEASE_MS / 2)
		ask(link, lease, now);
	*flags = lease->flags;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the tree has it */
	return now < lease->until ? 0 : -FI_EAGAIN;
}

/* Our time runs from the question, and the target's from the answer, so ours is up first. */
void hmem_lease_on_tell(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_key_lease *lease = find(link, message->id);

	if (!lease || !lease->asked_at) {
		hmem_link_accuse(link, "it answers a question that was not asked");
		return;
	}
	lease->flags = message->flags;
	lease->until = lease->asked_at + lease->length;
	lease->asked_at = 0;

	link->questions--;
}

void hmem_leases_sweep(struct hmem_link *link, int64_t now)
{
	struct hmem_key_lease *lease;
	struct hmem_key_lease *next;

	RB_FOREACH_SAFE(lease, hmem_lease_tree, &link->leases, next) {
		if (!link->error &&
		    (lease->asked_at ||
		     now - lease->until < (lease->used ? KEPT_USED_MS : KEPT_UNUSED_MS)))
			continue;
		RB_REMOVE(hmem_lease_tree, &link->leases, lease);
		free(lease);
	}
}

/* Keys that share a bucket only wait for each other. */
static int64_t *leased_until(struct hmem_peer_domain *agent, uint64_t key, bool served)
{
	return &agent->leased_until[(key * 0x9e3779b97f4a7c15ULL >> 32) % HMEM_LEASE_BUCKETS]
				   [served];
}

void hmem_lease_grant(struct hmem_link *link, const struct hmem_message *ask, bool served)
{
	int64_t *latest = leased_until(link->agent, ask->id, served);
	/* With a margin for rounding, and for clocks that run at different rates. */
	const int64_t until = hmem_now_ms() + (int64_t)(ask->lease_ms + ask->lease_ms / 16) + 2;

	if (until > *latest)
		*latest = until;
	hmem_say(link, &(struct hmem_message){
			       .verb = HMEM_SAY_TELL,
			       .flags = (served ? HMEM_WIRE_SERVED : 0) |
					(link->agent->counts_writes ? HMEM_WIRE_COUNTS_WRITES : 0),
			       .id = ask->id });
}

void hmem_leases_outwait(struct hmem_peer_domain *agent, uint64_t key, bool served)
{
	int64_t until;

	hmem_agent_enter(agent);
	until = *leased_until(agent, key, !served);
	hmem_agent_leave(agent);
	while (hmem_now_ms() < until)
		usleep(1000);
}
