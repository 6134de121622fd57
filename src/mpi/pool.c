/* SPDX-License-Identifier: BSD-2-Clause */
#include "pool.h"

#include "library.h"

static struct hmem_counters counters;
static struct hmem_bounce_pool pool;

static void init_pool(void)
{
	hmem_bounce_init(&pool,
			 &(struct hmem_bounce_config){ .counters = &counters,
						       .max_bytes = mpi_settings.bounce_max_size,
						       .max_idle_bytes = SIZE_MAX });
}

int mpi_pool_get(size_t len, const struct hmem_memory *memory, struct hmem_bounce **bounce)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct hmem_bounce_request request = { .len = len,
						     .memory = memory,
						     .unpooled = !memory };

	pthread_once(&once, init_pool);
	return hmem_bounce_get(&pool, &request, bounce);
}

void mpi_pool_put(struct hmem_bounce *bounce)
{
	hmem_bounce_put(&pool, bounce);
}

void mpi_pool_flush(void)
{
	if (counters.pinned_peak)
		hmem_bounce_flush(&pool);
}

uint64_t mpi_pool_peak(void)
{
	return counters.pinned_peak;
}
