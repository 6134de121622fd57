# These test how the hook lives with the GPU runtimes and their kinds of memory.
GPU_TESTS = \
	test/gpu/allocators test/gpu/dmabuf test/gpu/guest test/gpu/lifetime test/gpu/loading \
	test/gpu/modes test/gpu/ordering test/gpu/pointers test/gpu/room test/gpu/staleness
GPU_TESTS += test/gpu/cpu_copy test/gpu/contexts test/gpu/hip test/gpu/level_zero test/gpu/libraries
check_PROGRAMS += $(GPU_TESTS)
TESTS += $(GPU_TESTS)

# The ordering test with a slow kernel, and a check of that kernel's PTX.
check_PROGRAMS += test/gpu/kernels
TESTS += test/gpu/kernels test/gpu/spin.sh
EXTRA_DIST += test/gpu/spin.ptx test/gpu/spin.sh
