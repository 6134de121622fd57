# These test hooks that cooperate, and the same-node copy engines.
PEER_TESTS = \
	test/peer/copiers test/peer/crowd test/peer/host_only test/peer/names test/peer/processes \
	test/peer/rendezvous test/peer/served test/peer/strangers test/peer/thread
check_PROGRAMS += $(PEER_TESTS)
TESTS += $(PEER_TESTS)
EXTRA_DIST += test/peer/peers.h

test_peer_strangers_SOURCES = test/peer/strangers.c hook/peer/wire.c

test_peer_copiers_LDADD = hook/libcopy.a src/libclient.a src/libhmem.a $(FABRIC_LIBS) $(CMOCKA_LIBS)
test_peer_copiers_SOURCES = \
	test/peer/copiers.c test/peer/copiers.h test/peer/copiers_cache.c \
	test/peer/copiers_device.c test/peer/copiers_host.c test/peer/copiers_owner.c
