/* SPDX-License-Identifier: BSD-2-Clause */
/* Each habit was read in the function that its comment names, under prov/ in libfabric 2.7. */
#include "profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hmem/simnic.h"

static const struct simnic_profile plain = { .name = SIMNIC_PROVIDER };

static const struct simnic_profile unknown = { .name = SIMNIC_UNKNOWN_PROVIDER };

static const struct simnic_profile cxi = {
	.name = "cxi",
	/* cxi/src/cxip_info.c, cxip_client_key_domain_attr. The switches can add FI_MR_PROV_KEY. */
	.mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
	.client_key_size = 4,
	/* cxi/include/cxip.h. CXIP_INJECT_SIZE comes from the NIC's header, which we lack. */
	.inject_size = 192,
	.max_msg_size = UINT32_MAX,
	/* cxi/src/cxip_rma.c, cxip_rma_writemsg(), which checks CXIP_WRITEMSG_ALLOWED_FLAGS. */
	.iov_limit = 1,
	.refuses_writemsg_data = true,
	/* cxi/src/cxip_mr.c, cxip_mr_init() and cxip_regattr(), which give cxip_map() an address.
	 */
	.ignores_iface = true,
	.ignores_dmabuf = true,
	/*
	 * cxi/src/cxip_rma.c, cxip_rma_emit_dma(), which drops the descriptor unless hybrid ones
	 * are on; and cxi/include/cxip.h, cxip_txc_copy_from_hmem(), for injects.
	 */
	.maps_buffers = true,
	/* cxi/src/cxip_dom.c, cxip_dom_ops_open(); and cxi/src/cxip_cntr.c, cxip_cntr_ops_open().
	 */
	.has_cxi_tables = true,
};

static const struct simnic_profile opx = {
	.name = "opx",
	/* opx/src/fi_opx_init.c, fi_opx_fillinfo(). */
	.mode = FI_ASYNC_IOV,
	/* FI_OPX_HFI1_PACKET_IMM, FI_OPX_IOV_LIMIT and FI_OPX_REMOTE_CQ_DATA_SIZE in opx/include.
	 */
	.inject_size = 16,
	.iov_limit = 1,
	.cq_data_size = 4,
	/* opx/src/fi_opx_domain.c, fi_opx_choose_domain(), in a build with GPU support. */
	.always_needs_mr_hmem = true,
	.scalable_by_default = true,
	/*
	 * opx/src/fi_opx_mr.c, fi_opx_mr_reg_internal(), which has searched a cache since 1.22.
	 * opx_hmem_cache_add_region() in opx/src/opx_hmem_cache.c gives each entry remote access,
	 * and opx_mr_cache_close() leaves the entry in the cache.
	 */
	.ignores_iface = true,
	.refuses_device_only = true,
	.shares_mrs_from = FI_VERSION(1, 22),
};

static const struct simnic_profile *chosen = &plain;

bool simnic_profile_choose(void)
{
	static const struct simnic_profile *const profiles[] = { &plain, &unknown, &cxi, &opx };
	const char *name = getenv(SIMNIC_PROFILE_VARIABLE);

	if (!name || !*name)
		return true;
	for (size_t i = 0; i < HMEM_COUNT(profiles); i++) {
		if (!strcmp(name, profiles[i]->name)) {
			chosen = profiles[i];
			return true;
		}
	}
	fprintf(stderr, "simnic: " SIMNIC_PROFILE_VARIABLE " must be %s, %s, %s or %s\n",
		plain.name, unknown.name, cxi.name, opx.name);
	return false;
}

const struct simnic_profile *simnic_profile(void)
{
	return chosen;
}
