# The staged path as a program sees it: its order, its bounds, and peers that stall or die.
test_support_librig_a_SOURCES += test/staging/gate.h test/staging/job.c test/staging/job.h

STAGING_TESTS = \
	test/staging/bounds test/staging/chains test/staging/chunks test/staging/costs \
	test/staging/differential test/staging/loader test/staging/multi_recv \
	test/staging/receives test/staging/remote_faults test/staging/transmits

check_PROGRAMS += $(STAGING_TESTS) test/staging/long_rma test/staging/constructor.so
TESTS += $(STAGING_TESTS) test/staging/long_rma.sh
EXTRA_DIST += test/staging/long_rma.sh

# The library's constructor calls a function of the test that loads it.
test_staging_loader_LDFLAGS = -rdynamic
test_staging_constructor_so_SOURCES = test/staging/constructor.c test/staging/constructor.h
test_staging_constructor_so_LDFLAGS = $(SHARED)
test_staging_constructor_so_LDADD =
