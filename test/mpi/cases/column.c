/* SPDX-License-Identifier: BSD-2-Clause */
/* Huge arrays of which little moves. That must cost about what moves, and not what it spans. */
#include <sys/resource.h>

#include "cases.h"

enum {
	ROWS = 2048,
	WIDTH = 65536, /* doubles, which makes 1 GiB */
	SENT = 1,
	RECEIVED = 3,
	WATCHED = 5, /* the first columns, which hold those two and their neighbours */
	COLUMN_BYTES = ROWS * sizeof(double),
	MOST_COPIES = 16,
	MOST_GROWTH_KIB = 64 << 10
};

struct cost {
	uint64_t bytes;
	uint64_t copies;
	long peak_kib;
};

static MPI_Datatype type;
static int count;
static int (*move)(double *array); /* returns the rank whose column has arrived */

static double value(int owner, int row, int column)
{
	return (row * WATCHED + column) * RANKS + owner;
}

static struct cost cost_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (struct cost){ simulator->copied_bytes, simulator->calls[SIMGPU_COPY],
			      usage.ru_maxrss };
}

static int by_messages(double *array)
{
	MPI_Request request;

	MPI_Irecv(array + RECEIVED, count, type, previous, 0, WORLD, &request);
	MPI_Send(array + SENT, count, type, next, 0, WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return previous;
}

static int by_broadcast(double *array)
{
	static double packed[ROWS];
	any_count position = 0;

	MPI_Bcast(array + (rank ? RECEIVED : SENT), count, type, 0, WORLD);
	if (rank)
		return 0;
	MPI_Pack(array + SENT, count, type, packed, sizeof(packed), &position, WORLD);
	position = 0;
	MPI_Unpack(packed, sizeof(packed), &position, array + RECEIVED, count, type, WORLD);
	return 0;
}

static int wrong_values(const double *array, int sender)
{
	int wrong = 0;

	for (int row = 0; row < ROWS; row++) {
		double values[WATCHED];

		load(values, array + (size_t)row * WIDTH, sizeof(values));
		for (int i = 0; i < WATCHED; i++)
			wrong += values[i] !=
				 (i == RECEIVED ? value(sender, row, SENT) : value(rank, row, i));
	}
	return wrong;
}

static void moving_a_column(void)
{
	double *array = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, sizeof(double) * ROWS * WIDTH);
	struct cost before;
	struct cost after;
	int sender;

	REQUIRE(array != NULL);
	for (int row = 0; row < ROWS; row++) {
		double values[WATCHED];

		for (int i = 0; i < WATCHED; i++)
			values[i] = value(rank, row, i);
		store(array + (size_t)row * WIDTH, values, sizeof(values));
	}
	before = cost_so_far();
	sender = move(array);
	after = cost_so_far();
	EXPECT(after.bytes - before.bytes >= COLUMN_BYTES);
	EXPECT(after.bytes - before.bytes <= 4L * COLUMN_BYTES);
	EXPECT(after.copies - before.copies <= MOST_COPIES);
	EXPECT(after.peak_kib - before.peak_kib <= MOST_GROWTH_KIB);
	EXPECT(!wrong_values(array, sender));
	hmem_gpu_free(gpu, HMEM_GPU_PLAIN, array);
}

static void column_type_cases(const char *name, int elements)
{
	count = elements;
	MPI_Type_commit(&type);
	move = by_messages;
	check(moving_a_column, "column/%s/messages", name);
	move = by_broadcast;
	check(moving_a_column, "column/%s/Bcast", name);
	MPI_Type_free(&type);
}

#ifdef LARGE_COUNTS
/* The count of the receive, and then the stride of the type, do not fit in 32 bits. */
static void exceeding_an_int(void)
{
	const MPI_Count far = ((MPI_Count)1 << 32) + 1;
	char *array = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, far + 2);
	const char sent[2] = { (char)('a' + rank), (char)('A' + rank) };
	char got[2];

	REQUIRE(array != NULL);
	MPI_Sendrecv(sent, 2, MPI_CHAR, next, 0, array, far, MPI_CHAR, previous, 0, WORLD,
		     MPI_STATUS_IGNORE);
	load(got, array, 2);
	EXPECT(got[0] == 'a' + previous && got[1] == 'A' + previous);
	MPI_Type_vector(2, 1, far, MPI_CHAR, &type);
	MPI_Type_commit(&type);
	MPI_Sendrecv(sent, 2, MPI_CHAR, next, 0, array + 1, 1, type, previous, 0, WORLD,
		     MPI_STATUS_IGNORE);
	load(&got[0], array + 1, 1);
	load(&got[1], array + 1 + far, 1);
	EXPECT(got[0] == 'a' + previous && got[1] == 'A' + previous);
	MPI_Type_free(&type);
	hmem_gpu_free(gpu, HMEM_GPU_PLAIN, array);
}
#endif

/* These run before the others have raised the peak of resident memory. */
void column_cases(void)
{
	const any_count sizes[] = { ROWS, WIDTH };
	const any_count subsizes[] = { ROWS, 1 };
	const any_count starts[] = { 0, 0 };

	MPI_Type_vector(ROWS, 1, WIDTH, MPI_DOUBLE, &type);
	column_type_cases("vector", 1);
	MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
	column_type_cases("subarray", 1);
	MPI_Type_create_resized(MPI_DOUBLE, 0, sizeof(double) * WIDTH, &type);
	column_type_cases("resized", ROWS);
#ifdef LARGE_COUNTS
	check(exceeding_an_int, "huge/counts");
#endif
}
