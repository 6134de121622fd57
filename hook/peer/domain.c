/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a domain's side of the protocol step by step, and closing it. */
#include "peer/domain.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/random.h>

#include "hmem/compat.h"
#include "hmem/host.h"
#include "hmem/log.h"
#include "peer/call.h"
#include "peer/card.h"
#include "peer/packet.h"
#include "peer/peer.h"
#include "peer/probe.h"
#include "peer/progress.h"
#include "peer/rndv_recv.h"
#include "peer/rndv_send.h"
#include "peer/thread.h"

enum {
	FAREWELL_MS = 1000,
	RETRY_US = 200,
	SETTLING_POLLS = 50,
	MESSAGE_IDS_OF_SHORT_TOKENS = 1024
};

void *hmem_alloc_nofail(size_t bytes)
{
	void *memory;

	while (!(memory = calloc(1, bytes)))
		usleep(RETRY_US);
	return memory;
}

uint64_t hmem_random(void)
{
	uint64_t value = 0;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
		value = ((uint64_t)hmem_clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 44) *
			0x9e3779b97f4a7c15ULL;
	return value ? value : 1;
}

int hmem_peers_get_bounce(struct hmem_peer_domain *peers, const struct hmem_memory *memory,
			  size_t len, struct hmem_bounce **bounce)
{
	const struct hmem_bounce_request request = {
		.len = len, .memory = memory, .mr_ops = hmem_control_mr_ops(&peers->control)
	};
	const int ret = hmem_bounce_get(&peers->domain->bounces, &request, bounce);

	if (!ret)
		return 0;
	*bounce = NULL;
	return HMEM_REFUSE(-ret, "cannot get a bounce buffer of %zu bytes: %s; free host memory",
			   len, fi_strerror(-ret));
}

void hmem_peers_put_bounce(struct hmem_peer_domain *peers, struct hmem_bounce **bounce)
{
	if (*bounce)
		hmem_bounce_put(&peers->domain->bounces, *bounce);
	*bounce = NULL;
}

static enum hmem_discovery choose_discovery(const struct hmem_domain *domain,
					    const struct fi_info *info)
{
	const int mr_mode = info->domain_attr->mr_mode;

	if (hmem_has_quirk(domain->quirks, HMEM_QUIRK_PEERS_SHARE_DEV_SHM))
		return HMEM_BY_FILE;
	/* A short key for the card would be too likely to be one that the application wants. */
	if (mr_mode & (FI_MR_PROV_KEY | FI_MR_ENDPOINT | FI_MR_VIRT_ADDR) ||
	    info->domain_attr->mr_key_size < sizeof(uint32_t))
		return HMEM_BY_NAME;
	return HMEM_BY_READ;
}

static const char *find_obstacle(const struct hmem_domain *domain, const struct fi_info *info)
{
	const int mr_mode = info->domain_attr->mr_mode;

	if (!info->ep_attr || !info->tx_attr || !info->rx_attr || !info->fabric_attr ||
	    info->ep_attr->type != FI_EP_RDM)
		return "it is for RDM endpoints only";
	if (domain->api_version < FI_VERSION(1, 5) || info->mode & HMEM_FI_LOCAL_MR ||
	    mr_mode & (HMEM_FI_MR_BASIC | FI_MR_RAW))
		return "the domain has raw keys, or the MR modes from before libfabric 1.5";
	if (info->mode & (FI_MSG_PREFIX | FI_RX_CQ_DATA))
		return "the provider needs FI_MSG_PREFIX or FI_RX_CQ_DATA";
	if (domain->api_version >= FI_VERSION(2, 0) && info->caps & HMEM_FI_TAGGED_MULTI_RECV)
		return "it cannot deliver to tagged multi-receive buffers";
	if (hmem_has_quirk(domain->quirks, HMEM_QUIRK_LOSES_FIRST_ADDRESS))
		return "the provider cannot look up its peers' addresses; that of libfabric 2.6 "
		       "can";
	if (mr_mode & FI_MR_PROV_KEY && info->domain_attr->mr_key_size &&
	    info->domain_attr->mr_key_size < sizeof(uint32_t))
		return "the provider's keys are too short to be marked";
	if (choose_discovery(domain, info) == HMEM_BY_NAME && info->addr_format == FI_ADDR_STR)
		return "the provider's names are strings, which cannot carry a suffix";
	return NULL;
}

static struct hmem_peer_domain *create(struct hmem_domain *domain, const struct fi_info *info)
{
	struct hmem_peer_domain *peers = hmem_object_alloc(sizeof(*peers));

	if (!peers)
		return NULL;
	peers->domain = domain;
	peers->counters = &domain->counters;
	peers->discovery = choose_discovery(domain, info);
	peers->marks_keys = info->domain_attr->mr_mode & FI_MR_PROV_KEY;
	peers->addr_format = info->addr_format;
	peers->who.id = hmem_random();
	peers->card.stamp = htole64(HMEM_WIRE_STAMP);
	peers->proof_fd = -1;
	hmem_control_init(&peers->control, domain->quirks);
	pthread_mutex_init(&peers->lock, NULL);
	pthread_mutex_init(&peers->drain_lock, NULL);
	TAILQ_INIT(&peers->busy_conns);
	TAILQ_INIT(&peers->ended_conns);
	TAILQ_INIT(&peers->matches);
	TAILQ_INIT(&peers->inbox);
	return peers;
}

int hmem_peers_open_control(struct hmem_peer_domain *peers)
{
	int ret;

	if (peers->has_control)
		return 0;
	ret = hmem_control_open(&peers->control, &peers->who.name);
	if (!ret && peers->discovery == HMEM_BY_NAME && !peers->marks_keys)
		ret = hmem_control_expose(&peers->control, &peers->card);
	if (!ret)
		ret = hmem_mailboxes_open(peers);
	if (ret) {
		hmem_control_close(&peers->control);
		return HMEM_REFUSE(-ret, "cannot open the control endpoint for peers: %s",
				   fi_strerror(-ret));
	}
	peers->has_control = true;
	return 0;
}

static void close_control(struct hmem_peer_domain *peers)
{
	peers->has_control = false;
	hmem_control_stop(&peers->control);
	hmem_conns_detach(peers);
	hmem_probes_free(peers);
	hmem_mailboxes_free(peers);
	if (peers->has_connected)
		hmem_bounce_close_mrs(&peers->domain->bounces, &peers->control.mr_ops);
	hmem_control_close(&peers->control);
}

void hmem_peers_replace_control(struct hmem_peer_domain *peers)
{
	close_control(peers);
	peers->who.id = hmem_random();
	hmem_peers_expect_transfers(peers);
}

/*
 * Finds the info of a control endpoint, and changes the way of discovery if it has to.
 * For a program with no RMA, rxm shows none of the MR modes that RMA on verbs would need. No card
 * can be read there, but none is needed, as there are no keys to ask about.
 */
static int settle_discovery(struct hmem_peer_domain *peers, const struct fi_info *info)
{
	const bool reads_cards = peers->discovery != HMEM_BY_FILE && !peers->marks_keys;
	const uint32_t version = peers->domain->api_version;
	const int ret = hmem_control_find_info(&peers->control, info, version, reads_cards);

	if (ret != -FI_ENODATA || !reads_cards || info->caps & (FI_RMA | FI_ATOMIC) ||
	    info->addr_format == FI_ADDR_STR)
		return ret;
	peers->discovery = HMEM_BY_NAME;
	peers->marks_keys = true;
	return hmem_control_find_info(&peers->control, info, version, false);
}

static int configure(struct hmem_peer_domain *peers, const struct fi_info *info)
{
	const int ret = settle_discovery(peers, info);
	bool is_wide;

	if (ret)
		return ret;
	is_wide = peers->control.info->domain_attr->cq_data_size >= sizeof(uint64_t);
	peers->cq_data_mask = is_wide ? UINT64_MAX : UINT32_MAX;
	peers->message_ids = is_wide ? HMEM_WIRE_MOST_MESSAGES : MESSAGE_IDS_OF_SHORT_TOKENS;
	return peers->discovery == HMEM_BY_NAME ? hmem_peers_open_control(peers) : 0;
}

int hmem_peer_open(struct hmem_domain *domain, const struct fi_info *info)
{
	struct hmem_support *support = &domain->support;
	struct hmem_peer_domain *peers = NULL;
	int ret = 0;

	domain->peer_off_reason = find_obstacle(domain, info);
	if (!domain->peer_off_reason) {
		peers = create(domain, info);
		ret = peers ? configure(peers, info) : -FI_ENOMEM;
	}
	if (ret && peers)
		hmem_peer_close(peers);
	if (ret == -FI_ENODATA)
		domain->peer_off_reason = "fi_getinfo() found no second endpoint like this one for "
					  "the hooks' own messages";
	else if (ret)
		return ret;
	if (domain->peer_off_reason) {
		HMEM_WARN(HMEM_SETTING_PREFIX "PEER has no effect on this domain: %s",
			  domain->peer_off_reason);
		return 0;
	}
	domain->peer = peers;
	support->domain.thread_safe = support->endpoints.thread_safe = true;
	support->domain.rma = support->endpoints.rma = peers->discovery == HMEM_BY_READ;
	return 0;
}

static void watch_receives(const struct hmem_peer_domain *peers)
{
	const struct hmem_peer_ep *endpoint;

	LIST_FOREACH(endpoint, &peers->endpoints, link)
		hmem_peer_ep_watch_receives(endpoint);
}

static int complete_card(struct hmem_peer_domain *peers)
{
	int ret;

	if (peers->has_full_card && peers->has_control)
		return 0;
	ret = hmem_peers_open_control(peers);
	if (!ret)
		ret = hmem_card_complete(peers);
	if (!ret)
		hmem_card_open_proof(peers);
	peers->has_full_card = !ret;
	watch_receives(peers);
	return ret;
}

void hmem_peers_notice_gpu(struct hmem_peer_domain *peers)
{
	if (peers->noticed_gpu || hmem_no_runtime() ||
	    !hmem_device_in_use(peers->domain->settings.runtimes))
		return;
	hmem_peers_lock(peers);
	/* Peers will now ask the hook about the keys that the card used to answer for. */
	(peers->card.key_count ? hmem_peers_activate : complete_card)(peers);
	peers->noticed_gpu = true;
	hmem_peers_unlock(peers);
}

static int open_copiers(struct hmem_peer_domain *peers)
{
	return peers->copiers ?
		       0 :
		       hmem_copiers_open(peers->domain->settings.peer_copiers, &peers->copiers);
}

int hmem_peers_activate(struct hmem_peer_domain *peers)
{
	int ret = complete_card(peers);

	if (peers->has_thread)
		return ret;
	if (!ret)
		ret = open_copiers(peers);
	if (!ret)
		ret = hmem_peers_start_thread(peers);
	peers->has_thread = !ret;
	return ret;
}

int hmem_peers_expect_transfers(struct hmem_peer_domain *peers)
{
	const int ret = hmem_peers_activate(peers);

	if (ret || peers->has_connected)
		return ret;
	hmem_domain_serialize(peers->domain);
	hmem_cq_wake_sleepers(peers->domain);
	peers->has_connected = true;
	watch_receives(peers);
	return 0;
}

/* Closing an endpoint can lose what was sent last, which a peer's operation may be waiting for. */
static void say_farewell(struct hmem_peer_domain *peers)
{
	const int64_t deadline = hmem_deadline(FAREWELL_MS);
	struct hmem_conn *conn;
	struct hmem_conn *next;

	peers->closing = true;
	for (conn = hmem_conn_first(peers); conn; conn = next) {
		next = hmem_conn_next(conn);
		if (conn->far_secret &&
		    hmem_neighbour_vital_sign(conn->neighbour) != HMEM_SIGN_DEAD)
			hmem_conn_send_bye(conn);
		else
			hmem_conn_drop(conn);
	}
	while (hmem_conn_first(peers) && hmem_time_left(deadline, 1))
		if (!hmem_peers_progress(peers))
			usleep(RETRY_US);
	while ((conn = hmem_conn_first(peers)))
		hmem_conn_drop(conn);
	hmem_peers_progress(peers);
}

/* The farewell can make a peer's provider return credits, and no call shows that they are due. */
static void let_provider_settle(struct hmem_peer_domain *peers)
{
	if (!hmem_has_quirk(peers->domain->quirks, HMEM_QUIRK_CRASHES_ON_UNREAD_ARRIVALS))
		return;
	for (int i = 0; i < SETTLING_POLLS; i++) {
		usleep(RETRY_US);
		hmem_peers_progress(peers);
	}
}

void hmem_peer_close(struct hmem_peer_domain *peers)
{
	hmem_peers_stop_thread(peers);

	/* These envelopes were read after their endpoints had closed. */
	hmem_matches_collect(peers);
	hmem_calls_abandon(peers, NULL);
	if (peers->has_connected) {
		say_farewell(peers);
		let_provider_settle(peers);
	}
	close_control(peers);
	hmem_control_destroy(&peers->control);
	hmem_conns_free(peers);
	hmem_envelopes_free(peers);
	if (peers->copiers)
		hmem_copiers_close(peers->copiers);
	if (peers->proof_fd >= 0)
		close(peers->proof_fd);
	free(peers);
}

unsigned hmem_peer_copiers(struct hmem_peer_domain *peers)
{
	unsigned available;

	hmem_peers_lock(peers);
	available = open_copiers(peers) ? 0 : hmem_copiers_available(peers->copiers);
	hmem_peers_unlock(peers);
	return available | 1U << FI_HOOK_HMEM_PROVIDER;
}

void hmem_peer_flush(struct hmem_peer_domain *peers)
{
	hmem_peers_lock(peers);
	if (peers->copiers)
		hmem_copiers_flush(peers->copiers);
	hmem_peers_unlock(peers);
}
