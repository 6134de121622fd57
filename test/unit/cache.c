/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The MR cache against a model, with the simulated GPU for memory and a `mr_ops` that only keeps
 * a list. HMEM_TEST_SEED and HMEM_TEST_LENGTH vary the random walk.
 */
#include <stdlib.h>
#include <string.h>

#include "hmem/cache.h"
#include "rig.h"

enum {
	BUFFERS = 12,
	VMM_BUFFERS = 2, /* the first ones */
	VMM_CHUNKS = 3,
	MAX_POSTED = 16,
	FRONTS = 2
};

/* The model: each mapping of each buffer has a generation, which a free or remap increases. */
struct buffer {
	char *addr;
	size_t len;
	unsigned generation[VMM_CHUNKS];
	bool is_cached; /* known only while nothing can have been evicted */
};

struct hmem_own_mr {
	uintptr_t start;
	size_t len;
	const struct buffer *buffer;
	unsigned generation[VMM_CHUNKS];
	unsigned users;
	LIST_ENTRY(hmem_own_mr) link;
};

struct posted {
	struct hmem_cache_entry *entry;
	struct hmem_ep_cache *ep_cache;
};

static struct world {
	struct hmem_ep_cache ep_caches[FRONTS];
	struct hmem_cache cache;
	struct hmem_counters counters;
	struct hmem_mr_ops mr_ops;
	LIST_HEAD(, hmem_own_mr) open;
	size_t front_count; /* in use; the order of last use is kept within each, and not across */
	size_t budget;
	size_t registered;
	struct buffer buffers[BUFFERS];
	struct posted posted[MAX_POSTED];
	unsigned random;
} world;

static size_t pick(size_t below)
{
	return (size_t)rand_r(&world.random) % below;
}

static int open_mr(struct hmem_mr_ops *mr_ops, const struct hmem_memory *memory, uintptr_t addr,
		   size_t len, struct hmem_registration *registration)
{
	const struct buffer *buffer = world.buffers;
	struct hmem_own_mr *mr;

	while (buffer < world.buffers + BUFFERS &&
	       !hmem_within(addr, len, (uintptr_t)buffer->addr, buffer->len))
		buffer++;
	assert_true(buffer < world.buffers + BUFFERS);
	if (len > world.budget - world.registered)
		return -FI_ENOMEM;
	mr = calloc(1, sizeof(*mr));
	assert_non_null(mr);
	*mr = (struct hmem_own_mr){ .start = addr, .len = len, .buffer = buffer };
	memcpy(mr->generation, buffer->generation, sizeof(mr->generation));
	LIST_INSERT_HEAD(&world.open, mr, link);
	world.registered += len;
	*registration = (struct hmem_registration){ mr, mr };
	return 0;
}

static void close_mr(struct hmem_mr_ops *mr_ops, const struct hmem_registration *registration)
{
	assert_int_equal(registration->mr->users, 0);
	world.registered -= registration->mr->len;
	LIST_REMOVE(registration->mr, link);
	free(registration->mr);
}

static bool is_vmm(const struct buffer *buffer)
{
	return buffer < world.buffers + VMM_BUFFERS;
}

static bool is_current(const struct hmem_own_mr *mr)
{
	const struct buffer *buffer = mr->buffer;
	const size_t offset = mr->start - (uintptr_t)buffer->addr;

	if (!is_vmm(buffer))
		return mr->generation[0] == buffer->generation[0];
	for (size_t i = offset / HMEM_GPU_CHUNK; i <= (offset + mr->len - 1) / HMEM_GPU_CHUNK; i++)
		if (mr->generation[i] != buffer->generation[i])
			return false;
	return true;
}

static void replace(struct buffer *buffer)
{
	static const size_t sizes[] = { 256, 256, 4096, 100000, 3 * HMEM_MIB };
	const size_t chunk = is_vmm(buffer) ? pick(VMM_CHUNKS) : 0;

	buffer->generation[chunk]++;
	buffer->is_cached = false;
	if (is_vmm(buffer)) {
		OK(hmem_gpu_unmap(gpu, buffer->addr + chunk * HMEM_GPU_CHUNK));
		OK(hmem_gpu_map(gpu, buffer->addr + chunk * HMEM_GPU_CHUNK));
		return;
	}
	if (buffer->addr)
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffer->addr));
	buffer->len = sizes[pick(HMEM_COUNT(sizes))];
	buffer->addr = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, buffer->len);
	assert_non_null(buffer->addr);
}

static size_t bytes_in_use(void)
{
	const struct hmem_own_mr *mr;
	size_t bytes = 0;

	LIST_FOREACH(mr, &world.open, link)
		bytes += mr->users ? mr->len : 0;
	return bytes;
}

/* As the data path does it: the endpoint cache first, then the cache. */
static int acquire(struct posted *posted, uintptr_t addr, size_t len)
{
	struct hmem_memory memory;

	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, (void *)addr, &memory));
	posted->ep_cache = &world.ep_caches[pick(world.front_count)];
	posted->entry = memory.flags & HMEM_MEMORY_MAPPED ?
				NULL :
				hmem_ep_cache_acquire(posted->ep_cache, &memory, addr, len);
	if (posted->entry)
		return 0;
	OK(hmem_device_check_bounds(&memory, addr, len));
	if (memory.flags & HMEM_MEMORY_MAPPED)
		OK(hmem_device_identify(&memory, addr, len));
	return hmem_cache_acquire(&world.cache, posted->ep_cache, &memory, addr, len,
				  &posted->entry);
}

static void post(struct posted *posted, struct buffer *buffer, bool unlimited)
{
	const size_t offset = pick(buffer->len);
	const size_t len =
		1 + pick(pick(2) ? buffer->len - offset : hmem_min(buffer->len - offset, 64));
	const uintptr_t addr = (uintptr_t)buffer->addr + offset;
	const uint64_t registrations = world.counters.registrations;
	struct hmem_own_mr *mr;

	if (acquire(posted, addr, len)) {
		/* Only when the touched pages do not fit beside what is in use. */
		assert_true(bytes_in_use() + len + 128 * HMEM_KIB > world.budget);
		return;
	}
	mr = posted->entry->registration.mr;
	assert_true(hmem_within(addr, len, mr->start, mr->len));
	assert_ptr_equal(mr->buffer, buffer);
	assert_true(is_current(mr));
	if (unlimited && !is_vmm(buffer))
		assert_int_equal(world.counters.registrations - registrations, !buffer->is_cached);
	buffer->is_cached = true;
	mr->users++;
}

static void complete(struct posted *posted)
{
	posted->entry->registration.mr->users--;
	if (!hmem_ep_cache_release(posted->ep_cache, posted->entry))
		hmem_cache_release(&world.cache, posted->entry);
	posted->entry = NULL;
}

struct idle {
	size_t count;
	size_t bytes;
	size_t dead;
};

static struct idle count_idle(void)
{
	const struct hmem_own_mr *mr;
	struct idle idle = { 0 };

	LIST_FOREACH(mr, &world.open, link) {
		idle.count += !mr->users;
		idle.bytes += mr->users ? 0 : mr->len;
		idle.dead += !mr->users && !is_current(mr);
	}
	return idle;
}

static void step(bool unlimited)
{
	struct posted *posted = &world.posted[pick(MAX_POSTED)];
	const size_t action = pick(100);

	if (action < 84 && posted->entry) {
		complete(posted);
	} else if (action < 84) {
		post(posted, &world.buffers[pick(BUFFERS)], unlimited);
	} else if (action < 96) {
		replace(&world.buffers[pick(BUFFERS)]);
	} else if (action < 99 || unlimited) {
		hmem_cache_sweep(&world.cache, SIZE_MAX);
		assert_int_equal(count_idle().dead, 0);
	} else {
		hmem_cache_flush(&world.cache);
		assert_int_equal(count_idle().count, 0);
	}
	assert_true(count_idle().count <= world.cache.config.max_count);
	assert_true(count_idle().bytes <= world.cache.config.max_bytes);
	assert_int_equal(world.counters.cache_bytes, world.registered);
}

static unsigned from_environment(const char *name, unsigned otherwise)
{
	const char *value = getenv(name);

	return value ? (unsigned)strtoul(value, NULL, 0) : otherwise;
}

static void create_world(size_t max_count, size_t max_bytes, size_t budget)
{
	memset(&world, 0, sizeof(world));
	world.random = from_environment("HMEM_TEST_SEED", 1);
	world.budget = budget;
	world.front_count = FRONTS;
	world.mr_ops = (struct hmem_mr_ops){ open_mr, close_mr };
	hmem_device_init();
	hmem_cache_init(&world.cache,
			&(struct hmem_cache_config){ &world.mr_ops, &world.counters, max_count,
						     max_bytes, true, false });
	for (size_t i = 0; i < FRONTS; i++)
		hmem_cache_attach(&world.cache, &world.ep_caches[i]);
	for (struct buffer *buffer = world.buffers; buffer < world.buffers + BUFFERS; buffer++) {
		if (!is_vmm(buffer)) {
			replace(buffer);
			continue;
		}
		buffer->len = VMM_CHUNKS * HMEM_GPU_CHUNK;
		buffer->addr = hmem_gpu_reserve(gpu, buffer->len);
		for (size_t i = 0; i < VMM_CHUNKS; i++)
			OK(hmem_gpu_map(gpu, buffer->addr + i * HMEM_GPU_CHUNK));
	}
}

static void destroy_world(void)
{
	for (size_t i = 0; i < MAX_POSTED; i++)
		if (world.posted[i].entry)
			complete(&world.posted[i]);
	for (size_t i = 0; i < FRONTS; i++)
		hmem_cache_detach(&world.cache, &world.ep_caches[i]);
	hmem_cache_flush(&world.cache);
	assert_true(LIST_EMPTY(&world.open));
	for (size_t i = VMM_BUFFERS; i < BUFFERS; i++)
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, world.buffers[i].addr));
}

static void walk(size_t max_count, size_t max_bytes, size_t budget)
{
	create_world(max_count, max_bytes, budget);
	for (unsigned i = from_environment("HMEM_TEST_LENGTH", 5000); i > 0; i--)
		step((max_count & max_bytes & budget) == SIZE_MAX);
	destroy_world();
}

static void follows_the_model(struct rig *rig)
{
	walk(SIZE_MAX, SIZE_MAX, SIZE_MAX);
	walk(0, SIZE_MAX, SIZE_MAX);
	walk(5, SIZE_MAX, SIZE_MAX);
	walk(SIZE_MAX, 4 * HMEM_MIB, SIZE_MAX);
	walk(SIZE_MAX, SIZE_MAX, 5 * HMEM_MIB);
}

static void follows_the_model_if_a_remap_keeps_the_id(struct rig *rig)
{
	sim()->switches.cuda_vmm_id_per_reservation = true;
	follows_the_model(rig);
}

static bool hits(size_t index)
{
	const uint64_t misses = world.counters.cache_misses;

	post(&world.posted[0], &world.buffers[VMM_BUFFERS + index], false);
	complete(&world.posted[0]);
	return world.counters.cache_misses == misses;
}

static void evicts_the_least_recently_used(struct rig *rig)
{
	create_world(2, SIZE_MAX, SIZE_MAX);
	world.front_count = 1;
	assert_false(hits(0));
	assert_false(hits(1));
	assert_true(hits(0));
	assert_false(hits(2));
	assert_true(hits(0));
	assert_false(hits(1));
	assert_int_equal(world.counters.cache_evictions, 2);
	destroy_world();
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(follows_the_model, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(follows_the_model_if_a_remap_keeps_the_id, ON_NIC_DIRECT),
		RIG_TEST(evicts_the_least_recently_used, ON_NIC_DIRECT),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
