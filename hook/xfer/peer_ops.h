/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that the rest of the hook knows of hook/peer, the protocol between hooks that the PEER
 * setting turns on. With it off, the `peer` of every domain and endpoint is NULL, and none of these
 * callbacks is made. Unless it says otherwise, each is made under no lock.
 */
#ifndef HMEM_HOOK_XFER_PEER_OPS_H
#define HMEM_HOOK_XFER_PEER_OPS_H

#include <rdma/fi_domain.h>

#include "hmem/regions.h"
#include "xfer/comp_queue.h"
#include "xfer/op.h"

struct hmem_cntr;
struct hmem_cq;
struct hmem_ep;

/* hook/peer's own state for a domain, an endpoint and an MR. */
struct hmem_peer_domain;
struct hmem_peer_ep;
struct hmem_peer_mr;

/* post() returns this for a call that is to take the usual path. */
#define HMEM_NOT_FOR_PEERS 1

/* A region of device memory that peers' hooks are to read and write through ours. */
struct hmem_served_attr {
	const struct fi_mr_attr *attr;
	const struct hmem_region *device; /* Those of its segments that are device memory. */
	size_t device_count;
	/* The provider's host MR that stands in for it. Its key may be set only at fi_mr_enable().
	 */
	const struct fi_rma_iov *stand_in;
};

/* The arguments of fi_av_insert(). */
struct hmem_av_insert {
	struct fid_av *av;
	const void *names;
	size_t count;
	fi_addr_t *addresses;
	uint64_t flags;
	void *context;
};

/* A name that the provider has just written for the application. */
struct hmem_name_buffer {
	char *bytes;
	size_t room;
	size_t *len; /* This is more than `room` if the name did not fit. */
};

struct hmem_peer_ops {
	/*
	 * Sets the domain's `peer` or `peer_off_reason`, before the provider's domain is opened. It
	 * also adds what the protocol needs to the domain's `support`.
	 */
	int (*open)(struct hmem_domain *domain, const struct fi_info *info);
	/* These open and close the MR by which peers find the domain. */
	int (*publish)(struct hmem_peer_domain *peer);
	void (*unpublish)(struct hmem_peer_domain *peer);
	/* Frees the state, after waiting up to a second for its last messages to leave. */
	void (*close)(struct hmem_peer_domain *peer);

	/* Returns a bit for each way in which it can copy within the node. */
	unsigned (*copiers)(struct hmem_peer_domain *peer);
	/* Returns the length from which a staged tagged message goes by rendezvous, or SIZE_MAX. */
	size_t (*threshold)(struct hmem_peer_domain *peers, bool within_node);
	/* Lets go of the resources that are idle. */
	void (*flush)(struct hmem_peer_domain *peer);
	/* Makes progress. Reads of a CQ or counter call it. */
	void (*progress)(struct hmem_peer_domain *peer);
	/*
	 * Waits for hook/peer's thread, which may be between the provider's count and its entry. It
	 * is called under a counter's lock, after reading the count and before draining the CQs.
	 */
	void (*sync)(struct hmem_peer_domain *peer);

	/* Sets the `peer` of a new endpoint, and which of its calls post() must see. */
	void (*ep_open)(struct hmem_ep *ep);
	/* Is told of a binding before the provider is, and may refuse it. */
	int (*ep_bind)(struct hmem_peer_ep *peer, struct fid *other, uint64_t flags);
	/* Enables the provider's endpoint. */
	int (*ep_enable)(struct hmem_peer_ep *peer);
	/* Stops using the endpoint while it is being closed, or resumes if that has failed. */
	void (*ep_pause)(struct hmem_peer_ep *peer, bool paused);
	/* Frees the state of an endpoint that has closed. */
	void (*ep_close)(struct hmem_peer_ep *peer);

	/* These may add a suffix to the result of fi_getname() and of fi_av_lookup(). */
	void (*extend_own_name)(struct hmem_peer_ep *peer, const struct hmem_name_buffer *name);
	void (*extend_name)(struct hmem_peer_domain *peer, const struct fid_av *av,
			    fi_addr_t address, const struct hmem_name_buffer *name);
	/* Returns the length of a name without its suffix. */
	size_t (*plain_name_len)(const struct hmem_peer_domain *peer, const char *name, size_t len);
	/* Inserts names through the provider's table, without their suffixes. */
	int (*av_insert)(struct hmem_peer_domain *peer, const struct fi_ops_av *inner,
			 const struct hmem_av_insert *call);
	/* Forgets an address, which may come to mean another peer. FI_ADDR_UNSPEC means all. */
	void (*av_remove)(struct hmem_peer_domain *peer, const struct fid_av *av,
			  fi_addr_t address);

	/* Closes the provider's counter, which a receive on a shared context may still refer to. */
	int (*cntr_close)(struct hmem_peer_domain *peer, struct hmem_cntr *cntr);

	/* Sees each call that reaches hmem_post(). Returns its result, or HMEM_NOT_FOR_PEERS. */
	ssize_t (*post)(struct hmem_ep *ep, const struct hmem_xfer *xfer,
			const struct hmem_scan *scan);
	/*
	 * Under the CQ's lock, sees an entry whose record is NULL or has HMEM_OP_MAY_RNDV. If the
	 * entry is the protocol's, it takes it, completes the record and returns true.
	 */
	bool (*take_entry)(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *comp,
			   const struct hmem_completion *completion);

	/* Starts to serve a region, and sets the key by which peers name it. */
	int (*mr_open)(struct hmem_peer_domain *peer, const struct hmem_served_attr *attr,
		       struct hmem_peer_mr **mr, uint64_t *key);
	void (*mr_close)(struct hmem_peer_domain *peer, struct hmem_peer_mr *mr);
	/* Is told the key of any other MR with remote access, before the application is. */
	void (*mr_note_key)(struct hmem_peer_domain *peer, uint64_t key);
};

#endif
