# The library that `fi_hmem run` preloads into a program.
preloaddir = $(pkglibdir)
preload_PROGRAMS = out/lib/hmem-hook/libhmem-preload.so
out_lib_hmem_hook_libhmem_preload_so_LDFLAGS = $(SHARED) \
	-Wl,--version-script=$(srcdir)/hook/preload/exports.map
out_lib_hmem_hook_libhmem_preload_so_LDADD =
out_lib_hmem_hook_libhmem_preload_so_DEPENDENCIES = hook/preload/exports.map
out_lib_hmem_hook_libhmem_preload_so_SOURCES = \
	hook/preload/getinfo.c hook/preload/handles.c hook/preload/handles.h \
	hook/preload/hook_list.h hook/preload/lookup.c hook/preload/lookup.h hook/preload/offers.c \
	hook/preload/offers.h hook/preload/plugin.h hook/preload/search_path.c \
	hook/preload/search_path.h hook/preload/variables.c hook/preload/variables.h
EXTRA_DIST += hook/preload/exports.map
