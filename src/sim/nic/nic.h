/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulated NIC's objects.
 *
 * One lock guards everything that changes after an object is opened. Entry points take it, and
 * every function declared here needs it unless its comment says otherwise. The locks of the GPU
 * runtimes, simulated or real, rank below it.
 */
#ifndef SIMNIC_NIC_H
#define SIMNIC_NIC_H

#include <pthread.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "hmem/compat.h"
#include "hmem/simnic.h"
#include "hmem/util.h"
#include "memory.h"
#include "profile.h"

#define SIMNIC_TARGET_LIMIT 8

/* All zero stands for any peer. */
struct simnic_address {
	uint64_t node; /* names the process's socket */
	uint64_t serial;
};

struct simnic_fabric {
	struct fid_fabric fid;
	size_t users;
};

struct simnic_domain {
	struct fid_domain fid;
	struct simnic_fabric *fabric;
	size_t users;
	uint32_t api_version;
	int mr_mode;
	bool hmem;
	unsigned serial;
	unsigned cxi_options; /* enum simnic_cxi_option */
	pid_t thread_owner;   /* 0 without a progress thread, which a forked child also lacks */
	pthread_t thread;
	atomic_bool stopping;
};

struct simnic_av {
	struct fid_av fid;
	struct simnic_domain *domain;
	size_t users;
	fi_addr_t first;
	struct simnic_address *peers; /* zero where removed */
	size_t count;
	size_t room;
};

struct simnic_event {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	size_t overflow;
	int error; /* positive */
};

struct simnic_cq;

struct simnic_cntr {
	struct fid_cntr fid;
	struct simnic_domain *domain;
	size_t users;
	bool waitable;
	uint64_t value;
	uint64_t errors;
	uint64_t *writeback; /* gets the value after each success, unless it is NULL */
};

enum simnic_counted {
	SIMNIC_SENDS,
	SIMNIC_RECEIVES,
	SIMNIC_READS,
	SIMNIC_WRITES,
	SIMNIC_REMOTE_READS,
	SIMNIC_REMOTE_WRITES,
	SIMNIC_COUNTED_KINDS
};

TAILQ_HEAD(simnic_ops, simnic_op);
TAILQ_HEAD(simnic_packets, simnic_packet);

/* The transmit or the receive half of an endpoint. */
struct simnic_side {
	struct simnic_cq *cq;
	bool selective;
	uint64_t op_flags;
	size_t outstanding;
	struct simnic_ops held;	 /* by FI_MORE */
	struct simnic_ops ready; /* for the next progress */
};

struct simnic_ep {
	struct fid_ep fid;
	struct simnic_domain *domain;
	struct simnic_av *av;
	struct simnic_cntr *cntrs[SIMNIC_COUNTED_KINDS];
	struct simnic_address address;
	uint64_t caps;
	bool enabled;
	size_t min_multi_recv;
	size_t bound_mrs;
	size_t on_wire; /* transmits that wait for another process */
	struct simnic_side tx;
	struct simnic_side rx;
	struct simnic_ops posted[2]; /* untagged and tagged */
	struct simnic_packets unexpected[2];
	struct simnic_packets claimed;
	TAILQ_ENTRY(simnic_ep) link;
};

struct simnic_mr {
	struct fid_mr fid;
	struct simnic_domain *domain;
	struct simnic_ep *ep;
	struct simnic_cntr *cntr;
	struct simnic_region region;
	uint64_t access;
	bool enabled;
	bool cached;	/* so that it outlives its handles */
	size_t handles; /* that are open */
	RB_ENTRY(simnic_mr) by_desc;
	RB_ENTRY(simnic_mr) by_key;
};

/* state.c. None of these needs the lock. */
void simnic_lock(void);
void simnic_unlock(void);

/* In a forked child: frees the lock. False if a thread had it, and so may have left things half
 * done. */
bool simnic_lock_reset(void);
const struct simnic_switches *simnic_switches(void);
uint64_t simnic_mode(void);
int simnic_mr_mode(void);
size_t simnic_inject_size(void);
size_t simnic_iov_limit(void);
size_t simnic_target_limit(void);
size_t simnic_key_size(void);
size_t simnic_max_msg_size(void);
size_t simnic_prefix_size(void);

/* Without the lock: tells the observer, and returns the failure that a test asked for, or 0. */
int simnic_enter(enum simnic_call call);

/* Counts and logs a broken rule. Returns -FI_EINVAL. */
int simnic_violation(const char *rule, const void *addr);

/* For table slots of any signature whose result is an integer. */
ssize_t simnic_unsupported(void);
#define SIMNIC_NO ((void *)simnic_unsupported)
#define SIMNIC_EXTENDED_FID_OPS(on_close, on_bind, on_control, on_ops_open) \
	{ \
		sizeof(struct fi_ops), on_close, on_bind, on_control, on_ops_open, SIMNIC_NO, \
			SIMNIC_NO \
	}
#define SIMNIC_FID_OPS(on_close, on_bind, on_control) \
	SIMNIC_EXTENDED_FID_OPS(on_close, on_bind, on_control, SIMNIC_NO)

/* These take the lock. Leaving gives -FI_EBUSY, and changes nothing, unless `*users` is 0. */
void simnic_join(size_t *parent_users);
int simnic_leave(size_t *parent_users, const size_t *users);

/* Entry points, which take the lock themselves. */
int simnic_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **result);
int simnic_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context);
int simnic_domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
		       void *context);
int simnic_av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result,
		   void *context);
int simnic_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result,
		   void *context);
int simnic_cntr_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **result,
		     void *context);
int simnic_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
		   void *context);
int simnic_query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
			struct fi_atomic_attr *attr, uint64_t flags);
int simnic_domain_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context);
int simnic_cntr_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			 void *context);

extern struct fi_ops_mr simnic_mr_ops;
extern struct fi_ops_msg simnic_msg_ops;
extern struct fi_ops_tagged simnic_tagged_ops;
extern struct fi_ops_rma simnic_rma_ops;
extern struct fi_ops_atomic simnic_atomic_ops;

/* Each gives NULL for any other object, such as a wrapper that a hook let through. */
struct simnic_domain *simnic_as_domain(struct fid *fid);
struct simnic_av *simnic_as_av(struct fid *fid);
struct simnic_cq *simnic_as_cq(struct fid *fid);
struct simnic_cntr *simnic_as_cntr(struct fid *fid);
struct simnic_ep *simnic_as_ep(struct fid *fid);

static inline bool simnic_same_address(const struct simnic_address *a,
				       const struct simnic_address *b)
{
	return a->node == b->node && a->serial == b->serial;
}

static inline bool simnic_can_wait_on(enum fi_wait_obj wait_obj)
{
	return wait_obj == FI_WAIT_UNSPEC || wait_obj == FI_WAIT_YIELD;
}

/* NULL, or FI_ADDR_NOTAVAIL, for a peer that is not in the table. */
const struct simnic_address *simnic_av_resolve(const struct simnic_av *av, fi_addr_t addr);
fi_addr_t simnic_av_find(const struct simnic_av *av, const struct simnic_address *address);

/* These three do nothing for a NULL CQ or counter. */
void simnic_cq_add_users(struct simnic_cq *cq, int count);
void simnic_cq_write(struct simnic_cq *cq, const struct simnic_event *event);
void simnic_cntr_count(struct simnic_cntr *cntr, bool failed);

/* NULL unless it is open in this domain. */
struct simnic_mr *simnic_mr_by_desc(const struct simnic_domain *domain, void *desc);
struct simnic_mr *simnic_mr_by_key(struct simnic_domain *domain, uint64_t key);
bool simnic_mr_serves(const struct simnic_mr *mr, const struct simnic_ep *ep);

/* For an endpoint that is closing. Gives -FI_EBUSY where its MRs had to close first. */
int simnic_mr_unbind_all(struct simnic_ep *ep);

/* For a domain that is closing. Takes the lock. */
void simnic_mr_drop_cached(const struct simnic_domain *domain);

/* progress.c. Attaching gives the endpoint its address; detaching drops its work. */
int simnic_attach(struct simnic_ep *ep);
void simnic_detach(struct simnic_ep *ep);
struct simnic_ep *simnic_find_ep(const struct simnic_address *address);

/* Stands for one CQ or counter read: moves the work of every endpoint as far as it can go. */
void simnic_poll(void);
uint64_t simnic_polls(void);

/* Without the lock: rests between polls. False once the deadline has passed. */
bool simnic_rest(int64_t deadline);

/* The progress thread. Without the lock. */
int simnic_thread_start(struct simnic_domain *domain);
void simnic_thread_stop(struct simnic_domain *domain);

#endif
