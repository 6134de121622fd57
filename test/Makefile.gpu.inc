# What we declare of the GPU runtimes, against their headers; what we believe, against themselves.
RUNTIME_TESTS = test/unit/abi_cuda test/unit/abi_hip test/unit/abi_ze test/integration/conformance
check_PROGRAMS += $(RUNTIME_TESTS)
TESTS += $(RUNTIME_TESTS)

test_unit_abi_cuda_SOURCES = test/unit/abi_check.h test/unit/abi_cuda.c
test_unit_abi_cuda_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
test_unit_abi_cuda_LDADD = $(CMOCKA_LIBS)
test_unit_abi_hip_LDADD = $(CMOCKA_LIBS)
test_unit_abi_ze_LDADD = $(CMOCKA_LIBS)

test_integration_conformance_LDADD = src/libclient.a src/libhmem.a $(CMOCKA_LIBS)
test_integration_conformance_SOURCES = \
	test/integration/conformance.c test/integration/conformance.h \
	test/integration/conformance_cuda.c test/integration/conformance_hip.c \
	test/integration/conformance_ipc.c test/integration/conformance_ze.c
