/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/bounce.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hmem/log.h"

#define SMALLEST_BUFFER_SHIFT 8
#define USUAL_SLAB_BYTES (256 * HMEM_KIB)
/* Below this, an unpooled buffer comes from malloc: a process has only so many mappings. */
#define OWN_MAPPING_MIN_BYTES (256 * HMEM_KIB)

enum {
	UNPOOLED = -1,
	/* Small slabs under a small limit, so that one size cannot take all of it. */
	MIN_SLABS_PER_LIMIT = 8
};

struct hmem_slab {
	char *data;
	size_t bytes;
	int size_class;
	struct hmem_registration registration;
	atomic_uint pin_epoch[HMEM_RUNTIME_COUNT]; /* 0 if never pinned */

	size_t used;
	SLIST_HEAD(, hmem_bounce) free;
	TAILQ_ENTRY(hmem_slab) link;
	struct hmem_bounce buffers[];
};

void hmem_bounce_init(struct hmem_bounce_pool *pool, const struct hmem_bounce_config *config)
{
	*pool = (struct hmem_bounce_pool){ .config = *config,
					   .lock.needless = config->single_threaded };
	for (int i = 0; i < HMEM_BOUNCE_CLASSES; i++)
		TAILQ_INIT(&pool->slabs[i]);
}

static size_t class_bytes(int size_class)
{
	return (size_t)1 << (size_class + SMALLEST_BUFFER_SHIFT);
}

static int class_of(size_t len)
{
	int size_class = 0;

	while (size_class < HMEM_BOUNCE_CLASSES - 1 && class_bytes(size_class) < len)
		size_class++;
	return size_class;
}

static bool has_own_mapping(const struct hmem_slab *slab)
{
	return slab->size_class != UNPOOLED || slab->bytes >= OWN_MAPPING_MIN_BYTES;
}

static char *allocate_data(const struct hmem_slab *slab)
{
	void *data;

	if (!has_own_mapping(slab))
		return malloc(slab->bytes);
	data = mmap(NULL, slab->bytes, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return data == MAP_FAILED ? NULL : data;
}

static void destroy_slab(struct hmem_bounce_pool *pool, struct hmem_slab *slab)
{
	if (slab->registration.mr)
		pool->config.mr_ops->close(pool->config.mr_ops, &slab->registration);
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (slab->pin_epoch[id])
			hmem_device_unpin(id, slab->data);
	if (slab->data && has_own_mapping(slab)) {
		HMEM_UNPOISON(slab->data, slab->size_class == UNPOOLED ? 0 : slab->bytes);
		munmap(slab->data, slab->bytes);
	} else {
		free(slab->data);
	}
	free(slab);
}

/* Returns the slab with its first buffer taken. */
static int create_slab(struct hmem_bounce_pool *pool, int size_class, size_t bytes,
		       struct hmem_slab **created)
{
	struct hmem_mr_ops *mr_ops = pool->config.mr_ops;
	const size_t each = size_class == UNPOOLED ? bytes : class_bytes(size_class);
	struct hmem_slab *slab = calloc(1, sizeof(*slab) + bytes / each * sizeof(slab->buffers[0]));
	int ret;

	if (!slab)
		return -FI_ENOMEM;
	slab->bytes = bytes;
	slab->size_class = size_class;
	slab->used = 1;
	slab->data = allocate_data(slab);
	ret = slab->data ? 0 : -FI_ENOMEM;
	if (!ret && mr_ops)
		ret = mr_ops->open(mr_ops, NULL, (uintptr_t)slab->data, bytes, &slab->registration);
	if (ret) {
		destroy_slab(pool, slab);
		return ret;
	}
	slab->buffers[0] = (struct hmem_bounce){ .data = slab->data,
						 .desc = slab->registration.desc,
						 .slab = slab };
	for (size_t i = bytes / each; i-- > 1;) {
		slab->buffers[i] = slab->buffers[0];
		slab->buffers[i].data += i * each;
		SLIST_INSERT_HEAD(&slab->free, &slab->buffers[i], link);
	}
	HMEM_POISON(slab->data + each, bytes - each);
	*created = slab;
	return 0;
}

static bool reserve(struct hmem_bounce_pool *pool, size_t bytes)
{
	struct hmem_counters *counters = pool->config.counters;
	uint64_t total = counters->pinned_bytes;
	uint64_t peak = counters->pinned_peak;

	do {
		if (bytes > pool->config.max_bytes - total)
			return false;
	} while (!atomic_compare_exchange_weak(&counters->pinned_bytes, &total, total + bytes));
	while (peak < total + bytes &&
	       !atomic_compare_exchange_weak(&counters->pinned_peak, &peak, total + bytes))
		continue;
	return true;
}

/*
 * Frees idle slabs, largest first, until they add up to `bytes`. Unless `partly`, frees none if
 * all would not be enough: pinning them again would be the only result.
 */
static bool free_idle_slabs(struct hmem_bounce_pool *pool, size_t bytes, bool partly)
{
	struct hmem_slab_list idle = TAILQ_HEAD_INITIALIZER(idle);
	struct hmem_slab *slab;
	struct hmem_slab *next;
	size_t found = 0;

	hmem_lock(&pool->lock);
	for (int i = HMEM_BOUNCE_CLASSES - 1; i >= 0; i--) {
		while (found < bytes && (slab = TAILQ_LAST(&pool->slabs[i], hmem_slab_list)) &&
		       !slab->used) {
			TAILQ_REMOVE(&pool->slabs[i], slab, link);
			TAILQ_INSERT_TAIL(&idle, slab, link);
			found += slab->bytes;
		}
	}
	while (found < bytes && !partly && (slab = TAILQ_FIRST(&idle))) {
		TAILQ_REMOVE(&idle, slab, link);
		TAILQ_INSERT_TAIL(&pool->slabs[slab->size_class], slab, link);
	}
	if (!TAILQ_EMPTY(&idle))
		pool->idle_bytes -= found;
	hmem_unlock(&pool->lock);

	TAILQ_FOREACH_SAFE(slab, &idle, link, next) {
		pool->config.counters->pinned_bytes -= slab->bytes;
		destroy_slab(pool, slab);
	}
	return found >= bytes;
}

void hmem_bounce_flush(struct hmem_bounce_pool *pool)
{
	free_idle_slabs(pool, SIZE_MAX, true);
}

static bool make_room(struct hmem_bounce_pool *pool, size_t bytes)
{
	size_t room;

	if (reserve(pool, bytes))
		return true;
	room = pool->config.max_bytes - pool->config.counters->pinned_bytes;
	return free_idle_slabs(pool, bytes - hmem_min(bytes, room), false) && reserve(pool, bytes);
}

static size_t slab_bytes(const struct hmem_bounce_pool *pool, int size_class)
{
	const size_t min = hmem_max(class_bytes(size_class), (size_t)sysconf(_SC_PAGESIZE));
	size_t bytes = USUAL_SLAB_BYTES;

	while (bytes > min && bytes > pool->config.max_bytes / MIN_SLABS_PER_LIMIT)
		bytes /= 2;
	return hmem_max(bytes, min);
}

static struct hmem_bounce *grow(struct hmem_bounce_pool *pool, int size_class)
{
	const size_t bytes = slab_bytes(pool, size_class);
	struct hmem_slab *slab;

	if (!make_room(pool, bytes))
		return NULL;
	if (create_slab(pool, size_class, bytes, &slab)) {
		pool->config.counters->pinned_bytes -= bytes;
		return NULL;
	}
	if (!SLIST_EMPTY(&slab->free)) {
		hmem_lock(&pool->lock);
		TAILQ_INSERT_HEAD(&pool->slabs[size_class], slab, link);
		hmem_unlock(&pool->lock);
	}
	return &slab->buffers[0];
}

/* Each list has its partly used slabs first and its idle ones last. */
static struct hmem_bounce *take(struct hmem_bounce_pool *pool, int size_class)
{
	struct hmem_bounce *bounce = NULL;
	struct hmem_slab *slab;

	hmem_lock(&pool->lock);
	slab = TAILQ_FIRST(&pool->slabs[size_class]);
	if (slab) {
		bounce = SLIST_FIRST(&slab->free);
		SLIST_REMOVE_HEAD(&slab->free, link);
		if (!slab->used++)
			pool->idle_bytes -= slab->bytes;
		if (SLIST_EMPTY(&slab->free))
			TAILQ_REMOVE(&pool->slabs[size_class], slab, link);
	}
	hmem_unlock(&pool->lock);
	return bounce;
}

static void pin(struct hmem_slab *slab, const struct hmem_memory *memory)
{
	const unsigned epoch = hmem_device_pin_epoch(memory->runtime);
	atomic_uint *pinned = &slab->pin_epoch[memory->runtime];

	if (*pinned != epoch && atomic_exchange(pinned, epoch) != epoch)
		hmem_device_pin(memory, slab->data, slab->bytes);
}

int hmem_bounce_get_unpooled(struct hmem_bounce_pool *pool, size_t len, struct hmem_bounce **bounce)
{
	struct hmem_slab *slab;
	const int ret = create_slab(pool, UNPOOLED, hmem_max(len, 1), &slab);

	if (!ret)
		*bounce = &slab->buffers[0];
	return ret;
}

int hmem_bounce_get(struct hmem_bounce_pool *pool, const struct hmem_memory *memory, size_t len,
		    struct hmem_bounce **bounce)
{
	const int size_class = class_of(len);

	if (len > class_bytes(size_class))
		return -FI_ENOMEM;
	*bounce = take(pool, size_class);
	if (!*bounce)
		*bounce = grow(pool, size_class);
	if (!*bounce) {
		hmem_count(&pool->config.counters->bounce_overflows, 1);
		return hmem_bounce_get_unpooled(pool, len, bounce);
	}
	HMEM_UNPOISON((*bounce)->data, len);
	if (memory)
		pin((*bounce)->slab, memory);
	return 0;
}

void hmem_bounce_put(struct hmem_bounce_pool *pool, struct hmem_bounce *bounce)
{
	struct hmem_slab *slab = bounce->slab;
	struct hmem_slab_list *list;
	size_t excess;

	if (slab->size_class == UNPOOLED) {
		destroy_slab(pool, slab);
		return;
	}
	HMEM_POISON(bounce->data, class_bytes(slab->size_class));
	list = &pool->slabs[slab->size_class];
	hmem_lock(&pool->lock);
	if (!SLIST_EMPTY(&slab->free))
		TAILQ_REMOVE(list, slab, link);
	SLIST_INSERT_HEAD(&slab->free, bounce, link);
	if (--slab->used) {
		TAILQ_INSERT_HEAD(list, slab, link);
	} else {
		TAILQ_INSERT_TAIL(list, slab, link);
		pool->idle_bytes += slab->bytes;
	}
	excess = pool->idle_bytes - hmem_min(pool->idle_bytes, pool->config.max_idle_bytes);
	hmem_unlock(&pool->lock);
	if (excess)
		free_idle_slabs(pool, excess, true);
}
