/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/domain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>

#include "hmem/log.h"
#include "inner/vendor_ops.h"
#include "object/av.h"
#include "object/cntr.h"
#include "object/cq.h"
#include "object/deferred.h"
#include "object/endpoint.h"
#include "object/extension.h"
#include "object/mr.h"
#include "object/report.h"
#include "object/sets.h"

/* A shared transmit context has no wrapper, so the domain keeps its changed attributes. */
struct hmem_stx_attr {
	union hmem_context_attr attr;
	struct hmem_stx_attr *next;
};

static int close_inner(struct hmem_domain *domain)
{
	int ret;

	if (!domain->peer)
		return fi_close(domain->object.inner.fid);
	domain->peer_ops->unpublish(domain->peer);
	ret = fi_close(domain->object.inner.fid);
	if (ret)
		domain->peer_ops->publish(domain->peer);
	else
		domain->peer_ops->close(domain->peer);
	return ret;
}

static int domain_close(struct hmem_object *object)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, object);
	struct fi_hook_hmem_stats stats;
	int ret;

	/* Only idle resources are freed, so the domain still works if the close fails. */
	hmem_domain_stats(domain, &stats);
	hmem_domain_flush(domain);
	hmem_domain_close_stuck_mrs(domain);
	hmem_fabric_close_leftover(hmem_domain_fabric(domain));
	ret = close_inner(domain);
	if (!ret)
		hmem_report_closed(domain, &stats);
	return ret;
}

static void domain_destroy(struct hmem_object *object)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, object);

	hmem_domain_destroy(domain);
	hmem_local_peers_free(&domain->local_peers);
	for (struct hmem_stx_attr *next, *kept = domain->stx_attrs; kept; kept = next) {
		next = kept->next;
		free(kept);
	}
}

static int domain_bind(struct hmem_object *object, struct fid *eq, uint64_t flags)
{
	HMEM_SELF(struct hmem_domain, object)->has_eq = true;
	return fi_domain_bind(object->inner.domain, hmem_unwrap(eq), flags);
}

static int domain_control(struct hmem_object *object, int command, void *arg)
{
	if (arg && (command == FI_QUEUE_WORK || command == FI_CANCEL_WORK))
		return hmem_deferred_control(HMEM_SELF(struct hmem_domain, object), command, arg);
	return fi_control(object->inner.fid, command,
			  command == FI_FLUSH_WORK ? hmem_unwrap(arg) : arg);
}

static void *domain_extension(struct hmem_object *object, const char *name)
{
	if (strcmp(name, FI_HOOK_HMEM_OPS) != 0)
		return NULL;
	hmem_vendor_ops_allow_unknown();
	return &HMEM_SELF(struct hmem_domain, object)->extension;
}

static const struct hmem_class domain_class = {
	.close = domain_close,
	.destroy = domain_destroy,
	.bind = domain_bind,
	.control = domain_control,
	.extension = domain_extension,
};

static int domain_stx_ctx(struct fid_domain *fid, struct fi_tx_attr *attr, struct fid_stx **stx,
			  void *context)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, fid);
	struct hmem_stx_attr *kept = calloc(1, sizeof(*kept));
	struct fi_tx_attr *inner_attr;

	if (!kept)
		return -FI_ENOMEM;
	inner_attr = hmem_inner_tx_attr(&domain->support.endpoints, attr, &kept->attr);
	if (inner_attr == attr)
		free(kept);
	else
		kept->next = atomic_exchange(&domain->stx_attrs, kept);
	return fi_stx_context(domain->object.inner.domain, inner_attr, stx, context);
}

static int domain_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
			       struct fi_atomic_attr *attr, uint64_t flags)
{
	return fi_query_atomic(HMEM_INNER(domain).domain, datatype, op, attr, flags);
}

static int domain_query_collective(struct fid_domain *domain, enum fi_collective_op coll,
				   struct fi_collective_attr *attr, uint64_t flags)
{
	return fi_query_collective(HMEM_INNER(domain).domain, coll, attr, flags);
}

static HMEM_PADDED(struct fi_ops_domain) domain_ops = {
	{
		.size = sizeof(struct fi_ops_domain),
		.av_open = hmem_av_open,
		.cq_open = hmem_cq_open,
		.endpoint = hmem_endpoint,
		.scalable_ep = hmem_scalable_ep,
		.cntr_open = hmem_cntr_open,
		.poll_open = hmem_poll_open,
		.stx_ctx = domain_stx_ctx,
		.srx_ctx = hmem_srx_ctx,
		.query_atomic = domain_query_atomic,
		.query_collective = domain_query_collective,
		.endpoint2 = hmem_endpoint2,
	},
	HMEM_PADDING,
};

static void read_info(struct hmem_domain *domain, const struct fi_info *info)
{
	const char *provider = info->fabric_attr ? info->fabric_attr->prov_name : NULL;
	const bool needs_descriptors =
		domain->registers_host ||
		(domain->support.domain.hmem && domain->support.domain.mr_mode) ||
		info->domain_attr->mr_mode & FI_MR_HMEM;

	domain->ep_attr = (struct hmem_ep_attr){ .iov_limit = { SIZE_MAX, SIZE_MAX },
						 .max_msg_size = SIZE_MAX };
	hmem_ep_attr_read(&domain->ep_attr, info);
	domain->mr_mode = info->domain_attr->mr_mode;
	domain->mr_key_size = info->domain_attr->mr_key_size;
	domain->threading = info->domain_attr->threading;
	domain->single_threaded = domain->threading == FI_THREAD_DOMAIN && !domain->peer;
	domain->manual_progress = info->domain_attr->data_progress == FI_PROGRESS_MANUAL;
	domain->cq_data_takes_receive =
		(info->mode | (info->rx_attr ? info->rx_attr->mode : 0)) & FI_RX_CQ_DATA;
	domain->binds_mrs = domain->mr_mode & FI_MR_ENDPOINT && needs_descriptors;
	domain->hides_descriptors = domain->mr_mode & FI_MR_ENDPOINT && !needs_descriptors;
	snprintf(domain->name, sizeof(domain->name), "%s/%s", provider ? provider : "?",
		 info->domain_attr->name ? info->domain_attr->name : "?");
}

static void read_support(struct hmem_domain *domain, const struct fi_info *info)
{
	const int mr_mode = info->domain_attr->mr_mode;

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		domain->fallback[id] = domain->support.fallback[id];
	domain->registers_host = mr_mode & FI_MR_LOCAL || info->mode & HMEM_FI_LOCAL_MR;
	domain->hangs_on_empty_ze = domain->support.domain.hmem &&
				    hmem_has_quirk(domain->quirks, HMEM_QUIRK_HANGS_ON_EMPTY_ZE);
	domain->checks_empty_buffers = domain->registers_host || domain->hangs_on_empty_ze;
	domain->needs_no_desc =
		domain->support.native && !domain->registers_host && !(mr_mode & FI_MR_HMEM);
}

/* Decides all that must be known before the provider's domain is opened. */
static int configure(struct hmem_domain *domain, const struct hmem_fabric *fabric,
		     const struct fi_info *info)
{
	struct hmem_settings *settings = &domain->settings;
	int ret = hmem_settings_load(settings);

	domain->quirks = hmem_quirks_find(info);
	if (!ret)
		hmem_device_configure(settings);
	if (!ret)
		ret = hmem_negotiate(fabric, info, settings, domain->quirks, &domain->support);
	if (!ret && domain->support.domain.hmem &&
	    hmem_has_quirk(domain->quirks, HMEM_QUIRK_IPC_WITHIN_NODE))
		ret = hmem_local_peers_find(&domain->local_peers, info, domain->api_version);
	if (ret)
		return ret;
	read_support(domain, info);

	domain->drops_more = hmem_device_in_use(settings->runtimes) && !domain->support.native;
	domain->peer_off_reason = HMEM_SETTING_PREFIX "PEER is not set";
	return settings->peer ? domain->peer_ops->open(domain, info) : 0;
}

static int open_inner(struct hmem_domain *domain, struct hmem_fabric *fabric, struct fi_info *info,
		      uint64_t flags, void *context)
{
	struct fi_info *inner_info;
	int ret = hmem_inner_info(&domain->support.domain, info, &domain->object, &inner_info);

	if (!ret)
		ret = hmem_open_inner_domain(fabric, inner_info, &domain->object.inner.domain,
					     flags, context);
	if (ret || !domain->peer)
		return ret;
	ret = domain->peer_ops->publish(domain->peer);
	if (ret) {
		domain->peer_ops->unpublish(domain->peer);
		hmem_fabric_discard(fabric, domain->object.inner.fid);
	}
	return ret;
}

int hmem_domain_open(struct hmem_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		     uint64_t flags, void *context)
{
	struct hmem_domain *domain = hmem_object_alloc(sizeof(*domain));
	int ret;

	if (!domain)
		return -FI_ENOMEM;
	domain->api_version = fabric->object.outer.fabric.api_version;
	domain->peer_ops = fabric->peer_ops;
	ret = configure(domain, fabric, info);
	if (!ret)
		ret = open_inner(domain, fabric, info, flags, context);
	if (ret) {
		if (domain->peer)
			domain->peer_ops->close(domain->peer);
		hmem_local_peers_free(&domain->local_peers);
		hmem_object_free(&domain->object);
		return ret;
	}
	domain->extension = hmem_extension;
	read_info(domain, info);
	hmem_domain_init(domain);
	hmem_domain_add_caps(domain, info->caps);
	hmem_object_init(&domain->object, &domain_class, &fabric->object);
	domain->object.outer.domain.ops = &domain_ops.ops;
	domain->object.outer.domain.mr = &hmem_domain_mr_ops;
	hmem_directory_add(&domain->object);
	hmem_report_opened(domain);
	*opened = &domain->object.outer.domain;
	return 0;
}
