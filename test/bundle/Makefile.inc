# The bundle for machines with no network, and what tests it on a machine with no GPU.

# What `scripts/check --real-gpu` and the bundle run, with those that tell the most first.
HARDWARE_TESTS = \
	test/sim/conformance test/gpu/kernels $(GPU_TESTS) $(INTEGRATION_TESTS) \
	test/staging/chunks $(PEER_TESTS)

check_PROGRAMS += test/bundle/mpi_job
test_bundle_mpi_job_LDADD = src/libclient.a src/libhmem.a

# scripts/bundle builds this, and packs the programs that it lists.
test/bundle/tests: $(HARDWARE_TESTS) test/bundle/mpi_job Makefile
	$(AM_V_GEN)printf '%s\n' $(HARDWARE_TESTS) >$@

CLEANFILES += test/bundle/tests
EXTRA_DIST += \
	test/bundle/bare test/bundle/digest.awk test/bundle/disguise.map test/bundle/mpi.bash \
	test/bundle/report.bash test/bundle/run test/bundle/try

# The simulators once more, disguised as real drivers.
DISGUISE_LINK = $(SIMGPU_LINK) -Wl,--version-script=$(srcdir)/test/bundle/disguise.map
DISGUISE_CORE = $(out_lib_hmem_hook_sim_libhmem_simgpu_so_OBJECTS)
DISGUISED = \
	test/bundle/cuda/libdisguised.so test/bundle/cuda/libcuda.so.1 \
	test/bundle/hip6/libamdhip64.so.6 test/bundle/ze/libze_loader.so.1
EXTRA_PROGRAMS = $(DISGUISED)
CLEANFILES += $(DISGUISED)

.PHONY: disguised
disguised: $(DISGUISED)

test_bundle_cuda_libdisguised_so_SOURCES =
test_bundle_cuda_libdisguised_so_LDFLAGS = $(DISGUISE_LINK)
test_bundle_cuda_libdisguised_so_LDADD = \
	$(DISGUISE_CORE) $(out_lib_hmem_hook_sim_cuda_libcuda_so_1_OBJECTS)
test_bundle_cuda_libdisguised_so_DEPENDENCIES = $(test_bundle_cuda_libdisguised_so_LDADD)

test_bundle_cuda_libcuda_so_1_SOURCES = test/bundle/launch.c
test_bundle_cuda_libcuda_so_1_LDFLAGS = $(SIMGPU_LINK) -Wl,--no-as-needed -Wl,-rpath,'$$ORIGIN'
test_bundle_cuda_libcuda_so_1_LDADD = test/bundle/cuda/libdisguised.so

test_bundle_hip6_libamdhip64_so_6_SOURCES =
test_bundle_hip6_libamdhip64_so_6_LDFLAGS = $(DISGUISE_LINK)
test_bundle_hip6_libamdhip64_so_6_LDADD = \
	$(DISGUISE_CORE) $(out_lib_hmem_hook_sim_hip6_libamdhip64_so_6_OBJECTS)
test_bundle_hip6_libamdhip64_so_6_DEPENDENCIES = $(test_bundle_hip6_libamdhip64_so_6_LDADD)

test_bundle_ze_libze_loader_so_1_SOURCES =
test_bundle_ze_libze_loader_so_1_LDFLAGS = $(DISGUISE_LINK)
test_bundle_ze_libze_loader_so_1_LDADD = \
	$(DISGUISE_CORE) $(out_lib_hmem_hook_sim_ze_libze_loader_so_1_OBJECTS)
test_bundle_ze_libze_loader_so_1_DEPENDENCIES = $(test_bundle_ze_libze_loader_so_1_LDADD)
