# These test the simulators themselves. The conformance test also runs on a real driver.
SIM_TESTS = test/sim/conformance test/sim/simnic
check_PROGRAMS += $(SIM_TESTS)
TESTS += $(SIM_TESTS)

test_sim_conformance_LDADD = src/libclient.a src/libhmem.a $(CMOCKA_LIBS)
test_sim_conformance_SOURCES = \
	test/sim/conformance.c test/sim/conformance.h test/sim/conformance_cuda.c \
	test/sim/conformance_hip.c test/sim/conformance_ipc.c test/sim/conformance_mapping.c \
	test/sim/conformance_ze.c

test_sim_simnic_LDADD = src/libclient.a src/libhmem.a $(FABRIC_LIBS) $(CMOCKA_LIBS)

# These build ordinary programs with the vendors' own headers and libraries, and run them simulated.
SIM_PROGRAM_TESTS = \
	test/sim/programs/clients.sh test/sim/programs/cuda.sh test/sim/programs/hip.sh \
	test/sim/programs/ze.sh
TESTS += $(SIM_PROGRAM_TESTS)
EXTRA_DIST += $(SIM_PROGRAM_TESTS) test/sim/programs/common.bash test/sim/programs/runtime.cu \
	test/sim/programs/level_zero.c test/sim/programs/mpi_self.c

# This runs the Level Zero tests again, with the simulator as a driver behind the real loader.
TESTS += test/sim/ze_loader.sh
EXTRA_DIST += test/sim/ze_loader.sh
