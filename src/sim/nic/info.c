/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo(): what the NIC offers, and to whom. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "nic.h"

/* libfabric's private mark on the queries of rxm and rxd. */
#define FROM_UPPER_LAYER (1ULL << 59)

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define TX_ROLES (FI_SEND | FI_READ | FI_WRITE)
#define RX_ROLES (FI_RECV | HMEM_FI_REMOTE_ACCESS)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RX_EXTRAS \
	(FI_MULTI_RECV | HMEM_FI_TAGGED_MULTI_RECV | FI_DIRECTED_RECV | FI_SOURCE | FI_RMA_EVENT)
#define ALL_CAPS (KINDS | TX_ROLES | RX_ROLES | REACH | RX_EXTRAS | FI_FENCE | FI_HMEM)
#define ORDER \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_WAS | \
	 FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_SAS)
#define QUEUE_SIZE ((size_t)1 << 20)
#define OBJECT_LIMIT 65536

/* The hints, with zeroes for the parts that they leave out. */
struct wishes {
	uint64_t caps;
	uint64_t mode;
	uint32_t addr_format;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
	struct fi_fabric_attr fabric;
};

static void read_hints(const struct fi_info *hints, struct wishes *wishes)
{
	*wishes = (struct wishes){ .mode = UINT64_MAX,
				   .domain.mr_mode = ~(HMEM_FI_MR_BASIC | HMEM_FI_MR_SCALABLE) };
	if (!hints)
		return;
	wishes->caps = hints->caps;
	wishes->mode = hints->mode;
	wishes->addr_format = hints->addr_format;
	if (hints->tx_attr)
		wishes->tx = *hints->tx_attr;
	if (hints->rx_attr)
		wishes->rx = *hints->rx_attr;
	if (hints->ep_attr)
		wishes->ep = *hints->ep_attr;
	if (hints->fabric_attr)
		wishes->fabric = *hints->fabric_attr;
	/* Newer headers than the library would describe more than it allocated. */
	if (hints->domain_attr)
		memcpy(&wishes->domain, hints->domain_attr,
		       offsetof(struct fi_domain_attr, tclass));
}

static bool lists_us(const char *names)
{
	const char *ours = simnic_profile()->name;

	if (!names || *names == '^')
		return false;
	while (*names) {
		const size_t len = strcspn(names, ",;");

		if (len == strlen(ours) && !strncasecmp(names, ours, len))
			return true;
		names += len + (names[len] != '\0');
	}
	return false;
}

static bool is_our_name(const char *name)
{
	return !name || !strcmp(name, simnic_profile()->name);
}

static uint64_t choose_caps(const struct wishes *wishes)
{
	uint64_t caps = wishes->caps | wishes->tx.caps | wishes->rx.caps | wishes->domain.caps;

	if (!caps)
		return ALL_CAPS & ~(FI_HMEM | HMEM_FI_TAGGED_MULTI_RECV);
	if (!(caps & KINDS))
		caps |= KINDS;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & (FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS)))
		caps |= FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS;
	return caps | REACH | FI_MULTI_RECV | FI_FENCE;
}

static size_t cq_data_size(void)
{
	if (simnic_switches()->cq_data_size)
		return simnic_switches()->cq_data_size;
	return simnic_profile()->cq_data_size ? simnic_profile()->cq_data_size : sizeof(uint64_t);
}

static bool is_within_limits(const struct wishes *wishes)
{
	return hmem_max(wishes->tx.iov_limit, wishes->rx.iov_limit) <= simnic_iov_limit() &&
	       wishes->tx.rma_iov_limit <= simnic_target_limit() &&
	       wishes->tx.inject_size <= simnic_inject_size() &&
	       wishes->ep.max_msg_size <= simnic_max_msg_size() &&
	       wishes->domain.cq_data_size <= cq_data_size() && wishes->domain.mr_iov_limit <= 1 &&
	       wishes->ep.tx_ctx_cnt <= 1 && wishes->ep.rx_ctx_cnt <= 1;
}

static bool can_meet(const struct wishes *wishes, uint64_t caps)
{
	const struct simnic_switches *switches = simnic_switches();

	if (caps & ~ALL_CAPS || (caps & FI_HMEM && switches->no_hmem))
		return false;
	if (wishes->domain.data_progress == FI_PROGRESS_AUTO && !switches->auto_progress)
		return false;
	return (wishes->ep.type == FI_EP_UNSPEC || wishes->ep.type == FI_EP_RDM) &&
	       wishes->addr_format == FI_FORMAT_UNSPEC && is_our_name(wishes->fabric.name) &&
	       is_our_name(wishes->domain.name) && is_within_limits(wishes);
}

/* Restates the demands in the terms from before API 1.5, which cannot express all of them. */
static bool restate_mr_mode(int wished, int *mr_mode, uint64_t *mode)
{
	const int demands = *mr_mode;
	const bool needs_basic = demands & (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);

	if (demands & FI_MR_LOCAL)
		*mode |= HMEM_FI_LOCAL_MR;
	*mr_mode =
		needs_basic || wished == HMEM_FI_MR_BASIC ? HMEM_FI_MR_BASIC : HMEM_FI_MR_SCALABLE;
	return !(demands & (FI_MR_ENDPOINT | FI_MR_HMEM)) &&
	       !(needs_basic && wished == HMEM_FI_MR_SCALABLE);
}

/* What the profile puts in its answer whether or not the application offered it. */
static int unasked_mr_mode(int wished)
{
	const int modern = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	const struct simnic_profile *profile = simnic_profile();

	return (profile->always_needs_mr_hmem && !simnic_switches()->no_hmem ? FI_MR_HMEM : 0) |
	       (profile->scalable_by_default && !(wished & modern) ? HMEM_FI_MR_SCALABLE : 0);
}

/* Sets `caps`, `mode` and `mr_mode` to the answer. False if the application would not comply. */
static bool settle(uint32_t version, struct wishes *wishes)
{
	const uint64_t caps = choose_caps(wishes);
	const int wished = wishes->domain.mr_mode;
	const bool needs_mr_hmem = caps & FI_HMEM && !simnic_profile()->maps_buffers;
	int mr_mode = simnic_mr_mode() | (needs_mr_hmem ? FI_MR_HMEM : 0);
	uint64_t mode = simnic_mode();
	bool agreed = !(mr_mode & ~wished);

	if (version < FI_VERSION(1, 5) || wished == HMEM_FI_MR_BASIC ||
	    wished == HMEM_FI_MR_SCALABLE)
		agreed = restate_mr_mode(wished, &mr_mode, &mode);
	if (!agreed || mode & ~wishes->mode || !can_meet(wishes, caps))
		return false;
	wishes->caps = caps;
	wishes->mode = mode;
	wishes->domain.mr_mode = mr_mode | unasked_mr_mode(wished);
	return true;
}

static void describe_endpoint(const struct wishes *wishes, struct fi_info *info)
{
	const size_t depth = simnic_switches()->queue_depth;

	info->tx_attr->caps = info->caps & (KINDS | TX_ROLES | FI_FENCE | FI_HMEM);
	info->tx_attr->mode = info->mode;
	info->tx_attr->op_flags = wishes->tx.op_flags;
	info->tx_attr->msg_order = ORDER | wishes->tx.msg_order;
	info->tx_attr->inject_size = simnic_inject_size();
	info->tx_attr->size = depth ? depth : QUEUE_SIZE;
	info->tx_attr->iov_limit = simnic_iov_limit();
	info->tx_attr->rma_iov_limit = simnic_target_limit();

	info->rx_attr->caps = info->caps & (KINDS | RX_ROLES | RX_EXTRAS | FI_HMEM);
	info->rx_attr->mode = info->mode;
	info->rx_attr->op_flags = wishes->rx.op_flags;
	info->rx_attr->msg_order = ORDER | wishes->rx.msg_order;
	info->rx_attr->size = QUEUE_SIZE;
	info->rx_attr->iov_limit = simnic_iov_limit();

	info->ep_attr->type = FI_EP_RDM;
	info->ep_attr->protocol_version = 1;
	info->ep_attr->max_msg_size = simnic_max_msg_size();
	info->ep_attr->msg_prefix_size = simnic_prefix_size();
	info->ep_attr->max_order_raw_size = simnic_max_msg_size();
	info->ep_attr->max_order_war_size = simnic_max_msg_size();
	info->ep_attr->max_order_waw_size = simnic_max_msg_size();
	info->ep_attr->mem_tag_format =
		wishes->ep.mem_tag_format ? wishes->ep.mem_tag_format : 0xaaaaaaaaaaaaaaaaULL;
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;
}

static void describe_domain(const struct fi_domain_attr *wished, struct fi_domain_attr *attr)
{
	attr->threading = wished->threading ? wished->threading : FI_THREAD_SAFE;
	attr->control_progress =
		wished->control_progress ? wished->control_progress : FI_PROGRESS_AUTO;
	attr->data_progress =
		simnic_switches()->auto_progress ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	attr->resource_mgmt = FI_RM_ENABLED;
	attr->av_type = wished->av_type;
	attr->mr_mode = wished->mr_mode;
	attr->mr_key_size = simnic_key_size();
	attr->cq_data_size = cq_data_size();
	attr->cq_cnt = attr->cntr_cnt = attr->ep_cnt = OBJECT_LIMIT;
	attr->tx_ctx_cnt = attr->rx_ctx_cnt = OBJECT_LIMIT;
	attr->max_ep_tx_ctx = attr->max_ep_rx_ctx = 1;
	attr->mr_iov_limit = 1;
	attr->mr_cnt = QUEUE_SIZE;
	attr->caps = REACH;
}

/* The core reads the result by its own layout, which only its newest fi_dupinfo() promises. */
static struct fi_info *allocate_info(void)
{
	void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(fi_dupinfo) *newest = library ? dlsym(library, "fi_dupinfo") : NULL;
	struct fi_info *info = newest ? newest(NULL) : fi_allocinfo();

	if (library)
		dlclose(library);
	return info;
}

int simnic_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **result)
{
	struct wishes wishes;
	struct fi_info *info;

	read_hints(hints, &wishes);
	if (!lists_us(wishes.fabric.prov_name) && !lists_us(getenv("FI_PROVIDER")))
		return -FI_ENODATA;
	if (flags & FROM_UPPER_LAYER || !settle(version, &wishes))
		return -FI_ENODATA;
	info = allocate_info();
	if (!info)
		return -FI_ENOMEM;
	info->caps = wishes.caps;
	info->mode = wishes.mode;
	describe_endpoint(&wishes, info);
	describe_domain(&wishes.domain, info->domain_attr);
	info->domain_attr->name = strdup(simnic_profile()->name);
	info->fabric_attr->name = strdup(simnic_profile()->name);
	if (!info->domain_attr->name || !info->fabric_attr->name) {
		fi_freeinfo(info);
		return -FI_ENOMEM;
	}
	*result = info;
	return 0;
}
