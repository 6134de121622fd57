/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/av.h"

#include <stdlib.h>
#include <string.h>

#include "xfer/domain.h"

/* The handle points at these copies of its tables, which is how we find the rest. */
struct detour {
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

static struct detour *detour_of(const struct fid *fid)
{
	return HMEM_CONTAINER(fid->ops, struct detour, fid.ops);
}

static int av_close(struct fid *fid)
{
	struct detour *detour = detour_of(fid);
	const int ret = detour->fid_ops->close(fid);

	if (!ret) {
		hmem_object_release(&detour->domain->object);
		free(detour);
	}
	return ret;
}

static int av_bind(struct fid *fid, struct fid *eq, uint64_t flags)
{
	return detour_of(fid)->fid_ops->bind(fid, hmem_unwrap(eq), flags);
}

/* No call tells the size of a collective's group, but it cannot exceed its address vector. */
static const struct fi_ops_av *note_peers(struct detour *detour, size_t count)
{
	const size_t total = atomic_fetch_add(&detour->inserted, count) + count;
	size_t max = detour->domain->max_peers;

	while (max < total &&
	       !atomic_compare_exchange_weak(&detour->domain->max_peers, &max, total))
		continue;
	return detour->av_ops;
}

static int av_insert(struct fid_av *av, const void *addr, size_t count, fi_addr_t *fi_addr,
		     uint64_t flags, void *context)
{
	return note_peers(detour_of(&av->fid), count)
		->insert(av, addr, count, fi_addr, flags, context);
}

static int av_insertsvc(struct fid_av *av, const char *node, const char *service,
			fi_addr_t *fi_addr, uint64_t flags, void *context)
{
	return note_peers(detour_of(&av->fid), 1)
		->insertsvc(av, node, service, fi_addr, flags, context);
}

static int av_insertsym(struct fid_av *av, const char *node, size_t nodes, const char *service,
			size_t services, fi_addr_t *fi_addr, uint64_t flags, void *context)
{
	return note_peers(detour_of(&av->fid), nodes * services)
		->insertsym(av, node, nodes, service, services, fi_addr, flags, context);
}

static int av_remove(struct fid_av *av, fi_addr_t *fi_addr, size_t count, uint64_t flags)
{
	const struct detour *detour = detour_of(&av->fid);

	for (size_t i = 0; fi_addr && i < count; i++)
		hmem_tx_queue_forget(&detour->domain->tx_queue, av, fi_addr[i]);
	if (detour->domain->peer && fi_addr)
		detour->domain->peer_ops->av_remove(detour->domain->peer, fi_addr, count);
	return detour->av_ops->remove(av, fi_addr, count, flags);
}

static void install(struct detour *detour, struct fid_av *av)
{
	detour->fid_ops = av->fid.ops;
	memcpy(&detour->fid, av->fid.ops, hmem_min(av->fid.ops->size, sizeof(detour->fid)));
	detour->fid.ops.close = av_close;
	detour->fid.ops.bind = av_bind;
	av->fid.ops = &detour->fid.ops;

	detour->av_ops = av->ops;
	memcpy(&detour->av, av->ops, hmem_min(av->ops->size, sizeof(detour->av)));
	detour->av.ops.insert = av_insert;
	detour->av.ops.insertsvc = av_insertsvc;
	detour->av.ops.insertsym = av_insertsym;
	detour->av.ops.remove = av_remove;
	av->ops = &detour->av.ops;
}

int hmem_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context)
{
	struct detour *detour = calloc(1, sizeof(*detour));
	const int ret =
		detour ? fi_av_open(HMEM_INNER(domain).domain, attr, av, context) : -FI_ENOMEM;

	if (ret) {
		free(detour);
		return ret;
	}
	detour->domain = HMEM_SELF(struct hmem_domain, domain);
	hmem_object_hold(&detour->domain->object);
	install(detour, *av);

	/* Other processes fill a named one. */
	if (attr && attr->name)
		note_peers(detour, attr->count);
	return 0;
}
