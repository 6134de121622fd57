# Shell tests of what users meet: fi_hmem, the preload library, settings and statistics.

check_PROGRAMS += test/cli/client
test_cli_client_LDADD = src/libclient.a src/libhmem.a $(FABRIC_LIBS)

check_PROGRAMS += \
	test/cli/client-module.so test/cli/loader test/cli/providers/libpicky-fi.so test/cli/queries \
	test/cli/saboteur.so
test_cli_client_module_so_SOURCES = test/cli/client.c
test_cli_client_module_so_CFLAGS = $(AM_CFLAGS) -fvisibility=default
test_cli_client_module_so_LDFLAGS = $(SHARED)
test_cli_client_module_so_LDADD = src/libclient.a src/libhmem.a $(FABRIC_LIBS)
test_cli_loader_LDADD =
test_cli_providers_libpicky_fi_so_SOURCES = test/cli/picky.c
test_cli_providers_libpicky_fi_so_LDFLAGS = $(SHARED)
test_cli_providers_libpicky_fi_so_LDADD = $(FABRIC_LIBS)
test_cli_queries_LDADD = $(FABRIC_LIBS)
test_cli_saboteur_so_SOURCES = test/cli/saboteur.c
test_cli_saboteur_so_LDFLAGS = $(SHARED)
test_cli_saboteur_so_LDADD =

CLI_TESTS = \
	test/cli/example.sh test/cli/info.sh test/cli/pingpong.sh test/cli/preload.sh \
	test/cli/run.sh test/cli/settings.sh test/cli/stats.sh test/cli/transfer.sh \
	test/cli/peer.sh test/cli/usage.sh test/cli/intel.sh test/cli/lnx.sh \
	test/cli/queries.sh test/cli/renamed.sh test/cli/scripts.sh test/cli/forecast.sh \
	test/cli/nodes.sh
TESTS += $(CLI_TESTS)
EXTRA_DIST += $(CLI_TESTS) test/cli/common.bash test/cli/forecast.bash

# This takes minutes and needs more than the build does, so `make check` leaves it out.
EXTRA_DIST += test/cli/install
