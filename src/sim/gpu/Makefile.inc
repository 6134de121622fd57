# The simulated GPUs. They bear the real libraries' names, so each has a folder that no loader
# searches unless it is told to.
simgpudir = $(libdir)/hmem-hook/sim
SIMGPU_LIB = out/lib/hmem-hook/sim/libhmem-simgpu.so
SIMGPU_LINK = $(SHARED) -Wl,-Bsymbolic-functions -Wl,-soname,$(@F)
SIMGPU_RUNTIME_LINK = $(SIMGPU_LINK) -Wl,-rpath,'$$ORIGIN/..'

simgpu_PROGRAMS = out/lib/hmem-hook/sim/libhmem-simgpu.so
out_lib_hmem_hook_sim_libhmem_simgpu_so_LDFLAGS = $(SIMGPU_LINK)
out_lib_hmem_hook_sim_libhmem_simgpu_so_LDADD =
out_lib_hmem_hook_sim_libhmem_simgpu_so_SOURCES = \
	include/hmem/simgpu.h src/sim/gpu/sim.h src/sim/gpu/core/alloc.c src/sim/gpu/core/block.c \
	src/sim/gpu/core/copy.c src/sim/gpu/core/core.h src/sim/gpu/core/describe.c \
	src/sim/gpu/core/devices.c src/sim/gpu/core/index.c src/sim/gpu/core/ipc.c \
	src/sim/gpu/core/model.c src/sim/gpu/core/object.c \
	src/sim/gpu/core/pin.c src/sim/gpu/core/pool.c src/sim/gpu/core/space.c \
	src/sim/gpu/core/space.h src/sim/gpu/core/state.c src/sim/gpu/core/vmm.c

simcudadir = $(simgpudir)/cuda
SIMGPU_CUDA_LIB = out/lib/hmem-hook/sim/cuda/libcuda.so.1
simcuda_PROGRAMS = \
	out/lib/hmem-hook/sim/cuda/libcuda.so.1 out/lib/hmem-hook/sim/cuda/libcudart.so \
	out/lib/hmem-hook/sim/cuda/libcudart.so.12 out/lib/hmem-hook/sim/cuda/libcudart.so.13 \
	out/lib/hmem-hook/sim/cuda/libnvidia-ml.so.1 out/lib/hmem-hook/sim/cuda/libgdrapi.so.2
out_lib_hmem_hook_sim_cuda_libcuda_so_1_LDFLAGS = $(SIMGPU_RUNTIME_LINK)
out_lib_hmem_hook_sim_cuda_libcuda_so_1_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_cuda_libcuda_so_1_SOURCES = \
	src/sim/gpu/cuda/api.h src/sim/gpu/cuda/context.c src/sim/gpu/cuda/copy.c \
	src/sim/gpu/cuda/device.c src/sim/gpu/cuda/driver.h src/sim/gpu/cuda/legacy.c \
	src/sim/gpu/cuda/lookup.c src/sim/gpu/cuda/memory.c src/sim/gpu/cuda/pointer.c \
	src/sim/gpu/cuda/pool.c src/sim/gpu/cuda/share.c src/sim/gpu/cuda/stream.c \
	src/sim/gpu/cuda/vmm.c
out_lib_hmem_hook_sim_cuda_libnvidia_ml_so_1_LDFLAGS = $(SIMGPU_LINK)
out_lib_hmem_hook_sim_cuda_libnvidia_ml_so_1_LDADD =
out_lib_hmem_hook_sim_cuda_libnvidia_ml_so_1_SOURCES = src/sim/gpu/cuda/nvml.c
out_lib_hmem_hook_sim_cuda_libgdrapi_so_2_LDFLAGS = $(SIMGPU_RUNTIME_LINK)
out_lib_hmem_hook_sim_cuda_libgdrapi_so_2_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_cuda_libgdrapi_so_2_SOURCES = src/sim/gpu/cuda/gdrcopy.c

EXTRA_DIST += src/sim/gpu/cudart/versions.map
SIMGPU_CUDART_LINK = $(SIMGPU_RUNTIME_LINK) -Wl,-rpath,'$$ORIGIN' \
	-Wl,--version-script=$(srcdir)/src/sim/gpu/cudart/versions.map
SIMGPU_CUDART_FILES = \
	src/sim/gpu/cudart/copy.c src/sim/gpu/cudart/cudart.h src/sim/gpu/cudart/device.c \
	src/sim/gpu/cudart/error.c src/sim/gpu/cudart/layout.h src/sim/gpu/cudart/memory.c \
	src/sim/gpu/cudart/module.c src/sim/gpu/cudart/stream.c
out_lib_hmem_hook_sim_cuda_libcudart_so_LDFLAGS = $(SIMGPU_CUDART_LINK)
out_lib_hmem_hook_sim_cuda_libcudart_so_LDADD = $(SIMGPU_CUDA_LIB) $(SIMGPU_LIB)
out_lib_hmem_hook_sim_cuda_libcudart_so_SOURCES = $(SIMGPU_CUDART_FILES) src/sim/gpu/cudart/version13.c
out_lib_hmem_hook_sim_cuda_libcudart_so_12_LDFLAGS = $(SIMGPU_CUDART_LINK)
out_lib_hmem_hook_sim_cuda_libcudart_so_12_LDADD = $(SIMGPU_CUDA_LIB) $(SIMGPU_LIB)
out_lib_hmem_hook_sim_cuda_libcudart_so_12_SOURCES = $(SIMGPU_CUDART_FILES) src/sim/gpu/cudart/version12.c
out_lib_hmem_hook_sim_cuda_libcudart_so_13_LDFLAGS = $(SIMGPU_CUDART_LINK)
out_lib_hmem_hook_sim_cuda_libcudart_so_13_LDADD = $(SIMGPU_CUDA_LIB) $(SIMGPU_LIB)
out_lib_hmem_hook_sim_cuda_libcudart_so_13_SOURCES = $(SIMGPU_CUDART_FILES) src/sim/gpu/cudart/version13.c

EXTRA_DIST += src/sim/gpu/hip/versions.map
SIMGPU_HIP_LINK = $(SIMGPU_RUNTIME_LINK) -Wl,--version-script=$(srcdir)/src/sim/gpu/hip/versions.map
SIMGPU_HIP_FILES = \
	src/sim/gpu/hip/copy.c src/sim/gpu/hip/device.c src/sim/gpu/hip/hsa.c src/sim/gpu/hip/ipc.c \
	src/sim/gpu/hip/layout.h src/sim/gpu/hip/memory.c src/sim/gpu/hip/module.c \
	src/sim/gpu/hip/pointer.c src/sim/gpu/hip/properties.c src/sim/gpu/hip/runtime.h \
	src/sim/gpu/hip/stream.c

simhip5dir = $(simgpudir)/hip5
simhip5_PROGRAMS = out/lib/hmem-hook/sim/hip5/libamdhip64.so.5
out_lib_hmem_hook_sim_hip5_libamdhip64_so_5_SHORTNAME = hip5
out_lib_hmem_hook_sim_hip5_libamdhip64_so_5_CPPFLAGS = $(AM_CPPFLAGS) -DSIM_HIP_MAJOR=5
out_lib_hmem_hook_sim_hip5_libamdhip64_so_5_LDFLAGS = $(SIMGPU_HIP_LINK)
out_lib_hmem_hook_sim_hip5_libamdhip64_so_5_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_hip5_libamdhip64_so_5_SOURCES = $(SIMGPU_HIP_FILES)

simhip6dir = $(simgpudir)/hip6
simhip6_PROGRAMS = out/lib/hmem-hook/sim/hip6/libamdhip64.so.6
out_lib_hmem_hook_sim_hip6_libamdhip64_so_6_SHORTNAME = hip6
out_lib_hmem_hook_sim_hip6_libamdhip64_so_6_CPPFLAGS = $(AM_CPPFLAGS) -DSIM_HIP_MAJOR=6
out_lib_hmem_hook_sim_hip6_libamdhip64_so_6_LDFLAGS = $(SIMGPU_HIP_LINK)
out_lib_hmem_hook_sim_hip6_libamdhip64_so_6_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_hip6_libamdhip64_so_6_SOURCES = $(SIMGPU_HIP_FILES)

simhip7dir = $(simgpudir)/hip7
simhip7_PROGRAMS = out/lib/hmem-hook/sim/hip7/libamdhip64.so.7
out_lib_hmem_hook_sim_hip7_libamdhip64_so_7_SHORTNAME = hip7
out_lib_hmem_hook_sim_hip7_libamdhip64_so_7_CPPFLAGS = $(AM_CPPFLAGS) -DSIM_HIP_MAJOR=7
out_lib_hmem_hook_sim_hip7_libamdhip64_so_7_LDFLAGS = $(SIMGPU_HIP_LINK)
out_lib_hmem_hook_sim_hip7_libamdhip64_so_7_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_hip7_libamdhip64_so_7_SOURCES = $(SIMGPU_HIP_FILES)

SIMGPU_ZE_FILES = \
	src/sim/gpu/ze/api.h src/sim/gpu/ze/driver.c src/sim/gpu/ze/ipc.c src/sim/gpu/ze/list.c \
	src/sim/gpu/ze/loader.h src/sim/gpu/ze/memory.c src/sim/gpu/ze/properties.c \
	src/sim/gpu/ze/queue.c

simzedir = $(simgpudir)/ze
simze_PROGRAMS = out/lib/hmem-hook/sim/ze/libze_loader.so.1
out_lib_hmem_hook_sim_ze_libze_loader_so_1_LDFLAGS = $(SIMGPU_RUNTIME_LINK)
out_lib_hmem_hook_sim_ze_libze_loader_so_1_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_ze_libze_loader_so_1_SOURCES = $(SIMGPU_ZE_FILES)

# The same as a driver, for the real loader to load.
EXTRA_DIST += src/sim/gpu/ze/tables.map
simzedriverdir = $(simgpudir)/ze-driver
simzedriver_PROGRAMS = out/lib/hmem-hook/sim/ze-driver/libze_simgpu.so.1
out_lib_hmem_hook_sim_ze_driver_libze_simgpu_so_1_LDFLAGS = $(SIMGPU_RUNTIME_LINK) \
	-Wl,--version-script=$(srcdir)/src/sim/gpu/ze/tables.map
out_lib_hmem_hook_sim_ze_driver_libze_simgpu_so_1_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_ze_driver_libze_simgpu_so_1_SOURCES = \
	$(SIMGPU_ZE_FILES) src/sim/gpu/ze/tables.c src/sim/gpu/ze/tables.h
