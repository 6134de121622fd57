# Each program calls one module directly, with fakes in place of the provider.
UNIT_TESTS = \
	test/unit/bounce test/unit/cache test/unit/cntr_adjust test/unit/comp_queue \
	test/unit/copies test/unit/mappings test/unit/numa test/unit/pipeline test/unit/settings
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)

test_unit_cntr_adjust_LDADD = hook/libxfer.a $(LDADD)
test_unit_comp_queue_LDADD = hook/libxfer.a $(LDADD)
test_unit_pipeline_LDADD = hook/libxfer.a $(LDADD)
