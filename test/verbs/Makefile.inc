# These need an RDMA device, so `make check` only builds them. scripts/check --verbs runs them.
check_PROGRAMS += test/verbs/habits test/verbs/pinning test/verbs/startup

check_PROGRAMS += out/verbs/libpeermem.so
out_verbs_libpeermem_so_SOURCES = test/verbs/peermem.c
out_verbs_libpeermem_so_LDFLAGS = $(SHARED) -Wl,-rpath,'$$ORIGIN/../lib/hmem-hook/sim'
out_verbs_libpeermem_so_LDADD = $(SIMGPU_LIB)

EXTRA_DIST += \
	test/verbs/guest test/verbs/guest-init test/verbs/guest-main test/verbs/run test/verbs/suite \
	test/verbs/verbs.h
