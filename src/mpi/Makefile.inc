# The MPI layer, which `fi_hmem run` preloads. It links to neither MPI nor libfabric.
preload_PROGRAMS += out/lib/hmem-hook/libhmem-mpi.so
out_lib_hmem_hook_libhmem_mpi_so_LDFLAGS = $(SHARED) -Wl,--no-undefined
out_lib_hmem_hook_libhmem_mpi_so_LDADD = src/libhmem.a
out_lib_hmem_hook_libhmem_mpi_so_SOURCES = \
	src/mpi/abi.h src/mpi/buffer.c src/mpi/buffer.h src/mpi/call.c src/mpi/call.h \
	src/mpi/calls.def src/mpi/collective.c src/mpi/complete.c src/mpi/copier.c \
	src/mpi/copier.h src/mpi/datatype.c src/mpi/datatype.h src/mpi/decode.c src/mpi/decode.h \
	src/mpi/dispatch.c src/mpi/dispatch.h src/mpi/each.h src/mpi/entry.c src/mpi/exposed.c \
	src/mpi/exposed.h src/mpi/handlers.h src/mpi/library.c src/mpi/library.h src/mpi/op.c \
	src/mpi/op.h src/mpi/pool.c src/mpi/pool.h src/mpi/post.c src/mpi/post.h src/mpi/query.c \
	src/mpi/query.h src/mpi/request.c src/mpi/request.h src/mpi/route.c src/mpi/route.h \
	src/mpi/shadow.c src/mpi/shadow.h src/mpi/stats.c src/mpi/stats.h src/mpi/table.c \
	src/mpi/table.h src/mpi/transfer.c src/mpi/typemap.c src/mpi/typemap.h src/mpi/window.c
