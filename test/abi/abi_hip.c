/* SPDX-License-Identifier: BSD-2-Clause */
/* Our HIP and HSA declarations against their headers. */
#include "../../src/client/hip_api.h"
#include "../../src/sim/gpu/hip/layout.h"
#include "abi_check.h"

#if defined(HAVE_HIP_HIP_RUNTIME_API_H) && defined(HAVE_HSA_HSA_H)
#define __HIP_PLATFORM_AMD__ /* NOLINT(bugprone-reserved-identifier): the name is HIP's */
#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

/* Older headers lack these two. Their stand-in has the one type that matches every other. */
#if HSA_AMD_INTERFACE_VERSION_MAJOR == 1 && HSA_AMD_INTERFACE_VERSION_MINOR < 1
void not_in_this_version(void);
#define hsa_amd_portable_export_dmabuf not_in_this_version
#define hsa_amd_portable_close_dmabuf not_in_this_version
#endif

static void constants_match(void **state)
{
	HMEM_HIP_CONSTANTS(SAME_CONSTANT);
	SAME_VALUE(HMEM_HIP_COPY_DEFAULT, hipMemcpyDefault);
	SAME_VALUE(HMEM_VMM_PINNED, hipMemAllocationTypePinned);
	SAME_VALUE(HMEM_VMM_ON_DEVICE, hipMemLocationTypeDevice);
	SAME_VALUE(HMEM_VMM_READ_WRITE, hipMemAccessFlagsProtReadWrite);
	SAME_VALUE(HMEM_MANAGED_ATTACH_GLOBAL, hipMemAttachGlobal);
	SAME_VALUE(HIP_VERSION / HMEM_HIP_VERSION_PER_MAJOR, HIP_VERSION_MAJOR);
}

static void memory_types_match(void **state)
{
#if HIP_VERSION_MAJOR < 6
	SAME_VALUE(HMEM_HIP5_MEMORY_HOST, hipMemoryTypeHost);
	SAME_VALUE(HMEM_HIP5_MEMORY_DEVICE, hipMemoryTypeDevice);
#else
	SAME_VALUE(HMEM_HIP6_MEMORY_HOST, hipMemoryTypeHost);
	SAME_VALUE(HMEM_HIP6_MEMORY_DEVICE, hipMemoryTypeDevice);
	SAME_VALUE(HMEM_HIP6_MEMORY_MANAGED, hipMemoryTypeManaged);
#endif
}

#if HIP_VERSION_MAJOR < 6
#define BY_VERSION(before, since) (before)
#else
#define BY_VERSION(before, since) (since)
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): members */
#define SAME_PROPERTY(field, size, offset5, offset6, attribute, number, value) \
	SAME_VALUE(size, sizeof(((hipDeviceProp_t *)0)->field)); \
	SAME_VALUE(BY_VERSION(offset5, offset6), offsetof(hipDeviceProp_t, field)); \
	SAME_VALUE(number, hipDeviceAttribute##attribute);
/* NOLINTEND(bugprone-macro-parentheses) */

static void what_the_simulator_offers_programs_matches(void **state)
{
	SIM_HIP_ERRORS(SAME_CONSTANT);
	SIM_HIP_CONSTANTS(SAME_CONSTANT);
	SIM_HIP_PROPERTIES(SAME_PROPERTY);
	SAME_VALUE(BY_VERSION(SIM_HIP5_PROPERTIES_SIZE, SIM_HIP6_PROPERTIES_SIZE),
		   sizeof(hipDeviceProp_t));
	SAME_VALUE(BY_VERSION(SIM_HIP5_MEMORY_OFFSET, SIM_HIP6_MEMORY_OFFSET),
		   offsetof(hipDeviceProp_t, totalGlobalMem));
	SAME_VALUE(BY_VERSION(SIM_HIP5_ARCHITECTURE_OFFSET, SIM_HIP6_ARCHITECTURE_OFFSET),
		   offsetof(hipDeviceProp_t, gcnArchName));
}

static void the_ipc_flag_is_one_that_we_try(void **state)
{
	SAME_VALUE(true, hipIpcMemLazyEnablePeerAccess == HMEM_HIP6_IPC_LAZY_PEER_ACCESS ||
				 (HIP_VERSION_MAJOR < 6 &&
				  hipIpcMemLazyEnablePeerAccess == HMEM_HIP5_IPC_LAZY_PEER_ACCESS));
}

static void structures_match(void **state)
{
	SAME_SIZE(hmem_ipc_handle, hipIpcMemHandle_t);
	SAME_SIZE(hmem_hip_location, hipMemLocation);
	SAME_FIELD(hmem_hip_location, type, hipMemLocation, type);
	SAME_FIELD(hmem_hip_location, id, hipMemLocation, id);
	SAME_SIZE(hmem_vmm_access, hipMemAccessDesc);
	SAME_FIELD(hmem_vmm_access, location, hipMemAccessDesc, location);
	SAME_FIELD(hmem_vmm_access, flags, hipMemAccessDesc, flags);
	SAME_VALUE(sizeof(HMEM_HSA_AGENT), sizeof(hsa_agent_t));
	SAME_FIELD(hmem_hsa_pointer, size, hsa_amd_pointer_info_t, size);
	SAME_FIELD(hmem_hsa_pointer, type, hsa_amd_pointer_info_t, type);
	SAME_FIELD(hmem_hsa_pointer, agent_base, hsa_amd_pointer_info_t, agentBaseAddress);
	SAME_FIELD(hmem_hsa_pointer, host_base, hsa_amd_pointer_info_t, hostBaseAddress);
	SAME_FIELD(hmem_hsa_pointer, bytes, hsa_amd_pointer_info_t, sizeInBytes);
	SAME_FIELD(hmem_hsa_pointer, owner, hsa_amd_pointer_info_t, agentOwner);
#if HIP_VERSION_MAJOR >= 6
	SAME_SIZE(hmem_vmm_properties, hipMemAllocationProp);
	SAME_FIELD(hmem_vmm_properties, type, hipMemAllocationProp, type);
	SAME_FIELD(hmem_vmm_properties, location, hipMemAllocationProp, location);
#endif
}

/* These are passed by value, where only the very type compares equal. Their sizes are checked. */
#define hmem_ipc_handle hipIpcMemHandle_st
#undef HMEM_HSA_AGENT
#define HMEM_HSA_AGENT hsa_agent_t

static void functions_match(void **state)
{
	HMEM_HIP_FUNCTIONS(SAME_FUNCTION);
	HMEM_HIP_CLIENT_FUNCTIONS(SAME_FUNCTION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_match),
		cmocka_unit_test(memory_types_match),
		cmocka_unit_test(what_the_simulator_offers_programs_matches),
		cmocka_unit_test(the_ipc_flag_is_one_that_we_try),
		cmocka_unit_test(structures_match),
		cmocka_unit_test(functions_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	print_message("skipped: the headers of HIP and HSA were not found\n");
	return EXIT_SKIPPED;
}
#endif
