/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/contact.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "peer/errand.h"
#include "peer/lease.h"
#include "xfer/cq.h"

enum {
	/* A cooperating process answers even while it computes, unless it has been stopped. */
	PROBE_PATIENCE_MS = 30000,
	/* tcp reads no further behind unexpected messages, whose receives may wait for our send. */
	MESSAGE_PATIENCE_MS = 2000,
	/* After this, another process may have the address, and could not redeem our ticket. */
	LONGEST_TRUSTED_SILENCE_MS = 1000
};

struct hmem_probe {
	struct hmem_errand errand;
	int64_t started;
	bool warned;
	size_t count;
	struct hmem_card cards[];
};

struct hmem_contact {
	fi_addr_t address;
	uint64_t endpoint; /* 0 if unknown */
	struct hmem_link *link;
	unsigned moves; /* the link's, when the card was read */
	struct hmem_probe *probe;
	int64_t waiting_since; /* 0 unless a message is waiting for it */
	RB_ENTRY(hmem_contact) node;
};

static int compare_contacts(const struct hmem_contact *a, const struct hmem_contact *b)
{
	return hmem_compare(a->address, b->address);
}

HMEM_TREE(hmem_contact_tree, hmem_contact, node, compare_contacts)

static struct hmem_contact *find(struct hmem_peer_ep *member, fi_addr_t address)
{
	return RB_FIND(hmem_contact_tree, &member->contacts,
		       &(struct hmem_contact){ .address = address });
}

static void drop_probe(struct hmem_peer_domain *agent, struct hmem_contact *contact)
{
	if (contact->probe)
		hmem_errand_let_go(agent, &contact->probe->errand);
	contact->probe = NULL;
}

static uint64_t identify(const struct hmem_peer_ep *member, fi_addr_t address)
{
	char name[4 * FI_NAME_MAX] = "";
	size_t len = sizeof(name);

	if (!member->av || address == FI_ADDR_UNSPEC ||
	    fi_av_lookup(member->av, address, name, &len))
		return 0;
	return hmem_card_endpoint(member->agent->addr_format, name, hmem_min(len, sizeof(name)));
}

static ssize_t read_cards(const struct hmem_peer_ep *member, fi_addr_t address,
			  struct hmem_probe *probe)
{
	const struct iovec iov = { probe->cards, probe->count * sizeof(probe->cards[0]) };
	const struct fi_rma_iov remote = { member->agent->virtual_addresses ?
						   HMEM_DIRECTORY_ADDRESS :
						   0,
					   iov.iov_len, HMEM_CARD_KEY };
	void *desc = NULL;
	const struct fi_msg_rma msg = { &iov, &desc, 1, address, &remote, 1, &probe->errand, 0 };

	return fi_readmsg(member->ep->object.inner.ep, &msg, FI_COMPLETION);
}

static int refuse(const struct hmem_contact *contact, const char *why, const char *detail)
{
	return HMEM_REFUSE(
		FI_ECONNREFUSED,
		"peer %#llx does not cooperate: %s%s; check that it is running, with this "
		"release of hmem-hook and " HMEM_SETTING_PREFIX "PEER=1",
		(unsigned long long)contact->address, why, detail);
}

static int start_probe(struct hmem_peer_ep *member, struct hmem_contact *contact)
{
	struct hmem_peer_domain *agent = member->agent;
	const size_t count = agent->uses_directory ? HMEM_WIRE_CARDS : 1;
	struct hmem_probe *probe;
	int ret;

	contact->endpoint = identify(member, contact->address);
	if (!contact->endpoint && agent->uses_directory)
		return HMEM_REFUSE(FI_EINVAL,
				   "address %#llx is not in the endpoint's address vector",
				   (unsigned long long)contact->address);
	probe = calloc(1, sizeof(*probe) + count * sizeof(probe->cards[0]));
	if (!probe)
		return -FI_ENOMEM;
	probe->count = count;
	probe->started = hmem_now_ms();
	hmem_errand_begin(member, HMEM_READ, &probe->errand);
	ret = (int)read_cards(member, contact->address, probe);
	if (ret)
		hmem_errand_abort(agent, &probe->errand);
	else
		contact->probe = probe;
	if (!ret || ret == -FI_EAGAIN || ret == -FI_ENOMEM)
		return ret;
	return refuse(contact, "reading its card gave: ", fi_strerror(-ret));
}

/* Where the provider would report a refusal, silence only means that the peer is held up. */
static int await_probe(const struct hmem_peer_domain *agent, const struct hmem_contact *contact)
{
	struct hmem_probe *probe = contact->probe;

	if (hmem_now_ms() - probe->started < PROBE_PATIENCE_MS)
		return -FI_EAGAIN;
	if (hmem_has_quirk(agent->domain->quirks, HMEM_QUIRK_HIDES_RMA_ERRORS))
		return refuse(contact, "reading its card gave: ", fi_strerror(FI_ETIMEDOUT));
	if (!probe->warned)
		HMEM_WARN("still waiting to meet peer %#llx: it is stopped, or unexpected messages "
			  "block the connection; post their receives before the first RMA",
			  (unsigned long long)contact->address);
	probe->warned = true;
	return -FI_EAGAIN;
}

static int follow_probe(struct hmem_peer_domain *agent, struct hmem_contact *contact)
{
	const struct hmem_probe *probe = contact->probe;
	struct hmem_name name;
	uint64_t far_agent;
	const char *fault;
	int ret;

	if (!hmem_errand_is_done(agent, &probe->errand))
		return await_probe(agent, contact);
	if (probe->errand.error)
		return refuse(contact, "reading its card gave: ", fi_strerror(probe->errand.error));
	fault = hmem_card_find(probe->cards, probe->count,
			       agent->uses_directory ? contact->endpoint : 0, &far_agent, &name);
	ret = fault ? refuse(contact, fault, "") :
		      hmem_link_reach(agent, far_agent, &name, &contact->link);
	if (contact->link)
		contact->moves = contact->link->moves;
	return ret;
}

/* Also when its link has failed or moved: another process may have the address by now. */
static int reach(struct hmem_peer_ep *member, struct hmem_contact *contact)
{
	struct hmem_cq *cq = member->ep->core->dirs[HMEM_TX].cq;
	const bool never_answered = contact->link && !contact->link->far_secret;
	int ret;

	contact->link = NULL;
	if (never_answered)
		return refuse(contact, "its hook does not answer", "");
	ret = contact->probe ? 0 : start_probe(member, contact);
	hmem_cq_try_drain(cq);
	if (ret)
		return ret;
	ret = follow_probe(member->agent, contact);
	if (ret != -FI_EAGAIN)
		drop_probe(member->agent, contact);
	return ret;
}

static struct hmem_contact *add(struct hmem_peer_ep *member, fi_addr_t address)
{
	struct hmem_contact *contact = calloc(1, sizeof(*contact));

	if (contact) {
		contact->address = address;
		RB_INSERT(hmem_contact_tree, &member->contacts, contact);
	}
	return contact;
}

int hmem_contact_link(struct hmem_peer_ep *member, fi_addr_t address, struct hmem_link **link)
{
	struct hmem_contact *contact = find(member, address);
	int ret = 0;

	if (!contact && !(contact = add(member, address)))
		return -FI_ENOMEM;
	if (!contact->link || contact->link->error || contact->link->moves != contact->moves)
		ret = reach(member, contact);
	*link = contact->link; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
	if (ret)
		return ret;
	return *link && hmem_link_is_up(*link) ? 0 : -FI_EAGAIN;
}

int hmem_contact_link_soon(struct hmem_peer_ep *member, fi_addr_t address, struct hmem_link **link,
			   uint64_t *endpoint)
{
	int ret = hmem_contact_link(member, address, link);
	struct hmem_contact *contact = find(member, address);
	const int64_t now = hmem_now_ms();
	unsigned flags;

	if (!contact)
		return ret;
	*endpoint = contact->endpoint;

	/* Any question will do. */
	if (!ret && now - (*link)->heard_at > LONGEST_TRUSTED_SILENCE_MS)
		ret = hmem_lease_check(*link, HMEM_CARD_KEY, &flags);
	if (ret != -FI_EAGAIN) {
		contact->waiting_since = 0;
		return ret;
	}
	if (!contact->waiting_since || (*link && (*link)->heard_at > contact->waiting_since))
		contact->waiting_since = now;
	return now - contact->waiting_since > MESSAGE_PATIENCE_MS ? HMEM_OVERDUE : ret;
}

static void destroy(struct hmem_peer_ep *member, struct hmem_contact *contact)
{
	drop_probe(member->agent, contact);
	RB_REMOVE(hmem_contact_tree, &member->contacts, contact);
	free(contact);
}

void hmem_contact_forget(struct hmem_peer_ep *member, fi_addr_t address)
{
	struct hmem_contact *contact = find(member, address);

	if (contact)
		destroy(member, contact);
}

void hmem_contacts_forget(struct hmem_peer_ep *member)
{
	struct hmem_contact *contact;
	struct hmem_contact *next;

	RB_FOREACH_SAFE(contact, hmem_contact_tree, &member->contacts, next)
		destroy(member, contact);
}
