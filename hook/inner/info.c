/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/info.h"

#include "hmem/compat.h"
#include "inner/library.h"

/* Makes an endpoint the target of reads. Other directions are not added, as they would need a CQ.
 */
static uint64_t add_rma(uint64_t caps)
{
	const uint64_t out = FI_SEND | FI_READ | FI_WRITE;
	const uint64_t in = FI_RECV | HMEM_FI_REMOTE_ACCESS;

	if (!(caps & (out | in)))
		return caps | FI_RMA;
	/* The first direction that is named for RMA turns the unnamed ones off. */
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & (FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS)))
		return caps | FI_RMA;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	return caps & in ? caps | FI_RMA | FI_REMOTE_READ : caps;
}

static uint64_t change_caps(const struct hmem_inner_caps *caps, uint64_t bits)
{
	if (caps->rma)
		bits = add_rma(bits);
	return caps->hmem ? bits | FI_HMEM : bits & ~FI_HMEM;
}

/* A context's capabilities of 0 mean those of the endpoint, and must stay 0. */
static uint64_t change_context_caps(const struct hmem_inner_caps *caps, uint64_t bits)
{
	return bits ? change_caps(caps, bits) : 0;
}

static void change_tx_attr(const struct hmem_inner_caps *caps, struct fi_tx_attr *attr)
{
	attr->caps = change_context_caps(caps, attr->caps);
	if (caps->hmem)
		attr->inject_size = hmem_min(attr->inject_size, caps->inject_size);
}

struct fi_tx_attr *hmem_inner_tx_attr(const struct hmem_inner_caps *caps, struct fi_tx_attr *attr,
				      union hmem_context_attr *copy)
{
	if (!attr)
		return NULL;
	copy->tx = *attr;
	change_tx_attr(caps, &copy->tx);
	return copy->tx.caps == attr->caps && copy->tx.inject_size == attr->inject_size ? attr :
											  &copy->tx;
}

struct fi_rx_attr *hmem_inner_rx_attr(const struct hmem_inner_caps *caps, struct fi_rx_attr *attr,
				      union hmem_context_attr *copy)
{
	if (!attr)
		return NULL;
	copy->rx = *attr;
	copy->rx.caps = change_context_caps(caps, attr->caps);
	return copy->rx.caps == attr->caps ? attr : &copy->rx;
}

void hmem_inner_caps_apply(const struct hmem_inner_caps *caps, struct fi_info *info)
{
	info->caps = change_caps(caps, info->caps);
	if (info->tx_attr)
		change_tx_attr(caps, info->tx_attr);
	if (info->rx_attr)
		info->rx_attr->caps = change_context_caps(caps, info->rx_attr->caps);
	if (info->domain_attr && caps->thread_safe)
		info->domain_attr->threading = FI_THREAD_SAFE;
	if (info->domain_attr && caps->hmem)
		info->domain_attr->mr_mode |= caps->mr_mode;
}

static bool changes_caps(const struct hmem_inner_caps *caps, const struct fi_info *info)
{
	if (caps->rma || caps->thread_safe || caps->hmem != !!(info->caps & FI_HMEM))
		return true;
	return caps->hmem && ((info->domain_attr && caps->mr_mode & ~info->domain_attr->mr_mode) ||
			      (info->tx_attr && info->tx_attr->inject_size > caps->inject_size));
}

int hmem_inner_info(const struct hmem_inner_caps *caps, struct fi_info *info,
		    struct hmem_object *object, struct fi_info **inner)
{
	struct fid *fabric = info->fabric_attr ? (struct fid *)info->fabric_attr->fabric : NULL;
	struct fid *domain = info->domain_attr ? (struct fid *)info->domain_attr->domain : NULL;
	struct fid *inner_fabric = hmem_directory_unwrap(fabric);
	struct fid *inner_domain = hmem_directory_unwrap(domain);
	struct fid *handle = hmem_directory_unwrap(info->handle);
	struct fi_info *copy;

	*inner = info;
	if (!changes_caps(caps, info) && inner_fabric == fabric && inner_domain == domain &&
	    handle == info->handle)
		return 0;
	copy = hmem_library()->dupinfo(info);
	if (!copy)
		return -FI_ENOMEM;
	hmem_inner_caps_apply(caps, copy);
	copy->handle = handle;
	if (fabric)
		copy->fabric_attr->fabric = (struct fid_fabric *)inner_fabric;
	if (domain)
		copy->domain_attr->domain = (struct fid_domain *)inner_domain;
	*inner = object->info = copy;
	return 0;
}
