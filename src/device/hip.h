/* SPDX-License-Identifier: BSD-2-Clause */
/* What hip.c and hsa.c share. */
#ifndef HMEM_DEVICE_HIP_H
#define HMEM_DEVICE_HIP_H

#include "hip_abi.h"
#include "runtime.h"

/* One copy of HIP's library, with the HSA that it depends on. */
struct hmem_hip {
	HMEM_HIP_FUNCTIONS(HMEM_ABI_POINTER)

	atomic_int major_version; /* This is above 0 once we know that HIP has started. */
};

/* Returns false before anything has started HSA, and after it has shut down. */
bool hmem_hsa_is_up(const struct hmem_hip *api);

/* Returns false if the address is host memory whatever HIP would say. It does not start HIP. */
bool hmem_hsa_suspects(const struct hmem_hip *api, const void *addr);

/*
 * Describes memory that HIP knows only as its placeholder. It corrects the range and the device in
 * `memory` as far as HSA can, and returns false for host memory. It may change HIP's last error.
 */
bool hmem_hsa_describe(const struct hmem_hip *api, const void *addr, struct hmem_memory *memory);

/* Does the work of host_address() in struct hmem_runtime. */
char *hmem_hsa_host_address(const struct hmem_hip *api, uintptr_t addr, size_t len);

#endif
