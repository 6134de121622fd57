/* SPDX-License-Identifier: BSD-2-Clause */
#include "null.h"

#include <stdlib.h>
#include <string.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_prov.h>

#include "hmem/util.h"

struct null_cq {
	struct fid_cq fid;
	size_t entry_size;
	unsigned head;
	unsigned tail;
	int64_t link_free_at;
	struct {
		void *context;
		size_t len;
		int64_t due;
	} ring[NULL_DEPTH];
};

struct null_ep {
	struct fid_ep fid;
	struct null_cq *cq;
	double ns_per_byte;
};

static int close_fid(struct fid *fid)
{
	free(fid);
	return 0;
}

static int bind_fid(struct fid *fid, struct fid *cq, uint64_t flags)
{
	((struct null_ep *)fid)->cq = (struct null_cq *)cq;
	return 0;
}

static int control_fid(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int open_no_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

static struct fi_ops fid_ops = { .size = sizeof(fid_ops),
				 .close = close_fid,
				 .bind = bind_fid,
				 .control = control_fid,
				 .ops_open = open_no_ops };

static void *create(size_t size, size_t fclass, void *context)
{
	const size_t rounded = hmem_align_up(size, 2 * HMEM_CACHE_LINE);
	struct fid *fid = aligned_alloc(2 * HMEM_CACHE_LINE, rounded);

	if (fid) {
		memset(fid, 0, rounded);
		*fid = (struct fid){ fclass, context, &fid_ops };
	}
	return fid;
}

static ssize_t accept_work(struct fid_ep *fid, size_t len, void *context)
{
	const struct null_ep *ep = (struct null_ep *)fid;
	struct null_cq *cq = ep->cq;
	const unsigned slot = cq->tail++ % NULL_DEPTH;

	if (HMEM_UNLIKELY(ep->ns_per_byte > 0)) {
		const int64_t now = hmem_clock_ns(CLOCK_MONOTONIC);

		cq->link_free_at = (now > cq->link_free_at ? now : cq->link_free_at) +
				   (int64_t)((double)len * ep->ns_per_byte);
	}
	cq->ring[slot].context = context;
	cq->ring[slot].len = len;
	cq->ring[slot].due = cq->link_free_at;
	return 0;
}

static ssize_t null_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t dest,
			 void *context)
{
	return accept_work(ep, len, context);
}

static ssize_t null_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src,
			 void *context)
{
	return accept_work(ep, len, context);
}

static ssize_t null_msg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return accept_work(ep, msg->msg_iov->iov_len, msg->context);
}

static ssize_t null_rma(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return accept_work(ep, msg->msg_iov->iov_len, msg->context);
}

static ssize_t read_cq(struct fid_cq *fid, void *buf, size_t count)
{
	struct null_cq *cq = (struct null_cq *)fid;
	size_t done = 0;

	for (; done < count && cq->head != cq->tail; done++, cq->head++) {
		struct fi_cq_data_entry *entry = (void *)((char *)buf + done * cq->entry_size);
		const unsigned slot = cq->head % NULL_DEPTH;

		if (cq->ring[slot].due && cq->ring[slot].due > hmem_clock_ns(CLOCK_MONOTONIC))
			break;
		entry->op_context = cq->ring[slot].context;
		if (cq->entry_size >= sizeof(*entry)) {
			entry->flags = 0;
			entry->len = cq->ring[slot].len;
			entry->buf = NULL;
		}
	}
	return done ? (ssize_t)done : -FI_EAGAIN;
}

static ssize_t read_cq_from(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	return -FI_ENOSYS;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **opened,
		   void *context)
{
	static struct fi_ops_cq ops = { .size = sizeof(ops),
					.read = read_cq,
					.readfrom = read_cq_from };
	struct null_cq *cq;

	if (attr->format != FI_CQ_FORMAT_CONTEXT && attr->format != FI_CQ_FORMAT_DATA)
		return -FI_ENOSYS;
	cq = create(sizeof(*cq), FI_CLASS_CQ, context);
	if (!cq)
		return -FI_ENOMEM;
	cq->fid.ops = &ops;
	cq->entry_size = attr->format == FI_CQ_FORMAT_DATA ? sizeof(struct fi_cq_data_entry) :
							     sizeof(struct fi_cq_entry);
	*opened = &cq->fid;
	return 0;
}

static int open_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
		   void *context)
{
	static struct fi_ops_msg msg = { .size = sizeof(msg),
					 .send = null_send,
					 .recv = null_recv,
					 .sendmsg = null_msg,
					 .recvmsg = null_msg };
	static struct fi_ops_rma rma = { .size = sizeof(rma),
					 .writemsg = null_rma,
					 .readmsg = null_rma };
	struct null_ep *ep = create(sizeof(*ep), FI_CLASS_EP, context);
	const char *link = getenv(NULL_LINK_VARIABLE);

	if (!ep)
		return -FI_ENOMEM;
	ep->fid.msg = &msg;
	ep->fid.rma = &rma;
	ep->ns_per_byte = link ? 1e9 / strtod(link, NULL) : 0;
	*opened = &ep->fid;
	return 0;
}

static int register_memory(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
			   struct fid_mr **mr)
{
	*mr = create(sizeof(**mr), FI_CLASS_MR, attr->context);
	if (!*mr)
		return -FI_ENOMEM;
	(*mr)->mem_desc = *mr;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	static struct fi_ops_domain ops = { .size = sizeof(ops),
					    .cq_open = open_cq,
					    .endpoint = open_ep };
	static struct fi_ops_mr mr = { .size = sizeof(mr), .regattr = register_memory };

	*domain = create(sizeof(**domain), FI_CLASS_DOMAIN, context);
	if (!*domain)
		return -FI_ENOMEM;
	(*domain)->ops = &ops;
	(*domain)->mr = &mr;
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = { .size = sizeof(ops), .domain = open_domain };

	*fabric = create(sizeof(**fabric), FI_CLASS_FABRIC, context);
	if (!*fabric)
		return -FI_ENOMEM;
	(*fabric)->ops = &ops;
	return 0;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **info)
{
	if (!hints || !hints->fabric_attr || !hints->fabric_attr->prov_name ||
	    strcmp(hints->fabric_attr->prov_name, NULL_PROVIDER) != 0 ||
	    hints->ep_attr->type != FI_EP_RDM)
		return -FI_ENODATA;
	*info = fi_allocinfo();
	if (!*info)
		return -FI_ENOMEM;
	(*info)->caps = hints->caps;
	(*info)->ep_attr->type = FI_EP_RDM;
	(*info)->tx_attr->iov_limit = (*info)->rx_attr->iov_limit = 4;
	(*info)->domain_attr->threading = FI_THREAD_SAFE;
	(*info)->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	(*info)->domain_attr->mr_mode = hints->caps & FI_HMEM ? FI_MR_HMEM : 0;
	(*info)->domain_attr->name = strdup(NULL_PROVIDER);
	(*info)->fabric_attr->name = strdup(NULL_PROVIDER);
	return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
	static struct fi_provider provider = { .version = FI_VERSION(1, 0),
					       .fi_version = FI_VERSION(99, 0),
					       .name = NULL_PROVIDER,
					       .getinfo = get_info,
					       .fabric = open_fabric };

	return &provider;
}
