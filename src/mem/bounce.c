/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/bounce.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIN_BUFFER_BYTES HMEM_KIB
#define USUAL_SLAB_BYTES (256 * HMEM_KIB)
#define MAX_BUFFERS_PER_SLAB (USUAL_SLAB_BYTES / MIN_BUFFER_BYTES)

enum {
	UNPOOLED = -1,
	USUAL_SLAB_CLASS = 8,
	STEPS_PER_DOUBLING = 8,
	/* Under a small limit slabs are small too, so that one size cannot take all of it. */
	MIN_SLABS_PER_LIMIT = 8
};

/* Under FI_MR_ENDPOINT, a slab has one MR for each endpoint that has used it. */
struct hmem_slab_mr {
	struct hmem_mr_ops *ops;
	struct hmem_registration registration;
	size_t users;
	LIST_ENTRY(hmem_slab_mr) link;
};

LIST_HEAD(mr_list, hmem_slab_mr);

struct hmem_slab {
	char *data;
	size_t bytes;
	atomic_uint pin_epoch[HMEM_RUNTIME_COUNT]; /* Is 0 if it was never pinned. */
	atomic_bool placed; /* It has been given the NUMA node of the first GPU that it served. */
	struct mr_list mrs;

	int size_class; /* Of its buffers. An idle slab can change it. */
	size_t capacity;
	size_t cut; /* How many of `buffers` have been handed out since it was last idle. */
	size_t used;
	SLIST_HEAD(, hmem_bounce) free;

	LIST_ENTRY(hmem_slab) all_link;
	LIST_ENTRY(hmem_slab) class_link;
	TAILQ_ENTRY(hmem_slab) idle_link;
	struct hmem_bounce buffers[];
};

void hmem_bounce_init(struct hmem_bounce_pool *pool, const struct hmem_bounce_config *config)
{
	*pool = (struct hmem_bounce_pool){ .config = *config,
					   .close_lock = PTHREAD_MUTEX_INITIALIZER,
					   .lock.needless = config->single_threaded };
	TAILQ_INIT(&pool->idle);
}

static size_t class_bytes(int size_class)
{
	const int steps = size_class - USUAL_SLAB_CLASS;

	if (steps <= 0)
		return MIN_BUFFER_BYTES << size_class;
	return (USUAL_SLAB_BYTES / STEPS_PER_DOUBLING << steps / STEPS_PER_DOUBLING) *
	       (size_t)(STEPS_PER_DOUBLING + steps % STEPS_PER_DOUBLING);
}

/* Returns HMEM_BOUNCE_CLASSES for a length that no class holds. */
static int class_of(size_t len)
{
	int size_class = 0;

	while (size_class < HMEM_BOUNCE_CLASSES && class_bytes(size_class) < len)
		size_class++;
	return size_class;
}

static size_t slab_bytes(const struct hmem_bounce_pool *pool, int size_class)
{
	size_t bytes = USUAL_SLAB_BYTES;

	while (bytes > pool->config.max_bytes / MIN_SLABS_PER_LIMIT &&
	       bytes > (size_t)getpagesize())
		bytes /= 2;
	return hmem_align_up(hmem_max(bytes, class_bytes(size_class)), (size_t)getpagesize());
}

/* A short unpooled buffer comes from malloc(), because a process has only so many mappings. */
static bool has_own_mapping(const struct hmem_slab *slab)
{
	return slab->size_class != UNPOOLED || slab->bytes >= USUAL_SLAB_BYTES;
}

static struct hmem_slab *create_slab(int size_class, size_t bytes)
{
	const size_t count = size_class == UNPOOLED ?
				     1 :
				     hmem_min(bytes / MIN_BUFFER_BYTES, MAX_BUFFERS_PER_SLAB);
	struct hmem_slab *slab = malloc(sizeof(*slab) + count * sizeof(slab->buffers[0]));

	if (!slab)
		return NULL;
	*slab = (struct hmem_slab){ .bytes = bytes, .size_class = size_class };
	slab->data = has_own_mapping(slab) ?
			     mmap(NULL, bytes, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) :
			     malloc(bytes);
	if (slab->data && slab->data != MAP_FAILED)
		return slab;
	free(slab);
	return NULL;
}

static void close_mrs(struct mr_list *mrs)
{
	struct hmem_slab_mr *mr;
	struct hmem_slab_mr *next;

	LIST_FOREACH_SAFE(mr, mrs, link, next) {
		mr->ops->close(mr->ops, &mr->registration);
		free(mr);
	}
}

static void destroy_slab(struct hmem_slab *slab)
{
	close_mrs(&slab->mrs);
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (slab->pin_epoch[id])
			hmem_device_unpin(id, slab->data);
	if (has_own_mapping(slab)) {
		HMEM_UNPOISON(slab->data, slab->size_class == UNPOOLED ? 0 : slab->bytes);
		munmap(slab->data, slab->bytes);
	} else {
		free(slab->data);
	}
	free(slab);
}

static void set_bytes(struct hmem_bounce_pool *pool, size_t bytes)
{
	struct hmem_counters *counters = pool->config.counters;

	HMEM_ASSERT_LOCKED(&pool->lock);
	pool->bytes = bytes;
	counters->pinned_bytes = bytes;
	if (bytes > counters->pinned_peak)
		counters->pinned_peak = bytes;
}

/* Frees idle slabs, the largest first, until they add up to `bytes` or none is left. */
static bool free_idle_slabs(struct hmem_bounce_pool *pool, size_t bytes)
{
	struct hmem_slab_list doomed = TAILQ_HEAD_INITIALIZER(doomed);
	struct hmem_slab *slab;
	struct hmem_slab *next;
	size_t freed = 0;

	pthread_mutex_lock(&pool->close_lock);
	hmem_lock(&pool->lock);
	while (freed < bytes && (slab = TAILQ_LAST(&pool->idle, hmem_slab_list))) {
		TAILQ_REMOVE(&pool->idle, slab, idle_link);
		LIST_REMOVE(slab, all_link);
		TAILQ_INSERT_TAIL(&doomed, slab, idle_link);
		freed += slab->bytes;
	}
	pool->idle_bytes -= freed;
	hmem_unlock(&pool->lock);

	/* The bytes count against the limit until they have been unpinned. */
	TAILQ_FOREACH_SAFE(slab, &doomed, idle_link, next)
		destroy_slab(slab);
	hmem_lock(&pool->lock);
	set_bytes(pool, pool->bytes - freed);
	hmem_unlock(&pool->lock);
	pthread_mutex_unlock(&pool->close_lock);
	return freed > 0;
}

bool hmem_bounce_flush(struct hmem_bounce_pool *pool)
{
	return free_idle_slabs(pool, SIZE_MAX);
}

static struct hmem_slab_mr *find_mr(const struct hmem_slab *slab, const struct hmem_mr_ops *mr_ops)
{
	struct hmem_slab_mr *mr;

	LIST_FOREACH(mr, &slab->mrs, link)
		if (mr->ops == mr_ops)
			break;
	return mr;
}

void hmem_bounce_close_mrs(struct hmem_bounce_pool *pool, const struct hmem_mr_ops *mr_ops)
{
	struct mr_list doomed = LIST_HEAD_INITIALIZER(doomed);
	struct hmem_slab_mr *mr;
	struct hmem_slab_mr *next;
	struct hmem_slab *slab;

	pthread_mutex_lock(&pool->close_lock);
	hmem_lock(&pool->lock);
	LIST_FOREACH(slab, &pool->all, all_link) {
		LIST_FOREACH_SAFE(mr, &slab->mrs, link, next) {
			if (mr->ops != mr_ops || mr->users)
				continue;
			LIST_REMOVE(mr, link);
			LIST_INSERT_HEAD(&doomed, mr, link);
		}
	}
	hmem_unlock(&pool->lock);
	close_mrs(&doomed);
	pthread_mutex_unlock(&pool->close_lock);
}

/* Readies a slab with no buffer in use to be cut into buffers of this class. */
static void assign(struct hmem_bounce_pool *pool, struct hmem_slab *slab, int size_class)
{
	slab->size_class = size_class;
	slab->capacity = hmem_min(slab->bytes / class_bytes(size_class), MAX_BUFFERS_PER_SLAB);
	slab->cut = 0;
	SLIST_INIT(&slab->free);
	LIST_INSERT_HEAD(&pool->partly_used[size_class], slab, class_link);
}

static struct hmem_bounce *take_from(struct hmem_slab *slab)
{
	struct hmem_bounce *bounce = SLIST_FIRST(&slab->free);

	if (bounce) {
		SLIST_REMOVE_HEAD(&slab->free, link);
	} else {
		bounce = &slab->buffers[slab->cut];
		bounce->data = slab->data + slab->cut++ * class_bytes(slab->size_class);
		bounce->slab = slab;
	}
	if (++slab->used == slab->capacity)
		LIST_REMOVE(slab, class_link);
	return bounce;
}

static struct hmem_slab *first_idle_of_at_least(const struct hmem_bounce_pool *pool, size_t bytes)
{
	struct hmem_slab *slab;

	TAILQ_FOREACH(slab, &pool->idle, idle_link)
		if (slab->bytes >= bytes)
			break;
	return slab;
}

/* Takes a buffer from a slab of its class, or else from an idle one of up to `max_slab_bytes`. */
static struct hmem_bounce *take(struct hmem_bounce_pool *pool, int size_class,
				size_t max_slab_bytes)
{
	struct hmem_bounce *bounce = NULL;
	struct hmem_slab *slab;

	hmem_lock(&pool->lock);
	slab = LIST_FIRST(&pool->partly_used[size_class]);
	if (slab) {
		bounce = take_from(slab);
	} else if ((slab = first_idle_of_at_least(pool, class_bytes(size_class))) &&
		   slab->bytes <= max_slab_bytes) {
		TAILQ_REMOVE(&pool->idle, slab, idle_link);
		pool->idle_bytes -= slab->bytes;
		assign(pool, slab, size_class);
		bounce = take_from(slab);
	}
	hmem_unlock(&pool->lock);
	return bounce;
}

/* Takes a buffer from a new slab, if the limit has room for one. */
static struct hmem_bounce *grow(struct hmem_bounce_pool *pool, int size_class)
{
	const size_t bytes = slab_bytes(pool, size_class);
	struct hmem_bounce *bounce = NULL;
	struct hmem_slab *slab;
	bool fits;

	hmem_lock(&pool->lock);
	fits = bytes <= pool->config.max_bytes - pool->bytes;
	if (fits)
		set_bytes(pool, pool->bytes + bytes);
	hmem_unlock(&pool->lock);
	if (!fits)
		return NULL;

	slab = create_slab(size_class, bytes);
	if (slab)
		HMEM_POISON(slab->data, bytes);
	hmem_lock(&pool->lock);
	if (slab) {
		LIST_INSERT_HEAD(&pool->all, slab, all_link);
		assign(pool, slab, size_class);
		bounce = take_from(slab);
	} else {
		set_bytes(pool, pool->bytes - bytes);
	}
	hmem_unlock(&pool->lock);
	return bounce;
}

/* Frees idle slabs to make room for a larger one, but only if that will be enough. */
static bool make_room(struct hmem_bounce_pool *pool, size_t bytes)
{
	size_t missing;
	bool possible;

	hmem_lock(&pool->lock);
	missing = bytes - hmem_min(bytes, pool->config.max_bytes - pool->bytes);
	possible = missing <= pool->idle_bytes;
	hmem_unlock(&pool->lock);
	return possible && free_idle_slabs(pool, missing);
}

/* Tries the ways to a pooled buffer, from the cheapest to the dearest. */
static struct hmem_bounce *find_pooled(struct hmem_bounce_pool *pool, int size_class,
				       struct hmem_progress_cb *reclaim)
{
	const size_t close_fit = 2 * hmem_max(class_bytes(size_class), USUAL_SLAB_BYTES);
	struct hmem_bounce *bounce = take(pool, size_class, close_fit);

	if (!bounce && reclaim) {
		reclaim->run(reclaim);
		bounce = take(pool, size_class, close_fit);
	}
	if (!bounce)
		bounce = grow(pool, size_class);
	if (!bounce)
		bounce = take(pool, size_class, SIZE_MAX);
	if (!bounce && make_room(pool, slab_bytes(pool, size_class)))
		bounce = grow(pool, size_class);
	return bounce;
}

static int register_slab(struct hmem_bounce_pool *pool, struct hmem_slab *slab,
			 struct hmem_mr_ops *mr_ops, struct hmem_slab_mr **registered)
{
	struct hmem_slab_mr *mr = calloc(1, sizeof(*mr));
	const int ret = mr ? mr_ops->open(mr_ops, NULL, (uintptr_t)slab->data, slab->bytes,
					  &mr->registration) :
			     -FI_ENOMEM;

	if (ret) {
		free(mr);
		return ret;
	}
	mr->ops = mr_ops;
	mr->users = 1;
	hmem_lock(&pool->lock);
	LIST_INSERT_HEAD(&slab->mrs, mr, link);
	hmem_unlock(&pool->lock);
	*registered = mr;
	return 0;
}

/* Gives the buffer its descriptor, or else puts it back. */
static int attach_mr(struct hmem_bounce_pool *pool, struct hmem_bounce *bounce,
		     struct hmem_mr_ops *mr_ops)
{
	int ret = 0;

	bounce->mr = NULL;
	bounce->desc = NULL;
	if (!mr_ops)
		return 0;
	hmem_lock(&pool->lock);
	bounce->mr = find_mr(bounce->slab, mr_ops);
	if (bounce->mr)
		bounce->mr->users++;
	hmem_unlock(&pool->lock);
	if (!bounce->mr)
		ret = register_slab(pool, bounce->slab, mr_ops, &bounce->mr);
	if (ret)
		hmem_bounce_put(pool, bounce);
	else
		bounce->desc = bounce->mr->registration.desc;
	return ret;
}

static void place(const struct hmem_bounce_pool *pool, struct hmem_slab *slab,
		  const struct hmem_memory *memory)
{
	if (slab->placed)
		return;
	/* Threads may do this twice, so that none touches the pages before it has been done. */
	hmem_device_place(memory, pool->config.pci_folder, slab->data, slab->bytes);
	slab->placed = true;
}

static void pin(struct hmem_slab *slab, const struct hmem_memory *memory)
{
	const unsigned epoch = hmem_device_pin_epoch(memory->runtime);
	atomic_uint *pinned = &slab->pin_epoch[memory->runtime];

	if (*pinned != epoch && atomic_exchange(pinned, epoch) != epoch)
		hmem_device_pin(memory, slab->data, slab->bytes);
}

static int get_unpooled(struct hmem_bounce_pool *pool, const struct hmem_bounce_request *request,
			struct hmem_bounce **bounce)
{
	struct hmem_slab *slab = create_slab(UNPOOLED, hmem_max(request->len, 1));
	int ret;

	if (!slab)
		return -FI_ENOMEM;
	slab->buffers[0] = (struct hmem_bounce){ .data = slab->data, .slab = slab };
	ret = attach_mr(pool, &slab->buffers[0], request->mr_ops);
	if (!ret)
		*bounce = &slab->buffers[0];
	return ret;
}

int hmem_bounce_get(struct hmem_bounce_pool *pool, const struct hmem_bounce_request *request,
		    struct hmem_bounce **bounce)
{
	const int size_class = class_of(request->len);
	struct hmem_bounce *pooled;

	HMEM_ASSERT_MAY_BLOCK();
	if (size_class == HMEM_BOUNCE_CLASSES)
		return -FI_ENOMEM;
	if (request->unpooled)
		return get_unpooled(pool, request, bounce);
	pooled = find_pooled(pool, size_class, request->reclaim);
	/* A registration brings the pages in, so their node is chosen first. */
	if (pooled && request->memory)
		place(pool, pooled->slab, request->memory);
	if (!pooled || attach_mr(pool, pooled, request->mr_ops)) {
		hmem_count(&pool->config.counters->bounce_overflows, 1);
		return get_unpooled(pool, request, bounce);
	}
	HMEM_UNPOISON(pooled->data, request->len);
	if (request->memory)
		pin(pooled->slab, request->memory);
	*bounce = pooled;
	return 0;
}

static void make_idle(struct hmem_bounce_pool *pool, struct hmem_slab *slab)
{
	struct hmem_slab *next = first_idle_of_at_least(pool, slab->bytes);

	LIST_REMOVE(slab, class_link);
	if (next)
		TAILQ_INSERT_BEFORE(next, slab, idle_link);
	else
		TAILQ_INSERT_TAIL(&pool->idle, slab, idle_link);
	pool->idle_bytes += slab->bytes;
}

void hmem_bounce_put(struct hmem_bounce_pool *pool, struct hmem_bounce *bounce)
{
	struct hmem_slab *slab = bounce->slab;
	size_t excess;

	HMEM_ASSERT_MAY_BLOCK();
	if (slab->size_class == UNPOOLED) {
		destroy_slab(slab);
		return;
	}
	HMEM_POISON(bounce->data, class_bytes(slab->size_class));
	hmem_lock(&pool->lock);
	if (bounce->mr)
		bounce->mr->users--;
	SLIST_INSERT_HEAD(&slab->free, bounce, link);
	if (slab->used-- == slab->capacity)
		LIST_INSERT_HEAD(&pool->partly_used[slab->size_class], slab, class_link);
	if (!slab->used)
		make_idle(pool, slab);
	excess = pool->idle_bytes - hmem_min(pool->idle_bytes, pool->config.max_idle_bytes);
	hmem_unlock(&pool->lock);
	if (excess)
		free_idle_slabs(pool, excess);
}
