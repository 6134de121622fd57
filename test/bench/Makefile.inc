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
	@echo && $(srcdir)/test/mpi/bench out
	@echo && $(srcdir)/test/mpi/compare out
