# The same-node copy engines, between two processes.
COPIER_TESTS = test/peer/copiers test/unit/abi_xpmem
check_PROGRAMS += $(COPIER_TESTS)
TESTS += $(COPIER_TESTS)

test_peer_copiers_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/hook
test_peer_copiers_LDADD = hook/libcopy.a src/libclient.a src/libhmem.a $(FABRIC_LIBS) $(CMOCKA_LIBS)
test_peer_copiers_SOURCES = \
	test/peer/copiers.c test/peer/copiers.h test/peer/copiers_cache.c \
	test/peer/copiers_device.c test/peer/copiers_host.c test/peer/copiers_owner.c

test_unit_abi_xpmem_LDADD = $(CMOCKA_LIBS)
