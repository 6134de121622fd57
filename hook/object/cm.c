/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/cm.h"

#include <stdlib.h>

#include "inner/fabric.h"
#include "xfer/ep.h"

/* Returns the state of an endpoint that cooperates with peers, or else NULL. */
static const struct hmem_ep_core *cooperating_core(struct fid *fid)
{
	const struct hmem_ep_core *core =
		fid->fclass == FI_CLASS_PEP ? NULL : HMEM_SELF(struct hmem_ep, fid)->core;

	return core && core->peer ? core : NULL;
}

static int cm_setname(fid_t fid, void *addr, size_t len)
{
	const struct hmem_ep_core *core = cooperating_core(fid);

	if (core)
		len = core->domain->peer_ops->plain_name_len(core->domain->peer, addr, len);
	return fi_setname(HMEM_INNER(fid).fid, addr, len);
}

static int cm_getname(fid_t fid, void *addr, size_t *len)
{
	const struct hmem_ep_core *core = cooperating_core(fid);
	const struct hmem_name_buffer name = { addr, core && addr && len ? *len : 0, len };
	const int ret = fi_getname(HMEM_INNER(fid).fid, addr, len);

	if (core && (!ret || ret == -FI_ETOOSMALL))
		core->domain->peer_ops->extend_own_name(core->peer, &name);
	return ret;
}

static int cm_getpeer(struct fid_ep *ep, void *addr, size_t *len)
{
	return fi_getpeer(HMEM_INNER(ep).ep, addr, len);
}

static int cm_connect(struct fid_ep *ep, const void *addr, const void *param, size_t len)
{
	return fi_connect(HMEM_INNER(ep).ep, addr, param, len);
}

static int cm_listen(struct fid_pep *pep)
{
	return fi_listen(HMEM_INNER(pep).pep);
}

static int cm_accept(struct fid_ep *ep, const void *param, size_t len)
{
	return fi_accept(HMEM_INNER(ep).ep, param, len);
}

static int cm_reject(struct fid_pep *pep, fid_t request, const void *param, size_t len)
{
	return fi_reject(HMEM_INNER(pep).pep, request, param, len);
}

static int cm_shutdown(struct fid_ep *ep, uint64_t flags)
{
	return fi_shutdown(HMEM_INNER(ep).ep, flags);
}

static int cm_join(struct fid_ep *ep, const void *addr, uint64_t flags, struct fid_mc **mc,
		   void *context)
{
	return fi_join(HMEM_INNER(ep).ep, addr, flags, mc, context);
}

struct fi_ops_cm hmem_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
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

int hmem_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	return fi_getopt(HMEM_INNER(fid).fid, level, name, value, len);
}

int hmem_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	return fi_setopt(HMEM_INNER(fid).fid, level, name, value, len);
}

static ssize_t pep_cancel(fid_t fid, void *context)
{
	return fi_cancel(HMEM_INNER(fid).fid, context);
}

static int pep_tx_ctx(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		      void *context)
{
	return -FI_ENOSYS;
}

static int pep_rx_ctx(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		      void *context)
{
	return -FI_ENOSYS;
}

static ssize_t pep_size_left(struct fid_ep *ep)
{
	return -FI_ENOSYS;
}

static struct fi_ops_ep pep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = pep_cancel,
	.getopt = hmem_getopt,
	.setopt = hmem_setopt,
	.tx_ctx = pep_tx_ctx,
	.rx_ctx = pep_rx_ctx,
	.rx_size_left = pep_size_left,
	.tx_size_left = pep_size_left,
};

static const struct hmem_class pep_class;

static int open_inner(struct hmem_fabric *fabric, struct fi_info *info, struct hmem_object *pep,
		      void *context)
{
	struct hmem_support support;
	struct fi_info *inner_info;
	int ret = hmem_negotiate_requested(fabric, info, &support);

	if (!ret)
		ret = hmem_inner_info(&support.endpoints, info, pep, &inner_info);
	return ret ? ret :
		     fi_passive_ep(fabric->object.inner.fabric, inner_info, &pep->inner.pep,
				   context);
}

int hmem_passive_ep(struct fid_fabric *fabric_fid, struct fi_info *info, struct fid_pep **pep,
		    void *context)
{
	struct hmem_fabric *fabric = HMEM_SELF(struct hmem_fabric, fabric_fid);
	struct hmem_object *object;
	int ret;

	if (fabric->passes_through || !info)
		return fi_passive_ep(fabric->object.inner.fabric, info, pep, context);
	object = hmem_object_alloc(sizeof(*object));
	ret = object ? open_inner(fabric, info, object, context) : -FI_ENOMEM;
	if (ret) {
		hmem_object_free(object);
		return ret;
	}
	hmem_object_init(object, &pep_class, &fabric->object);
	object->outer.pep.ops = &pep_ops;
	object->outer.pep.cm = &hmem_cm_ops;
	hmem_directory_add(object);
	*pep = &object->outer.pep;
	return 0;
}
