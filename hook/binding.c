/* SPDX-License-Identifier: BSD-2-Clause */
#include "binding.h"

#include "data/cntr.h"
#include "data/cq.h"
#include "hmem/log.h"
#include "peer/peer.h"

static const uint64_t dir_flags[] = { [HMEM_TX] = FI_TRANSMIT, [HMEM_RX] = FI_RECV };

static const uint64_t counter_flags[HMEM_COUNTED_KINDS] = {
	[HMEM_SEND] = FI_SEND,
	[HMEM_RECV] = FI_RECV,
	[HMEM_READ] = FI_READ,
	[HMEM_WRITE] = FI_WRITE,
};

static void progress_dir(struct hmem_progress_cb *progress)
{
	const struct hmem_ep_dir *dir = HMEM_CONTAINER(progress, struct hmem_ep_dir, progress);

	if (dir->cq)
		hmem_cq_progress(dir->cq);
}

void hmem_ep_init_bindings(struct hmem_ep_core *core)
{
	const bool counts_host = core->domain->engine.settings.report != HMEM_REPORT_NONE;

	for (size_t kind = 0; kind < HMEM_COUNT(core->host_notes); kind++)
		core->host_notes[kind] = counts_host ? HMEM_NOTE_IN_STATS : 0;
	core->dirs[HMEM_TX].progress.run = progress_dir;
	core->dirs[HMEM_RX].progress.run = progress_dir;
}

static void set_cq(struct hmem_ep_dir *dir, struct hmem_cq *cq, bool selective)
{
	if (cq)
		hmem_object_hold(&cq->object);
	if (dir->cq)
		hmem_object_release(&dir->cq->object);
	dir->cq = cq;
	dir->selective = selective;
}

static void set_counter(struct hmem_ep_core *core, enum hmem_kind kind, struct hmem_cntr *cntr)
{
	struct hmem_cntr_binding *link = &core->counters[kind];

	hmem_op_pool_set_cntr_adjust(core->pool, kind, cntr ? &cntr->adjust : NULL);
	if (link->cntr)
		hmem_cntr_unlink(link);
	if (!cntr)
		return;
	link->core = core;
	link->kind = kind;
	hmem_cntr_link(cntr, link);
	core->host_notes[kind] |= HMEM_NOTE_IN_CNTR;
}

void hmem_ep_inherit_bindings(struct hmem_ep_core *core, const struct hmem_ep_core *scalable)
{
	core->av = scalable->av;
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++)
		set_cq(&core->dirs[dir], scalable->dirs[dir].cq, scalable->dirs[dir].selective);
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (scalable->counters[kind].cntr)
			set_counter(core, kind, scalable->counters[kind].cntr);
}

static void bind_cq(struct hmem_ep_core *core, struct hmem_object *cq, uint64_t flags)
{
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++) {
		if (!(flags & dir_flags[dir]))
			continue;
		set_cq(&core->dirs[dir], HMEM_SELF(struct hmem_cq, cq),
		       flags & FI_SELECTIVE_COMPLETION);
		core->dirs[dir].foreign_cq = !cq;
	}
}

static void bind_counter(struct hmem_ep_core *core, struct hmem_cntr *cntr, uint64_t flags)
{
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (flags & counter_flags[kind])
			set_counter(core, kind, cntr);
	if (flags & (FI_REMOTE_READ | FI_REMOTE_WRITE) || core->attr.caps & FI_COLLECTIVE)
		cntr->adjust.mixed = true;
}

/* A shared context's receives complete on the CQ and counter of the endpoint that uses them. */
static void introduce_shared_rx(struct hmem_ep_core *core)
{
	struct hmem_ep_dir *shared = &core->shared_rx->core->dirs[HMEM_RX];
	const struct hmem_ep_dir *own = &core->dirs[HMEM_RX];
	struct hmem_cntr *cntr = core->counters[HMEM_RECV].cntr;

	if (cntr)
		cntr->adjust.mixed = true;
	if (own->foreign_cq)
		shared->foreign_cq = true;
	if (!own->cq)
		return;
	hmem_cq_serve_shared_rx(own->cq, own->selective, cntr);
	if (!shared->cq)
		set_cq(shared, own->cq, own->selective);
}

int hmem_ep_bind(struct hmem_object *object, struct fid *other, uint64_t flags)
{
	struct hmem_ep_core *core = HMEM_SELF(struct hmem_ep, object)->core;
	struct hmem_object *ours = hmem_object_of(other);
	int ret = core->peer && other ? hmem_peer_bind(core->peer, other, flags) : 0;

	if (!ret)
		ret = fi_ep_bind(object->inner.ep, hmem_unwrap(other), flags);

	if (ret || !other)
		return ret;
	if (other->fclass == FI_CLASS_CQ) {
		bind_cq(core, ours, flags);
	} else if (other->fclass == FI_CLASS_AV) {
		core->av = HMEM_CONTAINER(other, struct fid_av, fid);
	} else if (ours && other->fclass == FI_CLASS_CNTR) {
		bind_counter(core, HMEM_SELF(struct hmem_cntr, ours), flags);
	} else if (ours && other->fclass == FI_CLASS_SRX_CTX && !core->shared_rx) {
		hmem_object_hold(ours);
		core->shared_rx = HMEM_SELF(struct hmem_ep, ours);
	}
	if (core->shared_rx)
		introduce_shared_rx(core);
	if (core->is_shared_rx && core->dirs[HMEM_RX].cq && core->dirs[HMEM_RX].selective)
		hmem_cq_serve_shared_rx(core->dirs[HMEM_RX].cq, true, NULL);
	return 0;
}

void hmem_ep_unbind(struct hmem_ep_core *core)
{
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (core->counters[kind].cntr)
			hmem_cntr_unlink(&core->counters[kind]);
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++) {
		set_cq(&core->dirs[dir], NULL, false);
		if (core->dirs[dir].own_cq)
			fi_close(&core->dirs[dir].own_cq->object.outer.fid);
	}
	if (core->shared_rx)
		hmem_object_release(&core->shared_rx->object);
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

static int bind_own_cq(struct hmem_ep *ep, enum hmem_dir dir)
{
	struct hmem_ep_dir *state = &ep->core->dirs[dir];
	struct hmem_cq *cq;
	int ret = hmem_cq_open_private(ep->core->domain, &cq);

	if (ret)
		return ret;
	ret = fi_ep_bind(ep->object.inner.ep, cq->object.inner.fid,
			 dir_flags[dir] | FI_SELECTIVE_COMPLETION);
	if (ret) {
		fi_close(&cq->object.outer.fid);
		return ret;
	}
	state->own_cq = cq;
	set_cq(state, cq, true);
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
