# The settings that all tests share. Each folder has a Makefile.inc of its own.
TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = \
	export HMEM_TEST_PREFIX='$(abs_builddir)/out' HMEM_TEST_SRCDIR='$(abs_srcdir)' \
	FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo FI_UDP_IFACE=lo FI_NET_IFACE=lo IPATH_NO_BACKTRACE=1; \
	test -n "$$HMEM_TEST_REAL_GPU" || \
		unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES; \
	test -z "$$HMEM_TEST_LIBRARY_PATH" || \
	export LD_LIBRARY_PATH="$$HMEM_TEST_LIBRARY_PATH$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}";

include test/bench/Makefile.inc
include test/cli/Makefile.inc
include test/fuzz/Makefile.inc
include test/mpi/Makefile.inc

if HAVE_CMOCKA
# A test that is one file needs only to be listed; it gets these.
AM_CPPFLAGS += -I$(srcdir)/test/support -I$(srcdir)/hook $(CMOCKA_CFLAGS)
LDADD = test/support/librig.a src/libclient.a src/libhmem.a $(FABRIC_LIBS) $(CMOCKA_LIBS)

include test/support/Makefile.inc
include test/unit/Makefile.inc
include test/abi/Makefile.inc
include test/sim/Makefile.inc
include test/integration/Makefile.inc
include test/contract/Makefile.inc
include test/invisible/Makefile.inc
include test/profiles/Makefile.inc
include test/gpu/Makefile.inc
include test/staging/Makefile.inc
include test/peer/Makefile.inc
include test/robust/Makefile.inc
include test/verbs/Makefile.inc
include test/providers/Makefile.inc
include test/bundle/Makefile.inc
endif
