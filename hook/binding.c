/* SPDX-License-Identifier: BSD-2-Clause */
#include "binding.h"

#include "data/cntr.h"
#include "data/cq.h"
#include "hmem/log.h"
#include "peer/peer.h"

static const uint64_t side_flags[] = { [HMEM_TX] = FI_TRANSMIT, [HMEM_RX] = FI_RECV };

static const uint64_t counter_flags[HMEM_COUNTED_KINDS] = {
	[HMEM_SEND] = FI_SEND,
	[HMEM_RECV] = FI_RECV,
	[HMEM_READ] = FI_READ,
	[HMEM_WRITE] = FI_WRITE,
};

static void drive_side(struct hmem_idler *idler)
{
	const struct hmem_side *side = HMEM_CONTAINER(idler, struct hmem_side, idler);

	if (side->cq)
		hmem_cq_drive(side->cq);
}

void hmem_port_init_bindings(struct hmem_port *port)
{
	const bool counts_host = port->domain->engine.settings.report != HMEM_REPORT_NONE;

	for (size_t kind = 0; kind < HMEM_COUNT(port->attention); kind++)
		port->attention[kind] = counts_host ? HMEM_ATTEND_STATS : 0;
	port->sides[HMEM_TX].idler.run = drive_side;
	port->sides[HMEM_RX].idler.run = drive_side;
}

static void set_cq(struct hmem_side *side, struct hmem_cq *cq, bool selective)
{
	if (cq)
		hmem_object_hold(&cq->object);
	if (side->cq)
		hmem_object_release(&side->cq->object);
	side->cq = cq;
	side->selective = selective;
}

static void set_counter(struct hmem_port *port, enum hmem_kind kind, struct hmem_cntr *cntr)
{
	struct hmem_count_link *link = &port->counters[kind];

	hmem_tracker_set_tally(port->tracker, kind, cntr ? &cntr->tally : NULL);
	if (link->cntr)
		hmem_cntr_unlink(link);
	if (!cntr)
		return;
	link->port = port;
	link->kind = kind;
	hmem_cntr_link(cntr, link);
	port->attention[kind] |= HMEM_ATTEND_COUNTER;
}

void hmem_port_inherit_bindings(struct hmem_port *port, const struct hmem_port *scalable)
{
	port->av = scalable->av;
	for (enum hmem_side_id side = HMEM_TX; side <= HMEM_RX; side++)
		set_cq(&port->sides[side], scalable->sides[side].cq,
		       scalable->sides[side].selective);
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (scalable->counters[kind].cntr)
			set_counter(port, kind, scalable->counters[kind].cntr);
}

static void bind_cq(struct hmem_port *port, struct hmem_object *cq, uint64_t flags)
{
	for (enum hmem_side_id side = HMEM_TX; side <= HMEM_RX; side++) {
		if (!(flags & side_flags[side]))
			continue;
		set_cq(&port->sides[side], HMEM_SELF(struct hmem_cq, cq),
		       flags & FI_SELECTIVE_COMPLETION);
		port->sides[side].foreign_cq = !cq;
	}
}

static void bind_counter(struct hmem_port *port, struct hmem_cntr *cntr, uint64_t flags)
{
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (flags & counter_flags[kind])
			set_counter(port, kind, cntr);
	if (flags & (FI_REMOTE_READ | FI_REMOTE_WRITE) || port->profile.caps & FI_COLLECTIVE)
		cntr->tally.mixed = true;
}

/* A shared context's receives complete on the CQ and counter of the endpoint that uses them. */
static void introduce_shared_rx(struct hmem_port *port)
{
	struct hmem_side *shared = &port->shared_rx->port->sides[HMEM_RX];
	const struct hmem_side *own = &port->sides[HMEM_RX];
	struct hmem_cntr *cntr = port->counters[HMEM_RECV].cntr;

	if (cntr)
		cntr->tally.mixed = true;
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
	struct hmem_port *port = HMEM_SELF(struct hmem_ep, object)->port;
	struct hmem_object *ours = hmem_object_of(other);
	int ret = port->member && other ? hmem_peer_bind(port->member, other, flags) : 0;

	if (!ret)
		ret = fi_ep_bind(object->inner.ep, hmem_unwrap(other), flags);

	if (ret || !other)
		return ret;
	if (other->fclass == FI_CLASS_CQ) {
		bind_cq(port, ours, flags);
	} else if (other->fclass == FI_CLASS_AV) {
		port->av = HMEM_CONTAINER(other, struct fid_av, fid);
	} else if (ours && other->fclass == FI_CLASS_CNTR) {
		bind_counter(port, HMEM_SELF(struct hmem_cntr, ours), flags);
	} else if (ours && other->fclass == FI_CLASS_SRX_CTX && !port->shared_rx) {
		hmem_object_hold(ours);
		port->shared_rx = HMEM_SELF(struct hmem_ep, ours);
	}
	if (port->shared_rx)
		introduce_shared_rx(port);
	if (port->is_shared_rx && port->sides[HMEM_RX].cq && port->sides[HMEM_RX].selective)
		hmem_cq_serve_shared_rx(port->sides[HMEM_RX].cq, true, NULL);
	return 0;
}

void hmem_port_unbind(struct hmem_port *port)
{
	for (enum hmem_kind kind = 0; kind < HMEM_COUNTED_KINDS; kind++)
		if (port->counters[kind].cntr)
			hmem_cntr_unlink(&port->counters[kind]);
	for (enum hmem_side_id side = HMEM_TX; side <= HMEM_RX; side++) {
		set_cq(&port->sides[side], NULL, false);
		if (port->sides[side].own_cq)
			fi_close(&port->sides[side].own_cq->object.outer.fid);
	}
	if (port->shared_rx)
		hmem_object_release(&port->shared_rx->object);
}

struct hmem_cq *hmem_port_cq(const struct hmem_port *port, enum hmem_side_id side)
{
	if (!port->sides[side].cq && side == HMEM_RX && port->shared_rx)
		return port->shared_rx->port->sides[HMEM_RX].cq;
	return port->sides[side].cq;
}

void hmem_port_drain(struct hmem_port *port)
{
	struct hmem_cq *tx = hmem_port_cq(port, HMEM_TX);
	struct hmem_cq *rx = hmem_port_cq(port, HMEM_RX);

	if (tx)
		hmem_cq_drain(tx);
	if (rx && rx != tx)
		hmem_cq_drain(rx);
}

static int bind_own_cq(struct hmem_ep *ep, enum hmem_side_id side)
{
	struct hmem_side *state = &ep->port->sides[side];
	struct hmem_cq *cq;
	int ret = hmem_cq_open_private(ep->port->domain, &cq);

	if (ret)
		return ret;
	ret = fi_ep_bind(ep->object.inner.ep, cq->object.inner.fid,
			 side_flags[side] | FI_SELECTIVE_COMPLETION);
	if (ret) {
		fi_close(&cq->object.outer.fid);
		return ret;
	}
	state->own_cq = cq;
	set_cq(state, cq, true);
	return 0;
}

int hmem_ep_provide_cq(struct hmem_ep *ep, enum hmem_side_id side)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int ret = 0;

	if (ep->port->sides[side].foreign_cq)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"completions go to a peer CQ, so device memory needs a descriptor "
			"from fi_mr_regattr()");
	if (ep->port->is_shared_rx)
		return 0;
	pthread_mutex_lock(&lock);
	if (!ep->port->sides[side].cq)
		ret = bind_own_cq(ep, side);
	pthread_mutex_unlock(&lock);
	if (ret && ret != -FI_ENOMEM)
		return HMEM_REFUSE(FI_ENOCQ, "device memory needs a CQ on this endpoint; bind one");
	return ret;
}
