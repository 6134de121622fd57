# These test how the hook lives with the GPU runtimes and their kinds of memory.
GPU_TESTS = \
	test/gpu/allocators test/gpu/dmabuf test/gpu/guest test/gpu/lifetime test/gpu/loading \
	test/gpu/modes test/gpu/ordering test/gpu/pointers test/gpu/room test/gpu/staleness
GPU_TESTS += test/gpu/contexts test/gpu/hip test/gpu/level_zero test/gpu/libraries
check_PROGRAMS += $(GPU_TESTS)
TESTS += $(GPU_TESTS)
