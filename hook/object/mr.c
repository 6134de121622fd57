/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/mr.h"

#include <stdlib.h>
#include <string.h>

#include "hmem/log.h"
#include "object/cntr.h"
#include "object/mr_route.h"

static void list_regions(struct mr *mr, bool listed)
{
	struct hmem_regions *regions = &mr->domain->regions;

	for (size_t i = 0; i < mr->region_count; i++) {
		if (mr->listed)
			hmem_regions_remove(regions, &mr->regions[i]);
		mr->regions[i].desc = mr->object.outer.mr.mem_desc;
		if (listed)
			hmem_regions_add(regions, &mr->regions[i]);
	}
	mr->listed = listed;
}

/* Under FI_MR_ENDPOINT the key and descriptor appear only when the MR is bound and enabled. */
static int mirror(struct mr *mr, int ret)
{
	mr->object.outer.mr.mem_desc = mr->object.inner.mr->mem_desc;
	if (!mr->renamed)
		mr->object.outer.mr.key = mr->object.inner.mr->key;
	list_regions(mr, true);
	if (mr->stand_in.key != mr->object.inner.mr->key)
		mr->stand_in.key = mr->object.inner.mr->key;
	if (mr->owes_key && mr->object.outer.mr.key != FI_KEY_NOTAVAIL) {
		mr->owes_key = false;
		mr->domain->peer_ops->mr_note_key(mr->domain->peer, mr->object.outer.mr.key);
	}
	return ret;
}

static int mr_close(struct hmem_object *object)
{
	struct mr *mr = HMEM_SELF(struct mr, object);
	int ret;

	list_regions(mr, false);
	ret = fi_close(object->inner.fid);
	if (ret)
		list_regions(mr, true);
	else if (mr->served)
		mr->domain->peer_ops->mr_close(mr->domain->peer, mr->served);
	else if (mr->hides_iface)
		hmem_domain_note_closed_mr(mr->domain);
	return ret;
}

static int mr_bind(struct hmem_object *object, struct fid *other, uint64_t flags)
{
	struct mr *mr = HMEM_SELF(struct mr, object);
	int ret;

	if (other && other->fclass == FI_CLASS_CNTR)
		mr->domain->counts_remote_access = true;
	/* A served write ends with an empty one on the inner MR, but a read never reaches that. */
	if (mr->served && other && other->fclass == FI_CLASS_CNTR && flags & FI_REMOTE_READ)
		return HMEM_REFUSE(FI_EOPNOTSUPP,
				   "cannot count peers' reads of a served device region");
	ret = fi_mr_bind(object->inner.mr, hmem_unwrap(other), flags);

	hmem_cntr_note_foreign(other);
	if (!ret && !mr->bound_ep && other && hmem_object_of(other) &&
	    other->fclass != FI_CLASS_CNTR) {
		mr->bound_ep = hmem_object_of(other);
		hmem_object_hold(mr->bound_ep);
	}
	return mirror(mr, ret);
}

static void mr_destroy(struct hmem_object *object)
{
	hmem_object_release(HMEM_SELF(struct mr, object)->bound_ep);
}

static int mr_control(struct hmem_object *object, int command, void *arg)
{
	struct mr *mr = HMEM_SELF(struct mr, object);
	const int ret = fi_control(object->inner.fid, command, arg);

	return command == FI_ENABLE || command == FI_REFRESH ? mirror(mr, ret) : ret;
}

static const struct hmem_class mr_class = {
	.close = mr_close,
	.destroy = mr_destroy,
	.bind = mr_bind,
	.control = mr_control,
};

static int open_mr(struct request *request, struct fid_mr **opened)
{
	const size_t count = request->attr.attr.iov_count;
	struct hmem_domain *domain = request->domain;
	struct mr *mr;
	int ret;

	if (count > UINT32_MAX)
		return -FI_EINVAL;
	mr = request->mr = hmem_object_alloc(sizeof(*mr) + count * sizeof(mr->regions[0]));
	ret = mr ? hmem_mr_route(request) : -FI_ENOMEM;
	if (ret) {
		free(mr);
		return ret;
	}
	mr->owes_key = domain->peer && wants_remote_access(request) && !mr->served;
	mr->domain = domain;
	hmem_object_init(&mr->object, &mr_class, &domain->object);
	if (domain->has_eq)
		hmem_directory_add(&mr->object);
	*opened = &mr->object.outer.mr;
	return mirror(mr, 0);
}

static int register_vector(struct fid *domain, enum form form, const struct fi_mr_attr *attr,
			   uint64_t flags, struct fid_mr **mr)
{
	struct request request = { .domain = HMEM_SELF(struct hmem_domain, domain),
				   .form = form,
				   .flags = flags };

	memcpy(&request.attr, attr, offsetof(struct fi_mr_attr, auth_key_size));
	return open_mr(&request, mr);
}

static int mr_reg(struct fid *domain, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	const struct iovec iov = { (void *)buf, len };
	const struct fi_mr_attr attr = { .mr_iov = &iov,
					 .iov_count = 1,
					 .access = access,
					 .offset = offset,
					 .requested_key = key,
					 .context = context };

	return register_vector(domain, FORM_REG, &attr, flags, mr);
}

static int mr_regv(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	const struct fi_mr_attr attr = { .mr_iov = iov,
					 .iov_count = count,
					 .access = access,
					 .offset = offset,
					 .requested_key = key,
					 .context = context };

	return register_vector(domain, FORM_REGV, &attr, flags, mr);
}

static int mr_regattr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **mr)
{
	struct request request = { .domain = HMEM_SELF(struct hmem_domain, domain),
				   .form = FORM_REGATTR,
				   .flags = flags };
	size_t size = hmem_mr_attr_size(request.domain->api_version);

	if (!attr)
		return -FI_EINVAL;
	/* A program that knows FI_HMEM has the `iface` field, whatever version it asked for. */
	if (request.domain->support.requested)
		size = hmem_max(size, offsetof(union hmem_mr_attr, tail.hmem_data));
	memcpy(&request.attr, attr, size);
	if (!hmem_object_of((struct fid *)request.attr.tail.base_mr))
		request.original = attr;
	request.attr.tail.base_mr =
		(struct fid_mr *)hmem_unwrap((struct fid *)request.attr.tail.base_mr);
	return open_mr(&request, mr);
}

struct fi_ops_mr hmem_domain_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
