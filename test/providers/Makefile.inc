# The tests on efa, psm3 and lnx need test beds, so `make check` only builds them, for `run`.
EXTRA_DIST += test/providers/mpi_self.c test/providers/run

test_support_librig_a_SOURCES += test/providers/bed.c test/providers/bed.h
check_PROGRAMS += \
	test/providers/dmabuf test/providers/handles test/providers/host_jobs \
	test/providers/routes test/providers/sources

if HAVE_EFADV
check_PROGRAMS += test/providers/libstandin.so
endif
test_providers_libstandin_so_LDFLAGS = $(SHARED)
test_providers_libstandin_so_LDADD =
test_providers_libstandin_so_SOURCES = \
	test/providers/standin/cq.c test/providers/standin/device.c \
	test/providers/standin/internal.h test/providers/standin/memory.c \
	test/providers/standin/qp.c test/providers/standin/queries.c \
	test/providers/standin/requests.c test/providers/standin/standin.h \
	test/providers/standin/wire.c
