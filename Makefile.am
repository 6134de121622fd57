# Everything is built into out/, which is laid out like an install prefix and works as one.
# Shared libraries are linked as programs: they are for Linux only, and libtool would add nothing.

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir)/include $(FABRIC_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden -fno-strict-aliasing $(WARNINGS)

ARFLAGS = cr

# libfabric unloads plugins at exit, while other threads may still be inside them.
SHARED = -shared -Wl,-z,nodelete -Wl,--as-needed

noinst_LIBRARIES =
noinst_PROGRAMS =
check_PROGRAMS =
check_LIBRARIES =
TESTS =
CLEANFILES =
EXTRA_DIST = docs scripts .clang-format

include_rdmadir = $(includedir)/rdma
include_rdma_HEADERS = include/rdma/fi_ext_hook_hmem.h

noinst_LIBRARIES += src/libengine.a
src_libengine_a_SOURCES = \
	include/hmem/bounce.h include/hmem/cache.h include/hmem/compat.h include/hmem/device.h \
	include/hmem/engine.h include/hmem/host.h include/hmem/lock.h include/hmem/log.h \
	include/hmem/op.h include/hmem/records.h include/hmem/regions.h include/hmem/mr_ops.h \
	include/hmem/settings.h include/hmem/stats.h include/hmem/symbols.h \
	include/hmem/tracker.h include/hmem/util.h \
	src/base/lock.c src/base/log.c src/base/settings.c src/base/stats.c src/base/symbols.c \
	src/device/abi.h src/device/copy.c src/device/cuda.c src/device/cuda_abi.h \
	src/device/device.c src/device/hip.c src/device/hip_abi.h src/device/host.c \
	src/device/ipc.c src/device/loader.c src/device/runtime.h src/device/ze.c \
	src/device/ze_abi.h \
	src/mem/bounce.c src/mem/cache.c src/mem/cache_internal.h src/mem/cache_tree.c \
	src/mem/regions.c \
	src/op/complete.c src/op/engine.c src/op/op_internal.h src/op/prepare.c src/op/records.c \
	src/op/stage.c src/op/tracker.c

plugindir = $(libdir)/libfabric
plugin_PROGRAMS = out/lib/libfabric/libhook_hmem-fi.so
out_lib_libfabric_libhook_hmem_fi_so_SHORTNAME = plugin
out_lib_libfabric_libhook_hmem_fi_so_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/hook
out_lib_libfabric_libhook_hmem_fi_so_LDFLAGS = $(SHARED)
out_lib_libfabric_libhook_hmem_fi_so_LDADD = hook/libcopy.a src/libengine.a
out_lib_libfabric_libhook_hmem_fi_so_SOURCES = \
	hook/binding.c hook/binding.h hook/domain.c hook/domain.h hook/endpoint.c hook/endpoint.h \
	hook/extension.c hook/extension.h hook/fabric.c hook/fabric.h hook/library.c \
	hook/library.h hook/nesting.c hook/nesting.h hook/provider.c hook/registrar.c \
	hook/registrar.h hook/report.c hook/report.h \
	hook/ifaces.c hook/ifaces.h hook/inner_info.c hook/inner_info.h hook/local_peers.c \
	hook/local_peers.h hook/negotiate.c hook/negotiate.h hook/quirks.c hook/quirks.h \
	hook/data/atomic.c hook/data/chunks.c hook/data/chunks.h \
	hook/data/cntr.c hook/data/cntr.h hook/data/collective.c \
	hook/data/cq.c hook/data/cq.h hook/data/cq_gate.c hook/data/cq_gate.h \
	hook/data/deferred.c hook/data/deferred.h hook/data/held.c hook/data/held.h \
	hook/data/msg.c hook/data/post.c hook/data/post.h hook/data/rma.c hook/data/tables.h \
	hook/data/tagged.c \
	hook/object/av.c hook/object/av.h hook/object/cm.c hook/object/cm.h hook/object/eq.c \
	hook/object/eq.h hook/object/mr.c hook/object/mr.h hook/object/object.c \
	hook/object/mr_route.c hook/object/mr_route.h hook/object/vendor_ops.c \
	hook/object/vendor_ops.h \
	hook/object/object.h hook/object/sets.c hook/object/sets.h

include hook/peer/Makefile.inc
include src/client/Makefile.inc
include src/sim/gpu/Makefile.inc
include src/sim/nic/Makefile.inc
include src/sim/xpmem/Makefile.inc
include src/cli/Makefile.inc
include test/Makefile.inc
