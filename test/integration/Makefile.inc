# These take each call, each message size and registration through the built plugin.
INTEGRATION_TESTS = test/integration/calls test/integration/registration test/integration/transfers
check_PROGRAMS += $(INTEGRATION_TESTS)
TESTS += $(INTEGRATION_TESTS)
