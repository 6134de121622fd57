/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/served.h"

#include <stdlib.h>

#include "hmem/compat.h"
#include "hmem/log.h"
#include "peer/call.h"
#include "peer/card.h"
#include "peer/inbound.h"
#include "peer/keys.h"
#include "peer/outbound.h"
#include "peer/packet.h"
#include "peer/peer.h"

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
	uint64_t start; /* This is what a peer calls its first byte. */
	const struct fi_rma_iov *stand_in;
	size_t len;
	RB_ENTRY(hmem_peer_mr) node;
	size_t count;
	struct segment segments[];
};

struct hmem_request {
	struct hmem_task task;
	struct hmem_conn *conn;
	uint64_t id;
	bool has_cq_data;
	uint64_t cq_data;
	struct hmem_targets targets;
	struct hmem_view *view; /* This is set once it has started. */
	TAILQ_ENTRY(hmem_request) queue_link;
};

static int compare_regions(const struct hmem_peer_mr *a, const struct hmem_peer_mr *b)
{
	return hmem_compare(a->key, b->key);
}

HMEM_TREE(hmem_served_tree, hmem_peer_mr, node, compare_regions)

static struct hmem_peer_mr *find(struct hmem_peer_domain *peers, uint64_t key)
{
	return RB_FIND(hmem_served_tree, &peers->regions, &(struct hmem_peer_mr){ .key = key });
}

static struct hmem_peer_mr *describe(const struct hmem_served_attr *region)
{
	const struct fi_mr_attr *attr = region->attr;
	const struct hmem_region *device = region->device;
	struct hmem_peer_mr *served =
		calloc(1, sizeof(*served) + attr->iov_count * sizeof(served->segments[0]));

	for (size_t i = 0, next = 0; served && i < attr->iov_count; i++) {
		struct segment *segment = &served->segments[served->count++];

		segment->addr = (uintptr_t)attr->mr_iov[i].iov_base;
		segment->len = attr->mr_iov[i].iov_len;
		segment->on_device = segment->len && next < region->device_count &&
				     device[next].start == segment->addr;
		if (segment->on_device) {
			segment->has_id = device[next].has_id;
			segment->id = device[next++].id;
		}
		served->len += segment->len;
	}
	return served;
}

static const char *find_obstacle(const struct hmem_peer_domain *peers,
				 const struct fi_mr_attr *attr)
{
	if (attr->auth_key_size)
		return "it has an auth_key";
	if (peers->hidden_because)
		return peers->hidden_because;
	if (peers->gave_plain_name && !peers->gave_long_name)
		return "fi_getname() had no room for the 32 bytes by which peers find this hook";
	if (peers->marks_keys && peers->region_count > ~HMEM_MARKED_KEY_MASK)
		return "there are too many such regions";
	return NULL;
}

/* Marked keys are used in turn, so that a stale one is unlikely to name another region. */
static int add_region(struct hmem_peer_domain *peers, struct hmem_peer_mr *served)
{
	do {
		if (peers->marks_keys)
			served->key = HMEM_MARKED_KEY_BITS |
				      (peers->keys_issued++ & ~HMEM_MARKED_KEY_MASK);
		if (!RB_INSERT(hmem_served_tree, &peers->regions, served)) {
			peers->region_count++;
			return 0;
		}
	} while (peers->marks_keys);
	return -FI_ENOKEY;
}

int hmem_peer_mr_open(struct hmem_peer_domain *peers, const struct hmem_served_attr *region,
		      struct hmem_peer_mr **opened, uint64_t *key)
{
	struct hmem_peer_mr *served = describe(region);
	const char *obstacle;
	int ret;

	if (!served)
		return -FI_ENOMEM;
	served->key = region->attr->requested_key;
	served->access = region->attr->access;
	served->start = peers->domain->mr_mode & FI_MR_VIRT_ADDR ? served->segments[0].addr : 0;
	served->stand_in = region->stand_in;
	hmem_peers_lock(peers);
	obstacle = find_obstacle(peers, region->attr);
	ret = obstacle ? HMEM_REFUSE(FI_EOPNOTSUPP, "cannot serve this device region to peers: %s",
				     obstacle) :
			 hmem_peers_activate(peers);
	if (!ret)
		ret = add_region(peers, served);
	if (!ret && peers->discovery != HMEM_BY_FILE && hmem_card_has_key(peers, served->key))
		HMEM_WARN(
			"key %#llx was for host memory before this process used a GPU, so the next "
			"access of a peer that used it then may fail; choose another key",
			(unsigned long long)served->key);
	hmem_peers_unlock(peers);
	if (ret) {
		free(served);
		return ret;
	}
	while (hmem_coarse_ms() < peers->file_known_at)
		usleep(1000);
	hmem_keys_revoke(peers, served->key, HMEM_KEY_HOST);
	*opened = served;
	*key = served->key;
	return 0;
}

static void destroy(struct hmem_request *request)
{
	struct hmem_conn *conn = request->conn;

	TAILQ_REMOVE(&conn->requests, request, queue_link);
	conn->request_count--;
	free(request->view);
	free(request);
	hmem_conn_wake(conn);
}

static bool touches(const struct hmem_request *request, uint64_t key)
{
	for (size_t i = 0; request && request->view && i < request->targets.count; i++)
		if (request->targets.iov[i].key == key)
			return true;
	return false;
}

void hmem_peer_mr_close(struct hmem_peer_domain *peers, struct hmem_peer_mr *served)
{
	struct hmem_conn *conn;

	hmem_peers_lock(peers);
	RB_REMOVE(hmem_served_tree, &peers->regions, served);
	peers->region_count--;
	TAILQ_FOREACH(conn, &peers->busy_conns, busy_link) {
		struct hmem_request *request = TAILQ_FIRST(&conn->requests);

		if (touches(request, served->key)) {
			hmem_task_abort(&request->task, FI_ECANCELED);
			destroy(request);
		}
	}
	hmem_peers_unlock(peers);
	free(served);
}

void hmem_served_on_key_query(struct hmem_conn *conn, const struct hmem_message *message)
{
	hmem_keys_reply(conn, message->id, find(conn->peers, message->id) != NULL);
}

static void finish(struct hmem_task *task, int error)
{
	destroy(HMEM_CONTAINER(task, struct hmem_request, task));
}

static struct hmem_noted_write *noted_write(struct hmem_peer_domain *peers, size_t index)
{
	return &peers->noted_writes[(peers->first_noted_write + index) % HMEM_NOTED_WRITES];
}

/* The entry of the notification will say nothing of the write's length. */
static void note_write(const struct hmem_request *request)
{
	struct hmem_peer_domain *peers = request->conn->peers;

	hmem_lock(&peers->inbox_lock);
	if (peers->noted_write_count == HMEM_NOTED_WRITES)
		peers->first_noted_write++;
	else
		peers->noted_write_count++;
	*noted_write(peers, peers->noted_write_count - 1) =
		(struct hmem_noted_write){ request->cq_data, request->view->len };
	hmem_unlock(&peers->inbox_lock);
}

static void ask_for_notification(struct hmem_task *task)
{
	const struct hmem_request *request = HMEM_CONTAINER(task, struct hmem_request, task);
	struct hmem_peer_domain *peers = request->conn->peers;

	task->notifies = request->has_cq_data || peers->domain->counts_remote_access;
	if (task->notifies)
		task->notify = *find(peers, request->targets.iov[0].key)->stand_in;
	if (request->has_cq_data)
		note_write(request);
}

void hmem_served_mend_entry(struct hmem_peer_domain *peers, struct fi_cq_tagged_entry *entry)
{
	size_t index = 0;

	hmem_lock(&peers->inbox_lock);
	while (index < peers->noted_write_count &&
	       (noted_write(peers, index)->cq_data ^ entry->data) & peers->cq_data_mask)
		index++;
	if (index < peers->noted_write_count) {
		entry->len = noted_write(peers, index)->len;
		for (; index; index--)
			*noted_write(peers, index) = *noted_write(peers, index - 1);
		peers->first_noted_write++;
		peers->noted_write_count--;
	}
	hmem_unlock(&peers->inbox_lock);
}

void hmem_served_on_access(struct hmem_conn *conn, const struct hmem_message *message)
{
	const bool is_read = message->type == HMEM_MSG_READ;
	struct hmem_request *request;

	/* This leaves some slack for reads that the peer has given up on. */
	if (conn->request_count >= 4 * HMEM_WIRE_MOST_ACCESSES) {
		hmem_conn_reject(conn, "it has too many accesses outstanding");
		return;
	}
	request = hmem_alloc_nofail(sizeof(*request));
	request->task.finish = finish;
	request->conn = conn;
	request->id = message->id;
	request->targets = is_read ? message->targets : message->rts.targets;
	TAILQ_INSERT_TAIL(&conn->requests, request, queue_link);
	conn->request_count++;
	hmem_conn_wake(conn);
	if (is_read)
		return;
	request->cq_data = message->rts.cq_data;
	request->has_cq_data = message->flags & HMEM_WIRE_CQ_DATA;
	request->task.landed = ask_for_notification;
	hmem_inbound_accept(hmem_inbound_create(conn, message->id, &request->task), message);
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
	struct hmem_peer_domain *peers = request->conn->peers;
	const struct hmem_targets *targets = &request->targets;
	const struct hmem_peer_mr *regions[HMEM_WIRE_MOST_TARGETS];
	const size_t count = targets->count;
	size_t pieces = 0;
	int ret = 0;

	if (LIST_EMPTY(&peers->endpoints))
		return HMEM_REFUSE(FI_ECONNRESET, "a peer used an endpoint that has closed");

	for (size_t i = 0; i < count; i++) {
		regions[i] = find(peers, targets->iov[i].key);
		ret = check_target(regions[i], &targets->iov[i], access);
		if (ret)
			return ret;
		pieces += regions[i]->count;
	}
	request->view = hmem_view_alloc(pieces);
	if (!request->view)
		return -FI_ENOMEM;
	for (size_t i = 0; !ret && i < count; i++)
		ret = add_target(request->view, peers->domain->settings.runtimes, regions[i],
				 &targets->iov[i]);
	if (!ret)
		ret = hmem_view_sync(request->view);
	if (!ret)
		hmem_count_traffic(&peers->counters->served, request->view->len);
	return ret;
}

static void start_read(struct hmem_request *request)
{
	struct hmem_conn *conn = request->conn;
	struct hmem_message answer = { .id = request->id };
	char scratch[HMEM_WIRE_MOST_INLINE];
	int ret = hmem_outbound_exists(conn, request->id) ? -FI_EALREADY :
							    open_view(request, FI_REMOTE_READ);

	if (!ret)
		ret = hmem_outbound_describe(conn, request->view, scratch, &answer);
	if (!ret && !(answer.flags & HMEM_WIRE_INLINE)) {
		hmem_outbound_start(conn, &answer, request->view, &request->task);
		return;
	}
	if (ret)
		answer = (struct hmem_message){ .type = HMEM_MSG_ABORT,
						.id = request->id,
						.error = (uint64_t)-ret };
	hmem_conn_send(conn, &answer);
	destroy(request);
}

static void start_write(struct hmem_request *request)
{
	const int ret = open_view(request, FI_REMOTE_WRITE);

	if (ret) {
		hmem_inbound_cancel(request->task.in, -ret);
		destroy(request);
	} else {
		hmem_inbound_start(request->task.in, request->view, &request->task);
	}
}

/* Nothing starts while answers pile up, as a peer that never reads them must not fill our memory.
 */
bool hmem_served_advance(struct hmem_conn *conn)
{
	struct hmem_request *request;
	struct hmem_request *next;
	bool any = false;

	TAILQ_FOREACH_SAFE(request, &conn->requests, queue_link, next) {
		if (request != TAILQ_FIRST(&conn->requests) || request->view ||
		    !TAILQ_EMPTY(&conn->outbox))
			break;
		(request->id & HMEM_ID_READ ? start_read : start_write)(request);
		any = true;
	}
	return any;
}

void hmem_served_end(struct hmem_conn *conn)
{
	struct hmem_request *request;
	struct hmem_request *next;

	TAILQ_FOREACH_SAFE(request, &conn->requests, queue_link, next)
		destroy(request);
}
