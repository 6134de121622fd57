/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that the rest of the hook knows of hook/peer, the protocol between hooks that the PEER
 * setting turns on. With it off, the `peer` of every domain and endpoint is NULL, and none of these
 * callbacks is made. Unless it says otherwise, each is made under no lock.
 */
#ifndef HMEM_HOOK_XFER_PEER_OPS_H
#define HMEM_HOOK_XFER_PEER_OPS_H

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

struct hmem_peer_ops {
	/* Sets the domain's `peer` or `peer_off_reason`, before the provider's domain is opened. */
	int (*open)(struct hmem_domain *domain, const struct fi_info *info);
	/* These open and close the MRs by which peers find the domain. */
	int (*publish)(struct hmem_peer_domain *peer);
	void (*unpublish)(struct hmem_peer_domain *peer);
	/* Frees the state, after waiting up to a second for its last messages to leave. */
	void (*close)(struct hmem_peer_domain *peer);

	/* Returns a bit for each way in which it can copy within the node. */
	unsigned (*copiers)(const struct hmem_peer_domain *peer);
	/* Lets go of the resources that are idle. */
	void (*flush)(struct hmem_peer_domain *peer);
	/* Makes progress. Every read of a CQ or counter calls it. */
	void (*progress)(struct hmem_peer_domain *peer);
	/*
	 * Waits for hook/peer's thread, which may be between the provider's count and its entry. It
	 * is called under a counter's lock, after reading the count and before draining the CQs.
	 */
	void (*sync)(struct hmem_peer_domain *peer);

	/* Gives a new endpoint or alias the transfer calls that cooperate with peers. */
	void (*ep_open)(struct hmem_ep *ep);
	/* Is told of a binding before the provider is, and may refuse it. */
	int (*ep_bind)(struct hmem_peer_ep *peer, struct fid *other, uint64_t flags);
	/* Enables the provider's endpoint. */
	int (*ep_enable)(struct hmem_peer_ep *peer);
	/* Stops using the endpoint while it is being closed, or resumes if that has failed. */
	void (*ep_pause)(struct hmem_peer_ep *peer, bool paused);
	/* Frees the state of an endpoint that has closed. */
	void (*ep_close)(struct hmem_peer_ep *peer);

	/* Closes the provider's counter, which a receive on a shared context may still refer to. */
	int (*cntr_close)(struct hmem_peer_domain *peer, struct hmem_cntr *cntr);
	/* Forgets these addresses, which may come to mean other peers. */
	void (*av_remove)(struct hmem_peer_domain *peer, const fi_addr_t *addresses, size_t count);

	/* Under the CQ's lock, sees an entry that has no record. Returns true if it was its own. */
	bool (*take_entry)(struct hmem_peer_domain *peer, struct hmem_comp *comp);
	/*
	 * Under the CQ's lock, sees the entry of a record with HMEM_OP_MAY_RNDV. If that starts a
	 * rendezvous, it takes the entry, completes the record and returns true.
	 */
	bool (*take_rndv)(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *comp,
			  const struct hmem_completion *completion);

	/* Serves peers' reads and writes of an MR, whose device segments are `device`. */
	int (*mr_open)(struct hmem_peer_domain *peer, const struct fi_mr_attr *attr,
		       const struct hmem_region *device, size_t device_count,
		       struct hmem_peer_mr **mr);
	void (*mr_close)(struct hmem_peer_domain *peer, struct hmem_peer_mr *mr);
	/* Is told the key of any other MR with remote access, before the application is. */
	void (*mr_note_key)(struct hmem_peer_domain *peer, uint64_t key);
};

#endif
