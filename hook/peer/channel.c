/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/channel.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

#include "hmem/compat.h"
#include "hmem/log.h"
#include "inner/library.h"
#include "inner/nesting.h"

enum {
	QUEUE_SIZE = 1024
};

/* The same interface as the application's, and any port. */
static void choose_source(struct fi_info *hints)
{
	struct sockaddr *source = hints->src_addr;
	const bool is_ip = source && (hints->addr_format == FI_SOCKADDR ||
				      hints->addr_format == FI_SOCKADDR_IN ||
				      hints->addr_format == FI_SOCKADDR_IN6);

	if (is_ip && source->sa_family == AF_INET) {
		((struct sockaddr_in *)hints->src_addr)->sin_port = 0;
	} else if (is_ip && source->sa_family == AF_INET6) {
		((struct sockaddr_in6 *)hints->src_addr)->sin6_port = 0;
	} else {
		free(hints->src_addr);
		hints->src_addr = NULL;
		hints->src_addrlen = 0;
	}
	if (!hints->src_addr && hints->addr_format != FI_ADDR_STR)
		return; /* the destination is all that tells the provider which interface */
	free(hints->dest_addr);
	hints->dest_addr = NULL;
	hints->dest_addrlen = 0;
}

/* FI_RMA and the threading level are for the application's domain, which will be given them. */
static void state_needs(struct fi_info *hints)
{
	struct fi_domain_attr *domain = hints->domain_attr;

	hints->caps = FI_TAGGED | FI_RMA;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->handle = NULL;
	*hints->tx_attr = (struct fi_tx_attr){ .msg_order = FI_ORDER_SAS };
	*hints->rx_attr = (struct fi_rx_attr){ .msg_order = FI_ORDER_SAS };
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = 0;
	hints->ep_attr->mem_tag_format = 0;
	hints->fabric_attr->fabric = NULL;
	domain->domain = NULL;
	domain->caps = 0;
	domain->threading = FI_THREAD_SAFE;
	domain->control_progress = domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = FI_AV_TABLE;
	domain->mr_mode &= FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
	domain->cq_data_size = sizeof(uint64_t);
	choose_source(hints);
}

static int find_info(struct hmem_channel *channel, const struct fi_info *info, uint32_t api_version)
{
	struct fi_info *hints = hmem_library()->dupinfo(info);
	struct fi_info *found;
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	state_needs(hints);
	ret = hmem_library()->getinfo(api_version, NULL, NULL, 0, hints, &found);
	hmem_library()->freeinfo(hints);
	if (ret)
		return ret;
	channel->info = found;
	if (channel->info->domain_attr->mr_key_size < sizeof(uint64_t) ||
	    channel->info->ep_attr->max_msg_size < HMEM_WIRE_MOST_CHUNK)
		return -FI_ENODATA;
	channel->info->rx_attr->size = hmem_min(channel->info->rx_attr->size, QUEUE_SIZE);
	channel->info->tx_attr->size = hmem_min(channel->info->tx_attr->size, QUEUE_SIZE);
	return 0;
}

static int note_opened(struct hmem_channel *channel, int ret)
{
	channel->opened += !ret;
	return ret;
}

static int open_objects(struct hmem_channel *channel)
{
	struct fi_info *info = channel->info;
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	size_t len = sizeof(channel->name.bytes) - 1;
	int ret = note_opened(channel,
			      hmem_library()->fabric(info->fabric_attr, &channel->fabric, NULL));

	if (!ret)
		ret = note_opened(channel,
				  fi_domain(channel->fabric, info, &channel->domain, NULL));
	if (!ret)
		ret = note_opened(channel,
				  fi_av_open(channel->domain, &av_attr, &channel->av, NULL));
	if (!ret)
		ret = note_opened(channel,
				  fi_cq_open(channel->domain, &cq_attr, &channel->cq, NULL));
	if (!ret)
		ret = note_opened(channel, fi_endpoint(channel->domain, info, &channel->ep, NULL));
	if (!ret)
		ret = fi_ep_bind(channel->ep, &channel->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(channel->ep, &channel->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_enable(channel->ep);
	if (!ret)
		ret = fi_getname(&channel->ep->fid, channel->name.bytes, &len);
	channel->name.len = len;
	return ret;
}

static void drive(struct hmem_progress_cb *idler)
{
	struct fi_cq_msg_entry unused;

	fi_cq_read(HMEM_CONTAINER(idler, struct hmem_channel, idler)->cq, &unused, 0);
}

int hmem_channel_open(struct hmem_channel *channel, const struct fi_info *info,
		      uint32_t api_version)
{
	int ret;

	channel->idler.run = drive;
	hmem_nesting_enter();
	ret = find_info(channel, info, api_version);
	if (!ret)
		ret = open_objects(channel);
	hmem_nesting_leave();
	return ret;
}

void hmem_channel_close(struct hmem_channel *channel)
{
	struct fid *const fids[] = { (struct fid *)channel->fabric, (struct fid *)channel->domain,
				     (struct fid *)channel->av, (struct fid *)channel->cq,
				     (struct fid *)channel->ep };

	/*
	 * Once a peer has died in mid-transfer, rxm says -FI_EBUSY, and would crash if asked again.
	 * Nothing drives what is left, so its buffers can go.
	 */
	for (int refusals = 0; channel->opened && refusals < 2;) {
		const int ret = fi_close(fids[channel->opened - 1]);

		if (ret == -FI_EBUSY)
			break;
		if (ret)
			refusals++;
		else
			channel->opened--;
	}
	if (channel->opened)
		HMEM_WARN("the provider will not close the channel to peers; leaving it");
	if (channel->info)
		hmem_library()->freeinfo(channel->info);
}

int hmem_channel_insert(struct hmem_channel *channel, const struct hmem_name *name,
			fi_addr_t *address)
{
	/* A provider reads as many bytes as its own names have, or up to a string's end. */
	if (channel->info->addr_format != FI_ADDR_STR && name->len != channel->name.len)
		return -FI_EINVAL;
	return fi_av_insert(channel->av, name->bytes, 1, address, 0, NULL) == 1 ? 0 :
										  -FI_EADDRNOTAVAIL;
}

size_t hmem_channel_poll(struct hmem_channel *channel, struct hmem_channel_event *events)
{
	union hmem_cq_err_entry error = { .tail.src_addr = 0 };
	struct fi_cq_msg_entry entries[HMEM_CHANNEL_BATCH];
	const ssize_t count = fi_cq_read(channel->cq, entries, HMEM_CHANNEL_BATCH);

	for (ssize_t i = 0; i < count; i++)
		events[i] = (struct hmem_channel_event){ entries[i].op_context, entries[i].len, 0 };
	if (count != -FI_EAVAIL || channel->cq->ops->readerr(channel->cq, &error.entry, 0) <= 0)
		return count > 0 ? (size_t)count : 0;
	*events = (struct hmem_channel_event){ error.entry.op_context, 0,
					       error.entry.err ? abs(error.entry.err) : FI_EOTHER };
	return events->context != NULL;
}
