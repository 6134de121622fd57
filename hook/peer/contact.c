/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/contact.h"

#include <stdlib.h>

#include "data/cq.h"
#include "hmem/log.h"
#include "peer/errand.h"

enum {
	/* A cooperating process answers even while it computes. Some providers ignore a bad key. */
	PROBE_PATIENCE_MS = 30000
};

struct hmem_probe {
	struct hmem_errand errand;
	uint64_t endpoint;
	int64_t started;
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

static void drop_probe(struct hmem_agent *agent, struct hmem_contact *contact)
{
	if (contact->probe)
		hmem_errand_let_go(agent, &contact->probe->errand);
	contact->probe = NULL;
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

static int start_probe(struct hmem_member *member, struct hmem_contact *contact)
{
	struct hmem_agent *agent = member->agent;
	const size_t count = agent->uses_directory ? HMEM_WIRE_CARDS : 1;
	struct hmem_probe *probe = calloc(1, sizeof(*probe) + count * sizeof(probe->cards[0]));
	int ret = probe ? 0 : -FI_ENOMEM;

	if (!ret && agent->uses_directory)
		ret = identify(member, contact->address, &probe->endpoint);
	if (ret) {
		free(probe);
		return ret;
	}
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

static int follow_probe(struct hmem_agent *agent, struct hmem_contact *contact)
{
	const struct hmem_probe *probe = contact->probe;
	struct hmem_name name;
	uint64_t far_agent;
	const char *fault;
	const bool done = hmem_errand_is_done(agent, &probe->errand);

	if (!done && hmem_now_ms() - probe->started < PROBE_PATIENCE_MS)
		return -FI_EAGAIN;
	if (!done || probe->errand.error)
		return refuse(contact, "reading its card gave: ",
			      fi_strerror(done ? probe->errand.error : FI_ETIMEDOUT));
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
		drop_probe(member->agent, contact);
	return ret;
}

static struct hmem_contact *add(struct hmem_member *member, fi_addr_t address)
{
	struct hmem_contact *contact = calloc(1, sizeof(*contact));

	if (contact) {
		contact->address = address;
		RB_INSERT(hmem_contact_tree, &member->contacts, contact);
	}
	return contact;
}

int hmem_contact_link(struct hmem_member *member, fi_addr_t address, struct hmem_link **link)
{
	struct hmem_contact *contact = find(member, address);
	int ret = 0;

	if (!contact && !(contact = add(member, address)))
		return -FI_ENOMEM;
	if (!contact->link || contact->link->error)
		ret = reach(member, contact);
	*link = contact->link; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
	if (ret)
		return ret;
	return *link && hmem_link_is_up(*link) ? 0 : -FI_EAGAIN;
}

static void destroy(struct hmem_member *member, struct hmem_contact *contact)
{
	drop_probe(member->agent, contact);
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
	struct hmem_contact *contact;
	struct hmem_contact *next;

	RB_FOREACH_SAFE(contact, hmem_contact_tree, &member->contacts, next)
		destroy(member, contact);
}
