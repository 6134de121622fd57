TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = \
	export HMEM_TEST_PREFIX='$(abs_builddir)/out' HMEM_TEST_SRCDIR='$(abs_srcdir)' \
	FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo FI_UDP_IFACE=lo FI_NET_IFACE=lo IPATH_NO_BACKTRACE=1; \
	test -z "$$HMEM_TEST_LIBRARY_PATH" || export LD_LIBRARY_PATH="$$HMEM_TEST_LIBRARY_PATH";

# The benchmarks are built with the tests, so that they cannot rot, and run by `make bench`.
BENCHMARKS = test/bench/overhead test/bench/staging test/bench/peers
BENCH_COMMON = test/bench/bench.h test/bench/common.c test/bench/null.h
check_PROGRAMS += $(BENCHMARKS) out/bench/libnull-fi.so
test_bench_overhead_SOURCES = test/bench/overhead.c $(BENCH_COMMON)
test_bench_overhead_LDADD = src/libclient.a src/libhmem.a $(FABRIC_LIBS)
test_bench_staging_SOURCES = test/bench/staging.c $(BENCH_COMMON)
test_bench_staging_LDADD = $(test_bench_overhead_LDADD)
test_bench_peers_SOURCES = test/bench/pair.c test/bench/pair.h test/bench/peers.c $(BENCH_COMMON)
test_bench_peers_LDADD = src/liblink.a $(test_bench_overhead_LDADD)
out_bench_libnull_fi_so_SOURCES = test/bench/null.c
out_bench_libnull_fi_so_LDFLAGS = $(SHARED)
out_bench_libnull_fi_so_LDADD = $(FABRIC_LIBS)

.PHONY: bench
bench: all $(BENCHMARKS) out/bench/libnull-fi.so
	@$(AM_TESTS_ENVIRONMENT) for program in $(BENCHMARKS); do echo; $$program || exit; done

EXTRA_DIST += test/fuzz/settings.c test/fuzz/wire.c test/support/leaks.supp test/support/races.supp

include test/Makefile.cli.inc

if HAVE_CMOCKA
# A test that is one file needs only to be listed; it gets these.
AM_CPPFLAGS += -I$(srcdir)/test/support -I$(srcdir)/hook $(CMOCKA_CFLAGS)
LDADD = test/librig.a src/libclient.a src/libhmem.a $(FABRIC_LIBS) $(CMOCKA_LIBS)

check_LIBRARIES += test/librig.a
test_librig_a_SOURCES = \
	test/support/calls.c test/support/calls.h test/support/rig.h test/support/rig_buffers.c \
	test/support/rig_internal.h test/support/rig_main.c test/support/rig_nodes.c \
	test/support/rig_targets.c

BASIC_TESTS = \
	test/integration/calls test/integration/transfers test/integration/registration \
	test/integration/chunks test/unit/cache test/unit/settings
check_PROGRAMS += $(BASIC_TESTS)
TESTS += $(BASIC_TESTS)

include test/Makefile.gpu.inc
include test/Makefile.nic.inc
include test/invisible/Makefile.inc
include test/profiles/Makefile.inc
include test/Makefile.copy.inc
include test/Makefile.contract.inc
include test/Makefile.peer.inc
include test/Makefile.robust.inc
include test/staging/Makefile.inc
include test/verbs/Makefile.inc
include test/providers/Makefile.inc
endif
