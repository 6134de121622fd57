noinst_LIBRARIES += hook/libcopy.a
hook_libcopy_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/hook
hook_libcopy_a_SOURCES = \
	hook/peer/copy/cma.c hook/peer/copy/copier.c hook/peer/copy/copier.h \
	hook/peer/copy/engine.h hook/peer/copy/guard.c hook/peer/copy/guard.h \
	hook/peer/copy/imports.c hook/peer/copy/imports.h hook/peer/copy/ipc.c \
	hook/peer/copy/process.c hook/peer/copy/process.h hook/peer/copy/xpmem.c \
	hook/peer/copy/xpmem_abi.h
