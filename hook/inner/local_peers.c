/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/local_peers.h"

#include <stdlib.h>
#include <string.h>

#include "inner/library.h"
#include "inner/nesting.h"

static bool uses_shm(const struct fi_info *info)
{
	const char *enabled = getenv("FI_EFA_ENABLE_SHM_TRANSFER");

	return info->ep_attr && info->ep_attr->type == FI_EP_RDM &&
	       (info->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM)) != FI_REMOTE_COMM &&
	       (!enabled || strtol(enabled, NULL, 0));
}

static bool has_gid(const struct hmem_local_peers *local, const struct hmem_gid *gid)
{
	for (size_t i = 0; i < local->count; i++)
		if (!memcmp(&local->gids[i], gid, sizeof(*gid)))
			return true;
	return false;
}

static int add_nic(struct hmem_local_peers *local, const struct fi_info *nic)
{
	struct hmem_gid *gids;

	if (nic->src_addrlen < sizeof(*gids) || has_gid(local, nic->src_addr))
		return 0;
	gids = reallocarray(local->gids, local->count + 1, sizeof(*gids));
	if (!gids)
		return -FI_ENOMEM;
	memcpy(&gids[local->count++], nic->src_addr, sizeof(*gids));
	local->gids = gids;
	return 0;
}

static int list_nics(const struct fi_info *info, uint32_t api_version, struct fi_info **nics)
{
	struct fi_info *hints = hmem_library()->dupinfo(NULL);
	int ret = -FI_ENOMEM;

	if (!hints)
		return ret;
	hints->mode = info->mode;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = info->domain_attr->mr_mode;
	hints->fabric_attr->prov_name = strdup(info->fabric_attr->prov_name);
	hmem_nesting_enter();
	if (hints->fabric_attr->prov_name)
		ret = hmem_library()->getinfo(api_version, NULL, NULL, 0, hints, nics);
	hmem_nesting_leave();
	hmem_library()->freeinfo(hints);
	return ret;
}

int hmem_local_peers_find(struct hmem_local_peers *local, const struct fi_info *info,
			  uint32_t api_version)
{
	struct fi_info *nics;
	int ret;

	if (!uses_shm(info))
		return 0;
	ret = add_nic(local, info);
	if (ret || list_nics(info, api_version, &nics))
		return ret;
	for (const struct fi_info *nic = nics; nic && !ret; nic = nic->next)
		ret = add_nic(local, nic);
	hmem_library()->freeinfo(nics);
	return ret;
}

void hmem_local_peers_free(struct hmem_local_peers *local)
{
	free(local->gids);
}

bool hmem_is_local_peer(const struct hmem_local_peers *local, struct fid_av *av, fi_addr_t peer)
{
	struct hmem_gid gid;
	size_t len = sizeof(gid);

	return local->count && av && !fi_av_lookup(av, peer, &gid, &len) && has_gid(local, &gid);
}
