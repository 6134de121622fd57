/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions, as the kernel registers them, and DMA through their keys. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>

#include "hmem/simgpu.h"
#include "internal.h"

#undef ibv_reg_mr

struct region {
	struct ibv_mr mr;
	uint64_t iova;
	unsigned access;
	struct simgpu_pin *pin; /* NULL for host memory */
};

/* A key's low bits are its slot. The rest differ each time, so that a closed key stays invalid. */
static struct region *regions[MAX_MRS];
static uint32_t last_key;

/* The program loads the simulated GPU, if it wants one. NULL until then. */
static void *find_in_simulator(const char *name)
{
	static void *_Atomic library;

	if (!library)
		library = dlopen(SIMGPU_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
	return library ? dlsym(library, name) : NULL;
}

#define SIMULATOR(function) ((__typeof__(&(function)))find_in_simulator(#function))

static bool is_device_address(const void *addr)
{
	bool (*ask)(const void *) = SIMULATOR(simgpu_is_device_address);

	return ask && ask(addr);
}

/* The kernel pins pages only if all are mapped, and allow the access that the NIC will have. */
static bool can_pin_pages(uintptr_t start, size_t len, bool writes)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	const uintptr_t end = start + len;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		return false;
	while (start < end && getline(&line, &size, maps) > 0) {
		char *rest;
		const uintptr_t low = strtoull(line, &rest, 16);
		const uintptr_t high = strtoull(rest + 1, &rest, 16);

		if (high <= start)
			continue;
		if (low > start || rest[1] != 'r' || (writes && rest[2] != 'w'))
			break;
		start = high;
	}
	free(line);
	fclose(maps);
	return start >= end;
}

/* A peer-memory module takes neither managed memory nor a stream-ordered pool's. */
static struct simgpu_pin *pin_as_peer_memory(const void *addr, size_t len)
{
	struct simgpu_facts facts;

	if (standin.switches.no_peer_memory || !SIMULATOR(simgpu_describe)(addr, &facts) ||
	    !facts.rdma_capable)
		return NULL;
	return SIMULATOR(simgpu_pin)(addr, len);
}

static bool assign_key(struct region *region)
{
	bool found = false;

	pthread_mutex_lock(&standin_lock);
	for (int tries = 0; tries < MAX_MRS && !found; tries++)
		found = !regions[++last_key % MAX_MRS];
	if (found) {
		regions[last_key % MAX_MRS] = region;
		region->mr.lkey = region->mr.rkey = last_key;
	}
	pthread_mutex_unlock(&standin_lock);
	return found;
}

/* Takes the pin. */
static struct ibv_mr *add_region(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				 unsigned access, struct simgpu_pin *pin)
{
	struct region *region = malloc(sizeof(*region));

	if (region) {
		*region = (struct region){
			.mr = { .context = pd->context, .pd = pd, .addr = addr, .length = len },
			.iova = iova,
			.access = access,
			.pin = pin
		};
		if (assign_key(region))
			return &region->mr;
	}
	free(region);
	if (pin)
		SIMULATOR(simgpu_unpin)(pin);
	return fail_with(ENOMEM);
}

/* The efa driver refuses the access that its device lacks. */
static int check_request(size_t len, unsigned access)
{
	if (!len || (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)))
		return EINVAL;
	if (access & IBV_ACCESS_REMOTE_ATOMIC ||
	    (access & IBV_ACCESS_REMOTE_WRITE && standin.switches.no_rdma_write))
		return EOPNOTSUPP;
	return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	const int error = check_request(length, access);
	struct simgpu_pin *pin = NULL;

	if (error)
		return fail_with(error);
	if (is_device_address(addr))
		pin = pin_as_peer_memory(addr, length);
	if (!pin && !can_pin_pages((uintptr_t)addr, length, access & IBV_ACCESS_LOCAL_WRITE))
		return fail_with(EFAULT);
	return add_region(pd, addr, length, iova, access, pin);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	const int error = fcntl(fd, F_GETFD) < 0 ? EBADF : check_request(length, access);
	struct simgpu_pin *pin = NULL;

	if (error)
		return fail_with(error);
	if (is_device_address((void *)iova))
		pin = SIMULATOR(simgpu_pin_dmabuf)(fd, offset, (void *)iova, length);
	if (!pin)
		return fail_with(EINVAL);
	standin.dmabuf_registrations++;
	return add_region(pd, (void *)iova, length, iova, access, pin);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct region *region = (struct region *)mr;

	pthread_mutex_lock(&standin_lock);
	regions[mr->lkey % MAX_MRS] = NULL;
	pthread_mutex_unlock(&standin_lock);
	if (region->pin)
		SIMULATOR(simgpu_unpin)(region->pin);
	free(region);
	return 0;
}

static const struct region *find_region(const struct ibv_pd *pd, const struct ibv_sge *segment,
					unsigned access)
{
	const struct region *region = regions[segment->lkey % MAX_MRS];

	if (region && region->mr.lkey == segment->lkey && region->mr.pd == pd &&
	    (region->access & access) == access &&
	    hmem_within(segment->addr, segment->length, region->iova, region->mr.length))
		return region;
	standin.protection_errors++;
	return NULL;
}

static void move(const struct region *region, uint64_t iova, char *bytes, size_t len, bool writes)
{
	char *addr = (char *)region->mr.addr + (iova - region->iova);

	if (!region->pin) {
		memmove(writes ? addr : bytes, writes ? bytes : addr, len);
		return;
	}
	if (writes)
		SIMULATOR(simgpu_dma_write)(region->pin, addr, bytes, len);
	else
		SIMULATOR(simgpu_dma_read)(region->pin, addr, bytes, len);
	standin.device_bytes += len;
}

static bool dma(const struct ibv_pd *pd, const struct segments *segments, unsigned access,
		char *bytes, size_t len, bool writes)
{
	for (size_t i = 0; i < segments->count; i++) {
		const struct ibv_sge *segment = &segments->list[i];
		const size_t part = hmem_min(len, segment->length);
		const struct region *region;

		if (!part)
			continue;
		region = find_region(pd, segment, access);
		if (!region)
			return false;
		move(region, segment->addr, bytes, part, writes);
		bytes += part;
		len -= part;
	}
	return true;
}

bool memory_gather(const struct ibv_pd *pd, const struct segments *from, unsigned access, char *to,
		   size_t len)
{
	return dma(pd, from, access, to, len, false);
}

bool memory_scatter(const struct ibv_pd *pd, const struct segments *to, unsigned access,
		    const char *from, size_t len)
{
	return dma(pd, to, access, (char *)from, len, true);
}
