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

include src/Makefile.inc
include hook/Makefile.inc
include hook/preload/Makefile.inc
include src/mpi/Makefile.inc
include src/client/Makefile.inc
include src/sim/gpu/Makefile.inc
include src/sim/nic/Makefile.inc
include src/sim/xpmem/Makefile.inc
include src/cli/Makefile.inc
include src/example/Makefile.inc
include test/Makefile.inc
