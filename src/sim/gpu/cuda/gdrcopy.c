/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libgdrapi whose pins are persistent: they keep freed memory alive, and never show what is
 * allocated in its place. Only its own two copy functions can reach the bytes of a mapping.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../device/gdr_abi.h"
#include "../sim.h"

HMEM_GDR_FUNCTIONS(SIM_DECLARE)

/* No allocation starts between two multiples of this. */
#define ALLOCATION_STEP ((size_t)256)

struct connection {
	pid_t owner;
	atomic_bool busy;
};

/* Small allocations share a GPU page, so a pin has a part for each that it covers. */
struct part {
	SLIST_ENTRY(part) link;
	uintptr_t start;
	size_t len;
	struct simgpu_pin *pin;
};

struct pin {
	uintptr_t start;
	size_t len;
	SLIST_HEAD(, part) parts;
	char *mapped;
	size_t mapped_len;
};

static struct pin *pin_of(struct hmem_gdr_pin handle)
{
	return (struct pin *)handle.handle;
}

SIMGPU_API void *gdr_open(void)
{
	struct connection *connection =
		sim_state.switches.gdrcopy ? calloc(1, sizeof(*connection)) : NULL;

	if (connection)
		connection->owner = getpid();
	return connection;
}

SIMGPU_API int gdr_close(void *connection)
{
	free(connection);
	return 0;
}

/* The real library keeps a connection's pins in a list that has no lock. */
static bool enter(struct connection *connection)
{
	if (connection->owner != getpid())
		return false;
	if (atomic_exchange(&connection->busy, true))
		sim_fault("two threads used one GDRCopy connection at once");
	return true;
}

static void release(struct pin *pin)
{
	struct part *part;
	struct part *next;

	SLIST_FOREACH_SAFE(part, &pin->parts, link, next) {
		simgpu_unpin(part->pin);
		free(part);
	}
	free(pin);
}

/* Returns where the next allocation may start. */
static uintptr_t add_part(struct pin *pin, uintptr_t addr)
{
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);
	struct part *part = memory && memory->kind == SIMGPU_PLAIN ? malloc(sizeof(*part)) : NULL;

	if (!part)
		return addr + ALLOCATION_STEP;
	part->start = addr;
	part->len = hmem_min(memory->base + memory->size, pin->start + pin->len) - addr;
	part->pin = simgpu_pin((const void *)addr, part->len);
	SLIST_INSERT_HEAD(&pin->parts, part, link);
	return hmem_align_up(addr + part->len, ALLOCATION_STEP);
}

static int pin_range(uintptr_t addr, size_t len, struct hmem_gdr_pin *handle)
{
	struct pin *pin = sim_state.switches.gdrcopy_no_room ? NULL : calloc(1, sizeof(*pin));

	if (!pin)
		return ENOMEM;
	pin->start = addr;
	pin->len = len;
	sim_lock();
	for (uintptr_t at = hmem_align_down(addr, ALLOCATION_STEP); at < addr + len;)
		at = add_part(pin, at);
	sim_unlock();
	if (SLIST_EMPTY(&pin->parts)) {
		release(pin);
		return EINVAL;
	}
	sim_state.gdr_pins++;
	sim_state.gdr_pinned_bytes += len;
	handle->handle = (unsigned long)pin;
	return 0;
}

int gdr_pin_buffer(void *opened, unsigned long addr, size_t len, uint64_t token, uint32_t space,
		   struct hmem_gdr_pin *handle)
{
	struct connection *connection = opened;
	int result;

	if (!enter(connection))
		return EACCES;
	result = sim_state.switches.gdrcopy ? pin_range(addr, len, handle) : ENODEV;
	connection->busy = false;
	return result;
}

int gdr_unpin_buffer(void *opened, struct hmem_gdr_pin handle)
{
	struct connection *connection = opened;
	struct pin *pin = pin_of(handle);

	if (!enter(connection))
		return EACCES;
	if (pin->mapped)
		sim_fault("GDRCopy was told to unpin memory that is still mapped");
	sim_state.gdr_pinned_bytes -= pin->len;
	release(pin);
	connection->busy = false;
	return 0;
}

int gdr_get_info(void *connection, struct hmem_gdr_pin handle, struct hmem_gdr_info *info)
{
	const struct pin *pin = pin_of(handle);
	const uintptr_t first = hmem_align_down(pin->start, HMEM_GDR_PAGE);

	*info = (struct hmem_gdr_info){
		.start = first,
		.size = hmem_align_up(pin->start + pin->len, HMEM_GDR_PAGE) - first,
		.page_size = HMEM_GDR_PAGE,
	};
	return 0;
}

int gdr_map(void *connection, struct hmem_gdr_pin handle, void **mapped, size_t len)
{
	struct pin *pin = pin_of(handle);
	void *range;

	if (pin->mapped)
		return EAGAIN;
	if (pin->start % HMEM_GDR_PAGE || len > hmem_align_up(pin->len, HMEM_GDR_PAGE))
		return EINVAL;
	range = mmap(NULL, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (range == MAP_FAILED)
		return ENOMEM;
	*mapped = pin->mapped = range;
	pin->mapped_len = len;
	return 0;
}

int gdr_unmap(void *connection, struct hmem_gdr_pin handle, void *mapped, size_t len)
{
	struct pin *pin = pin_of(handle);

	if (!mapped || mapped != pin->mapped || len != pin->mapped_len)
		return EINVAL;
	munmap(mapped, len);
	pin->mapped = NULL;
	return 0;
}

/* Every copy in either direction is made here. It waits for no copy that has yet to land. */
static int copy(const struct pin *pin, const char *mapped, void *host, size_t len, bool writes)
{
	const uintptr_t addr = pin->start + ((uintptr_t)mapped - (uintptr_t)pin->mapped);
	const struct part *part;

	if (!pin->mapped)
		return EINVAL;
	SLIST_FOREACH(part, &pin->parts, link)
		if (part->pin && hmem_within(addr, len, part->start, part->len))
			break;
	if (!part) {
		sim_fault("a copy through GDRCopy left the allocation that was pinned");
		return EINVAL;
	}
	sim_model_mapped_copy(writes, len);
	if (!sim_state.uncounted)
		hmem_count(&sim_state.gdr_copies, 1);
	if (!writes && sim_state.switches.gdrcopy_reads_zeros)
		memset(host, 0, len);
	else if (!writes)
		simgpu_dma_read(part->pin, (const void *)addr, host, len);
	else if (!sim_state.switches.gdrcopy_loses_writes)
		simgpu_dma_write(part->pin, (void *)addr, host, len);
	return 0;
}

int gdr_copy_to_mapping(struct hmem_gdr_pin handle, void *mapped, const void *host, size_t len)
{
	return copy(pin_of(handle), mapped, (void *)host, len, true);
}

int gdr_copy_from_mapping(struct hmem_gdr_pin handle, void *host, const void *mapped, size_t len)
{
	return copy(pin_of(handle), mapped, host, len, false);
}
