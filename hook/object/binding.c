/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/binding.h"

#include "object/cntr.h"
#include "object/cq.h"
#include "xfer/op_pool.h"

static const uint64_t dir_flags[] = { [HMEM_TX] = FI_TRANSMIT, [HMEM_RX] = FI_RECV };

static const uint64_t counter_flags[HMEM_COUNTED_KINDS] = {
	[HMEM_SEND] = FI_SEND,
	[HMEM_RECV] = FI_RECV,
	[HMEM_READ] = FI_READ,
	[HMEM_WRITE] = FI_WRITE,
};

static void set_counter(struct hmem_ep_core *core, enum hmem_kind kind, struct hmem_cntr *cntr)
{
	struct hmem_cntr_binding *binding = &core->counters[kind];

	hmem_op_pool_set_cntr_adjust(core->pool, kind, cntr ? &cntr->adjust : NULL);
	if (binding->cntr)
		hmem_cntr_remove_binding(binding);
	if (!cntr)
		return;
	binding->core = core;
	binding->kind = kind;
	hmem_cntr_add_binding(cntr, binding);
	core->host_notes[kind] |= HMEM_NOTE_IN_CNTR;
}

void hmem_ep_inherit_bindings(struct hmem_ep_core *core, const struct hmem_ep_core *scalable)
{
	core->av = scalable->av;
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++)
		hmem_ep_set_cq(core, dir, scalable->dirs[dir].cq, scalable->dirs[dir].selective);
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (scalable->counters[kind].cntr)
			set_counter(core, kind, scalable->counters[kind].cntr);
}

static void bind_cq(struct hmem_ep_core *core, struct hmem_object *cq, uint64_t flags)
{
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++) {
		if (!(flags & dir_flags[dir]))
			continue;
		hmem_ep_set_cq(core, dir, HMEM_SELF(struct hmem_cq, cq),
			       flags & FI_SELECTIVE_COMPLETION);
		core->dirs[dir].foreign_cq = !cq;
	}
}

static void bind_counter(struct hmem_ep_core *core, struct hmem_cntr *cntr, uint64_t flags)
{
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (flags & counter_flags[kind])
			set_counter(core, kind, cntr);
	if (flags & HMEM_FI_REMOTE_ACCESS)
		core->domain->counts_remote_access = true;
	if (flags & HMEM_FI_REMOTE_ACCESS || core->attr.caps & FI_COLLECTIVE)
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
		hmem_ep_set_cq(core->shared_rx->core, HMEM_RX, own->cq, own->selective);
}

int hmem_ep_bind(struct hmem_object *object, struct fid *other, uint64_t flags)
{
	struct hmem_ep_core *core = HMEM_SELF(struct hmem_ep, object)->core;
	struct hmem_object *ours = hmem_object_of(other);
	int ret =
		core->peer && other ? core->domain->peer_ops->ep_bind(core->peer, other, flags) : 0;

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
	hmem_ep_configure(core);
	return 0;
}

void hmem_ep_unbind(struct hmem_ep_core *core)
{
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (core->counters[kind].cntr)
			hmem_cntr_remove_binding(&core->counters[kind]);
	for (enum hmem_dir dir = HMEM_TX; dir <= HMEM_RX; dir++) {
		hmem_ep_set_cq(core, dir, NULL, false);
		if (core->dirs[dir].own_cq)
			fi_close(&core->dirs[dir].own_cq->object.outer.fid);
	}
	if (core->shared_rx)
		hmem_object_release(&core->shared_rx->object);
}
