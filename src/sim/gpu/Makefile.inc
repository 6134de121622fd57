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
	src/sim/gpu/core/index.c src/sim/gpu/core/ipc.c src/sim/gpu/core/object.c \
	src/sim/gpu/core/pin.c src/sim/gpu/core/pool.c src/sim/gpu/core/space.c \
	src/sim/gpu/core/space.h src/sim/gpu/core/state.c src/sim/gpu/core/vmm.c

simcudadir = $(simgpudir)/cuda
simcuda_PROGRAMS = out/lib/hmem-hook/sim/cuda/libcuda.so.1 out/lib/hmem-hook/sim/cuda/libcudart.so
out_lib_hmem_hook_sim_cuda_libcuda_so_1_LDFLAGS = $(SIMGPU_RUNTIME_LINK)
out_lib_hmem_hook_sim_cuda_libcuda_so_1_LDADD = $(SIMGPU_LIB)
out_lib_hmem_hook_sim_cuda_libcuda_so_1_SOURCES = \
	src/sim/gpu/cuda/context.c src/sim/gpu/cuda/device.c src/sim/gpu/cuda/driver.h \
	src/sim/gpu/cuda/legacy.c src/sim/gpu/cuda/memory.c src/sim/gpu/cuda/pointer.c \
	src/sim/gpu/cuda/share.c src/sim/gpu/cuda/stream.c
out_lib_hmem_hook_sim_cuda_libcudart_so_LDFLAGS = $(SIMGPU_RUNTIME_LINK) -Wl,-rpath,'$$ORIGIN'
out_lib_hmem_hook_sim_cuda_libcudart_so_LDADD = out/lib/hmem-hook/sim/cuda/libcuda.so.1
out_lib_hmem_hook_sim_cuda_libcudart_so_SOURCES = src/sim/gpu/cuda/runtime.c
