TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = \
	export HMEM_TEST_PREFIX='$(abs_builddir)/out' HMEM_TEST_SRCDIR='$(abs_srcdir)' \
	FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo FI_UDP_IFACE=lo FI_NET_IFACE=lo IPATH_NO_BACKTRACE=1;

include test/Makefile.cli.inc

if HAVE_CMOCKA
# A test that is one file needs only to be listed; it gets these.
AM_CPPFLAGS += -I$(srcdir)/test/support $(CMOCKA_CFLAGS)
LDADD = test/librig.a src/libclient.a src/libengine.a $(FABRIC_LIBS) $(CMOCKA_LIBS)

check_LIBRARIES += test/librig.a
test_librig_a_SOURCES = \
	test/support/calls.c test/support/calls.h test/support/rig.h test/support/rig_buffers.c \
	test/support/rig_internal.h test/support/rig_main.c test/support/rig_nodes.c

BASIC_TESTS = test/integration/calls test/integration/transfers test/integration/registration
check_PROGRAMS += $(BASIC_TESTS)
TESTS += $(BASIC_TESTS)

include test/Makefile.gpu.inc
include test/Makefile.nic.inc
include test/Makefile.contract.inc
include test/Makefile.robust.inc
endif
