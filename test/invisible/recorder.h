/* SPDX-License-Identifier: BSD-2-Clause */
/* A provider that has every entry point, records each call, and moves no data. */
#ifndef HMEM_TEST_INVISIBLE_RECORDER_H
#define HMEM_TEST_INVISIBLE_RECORDER_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>

#include "recording.h"

enum {
	MOST_LOANS = 8
};

/* Memory of the caller that an object goes on using, as those of the sockets provider do. */
struct loan {
	const void *bytes;
	size_t len;
	uint64_t hash;
};

struct object {
	union {
		struct fid fid;
		struct fid_fabric fabric;
		struct fid_domain domain;
		struct fid_ep ep;
		struct fid_pep pep;
		struct fid_stx stx;
		struct fid_av av;
		struct fid_av_set av_set;
		struct fid_mc mc;
		struct fid_mr mr;
		struct fid_cq cq;
		struct fid_cntr cntr;
		struct fid_eq eq;
		struct fid_wait wait;
		struct fid_poll poll;
	};
	size_t step;
	struct fid *member;	  /* the last that was bound or added to it */
	enum fi_cq_format format; /* of a CQ */
	uint64_t value;		  /* of a counter */
	uint64_t errors;
	struct loan loans[MOST_LOANS];
	size_t loan_count;
};

struct argument {
	const char *name;
	uint64_t value;
};

#define NUMBER(x) ((struct argument){ #x, (uint64_t)(x) })
#define ADDRESS(x) ((struct argument){ #x, recorder_address(x) })
#define BYTES(x, len) ((struct argument){ "bytes at " #x, recorder_digest(x, len) })
#define STRING(x) ((struct argument){ #x, recorder_digest(x, (x) ? strlen(x) : 0) })

/* For arrays of struct iovec and of struct fi_ioc, which are laid out alike. */
#define VECTOR(iov, desc, count) \
	ADDRESS(iov), ADDRESS(desc), NUMBER(count), \
		((struct argument){ "segments of " #iov, recorder_segments(iov, desc, count) })

/* NOTE adds to the latest record, and RECORD starts one. Both give the script's result. */
#define NOTE(...) recorder_note((const struct argument[]){ __VA_ARGS__, { NULL, 0 } })
#define RECORD(call, ...) (recording_begin(call), NOTE(__VA_ARGS__))

int recorder_note(const struct argument *arguments);
uint64_t recorder_address(const void *addr);
uint64_t recorder_digest(const void *bytes, size_t len);
uint64_t recorder_segments(const void *iov, void *const *desc, size_t count);

/* Objects are never freed, so that no address stands for two. */
struct object *recorder_open(size_t fclass, void *context);

/* Notes what follows the structure. Closing the object records whether it is still the same. */
void recorder_borrow_attr(struct object *object, const void *attr, size_t size);

/* The same for an info, whose members it also notes. */
void recorder_borrow_info(struct object *object, const struct fi_info *info);
void recorder_note_info(const struct fi_info *info);
void recorder_note_tx(const struct fi_tx_attr *tx);
void recorder_note_rx(const struct fi_rx_attr *rx);

/* An info in the layout of the library that is running, which may be newer than the headers. */
struct fi_info *recorder_dupinfo(const struct fi_info *info);

/* recorder_transfers.c */
void recorder_note_work(const struct fi_deferred_work *work);
void *recorder_last_context(void);
void recorder_set_transfers(struct fid_ep *ep);

/* recorder_collectives.c */
extern struct fi_ops_collective recorder_collective_ops;

/* recorder_endpoints.c */
struct object *recorder_open_ep(size_t fclass, void *context);
int recorder_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		      void *context);
int recorder_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		       uint64_t flags, void *context);
int recorder_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			 void *context);
int recorder_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
			void *context);
int recorder_stx_context(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
			 void *context);
int recorder_srx_context(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
			 void *context);

/* recorder_queues.c */
int recorder_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		     void *context);
int recorder_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		       void *context);
int recorder_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		     void *context);
int recorder_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
		       struct fid_wait **wait);
int recorder_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr,
		       struct fid_poll **poll);

/* recorder_tables.c */
extern struct fi_ops_mr recorder_mr_ops;
int recorder_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		     void *context);

#endif
