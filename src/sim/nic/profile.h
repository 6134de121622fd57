/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Providers that the NIC can stand in for, by name and by the habits that matter to the hook. The
 * profile is chosen once, before libfabric makes any other call, so nothing here needs the lock.
 */
#ifndef SIMNIC_PROFILE_H
#define SIMNIC_PROFILE_H

#include "hmem/compat.h"
#include "hmem/util.h"

/* Zero is the plain NIC's behaviour for each member after the name. */
struct simnic_profile {
	const char *name;
	int mr_mode;   /* demanded besides that of the switches */
	uint64_t mode; /* likewise */
	size_t inject_size;
	size_t iov_limit; /* of local and remote vectors alike */
	size_t max_msg_size;
	size_t cq_data_size;
	size_t client_key_size; /* of keys that the caller chooses */

	bool always_needs_mr_hmem; /* even without FI_HMEM */
	bool scalable_by_default;  /* answers FI_MR_SCALABLE to hints with no modern MR mode */
	bool ignores_iface;	   /* and finds it from the address */
	bool ignores_dmabuf;	   /* and registers the range by its address */
	bool refuses_device_only;
	bool refuses_writemsg_data;
	bool has_cxi_tables;

	/* It maps each buffer when it is used, injected ones too, and needs no FI_MR_HMEM. */
	bool maps_buffers;

	/* From this release of libfabric on, a range inside a cached device MR gets that MR. */
	uint32_t shares_mrs_from;
};

/* Reads SIMNIC_PROFILE. False, with a line on stderr, if that names no profile. */
bool simnic_profile_choose(void);

const struct simnic_profile *simnic_profile(void);

#endif
