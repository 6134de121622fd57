/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of one of the application's endpoints, as the protocol sees it. */
#include <stdlib.h>

#include "hmem/log.h"
#include "peer/call.h"
#include "peer/card.h"
#include "peer/contact.h"
#include "peer/inbound.h"
#include "peer/name.h"
#include "peer/packet.h"
#include "peer/peer.h"
#include "peer/rndv_recv.h"
#include "xfer/cntr.h"

/* Reading a CQ drives its endpoints, and one that is not enabled, or is closing, can crash rxm. */
static void put_off_limits(struct hmem_peer_ep *endpoint, enum hmem_dir dir, struct hmem_cq *cq)
{
	struct hmem_cq *before = endpoint->off_limits[dir];

	if (cq)
		hmem_object_hold(&cq->object);
	pthread_mutex_lock(&endpoint->peers->drain_lock);
	if (cq)
		cq->off_limits++;
	if (before)
		before->off_limits--;
	pthread_mutex_unlock(&endpoint->peers->drain_lock);
	if (before)
		hmem_object_release(&before->object);
	endpoint->off_limits[dir] = cq;
}

static void set_ready(struct hmem_peer_ep *endpoint, bool ready)
{
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++)
		put_off_limits(endpoint, dir, ready ? NULL : endpoint->ep->core->dirs[dir].cq);
}

struct fid_av *hmem_peer_ep_av(const struct hmem_peer_ep *endpoint)
{
	struct hmem_object *parent = endpoint->ep->object.parent;

	if (endpoint->ep->core->av || parent->outer.fid.fclass != FI_CLASS_SEP)
		return endpoint->ep->core->av;
	return HMEM_SELF(struct hmem_ep, parent)->core->av;
}

/* With no record, the truncation of a short receive could not be counted, or might have no entry.
 */
void hmem_peer_ep_watch_receives(const struct hmem_peer_ep *endpoint)
{
	const struct hmem_peer_domain *peers = endpoint->peers;
	struct hmem_ep_core *core = endpoint->ep->core;

	if (core->min_rndv_recv != SIZE_MAX &&
	    (peers->has_connected || (peers->has_full_card && endpoint->needs_early_records)))
		core->min_rndv_recv = 0;
}

void hmem_peer_ep_open(struct hmem_ep *ep)
{
	struct hmem_ep_core *core = ep->core;
	struct hmem_peer_domain *peers = core->domain->peer;
	struct hmem_peer_ep *endpoint = core->peer = hmem_alloc_nofail(sizeof(*endpoint));

	endpoint->peers = peers;
	endpoint->ep = ep;
	core->served_key_mask = peers->marks_keys ? HMEM_MARKED_KEY_MASK : 0;
	core->served_key_bits = peers->marks_keys ? HMEM_MARKED_KEY_BITS : 0;
	hmem_peers_lock(peers);
	if (!hmem_has_quirk(core->domain->quirks, HMEM_QUIRK_GARBLES_CQ_DATA))
		core->min_rndv_recv = HMEM_MIN_RNDV_BYTES;
	hmem_peer_ep_watch_receives(endpoint);
	LIST_INSERT_HEAD(&peers->endpoints, endpoint, link);
	hmem_peers_unlock(peers);
}

/* Makes the domain one that peers cannot find, so that they neither access it nor send envelopes.
 */
static int hide(struct hmem_peer_domain *peers, const char *reason)
{
	int ret = 0;

	hmem_peers_lock(peers);
	if (peers->region_count) {
		ret = HMEM_REFUSE(FI_EOPNOTSUPP,
				  "cannot bind that while device regions are served to peers: %s",
				  reason);
	} else {
		peers->hidden_because = reason;
		hmem_peer_unpublish(peers);
	}
	hmem_peers_unlock(peers);
	return ret;
}

int hmem_peer_ep_bind(struct hmem_peer_ep *endpoint, struct fid *other, uint64_t flags)
{
	const bool is_plain = endpoint->ep->object.inner.fid->fclass == FI_CLASS_EP;
	const bool is_counter = other->fclass == FI_CLASS_CNTR;

	if (other->fclass == FI_CLASS_CQ && !hmem_object_of(other)) {
		endpoint->ep->core->min_rndv_recv = SIZE_MAX;
		return hide(endpoint->peers, "the hook cannot see the entries of a peer CQ");
	}
	if (other->fclass == FI_CLASS_CQ && is_plain && !endpoint->enabled)
		put_off_limits(endpoint, flags & FI_RECV ? HMEM_RX : HMEM_TX,
			       HMEM_SELF(struct hmem_cq, other));
	if (flags & FI_RECV && (is_counter || flags & FI_SELECTIVE_COMPLETION))
		endpoint->needs_early_records = true;
	if (is_counter && flags & FI_REMOTE_READ)
		return hide(endpoint->peers, "a counter of remote reads would be wrong");
	return 0;
}

static int follow_name(struct hmem_peer_ep *endpoint)
{
	int ret;

	hmem_peers_lock(endpoint->peers);
	ret = hmem_card_follow_name(endpoint);
	hmem_peers_unlock(endpoint->peers);
	return ret;
}

/* A file must be there before the endpoint can be reached. Other names are settled only later. */
int hmem_peer_ep_enable(struct hmem_peer_ep *endpoint)
{
	struct hmem_peer_domain *peers = endpoint->peers;
	int ret;

	hmem_peers_notice_gpu(peers);
	ret = peers->discovery == HMEM_BY_FILE ? follow_name(endpoint) : 0;
	if (!ret)
		ret = fi_enable(endpoint->ep->object.inner.ep);
	if (ret || endpoint->enabled)
		return ret;
	follow_name(endpoint);
	hmem_peer_ep_watch_receives(endpoint);
	set_ready(endpoint, true);
	pthread_mutex_lock(&peers->drain_lock);
	endpoint->enabled = true;
	LIST_INSERT_HEAD(&peers->enabled_eps, endpoint, enabled_link);
	pthread_mutex_unlock(&peers->drain_lock);
	return 0;
}

void hmem_peer_ep_pause(struct hmem_peer_ep *endpoint, bool paused)
{
	hmem_peers_lock(endpoint->peers);
	endpoint->closing = paused;
	hmem_peers_unlock(endpoint->peers);
	if (endpoint->enabled)
		set_ready(endpoint, !paused);
}

static void tell_peers_of_closing(const struct hmem_peer_ep *endpoint)
{
	struct hmem_conn *next;

	for (struct hmem_conn *conn = hmem_conn_first(endpoint->peers); conn; conn = next) {
		next = hmem_conn_next(conn);
		if (!hmem_conn_is_up(conn) ||
		    hmem_neighbour_vital_sign(conn->neighbour) == HMEM_SIGN_DEAD)
			continue;
		hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_EP_CLOSED });
		hmem_inbound_spoil(conn, endpoint->name_hash);
	}
}

void hmem_peer_ep_close(struct hmem_peer_ep *endpoint)
{
	struct hmem_peer_domain *peers = endpoint->peers;

	if (peers->envelope_count)
		hmem_ep_drain(endpoint->ep->core);
	hmem_peers_lock(peers);
	hmem_card_remove_file(endpoint);
	hmem_matches_collect(peers);
	hmem_calls_abandon(peers, endpoint->ep->core->pool);
	hmem_contact_forget(endpoint, FI_ADDR_UNSPEC);
	LIST_REMOVE(endpoint, link);
	tell_peers_of_closing(endpoint);
	hmem_peers_unlock(peers);

	pthread_mutex_lock(&peers->drain_lock);
	if (endpoint->enabled)
		LIST_REMOVE(endpoint, enabled_link);
	pthread_mutex_unlock(&peers->drain_lock);
	set_ready(endpoint, true);
	endpoint->ep->core->peer = NULL;
	free(endpoint);
}

int hmem_peer_cntr_close(struct hmem_peer_domain *peers, struct hmem_cntr *cntr)
{
	struct hmem_call *call;
	int ret;

	hmem_peers_lock(peers);
	hmem_matches_collect(peers);
	ret = fi_close(cntr->object.inner.fid);
	LIST_FOREACH(call, &peers->calls, link) {
		if (!ret && call->cntr == cntr) {
			call->cntr = NULL;
			hmem_object_release(&cntr->object);
		}
	}
	hmem_peers_unlock(peers);
	return ret;
}

void hmem_peer_av_remove(struct hmem_peer_domain *peers, const struct fid_av *av, fi_addr_t address)
{
	struct hmem_peer_ep *endpoint;

	hmem_name_forget(peers, av, address);
	hmem_peers_lock(peers);
	LIST_FOREACH(endpoint, &peers->endpoints, link)
		if (hmem_peer_ep_av(endpoint) == av)
			hmem_contact_forget(endpoint, address);
	hmem_peers_unlock(peers);
}
