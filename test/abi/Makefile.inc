# These check what we declare of the vendors' libraries against the vendors' own headers.
ABI_TESTS = test/abi/abi_cuda test/abi/abi_gdr test/abi/abi_hip test/abi/abi_xpmem test/abi/abi_ze
check_PROGRAMS += $(ABI_TESTS)
TESTS += $(ABI_TESTS)

test_abi_abi_cuda_SOURCES = test/abi/abi_check.h test/abi/abi_cuda.c
test_abi_abi_cuda_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
test_abi_abi_cuda_LDADD = $(CMOCKA_LIBS)
test_abi_abi_gdr_LDADD = $(CMOCKA_LIBS)
test_abi_abi_hip_LDADD = $(CMOCKA_LIBS)
test_abi_abi_xpmem_LDADD = $(CMOCKA_LIBS)
test_abi_abi_ze_LDADD = $(CMOCKA_LIBS)
