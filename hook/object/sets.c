/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/sets.h"

#include <pthread.h>
#include <stdlib.h>

#include "inner/fabric.h"

struct set {
	struct hmem_object object;
	pthread_mutex_t lock; /* This guards `members`. A member's has_pending() takes no lock. */
	LIST_HEAD(, hmem_set_member) members;
};

static bool has_pending(struct hmem_object *object)
{
	return object && object->class->has_pending && object->class->has_pending(object);
}

static void join(struct set *set, struct hmem_set_member *membership, struct hmem_object *member)
{
	membership->set = &set->object;
	membership->member = member;
	pthread_mutex_lock(&set->lock);
	LIST_INSERT_HEAD(&set->members, membership, link);
	pthread_mutex_unlock(&set->lock);
}

static struct set *alloc_set(void)
{
	struct set *set = hmem_object_alloc(sizeof(*set));

	if (set)
		pthread_mutex_init(&set->lock, NULL);
	return set;
}

struct fid_wait *hmem_inner_wait_set(enum fi_wait_obj wait_obj, struct fid_wait *wait_set)
{
	return wait_obj == FI_WAIT_SET ? (struct fid_wait *)hmem_unwrap((struct fid *)wait_set) :
					 wait_set;
}

void hmem_wait_set_join(struct hmem_set_member *membership, struct hmem_object *member,
			enum fi_wait_obj wait_obj, struct fid_wait *wait_set)
{
	struct hmem_object *set =
		wait_obj == FI_WAIT_SET ? hmem_object_of((struct fid *)wait_set) : NULL;

	if (!set)
		return;
	hmem_object_hold(set);
	join(HMEM_SELF(struct set, set), membership, member);
}

void hmem_wait_set_leave(struct hmem_set_member *membership)
{
	struct set *set = HMEM_SELF(struct set, membership->set);

	if (!set)
		return;
	pthread_mutex_lock(&set->lock);
	LIST_REMOVE(membership, link);
	pthread_mutex_unlock(&set->lock);
	membership->set = NULL;
	hmem_object_release(&set->object);
}

static bool wait_set_has_pending(struct hmem_object *object)
{
	struct set *set = HMEM_SELF(struct set, object);
	struct hmem_set_member *membership;

	pthread_mutex_lock(&set->lock);
	LIST_FOREACH(membership, &set->members, link)
		if (has_pending(membership->member))
			break;
	pthread_mutex_unlock(&set->lock);
	return membership != NULL;
}

static int wait_set_wait(struct fid_wait *wait, int timeout)
{
	struct hmem_object *object = HMEM_SELF(struct hmem_object, wait);

	return wait_set_has_pending(object) ? 0 : fi_wait(object->inner.wait, timeout);
}

static struct fi_ops_wait wait_ops = { .size = sizeof(struct fi_ops_wait), .wait = wait_set_wait };
static const struct hmem_class wait_class = { .has_pending = wait_set_has_pending };

int hmem_wait_open(struct fid_fabric *fabric_fid, struct fi_wait_attr *attr, struct fid_wait **wait)
{
	struct hmem_fabric *fabric = HMEM_SELF(struct hmem_fabric, fabric_fid);
	struct set *set;
	int ret;

	if (fabric->passes_through)
		return fi_wait_open(fabric->object.inner.fabric, attr, wait);
	set = alloc_set();
	ret = set ? fi_wait_open(fabric->object.inner.fabric, attr, &set->object.inner.wait) :
		    -FI_ENOMEM;
	if (ret) {
		free(set);
		return ret;
	}
	hmem_object_init(&set->object, &wait_class, &fabric->object);
	set->object.outer.wait.ops = &wait_ops;
	*wait = &set->object.outer.wait;
	return 0;
}

static bool is_listed(void *const *contexts, int count, const void *context)
{
	for (int i = 0; i < count; i++)
		if (contexts[i] == context)
			return true;
	return false;
}

static int poll_set_poll(struct fid_poll *poll, void **contexts, int count)
{
	struct set *set = HMEM_SELF(struct set, poll);
	struct hmem_set_member *membership;
	int found;
	int ret;

	pthread_mutex_lock(&set->lock);
	/* The application may have changed a context since it opened the object. */
	LIST_FOREACH(membership, &set->members, link)
		if (membership->member->inner.fid->context != membership->member->outer.fid.context)
			membership->member->inner.fid->context =
				membership->member->outer.fid.context;
	ret = fi_poll(set->object.inner.poll, contexts, count);
	found = ret < 0 ? 0 : ret;
	LIST_FOREACH(membership, &set->members, link) {
		void *context = membership->member->outer.fid.context;

		if (found < count && has_pending(membership->member) &&
		    !is_listed(contexts, found, context))
			contexts[found++] = context;
	}
	pthread_mutex_unlock(&set->lock);
	return found ? found : ret;
}

static int poll_set_add(struct fid_poll *poll, struct fid *fid, uint64_t flags)
{
	struct set *set = HMEM_SELF(struct set, poll);
	struct hmem_object *member = hmem_object_of(fid);
	struct hmem_set_member *membership = malloc(sizeof(*membership));
	const int ret = membership ? fi_poll_add(set->object.inner.poll, hmem_unwrap(fid), flags) :
				     -FI_ENOMEM;

	if (ret || !member) {
		free(membership);
		return ret;
	}
	hmem_object_hold(member);
	join(set, membership, member);
	return 0;
}

/* Removes one member, or all if it is NULL. */
static void remove_members(struct set *set, const struct hmem_object *member)
{
	struct hmem_set_member *membership;
	struct hmem_set_member *next;

	pthread_mutex_lock(&set->lock);
	LIST_FOREACH_SAFE(membership, &set->members, link, next) {
		if (member && membership->member != member)
			continue;
		LIST_REMOVE(membership, link);
		hmem_object_release(membership->member);
		free(membership);
	}
	pthread_mutex_unlock(&set->lock);
}

static int poll_set_del(struct fid_poll *poll, struct fid *fid, uint64_t flags)
{
	struct set *set = HMEM_SELF(struct set, poll);
	const int ret = fi_poll_del(set->object.inner.poll, hmem_unwrap(fid), flags);

	if (!ret && hmem_object_of(fid))
		remove_members(set, hmem_object_of(fid));
	return ret;
}

static void poll_set_destroy(struct hmem_object *object)
{
	remove_members(HMEM_SELF(struct set, object), NULL);
}

static struct fi_ops_poll poll_ops = {
	.size = sizeof(struct fi_ops_poll),
	.poll = poll_set_poll,
	.poll_add = poll_set_add,
	.poll_del = poll_set_del,
};

static const struct hmem_class poll_class = { .destroy = poll_set_destroy };

int hmem_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **poll)
{
	struct set *set = alloc_set();
	const int ret =
		set ? fi_poll_open(HMEM_INNER(domain).domain, attr, &set->object.inner.poll) :
		      -FI_ENOMEM;

	if (ret) {
		free(set);
		return ret;
	}
	hmem_object_init(&set->object, &poll_class, HMEM_SELF(struct hmem_object, domain));
	set->object.outer.poll.ops = &poll_ops;
	*poll = &set->object.outer.poll;
	return 0;
}

int hmem_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	struct fid *few[16];
	struct fid **inner =
		count > (int)HMEM_COUNT(few) ? calloc((size_t)count, sizeof(fid_t)) : few;
	int ret;

	if (!inner)
		return -FI_ENOMEM;
	for (int i = 0; i < count; i++)
		inner[i] = hmem_unwrap(fids[i]);
	ret = fi_trywait(HMEM_INNER(fabric).fabric, count > 0 ? inner : fids, count);
	if (inner != few)
		free(inner);

	/* Check last, because the provider has just cleared any signal for pending entries. */
	for (int i = 0; !ret && i < count; i++)
		if (has_pending(hmem_object_of(fids[i])))
			ret = -FI_EAGAIN;
	return ret;
}
