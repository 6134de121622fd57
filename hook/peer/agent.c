/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an agent. */
#include "peer/agent.h"

#include <stdlib.h>
#include <sys/random.h>

#include "hmem/compat.h"
#include "hmem/log.h"
#include "peer/call.h"
#include "peer/errand.h"
#include "peer/match.h"
#include "peer/parcel.h"
#include "peer/peer.h"
#include "peer/served.h"

enum {
	FAREWELL_MS = 1000,
	RETRY_US = 200
};

const struct iovec hmem_nothing = { (void *)&hmem_nothing, 0 };

void *hmem_insist_on(size_t bytes)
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

int hmem_agent_get_bounce(struct hmem_peer_domain *agent, const struct hmem_memory *memory,
			  size_t len, struct hmem_bounce **bounce)
{
	const int ret = hmem_bounce_get(
		&agent->domain->bounces,
		&(struct hmem_bounce_request){ .len = len, .memory = memory }, bounce);

	if (!ret)
		return 0;
	*bounce = NULL;
	return HMEM_REFUSE(-ret, "cannot get a bounce buffer of %zu bytes: %s; free host memory",
			   len, fi_strerror(-ret));
}

void hmem_agent_put_bounce(struct hmem_peer_domain *agent, struct hmem_bounce **bounce)
{
	if (*bounce)
		hmem_bounce_put(&agent->domain->bounces, *bounce);
	*bounce = NULL;
}

/* Where a read can bring an earlier peer's card, the endpoint's name on it gives that away. */
static bool needs_directory(const struct hmem_domain *domain, const struct fi_info *info)
{
	return info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ||
	       hmem_has_quirk(domain->quirks, HMEM_QUIRK_HIDES_RMA_ERRORS);
}

static const char *find_obstacle(const struct hmem_domain *domain, const struct fi_info *info)
{
	const uint32_t api_version = domain->api_version;
	const int mr_mode = info->domain_attr->mr_mode;

	if (!info->ep_attr || !info->tx_attr || !info->rx_attr || !info->fabric_attr ||
	    info->ep_attr->type != FI_EP_RDM)
		return "it is for RDM endpoints only";
	if (api_version < FI_VERSION(1, 5) || info->mode & HMEM_FI_LOCAL_MR ||
	    mr_mode &
		    (HMEM_FI_MR_BASIC | FI_MR_PROV_KEY | FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_RAW))
		return "the provider chooses the MR keys, or needs local or endpoint registrations";
	if (info->mode & (FI_MSG_PREFIX | FI_ASYNC_IOV | FI_RX_CQ_DATA))
		return "the provider needs FI_MSG_PREFIX, FI_ASYNC_IOV or FI_RX_CQ_DATA";
	if (api_version >= FI_VERSION(2, 0) && info->caps & HMEM_FI_TAGGED_MULTI_RECV)
		return "it cannot deliver to tagged multi-receive buffers";
	if (!hmem_cards_map() && needs_directory(domain, info))
		return "the address where peers look for its cards is in use";
	return NULL;
}

static struct hmem_peer_domain *create(struct hmem_domain *domain, const struct fi_info *info)
{
	struct hmem_peer_domain *agent = hmem_object_alloc(sizeof(*agent));

	if (!agent)
		return NULL;
	agent->domain = domain;
	agent->counters = &domain->counters;
	agent->id = hmem_random();
	agent->card_place = HMEM_NO_CARD;
	agent->virtual_addresses = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	agent->uses_directory = needs_directory(domain, info);
	agent->addr_format = info->addr_format;
	pthread_mutex_init(&agent->lock, NULL);
	pthread_mutex_init(&agent->tending, NULL);
	TAILQ_INIT(&agent->busy_links);
	TAILQ_INIT(&agent->matches);
	TAILQ_INIT(&agent->inbox);
	return agent;
}

static int start(struct hmem_peer_domain *agent, const struct fi_info *info)
{
	const struct hmem_domain *domain = agent->domain;
	int ret = hmem_copiers_open(domain->settings.peer_copiers, &agent->copiers);

	if (!ret)
		ret = hmem_channel_open(&agent->channel, info, domain->api_version);
	if (!ret)
		ret = hmem_mailboxes_open(agent);
	if (ret)
		return ret;
	hmem_card_write(&agent->card, agent->id, 0, &agent->channel.name);
	agent->card_place = hmem_cards_enter(&agent->card);
	return hmem_agent_start_thread(agent);
}

int hmem_peer_open(struct hmem_domain *domain, const struct fi_info *info)
{
	struct hmem_peer_domain *agent = NULL;
	int ret = 0;

	domain->peer_off_reason = find_obstacle(domain, info);
	if (!domain->peer_off_reason) {
		agent = create(domain, info);
		ret = agent ? start(agent, info) : -FI_ENOMEM;
	}
	if (ret && agent)
		hmem_peer_close(agent);
	if (ret == -FI_ENODATA)
		domain->peer_off_reason = "the provider lacks tagged messages, RMA, 64-bit keys or "
					  "64-bit remote CQ data";
	else if (ret)
		return HMEM_REFUSE(-ret, "cannot open the channel to peers: %s", fi_strerror(-ret));
	if (domain->peer_off_reason)
		HMEM_WARN(HMEM_SETTING_PREFIX "PEER has no effect on this domain: %s",
			  domain->peer_off_reason);
	else
		domain->peer = agent;
	return 0;
}

static int publish(struct hmem_peer_domain *agent, const void *addr, size_t len, uint64_t access,
		   uint64_t key, struct fid_mr **published)
{
	struct fid_mr *mr;
	int ret;

	if (*published)
		return 0;
	ret = fi_mr_reg(agent->domain->object.inner.domain, addr, len, access, 0, key, 0, &mr,
			NULL);
	if (ret)
		return HMEM_REFUSE(-ret, "cannot register the card for peers: %s",
				   fi_strerror(-ret));
	*published = mr;
	return 0;
}

int hmem_peer_publish(struct hmem_peer_domain *agent)
{
	const bool all = agent->uses_directory;
	const void *cards = all ? (const void *)HMEM_DIRECTORY_ADDRESS : &agent->card;
	const int ret = publish(agent, cards, (all ? HMEM_WIRE_CARDS : 1) * sizeof(agent->card),
				FI_REMOTE_READ, HMEM_CARD_KEY, &agent->published[0]);

	return ret ? ret :
		     publish(agent, cards, 0, FI_REMOTE_WRITE, HMEM_SINK_KEY, &agent->published[1]);
}

void hmem_peer_unpublish(struct hmem_peer_domain *agent)
{
	for (size_t i = 0; i < HMEM_COUNT(agent->published); i++)
		if (agent->published[i] && !fi_close(&agent->published[i]->fid))
			agent->published[i] = NULL;
}

/* Closing a connection can lose what was sent last, which a peer's operation may be waiting for. */
static void say_farewell(struct hmem_peer_domain *agent)
{
	const int64_t deadline = hmem_deadline(FAREWELL_MS);
	struct hmem_link *next;

	for (struct hmem_link *link = hmem_link_first(agent); link; link = next) {
		next = hmem_link_next(link);
		if (link->far_secret &&
		    hmem_neighbour_vital_sign(link->neighbour) != HMEM_SIGN_DEAD) {
			hmem_link_say_bye(link);
		} else {
			link->said_bye = true;
			hmem_link_fail(link, FI_ECANCELED, "");
		}
	}
	while (hmem_link_first(agent) && hmem_time_left(deadline, 1))
		if (!hmem_agent_turn(agent))
			usleep(RETRY_US);
	agent->closing = true;
	while ((next = hmem_link_first(agent))) {
		next->said_bye = true;
		hmem_link_fail(next, FI_ECANCELED, "");
	}
	hmem_agent_turn(agent);
}

void hmem_peer_close(struct hmem_peer_domain *agent)
{
	hmem_agent_stop_thread(agent);
	hmem_cards_strike(agent->card_place);

	/* Tickets that were read after their endpoint had closed. */
	hmem_matches_collect(agent);
	hmem_calls_abandon(agent, NULL);
	if (agent->mailboxes)
		say_farewell(agent);
	hmem_channel_close(&agent->channel);
	hmem_links_free(agent);
	hmem_errands_free(agent);
	if (agent->copiers)
		hmem_copiers_close(agent->copiers);
	free(agent->mailboxes);
	free(agent);
}

unsigned hmem_peer_copiers(const struct hmem_peer_domain *agent)
{
	return hmem_copiers_available(agent->copiers) | 1U << FI_HOOK_HMEM_PROVIDER;
}

void hmem_peer_flush(struct hmem_peer_domain *agent)
{
	hmem_agent_enter(agent);
	hmem_copiers_flush(agent->copiers);
	hmem_agent_leave(agent);
}

bool hmem_peer_intercept(struct hmem_peer_domain *agent, struct hmem_comp *held)
{
	const uint64_t served_write = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;

	if ((held->entry.flags & served_write) == served_write && !held->entry.len && !held->error)
		hmem_served_mend_entry(agent, &held->entry);
	return hmem_errand_complete(agent, held);
}
