# The layers beneath the entry points are a library, so that unit tests can link to them.
noinst_LIBRARIES += hook/libxfer.a
hook_libxfer_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/hook
hook_libxfer_a_SOURCES = \
	hook/inner/fabric.c hook/inner/fabric.h hook/inner/ifaces.c hook/inner/ifaces.h \
	hook/inner/info.c hook/inner/info.h hook/inner/library.c hook/inner/library.h \
	hook/inner/local_peers.c hook/inner/local_peers.h hook/inner/negotiate.c \
	hook/inner/negotiate.h hook/inner/nesting.c hook/inner/nesting.h hook/inner/quirks.c \
	hook/inner/quirks.h hook/inner/vendor_ops.c hook/inner/vendor_ops.h hook/inner/wrapper.c \
	hook/inner/wrapper.h hook/xfer/chain.c hook/xfer/chain.h \
	hook/xfer/chunks.c hook/xfer/chunks.h hook/xfer/cntr.h \
	hook/xfer/cntr_adjust.c hook/xfer/cntr_adjust.h hook/xfer/comp_queue.c \
	hook/xfer/comp_queue.h hook/xfer/cq.c hook/xfer/cq.h hook/xfer/domain.c hook/xfer/domain.h \
	hook/xfer/ep.c hook/xfer/ep.h hook/xfer/mr_ctx.c hook/xfer/mr_ctx.h hook/xfer/op.c \
	hook/xfer/op.h hook/xfer/op_pool.c hook/xfer/op_pool.h hook/xfer/peer_ops.h \
	hook/xfer/post.c hook/xfer/post.h hook/xfer/route.c hook/xfer/route.h hook/xfer/stage.c \
	hook/xfer/stage.h hook/xfer/tx_queue.c hook/xfer/tx_queue.h hook/xfer/xfer.h

# Symbols are bound at load time, as the lazy resolver needs kilobytes of the caller's stack.
plugindir = $(libdir)/libfabric
plugin_PROGRAMS = out/lib/libfabric/libhook_hmem-fi.so
out_lib_libfabric_libhook_hmem_fi_so_SHORTNAME = plugin
out_lib_libfabric_libhook_hmem_fi_so_CPPFLAGS = $(hook_libxfer_a_CPPFLAGS)
out_lib_libfabric_libhook_hmem_fi_so_LDFLAGS = $(SHARED) -Wl,-z,now
out_lib_libfabric_libhook_hmem_fi_so_LDADD = hook/libcopy.a hook/libxfer.a src/libhmem.a
out_lib_libfabric_libhook_hmem_fi_so_SOURCES = \
	hook/provider.c \
	hook/data/atomic.c hook/data/collective.c hook/data/msg.c \
	hook/data/rma.c hook/data/scan.c hook/data/scan.h hook/data/tables.h hook/data/tagged.c \
	hook/object/av.c hook/object/av.h \
	hook/object/binding.c hook/object/binding.h hook/object/cm.c hook/object/cm.h \
	hook/object/cntr.c hook/object/cntr.h hook/object/cq.c hook/object/cq.h \
	hook/object/deferred.c hook/object/deferred.h hook/object/domain.c hook/object/domain.h \
	hook/object/endpoint.c hook/object/endpoint.h hook/object/eq.c hook/object/eq.h \
	hook/object/extension.c hook/object/extension.h hook/object/fabric.c hook/object/fabric.h \
	hook/object/mr.c hook/object/mr.h hook/object/mr_route.c hook/object/mr_route.h \
	hook/object/report.c hook/object/report.h hook/object/sets.c hook/object/sets.h

include hook/peer/Makefile.inc
