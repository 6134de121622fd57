/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric, and event queues, which programs open out of habit and which stay empty. */
#include <stdlib.h>

#include "nic.h"

struct simnic_eq {
	struct fid_eq fid;
	struct simnic_fabric *fabric;
};

static int eq_close(struct fid *fid)
{
	struct simnic_eq *eq = (struct simnic_eq *)fid;

	simnic_leave(&eq->fabric->users, &(size_t){ 0 });
	free(eq);
	return 0;
}

static ssize_t eq_read(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_readerr(struct fid_eq *eq, struct fi_eq_err_entry *buf, uint64_t flags)
{
	return -FI_EAGAIN;
}

static const char *eq_strerror(struct fid_eq *eq, int error, const void *data, char *buf,
			       size_t len)
{
	return fi_strerror(error);
}

static struct fi_ops eq_fid_ops = SIMNIC_FID_OPS(eq_close, SIMNIC_NO, SIMNIC_NO);
static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = SIMNIC_NO,
	.sread = SIMNIC_NO,
	.strerror = eq_strerror,
};

static int eq_open(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **result,
		   void *context)
{
	struct simnic_eq *eq = calloc(1, sizeof(*eq));

	if (!eq)
		return -FI_ENOMEM;
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops };
	eq->fabric = (struct simnic_fabric *)fid;
	simnic_join(&eq->fabric->users);
	*result = &eq->fid;
	return 0;
}

static int fabric_close(struct fid *fid)
{
	struct simnic_fabric *fabric = (struct simnic_fabric *)fid;
	bool busy;

	simnic_lock();
	busy = fabric->users;
	simnic_unlock();
	if (busy)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static struct fi_ops fid_ops = SIMNIC_FID_OPS(fabric_close, SIMNIC_NO, SIMNIC_NO);
static struct fi_ops_fabric fabric_ops = {
	.size = offsetof(struct fi_ops_fabric, domain2),
	.domain = simnic_domain_open,
	.passive_ep = SIMNIC_NO,
	.eq_open = eq_open,
	.wait_open = SIMNIC_NO,
	.trywait = SIMNIC_NO,
};

int simnic_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	struct simnic_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fid_ops };
	fabric->fid.ops = &fabric_ops;
	*result = &fabric->fid;
	return 0;
}
