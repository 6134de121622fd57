/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/eq.h"

#include <stdlib.h>

#include "hmem/compat.h"
#include "inner/fabric.h"
#include "object/sets.h"

/* Every standard event begins with the handle that it concerns. */
static ssize_t translate(ssize_t ret, const uint32_t *event, void *buf)
{
	struct fi_eq_entry *entry = buf;

	if (ret >= (ssize_t)sizeof(fid_t) && event && *event <= FI_JOIN_COMPLETE)
		entry->fid = hmem_directory_find(entry->fid);
	return ret;
}

static ssize_t eq_read(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, uint64_t flags)
{
	return translate(fi_eq_read(HMEM_INNER(eq).eq, event, buf, len, flags), event, buf);
}

static ssize_t eq_sread(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, int timeout,
			uint64_t flags)
{
	return translate(fi_eq_sread(HMEM_INNER(eq).eq, event, buf, len, timeout, flags), event,
			 buf);
}

static ssize_t eq_readerr(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
	const ssize_t ret = fi_eq_readerr(HMEM_INNER(eq).eq, entry, flags);

	if (ret > 0)
		entry->fid = hmem_directory_find(entry->fid);
	return ret;
}

static ssize_t eq_write(struct fid_eq *eq, uint32_t event, const void *buf, size_t len,
			uint64_t flags)
{
	return fi_eq_write(HMEM_INNER(eq).eq, event, buf, len, flags);
}

static const char *eq_strerror(struct fid_eq *eq, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	return fi_eq_strerror(HMEM_INNER(eq).eq, prov_errno, err_data, buf, len);
}

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

struct eq {
	struct hmem_object object;
	union hmem_queue_attr inner_attr;
};

static const struct hmem_class eq_class;

int hmem_eq_open(struct fid_fabric *fabric_fid, struct fi_eq_attr *attr, struct fid_eq **eq,
		 void *context)
{
	struct hmem_fabric *fabric = HMEM_SELF(struct hmem_fabric, fabric_fid);
	struct hmem_object *object;
	struct fi_eq_attr *inner_attr;
	int ret;

	if (fabric->passes_through || !attr)
		return fi_eq_open(fabric->object.inner.fabric, attr, eq, context);
	object = hmem_object_alloc(sizeof(struct eq));
	if (!object)
		return -FI_ENOMEM;
	inner_attr = &HMEM_SELF(struct eq, object)->inner_attr.eq;
	*inner_attr = *attr;
	inner_attr->wait_set = hmem_inner_wait_set(attr->wait_obj, attr->wait_set);
	ret = fi_eq_open(fabric->object.inner.fabric, inner_attr, &object->inner.eq, context);
	if (ret) {
		free(object);
		return ret;
	}
	HMEM_WRITE_BACK(attr, inner_attr, size);
	HMEM_WRITE_BACK(attr, inner_attr, wait_obj);
	hmem_object_init(object, &eq_class, &fabric->object);
	object->outer.eq.ops = &eq_ops;
	*eq = &object->outer.eq;
	return 0;
}
