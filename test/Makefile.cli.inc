# Shell tests of what users meet: fi_hmem, the preload library, settings and statistics.

check_PROGRAMS += test/cli/client
test_cli_client_LDADD = src/libclient.a src/libengine.a $(FABRIC_LIBS)

CLI_TESTS = \
	test/cli/example.sh test/cli/info.sh test/cli/pingpong.sh test/cli/preload.sh \
	test/cli/run.sh test/cli/settings.sh test/cli/stats.sh test/cli/transfer.sh \
	test/cli/peer.sh test/cli/usage.sh
TESTS += $(CLI_TESTS)
EXTRA_DIST += $(CLI_TESTS) test/cli/common.bash

# These take minutes and need more than the build does, so `make check` leaves them out.
EXTRA_DIST += \
	test/cli/install test/mpi/device.c test/mpi/gpu.h test/mpi/host.c test/mpi/jobs.h \
	test/mpi/run test/mpi/window.c
