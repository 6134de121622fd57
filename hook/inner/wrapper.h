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

/*
 * The methods of one class of wrapper. Any may be NULL, and then a close, bind or control call goes
 * straight to the inner object.
 */
struct hmem_class {
	/* Closes the inner object. If that fails, the wrapper must still be usable. */
	int (*close)(struct hmem_object *object);
	/* Frees what the wrapper owns, when the last reference has gone. */
	void (*destroy)(struct hmem_object *object);
	int (*bind)(struct hmem_object *object, struct fid *other, uint64_t flags);
	int (*control)(struct hmem_object *object, int command, void *arg);
	/* Returns the hook's own table of this name for fi_open_ops(), or NULL. */
	void *(*extension)(struct hmem_object *object, const char *name);
	/* Returns whether the hook has entries or work pending that the provider cannot signal. */
	bool (*has_pending)(struct hmem_object *object);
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
	 * The application's handle is one reference, and each child and binding is another. They
	 * keep only the wrapper's memory alive, for providers that let objects be closed in any
	 * order.
	 */
	atomic_size_t refs;
	struct hmem_object *parent;
	struct fi_info *info; /* The copy of the info that `inner` was opened with, or NULL. */
	atomic_bool named;    /* It is in the directory. See hmem_directory_add(). */
	RB_ENTRY(hmem_object) node;
	LIST_ENTRY(hmem_object) info_link;
};

/* The place of a CQ or counter in a wait set or a poll set. */
struct hmem_set_member {
	struct hmem_object *set; /* This is NULL if it is in no set. */
	struct hmem_object *member;
	LIST_ENTRY(hmem_set_member) link;
};

/* Allocates zeroed memory for a structure that begins with a struct hmem_object. */
void *hmem_object_alloc(size_t size);

/* Frees an object for which hmem_object_init() was never called. `object` may be NULL. */
void hmem_object_free(struct hmem_object *object);

/*
 * Initialises a wrapper whose `inner` is open. It starts with one reference, and takes one on
 * `parent`, which may be NULL. The caller then sets the tables that are particular to the class.
 */
void hmem_object_init(struct hmem_object *object, const struct hmem_class *class,
		      struct hmem_object *parent);

/* Takes a reference on an object. */
void hmem_object_hold(struct hmem_object *object);

/* Drops a reference, unless `object` is NULL. The last one frees it and releases its parent. */
void hmem_object_release(struct hmem_object *object);

/* Returns the wrapper of a handle, or NULL if the handle is NULL or is not one of the hook's. */
struct hmem_object *hmem_object_of(const struct fid *fid);

/* Returns the provider's handle for one of the hook's. Any other, or NULL, is returned as it is. */
struct fid *hmem_unwrap(struct fid *fid);

/*
 * Adds an object to the process-wide directory, which maps the provider's handles to the hook's.
 * Events and infos contain the provider's handles, so any object that can appear in one is added.
 */
void hmem_directory_add(struct hmem_object *object);

/*
 * Returns the hook's handle for one of the provider's, or `fid` itself if there is none. It never
 * dereferences `fid`, which may have been closed.
 */
struct fid *hmem_directory_find(struct fid *fid);

/* Works like hmem_unwrap() for a handle in an fi_info, which may have been closed. */
struct fid *hmem_directory_unwrap(struct fid *fid);

/*
 * Copies back a field that the provider may have changed in an attribute structure. It writes only
 * if the value differs, because the caller's structure may be read-only.
 */
#define HMEM_WRITE_BACK(to, from, member) \
	do { \
		if ((to)->member != (from)->member) \
			(to)->member = (from)->member; \
	} while (0)

/* These cast the first argument of a method in the hook's tables, which is always a wrapper. */
#define HMEM_SELF(type, handle) ((type *)(void *)(handle))
#define HMEM_INNER(handle) (HMEM_SELF(struct hmem_object, handle)->inner)

/* Returns -FI_ENOSYS. It fills the spare entries of a padded table. */
int hmem_unsupported(void);

/*
 * Declares a table of methods with spare entries at its end. Later releases add to these tables,
 * and not every inline call in libfabric's headers checks the size.
 */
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
