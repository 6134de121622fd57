PEER_TESTS = test/peer/processes test/peer/rendezvous test/peer/served test/peer/strangers
check_PROGRAMS += $(PEER_TESTS)
TESTS += $(PEER_TESTS)
EXTRA_DIST += test/peer/peers.h

test_peer_strangers_SOURCES = test/peer/strangers.c hook/peer/card.c hook/peer/wire.c
