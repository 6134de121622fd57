INVISIBLE_LOG = test/invisible/recording.c test/invisible/recording.h

check_PROGRAMS += test/invisible/differences out/invisible/librecorder-fi.so
TESTS += test/invisible/differences
test_invisible_differences_SOURCES = \
	test/invisible/compare.c test/invisible/compare.h test/invisible/differences.c \
	test/invisible/program.c test/invisible/program.h test/invisible/program_endpoints.c \
	test/invisible/program_queues.c test/invisible/program_transfers.c $(INVISIBLE_LOG)

out_invisible_librecorder_fi_so_LDFLAGS = $(SHARED)
out_invisible_librecorder_fi_so_LDADD = $(FABRIC_LIBS)
out_invisible_librecorder_fi_so_SOURCES = \
	test/invisible/recorder.c test/invisible/recorder.h test/invisible/recorder_collectives.c \
	test/invisible/recorder_endpoints.c test/invisible/recorder_objects.c \
	test/invisible/recorder_queues.c test/invisible/recorder_tables.c \
	test/invisible/recorder_transfers.c $(INVISIBLE_LOG)
