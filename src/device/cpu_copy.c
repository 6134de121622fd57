/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Short copies by the CPU, through a mapping of device memory: GDRCopy's for CUDA, and the large
 * BAR for HIP. They save the several microseconds that it takes to start and await the copy engine.
 *
 * Nothing here waits for another thread's mapping or reports an error. Whenever a copy cannot be
 * made, the caller gives it to the driver, which also has the right words for a freed buffer.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "gdr_abi.h"
#include "hmem/lock.h"
#include "hmem/log.h"
#include "hmem/symbols.h"
#include "runtime.h"

/* A mapping runs this far past its window, so that a short copy never needs two of them. */
#define OVERLAP_BYTES (64 * HMEM_KIB)

enum {
	MAX_MAPPINGS = 64,
	MAX_DEVICES = 64,
	SWEEP_INTERVAL_MS = 1000,
	/* A mapping costs as much as dozens of copies, so there must not be one per message. */
	MAX_NEW_PER_SWEEP = 2 * MAX_MAPPINGS,
	/* Each row that is read is a round trip over PCIe, and each that is written has a fence. */
	MAX_ROWS_READ = 4,
	MAX_ROWS_WRITTEN = 32,
	CHECKED_BYTES = 256
};

/* The CPU's view of a part of one allocation. */
struct mapping {
	uintptr_t start;
	size_t len; /* This is 0 in a free slot. */
	struct hmem_memory memory;
	char *bytes; /* Where the CPU finds `start`, or NULL if this only remembers a refusal. */

	struct hmem_gdr_pin pin;
	void *pages;
	size_t pages_len;
};

/* One way to map device memory. */
struct mapper {
	const char *name;
	size_t window; /* Allocations are mapped in aligned parts of this size. */
	/* Above these sizes the copy engine is faster. Reads are slow, as they are not cached. */
	size_t max_read;
	size_t max_write;

	/* Sets `bytes`. Returns -FI_ENOSYS if no memory of this device can be mapped. */
	int (*map)(struct mapping *mapping);
	/* This is NULL if map() takes nothing that has to be given back. */
	void (*unmap)(const struct mapping *mapping);
	/* These return whether they have copied the bytes, and may run on many threads at once. */
	bool (*read)(const struct mapping *mapping, void *to, const char *from, size_t len);
	bool (*write)(const struct mapping *mapping, char *to, const void *from, size_t len);
};

struct slot {
	struct mapping mapping;
	uint64_t last_use;
	atomic_uint users; /* It rises only under `table.lock`. */
};

/* What is known of one GPU. The verdicts are values of `generation`. */
struct device {
	atomic_uint failed_in;
	unsigned passed_in;
	/* The self-check's own memory. It is never freed, as a free waits for running kernels. */
	struct hmem_memory scratch;
};

/*
 * The thread that holds this may make and remove mappings, which a GDRCopy connection allows to one
 * thread at a time. It also guards `gdr`, `new_mappings`, and `devices` except for `failed_in`.
 */
static pthread_mutex_t change_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	/* This guards the rest, and comes second. Changing a mapping takes both locks. */
	struct hmem_lock lock;
	uint64_t uses;
	struct slot slots[MAX_MAPPINGS];
} table;

static struct device devices[HMEM_RUNTIME_COUNT][HMEM_MAX_LIBRARIES][MAX_DEVICES];
static unsigned new_mappings;
static _Atomic int64_t next_sweep; /* This is 0 while there is nothing to sweep. */
static atomic_uint generation = 1; /* Each domain that opens has the devices checked again. */
static atomic_bool enabled = true;

atomic_uint hmem_device_mapping_count;

static struct {
	HMEM_GDR_FUNCTIONS(HMEM_ABI_POINTER)

	void *(*gdr_open)(void);
	bool loaded;
	void *connection;
} gdr;

#define GDR_SYMBOL(symbol, required, parameters) { #symbol, &gdr.symbol, required },

static bool load_gdrcopy(void)
{
	static const struct hmem_symbol symbols[] = { { "gdr_open", &gdr.gdr_open, true },
						      HMEM_GDR_FUNCTIONS(GDR_SYMBOL) };
	void *library = dlopen(HMEM_GDR_LIBRARY, RTLD_NOW);

	if (!library) {
		dlerror();
		return false;
	}
	if (!hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols)))
		return true;
	dlclose(library);
	return false;
}

static bool connect_gdrcopy(void)
{
	gdr.loaded = gdr.loaded || load_gdrcopy();
	if (gdr.loaded && !gdr.connection)
		gdr.connection = gdr.gdr_open();
	return gdr.connection != NULL;
}

/* Newer releases may ask CUDA for a dma-buf, so this runs in the memory's context. */
static int pin_and_map(void *data)
{
	struct mapping *mapping = data;
	const uintptr_t first = hmem_align_down(mapping->start, HMEM_GDR_PAGE);
	struct hmem_gdr_info info;

	mapping->pages_len = hmem_align_up(mapping->start + mapping->len, HMEM_GDR_PAGE) - first;
	if (gdr.gdr_pin_buffer(gdr.connection, first, mapping->pages_len, 0, 0, &mapping->pin))
		return -FI_EIO;
	if (gdr.gdr_get_info(gdr.connection, mapping->pin, &info) ||
	    !hmem_within(mapping->start, mapping->len, info.start, mapping->pages_len) ||
	    gdr.gdr_map(gdr.connection, mapping->pin, &mapping->pages, mapping->pages_len)) {
		gdr.gdr_unpin_buffer(gdr.connection, mapping->pin);
		return -FI_EIO;
	}
	mapping->bytes = (char *)mapping->pages + (mapping->start - info.start);
	return 0;
}

static int gdrcopy_map(struct mapping *mapping)
{
	return connect_gdrcopy() ? hmem_device_run(&mapping->memory, pin_and_map, mapping) :
				   -FI_ENOSYS;
}

/* Both calls are allowed after the memory has been freed, and neither needs a context. */
static void gdrcopy_unmap(const struct mapping *mapping)
{
	gdr.gdr_unmap(gdr.connection, mapping->pin, mapping->pages, mapping->pages_len);
	gdr.gdr_unpin_buffer(gdr.connection, mapping->pin);
}

static bool gdrcopy_read(const struct mapping *mapping, void *to, const char *from, size_t len)
{
	return !gdr.gdr_copy_from_mapping(mapping->pin, to, from, len);
}

static bool gdrcopy_write(const struct mapping *mapping, char *to, const void *from, size_t len)
{
	return !gdr.gdr_copy_to_mapping(mapping->pin, to, from, len);
}

/* The driver has mapped the memory already, or else it never will. */
static int bar_map(struct mapping *mapping)
{
	const struct hmem_runtime *runtime = hmem_runtimes[mapping->memory.runtime];
	char *bytes = runtime->host_address(mapping->memory.library, mapping->start, mapping->len);

	if (!bytes)
		return -FI_EIO;
	/* HSA may name a host address whether or not the BAR is large enough to back it. */
	if (!hmem_host_can_read(bytes) || !hmem_host_can_read(bytes + mapping->len - 1))
		return -FI_ENOSYS;
	mapping->bytes = bytes;
	return 0;
}

static bool bar_read(const struct mapping *mapping, void *to, const char *from, size_t len)
{
	memcpy(to, from, len);
	return true;
}

/* The fence empties the write-combining buffers, and a read cannot pass the writes on PCIe. */
static bool bar_write(const struct mapping *mapping, char *to, const void *from, size_t len)
{
	memcpy(to, from, len);
#ifdef __x86_64__
	__builtin_ia32_mfence();
#else
	__sync_synchronize();
#endif
	(void)*(const volatile char *)&to[len - 1];
	return true;
}

static const struct mapper mappers[HMEM_RUNTIME_COUNT] = {
	/* The windows are small because they take up BAR1, which NICs need too. */
	[HMEM_CUDA] = { .name = "GDRCopy",
			.window = 256 * HMEM_KIB,
			.max_read = 2 * HMEM_KIB,
			.max_write = 32 * HMEM_KIB,
			.map = gdrcopy_map,
			.unmap = gdrcopy_unmap,
			.read = gdrcopy_read,
			.write = gdrcopy_write },
	[HMEM_HIP] = { .name = "the large BAR",
		       .window = 1024 * HMEM_GIB,
		       .max_read = 256,
		       .max_write = OVERLAP_BYTES,
		       .map = bar_map,
		       .read = bar_read,
		       .write = bar_write },
};

static struct device *device_of(const struct hmem_memory *memory)
{
	return &devices[memory->runtime][memory->library][memory->device];
}

static bool is_same(const struct hmem_memory *a, const struct hmem_memory *b)
{
	return a->id == b->id && a->base == b->base && a->runtime == b->runtime &&
	       a->library == b->library;
}

/* Returns whether the allocation still exists, and if so describes it in `now`. */
static bool is_alive(const struct hmem_memory *memory, struct hmem_memory *now)
{
	return hmem_device_query(1U << memory->runtime, (const void *)memory->base, now) &&
	       !(now->flags & HMEM_MEMORY_UNKNOWN) && is_same(memory, now);
}

static size_t extent_of(const struct hmem_copy *copy)
{
	return (copy->rows - 1) * copy->device_pitch + copy->len;
}

static bool copy_through(const struct mapping *mapping, const struct hmem_copy *copy)
{
	const struct mapper *mapper = &mappers[mapping->memory.runtime];
	bool copied = true;

	for (size_t row = 0; copied && row < copy->rows; row++) {
		char *device =
			mapping->bytes + (copy->device - mapping->start) + row * copy->device_pitch;
		char *host = copy->host + row * copy->host_pitch;

		copied = copy->direction == HMEM_TO_HOST ?
				 mapper->read(mapping, host, device, copy->len) :
				 mapper->write(mapping, device, host, copy->len);
	}
	return copied;
}

static void unmap(struct mapping *mapping)
{
	const struct mapper *mapper = &mappers[mapping->memory.runtime];

	if (mapping->bytes && mapper->unmap)
		mapper->unmap(mapping);
	mapping->bytes = NULL;
}

static struct hmem_copy one_row(enum hmem_copy_direction direction, uintptr_t device, char *host,
				size_t len)
{
	return (struct hmem_copy){ direction, device, host, len, 1, len, len };
}

/* Returns whether the driver and the mapping show the same bytes, which it leaves in `bytes`. */
static bool reads_agree(const struct mapping *mapping, uintptr_t addr, size_t len, char *bytes)
{
	char mapped[CHECKED_BYTES];
	const struct hmem_copy by_driver = one_row(HMEM_TO_HOST, addr, bytes, len);
	const struct hmem_copy by_cpu = one_row(HMEM_TO_HOST, addr, mapped, len);

	return !hmem_engine_copy(&mapping->memory, &by_driver) && copy_through(mapping, &by_cpu) &&
	       !memcmp(bytes, mapped, len);
}

/* The CPU writes only after it has read the driver's pattern, which shows where it is writing. */
static bool carries_patterns(const struct mapping *mapping)
{
	uint64_t words[CHECKED_BYTES / sizeof(uint64_t)];
	const struct hmem_copy write =
		one_row(HMEM_TO_DEVICE, mapping->start, (char *)words, CHECKED_BYTES);
	char seen[CHECKED_BYTES];

	/* The clock keeps an earlier check's pattern from passing for this one's. */
	for (size_t i = 0; i < HMEM_COUNT(words); i++)
		words[i] = hmem_fold_id((uint64_t)hmem_clock_ns(CLOCK_MONOTONIC), i);
	if (hmem_engine_copy(&mapping->memory, &write) ||
	    !reads_agree(mapping, mapping->start, CHECKED_BYTES, seen) ||
	    memcmp(seen, words, CHECKED_BYTES) != 0)
		return false;
	for (size_t i = 0; i < HMEM_COUNT(words); i++)
		words[i] = ~words[i];
	return copy_through(mapping, &write) &&
	       reads_agree(mapping, mapping->start, CHECKED_BYTES, seen) &&
	       !memcmp(seen, words, CHECKED_BYTES);
}

static int allocate_scratch(void *data)
{
	const struct hmem_memory *near = data;
	struct hmem_memory found;
	uintptr_t addr = 0;

	if (hmem_runtimes[near->runtime]->allocate(near->library, CHECKED_BYTES, &addr) ||
	    !hmem_device_query(1U << near->runtime, (const void *)addr, &found) ||
	    !hmem_within(found.base, CHECKED_BYTES, addr, found.size))
		return -FI_ENOMEM;
	device_of(near)->scratch = found;
	return 0;
}

/*
 * Tries both directions on memory of our own, because the application's may not be written, and
 * may hold only zeros, as a broken mapping does. Returns -FI_ENOSYS if the bytes are wrong.
 */
static int check_device(struct hmem_memory near)
{
	const struct hmem_memory *scratch = &device_of(&near)->scratch;
	struct mapping mapping = { .len = CHECKED_BYTES };
	int ret = 0;

	if (!scratch->base || !is_alive(scratch, &mapping.memory))
		ret = hmem_device_run(&near, allocate_scratch, &near);
	if (ret)
		return ret;
	mapping.memory = *scratch;
	mapping.start = scratch->base;
	ret = mappers[near.runtime].map(&mapping);
	if (ret)
		return ret;
	ret = carries_patterns(&mapping) ? 0 : -FI_ENOSYS;
	unmap(&mapping);
	HMEM_INFO("%s %s its check on %s device %d", mappers[near.runtime].name,
		  ret ? "failed" : "passed", hmem_runtime_names[near.runtime], near.device);
	return ret;
}

/* Leaves `bytes` NULL unless the mapping works. It reads only bytes that the copy covers. */
static void map_and_check(struct mapping *mapping, const struct hmem_copy *copy)
{
	struct device *device = device_of(&mapping->memory);
	const unsigned current = generation;
	struct hmem_memory now;
	char seen[CHECKED_BYTES];
	int ret = mappers[mapping->memory.runtime].map(mapping);

	/* Had the memory been replaced, its successor would be filed under the old id. */
	if (!ret && !(is_alive(&mapping->memory, &now) && hmem_device_is_plain(&now)))
		ret = -FI_EOPNOTSUPP;
	if (!ret && device->passed_in != current)
		ret = check_device(mapping->memory);
	if (!ret)
		device->passed_in = current;
	else if (ret == -FI_ENOSYS)
		device->failed_in = current;
	if (ret || !reads_agree(mapping, copy->device, hmem_min(copy->len, CHECKED_BYTES), seen))
		unmap(mapping);
}

/* Empties a slot unless a copy is using it. The caller holds change_lock. */
static bool try_to_empty(struct slot *slot)
{
	struct mapping mapping = slot->mapping;
	bool idle;

	hmem_lock(&table.lock);
	idle = !slot->users;
	if (idle)
		slot->mapping.len = 0;
	hmem_unlock(&table.lock);
	if (idle && mapping.len) {
		unmap(&mapping);
		hmem_device_mapping_count--;
	}
	return idle;
}

/* Returns a free slot, or else the idle one that was used least recently, or else NULL. */
static struct slot *choose_slot(void)
{
	struct slot *chosen = NULL;

	hmem_lock(&table.lock);
	for (struct slot *slot = table.slots; slot < table.slots + MAX_MAPPINGS; slot++) {
		if (!slot->mapping.len) {
			chosen = slot;
			break;
		}
		if (!slot->users && (!chosen || slot->last_use < chosen->last_use))
			chosen = slot;
	}
	hmem_unlock(&table.lock);
	return chosen;
}

/* Removes the mappings of what was allocated at these addresses before. */
static void remove_predecessors(const struct hmem_memory *memory)
{
	for (struct slot *slot = table.slots; slot < table.slots + MAX_MAPPINGS; slot++) {
		const struct hmem_memory *old = &slot->mapping.memory;

		if (slot->mapping.len && !is_same(old, memory) &&
		    old->base < memory->base + memory->size && memory->base < old->base + old->size)
			try_to_empty(slot);
	}
}

/* Returns the slot that covers the copy, with one more user, or NULL. */
static struct slot *find_slot(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	const size_t extent = extent_of(copy);
	struct slot *found = NULL;

	hmem_lock(&table.lock);
	for (struct slot *slot = table.slots; !found && slot < table.slots + MAX_MAPPINGS; slot++)
		if (hmem_within(copy->device, extent, slot->mapping.start, slot->mapping.len) &&
		    is_same(&slot->mapping.memory, memory))
			found = slot;
	if (found) {
		found->users++;
		found->last_use = ++table.uses;
	}
	hmem_unlock(&table.lock);
	return found;
}

/* Sets `mapping` to the part of the allocation that is to be mapped for this copy. */
static bool choose_range(const struct hmem_memory *memory, const struct hmem_copy *copy,
			 struct mapping *mapping)
{
	const size_t window = mappers[memory->runtime].window;
	const uintptr_t first = hmem_align_down(copy->device, window);

	*mapping = (struct mapping){ .memory = *memory, .start = hmem_max(first, memory->base) };
	mapping->len = hmem_min(first + window + OVERLAP_BYTES, memory->base + memory->size) -
		       mapping->start;
	return hmem_within(copy->device, extent_of(copy), mapping->start, mapping->len);
}

/* Files a mapping or a refusal for the copy. The caller holds change_lock. */
static void add_mapping(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	struct mapping mapping;
	struct slot *slot;

	remove_predecessors(memory);
	if (new_mappings == MAX_NEW_PER_SWEEP || !choose_range(memory, copy, &mapping))
		return;
	slot = choose_slot();
	if (!slot || !try_to_empty(slot))
		return;
	map_and_check(&mapping, copy);
	if (device_of(memory)->failed_in == generation && !mapping.bytes)
		return;
	new_mappings++;
	hmem_device_mapping_count++;
	if (!next_sweep)
		next_sweep = hmem_coarse_ms() + SWEEP_INTERVAL_MS;
	hmem_lock(&table.lock);
	slot->mapping = mapping;
	hmem_unlock(&table.lock);
}

static HMEM_OUT_OF_LINE struct slot *make_slot(const struct hmem_memory *memory,
					       const struct hmem_copy *copy)
{
	struct slot *slot;

	if (pthread_mutex_trylock(&change_lock))
		return NULL;
	slot = find_slot(memory, copy);
	if (!slot) {
		add_mapping(memory, copy);
		slot = find_slot(memory, copy);
	}
	pthread_mutex_unlock(&change_lock);
	return slot;
}

void hmem_device_sweep_mappings(void)
{
	struct hmem_memory now;

	if (!next_sweep || hmem_coarse_ms() < next_sweep || pthread_mutex_trylock(&change_lock))
		return;
	for (struct slot *slot = table.slots; slot < table.slots + MAX_MAPPINGS; slot++)
		if (slot->mapping.len &&
		    (!slot->mapping.bytes || !is_alive(&slot->mapping.memory, &now)))
			try_to_empty(slot);
	new_mappings = 0;
	next_sweep = hmem_device_mapping_count ? hmem_coarse_ms() + SWEEP_INTERVAL_MS : 0;
	pthread_mutex_unlock(&change_lock);
}

bool hmem_device_flush_mappings(void)
{
	bool any = false;

	if (!next_sweep)
		return false;
	pthread_mutex_lock(&change_lock);
	for (struct slot *slot = table.slots; slot < table.slots + MAX_MAPPINGS; slot++) {
		const bool mapped = slot->mapping.len && slot->mapping.bytes;

		any |= try_to_empty(slot) && mapped;
	}
	new_mappings = 0;
	if (!hmem_device_mapping_count)
		next_sweep = 0;
	pthread_mutex_unlock(&change_lock);
	return any;
}

bool hmem_cpu_may_copy(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	const struct mapper *mapper = &mappers[memory->runtime];
	const bool reads = copy->direction == HMEM_TO_HOST;

	return enabled && copy->direction != HMEM_FROM_IMPORT &&
	       copy->rows <= (reads ? MAX_ROWS_READ : MAX_ROWS_WRITTEN) &&
	       copy->len * copy->rows <= (reads ? mapper->max_read : mapper->max_write) &&
	       !(memory->flags & ~(HMEM_MEMORY_UNORDERED | HMEM_MEMORY_QUEUED)) &&
	       memory->device >= 0 && memory->device < MAX_DEVICES &&
	       device_of(memory)->failed_in != generation;
}

/*
 * The caller's description may be as old as a posted receive, and the CPU faults on memory that has
 * since been freed, so the driver is asked again. GDRCopy also requires SYNC_MEMOPS.
 */
static bool may_touch(const struct hmem_memory *memory)
{
	struct hmem_memory now;

	return is_alive(memory, &now) && !(now.flags & HMEM_MEMORY_UNORDERED);
}

bool hmem_cpu_copy(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	struct slot *slot = find_slot(memory, copy);
	bool copied;

	if (!slot)
		slot = make_slot(memory, copy);
	if (!slot)
		return false;
	copied = slot->mapping.bytes && may_touch(memory) && copy_through(&slot->mapping, copy);
	slot->users--;
	return copied;
}

void hmem_cpu_copy_configure(bool on)
{
	enabled = on;
	generation++;
	if (!on)
		hmem_device_flush_mappings();
}

/* A child inherits no mapping, and GDRCopy's module refuses it the parent's connection. */
void hmem_cpu_copy_forked(void)
{
	pthread_mutex_init(&change_lock, NULL);
	memset(&table, 0, sizeof(table));
	hmem_device_mapping_count = 0;
	new_mappings = 0;
	next_sweep = 0;
	gdr.connection = NULL;
	generation++;
}
