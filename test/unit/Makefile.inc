# Each program calls one module directly, with fakes in place of the provider.
UNIT_TESTS = test/unit/cache test/unit/settings
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)
