test_librig_a_SOURCES += \
	test/gpu/scene.c test/gpu/scene.h test/robust/allocator.c test/robust/allocator.h

GPU_TESTS = \
	test/gpu/allocators test/gpu/dmabuf test/gpu/guest test/gpu/lifetime test/gpu/loading \
	test/gpu/modes test/gpu/ordering test/gpu/pointers test/gpu/room test/gpu/staleness
ROBUST_TESTS = \
	test/robust/exposure test/robust/faults test/robust/load test/robust/overlap \
	test/robust/teardown test/robust/threads

check_PROGRAMS += $(GPU_TESTS) $(ROBUST_TESTS)
TESTS += $(GPU_TESTS) $(ROBUST_TESTS)
