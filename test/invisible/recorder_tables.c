/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording provider's memory regions, address vectors and sets of addresses. */
#include <string.h>

#include "recorder.h"

static struct object *make_mr(uint64_t key, struct fid_mr **mr, void *context)
{
	struct object *object = recorder_open(FI_CLASS_MR, context);

	object->mr.mem_desc = object;
	object->mr.key = key;
	*mr = &object->mr;
	return object;
}

static int mr_reg(struct fid *domain, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	make_mr(key, mr, context);
	return RECORD("fi_mr_reg", ADDRESS(domain), ADDRESS(buf), NUMBER(len), NUMBER(access),
		      NUMBER(offset), NUMBER(key), NUMBER(flags), ADDRESS(context));
}

static int mr_regv(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	make_mr(key, mr, context);
	return RECORD("fi_mr_regv", ADDRESS(domain), VECTOR(iov, NULL, count), NUMBER(access),
		      NUMBER(offset), NUMBER(key), NUMBER(flags), ADDRESS(context));
}

static int mr_regattr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **mr)
{
	const int ret = RECORD("fi_mr_regattr", ADDRESS(domain),
			       VECTOR(attr->mr_iov, NULL, attr->iov_count), NUMBER(attr->access),
			       NUMBER(attr->offset), NUMBER(attr->requested_key),
			       ADDRESS(attr->context), BYTES(attr->auth_key, attr->auth_key_size),
			       NUMBER(attr->iface), NUMBER(attr->device.reserved), NUMBER(flags));

	recorder_borrow_attr(make_mr(attr->requested_key, mr, attr->context), attr, sizeof(*attr));
	return ret;
}

struct fi_ops_mr recorder_mr_ops = {
	.size = sizeof(recorder_mr_ops),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};

static int set_union(struct fid_av_set *set, const struct fid_av_set *other)
{
	return RECORD("fi_av_set_union", ADDRESS(set), ADDRESS(other));
}

static int set_intersect(struct fid_av_set *set, const struct fid_av_set *other)
{
	return RECORD("fi_av_set_intersect", ADDRESS(set), ADDRESS(other));
}

static int set_diff(struct fid_av_set *set, const struct fid_av_set *other)
{
	return RECORD("fi_av_set_diff", ADDRESS(set), ADDRESS(other));
}

static int set_insert(struct fid_av_set *set, fi_addr_t addr)
{
	return RECORD("fi_av_set_insert", ADDRESS(set), NUMBER(addr));
}

static int set_remove(struct fid_av_set *set, fi_addr_t addr)
{
	return RECORD("fi_av_set_remove", ADDRESS(set), NUMBER(addr));
}

static int set_addr(struct fid_av_set *set, fi_addr_t *addr)
{
	return RECORD("fi_av_set_addr", ADDRESS(set), ADDRESS(addr));
}

static struct fi_ops_av_set set_ops = {
	.size = sizeof(set_ops),
	.set_union = set_union,
	.intersect = set_intersect,
	.diff = set_diff,
	.insert = set_insert,
	.remove = set_remove,
	.addr = set_addr,
};

static int av_set(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **set,
		  void *context)
{
	struct object *object = recorder_open(FI_CLASS_AV_SET, context);

	RECORD("fi_av_set", ADDRESS(av), BYTES(attr, sizeof(*attr)), ADDRESS(context));
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->av_set.ops = &set_ops;
	*set = &object->av_set;
	return 0;
}

static int av_insert(struct fid_av *av, const void *names, size_t count, fi_addr_t *addrs,
		     uint64_t flags, void *context)
{
	RECORD("fi_av_insert", ADDRESS(av), ADDRESS(names), NUMBER(count), ADDRESS(addrs),
	       NUMBER(flags), ADDRESS(context));
	return (int)count;
}

static int av_insertsvc(struct fid_av *av, const char *node, const char *service, fi_addr_t *addr,
			uint64_t flags, void *context)
{
	RECORD("fi_av_insertsvc", ADDRESS(av), STRING(node), STRING(service), ADDRESS(addr),
	       NUMBER(flags), ADDRESS(context));
	return 1;
}

static int av_insertsym(struct fid_av *av, const char *node, size_t nodes, const char *service,
			size_t services, fi_addr_t *addrs, uint64_t flags, void *context)
{
	RECORD("fi_av_insertsym", ADDRESS(av), STRING(node), NUMBER(nodes), STRING(service),
	       NUMBER(services), ADDRESS(addrs), NUMBER(flags), ADDRESS(context));
	return (int)(nodes * services);
}

static int av_remove(struct fid_av *av, fi_addr_t *addrs, size_t count, uint64_t flags)
{
	return RECORD("fi_av_remove", ADDRESS(av), ADDRESS(addrs), NUMBER(count), NUMBER(flags));
}

static int av_lookup(struct fid_av *av, fi_addr_t addr, void *name, size_t *len)
{
	return RECORD("fi_av_lookup", ADDRESS(av), NUMBER(addr), ADDRESS(name), ADDRESS(len));
}

static const char *av_straddr(struct fid_av *av, const void *name, char *buf, size_t *len)
{
	RECORD("fi_av_straddr", ADDRESS(av), ADDRESS(name), ADDRESS(buf), ADDRESS(len));
	return buf;
}

static struct fi_ops_av av_ops = {
	.size = offsetof(struct fi_ops_av, av_set) + sizeof(av_ops.av_set),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = av_set,
};

int recorder_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		     void *context)
{
	struct object *object = recorder_open(FI_CLASS_AV, context);

	RECORD("fi_av_open", ADDRESS(domain), NUMBER(attr->type), NUMBER(attr->rx_ctx_bits),
	       NUMBER(attr->count), NUMBER(attr->ep_per_node), STRING(attr->name),
	       ADDRESS(attr->map_addr), NUMBER(attr->flags), ADDRESS(context));
	recorder_borrow_attr(object, attr, sizeof(*attr));
	object->av.ops = &av_ops;
	*av = &object->av;
	return 0;
}
