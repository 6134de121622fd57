noinst_LIBRARIES += hook/libcopy.a
hook_libcopy_a_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/hook
hook_libcopy_a_SOURCES = hook/peer/copy/copier.h
