/* SPDX-License-Identifier: BSD-2-Clause */
/* Our CUDA declarations against cuda.h. */
#include "../../src/sim/gpu/cuda/api.h"
#include "../../src/sim/gpu/cudart/layout.h"
#include "abi_check.h"

#ifdef HAVE_CUDA_H
#include <cuda.h>
#include <driver_types.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12020
/* cuda.h turns the name of each superseded function into that of its successor. */
#define QUOTED(name) #name
#define IS_LATEST(symbol, required, parameters) assert_string_equal(#symbol, QUOTED(symbol));

#define SAME_ATTRIBUTE(name, number, value) SAME_VALUE(number, CU_DEVICE_ATTRIBUTE_##name);

static void constants_match(void **state)
{
	SIM_CUDA_CONSTANTS(SAME_CONSTANT);
	SIM_CUDA_ATTRIBUTES(SAME_ATTRIBUTE);
	HMEM_CUDA_CONSTANTS(SAME_CONSTANT);
	SAME_VALUE(HMEM_VMM_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
	SAME_VALUE(HMEM_VMM_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
	SAME_VALUE(HMEM_VMM_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
	SAME_VALUE(HMEM_MANAGED_ATTACH_GLOBAL, CU_MEM_ATTACH_GLOBAL);
}

static void structures_match(void **state)
{
	SAME_SIZE(hmem_ipc_handle, CUipcMemHandle);
	SAME_SIZE(hmem_vmm_location, CUmemLocation);
	SAME_FIELD(hmem_vmm_location, type, CUmemLocation, type);
	SAME_FIELD(hmem_vmm_location, id, CUmemLocation, id);
	SAME_SIZE(hmem_vmm_access, CUmemAccessDesc);
	SAME_FIELD(hmem_vmm_access, location, CUmemAccessDesc, location);
	SAME_FIELD(hmem_vmm_access, flags, CUmemAccessDesc, flags);
	SAME_SIZE(hmem_vmm_properties, CUmemAllocationProp);
	SAME_FIELD(hmem_vmm_properties, type, CUmemAllocationProp, type);
	SAME_FIELD(hmem_vmm_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
	SAME_FIELD(hmem_vmm_properties, location, CUmemAllocationProp, location);
	SAME_FIELD(hmem_vmm_properties, rdma_capable, CUmemAllocationProp,
		   allocFlags.gpuDirectRDMACapable);
}

static void a_2d_copy_matches(void **state)
{
	SAME_SIZE(hmem_cuda_copy_2d, CUDA_MEMCPY2D);
	SAME_FIELD(hmem_cuda_copy_2d, from.x, CUDA_MEMCPY2D, srcXInBytes);
	SAME_FIELD(hmem_cuda_copy_2d, from.y, CUDA_MEMCPY2D, srcY);
	SAME_FIELD(hmem_cuda_copy_2d, from.type, CUDA_MEMCPY2D, srcMemoryType);
	SAME_FIELD(hmem_cuda_copy_2d, from.host, CUDA_MEMCPY2D, srcHost);
	SAME_FIELD(hmem_cuda_copy_2d, from.device, CUDA_MEMCPY2D, srcDevice);
	SAME_FIELD(hmem_cuda_copy_2d, from.pitch, CUDA_MEMCPY2D, srcPitch);
	SAME_FIELD(hmem_cuda_copy_2d, to.x, CUDA_MEMCPY2D, dstXInBytes);
	SAME_FIELD(hmem_cuda_copy_2d, to.y, CUDA_MEMCPY2D, dstY);
	SAME_FIELD(hmem_cuda_copy_2d, to.type, CUDA_MEMCPY2D, dstMemoryType);
	SAME_FIELD(hmem_cuda_copy_2d, to.host, CUDA_MEMCPY2D, dstHost);
	SAME_FIELD(hmem_cuda_copy_2d, to.device, CUDA_MEMCPY2D, dstDevice);
	SAME_FIELD(hmem_cuda_copy_2d, to.pitch, CUDA_MEMCPY2D, dstPitch);
	SAME_FIELD(hmem_cuda_copy_2d, width, CUDA_MEMCPY2D, WidthInBytes);
	SAME_FIELD(hmem_cuda_copy_2d, height, CUDA_MEMCPY2D, Height);
}

#define BY_VERSION(in12, in13) (CUDA_VERSION < 13000 ? (in12) : (in13))
#define SAME_PROPERTY(field, size, offset12, offset13, attribute) \
	SAME_VALUE(BY_VERSION(offset12, offset13), offsetof(struct cudaDeviceProp, field)); \
	SAME_VALUE(size, sizeof(((struct cudaDeviceProp *)0)->field));

static void simulated_structures_match(void **state)
{
	/* NOLINTNEXTLINE(bugprone-branch-clone): some fields have not moved */
	SIM_CUDART_PROPERTIES(SAME_PROPERTY);
	SAME_VALUE(BY_VERSION(SIM_CUDART12_PROPERTIES_SIZE, SIM_CUDART13_PROPERTIES_SIZE),
		   sizeof(struct cudaDeviceProp));
	SAME_VALUE(SIM_CUDART_UUID_OFFSET, offsetof(struct cudaDeviceProp, uuid));
	SAME_VALUE(SIM_CUDART_MEMORY_OFFSET, offsetof(struct cudaDeviceProp, totalGlobalMem));
	SAME_FIELD(sim_cuda_pool_properties, handle_types, CUmemPoolProps, handleTypes);
	SAME_FIELD(sim_cuda_pool_properties, location, CUmemPoolProps, location);
}

/* Before CUDA 12.8 this had only its first form, with the same parameters. */
#if CUDA_VERSION < 12080
#define cuEventElapsedTime_v2 cuEventElapsedTime
#endif

/* It is passed by value, where only the very type compares equal. Its size is checked above. */
#define hmem_ipc_handle CUipcMemHandle_st

static void functions_match(void **state)
{
	HMEM_CUDA_FUNCTIONS(SAME_FUNCTION);
	HMEM_CUDA_CLIENT_FUNCTIONS(SAME_FUNCTION);
	SIM_CUDA_FUNCTIONS(SAME_FUNCTION);
}

static void a_batch_matches(void **state)
{
#if CUDA_VERSION < 13000
	skip();
#else
	HMEM_CUDA13_CONSTANTS(SAME_CONSTANT);
	HMEM_CUDA13_FUNCTIONS(SAME_FUNCTION);
	SAME_SIZE(hmem_cuda_copy_attributes, CUmemcpyAttributes);
	SAME_FIELD(hmem_cuda_copy_attributes, source_order, CUmemcpyAttributes, srcAccessOrder);
	SAME_FIELD(hmem_cuda_copy_attributes, flags, CUmemcpyAttributes, flags);
#endif
}

static void no_name_is_superseded(void **state)
{
	HMEM_CUDA_FUNCTIONS(IS_LATEST);
	HMEM_CUDA_CLIENT_FUNCTIONS(IS_LATEST);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_match),   cmocka_unit_test(structures_match),
		cmocka_unit_test(a_2d_copy_matches), cmocka_unit_test(simulated_structures_match),
		cmocka_unit_test(functions_match),   cmocka_unit_test(no_name_is_superseded),
		cmocka_unit_test(a_batch_matches),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	print_message("skipped: cuda.h of CUDA 12.2 or later was not found\n");
	return EXIT_SKIPPED;
}
#endif
