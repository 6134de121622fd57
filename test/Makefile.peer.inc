PEER_TESTS = test/peer/rendezvous test/peer/served
check_PROGRAMS += $(PEER_TESTS)
TESTS += $(PEER_TESTS)
EXTRA_DIST += test/peer/peers.h
