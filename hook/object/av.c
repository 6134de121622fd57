/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/av.h"

#include <stdlib.h>
#include <string.h>

#include "xfer/domain.h"

/*
 * The hook's state for one AV. The provider's handle is made to point at these copies of its
 * tables, and the rest of the structure is found from their address.
 */
struct av_state {
	union {
		struct fi_ops ops;
		void *room[16];
	} fid;
	union {
		struct fi_ops_av ops;
		void *room[32];
	} av;
	struct fi_ops *fid_ops;
	struct fi_ops_av *av_ops;
	struct hmem_domain *domain;
	atomic_size_t inserted;
};

static struct av_state *state_of(const struct fid *fid)
{
	return HMEM_CONTAINER(fid->ops, struct av_state, fid.ops);
}

static void forget(const struct av_state *state, const struct fid_av *av, fi_addr_t address)
{
	if (state->domain->peer)
		state->domain->peer_ops->av_remove(state->domain->peer, av, address);
}

static int av_close(struct fid *fid)
{
	const struct fid_av *av = HMEM_CONTAINER(fid, struct fid_av, fid);
	struct av_state *state = state_of(fid);
	const int ret = state->fid_ops->close(fid);

	if (!ret) {
		forget(state, av, FI_ADDR_UNSPEC);
		hmem_object_release(&state->domain->object);
		free(state);
	}
	return ret;
}

static int av_bind(struct fid *fid, struct fid *eq, uint64_t flags)
{
	return state_of(fid)->fid_ops->bind(fid, hmem_unwrap(eq), flags);
}

/* No call tells the size of a collective's group, but it cannot exceed its address vector. */
static const struct fi_ops_av *note_peers(struct av_state *state, size_t count)
{
	const size_t total = atomic_fetch_add(&state->inserted, count) + count;
	size_t max = state->domain->max_peers;

	while (max < total && !atomic_compare_exchange_weak(&state->domain->max_peers, &max, total))
		continue;
	return state->av_ops;
}

static int av_insert(struct fid_av *av, const void *addr, size_t count, fi_addr_t *fi_addr,
		     uint64_t flags, void *context)
{
	const struct hmem_domain *domain = state_of(&av->fid)->domain;
	const struct fi_ops_av *inner = note_peers(state_of(&av->fid), count);

	if (!domain->peer)
		return inner->insert(av, addr, count, fi_addr, flags, context);
	return domain->peer_ops->av_insert(
		domain->peer, inner,
		&(struct hmem_av_insert){ av, addr, count, fi_addr, flags, context });
}

static int av_lookup(struct fid_av *av, fi_addr_t fi_addr, void *addr, size_t *len)
{
	const struct av_state *state = state_of(&av->fid);
	const struct hmem_name_buffer name = { addr, addr && len ? *len : 0, len };
	const int ret = state->av_ops->lookup(av, fi_addr, addr, len);

	if (!ret)
		state->domain->peer_ops->extend_name(state->domain->peer, av, fi_addr, &name);
	return ret;
}

static int av_insertsvc(struct fid_av *av, const char *node, const char *service,
			fi_addr_t *fi_addr, uint64_t flags, void *context)
{
	return note_peers(state_of(&av->fid), 1)
		->insertsvc(av, node, service, fi_addr, flags, context);
}

static int av_insertsym(struct fid_av *av, const char *node, size_t nodes, const char *service,
			size_t services, fi_addr_t *fi_addr, uint64_t flags, void *context)
{
	return note_peers(state_of(&av->fid), nodes * services)
		->insertsym(av, node, nodes, service, services, fi_addr, flags, context);
}

static int av_remove(struct fid_av *av, fi_addr_t *fi_addr, size_t count, uint64_t flags)
{
	const struct av_state *state = state_of(&av->fid);
	int ret;

	for (size_t i = 0; fi_addr && i < count; i++)
		hmem_tx_queue_forget(&state->domain->tx_queue, av, fi_addr[i]);
	ret = state->av_ops->remove(av, fi_addr, count, flags);
	for (size_t i = 0; !ret && fi_addr && i < count; i++)
		if (fi_addr[i] != FI_ADDR_UNSPEC)
			forget(state, av, fi_addr[i]);
	return ret;
}

static void install(struct av_state *state, struct fid_av *av)
{
	state->fid_ops = av->fid.ops;
	memcpy(&state->fid, av->fid.ops, hmem_min(av->fid.ops->size, sizeof(state->fid)));
	state->fid.ops.close = av_close;
	state->fid.ops.bind = av_bind;
	av->fid.ops = &state->fid.ops;

	state->av_ops = av->ops;
	memcpy(&state->av, av->ops, hmem_min(av->ops->size, sizeof(state->av)));
	state->av.ops.insert = av_insert;
	state->av.ops.insertsvc = av_insertsvc;
	state->av.ops.insertsym = av_insertsym;
	state->av.ops.remove = av_remove;
	if (state->domain->peer)
		state->av.ops.lookup = av_lookup;
	av->ops = &state->av.ops;
}

int hmem_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context)
{
	struct av_state *state = calloc(1, sizeof(*state));
	const int ret =
		state ? fi_av_open(HMEM_INNER(domain).domain, attr, av, context) : -FI_ENOMEM;

	if (ret) {
		free(state);
		return ret;
	}
	state->domain = HMEM_SELF(struct hmem_domain, domain);
	hmem_object_hold(&state->domain->object);
	install(state, *av);

	/* Other processes may insert into a named AV, so assume that it is full. */
	if (attr && attr->name)
		note_peers(state, attr->count);
	return 0;
}
