/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nic.h"

/* So that a program which takes a map for a table is found out. */
#define FIRST_MAPPED_ADDRESS 0x51000000

const struct simnic_address *simnic_av_resolve(const struct simnic_av *av, fi_addr_t addr)
{
	const fi_addr_t index = addr - av->first;

	return index < av->count && av->peers[index].node ? &av->peers[index] : NULL;
}

fi_addr_t simnic_av_find(const struct simnic_av *av, const struct simnic_address *address)
{
	for (size_t i = 0; av && i < av->count; i++)
		if (simnic_same_address(&av->peers[i], address))
			return av->first + i;
	return FI_ADDR_NOTAVAIL;
}

static bool make_room(struct simnic_av *av, size_t count)
{
	const size_t room = 2 * (av->count + count);
	struct simnic_address *peers;

	if (count <= av->room - av->count)
		return true;
	peers = reallocarray(av->peers, room, sizeof(*peers));
	if (!peers)
		return false;
	av->peers = peers;
	av->room = room;
	return true;
}

static int av_insert(struct fid_av *fid, const void *addr, size_t count, fi_addr_t *fi_addr,
		     uint64_t flags, void *context)
{
	struct simnic_av *av = (struct simnic_av *)fid;
	bool fits;

	simnic_lock();
	fits = make_room(av, count);
	for (size_t i = 0; fits && i < count; i++, av->count++) {
		memcpy(&av->peers[av->count], (const char *)addr + i * sizeof(*av->peers),
		       sizeof(*av->peers));
		if (fi_addr)
			fi_addr[i] = av->first + av->count;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = 0;
	}
	simnic_unlock();
	return fits ? (int)count : -FI_ENOMEM;
}

static int av_remove(struct fid_av *fid, fi_addr_t *fi_addr, size_t count, uint64_t flags)
{
	struct simnic_av *av = (struct simnic_av *)fid;
	int ret = 0;

	simnic_lock();
	for (size_t i = 0; i < count; i++) {
		if (simnic_av_resolve(av, fi_addr[i]))
			av->peers[fi_addr[i] - av->first] = (struct simnic_address){ 0 };
		else
			ret = -FI_EINVAL;
	}
	simnic_unlock();
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t fi_addr, void *addr, size_t *addrlen)
{
	const struct simnic_address *peer;

	simnic_lock();
	peer = simnic_av_resolve((struct simnic_av *)fid, fi_addr);
	if (peer && *addrlen)
		memcpy(addr, peer, hmem_min(*addrlen, sizeof(*peer)));
	simnic_unlock();
	*addrlen = sizeof(*peer);
	return peer ? 0 : -FI_EINVAL;
}

static const char *av_straddr(struct fid_av *fid, const void *addr, char *buf, size_t *len)
{
	struct simnic_address peer;

	memcpy(&peer, addr, sizeof(peer));
	*len = 1 +
	       (size_t)snprintf(buf, *len, "simnic://%" PRIx64 ":%" PRIu64, peer.node, peer.serial);
	return buf;
}

static int av_close(struct fid *fid)
{
	struct simnic_av *av = (struct simnic_av *)fid;
	const int ret = simnic_leave(&av->domain->users, &av->users);

	if (ret)
		return ret;
	free(av->peers);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = SIMNIC_FID_OPS(av_close, SIMNIC_NO, SIMNIC_NO);
static struct fi_ops_av av_ops = {
	.size = offsetof(struct fi_ops_av, av_set) + sizeof(av_ops.av_set),
	.insert = av_insert,
	.insertsvc = SIMNIC_NO,
	.insertsym = SIMNIC_NO,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = SIMNIC_NO,
};

struct simnic_av *simnic_as_av(struct fid *fid)
{
	return fid->fclass == FI_CLASS_AV ? (struct simnic_av *)fid : NULL;
}

int simnic_av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result,
		   void *context)
{
	struct simnic_av *av;

	if (attr->name || attr->flags & FI_EVENT)
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &av_ops };
	av->domain = (struct simnic_domain *)fid;
	av->first = attr->type == FI_AV_TABLE ? 0 : FIRST_MAPPED_ADDRESS;
	simnic_join(&av->domain->users);
	*result = &av->fid;
	return 0;
}
