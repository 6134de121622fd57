/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/rndv_send.h"

#include <stdlib.h>

#include "hmem/host.h"
#include "peer/call.h"
#include "peer/contact.h"
#include "peer/outbound.h"
#include "peer/peer.h"
#include "peer/progress.h"
#include "xfer/cntr.h"
#include "xfer/post.h"
#include "xfer/route.h"

/* An envelope that the provider has. The inbox lock guards it. */
struct hmem_envelope {
	struct fi_context2 context;
	struct hmem_cntr_adjust *adjust;
	uint64_t secret; /* This and the id lead to the message. */
	uint64_t id;
	int error;
	RB_ENTRY(hmem_envelope) node;
	SLIST_ENTRY(hmem_envelope) lost_link;
};

/* Only addresses are compared, so a context of the application's is never dereferenced. */
static int compare_envelopes(const struct hmem_envelope *a, const struct hmem_envelope *b)
{
	return hmem_compare((uintptr_t)a, (uintptr_t)b);
}

HMEM_TREE(hmem_envelope_tree, hmem_envelope, node, compare_envelopes)

/* Takes the envelope with this context out of the tree, and returns it or NULL. */
static struct hmem_envelope *take(struct hmem_peer_domain *peers, void *context)
{
	struct hmem_envelope *envelope;

	hmem_lock(&peers->inbox_lock);
	envelope = RB_FIND(hmem_envelope_tree, &peers->envelopes, context);
	if (envelope) {
		RB_REMOVE(hmem_envelope_tree, &peers->envelopes, envelope);
		peers->envelope_count--;
	}
	hmem_unlock(&peers->inbox_lock);
	return envelope;
}

bool hmem_envelope_complete(struct hmem_peer_domain *peers, const struct hmem_comp *comp)
{
	struct hmem_envelope *envelope =
		peers->envelope_count ? take(peers, comp->entry.op_context) : NULL;

	if (!envelope)
		return false;
	if (envelope->adjust && comp->error) {
		envelope->adjust->hidden_errors++;
	} else if (envelope->adjust) {
		envelope->adjust->hidden++;
		envelope->adjust->finished++;
	}
	if (!comp->error) {
		free(envelope);
		return true;
	}
	envelope->error = abs(comp->error);
	hmem_lock(&peers->inbox_lock);
	SLIST_INSERT_HEAD(&peers->lost_envelopes, envelope, lost_link);
	hmem_unlock(&peers->inbox_lock);
	peers->hot = true;
	return true;
}

void hmem_envelopes_fail_lost(struct hmem_peer_domain *peers)
{
	struct hmem_envelope *next;

	hmem_lock(&peers->inbox_lock);
	next = SLIST_FIRST(&peers->lost_envelopes);
	SLIST_INIT(&peers->lost_envelopes);
	hmem_unlock(&peers->inbox_lock);
	for (struct hmem_envelope *envelope = next; envelope; envelope = next) {
		struct hmem_conn *conn = hmem_conn_find(peers, envelope->secret);

		next = SLIST_NEXT(envelope, lost_link);
		if (conn)
			hmem_outbound_fail(conn, envelope->id, envelope->error);
		free(envelope);
	}
}

void hmem_envelopes_free(struct hmem_peer_domain *peers)
{
	while (!RB_EMPTY(&peers->envelopes))
		free(take(peers, RB_ROOT(&peers->envelopes)));
	hmem_envelopes_fail_lost(peers);
}

static int send_envelope(struct hmem_ep *ep, const struct hmem_conn *conn, uint64_t id,
			 uint64_t token, const struct hmem_xfer *message)
{
	struct hmem_cntr *cntr = ep->core->counters[HMEM_SEND].cntr;
	struct hmem_envelope *envelope = malloc(sizeof(*envelope));
	struct hmem_peer_domain *peers = conn->peers;
	struct hmem_xfer xfer = *message;
	ssize_t ret;

	if (!envelope)
		return -FI_ENOMEM;
	*envelope = (struct hmem_envelope){ .adjust = cntr ? &cntr->adjust : NULL,
					    .secret = conn->secret,
					    .id = id };
	hmem_lock(&peers->inbox_lock);
	RB_INSERT(hmem_envelope_tree, &peers->envelopes, envelope);
	peers->envelope_count++;
	hmem_unlock(&peers->inbox_lock);
	xfer.form = HMEM_FORM_MSG;
	xfer.flags = FI_COMPLETION | FI_REMOTE_CQ_DATA;
	xfer.context = envelope;
	xfer.data = token;
	ret = hmem_call_empty(ep, &xfer);
	if (ret)
		free(take(peers, envelope));
	return (int)ret;
}

/* Returns the length from which a message goes by rendezvous, with a copy engine or without. */
static size_t threshold(const struct hmem_domain *domain, bool by_engine)
{
	if (hmem_has_quirk(domain->quirks, HMEM_QUIRK_GARBLES_CQ_DATA))
		return SIZE_MAX;
	if (domain->settings.peer_threshold)
		return domain->settings.peer_threshold;
	return !by_engine && hmem_has_quirk(domain->quirks, HMEM_QUIRK_MOVES_DATA_WITH_CPU) ?
		       HMEM_RNDV_BYTES_ON_CPU :
		       HMEM_MIN_RNDV_BYTES;
}

size_t hmem_peer_threshold(struct hmem_peer_domain *peers, bool within_node)
{
	return threshold(peers->domain,
			 within_node && hmem_peer_copiers(peers) & HMEM_LOCAL_COPIERS);
}

/* The RTS follows the envelope under the same lock, so it comes before any later PONG. */
static int start(struct hmem_ep *ep, struct hmem_call *call, const struct hmem_xfer *xfer)
{
	const bool has_cq_data = xfer->flags & FI_REMOTE_CQ_DATA;
	struct hmem_message message = { .flags = has_cq_data ? HMEM_WIRE_CQ_DATA : 0,
					.rts = { .cq_data = has_cq_data ? xfer->data : 0,
						 .tag = xfer->tag } };
	struct hmem_conn *conn;
	uint64_t token;
	int ret = hmem_contact_route_message(ep->core->peer, xfer->addr, &conn,
					     &message.rts.endpoint);

	if (ret)
		return ret;
	if (call->view->len <
	    threshold(ep->core->domain, hmem_neighbour_is_reachable(conn->neighbour)))
		return HMEM_NOT_FOR_PEERS;
	message.id = hmem_conn_get_message_id(conn, &token);
	if (!message.id)
		return HMEM_NOT_FOR_PEERS;
	ret = hmem_outbound_describe(conn, call->view, NULL, &message);
	if (!ret)
		ret = send_envelope(ep, conn, message.id, token, xfer);
	if (ret) {
		hmem_outbound_abandon(&message);
		hmem_conn_put_message_id(conn, message.id, false);
		return ret;
	}
	hmem_call_init_transmit(call, ep->core, xfer);
	hmem_count_traffic(&call->peers->counters->rendezvous, call->view->len);
	hmem_outbound_start(conn, &message, call->view, &call->task);
	return 0;
}

static bool is_staged(const struct hmem_domain *domain, const struct hmem_memory *memory)
{
	return hmem_fallback_path(domain, hmem_fallback_reason(domain, memory)) ==
	       FI_HOOK_HMEM_STAGED;
}

static bool has_staged_segment(const struct hmem_ep_core *core, const struct hmem_list *list,
			       const struct hmem_scan *scan)
{
	bool found = is_staged(core->domain, &scan->memory);
	struct hmem_memory memory;

	for (size_t i = scan->host_segments + 1; !found && i < list->count; i++)
		found = list->iov[i].iov_len &&
			hmem_device_query(core->runtimes, list->iov[i].iov_base, &memory) &&
			is_staged(core->domain, &memory);
	return found;
}

static bool is_worth_it(const struct hmem_ep_core *core, const struct hmem_xfer *xfer,
			const struct hmem_scan *scan)
{
	const struct hmem_list *list = xfer->lists;
	const size_t len = hmem_vector_bytes(list->iov, list->count);

	return len >= threshold(core->domain, core->domain->settings.peer_copiers != 0) &&
	       len <= core->attr.max_msg_size && list->count <= core->attr.iov_limit[HMEM_TX] &&
	       core->dirs[HMEM_TX].cq &&
	       !(xfer->flags & (HMEM_INJECT_CALL | FI_INJECT | FI_FENCE | FI_TRIGGER)) &&
	       has_staged_segment(core, list, scan);
}

ssize_t hmem_rndv_post_send(struct hmem_ep *ep, const struct hmem_xfer *xfer,
			    const struct hmem_scan *scan)
{
	struct hmem_peer_domain *peers = ep->core->domain->peer;
	struct hmem_call *call;
	int ret;

	if (!scan->found || !is_worth_it(ep->core, xfer, scan))
		return HMEM_NOT_FOR_PEERS;
	if (hmem_tx_queue_admit(ep->core, xfer->addr))
		return -FI_EAGAIN;
	call = calloc(1, sizeof(*call));
	if (!call)
		return -FI_ENOMEM;
	hmem_peers_notice_gpu(peers);
	ret = hmem_call_open_view(call, ep->core, xfer);
	hmem_peers_lock(peers);
	if (!ret)
		ret = start(ep, call, xfer);
	if (ret)
		hmem_peers_progress(peers);
	hmem_peers_unlock(peers);
	if (ret) {
		free(call->view);
		free(call);
	}
	return ret;
}
