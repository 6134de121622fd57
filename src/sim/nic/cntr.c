/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters. */
#include <stdlib.h>

#include "nic.h"

void simnic_cntr_count(struct simnic_cntr *cntr, bool failed)
{
	if (!cntr)
		return;
	++*(failed ? &cntr->errors : &cntr->value);
	if (cntr->writeback)
		*cntr->writeback = cntr->value;
}

static uint64_t poll_and_read(const uint64_t *field)
{
	uint64_t value;

	simnic_lock();
	simnic_poll();
	value = *field;
	simnic_unlock();
	return value;
}

static int change(uint64_t *field, uint64_t value, bool add)
{
	simnic_lock();
	*field = add ? *field + value : value;
	simnic_unlock();
	return 0;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return poll_and_read(&((struct simnic_cntr *)fid)->value);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	return poll_and_read(&((struct simnic_cntr *)fid)->errors);
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	return change(&((struct simnic_cntr *)fid)->value, value, true);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	return change(&((struct simnic_cntr *)fid)->value, value, false);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return change(&((struct simnic_cntr *)fid)->errors, value, true);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return change(&((struct simnic_cntr *)fid)->errors, value, false);
}

/* One round of a wait. The first notes the error count that later ones compare with. */
static int try_wait(const struct simnic_cntr *cntr, uint64_t threshold, uint64_t *errors,
		    bool first)
{
	int ret = -FI_ETIMEDOUT;

	simnic_lock();
	if (first)
		*errors = cntr->errors;
	simnic_poll();
	if (cntr->value >= threshold)
		ret = 0;
	else if (cntr->errors != *errors)
		ret = -FI_EAVAIL;
	simnic_unlock();
	return ret;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	const struct simnic_cntr *cntr = (struct simnic_cntr *)fid;
	const int64_t deadline = hmem_deadline(timeout);
	uint64_t errors;
	int ret;

	if (!cntr->waitable)
		return -FI_ENOSYS;
	ret = try_wait(cntr, threshold, &errors, true);
	while (ret == -FI_ETIMEDOUT && simnic_rest(deadline))
		ret = try_wait(cntr, threshold, &errors, false);
	return ret;
}

static int cntr_close(struct fid *fid)
{
	struct simnic_cntr *cntr = (struct simnic_cntr *)fid;
	int ret = simnic_enter(SIMNIC_CLOSE);

	if (!ret)
		ret = simnic_leave(&cntr->domain->users, &cntr->users);
	if (!ret)
		free(cntr);
	return ret;
}

static struct fi_ops fid_ops =
	SIMNIC_EXTENDED_FID_OPS(cntr_close, SIMNIC_NO, SIMNIC_NO, simnic_cntr_ops_open);
static struct fi_ops_cntr cntr_ops = {
	.size = offsetof(struct fi_ops_cntr, seterr) + sizeof(cntr_ops.seterr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

struct simnic_cntr *simnic_as_cntr(struct fid *fid)
{
	return fid->ops == &fid_ops ? (struct simnic_cntr *)fid : NULL;
}

int simnic_cntr_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **result,
		     void *context)
{
	const bool waitable = simnic_can_wait_on(attr->wait_obj);
	const int ret = simnic_enter(SIMNIC_OPEN);
	struct simnic_cntr *cntr;

	if (ret)
		return ret;
	if (attr->events != FI_CNTR_EVENTS_COMP || (!waitable && attr->wait_obj != FI_WAIT_NONE))
		return -FI_ENOSYS;
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &cntr_ops };
	cntr->domain = (struct simnic_domain *)fid;
	cntr->waitable = waitable;
	simnic_join(&cntr->domain->users);
	*result = &cntr->fid;
	return 0;
}
