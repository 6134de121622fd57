/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/errand.h"

#include <stdlib.h>

#include "xfer/cntr.h"

static int compare_errands(const struct hmem_errand *a, const struct hmem_errand *b)
{
	return hmem_compare((uintptr_t)a, (uintptr_t)b);
}

HMEM_TREE(hmem_errand_tree, hmem_errand, node, compare_errands)

void hmem_errand_begin(struct hmem_peer_ep *member, enum hmem_kind kind, struct hmem_errand *errand)
{
	struct hmem_cntr *cntr = member->ep->core->counters[kind].cntr;
	struct hmem_peer_domain *agent = member->agent;

	errand->tally = cntr ? &cntr->adjust : NULL;
	hmem_lock(&agent->inbox_lock);
	RB_INSERT(hmem_errand_tree, &agent->errands, errand);
	agent->errand_count++;
	hmem_unlock(&agent->inbox_lock);
}

/* These two need the inbox lock. */
static void unlist(struct hmem_peer_domain *agent, struct hmem_errand *errand)
{
	RB_REMOVE(hmem_errand_tree, &agent->errands, errand);
	agent->errand_count--;
	errand->done = true;
}

/* Returns what the caller is to free once it has dropped the lock, or NULL. */
static struct hmem_errand *dispose(struct hmem_peer_domain *agent, struct hmem_errand *errand)
{
	if (!errand->done || !errand->unwatched)
		return NULL;
	if (!errand->link || !errand->error)
		return errand;
	SLIST_INSERT_HEAD(&agent->lost_tickets, errand, lost_link);
	agent->hot = true;
	return NULL;
}

void hmem_errand_abort(struct hmem_peer_domain *agent, struct hmem_errand *errand)
{
	hmem_lock(&agent->inbox_lock);
	unlist(agent, errand);
	hmem_unlock(&agent->inbox_lock);
	free(errand);
}

bool hmem_errand_is_done(struct hmem_peer_domain *agent, const struct hmem_errand *errand)
{
	bool done;

	hmem_lock(&agent->inbox_lock);
	done = errand->done;
	hmem_unlock(&agent->inbox_lock);
	return done;
}

void hmem_errand_let_go(struct hmem_peer_domain *agent, struct hmem_errand *errand)
{
	hmem_lock(&agent->inbox_lock);
	errand->unwatched = true;
	errand = dispose(agent, errand);
	hmem_unlock(&agent->inbox_lock);
	free(errand);
}

struct hmem_errand *hmem_errand_take_lost(struct hmem_peer_domain *agent)
{
	struct hmem_errand *errand;

	hmem_lock(&agent->inbox_lock);
	errand = SLIST_FIRST(&agent->lost_tickets);
	if (errand)
		SLIST_REMOVE_HEAD(&agent->lost_tickets, lost_link);
	hmem_unlock(&agent->inbox_lock);
	return errand;
}

static void hide_count(struct hmem_cntr_adjust *tally, int error)
{
	if (error) {
		tally->hidden_errors++;
		return;
	}
	tally->hidden++;
	tally->finished++;
}

bool hmem_errand_complete(struct hmem_peer_domain *agent, const struct hmem_comp *held)
{
	struct hmem_errand *spent = NULL;
	struct hmem_errand *errand;

	if (!agent->errand_count)
		return false;
	hmem_lock(&agent->inbox_lock);

	/* Only addresses are compared, so a context of the application's is not dereferenced. */
	errand = RB_FIND(hmem_errand_tree, &agent->errands, held->entry.op_context);
	if (errand) {
		errand->error = abs(held->error);
		if (errand->tally)
			hide_count(errand->tally, errand->error);
		unlist(agent, errand);
		spent = dispose(agent, errand);
	}
	hmem_unlock(&agent->inbox_lock);
	free(spent);
	return errand != NULL;
}

void hmem_errands_free(struct hmem_peer_domain *agent)
{
	struct hmem_errand *errand;

	while ((errand = RB_ROOT(&agent->errands)))
		hmem_errand_abort(agent, errand);
	while ((errand = hmem_errand_take_lost(agent)))
		free(errand);
}
