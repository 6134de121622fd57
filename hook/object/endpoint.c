/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/endpoint.h"

#include <stdlib.h>

#include "data/scan.h"
#include "data/tables.h"
#include "hmem/log.h"
#include "hmem/mpi_layer.h"
#include "inner/ifaces.h"
#include "inner/nesting.h"
#include "object/binding.h"
#include "object/cm.h"
#include "xfer/op_pool.h"

#pragma weak hmem_mpi_endpoint_opened
#pragma weak hmem_mpi_endpoint_closed

static void wrap(struct hmem_ep *ep, struct hmem_object *parent, struct fid_ep **opened);

static void read_tx_attr(struct hmem_ep_attr *ep_attr, const struct fi_tx_attr *attr)
{
	if (!attr)
		return;
	ep_attr->op_flags[HMEM_TX] = attr->op_flags;
	ep_attr->ordered_completions[HMEM_TX] |= attr->comp_order != 0;
	ep_attr->inject_size = hmem_max(ep_attr->inject_size, attr->inject_size);
	if (attr->iov_limit)
		ep_attr->iov_limit[HMEM_TX] = attr->iov_limit;
}

static void read_rx_attr(struct hmem_ep_attr *ep_attr, const struct fi_rx_attr *attr)
{
	if (!attr)
		return;
	ep_attr->op_flags[HMEM_RX] = attr->op_flags;
	ep_attr->ordered_completions[HMEM_RX] |= attr->comp_order != 0;
	if (attr->iov_limit)
		ep_attr->iov_limit[HMEM_RX] = attr->iov_limit;
}

void hmem_ep_attr_read(struct hmem_ep_attr *ep_attr, const struct fi_info *info)
{
	ep_attr->caps = info->caps;
	read_tx_attr(ep_attr, info->tx_attr);
	read_rx_attr(ep_attr, info->rx_attr);
	if (!info->ep_attr)
		return;
	ep_attr->connected = info->ep_attr->type == FI_EP_MSG;
	ep_attr->prefix_size = info->mode & FI_MSG_PREFIX ? info->ep_attr->msg_prefix_size : 0;
	if (info->ep_attr->max_msg_size)
		ep_attr->max_msg_size = info->ep_attr->max_msg_size;
}

static bool is_alias(const struct hmem_ep *ep)
{
	return ep->core != &ep->own_core;
}

/* Cancels the oldest operation that has a record with this context, or else returns false. */
static bool cancel_record(struct hmem_ep *ep, struct hmem_op_pool *pool, const void *context,
			  enum hmem_dir dir, ssize_t *ret)
{
	struct hmem_op *op = hmem_op_pool_pick(pool, context, dir);

	if (!op)
		return false;
	/* The record is freed by its error entry, whatever the call returns. */
	*ret = fi_cancel(ep->object.inner.fid, op->flags & HMEM_OP_USER_CONTEXT ? op->context : op);
	hmem_op_unref(op);
	return true;
}

static void drain_unless_idle(struct hmem_ep_core *core)
{
	if (!hmem_op_pool_is_idle(core->pool))
		hmem_ep_drain(core);
}

/* Under FI_MR_ENDPOINT, some providers refuse to close an endpoint that has MRs bound to it. */
static int close_with_bound_mrs(struct hmem_ep *ep)
{
	struct hmem_ep_core *core = ep->core;
	ssize_t ignored;
	int ret;

	drain_unless_idle(core);
	hmem_mr_ctx_flush(core->mr_ctx);
	ret = fi_close(ep->object.inner.fid);

	/* Any other reference is an alias, context or MR that the application has to close. */
	if (ret != -FI_EBUSY || ep->object.refs > 1 || hmem_op_pool_is_idle(core->pool))
		return ret;
	core->pool->hides_cancels = true;
	while (cancel_record(ep, core->pool, HMEM_ANY_CONTEXT, HMEM_RX, &ignored))
		continue;
	drain_unless_idle(core);
	core->pool->hides_cancels = false;
	hmem_mr_ctx_flush(core->mr_ctx);
	hmem_mr_ctx_revoke(core->mr_ctx);
	return fi_close(ep->object.inner.fid);
}

static void pause_own_work(struct hmem_ep_core *core, bool paused)
{
	hmem_tx_queue_pause(core, paused);
	if (core->peer)
		core->domain->peer_ops->ep_pause(core->peer, paused);
}

static int ep_close(struct hmem_object *object)
{
	struct hmem_ep *ep = HMEM_SELF(struct hmem_ep, object);
	struct hmem_ep_core *core = ep->core;
	int ret;

	if (is_alias(ep))
		return fi_close(object->inner.fid);

	pause_own_work(core, true);
	ret = core->owns_mr_ctx ? close_with_bound_mrs(ep) : fi_close(object->inner.fid);
	if (ret) {
		pause_own_work(core, false);
		return ret;
	}

	/* This also finishes whatever the close itself has cancelled. */
	drain_unless_idle(core);
	if (core->peer)
		core->domain->peer_ops->ep_close(core->peer);
	hmem_op_pool_close(core->pool);
	hmem_tx_queue_abandon(core);
	hmem_ep_unbind(core);
	if (core->owns_mr_ctx)
		hmem_mr_ctx_flush(core->mr_ctx);
	hmem_domain_close_stuck_mrs(core->domain);
	if (hmem_mpi_endpoint_closed)
		hmem_mpi_endpoint_closed(&object->outer.ep);
	return 0;
}

static void ep_destroy(struct hmem_object *object)
{
	struct hmem_ep_core *core = &HMEM_SELF(struct hmem_ep, object)->own_core;

	if (core->owns_mr_ctx) {
		hmem_mr_ctx_close(core->mr_ctx);
		free(core->mr_ctx);
	}
}

static void set_dir_flags(struct hmem_ep *ep, enum hmem_dir dir, uint64_t flags)
{
	if (flags & ~ep->op_flags[dir] & HMEM_SLOW_PATH_FLAGS)
		ep->core->slow_path_reasons++;
	ep->op_flags[dir] = flags;
}

/* The flags name one direction, and replace its defaults. */
static void set_op_flags(struct hmem_ep *ep, uint64_t flags)
{
	set_dir_flags(ep, flags & FI_TRANSMIT ? HMEM_TX : HMEM_RX,
		      flags & ~(FI_TRANSMIT | FI_RECV));
}

static int open_alias(struct hmem_ep *ep, const struct fi_alias *request)
{
	struct hmem_ep *alias = hmem_object_alloc(sizeof(*alias));
	const int ret =
		alias ? fi_alias(ep->object.inner.fid, &alias->object.inner.fid, request->flags) :
			-FI_ENOMEM;
	struct fid_ep *opened;

	if (ret) {
		free(alias);
		return ret;
	}
	alias->core = ep->core;
	alias->op_flags[HMEM_TX] = ep->op_flags[HMEM_TX];
	alias->op_flags[HMEM_RX] = ep->op_flags[HMEM_RX];
	set_op_flags(alias, request->flags);
	wrap(alias, &ep->object, &opened);
	*request->fid = &opened->fid;
	return 0;
}

static int ep_control(struct hmem_object *object, int command, void *arg)
{
	struct hmem_ep *ep = HMEM_SELF(struct hmem_ep, object);
	int ret;

	if (command == FI_ALIAS && arg)
		return open_alias(ep, arg);
	if (command == FI_ENABLE && !is_alias(ep))
		hmem_ep_configure(ep->core);
	hmem_nesting_enter();
	if (command == FI_ENABLE && ep->core->peer && !is_alias(ep))
		ret = ep->core->domain->peer_ops->ep_enable(ep->core->peer);
	else
		ret = fi_control(object->inner.fid, command, arg);
	hmem_nesting_leave();
	if (!ret && command == FI_SETOPSFLAG)
		set_op_flags(ep, *(const uint64_t *)arg);
	return ret;
}

static const struct hmem_class ep_class = {
	.close = ep_close,
	.destroy = ep_destroy,
	.bind = hmem_ep_bind,
	.control = ep_control,
};

static ssize_t ep_cancel(fid_t fid, void *context)
{
	struct hmem_ep *ep = HMEM_SELF(struct hmem_ep, fid);
	struct hmem_ep_core *core = ep->core;
	struct hmem_op_pool *receives = core->shared_rx ? core->shared_rx->core->pool : core->pool;
	ssize_t ret;

	/* Contexts may repeat, so we must not pick a receive that has completed unnoticed. */
	if (hmem_op_pool_repeats_context(receives, context))
		hmem_ep_drain(core);
	if (cancel_record(ep, receives, context, HMEM_RX, &ret))
		return ret;
	ret = fi_cancel(ep->object.inner.fid, context);
	cancel_record(ep, core->pool, context, HMEM_TX, &ret);
	return ret;
}

/*
 * Only a program that registers its own device memory can do without our CUDA calls. Any other gets
 * the error that fi_endpoint(3) specifies for a provider whose CUDA support relies on them.
 */
static int forbid_cuda_calls(struct hmem_ep *ep, int level, int name, const void *value, size_t len)
{
	struct hmem_ep_core *core = ep->core;
	struct hmem_domain *domain = core->domain;
	const unsigned cuda = 1U << HMEM_CUDA;
	const enum fi_hook_hmem_reason fallback = domain->fallback[HMEM_CUDA];
	const bool registers_itself = domain->support.native && !domain->has_cuda_dummy_mrs &&
				      (!fallback || fallback == FI_HOOK_HMEM_DESC_IGNORED ||
				       fallback == FI_HOOK_HMEM_SHARED_MRS);
	int ret;

	if (!registers_itself && hmem_device_loaded(core->runtimes & cuda))
		return HMEM_REFUSE(FI_EOPNOTSUPP,
				   "cannot forbid CUDA calls: they are how this endpoint finds and "
				   "moves device memory; leave cuda out of " HMEM_SETTING_PREFIX
				   "RUNTIMES");
	ret = hmem_setopt(&ep->object.outer.fid, level, name, value, len);
	if (!ret) {
		core->runtimes &= ~cuda;
		domain->forbids_cuda_calls = true;
	}
	return ret;
}

static int ep_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	struct hmem_ep *ep = HMEM_SELF(struct hmem_ep, fid);
	const bool about_cuda = level == FI_OPT_ENDPOINT &&
				name == HMEM_FI_OPT_CUDA_API_PERMITTED && value &&
				len == sizeof(bool);
	int ret;

	if (about_cuda && !*(const bool *)value)
		return forbid_cuda_calls(ep, level, name, value, len);
	ret = hmem_setopt(fid, level, name, value, len);
	if (!ret && about_cuda)
		ep->core->runtimes = ep->core->domain->settings.runtimes;
	return ret;
}

/*
 * Allocates an endpoint. If `mr_ctx` is NULL, it uses the domain's, or gets its own if the domain
 * binds MRs to endpoints.
 */
static struct hmem_ep *create_ep(struct hmem_domain *domain, struct hmem_mr_ctx *mr_ctx)
{
	struct hmem_ep *ep = hmem_object_alloc(sizeof(*ep));
	struct hmem_ep_core *core;

	if (!ep)
		return NULL;
	core = ep->core = &ep->own_core;
	core->domain = domain;
	core->attr = domain->ep_attr;
	core->runtimes = domain->settings.runtimes;
	core->min_rndv_recv = SIZE_MAX;
	core->served_key_bits = 1; /* No key has this under an empty mask. */
	core->mr_ctx = mr_ctx ? mr_ctx : &domain->mr_ctx;
	if (!mr_ctx && domain->binds_mrs) {
		core->mr_ctx = hmem_object_alloc(sizeof(*core->mr_ctx));
		core->owns_mr_ctx = core->mr_ctx != NULL;
		if (core->mr_ctx)
			hmem_mr_ctx_open(core->mr_ctx, domain);
	}
	if (!core->mr_ctx || hmem_op_pool_open(domain, core->mr_ctx, &core->pool)) {
		ep_destroy(&ep->object);
		free(ep);
		return NULL;
	}
	for (enum hmem_kind kind = 0; kind < HMEM_KINDS; kind++)
		core->host_notes[kind] =
			domain->settings.report != HMEM_REPORT_NONE ? HMEM_NOTE_IN_STATS : 0;
	return ep;
}

/* Takes the result of opening the inner endpoint, and destroys `ep` if that failed. */
static int finish_ep(struct hmem_ep *ep, int ret, struct hmem_object *parent,
		     struct fid_ep **opened)
{
	struct hmem_ep_core *core = ep->core;

	if (ret) {
		hmem_op_pool_close(core->pool);
		hmem_ep_unbind(core);
		ep_destroy(&ep->object);
		hmem_object_free(&ep->object);
		return ret;
	}
	if (core->owns_mr_ctx)
		core->mr_ctx->bind_to = ep->object.inner.ep;
	set_dir_flags(ep, HMEM_TX, core->attr.op_flags[HMEM_TX]);
	set_dir_flags(ep, HMEM_RX, core->attr.op_flags[HMEM_RX]);
	hmem_ep_configure(core);
	wrap(ep, parent, opened);
	return 0;
}

static struct hmem_ep *create_context(const struct hmem_ep *sep)
{
	struct hmem_ep *ep = create_ep(sep->core->domain, sep->core->mr_ctx);

	if (ep) {
		ep->core->attr = sep->core->attr;
		ep->core->runtimes = sep->core->runtimes;
		hmem_ep_inherit_bindings(ep->core, sep->core);
	}
	return ep;
}

static int ep_tx_ctx(struct fid_ep *fid, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		     void *context)
{
	struct hmem_ep *sep = HMEM_SELF(struct hmem_ep, fid);
	struct hmem_ep *ep = create_context(sep);
	int ret;

	if (!ep)
		return -FI_ENOMEM;
	read_tx_attr(&ep->core->attr, attr);
	attr = hmem_inner_tx_attr(&sep->core->domain->support.endpoints, attr, &ep->inner_attr);
	ret = fi_tx_context(sep->object.inner.ep, index, attr, &ep->object.inner.ep, context);
	return finish_ep(ep, ret, &sep->object, tx);
}

static int ep_rx_ctx(struct fid_ep *fid, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		     void *context)
{
	struct hmem_ep *sep = HMEM_SELF(struct hmem_ep, fid);
	struct hmem_ep *ep = create_context(sep);
	int ret;

	if (!ep)
		return -FI_ENOMEM;
	read_rx_attr(&ep->core->attr, attr);
	attr = hmem_inner_rx_attr(&sep->core->domain->support.endpoints, attr, &ep->inner_attr);
	ret = fi_rx_context(sep->object.inner.ep, index, attr, &ep->object.inner.ep, context);
	return finish_ep(ep, ret, &sep->object, rx);
}

static ssize_t ep_rx_size_left(struct fid_ep *ep)
{
	return HMEM_INNER(ep).ep->ops->rx_size_left(HMEM_INNER(ep).ep);
}

static ssize_t ep_tx_size_left(struct fid_ep *ep)
{
	return HMEM_INNER(ep).ep->ops->tx_size_left(HMEM_INNER(ep).ep);
}

static HMEM_PADDED(struct fi_ops_ep) ep_ops = {
	{
		.size = sizeof(struct fi_ops_ep),
		.cancel = ep_cancel,
		.getopt = hmem_getopt,
		.setopt = ep_setopt,
		.tx_ctx = ep_tx_ctx,
		.rx_ctx = ep_rx_ctx,
		.rx_size_left = ep_rx_size_left,
		.tx_size_left = ep_tx_size_left,
	},
	HMEM_PADDING,
};

static void wrap(struct hmem_ep *ep, struct hmem_object *parent, struct fid_ep **opened)
{
	struct fid_ep *outer = &ep->object.outer.ep;

	hmem_object_init(&ep->object, &ep_class, parent);
	outer->ops = &ep_ops.ops;
	outer->cm = &hmem_cm_ops;
	outer->msg = &hmem_msg_ops;
	outer->rma = &hmem_rma_ops;
	outer->tagged = &hmem_tagged_ops;
	outer->atomic = &hmem_atomic_ops;
	outer->collective = &hmem_collective_ops;
	if (ep->core->domain->peer && !is_alias(ep))
		ep->core->domain->peer_ops->ep_open(ep);
	hmem_directory_add(&ep->object);
	*opened = outer;
}

/* The application never asked for FI_HMEM, so it must not lose the provider's shm for it. */
static void keep_shm_open(const struct hmem_domain *domain, struct fid *inner)
{
	const bool permitted = true;

	if (hmem_has_quirk(domain->quirks, HMEM_QUIRK_HMEM_CLOSES_SHM) &&
	    domain->api_version < FI_VERSION(1, 18) && domain->support.endpoints.hmem &&
	    !domain->support.native && hmem_libfabric_runtimes() & 1U << HMEM_CUDA)
		fi_setopt(inner, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED, &permitted,
			  sizeof(permitted));
}

/* `opener` is the address to which the application's call returns. */
static int open_endpoint(struct fid_domain *fid, struct fi_info *info, bool scalable,
			 uint64_t flags, struct fid_ep **opened, void *context, const void *opener)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, fid);
	struct fid_domain *inner = domain->object.inner.domain;
	struct fi_info *inner_info;
	struct hmem_ep *ep;
	int ret;

	if (!info)
		return -FI_EINVAL;
	ep = create_ep(domain, NULL);
	if (!ep)
		return -FI_ENOMEM;
	hmem_ep_attr_read(&ep->core->attr, info);
	hmem_domain_add_caps(domain, info->caps);
	ret = hmem_inner_info(&domain->support.endpoints, info, &ep->object, &inner_info);
	if (!ret) {
		hmem_nesting_enter();
		ret = scalable ?
			      fi_scalable_ep(inner, inner_info, &ep->object.inner.ep, context) :
			      fi_endpoint2(inner, inner_info, &ep->object.inner.ep, flags, context);
		hmem_nesting_leave();
	}
	if (!ret)
		keep_shm_open(domain, ep->object.inner.fid);
	ret = finish_ep(ep, ret, &domain->object, opened);
	if (!ret && hmem_mpi_endpoint_opened)
		hmem_mpi_endpoint_opened(
			&(struct hmem_mpi_endpoint){ *opened, &domain->extension, opener,
						     info->caps, ep->core->attr.max_msg_size });
	return ret;
}

int hmem_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context)
{
	return open_endpoint(domain, info, false, 0, ep, context, __builtin_return_address(0));
}

int hmem_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   uint64_t flags, void *context)
{
	return open_endpoint(domain, info, false, flags, ep, context, __builtin_return_address(0));
}

int hmem_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
		     void *context)
{
	return open_endpoint(domain, info, true, 0, sep, context, __builtin_return_address(0));
}

int hmem_srx_ctx(struct fid_domain *fid, struct fi_rx_attr *attr, struct fid_ep **srx,
		 void *context)
{
	struct hmem_domain *domain = HMEM_SELF(struct hmem_domain, fid);
	struct hmem_ep *ep;
	int ret;

	/* The owner of a peer context posts the receives, and not through us. */
	if (attr && attr->op_flags & FI_PEER)
		return fi_srx_context(domain->object.inner.domain, attr, srx, context);
	ep = create_ep(domain, NULL);
	if (!ep)
		return -FI_ENOMEM;
	ep->core->is_shared_rx = true;
	read_rx_attr(&ep->core->attr, attr);
	attr = hmem_inner_rx_attr(&domain->support.endpoints, attr, &ep->inner_attr);
	ret = fi_srx_context(domain->object.inner.domain, attr, &ep->object.inner.ep, context);
	return finish_ep(ep, ret, &domain->object, srx);
}
