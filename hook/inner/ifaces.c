/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/ifaces.h"

#include <string.h>

#include "hmem/compat.h"
#include "hmem/device.h"
#include "inner/library.h"
#include "inner/nesting.h"

enum {
	NOT_KNOWN = -1
};

/* A libfabric without support for an iface says -FI_ENOSYS before it looks at the memory. */
static bool knows_iface(struct fid_domain *domain, enum fi_hmem_iface iface)
{
	static char byte;
	const struct iovec iov = { &byte, sizeof(byte) };
	union hmem_mr_attr trial = HMEM_EMPTY_MR_ATTR;
	struct fid_mr *mr;
	int ret;

	trial.attr.mr_iov = &iov;
	trial.attr.iov_count = 1;
	trial.attr.access = FI_SEND;
	trial.attr.iface = iface;
	ret = fi_mr_regattr(domain, &trial.attr, 0, &mr);
	if (!ret)
		fi_close(&mr->fid);
	return ret != -FI_ENOSYS;
}

static int probe_domain(struct fid_fabric *fabric, struct fi_info *info)
{
	struct fid_domain *domain;
	int runtimes = 0;

	if (fi_domain(fabric, info, &domain, NULL))
		return NOT_KNOWN;
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (knows_iface(domain, hmem_device_iface(id)))
			runtimes |= 1 << id;
	fi_close(&domain->fid);
	return runtimes;
}

/* Returns shm's info even if FI_PROVIDER excludes it, or NULL if libfabric has no shm. */
static struct fi_info *find_shm(void)
{
	const struct hmem_library *library = hmem_library();
	struct fi_info *hints = library->dupinfo(NULL);
	struct fi_info *info = NULL;

	if (!hints)
		return NULL;
	hints->caps = FI_MSG | FI_HMEM;
	hints->domain_attr->mr_mode = FI_MR_HMEM | FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup("shm");
	if (!hints->fabric_attr->prov_name ||
	    library->getinfo(FI_VERSION(1, 15), NULL, NULL, HMEM_FI_GETINFO_HIDDEN, hints, &info))
		info = NULL;
	library->freeinfo(hints);
	return info;
}

static int probe(void)
{
	struct fi_info *info = find_shm();
	struct fid_fabric *fabric;
	int runtimes = NOT_KNOWN;

	if (info && !hmem_library()->fabric(info->fabric_attr, &fabric, NULL)) {
		runtimes = probe_domain(fabric, info);
		fi_close(&fabric->fid);
	}
	hmem_library()->freeinfo(info);
	return runtimes;
}

unsigned hmem_libfabric_runtimes(void)
{
	static atomic_int known = NOT_KNOWN;
	int runtimes = known;

	if (runtimes != NOT_KNOWN)
		return (unsigned)runtimes;
	hmem_nesting_enter();
	runtimes = probe();
	hmem_nesting_leave();
	if (runtimes == NOT_KNOWN)
		return HMEM_ALL_RUNTIMES;
	known = runtimes;
	return (unsigned)runtimes;
}
