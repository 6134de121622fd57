/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/wrapper.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "inner/library.h"
#include "inner/vendor_ops.h"

static pthread_mutex_t directory_lock = PTHREAD_MUTEX_INITIALIZER;
static RB_HEAD(hmem_directory, hmem_object) directory;

/* The directory's objects that an fi_info can name. They are searched by the hook's handle. */
static LIST_HEAD(, hmem_object) named_in_infos;

static int compare_objects(const struct hmem_object *a, const struct hmem_object *b)
{
	return hmem_compare((uintptr_t)a->inner.fid, (uintptr_t)b->inner.fid);
}

HMEM_TREE(hmem_directory, hmem_object, node, compare_objects)

static bool can_be_in_info(const struct hmem_object *object)
{
	const size_t fclass = object->outer.fid.fclass;

	return fclass == FI_CLASS_FABRIC || fclass == FI_CLASS_DOMAIN || fclass == FI_CLASS_PEP;
}

/* Removes an object from the directory. The caller holds the directory's lock. */
static void unlist(struct hmem_object *object)
{
	RB_REMOVE(hmem_directory, &directory, object);
	if (can_be_in_info(object))
		LIST_REMOVE(object, info_link);
	object->named = false;
}

void hmem_directory_add(struct hmem_object *object)
{
	struct hmem_object *closing;

	pthread_mutex_lock(&directory_lock);
	closing = RB_INSERT(hmem_directory, &directory, object);
	if (closing) {
		/* Another thread has closed that handle, and its address is in use again. */
		unlist(closing);
		RB_INSERT(hmem_directory, &directory, object);
	}
	if (can_be_in_info(object))
		LIST_INSERT_HEAD(&named_in_infos, object, info_link);
	object->named = true;
	pthread_mutex_unlock(&directory_lock);
}

static void directory_remove(struct hmem_object *object)
{
	pthread_mutex_lock(&directory_lock);
	if (object->named)
		unlist(object);
	pthread_mutex_unlock(&directory_lock);
}

struct fid *hmem_directory_find(struct fid *fid)
{
	struct hmem_object key = { .inner.fid = fid };
	struct hmem_object *object;

	pthread_mutex_lock(&directory_lock);
	object = RB_FIND(hmem_directory, &directory, &key);
	pthread_mutex_unlock(&directory_lock);
	return object ? &object->outer.fid : fid;
}

struct fid *hmem_directory_unwrap(struct fid *fid)
{
	struct hmem_object *object;
	struct fid *inner = fid;

	pthread_mutex_lock(&directory_lock);
	LIST_FOREACH(object, &named_in_infos, info_link)
		if (&object->outer.fid == fid)
			inner = object->inner.fid;
	pthread_mutex_unlock(&directory_lock);
	return inner;
}

static int object_close(struct fid *fid)
{
	struct hmem_object *object = HMEM_SELF(struct hmem_object, fid);
	const int ret =
		object->class->close ? object->class->close(object) : fi_close(object->inner.fid);

	if (ret)
		return ret;
	if (object->named)
		directory_remove(object);
	hmem_object_release(object);
	return 0;
}

static int object_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct hmem_object *object = HMEM_SELF(struct hmem_object, fid);

	if (object->class->bind)
		return object->class->bind(object, other, flags);
	return object->inner.fid->ops->bind(object->inner.fid, hmem_unwrap(other), flags);
}

static int object_control(struct fid *fid, int command, void *arg)
{
	struct hmem_object *object = HMEM_SELF(struct hmem_object, fid);

	if (object->class->control)
		return object->class->control(object, command, arg);
	return fi_control(object->inner.fid, command, arg);
}

static int object_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	struct hmem_object *object = HMEM_SELF(struct hmem_object, fid);
	void *own =
		name && object->class->extension ? object->class->extension(object, name) : NULL;

	if (!own)
		return hmem_vendor_ops_open(object->inner.fid, name, flags, ops, context);
	*ops = own;
	return 0;
}

static int object_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct fid *inner = HMEM_INNER(fid).fid;

	if (FI_CHECK_OP(inner->ops, struct fi_ops, tostr))
		return inner->ops->tostr(inner, buf, len);
	return -FI_ENOSYS;
}

static int object_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops,
			  void *context)
{
	return fi_set_ops(HMEM_INNER(fid).fid, name, flags, ops, context);
}

static struct fi_ops object_ops = {
	.size = sizeof(struct fi_ops),
	.close = object_close,
	.bind = object_bind,
	.control = object_control,
	.ops_open = object_ops_open,
	.tostr = object_tostr,
	.ops_set = object_ops_set,
};

void *hmem_object_alloc(size_t size)
{
	/* Objects take whole cache lines, so that two threads' objects never share one. */
	const size_t rounded = hmem_align_up(size, HMEM_CACHE_LINE);
	void *memory = aligned_alloc(HMEM_CACHE_LINE, rounded);

	return memory ? memset(memory, 0, rounded) : NULL;
}

void hmem_object_free(struct hmem_object *object)
{
	if (object && object->info)
		hmem_library()->freeinfo(object->info);
	free(object);
}

void hmem_object_init(struct hmem_object *object, const struct hmem_class *class,
		      struct hmem_object *parent)
{
	object->outer.fid = *object->inner.fid;
	object->outer.fid.ops = &object_ops;
	object->class = class;
	object->refs = 1;
	object->parent = parent;
	if (parent)
		hmem_object_hold(parent);
}

void hmem_object_hold(struct hmem_object *object)
{
	object->refs++;
}

void hmem_object_release(struct hmem_object *object)
{
	while (object && --object->refs == 0) {
		struct hmem_object *parent = object->parent;

		if (object->class->destroy)
			object->class->destroy(object);
		hmem_object_free(object);
		object = parent;
	}
}

struct hmem_object *hmem_object_of(const struct fid *fid)
{
	return fid && fid->ops == &object_ops ? HMEM_SELF(struct hmem_object, fid) : NULL;
}

struct fid *hmem_unwrap(struct fid *fid)
{
	const struct hmem_object *object = hmem_object_of(fid);

	return object ? object->inner.fid : fid;
}

int hmem_unsupported(void)
{
	return -FI_ENOSYS;
}
