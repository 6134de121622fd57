# The rig, and the helpers that tests in several folders use.
check_LIBRARIES += test/support/librig.a
test_support_librig_a_SOURCES = \
	test/support/allocator.c test/support/allocator.h test/support/calls.c \
	test/support/calls.h test/support/contract.h test/support/rig.h \
	test/support/rig_buffers.c test/support/rig_internal.h test/support/rig_main.c \
	test/support/rig_nodes.c test/support/rig_runtimes.c test/support/rig_targets.c \
	test/support/scene.c test/support/scene.h

EXTRA_DIST += test/support/leaks.supp test/support/races.supp
