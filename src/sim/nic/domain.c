/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdlib.h>

#include "nic.h"

static int domain_close(struct fid *fid)
{
	struct simnic_domain *domain = (struct simnic_domain *)fid;
	int ret = simnic_enter(SIMNIC_CLOSE);

	if (!ret)
		ret = simnic_leave(&domain->fabric->users, &domain->users);
	if (ret)
		return ret;
	simnic_thread_stop(domain);
	simnic_mr_drop_cached(domain);
	free(domain);
	return 0;
}

static struct fi_ops fid_ops =
	SIMNIC_EXTENDED_FID_OPS(domain_close, SIMNIC_NO, SIMNIC_NO, simnic_domain_ops_open);
static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, endpoint2),
	.av_open = simnic_av_open,
	.cq_open = simnic_cq_open,
	.endpoint = simnic_ep_open,
	.scalable_ep = SIMNIC_NO,
	.cntr_open = simnic_cntr_open,
	.poll_open = SIMNIC_NO,
	.stx_ctx = SIMNIC_NO,
	.srx_ctx = SIMNIC_NO,
	.query_atomic = simnic_query_atomic,
	.query_collective = SIMNIC_NO,
};

struct simnic_domain *simnic_as_domain(struct fid *fid)
{
	return fid->ops == &fid_ops ? (struct simnic_domain *)fid : NULL;
}

static bool can_give_hmem(int mr_mode)
{
	return !simnic_switches()->no_hmem &&
	       (mr_mode & FI_MR_HMEM || simnic_profile()->maps_buffers);
}

int simnic_domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
		       void *context)
{
	const struct simnic_switches *switches = simnic_switches();
	const int mr_mode = info->domain_attr ? info->domain_attr->mr_mode : 0;
	struct simnic_domain *domain;
	int ret = simnic_enter(SIMNIC_OPEN);

	if (ret)
		return ret;
	if (info->caps & FI_HMEM && !can_give_hmem(mr_mode))
		return -FI_ENODATA;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &simnic_mr_ops;
	domain->fabric = (struct simnic_fabric *)fid;
	domain->api_version = fid->api_version;
	domain->hmem = info->caps & FI_HMEM;
	domain->mr_mode = simnic_mr_mode();
	if (mr_mode == HMEM_FI_MR_BASIC)
		domain->mr_mode |= FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
	ret = switches->auto_progress ? simnic_thread_start(domain) : 0;
	if (ret) {
		free(domain);
		return ret;
	}
	domain->serial = (unsigned)++simnic_state()->domains_opened;
	simnic_state()->last_domain_caps = info->caps;
	simnic_join(&domain->fabric->users);
	*result = &domain->fid;
	return 0;
}
