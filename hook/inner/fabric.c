/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/fabric.h"

#include "hmem/log.h"
#include "inner/nesting.h"

int hmem_open_inner_domain(struct hmem_fabric *fabric, struct fi_info *info,
			   struct fid_domain **domain, uint64_t flags, void *context)
{
	int ret;

	hmem_nesting_enter();
	ret = fi_domain2(fabric->object.inner.fabric, info, domain, flags, context);
	hmem_nesting_leave();
	return ret;
}

void hmem_fabric_discard(struct hmem_fabric *fabric, struct fid *trial)
{
	if (fi_close(trial))
		trial = atomic_exchange(&fabric->leftover, trial);
	else
		trial = NULL;
	if (trial && fi_close(trial))
		HMEM_WARN("the provider will not close a trial object, so its fabric stays open");
}

void hmem_fabric_close_leftover(struct hmem_fabric *fabric)
{
	struct fid *leftover = atomic_exchange(&fabric->leftover, NULL);

	if (leftover)
		hmem_fabric_discard(fabric, leftover);
}
