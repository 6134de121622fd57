/* SPDX-License-Identifier: BSD-2-Clause */
/* Random nested datatypes. HMEM_TEST_SEED gives the first seed, and HMEM_TEST_LENGTH how many. */
#include "cases.h"

enum {
	MOST = 4, /* blocks in a type, and elements in a block */
	DEEPEST = 4,
	LARGEST_SPAN = 1 << 18
};

/* Some elements of a type, and the bytes that they reach. */
struct layout {
	MPI_Datatype type;
	int count;
	long size;
	long first;
	long len;
};

static uint64_t state;
static long seed;
static struct layout layout;

static int between(int low, int high)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return low + (int)((state >> 33) % (unsigned)(high - low + 1));
}

static int either_sign(int value)
{
	return between(0, 2) ? value : -value;
}

static long extent_of(MPI_Datatype type)
{
	any_bytes lower;
	any_bytes extent;

	MPI_Type_get_extent(type, &lower, &extent);
	return extent;
}

/* Block lengths, of which some are 0, and places for them that are shuffled and may be negative. */
static int choose_blocks(any_count *lengths, any_count *places, any_bytes *bytes, long extent)
{
	const int count = between(1, MOST);
	const int turn = between(0, count - 1);
	const int start = between(-2 * MOST, MOST);

	for (int i = 0; i < count; i++) {
		lengths[i] = between(i ? 0 : 1, MOST - 1);
		places[i] = start + (i + turn) % count * MOST + between(0, 1);
		bytes[i] = places[i] * extent + between(0, 1) * 8L * i;
	}
	return count;
}

static MPI_Datatype random_type(int depth);

static void release(MPI_Datatype type)
{
	MPI_Datatype basics[] = { MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT };

	FOR_EACH(basic, basics)
		if (type == *basic)
			return;
	MPI_Type_free(&type);
}

static MPI_Datatype basic_type(void)
{
	MPI_Datatype basics[] = { MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT };

	return basics[between(0, 4)];
}

static void make_regular(MPI_Datatype old, MPI_Datatype *type)
{
	const int count = between(1, MOST);
	const int length = between(1, MOST);
	const int stride = either_sign(length + between(0, 2));

	switch (between(0, 5)) {
	case 0:
		MPI_Type_contiguous(count, old, type);
		break;
	case 1:
		MPI_Type_dup(old, type);
		break;
	case 2:
	case 3:
		MPI_Type_vector(count, length, stride, old, type);
		break;
	default:
		MPI_Type_create_hvector(count, length, stride * (extent_of(old) + 1), old, type);
	}
}

static void make_indexed(MPI_Datatype old, MPI_Datatype *type)
{
	any_count lengths[MOST] = { 0 };
	any_count places[MOST];
	any_bytes bytes[MOST];
	const int count = choose_blocks(lengths, places, bytes, extent_of(old));

	switch (between(0, 3)) {
	case 0:
		MPI_Type_indexed(count, lengths, places, old, type);
		break;
	case 1:
		MPI_Type_create_hindexed(count, lengths, bytes, old, type);
		break;
	case 2:
		MPI_Type_create_indexed_block(count, lengths[0], places, old, type);
		break;
	default:
		MPI_Type_create_hindexed_block(count, lengths[0], bytes, old, type);
	}
}

static void make_struct(MPI_Datatype old, MPI_Datatype *type)
{
	MPI_Datatype types[MOST] = { old };
	any_count lengths[MOST];
	any_count places[MOST];
	any_bytes bytes[MOST];
	long widest = labs(extent_of(old));
	int count;

	for (int i = 1; i < MOST; i++) {
		types[i] = random_type(between(0, 3) == 0);
		if (labs(extent_of(types[i])) > widest)
			widest = labs(extent_of(types[i]));
	}
	count = choose_blocks(lengths, places, bytes, widest);
	MPI_Type_create_struct(count, lengths, bytes, types, type);
	for (int i = 1; i < MOST; i++)
		release(types[i]);
}

/* The extent may grow, become negative, or shrink so that the elements interleave. */
static void make_resized(MPI_Datatype old, MPI_Datatype *type)
{
	const int lower = between(-16, 16);
	const long extent = between(0, 3) ? labs(extent_of(old)) + between(0, 9) : between(1, 16);

	MPI_Type_create_resized(old, lower, either_sign(1) * extent, type);
}

static int either_order(void)
{
	return between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
}

static void make_subarray(MPI_Datatype old, MPI_Datatype *type)
{
	any_count sizes[3];
	any_count subsizes[3];
	any_count starts[3];
	const int dimensions = between(1, 3);

	for (int i = 0; i < dimensions; i++) {
		subsizes[i] = between(1, 3);
		starts[i] = between(0, 2);
		sizes[i] = starts[i] + subsizes[i] + between(0, 1);
	}
	MPI_Type_create_subarray(dimensions, sizes, subsizes, starts, either_order(), old, type);
}

static void make_darray(MPI_Datatype old, MPI_Datatype *type)
{
	const int kinds[] = { MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC };
	const int dimensions = between(1, 3);
	any_count sizes[3];
	int distributions[3];
	int arguments[3];
	int grid[3];
	int processes = 1;
	int process;

	for (int i = 0; i < dimensions; i++) {
		const int kind = between(0, 2);

		sizes[i] = between(2, 7);
		distributions[i] = kinds[kind];
		grid[i] = kind ? between(1, 3) : 1;
		arguments[i] = MPI_DISTRIBUTE_DFLT_DARG;
		if (kind && between(0, 1))
			arguments[i] = between(1, 2) + (kind == 1 ? (int)sizes[i] / grid[i] : 0);
		processes *= grid[i];
	}
	process = between(0, processes - 1);
	MPI_Type_create_darray(processes, process, dimensions, sizes, distributions, arguments,
			       grid, either_order(), old, type);
}

static MPI_Datatype random_type(int depth)
{
	static void (*const makers[])(MPI_Datatype old, MPI_Datatype * type) = {
		make_regular, make_regular, make_indexed,  make_indexed,
		make_struct,  make_resized, make_subarray, make_darray,
	};
	MPI_Datatype old;
	MPI_Datatype type;

	if (!depth)
		return basic_type();
	old = random_type(depth - 1);
	/* The two array constructors come last, and need elements that have a positive extent. */
	makers[between(0, extent_of(old) > 0 ? 7 : 5)](old, &type);
	release(old);
	return type;
}

static struct layout random_layout(void)
{
	struct layout made = { committed(random_type(between(1, DEEPEST))), 0, 0, 0, 0 };
	any_bytes lower;
	any_bytes extent;
	any_count size;
	long stretch;

	made.count = between(1, 3);
	stretch = (made.count - 1) * extent_of(made.type);
	MPI_Type_get_true_extent(made.type, &lower, &extent);
	MPI_Type_size(made.type, &size);
	made.size = (long)size * made.count;
	made.first = lower + (stretch < 0 ? stretch : 0);
	made.len = extent + labs(stretch);
	return made;
}

static void *origin_in(void *data)
{
	return (void *)((uintptr_t)data - layout.first);
}

/* Such a layout may be sent, but not received. */
static bool has_overlaps(void)
{
	unsigned char *ones = malloc(layout.size);
	unsigned char *marks = calloc(layout.len, 1);
	any_count position = 0;
	long marked = 0;

	REQUIRE(ones && marks);
	memset(ones, 1, layout.size);
	MPI_Unpack(ones, (int)layout.size, &position, origin_in(marks), layout.count, layout.type,
		   WORLD);
	for (long i = 0; i < layout.len; i++)
		marked += marks[i];
	free(ones);
	free(marks);
	return marked != layout.size;
}

static void *typed_buffer(void)
{
	return origin_in(buffer(layout.len));
}

static void move_layout(void)
{
	const int size = (int)layout.size;
	void *out = typed_buffer();
	void *packed = buffer(size);
	any_count position = 0;

	MPI_Sendrecv(out, layout.count, layout.type, next, 0, packed, size, MPI_PACKED, previous, 0,
		     WORLD, MPI_STATUS_IGNORE);
	if (has_overlaps())
		return;
	MPI_Unpack(packed, size, &position, typed_buffer(), layout.count, layout.type, WORLD);
	MPI_Sendrecv(out, (layout.count + 1) / 2, layout.type, next, 0, typed_buffer(),
		     layout.count, layout.type, previous, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Bcast(typed_buffer(), layout.count, layout.type, 0, WORLD);
}

static void using_a_random_layout(void)
{
	state = seed * 0x9e3779b97f4a7c15;
	for (layout = random_layout();
	     !layout.size || layout.size > LARGEST_SPAN || layout.len > LARGEST_SPAN;
	     layout = random_layout())
		MPI_Type_free(&layout.type);
	move_layout();
	MPI_Type_free(&layout.type);
}

void random_cases(void)
{
	const long first = setting("HMEM_TEST_SEED", 1);

	for (seed = first; seed < first + setting("HMEM_TEST_LENGTH", 150); seed++)
		compare(using_a_random_layout, "random/%ld", seed);
}
