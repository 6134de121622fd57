/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints: opening, binding, options and closing. */
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_collective.h>

#include "op.h"

#define DEFAULT_MIN_MULTI_RECV 64

static int bind_av(struct simnic_ep *ep, struct simnic_av *av)
{
	if (ep->av)
		return -FI_EINVAL;
	ep->av = av;
	av->users++;
	return 0;
}

static void bind_side(struct simnic_side *side, struct simnic_cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->selective = flags & FI_SELECTIVE_COMPLETION;
	simnic_cq_add_users(cq, 1);
}

static int bind_cq(struct simnic_ep *ep, struct simnic_cq *cq, uint64_t flags)
{
	if (!(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if ((flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT)
		bind_side(&ep->tx, cq, flags);
	if (flags & FI_RECV)
		bind_side(&ep->rx, cq, flags);
	return 0;
}

static int bind_cntr(struct simnic_ep *ep, struct simnic_cntr *cntr, uint64_t flags)
{
	/* In the order of enum simnic_counted. */
	static const uint64_t bits[] = { FI_SEND,  FI_RECV,	   FI_READ,
					 FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };

	for (size_t i = 0; i < HMEM_COUNT(bits); i++)
		if (flags & bits[i] && ep->cntrs[i])
			return -FI_EINVAL;
	for (size_t i = 0; i < HMEM_COUNT(bits); i++) {
		if (flags & bits[i]) {
			ep->cntrs[i] = cntr;
			cntr->users++;
		}
	}
	return 0;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct simnic_ep *ep = (struct simnic_ep *)fid;
	int ret;

	simnic_lock();
	/* As on sockets, an endpoint works without a CQ and may be given one later. */
	if (ep->enabled && !simnic_as_cq(other))
		ret = -FI_EOPBADSTATE;
	else if (simnic_as_av(other))
		ret = bind_av(ep, simnic_as_av(other));
	else if (simnic_as_cq(other))
		ret = bind_cq(ep, simnic_as_cq(other), flags);
	else if (simnic_as_cntr(other))
		ret = bind_cntr(ep, simnic_as_cntr(other), flags);
	else
		ret = other->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;
	simnic_unlock();
	return ret;
}

static int access_op_flags(struct simnic_ep *ep, uint64_t *flags, bool set)
{
	const uint64_t direction = *flags & (FI_TRANSMIT | FI_RECV);
	struct simnic_side *side = direction == FI_RECV ? &ep->rx : &ep->tx;

	if (direction != FI_TRANSMIT && direction != FI_RECV)
		return -FI_EINVAL;
	if (set)
		side->op_flags = *flags & ~direction;
	else
		*flags = side->op_flags;
	return 0;
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct simnic_ep *ep = (struct simnic_ep *)fid;
	int ret = -FI_ENOSYS;

	simnic_lock();
	if (command == FI_ENABLE) {
		ep->enabled = ep->av != NULL;
		ret = ep->enabled ? 0 : -FI_ENOAV;
	} else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG) {
		ret = access_op_flags(ep, arg, command == FI_SETOPSFLAG);
	}
	simnic_unlock();
	return ret;
}

static void unbind(struct simnic_ep *ep)
{
	for (size_t i = 0; i < HMEM_COUNT(ep->cntrs); i++)
		if (ep->cntrs[i])
			ep->cntrs[i]->users--;
	simnic_cq_add_users(ep->tx.cq, -1);
	simnic_cq_add_users(ep->rx.cq, -1);
	if (ep->av)
		ep->av->users--;
	ep->domain->users--;
}

static int ep_close(struct fid *fid)
{
	struct simnic_ep *ep = (struct simnic_ep *)fid;
	int ret = simnic_enter(SIMNIC_CLOSE);

	if (ret)
		return ret;
	simnic_lock();
	ret = simnic_mr_unbind_all(ep);
	if (!ret) {
		simnic_detach(ep);
		unbind(ep);
	}
	simnic_unlock();
	if (!ret)
		free(ep);
	return ret;
}

static ssize_t ep_cancel(fid_t fid, void *context)
{
	simnic_lock();
	simnic_rx_cancel((struct simnic_ep *)fid, context);
	simnic_unlock();

	/* Like most providers, it does not say whether it found anything. */
	return 0;
}

static int ep_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (*len < sizeof(size_t))
		return -FI_ETOOSMALL;
	simnic_lock();
	*(size_t *)value = ((struct simnic_ep *)fid)->min_multi_recv;
	simnic_unlock();
	*len = sizeof(size_t);
	return 0;
}

/* As cxi's cxip_ep_setopt_priv() does where there is GDRCopy. */
static int set_cuda_api_permitted(size_t len)
{
	if (len != sizeof(bool))
		return -FI_EINVAL;
	return simnic_switches()->no_gpu_support ? -FI_EOPNOTSUPP : 0;
}

static int ep_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	if (level == FI_OPT_ENDPOINT && name == HMEM_FI_OPT_CUDA_API_PERMITTED)
		return set_cuda_api_permitted(len);
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (len != sizeof(size_t))
		return -FI_EINVAL;
	simnic_lock();
	((struct simnic_ep *)fid)->min_multi_recv = *(const size_t *)value;
	simnic_unlock();
	return 0;
}

static int ep_getname(fid_t fid, void *addr, size_t *len)
{
	const struct simnic_ep *ep = (struct simnic_ep *)fid;
	const bool fits = *len >= sizeof(ep->address);

	if (fits)
		memcpy(addr, &ep->address, sizeof(ep->address));
	*len = sizeof(ep->address);
	return fits ? 0 : -FI_ETOOSMALL;
}

static struct fi_ops fid_ops = SIMNIC_FID_OPS(ep_close, ep_bind, ep_control);

static struct fi_ops_ep ep_ops = {
	.size = offsetof(struct fi_ops_ep, tx_size_left) + sizeof(ep_ops.tx_size_left),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = SIMNIC_NO,
	.rx_ctx = SIMNIC_NO,
	.rx_size_left = SIMNIC_NO,
	.tx_size_left = SIMNIC_NO,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = SIMNIC_NO,
	.getname = ep_getname,
	.getpeer = SIMNIC_NO,
	.connect = SIMNIC_NO,
	.listen = SIMNIC_NO,
	.accept = SIMNIC_NO,
	.reject = SIMNIC_NO,
	.shutdown = SIMNIC_NO,
	.join = SIMNIC_NO,
};

static struct fi_ops_collective collective_ops = {
	.size = sizeof(collective_ops),
	.barrier = SIMNIC_NO,
	.broadcast = SIMNIC_NO,
	.alltoall = SIMNIC_NO,
	.allreduce = SIMNIC_NO,
	.allgather = SIMNIC_NO,
	.reduce_scatter = SIMNIC_NO,
	.reduce = SIMNIC_NO,
	.scatter = SIMNIC_NO,
	.gather = SIMNIC_NO,
	.msg = SIMNIC_NO,
	.barrier2 = SIMNIC_NO,
};

struct simnic_ep *simnic_as_ep(struct fid *fid)
{
	return fid->ops == &fid_ops ? (struct simnic_ep *)fid : NULL;
}

static void init_side(struct simnic_side *side, uint64_t op_flags)
{
	side->op_flags = op_flags;
	TAILQ_INIT(&side->held);
	TAILQ_INIT(&side->ready);
}

static void init_ep(struct simnic_ep *ep, const struct fi_info *info, void *context)
{
	ep->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &fid_ops },
				   .ops = &ep_ops,
				   .cm = &cm_ops,
				   .msg = &simnic_msg_ops,
				   .rma = &simnic_rma_ops,
				   .tagged = &simnic_tagged_ops,
				   .atomic = &simnic_atomic_ops,
				   .collective = &collective_ops };
	ep->caps = info->caps;
	ep->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	init_side(&ep->tx, info->tx_attr ? info->tx_attr->op_flags : 0);
	init_side(&ep->rx, info->rx_attr ? info->rx_attr->op_flags : 0);
	for (size_t i = 0; i < HMEM_COUNT(ep->posted); i++) {
		TAILQ_INIT(&ep->posted[i]);
		TAILQ_INIT(&ep->unexpected[i]);
	}
	TAILQ_INIT(&ep->claimed);
}

int simnic_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
		   void *context)
{
	int ret = simnic_enter(SIMNIC_OPEN);
	struct simnic_ep *ep;

	if (ret)
		return ret;
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->domain = (struct simnic_domain *)fid;
	init_ep(ep, info, context);
	simnic_state()->last_endpoint_caps = info->caps;
	simnic_lock();
	ret = simnic_attach(ep);
	if (!ret)
		ep->domain->users++;
	simnic_unlock();
	if (ret)
		free(ep);
	else
		*result = &ep->fid;
	return ret;
}
