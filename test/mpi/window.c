/* SPDX-License-Identifier: BSD-2-Clause */
/* MPI_Put and MPI_Get on a window in device memory. Each rank is origin and target at once. */
#include <stdbool.h>

#include "gpu.h"

enum {
	GUARD = 67, /* bytes on each side that must not change. Odd, so that nothing is aligned. */
	ROOM = GUARD + LARGEST + GUARD,
	BLANK = 0
};

/* Memory with guards around its data. */
struct buffer {
	char *base;
	bool on_device;
};

/* A way to bracket one access. After `end`, those of both ranks are complete. */
struct epoch {
	void (*begin)(void);
	void (*end)(void);
};

static unsigned char scratch[ROOM];
static struct buffer exposed;
static MPI_Win window;
static int rank;

static void fence(void)
{
	MPI_Win_fence(0, window);
}

static void barrier(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

/* The lock outlasts the verification, so the flush alone must have delivered the data. */
static void flush(void)
{
	MPI_Win_flush(!rank, window);
	barrier();
}

static void prepare(const struct buffer *buffer, int len, int seed)
{
	unsigned char *bytes = buffer->on_device ? scratch : (unsigned char *)buffer->base;

	fill(bytes, GUARD, BLANK);
	fill(bytes + GUARD, len, seed);
	fill(bytes + GUARD + len, GUARD, BLANK);
	if (buffer->on_device)
		gpu_upload(buffer->base, bytes, GUARD + len + GUARD);
}

static void verify(const struct buffer *buffer, int len, int seed)
{
	const unsigned char *bytes = buffer->on_device ? scratch : (unsigned char *)buffer->base;

	if (buffer->on_device)
		gpu_download(scratch, buffer->base, GUARD + len + GUARD);
	REQUIRE(holds(bytes + GUARD, len, seed));
	REQUIRE(holds(bytes, GUARD, BLANK) && holds(bytes + GUARD + len, GUARD, BLANK));
}

static void put_and_get(const struct epoch *epoch, const struct buffer *origin, int len)
{
	static int rounds;
	const int seed = BLANK + 1 + 2 * (rounds++ % 127);

	prepare(origin, len, seed + rank);
	prepare(&exposed, len, BLANK);
	epoch->begin();
	MPI_Put(origin->base + GUARD, len, MPI_BYTE, !rank, GUARD, len, MPI_BYTE, window);
	epoch->end();
	verify(&exposed, len, seed + !rank);

	prepare(origin, len, BLANK);
	epoch->begin();
	MPI_Get(origin->base + GUARD, len, MPI_BYTE, !rank, GUARD, len, MPI_BYTE, window);
	epoch->end();
	verify(origin, len, seed + rank);
}

static void try_all_sizes(const struct epoch *epoch, const struct buffer *origin, const char *name)
{
	for (int len = 4; len <= LARGEST; len *= 4)
		put_and_get(epoch, origin, len);
	report(rank, name);
}

int main(void)
{
	static char host_bytes[ROOM];
	const struct epoch active = { fence, fence };
	const struct epoch passive = { barrier, flush };
	const struct buffer host = { host_bytes, false };
	struct buffer device;

	rank = start_job();
	gpu_open();
	device = (struct buffer){ gpu_allocate(ROOM), true };
	exposed = (struct buffer){ gpu_allocate(ROOM), true };
	MPI_Win_create(exposed.base, ROOM, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	try_all_sizes(&active, &device, "fence/device");
	try_all_sizes(&active, &host, "fence/host");
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	MPI_Win_lock(MPI_LOCK_SHARED, !rank, 0, window);
	try_all_sizes(&passive, &device, "flush/device");
	try_all_sizes(&passive, &host, "flush/host");
	MPI_Win_unlock(!rank, window);
	MPI_Win_free(&window);
	return MPI_Finalize();
}
