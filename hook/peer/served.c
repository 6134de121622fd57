/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/served.h"

#include <stdlib.h>

#include "hmem/compat.h"
#include "hmem/log.h"
#include "peer/call.h"
#include "peer/lease.h"
#include "peer/offer.h"
#include "peer/parcel.h"
#include "peer/peer.h"
#include "peer/pull.h"

struct segment {
	uintptr_t addr;
	size_t len;
	bool on_device;
	bool has_id;
	uint64_t id;
};

struct hmem_peer_mr {
	uint64_t key;
	uint64_t access;
	uint64_t start; /* what a peer calls its first byte */
	size_t len;
	RB_ENTRY(hmem_peer_mr) node;
	size_t count;
	struct segment segments[];
};

struct hmem_request {
	struct hmem_job job;
	struct hmem_link *link;
	uint64_t id;

	uint64_t cq_data;
	struct hmem_targets targets;
	struct hmem_view *view; /* once it has started */
	TAILQ_ENTRY(hmem_request) queue_link;
};

static int compare_regions(const struct hmem_peer_mr *a, const struct hmem_peer_mr *b)
{
	return hmem_compare(a->key, b->key);
}

HMEM_TREE(hmem_served_tree, hmem_peer_mr, node, compare_regions)

static struct hmem_peer_mr *find(struct hmem_peer_domain *agent, uint64_t key)
{
	return RB_FIND(hmem_served_tree, &agent->regions, &(struct hmem_peer_mr){ .key = key });
}

static struct hmem_peer_mr *describe(const struct fi_mr_attr *attr,
				     const struct hmem_region *device, size_t device_count)
{
	struct hmem_peer_mr *served =
		calloc(1, sizeof(*served) + attr->iov_count * sizeof(served->segments[0]));

	for (size_t i = 0, next = 0; served && i < attr->iov_count; i++) {
		struct segment *segment = &served->segments[served->count++];

		segment->addr = (uintptr_t)attr->mr_iov[i].iov_base;
		segment->len = attr->mr_iov[i].iov_len;
		segment->on_device =
			segment->len && next < device_count && device[next].start == segment->addr;
		if (segment->on_device) {
			segment->has_id = device[next].has_id;
			segment->id = device[next++].id;
		}
		served->len += segment->len;
	}
	return served;
}

int hmem_peer_serve(struct hmem_peer_domain *agent, const struct fi_mr_attr *attr,
		    const struct hmem_region *device, size_t device_count,
		    struct hmem_peer_mr **opened)
{
	struct hmem_peer_mr *served = describe(attr, device, device_count);
	bool taken;

	if (!served)
		return -FI_ENOMEM;
	served->key = attr->requested_key;
	served->access = attr->access;
	served->start = agent->virtual_addresses ? served->segments[0].addr : 0;
	hmem_agent_enter(agent);
	taken = RB_INSERT(hmem_served_tree, &agent->regions, served) != NULL;
	hmem_agent_leave(agent);
	if (taken) {
		free(served);
		return -FI_ENOKEY;
	}
	hmem_leases_outwait(agent, served->key, true);
	*opened = served;
	return 0;
}

void hmem_peer_note_native(struct hmem_peer_domain *agent, uint64_t key)
{
	hmem_leases_outwait(agent, key, false);
}

static void destroy(struct hmem_request *request)
{
	struct hmem_link *link = request->link;

	TAILQ_REMOVE(&link->requests, request, queue_link);
	link->request_count--;
	free(request->view);
	free(request);
	hmem_link_wake(link);
}

static bool touches(const struct hmem_request *request, uint64_t key)
{
	for (size_t i = 0; request && request->view && i < request->targets.count; i++)
		if (request->targets.iov[i].key == key)
			return true;
	return false;
}

void hmem_peer_unserve(struct hmem_peer_domain *agent, struct hmem_peer_mr *served)
{
	struct hmem_link *link;

	hmem_agent_enter(agent);
	RB_REMOVE(hmem_served_tree, &agent->regions, served);
	TAILQ_FOREACH(link, &agent->busy_links, busy_link) {
		struct hmem_request *request = TAILQ_FIRST(&link->requests);

		if (touches(request, served->key)) {
			hmem_job_abort(&request->job, FI_ECANCELED);
			destroy(request);
		}
	}
	hmem_agent_leave(agent);
	free(served);
}

void hmem_served_on_ask(struct hmem_link *link, const struct hmem_message *message)
{
	hmem_lease_grant(link, message, find(link->agent, message->id) != NULL);
}

static void finish(struct hmem_job *job, int error)
{
	destroy(HMEM_CONTAINER(job, struct hmem_request, job));
}

static struct hmem_noted_write *noted_write(struct hmem_peer_domain *agent, size_t index)
{
	return &agent->noted_writes[(agent->first_noted_write + index) % HMEM_NOTED_WRITES];
}

/* The writer will now raise our entry with an empty write of its own. */
static void note_write(struct hmem_job *job)
{
	const struct hmem_request *request = HMEM_CONTAINER(job, struct hmem_request, job);
	struct hmem_peer_domain *agent = request->link->agent;

	hmem_lock(&agent->inbox_lock);
	if (agent->noted_write_count == HMEM_NOTED_WRITES)
		agent->first_noted_write++;
	else
		agent->noted_write_count++;
	*noted_write(agent, agent->noted_write_count - 1) =
		(struct hmem_noted_write){ request->cq_data, request->view->len };
	hmem_unlock(&agent->inbox_lock);
}

void hmem_served_mend_entry(struct hmem_peer_domain *agent, struct fi_cq_tagged_entry *entry)
{
	size_t index = 0;

	hmem_lock(&agent->inbox_lock);
	while (index < agent->noted_write_count &&
	       noted_write(agent, index)->cq_data != entry->data)
		index++;
	if (index < agent->noted_write_count) {
		entry->len = noted_write(agent, index)->len;
		for (; index; index--)
			*noted_write(agent, index) = *noted_write(agent, index - 1);
		agent->first_noted_write++;
		agent->noted_write_count--;
	}
	hmem_unlock(&agent->inbox_lock);
}

void hmem_served_on_access(struct hmem_link *link, const struct hmem_message *message)
{
	const bool is_read = message->verb == HMEM_SAY_READ;
	struct hmem_request *request;

	/* With some slack for reads that the peer has given up on. */
	if (link->request_count >= 4 * HMEM_WIRE_MOST_ACCESSES) {
		hmem_link_accuse(link, "it has too many accesses outstanding");
		return;
	}
	request = hmem_insist_on(sizeof(*request));
	request->job.finish = finish;
	request->link = link;
	request->id = message->id;
	request->targets = is_read ? message->targets : message->offer.targets;
	TAILQ_INSERT_TAIL(&link->requests, request, queue_link);
	link->request_count++;
	hmem_link_wake(link);
	if (is_read)
		return;
	request->cq_data = message->offer.cq_data;
	request->job.landed = message->flags & HMEM_WIRE_CQ_DATA ? note_write : NULL;
	hmem_pull_accept(hmem_pull_create(link, message->id, &request->job), message);
}

static int check_target(const struct hmem_peer_mr *served, const struct fi_rma_iov *target,
			uint64_t access)
{
	if (!served)
		return HMEM_REFUSE(FI_ENOKEY, "a peer used key %#llx, which names no device region",
				   (unsigned long long)target->key);
	if (!(served->access & access))
		return HMEM_REFUSE(FI_EACCES, "a peer tried to %s region %#llx, which forbids that",
				   access == FI_REMOTE_READ ? "read" : "write",
				   (unsigned long long)target->key);
	if (!hmem_within(target->addr, target->len, served->start, served->len))
		return HMEM_REFUSE(FI_EACCES,
				   "a peer's %zu bytes at %#llx are outside region %#llx",
				   target->len, (unsigned long long)target->addr,
				   (unsigned long long)target->key);
	return 0;
}

/* Nothing pins a served region, so what lives at its address may have changed. */
static int add_segment(struct hmem_view *view, unsigned runtimes, const struct segment *segment,
		       size_t offset, size_t len)
{
	const struct hmem_piece *piece = &view->pieces[view->count];
	const int ret = hmem_view_add(view, runtimes, segment->addr + offset, len);

	if (ret || !len ||
	    (piece->on_device == segment->on_device &&
	     (!segment->has_id || piece->memory.id == segment->id)))
		return ret;
	return HMEM_REFUSE(FI_EFAULT, "the memory at %p was freed while it was still registered",
			   (void *)segment->addr);
}

static int add_target(struct hmem_view *view, unsigned runtimes, const struct hmem_peer_mr *served,
		      const struct fi_rma_iov *target)
{
	size_t offset = target->addr - served->start;
	size_t left = target->len;
	int ret = 0;

	for (const struct segment *segment = served->segments; !ret && left; segment++) {
		const size_t skipped = hmem_min(offset, segment->len);
		const size_t len = hmem_min(left, segment->len - skipped);

		ret = add_segment(view, runtimes, segment, skipped, len);
		offset -= skipped;
		left -= len;
	}
	return ret;
}

static int open_view(struct hmem_request *request, uint64_t access)
{
	struct hmem_peer_domain *agent = request->link->agent;
	const struct hmem_targets *targets = &request->targets;
	const struct hmem_peer_mr *regions[HMEM_WIRE_MOST_TARGETS];
	const size_t count = targets->count;
	size_t pieces = 0;
	int ret = 0;

	if (LIST_EMPTY(&agent->members))
		return HMEM_REFUSE(FI_ECONNRESET, "a peer used an endpoint that has closed");

	for (size_t i = 0; i < count; i++) {
		regions[i] = find(agent, targets->iov[i].key);
		ret = check_target(regions[i], &targets->iov[i], access);
		if (ret)
			return ret;
		pieces += regions[i]->count;
	}
	request->view = hmem_view_alloc(pieces);
	if (!request->view)
		return -FI_ENOMEM;
	for (size_t i = 0; !ret && i < count; i++)
		ret = add_target(request->view, agent->domain->settings.runtimes, regions[i],
				 &targets->iov[i]);
	if (!ret)
		ret = hmem_view_sync(request->view);
	if (!ret)
		hmem_count_traffic(&agent->counters->served, request->view->len);
	return ret;
}

static void start_read(struct hmem_request *request)
{
	struct hmem_link *link = request->link;
	struct hmem_message answer = { .id = request->id };
	char scratch[HMEM_WIRE_MOST_INLINE];
	int ret = hmem_offer_exists(link, request->id) ? -FI_EALREADY :
							 open_view(request, FI_REMOTE_READ);

	if (!ret)
		ret = hmem_offer_describe(link, request->view, scratch, &answer);
	if (!ret && !(answer.flags & HMEM_WIRE_INLINE)) {
		hmem_offer_make(link, &answer, request->view, &request->job);
		return;
	}
	if (ret)
		answer = (struct hmem_message){ .verb = HMEM_SAY_WITHDRAW,
						.id = request->id,
						.error = (uint64_t)-ret };
	hmem_say(link, &answer);
	destroy(request);
}

static void start_write(struct hmem_request *request)
{
	const int ret = open_view(request, FI_REMOTE_WRITE);

	if (ret) {
		hmem_pull_cancel(request->job.pull, -ret);
		destroy(request);
	} else {
		hmem_pull_start(request->job.pull, request->view, &request->job);
	}
}

/* Not while answers are piling up: a peer that never reads them must not fill our memory. */
bool hmem_served_advance(struct hmem_link *link)
{
	struct hmem_request *request;
	struct hmem_request *next;
	bool any = false;

	TAILQ_FOREACH_SAFE(request, &link->requests, queue_link, next) {
		if (request != TAILQ_FIRST(&link->requests) || request->view ||
		    !TAILQ_EMPTY(&link->outbox))
			break;
		(request->id & HMEM_ID_READ ? start_read : start_write)(request);
		any = true;
	}
	return any;
}

void hmem_served_end(struct hmem_link *link)
{
	struct hmem_request *request;
	struct hmem_request *next;

	TAILQ_FOREACH_SAFE(request, &link->requests, queue_link, next)
		destroy(request);
}
