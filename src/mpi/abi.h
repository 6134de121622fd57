/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The three ABIs that MPI libraries have: Open MPI's, MPICH's and the standard one of MPI 5. They
 * are declared here so that the layer builds with no MPI, and test/mpi/abi.c compares the constants
 * and handles of each with its real header.
 */
#ifndef HMEM_MPI_ABI_H
#define HMEM_MPI_ABI_H

#include <stdint.h>

/*
 * Every argument of an MPI call is an integer or a pointer, and so travels in one register or stack
 * slot. That lets one function serve all three ABIs. The upper half of an int is undefined.
 */
typedef uintptr_t mpi_word;

/* A handle is a pointer, or in MPICH an int whose upper half has been cleared. */
typedef uintptr_t mpi_handle;

_Static_assert(sizeof(mpi_word) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "the layer reads an int as the first half of a 64-bit word");

enum mpi_family {
	ABI_OPEN_MPI,
	ABI_MPICH,
	ABI_STANDARD
};

/* clang-format off */

/* Each row has our name, its meaning in mpi.h, and its value in each family. */
#define ABI_CONSTANTS(X) \
	X(handle_size, sizeof(MPI_Datatype), 8, 4, 8) \
	X(status_size, sizeof(MPI_Status), 24, 20, 32) \
	X(status_error, offsetof(MPI_Status, MPI_ERROR), 8, 16, 8) \
	X(status_ignore, MPI_STATUS_IGNORE, 0, 1, 0) \
	X(statuses_ignore, MPI_STATUSES_IGNORE, 0, 1, 0) \
	X(in_place, MPI_IN_PLACE, 1, -1, 1) \
	X(proc_null, MPI_PROC_NULL, -2, -1, -3) \
	X(root, MPI_ROOT, -4, -3, -4) \
	X(undefined, MPI_UNDEFINED, -32766, -32766, -32766) \
	X(err_buffer, MPI_ERR_BUFFER, 1, 1, 1) \
	X(err_count, MPI_ERR_COUNT, 2, 2, 2) \
	X(err_type, MPI_ERR_TYPE, 3, 3, 3) \
	X(err_other, MPI_ERR_OTHER, 16, 15, 16) \
	X(err_in_status, MPI_ERR_IN_STATUS, 18, 17, 19) \
	X(err_pending, MPI_ERR_PENDING, 19, 18, 18) \
	X(err_no_mem, MPI_ERR_NO_MEM, 39, 34, 39) \
	X(err_unsupported, MPI_ERR_UNSUPPORTED_OPERATION, 52, 44, 55) \
	X(win_base, MPI_WIN_BASE, 7, 0x66000001, 601) \
	X(win_model, MPI_WIN_MODEL, 11, 0x66000009, 605) \
	X(win_separate, MPI_WIN_SEPARATE, 1, 1, 322) \
	X(lock_exclusive, MPI_LOCK_EXCLUSIVE, 1, 234, 301) \
	X(cart, MPI_CART, 1, 2, 211) \
	X(graph, MPI_GRAPH, 2, 1, 212) \
	X(dist_graph, MPI_DIST_GRAPH, 3, 3, 213) \
	X(order_c, MPI_ORDER_C, 0, 56, 12) \
	X(distribute_block, MPI_DISTRIBUTE_BLOCK, 0, 121, 17) \
	X(distribute_none, MPI_DISTRIBUTE_NONE, 2, 123, 16) \
	X(distribute_default, MPI_DISTRIBUTE_DFLT_DARG, -1, -49767, 19) \
	X(named, MPI_COMBINER_NAMED, 0, 1, 101) \
	X(dup, MPI_COMBINER_DUP, 1, 2, 102) \
	X(contiguous, MPI_COMBINER_CONTIGUOUS, 2, 3, 103) \
	X(vector, MPI_COMBINER_VECTOR, 3, 4, 104) \
	X(hvector, MPI_COMBINER_HVECTOR, 5, 6, 105) \
	X(indexed, MPI_COMBINER_INDEXED, 6, 7, 106) \
	X(hindexed, MPI_COMBINER_HINDEXED, 8, 9, 107) \
	X(indexed_block, MPI_COMBINER_INDEXED_BLOCK, 9, 10, 108) \
	X(hindexed_block, MPI_COMBINER_HINDEXED_BLOCK, 18, 19, 109) \
	X(structure, MPI_COMBINER_STRUCT, 11, 12, 110) \
	X(subarray, MPI_COMBINER_SUBARRAY, 12, 13, 111) \
	X(darray, MPI_COMBINER_DARRAY, 13, 14, 112) \
	X(resized, MPI_COMBINER_RESIZED, 17, 18, 116)

/* Open MPI's handles are the addresses of its variables, so its column has their names. */
#define ABI_HANDLES(X) \
	X(comm_world, MPI_COMM_WORLD, ompi_mpi_comm_world, 0x44000000, 0x101) \
	X(comm_self, MPI_COMM_SELF, ompi_mpi_comm_self, 0x44000001, 0x102) \
	X(comm_null, MPI_COMM_NULL, ompi_mpi_comm_null, 0x04000000, 0x100) \
	X(request_null, MPI_REQUEST_NULL, ompi_request_null, 0x2c000000, 0x180) \
	X(info_null, MPI_INFO_NULL, ompi_mpi_info_null, 0x1c000000, 0x130) \
	X(datatype_null, MPI_DATATYPE_NULL, ompi_mpi_datatype_null, 0x0c000000, 0x200) \
	X(byte, MPI_BYTE, ompi_mpi_byte, 0x4c00010d, 0x247) \
	X(bor, MPI_BOR, ompi_mpi_op_bor, 0x58000008, 0x29) \
	X(replace, MPI_REPLACE, ompi_mpi_op_replace, 0x5800000d, 0x3c) \
	X(no_op, MPI_NO_OP, ompi_mpi_op_no_op, 0x5800000e, 0x3d)

/*
 * The functions that the layer calls for itself, by their PMPI names so that no tool sees them.
 * Each row has the name, whether every MPI must have it, and the parameters.
 */
#define ABI_FUNCTIONS(X) \
	X(Get_version, true, (int *version, int *subversion)) \
	X(Get_library_version, true, (char *text, int *len)) \
	X(Error_class, true, (int code, int *error_class)) \
	X(Comm_call_errhandler, true, (mpi_handle comm, int code)) \
	X(Win_call_errhandler, true, (mpi_handle win, int code)) \
	X(File_call_errhandler, false, (mpi_handle file, int code)) \
	X(Info_get, true, (mpi_handle info, const char *key, int len, char *value, int *found)) \
	X(Info_set, true, (mpi_handle info, const char *key, const char *value)) \
	X(Comm_rank, true, (mpi_handle comm, int *rank)) \
	X(Comm_size, true, (mpi_handle comm, int *size)) \
	X(Comm_remote_size, true, (mpi_handle comm, int *size)) \
	X(Comm_test_inter, true, (mpi_handle comm, int *inter)) \
	X(Topo_test, true, (mpi_handle comm, int *topology)) \
	X(Cartdim_get, true, (mpi_handle comm, int *dimensions)) \
	X(Cart_shift, true, (mpi_handle comm, int dimension, int step, int *source, int *dest)) \
	X(Graph_neighbors_count, true, (mpi_handle comm, int rank, int *count)) \
	X(Dist_graph_neighbors_count, true, (mpi_handle comm, int *in, int *out, int *weighted)) \
	X(Dist_graph_neighbors, true, (mpi_handle comm, int in, int *sources, int *in_weights, \
				       int out, int *dests, int *out_weights)) \
	X(Type_size_x, true, (mpi_handle type, int64_t *size)) \
	X(Type_get_extent_x, true, (mpi_handle type, int64_t *lower, int64_t *extent)) \
	X(Type_get_true_extent_x, true, (mpi_handle type, int64_t *lower, int64_t *extent)) \
	X(Type_get_envelope, true, (mpi_handle type, int *ints, int *addresses, int *types, \
				    int *combiner)) \
	X(Type_get_envelope_c, false, (mpi_handle type, int64_t *ints, int64_t *addresses, \
				       int64_t *counts, int64_t *types, int *combiner)) \
	X(Type_get_contents, true, (mpi_handle type, int max_ints, int max_addresses, \
				    int max_types, int *ints, int64_t *addresses, \
				    struct mpi_handles *types)) \
	X(Type_get_contents_c, false, (mpi_handle type, int64_t max_ints, int64_t max_addresses, \
				       int64_t max_counts, int64_t max_types, int *ints, \
				       int64_t *addresses, int64_t *counts, \
				       struct mpi_handles *types)) \
	X(Type_contiguous, true, (int count, mpi_handle old, mpi_handle *type)) \
	X(Type_create_struct, true, (int count, const int *lengths, const int64_t *offsets, \
				     const struct mpi_handles *types, mpi_handle *type)) \
	X(Type_create_resized, true, (mpi_handle old, int64_t lower, int64_t extent, \
				      mpi_handle *type)) \
	X(Type_commit, true, (mpi_handle *type)) \
	X(Type_free, true, (mpi_handle *type)) \
	X(Pack_external_size, true, (const char *datarep, int count, mpi_handle type, \
				     int64_t *size)) \
	X(Get_elements_x, true, (const struct mpi_status *status, mpi_handle type, int64_t *count)) \
	X(Test_cancelled, true, (const struct mpi_status *status, int *cancelled)) \
	X(Request_get_status, true, (mpi_handle request, int *done, struct mpi_status *status)) \
	X(Start, true, (mpi_handle *request)) \
	X(Request_free, true, (mpi_handle *request)) \
	X(Test, true, (mpi_handle *request, int *done, struct mpi_status *status)) \
	X(Allreduce, true, (const void *in, void *out, int count, mpi_handle type, mpi_handle op, \
			    mpi_handle comm)) \
	X(Allgather, true, (const void *in, int in_count, mpi_handle in_type, void *out, \
			    int out_count, mpi_handle out_type, mpi_handle comm)) \
	X(Reduce_local, true, (const void *in, void *inout, int count, mpi_handle type, \
			       mpi_handle op)) \
	X(Win_create, true, (void *base, int64_t size, int unit, mpi_handle info, mpi_handle comm, \
			     mpi_handle *win)) \
	X(Win_free, true, (mpi_handle *win)) \
	X(Win_lock, true, (int kind, int rank, int assertions, mpi_handle win)) \
	X(Win_unlock, true, (int rank, mpi_handle win)) \
	X(Win_flush, true, (int rank, mpi_handle win)) \
	X(Put, true, (const void *origin, int count, mpi_handle type, int rank, int64_t disp, \
		      int target_count, mpi_handle target_type, mpi_handle win)) \
	X(Get, true, (void *origin, int count, mpi_handle type, int rank, int64_t disp, \
		      int target_count, mpi_handle target_type, mpi_handle win))

/* clang-format on */

/* The first argument of MPICH's MPIX_GPU_query_support(). */
enum mpi_gpu_type {
	ABI_GPU_CUDA,
	ABI_GPU_ZE,
	ABI_GPU_HIP
};

/* No family's MPI_MAX_LIBRARY_VERSION_STRING is larger, and none's MPI_MAX_INFO_VAL is smaller. */
#define ABI_MAX_VERSION_LEN 8192
#define ABI_MAX_INFO_LEN 255

/* This has room for the status of any family. In an array they are `status_size` apart. */
struct mpi_status {
	int64_t words[4];
};

/* An array of handles, which are `handle_size` apart. */
struct mpi_handles;

#define ABI_DECLARE_CONSTANT(name, meaning, open_mpi, mpich, standard) int name;
#define ABI_DECLARE_HANDLE(name, meaning, open_mpi, mpich, standard) mpi_handle name;
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define ABI_DECLARE_FUNCTION(name, required, parameters) int(*name) parameters;

struct mpi_abi {
	enum mpi_family family;
	ABI_CONSTANTS(ABI_DECLARE_CONSTANT)
	ABI_HANDLES(ABI_DECLARE_HANDLE)
};

struct mpi_functions {
	ABI_FUNCTIONS(ABI_DECLARE_FUNCTION)
};

#endif
