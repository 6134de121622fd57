# These test the hook under faults, threads, load and teardown.
ROBUST_TESTS = \
	test/robust/exposure test/robust/faults test/robust/load test/robust/overlap \
	test/robust/teardown test/robust/threads
check_PROGRAMS += $(ROBUST_TESTS)
TESTS += $(ROBUST_TESTS)
