/* SPDX-License-Identifier: BSD-2-Clause */
/* A program that calls every entry point of libfabric, with host memory alone. */
#ifndef HMEM_TEST_INVISIBLE_PROGRAM_H
#define HMEM_TEST_INVISIBLE_PROGRAM_H

#include <rdma/fi_collective.h>
#include <rdma/fi_trigger.h>

#include "calls.h"
#include "recording.h"

enum hmem_offer {
	HMEM_NOT_OFFERED,
	HMEM_OFFERED,
	HMEM_ASKED_FOR, /* by the program, of a provider that offers it */
	HMEM_OFFERS
};

enum gpu_use {
	NO_RUNTIME,
	IDLE_RUNTIME, /* initialised but with no context, as a CUDA-enabled libfabric leaves it */
	GPU_IN_USE,
	GPU_USES
};

struct scenario {
	enum hmem_offer hmem;
	enum gpu_use gpu;
	bool rma;
};

/* Starts libfabric, which reads FI_HOOK only once. These two exit with 1 if they cannot go on. */
void program_prepare(bool hooked);

/* Needs a fork of the prepared process to itself. */
void program_run(const struct scenario *scenario, bool hooked, struct recording *log);

/* The rest is shared by the program's own files. */

struct program {
	const struct scenario *scenario;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_wait *wait_set;
	struct fid_eq *eq;
	struct fid_av *av;
	struct fid_av_set *av_set;
	struct fid_cq *cq;
	struct fid_cntr *cntr;
	struct fid_mr *mr;
	char *memory; /* MEMORY_SIZE bytes, which `mr` covers */
};

enum {
	MEMORY_SIZE = 8192,
	SHORT_WAIT_MS = 1, /* for waits that run out */
	LONG_WAIT_MS = 5000
};

/* Describes the steps from now on. Its text is unused. */
extern struct step upcoming;

/* What the provider is to do in the next step only. */
extern struct script next_script;

/* Makes one libfabric call, and records its result. MUST also ends the program if that is not 0. */
#define STEP(call) program_observe((program_step(#call), (int64_t)(call)))
#define MUST(call) program_require(!program_observe((program_step(#call), (int64_t)(call))), #call)

/* A copy in the arena that lasts, followed by bytes that stand for a later release's members. */
#define KEEP(type, ...) ((type *)program_keep(&(type){ __VA_ARGS__ }, sizeof(type)))

void program_step(const char *text);
int64_t program_observe(int64_t value);
void program_require(bool condition, const char *what);
void *program_keep(const void *bytes, size_t len);

/* Zeroed bytes in the arena. */
void *program_alloc(size_t len);
void *program_context(void);

/* Opens an endpoint, binds it to the program's objects with these flags for the CQ, and enables it.
 */
struct fid_ep *program_open_ep(const struct program *p, struct fi_info *info, uint64_t cq_flags);

/* program_queues.c */
void program_read_cq(struct fid_cq *cq, enum fi_cq_format format);
void program_use_cqs(const struct program *p);
void program_use_counter(struct fid_cntr *cntr);
void program_use_sets(const struct program *p);

/* program_transfers.c */
void program_post_each(const struct program *p, struct fid_ep *ep, unsigned families);
void program_transfer(const struct program *p, struct fid_ep *ep);
void program_use_collectives(const struct program *p, struct fid_ep *ep);
void program_trigger(const struct program *p, struct fid_ep *ep);

/* program_endpoints.c */
void program_use_options(struct fid_ep *ep);
void program_use_contexts(const struct program *p);
void program_connect(const struct program *p);

#define ALL_FAMILIES (~0U)
#define RECEIVE_FAMILIES (1U << CALL_RECV | 1U << CALL_TRECV)

#endif
