/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's half of a transfer: remote access, and handing messages to the receive queues. */
#include <stdlib.h>
#include <string.h>

#include "op.h"

struct window {
	struct simnic_mr *mr;
	char *addr;
	size_t len;
};

static uint64_t access_for(const struct simnic_header *header)
{
	if (!simnic_verb_fetches(header->verb))
		return FI_REMOTE_WRITE;
	if (header->verb == SIMNIC_READ || header->atomic_op == FI_ATOMIC_READ)
		return FI_REMOTE_READ;
	return HMEM_FI_REMOTE_ACCESS;
}

static int open_window(struct simnic_ep *ep, const struct fi_rma_iov *target, uint64_t access,
		       struct window *window)
{
	struct simnic_mr *mr = simnic_mr_by_key(ep->domain, target->key);
	uintptr_t base;

	*window = (struct window){ .mr = mr };
	if (!target->len)
		return 0;
	if (!mr || !simnic_mr_serves(mr, ep) || access & ~mr->access)
		return -FI_EACCES;
	base = ep->domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)mr->region.addr : 0;
	if (!hmem_within(target->addr, target->len, base, mr->region.len))
		return -FI_EACCES;
	window->addr = mr->region.addr + (target->addr - base);
	window->len = target->len;
	return simnic_buffers_check_region(ep, &mr->region, window->addr, window->len);
}

static int copy_windows(const struct window *windows, size_t count, char *bytes, bool to_windows)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < count; bytes += windows[i++].len)
		if (windows[i].len)
			ret = simnic_region_copy(&windows[i].mr->region, windows[i].addr, bytes,
						 windows[i].len, to_windows);
	return ret;
}

static int compute(const struct window *windows, size_t count, struct simnic_packet *packet,
		   struct simnic_packet *reply)
{
	char *values = malloc(packet->header.extent + 1);
	int ret = values ? copy_windows(windows, count, values, false) : -FI_ENOMEM;

	if (!ret)
		memcpy(reply->payload, values, reply->header.len);
	if (!ret && packet->header.atomic_op != FI_ATOMIC_READ) {
		simnic_alu_apply(&packet->header, values, packet->payload);
		ret = copy_windows(windows, count, values, true);
	}
	free(values);
	return ret;
}

static void count_access(struct simnic_ep *ep, const struct simnic_header *header,
			 const struct window *windows, size_t count)
{
	const bool fetches = simnic_verb_fetches(header->verb);

	simnic_cntr_count(ep->cntrs[fetches ? SIMNIC_REMOTE_READS : SIMNIC_REMOTE_WRITES], false);
	for (size_t i = 0; access_for(header) & FI_REMOTE_WRITE && i < count; i++)
		if (windows[i].mr)
			simnic_cntr_count(windows[i].mr->cntr, false);
}

static int access_memory(struct simnic_ep *ep, struct simnic_packet *packet,
			 struct simnic_packet *reply)
{
	const struct simnic_header *header = &packet->header;
	const size_t count = hmem_min(header->target_count, SIMNIC_TARGET_LIMIT);
	struct window windows[SIMNIC_TARGET_LIMIT];
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = open_window(ep, &header->targets[i], access_for(header), &windows[i]);
	if (ret)
		return ret;
	if (header->verb == SIMNIC_READ)
		ret = copy_windows(windows, count, reply->payload, false);
	else if (header->verb == SIMNIC_WRITE)
		ret = copy_windows(windows, count, packet->payload, true);
	else
		ret = compute(windows, count, packet, reply);
	if (!ret)
		count_access(ep, header, windows, count);
	return ret;
}

struct simnic_packet *simnic_serve(struct simnic_packet *packet)
{
	const struct simnic_header *header = &packet->header;
	const struct simnic_header answer = {
		.verb = SIMNIC_REPLY,
		.id = header->id,
		.len = simnic_verb_fetches(header->verb) ? header->extent : 0,
	};
	struct simnic_packet *reply = simnic_packet_create(&answer);
	struct simnic_ep *ep = simnic_find_ep(&header->to);
	int ret = ep && reply ? 0 : -FI_EHOSTUNREACH;

	if (!ret && header->verb != SIMNIC_SEND)
		ret = access_memory(ep, packet, reply);
	if (!ret && (header->verb == SIMNIC_SEND || header->has_data))
		simnic_rx_arrive(ep, packet);
	else
		free(packet);
	if (ret && reply) {
		reply->header.status = ret;
		reply->header.len = 0;
	}
	return reply;
}
