# What the plugin, the command and the simulated NIC share. It knows none of libfabric's objects.
noinst_LIBRARIES += src/libhmem.a
src_libhmem_a_SOURCES = \
	include/hmem/arena.h include/hmem/bounce.h include/hmem/cache.h \
	include/hmem/compat.h include/hmem/device.h include/hmem/host.h include/hmem/lock.h \
	include/hmem/log.h include/hmem/mpi_layer.h include/hmem/mr_ops.h include/hmem/regions.h \
	include/hmem/report.h include/hmem/settings.h include/hmem/stats.h include/hmem/symbols.h \
	include/hmem/thread.h include/hmem/util.h src/base/complain.c src/base/lock.c \
	src/base/log.c src/base/params.c src/base/report.c src/base/settings.c src/base/stats.c \
	src/base/symbols.c src/base/thread.c src/device/abi.h src/device/copy.c src/device/cuda.c \
	src/device/cpu_copy.c src/device/gdr_abi.h src/device/numa.c src/device/stream.c \
	src/device/cuda_abi.h src/device/device.c src/device/hip.c src/device/hip.h \
	src/device/hip_abi.h src/device/hsa.c src/device/query.c \
	src/device/host.c src/device/ipc.c src/device/loader.c src/device/runtime.h \
	src/device/ze.c src/device/ze_abi.h src/mem/arena.c src/mem/bounce.c src/mem/cache.c \
	src/mem/cache_internal.h src/mem/cache_tree.c src/mem/regions.c
