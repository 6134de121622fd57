/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/ep.h"

#include "hmem/log.h"
#include "xfer/cq.h"

/* A call with any of these needs more than a descriptor. */
#define UNUSUAL_FLAGS \
	(HMEM_INJECT_CALL | FI_INJECT | FI_FENCE | FI_TRIGGER | FI_MULTI_RECV | FI_CLAIM | FI_MORE)

static bool allows_routine_calls(const struct hmem_ep_core *core, enum hmem_dir dir)
{
	const struct hmem_domain *domain = core->domain;

	return core->dirs[dir].cq && !core->is_shared_rx && !core->attr.prefix_size &&
	       !domain->needs_no_desc && !(dir == HMEM_TX && domain->local_peers.count);
}

static void configure_dir(struct hmem_ep_core *core, enum hmem_dir id)
{
	struct hmem_ep_dir *dir = &core->dirs[id];
	const uint64_t signalled = dir->selective ? FI_COMPLETION : 0;

	if (core->is_shared_rx)
		dir->unsignalled_flag = HMEM_OP_MAYBE_UNSIGNALLED;
	else
		dir->unsignalled_flag = dir->selective ? HMEM_OP_UNSIGNALLED : 0;

	/* An empty mask, with `routine_flags` that are not 0, matches no call. */
	dir->routine_mask = allows_routine_calls(core, id) ? UNUSUAL_FLAGS | signalled : 0;
	dir->routine_flags = dir->routine_mask ? signalled : FI_COMPLETION;

	if (dir->cq && core->attr.ordered_completions[id])
		hmem_set_flag(&dir->cq->ordered);
}

/*
 * Later chunks are posted when the application polls. Only manual progress obliges it to, and only
 * these threading levels let a poll of any CQ or counter use the endpoint.
 */
static bool allows_chunks(const struct hmem_ep_core *core)
{
	const struct hmem_domain *domain = core->domain;

	if (!domain->manual_progress ||
	    (domain->threading != FI_THREAD_SAFE && domain->threading != FI_THREAD_DOMAIN))
		return false;
	/* A trigger, or a counter at the target, would count each chunk. */
	return core->dirs[HMEM_TX].cq && !(core->attr.caps & FI_TRIGGER) &&
	       !(core->attr.caps & FI_RMA_EVENT && hmem_may_want_rma_events());
}

void hmem_ep_configure(struct hmem_ep_core *core)
{
	configure_dir(core, HMEM_TX);
	configure_dir(core, HMEM_RX);
	core->may_chunk = allows_chunks(core);
	core->loses_multi_recv_entries =
		hmem_has_quirk(core->domain->quirks, HMEM_QUIRK_FORGETS_MULTI_RECV_FLAGS) &&
		core->dirs[HMEM_RX].selective && !(core->attr.op_flags[HMEM_RX] & FI_COMPLETION);
}

void hmem_ep_set_cq(struct hmem_ep_core *core, enum hmem_dir id, struct hmem_cq *cq, bool selective)
{
	struct hmem_ep_dir *dir = &core->dirs[id];

	if (cq)
		hmem_object_hold(&cq->object);
	if (dir->cq)
		hmem_object_release(&dir->cq->object);
	dir->selective = selective;
	dir->cq = cq;
}

static int bind_own_cq(struct hmem_ep *ep, enum hmem_dir dir)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_DATA };
	struct hmem_ep_core *core = ep->core;
	struct fid_cq *fid;
	struct hmem_cq *cq;
	/* This is a callback into the wrappers, through the table that the application uses. */
	int ret = fi_cq_open(&core->domain->object.outer.domain, &attr, &fid, NULL);

	if (ret)
		return ret;
	cq = HMEM_SELF(struct hmem_cq, fid);
	cq->is_private = true;
	ret = fi_ep_bind(ep->object.inner.ep, cq->object.inner.fid,
			 (dir == HMEM_TX ? FI_TRANSMIT : FI_RECV) | FI_SELECTIVE_COMPLETION);
	if (ret) {
		fi_close(&fid->fid);
		return ret;
	}
	/* Other threads may be posting, so only what they read after finding a CQ is changed. */
	core->dirs[dir].unsignalled_flag = HMEM_OP_UNSIGNALLED;
	core->dirs[dir].own_cq = cq;
	hmem_ep_set_cq(core, dir, cq, true);
	return 0;
}

int hmem_ep_provide_cq(struct hmem_ep *ep, enum hmem_dir dir)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int ret = 0;

	if (ep->core->dirs[dir].foreign_cq)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"completions go to a peer CQ, so device memory needs a descriptor "
			"from fi_mr_regattr()");
	if (ep->core->is_shared_rx)
		return 0;
	pthread_mutex_lock(&lock);
	if (!ep->core->dirs[dir].cq)
		ret = bind_own_cq(ep, dir);
	pthread_mutex_unlock(&lock);
	if (ret && ret != -FI_ENOMEM)
		return HMEM_REFUSE(FI_ENOCQ, "device memory needs a CQ on this endpoint; bind one");
	return ret;
}

struct hmem_cq *hmem_ep_cq(const struct hmem_ep_core *core, enum hmem_dir dir)
{
	if (!core->dirs[dir].cq && dir == HMEM_RX && core->shared_rx)
		return core->shared_rx->core->dirs[HMEM_RX].cq;
	return core->dirs[dir].cq;
}

void hmem_ep_drain(struct hmem_ep_core *core)
{
	struct hmem_cq *tx = hmem_ep_cq(core, HMEM_TX);
	struct hmem_cq *rx = hmem_ep_cq(core, HMEM_RX);

	if (tx)
		hmem_cq_drain(tx);
	if (rx && rx != tx)
		hmem_cq_drain(rx);
}
