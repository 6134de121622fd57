/* SPDX-License-Identifier: BSD-2-Clause */
/* Layouts that catch a layer which copies more, or less, than a datatype's own bytes. */
#include "cases.h"

enum {
	SIDE = 10,
	FACES = 6,
	PIECES = 4,
	PIECE = 5,
	FAR = 1 << 24
};

static bool persistent;

/* A face of a cube, either in its ghost layer or just inside that. */
static MPI_Datatype face(int number, int depth)
{
	const any_count sizes[] = { SIDE, SIDE, SIDE };
	any_count subsizes[] = { SIDE - 2, SIDE - 2, SIDE - 2 };
	any_count starts[] = { 1, 1, 1 };
	MPI_Datatype type;

	subsizes[number / 2] = 1;
	starts[number / 2] = number % 2 ? SIDE - 1 - depth : depth;
	MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
	return committed(type);
}

/* Six pending receives interleave in one array, whose middle the program changes meanwhile. */
static void exchanging_halos(void)
{
	double *cube = buffer(sizeof(double) * SIDE * SIDE * SIDE);
	const double computed = rank + 0.5;
	MPI_Request requests[2 * FACES];

	for (int i = 0; i < FACES; i++) {
		MPI_Datatype ghost = face(i, 0);
		MPI_Datatype inner = face(i ^ 1, 1);

		(persistent ? MPI_Recv_init : MPI_Irecv)(cube, 1, ghost, i % 2 ? next : previous, i,
							 WORLD, &requests[i]);
		(persistent ? MPI_Send_init : MPI_Isend)(cube, 1, inner, i % 2 ? previous : next, i,
							 WORLD, &requests[FACES + i]);
		MPI_Type_free(&ghost);
		MPI_Type_free(&inner);
	}
	if (persistent)
		MPI_Startall(2 * FACES, requests);
	store(&cube[(SIDE * SIDE + SIDE + 1) * SIDE / 2], &computed, sizeof(computed));
	for (int i = 2 * FACES - 1; i >= 0; i--) {
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
		if (persistent)
			MPI_Request_free(&requests[i]);
	}
}

/* The second reduction's values lie in the gaps of the first's. */
static void interleaving_reductions(void)
{
	const struct shape *shape = &shapes[GAPS];
	const size_t shift = 3 * sizeof(unsigned);
	char *out = buffer(span(shape) + shift);
	char *in = buffer(span(shape) + shift);
	MPI_Request requests[2];

	for (int i = 0; i < 2; i++)
		MPI_Iallreduce(out + i * shift, in + i * shift, 1, shape->type, shape->op, WORLD,
			       &requests[i]);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The blocks of a collective are columns, so each lies in the gaps of the others. */
static void transposing(void)
{
	const size_t len = sizeof(double) * SIDE * RANKS;
	void *out = buffer(len);
	MPI_Datatype strided;
	MPI_Datatype column;

	MPI_Type_vector(SIDE, 1, RANKS, MPI_DOUBLE, &strided);
	MPI_Type_create_resized(strided, 0, sizeof(double), &column);
	MPI_Type_commit(&column);
	MPI_Alltoall(out, SIDE, MPI_DOUBLE, buffer(len), 1, column, WORLD);
	MPI_Scatter(out, 1, column, buffer(len), SIDE, MPI_DOUBLE, 0, WORLD);
	MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer(len), 1, column, WORLD);
	MPI_Type_free(&column);
	MPI_Type_free(&strided);
}

/*
 * Its pieces are separate allocations, which in a mix alternate between host and device. The layer
 * does not look behind a buffer argument that is host memory, so `first` is never that in a mix.
 */
static MPI_Datatype scattered_type(void **first)
{
	any_count lengths[PIECES];
	any_bytes addresses[PIECES];
	MPI_Datatype types[PIECES];
	MPI_Datatype type;

	for (int i = 0; i < PIECES; i++) {
		const struct shape *shape = &shapes[i < 2 ? SMALL : GAPS];
		void *piece = (first && !*first ? unmixed_buffer : buffer)(PIECE * shape->extent);
		MPI_Aint address;

		if (first && !*first)
			*first = piece;
		MPI_Get_address(piece, &address);
		addresses[i] = address - (first ? (MPI_Aint)*first : 0);
		lengths[i] = PIECE;
		types[i] = shape->type;
	}
	MPI_Type_create_struct(PIECES, lengths, addresses, types, &type);
	return committed(type);
}

/* With `relative`, the addresses count from the first piece and not from MPI_BOTTOM. */
static void move_scattered(bool relative)
{
	void *bases[3] = { MPI_BOTTOM, MPI_BOTTOM, MPI_BOTTOM };
	MPI_Datatype types[3];
	MPI_Request request;
	any_count position = 0;

	for (int i = 0; i < 3; i++)
		types[i] = scattered_type(relative ? &bases[i] : NULL);
	MPI_Irecv(bases[1], 1, types[1], previous, 0, WORLD, &request);
	MPI_Send(bases[0], 1, types[0], next, 0, WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Bcast(bases[2], 1, types[2], 1, WORLD);
	MPI_Pack(bases[2], 1, types[2], buffer(1024), 1024, &position, WORLD);
	FOR_EACH(type, types)
		MPI_Type_free(type);
}

static void using_bottom(void)
{
	move_scattered(false);
}

static void spanning_allocations(void)
{
	move_scattered(true);
}

/* Each block has an address of its own, so the buffer arguments say nothing. */
static void using_bottom_in_alltoallw(void)
{
	const any_count ones[RANKS] = { 1, 1, 1 };
	const any_displacement zeros[RANKS] = { 0 };
	MPI_Datatype types[2 * RANKS];

	FOR_EACH(type, types)
		*type = scattered_type(NULL);
	MPI_Alltoallw(MPI_BOTTOM, ones, zeros, types, MPI_BOTTOM, ones, zeros, types + RANKS,
		      WORLD);
	FOR_EACH(type, types)
		MPI_Type_free(type);
}

/* The buffer argument is far outside the allocation that holds the data. */
static void pointing_elsewhere(void)
{
	for (any_bytes offset = -FAR; offset <= FAR; offset += 2L * FAR) {
		const uintptr_t out = (uintptr_t)buffer(PIECE * sizeof(int));
		const uintptr_t in = (uintptr_t)buffer(PIECE * sizeof(int));
		MPI_Datatype type;

		MPI_Type_create_hindexed_block(1, PIECE, &offset, MPI_INT, &type);
		MPI_Type_commit(&type);
		MPI_Sendrecv((void *)(out - offset), 1, type, next, 0, (void *)(in - offset), 1,
			     type, previous, 0, WORLD, MPI_STATUS_IGNORE);
		MPI_Type_free(&type);
	}
}

/* MPI gives a freed type's handle to the next one, which has another layout. */
static void reusing_handles(void)
{
	const size_t len = sizeof(int) * PIECE * PIECES;

	for (int stride = 1; stride <= PIECES; stride++) {
		void *out = buffer(len);
		MPI_Datatype type;

		MPI_Type_vector(PIECE, 1, stride, MPI_INT, &type);
		MPI_Type_commit(&type);
		MPI_Sendrecv(out, 1, type, next, 0, buffer(len), 1, type, previous, 0, WORLD,
			     MPI_STATUS_IGNORE);
		MPI_Type_free(&type);
	}
}

/* Stream-ordered, managed and pinned memory, each filled to its last byte. */
static void using_other_allocators(void)
{
	for (enum hmem_gpu_memory kind = HMEM_GPU_PLAIN; kind <= HMEM_GPU_PINNED; kind++) {
		unsigned values[1024];
		void *memory;

		if (kind == HMEM_GPU_POOL && hmem_gpu_runtime(gpu) == HMEM_ZE)
			continue;
		memory = hmem_gpu_alloc(gpu, kind, sizeof(values));
		REQUIRE(memory != NULL);
		for (unsigned i = 0; i < 1024; i++)
			values[i] = i << rank;
		store(memory, values, sizeof(values));
		MPI_Allreduce(MPI_IN_PLACE, memory, 1024, MPI_UNSIGNED, MPI_SUM, WORLD);
		load(values, memory, sizeof(values));
		EXPECT(values[1] == 7 && values[1023] == 7 * 1023);
		hmem_gpu_free(gpu, kind, memory);
	}
}

/* One block ends the lower allocation and the other begins the higher, so the two adjoin. */
static void join_at(char *border)
{
	unsigned values[2] = { rank, rank + RANKS };
	any_bytes places[2];
	MPI_Datatype type;

	MPI_Get_address(border - sizeof(*values), (MPI_Aint *)&places[0]);
	MPI_Get_address(border, (MPI_Aint *)&places[1]);
	MPI_Type_create_hindexed_block(2, 1, places, MPI_UNSIGNED, &type);
	MPI_Type_commit(&type);
	for (int i = 0; i < 2; i++)
		store((void *)places[i], &values[i], sizeof(*values));
	MPI_Sendrecv_replace(MPI_BOTTOM, 1, type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
	for (int i = 0; i < 2; i++)
		load(&values[i], (void *)places[i], sizeof(*values));
	EXPECT(values[0] == (unsigned)previous && values[1] == (unsigned)previous + RANKS);
	MPI_Type_free(&type);
}

static void joining_neighbours(void)
{
	const size_t len = 2 << 20;
	char *allocations[8];
	char *border = NULL;

	FOR_EACH(each, allocations)
		*each = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, len);
	FOR_EACH(lower, allocations)
		FOR_EACH(higher, allocations)
			if (*lower + len == *higher)
				border = *higher;
	REQUIRE(border != NULL);
	join_at(border);
	FOR_EACH(each, allocations)
		hmem_gpu_free(gpu, HMEM_GPU_PLAIN, *each);
}

void datatype_cases(void)
{
	persistent = false;
	compare(exchanging_halos, "datatype/halos/immediate");
	persistent = true;
	compare(exchanging_halos, "datatype/halos/persistent");
	compare(interleaving_reductions, "datatype/interleaved-reductions");
	compare(transposing, "datatype/transpose");
	compare(using_bottom, "datatype/bottom");
	compare(using_bottom_in_alltoallw, "datatype/bottom-Alltoallw");
	compare(spanning_allocations, "datatype/several-allocations");
	compare(pointing_elsewhere, "datatype/far-offset");
	compare(reusing_handles, "datatype/reused-handle");
	check(joining_neighbours, "datatype/adjoining-allocations");
	check(using_other_allocators, "datatype/allocators");
}
