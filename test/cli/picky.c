/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A provider that only answers queries, and prints each one. It has efa's demands on the MR mode
 * and lnx's way with its variable. FI_PICKY_LINKS names the domain, and with PICKY_ALLOCATED set
 * the provider demands FI_MR_ALLOCATED of every program.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

static const char *owner_of(const void *handle)
{
	const struct fid *fid = handle;
	Dl_info where;

	if (!fid)
		return "none";
	return dladdr(fid->ops, &where) && strstr(where.dli_fname, "hook_hmem") ? "hook" :
										  "provider";
}

static int make_offer(const struct fi_info *hints, int mr_mode, char *domain, struct fi_info **info)
{
	*info = fi_allocinfo();
	if (!*info) {
		free(domain);
		return -FI_ENOMEM;
	}
	(*info)->caps = hints->caps;
	(*info)->handle = hints->handle;
	(*info)->ep_attr->type = FI_EP_RDM;
	(*info)->tx_attr->inject_size = hints->caps & FI_HMEM ? 8 : 64;
	(*info)->domain_attr->mr_mode = mr_mode;
	(*info)->domain_attr->name = domain;
	(*info)->fabric_attr->name = strdup("picky");
	return 0;
}

static int answer(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info)
{
	int needed = getenv("PICKY_ALLOCATED") ? FI_MR_ALLOCATED : 0;
	char *links = getenv("FI_PICKY_LINKS");
	char *domain;

	if (!hints || !hints->fabric_attr->prov_name || flags ||
	    strcmp(hints->fabric_attr->prov_name, "picky") != 0)
		return -FI_ENODATA;
	printf("asked fabric=%s domain=%s handle=%s\n", owner_of(hints->fabric_attr->fabric),
	       owner_of(hints->domain_attr->domain), owner_of(hints->handle));
	domain = strdup(links ? links : "plain");
	if (links)
		links[strcspn(links, "+")] = '\0';
	if (hints->caps & FI_HMEM)
		needed = FI_MR_HMEM | FI_MR_ALLOCATED;
	if (!(needed & ~hints->domain_attr->mr_mode))
		return make_offer(hints, needed, domain, info);
	free(domain);
	return -FI_ENODATA;
}

/* libfabric drops a provider that lacks this entry. */
static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return -FI_ENOSYS;
}

FI_EXT_INI;

FI_EXT_INI
{
	static struct fi_provider provider = { .version = FI_VERSION(1, 0),
					       .fi_version = FI_VERSION(32767, 0),
					       .name = "picky",
					       .getinfo = answer,
					       .fabric = open_fabric };

	return &provider;
}
