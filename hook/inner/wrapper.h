/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What all wrapped objects share. The application holds `outer`, and the provider's own object is
 * `inner`. Both carry the application's context, so only handles need translating.
 *
 * Address vectors, multicast groups and shared transmit contexts are not wrapped.
 */
#ifndef HMEM_HOOK_INNER_WRAPPER_H
#define HMEM_HOOK_INNER_WRAPPER_H

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#include "hmem/util.h"

/* libfabric 2.x deprecates wait and poll sets, but programs still use them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct hmem_object;

/* Each call is optional, and defaults to the inner object's. */
struct hmem_class {
	/* Closes the inner object. If that fails, the wrapper must still be usable. */
	int (*close)(struct hmem_object *object);
	/* Frees what the wrapper owns, when the last reference has gone. */
	void (*destroy)(struct hmem_object *object);
	int (*bind)(struct hmem_object *object, struct fid *other, uint64_t flags);
	int (*control)(struct hmem_object *object, int command, void *arg);
	/* The hook's own table for fi_open_ops(), or NULL. */
	void *(*extension)(struct hmem_object *object, const char *name);
	/* Whether it has something to report that the provider will not wake anyone for. */
	bool (*has_news)(struct hmem_object *object);
};

struct hmem_object {
	union {
		struct fid fid;
		struct fid_fabric fabric;
		struct fid_domain domain;
		struct fid_ep ep;
		struct fid_pep pep;
		struct fid_cq cq;
		struct fid_cntr cntr;
		struct fid_eq eq;
		struct fid_mr mr;
		struct fid_wait wait;
		struct fid_poll poll;
		void *room_for_later_releases[12];
	} outer;
	union {
		struct fid *fid;
		struct fid_fabric *fabric;
		struct fid_domain *domain;
		struct fid_ep *ep;
		struct fid_pep *pep;
		struct fid_cq *cq;
		struct fid_cntr *cntr;
		struct fid_eq *eq;
		struct fid_mr *mr;
		struct fid_wait *wait;
		struct fid_poll *poll;
	} inner;

	const struct hmem_class *class;
	/*
	 * The application's handle is one reference, and each child and binding another. They keep
	 * only our memory alive, for providers that let objects be closed in any order.
	 */
	atomic_size_t refs;
	struct hmem_object *parent;
	struct fi_info *info; /* the copy that `inner` was opened with, if it took one */
	atomic_bool named;    /* it is in the directory */
	RB_ENTRY(hmem_object) node;
	LIST_ENTRY(hmem_object) info_link;
};

/* The place of a CQ or counter in a wait set or a poll set. */
struct hmem_set_member {
	struct hmem_object *set; /* Is NULL if it is in none. */
	struct hmem_object *member;
	LIST_ENTRY(hmem_set_member) link;
};

/* Zeroed memory for a structure that begins with its object. */
void *hmem_object_alloc(size_t size);

/* Frees an object that was never initialised. Takes NULL. */
void hmem_object_free(struct hmem_object *object);

/* Once `inner` is open. The caller sets the tables that are particular to the class. */
void hmem_object_init(struct hmem_object *object, const struct hmem_class *class,
		      struct hmem_object *parent);

void hmem_object_hold(struct hmem_object *object);

/* Takes NULL. */
void hmem_object_release(struct hmem_object *object);

/* NULL for NULL, and for a handle that is not ours. */
struct hmem_object *hmem_object_of(const struct fid *fid);

/* The provider's handle, for any handle or NULL. */
struct fid *hmem_unwrap(struct fid *fid);

/* Events and infos name inner handles. An object that can appear in one is in a directory. */
void hmem_directory_add(struct hmem_object *object);

/* Our handle for an inner one, or `fid` itself. Never dereferences it: it may be closed. */
struct fid *hmem_directory_find(struct fid *fid);

/* Translates the other way, for a handle in an fi_info. That may be closed too. */
struct fid *hmem_directory_unwrap(struct fid *fid);

/* Stores what the provider made of an attribute structure. The caller's may be read-only. */
#define HMEM_WRITE_BACK(to, from, member) \
	do { \
		if ((to)->member != (from)->member) \
			(to)->member = (from)->member; \
	} while (0)

/* For the methods of our own tables, whose first argument is always ours. */
#define HMEM_SELF(type, handle) ((type *)(void *)(handle))
#define HMEM_INNER(handle) (HMEM_SELF(struct hmem_object, handle)->inner)

/* Later releases add to these tables, and not every inline call checks the size. */
int hmem_unsupported(void);
#define HMEM_PADDED(table_type) \
	struct { \
		table_type ops; \
		int (*spare[4])(void); \
	}
#define HMEM_PADDING \
	{ \
		hmem_unsupported, hmem_unsupported, hmem_unsupported, hmem_unsupported \
	}

#endif
