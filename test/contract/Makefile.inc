# These test libfabric's contract, feature by feature.
CONTRACT_TESTS = \
	test/contract/closing \
	test/contract/collectives \
	test/contract/completions \
	test/contract/counters \
	test/contract/differential \
	test/contract/endpoints \
	test/contract/errors \
	test/contract/extensions \
	test/contract/modes \
	test/contract/mr_modes \
	test/contract/receives \
	test/contract/selective \
	test/contract/stacking \
	test/contract/triggered \
	test/contract/waiting
check_PROGRAMS += $(CONTRACT_TESTS)
TESTS += $(CONTRACT_TESTS)
