/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording provider's endpoints and contexts, with their options and connections. */
#include "recorder.h"

static ssize_t ep_cancel(fid_t ep, void *context)
{
	return RECORD("fi_cancel", ADDRESS(ep), ADDRESS(context));
}

static int ep_getopt(fid_t ep, int level, int name, void *value, size_t *len)
{
	return RECORD("fi_getopt", ADDRESS(ep), NUMBER(level), NUMBER(name), ADDRESS(value),
		      NUMBER(*len));
}

static int ep_setopt(fid_t ep, int level, int name, const void *value, size_t len)
{
	return RECORD("fi_setopt", ADDRESS(ep), NUMBER(level), NUMBER(name), BYTES(value, len));
}

static int ep_tx_context(struct fid_ep *sep, int index, struct fi_tx_attr *attr, struct fid_ep **ep,
			 void *context)
{
	struct object *object = recorder_open_ep(FI_CLASS_TX_CTX, context);

	RECORD("fi_tx_context", ADDRESS(sep), NUMBER(index), ADDRESS(context));
	recorder_note_tx(attr);
	recorder_borrow_attr(object, attr, sizeof(*attr));
	*ep = &object->ep;
	return 0;
}

static int ep_rx_context(struct fid_ep *sep, int index, struct fi_rx_attr *attr, struct fid_ep **ep,
			 void *context)
{
	struct object *object = recorder_open_ep(FI_CLASS_RX_CTX, context);

	RECORD("fi_rx_context", ADDRESS(sep), NUMBER(index), ADDRESS(context));
	recorder_note_rx(attr);
	recorder_borrow_attr(object, attr, sizeof(*attr));
	*ep = &object->ep;
	return 0;
}

static ssize_t ep_rx_size_left(struct fid_ep *ep)
{
	return RECORD("fi_rx_size_left", ADDRESS(ep));
}

static ssize_t ep_tx_size_left(struct fid_ep *ep)
{
	return RECORD("fi_tx_size_left", ADDRESS(ep));
}

static struct fi_ops_ep ep_ops = {
	.size = offsetof(struct fi_ops_ep, tx_size_left) + sizeof(ep_ops.tx_size_left),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = ep_tx_context,
	.rx_ctx = ep_rx_context,
	.rx_size_left = ep_rx_size_left,
	.tx_size_left = ep_tx_size_left,
};

static int cm_setname(fid_t ep, void *name, size_t len)
{
	return RECORD("fi_setname", ADDRESS(ep), ADDRESS(name), NUMBER(len));
}

static int cm_getname(fid_t ep, void *name, size_t *len)
{
	return RECORD("fi_getname", ADDRESS(ep), ADDRESS(name), NUMBER(*len));
}

static int cm_getpeer(struct fid_ep *ep, void *name, size_t *len)
{
	return RECORD("fi_getpeer", ADDRESS(ep), ADDRESS(name), NUMBER(*len));
}

static int cm_connect(struct fid_ep *ep, const void *name, const void *param, size_t len)
{
	return RECORD("fi_connect", ADDRESS(ep), ADDRESS(name), ADDRESS(param), NUMBER(len));
}

static int cm_listen(struct fid_pep *pep)
{
	return RECORD("fi_listen", ADDRESS(pep));
}

static int cm_accept(struct fid_ep *ep, const void *param, size_t len)
{
	return RECORD("fi_accept", ADDRESS(ep), ADDRESS(param), NUMBER(len));
}

static int cm_reject(struct fid_pep *pep, fid_t request, const void *param, size_t len)
{
	return RECORD("fi_reject", ADDRESS(pep), ADDRESS(request), ADDRESS(param), NUMBER(len));
}

static int cm_shutdown(struct fid_ep *ep, uint64_t flags)
{
	return RECORD("fi_shutdown", ADDRESS(ep), NUMBER(flags));
}

static int cm_join(struct fid_ep *ep, const void *name, uint64_t flags, struct fid_mc **mc,
		   void *context)
{
	const struct fi_collective_addr *group = name;

	RECORD("fi_join", ADDRESS(ep), ADDRESS(name), NUMBER(flags), ADDRESS(context));
	if (flags & FI_COLLECTIVE)
		NOTE(ADDRESS(group->set), NUMBER(group->coll_addr));
	*mc = &recorder_open(FI_CLASS_MC, context)->mc;
	(*mc)->fi_addr = recording->step_count;
	return 0;
}

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = cm_listen,
	.accept = cm_accept,
	.reject = cm_reject,
	.shutdown = cm_shutdown,
	.join = cm_join,
};

/* A passive endpoint and a shared transmit context begin as an endpoint does. */
struct object *recorder_open_ep(size_t fclass, void *context)
{
	struct object *object = recorder_open(fclass, context);

	object->ep.ops = &ep_ops;
	object->ep.cm = &cm_ops;
	object->ep.collective = &recorder_collective_ops;
	recorder_set_transfers(&object->ep);
	return object;
}

static struct object *open_with_info(size_t fclass, const struct fi_info *info, void *context)
{
	struct object *object = recorder_open_ep(fclass, context);

	recorder_borrow_info(object, info);
	return object;
}

int recorder_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		      void *context)
{
	RECORD("fi_endpoint", ADDRESS(domain), ADDRESS(context));
	*ep = &open_with_info(FI_CLASS_EP, info, context)->ep;
	return 0;
}

int recorder_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		       uint64_t flags, void *context)
{
	RECORD("fi_endpoint2", ADDRESS(domain), NUMBER(flags), ADDRESS(context));
	*ep = &open_with_info(FI_CLASS_EP, info, context)->ep;
	return 0;
}

int recorder_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	RECORD("fi_scalable_ep", ADDRESS(domain), ADDRESS(context));
	*ep = &open_with_info(FI_CLASS_SEP, info, context)->ep;
	return 0;
}

int recorder_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
			void *context)
{
	RECORD("fi_passive_ep", ADDRESS(fabric), ADDRESS(context));
	*pep = &open_with_info(FI_CLASS_PEP, info, context)->pep;
	return 0;
}

int recorder_stx_context(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
			 void *context)
{
	struct object *object = recorder_open_ep(FI_CLASS_STX_CTX, context);

	RECORD("fi_stx_context", ADDRESS(domain), ADDRESS(context));
	recorder_note_tx(attr);
	recorder_borrow_attr(object, attr, sizeof(*attr));
	*stx = &object->stx;
	return 0;
}

int recorder_srx_context(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
			 void *context)
{
	struct object *object = recorder_open_ep(FI_CLASS_SRX_CTX, context);

	RECORD("fi_srx_context", ADDRESS(domain), ADDRESS(context));
	recorder_note_rx(attr);
	recorder_borrow_attr(object, attr, sizeof(*attr));
	*srx = &object->ep;
	return 0;
}
