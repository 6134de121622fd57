/* SPDX-License-Identifier: BSD-2-Clause */
#include "offers.h"

#include <stdbool.h>
#include <string.h>

#include "hmem/compat.h"

static struct fi_info *ask(const struct hmem_query *query, const struct hmem_variable *variables,
			   void (*change)(struct fi_info *hints))
{
	struct fi_info *hints = query->libfabric.dupinfo(query->hints);
	struct fi_info *offers = NULL;

	if (!hints)
		return NULL;
	change(hints);
	hmem_variables_restore(variables);
	if (query->libfabric.getinfo(query->version, query->node, query->service, query->flags,
				     hints, &offers))
		offers = NULL;
	query->libfabric.freeinfo(hints);
	return offers;
}

static void accept_mr_hmem(struct fi_info *hints)
{
	hints->domain_attr->mr_mode |= FI_MR_HMEM;
}

static void accept_mr_allocated(struct fi_info *hints)
{
	hints->domain_attr->mr_mode |= FI_MR_HMEM | FI_MR_ALLOCATED;
}

static void drop_hmem(struct fi_info *hints)
{
	hints->caps &= ~FI_HMEM;
	if (hints->tx_attr)
		hints->tx_attr->caps &= ~FI_HMEM;
	if (hints->rx_attr)
		hints->rx_attr->caps &= ~FI_HMEM;
	if (hints->domain_attr)
		hints->domain_attr->mr_mode &= ~FI_MR_HMEM;
}

/* The old MR modes are values and not bits, so nothing can be added to them. */
static bool could_add_mode(const struct fi_info *hints, int mode)
{
	return hints->domain_attr &&
	       !(hints->domain_attr->mr_mode & (mode | HMEM_FI_MR_BASIC | HMEM_FI_MR_SCALABLE));
}

/* The hook takes FI_MR_HMEM as the mark of a provider's own offer, so ours never show it. */
static struct fi_info *promise_hmem(struct fi_info *offers)
{
	for (struct fi_info *offer = offers; offer; offer = offer->next) {
		offer->caps |= FI_HMEM;
		offer->tx_attr->caps |= FI_HMEM;
		offer->rx_attr->caps |= FI_HMEM;
		offer->domain_attr->mr_mode &= ~FI_MR_HMEM;
	}
	return offers;
}

static bool same_name(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

static bool is_listed(const struct fi_info *list, const struct fi_info *offer)
{
	for (; list; list = list->next)
		if (list->ep_attr->type == offer->ep_attr->type &&
		    same_name(list->fabric_attr->prov_name, offer->fabric_attr->prov_name) &&
		    same_name(list->domain_attr->name, offer->domain_attr->name))
			return true;
	return false;
}

static void append(struct fi_info **list, struct fi_info *more)
{
	while (*list)
		list = &(*list)->next;
	*list = more;
}

static struct fi_info *pop(struct fi_info **list)
{
	struct fi_info *first = *list;

	*list = first->next;
	first->next = NULL;
	return first;
}

/* Takes out of `list` the offers for a domain and endpoint type that `others` has too. */
static struct fi_info *take_shared(struct fi_info **list, const struct fi_info *others)
{
	struct fi_info *taken = NULL;

	while (*list) {
		if (is_listed(others, *list))
			append(&taken, pop(list));
		else
			list = &(*list)->next;
	}
	return taken;
}

/*
 * With FI_MR_HMEM, a provider that registers only allocated memory demands FI_MR_ALLOCATED even
 * for local buffers. The hook meets that for the program. A provider that demands it without
 * FI_HMEM too is not in `plain`, and stays left out.
 */
static void add_allocating(const struct hmem_query *query, const struct hmem_variable *variables,
			   const struct fi_info *plain, struct fi_info **able)
{
	struct fi_info *found = ask(query, variables, accept_mr_allocated);
	struct fi_info *usable;

	query->libfabric.freeinfo(take_shared(&found, *able));
	usable = take_shared(&found, plain);
	query->libfabric.freeinfo(found);
	for (struct fi_info *offer = usable; offer; offer = offer->next)
		offer->domain_attr->mr_mode &= ~FI_MR_ALLOCATED;
	append(able, usable);
}

/*
 * Programs take the first offer that suits them. So libfabric's own answer stays in front, and the
 * rest follow in its order of preference, in which shm does not come before the network. Where a
 * provider has FI_HMEM, that variant stands in for the plain one: its limits are the true ones.
 */
void hmem_offers_widen(const struct hmem_query *query, const struct hmem_variable *variables,
		       struct fi_info **offers)
{
	struct fi_info *able = could_add_mode(query->hints, FI_MR_HMEM) ?
				       ask(query, variables, accept_mr_hmem) :
				       NULL;
	struct fi_info *plain = ask(query, variables, drop_hmem);
	struct fi_info *added = NULL;

	query->libfabric.freeinfo(take_shared(&plain, *offers));
	if (plain && could_add_mode(query->hints, FI_MR_ALLOCATED))
		add_allocating(query, variables, plain, &able);
	query->libfabric.freeinfo(take_shared(&able, *offers));
	while (plain) {
		struct fi_info *offer = pop(&plain);
		struct fi_info *better = take_shared(&able, offer);

		append(&added, better ? better : offer);
		if (better) {
			query->libfabric.freeinfo(take_shared(&plain, offer));
			query->libfabric.freeinfo(offer);
		}
	}
	append(&added, able);
	append(offers, promise_hmem(added));
}
