/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording provider's entry point, its offer, its fabric and its domain. */
#include "recorder.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/providers/fi_prov.h>

/* libfabric's private mark on the queries of rxm and rxd. */
#define FROM_UPPER_LAYER (1ULL << 59)

void recorder_attach(struct recording *log)
{
	recording = log;
}

static int query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
			struct fi_atomic_attr *attr, uint64_t flags)
{
	return RECORD("fi_query_atomic", ADDRESS(domain), NUMBER(datatype), NUMBER(op),
		      ADDRESS(attr), NUMBER(flags));
}

static int query_collective(struct fid_domain *domain, enum fi_collective_op coll,
			    struct fi_collective_attr *attr, uint64_t flags)
{
	return RECORD("fi_query_collective", ADDRESS(domain), NUMBER(coll), ADDRESS(attr),
		      NUMBER(flags));
}

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, endpoint2) + sizeof(domain_ops.endpoint2),
	.av_open = recorder_av_open,
	.cq_open = recorder_cq_open,
	.endpoint = recorder_endpoint,
	.scalable_ep = recorder_scalable_ep,
	.cntr_open = recorder_cntr_open,
	.poll_open = recorder_poll_open,
	.stx_ctx = recorder_stx_context,
	.srx_ctx = recorder_srx_context,
	.query_atomic = query_atomic,
	.query_collective = query_collective,
	.endpoint2 = recorder_endpoint2,
};

static struct fid_domain *make_domain(const struct fi_info *info, void *context)
{
	struct object *object = recorder_open(FI_CLASS_DOMAIN, context);

	object->domain.ops = &domain_ops;
	object->domain.mr = &recorder_mr_ops;
	recorder_borrow_info(object, info);
	return &object->domain;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	RECORD("fi_domain", ADDRESS(fabric), ADDRESS(context));
	*domain = make_domain(info, context);
	return 0;
}

static int open_domain2(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
			uint64_t flags, void *context)
{
	RECORD("fi_domain2", ADDRESS(fabric), NUMBER(flags), ADDRESS(context));
	*domain = make_domain(info, context);
	return 0;
}

static int trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	const int ret = RECORD("fi_trywait", ADDRESS(fabric), NUMBER(count));

	for (int i = 0; i < count; i++)
		NOTE(ADDRESS(fids[i]));
	return ret;
}

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = open_domain,
	.passive_ep = recorder_passive_ep,
	.eq_open = recorder_eq_open,
	.wait_open = recorder_wait_open,
	.trywait = trywait,
	.domain2 = open_domain2,
};

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	RECORD("fi_fabric", STRING(attr->name), NUMBER(attr->api_version), ADDRESS(context));
	*fabric = &recorder_open(FI_CLASS_FABRIC, context)->fabric;
	(*fabric)->ops = &fabric_ops;
	return 0;
}

struct fi_info *recorder_dupinfo(const struct fi_info *info)
{
	void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(fi_dupinfo) *newest = library ? dlsym(library, "fi_dupinfo") : NULL;
	struct fi_info *copy = newest ? newest(info) : NULL;

	if (!copy)
		abort();
	dlclose(library);
	return copy;
}

static void describe(const struct fi_info *hints, struct fi_info *info)
{
	const int hmem_modes = FI_MR_HMEM | FI_MR_ALLOCATED;

	info->caps = info->tx_attr->caps = info->rx_attr->caps = hints->caps;
	info->tx_attr->op_flags = hints->tx_attr->op_flags;
	info->tx_attr->inject_size = 64;
	info->tx_attr->size = info->rx_attr->size = 256;
	info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 4;
	info->ep_attr->type = hints->ep_attr->type;
	info->ep_attr->max_msg_size = HMEM_GIB;
	info->domain_attr->threading = hints->domain_attr->threading;
	info->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	info->domain_attr->mr_mode =
		hints->caps & FI_HMEM ? hints->domain_attr->mr_mode & hmem_modes : 0;
	info->domain_attr->mr_key_size = info->domain_attr->cq_data_size = sizeof(uint64_t);
	info->domain_attr->mr_iov_limit = 4;
	info->domain_attr->name = strdup(RECORDER_PROVIDER);
	info->fabric_attr->name = strdup(RECORDER_PROVIDER);
}

static int getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **info)
{
	if (!hints || flags & FROM_UPPER_LAYER)
		return -FI_ENODATA;
	RECORD("fi_getinfo", NUMBER(version), STRING(node), STRING(service), NUMBER(flags));
	recorder_note_info(hints);
	if (hints->caps & FI_HMEM &&
	    !(recording->offers_hmem && hints->domain_attr->mr_mode & FI_MR_HMEM))
		return -FI_ENODATA;
	*info = recorder_dupinfo(NULL);
	describe(hints, *info);
	return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
	static struct fi_provider provider = {
		.version = FI_VERSION(1, 0),
		.fi_version = FI_VERSION(32767, 0),
		.name = RECORDER_PROVIDER,
		.getinfo = getinfo,
		.fabric = open_fabric,
	};

	return &provider;
}
