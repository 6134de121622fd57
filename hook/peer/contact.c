/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/contact.h"

#include <stdlib.h>

#include "data/cntr.h"
#include "data/cq.h"
#include "hmem/log.h"

enum {
	/* A cooperating process answers even while it computes. Some providers ignore a bad key. */
	PROBE_PATIENCE_MS = 30000
};

struct hmem_probe {
	struct fi_context2 context;
	struct hmem_tally *tally; /* of the counter that will count the read, if any */
	uint64_t endpoint;
	int64_t started;

	/* Guarded by the inbox lock. It is on the agent's list until it is done. */
	bool done;
	bool abandoned;
	int error;
	LIST_ENTRY(hmem_probe) link;

	size_t count;
	struct hmem_card cards[];
};

struct hmem_contact {
	fi_addr_t address;
	struct hmem_link *link;
	struct hmem_probe *probe;
	RB_ENTRY(hmem_contact) node;
};

static int compare_contacts(const struct hmem_contact *a, const struct hmem_contact *b)
{
	return hmem_compare(a->address, b->address);
}

HMEM_TREE(hmem_contact_tree, hmem_contact, node, compare_contacts)

static struct hmem_contact *find(struct hmem_member *member, fi_addr_t address)
{
	return RB_FIND(hmem_contact_tree, &member->contacts,
		       &(struct hmem_contact){ .address = address });
}

/* Needs the inbox lock. */
static void unlist(struct hmem_agent *agent, struct hmem_probe *probe)
{
	LIST_REMOVE(probe, link);
	agent->probe_count--;
	probe->done = true;
}

/* The provider may still write to one that is not done, so that goes with its completion. */
static void let_go(struct hmem_agent *agent, struct hmem_probe **probe)
{
	bool done;

	if (!*probe)
		return;
	hmem_lock(&agent->inbox_lock);
	done = (*probe)->done;
	(*probe)->abandoned = true;
	hmem_unlock(&agent->inbox_lock);
	if (done)
		free(*probe);
	*probe = NULL;
}

bool hmem_probe_complete(struct hmem_agent *agent, const struct hmem_held_entry *held)
{
	struct hmem_probe *probe;
	bool abandoned = false;

	if (!agent->probe_count)
		return false;
	hmem_lock(&agent->inbox_lock);
	LIST_FOREACH(probe, &agent->probes, link)
		if (held->entry.op_context == &probe->context)
			break;
	if (probe) {
		if (probe->tally)
			hmem_count(held->error ? &probe->tally->failed_parts : &probe->tally->parts,
				   1);
		probe->error = abs(held->error);
		abandoned = probe->abandoned;
		unlist(agent, probe);
	}
	hmem_unlock(&agent->inbox_lock);
	if (!probe)
		return false;
	if (abandoned)
		free(probe);
	return true;
}

void hmem_probes_free(struct hmem_agent *agent)
{
	struct hmem_probe *probe;
	struct hmem_probe *next;

	LIST_FOREACH_SAFE(probe, &agent->probes, link, next)
		free(probe);
}

static int identify(const struct hmem_member *member, fi_addr_t address, uint64_t *endpoint)
{
	char name[4 * FI_NAME_MAX] = "";
	size_t len = sizeof(name);

	if (!member->av || address == FI_ADDR_UNSPEC ||
	    fi_av_lookup(member->av, address, name, &len))
		return HMEM_REFUSE(FI_EINVAL,
				   "address %#llx is not in the endpoint's address vector",
				   (unsigned long long)address);
	*endpoint =
		hmem_card_endpoint(member->agent->addr_format, name, hmem_min(len, sizeof(name)));
	return 0;
}

static ssize_t read_cards(const struct hmem_member *member, fi_addr_t address,
			  struct hmem_probe *probe)
{
	const struct iovec iov = { probe->cards, probe->count * sizeof(probe->cards[0]) };
	const struct fi_rma_iov remote = { member->agent->virtual_addresses ?
						   HMEM_DIRECTORY_ADDRESS :
						   0,
					   iov.iov_len, HMEM_CARD_KEY };
	void *desc = NULL;
	const struct fi_msg_rma msg = { &iov, &desc, 1, address, &remote, 1, &probe->context, 0 };

	return fi_readmsg(member->ep->object.inner.ep, &msg, FI_COMPLETION);
}

static int start_probe(struct hmem_member *member, struct hmem_contact *contact)
{
	struct hmem_agent *agent = member->agent;
	struct hmem_cntr *cntr = member->ep->port->counters[HMEM_READ].cntr;
	const size_t count = agent->virtual_addresses ? HMEM_WIRE_CARDS : 1;
	struct hmem_probe *probe = calloc(1, sizeof(*probe) + count * sizeof(probe->cards[0]));
	int ret = probe ? 0 : -FI_ENOMEM;

	if (!ret && agent->virtual_addresses)
		ret = identify(member, contact->address, &probe->endpoint);
	if (ret) {
		free(probe);
		return ret;
	}
	probe->count = count;
	probe->tally = cntr ? &cntr->tally : NULL;
	probe->started = hmem_now_ms();
	hmem_lock(&agent->inbox_lock);
	LIST_INSERT_HEAD(&agent->probes, probe, link);
	agent->probe_count++;
	hmem_unlock(&agent->inbox_lock);

	ret = (int)read_cards(member, contact->address, probe);
	if (ret) {
		hmem_lock(&agent->inbox_lock);
		unlist(agent, probe);
		hmem_unlock(&agent->inbox_lock);
		free(probe);
		return ret;
	}
	contact->probe = probe;
	return 0;
}

static int refuse(const struct hmem_contact *contact, const char *why, const char *detail)
{
	return HMEM_REFUSE(
		FI_ECONNREFUSED,
		"peer %#llx does not cooperate: %s%s; check that it is running, with this "
		"release of hmem-hook and " HMEM_SETTING_PREFIX "PEER=1",
		(unsigned long long)contact->address, why, detail);
}

static int follow_probe(struct hmem_agent *agent, struct hmem_contact *contact)
{
	const struct hmem_probe *probe = contact->probe;
	struct hmem_name name;
	uint64_t far_agent;
	const char *fault;
	bool done;

	hmem_lock(&agent->inbox_lock);
	done = probe->done;
	hmem_unlock(&agent->inbox_lock);
	if (!done && hmem_now_ms() - probe->started < PROBE_PATIENCE_MS)
		return -FI_EAGAIN;
	if (!done || probe->error)
		return refuse(contact, "reading its card gave: ",
			      fi_strerror(done ? probe->error : FI_ETIMEDOUT));
	fault = hmem_card_find(probe->cards, probe->count, probe->endpoint, &far_agent, &name);
	return fault ? refuse(contact, fault, "") :
		       hmem_link_reach(agent, far_agent, &name, &contact->link);
}

/* A link that has failed is replaced: another process may have the address by now. */
static int reach(struct hmem_member *member, struct hmem_contact *contact)
{
	struct hmem_cq *cq = member->ep->port->sides[HMEM_TX].cq;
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
		let_go(member->agent, &contact->probe);
	return ret;
}

int hmem_contact_link(struct hmem_member *member, fi_addr_t address, struct hmem_link **link)
{
	struct hmem_contact *contact = find(member, address);
	int ret = 0;

	if (!contact) {
		contact = calloc(1, sizeof(*contact));
		if (!contact)
			return -FI_ENOMEM;
		contact->address = address;
		RB_INSERT(hmem_contact_tree, &member->contacts, contact);
	}
	if (!contact->link || contact->link->error)
		ret = reach(member, contact);
	if (ret)
		return ret;
	*link = contact->link;
	return *link && hmem_link_is_up(*link) ? 0 : -FI_EAGAIN;
}

static void destroy(struct hmem_member *member, struct hmem_contact *contact)
{
	let_go(member->agent, &contact->probe);
	RB_REMOVE(hmem_contact_tree, &member->contacts, contact);
	free(contact);
}

void hmem_contact_forget(struct hmem_member *member, fi_addr_t address)
{
	struct hmem_contact *contact = find(member, address);

	if (contact)
		destroy(member, contact);
}

void hmem_contacts_forget(struct hmem_member *member)
{
	while (!RB_EMPTY(&member->contacts))
		destroy(member, RB_ROOT(&member->contacts));
}
