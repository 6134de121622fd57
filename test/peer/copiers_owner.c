/* SPDX-License-Identifier: BSD-2-Clause */
/* The process whose memory is read. It ends at the first order that it cannot carry out. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "copiers.h"

static struct hmem_copiers *copiers;
static struct greeting greeting;

static bool fill(const struct hmem_far_memory *far, size_t len, unsigned seed)
{
	const size_t filled = hmem_min(len, MOST_FILLED);
	char *tail = (char *)far->addr + len - filled;
	char *host = far->runtime == HMEM_FAR_HOST ? tail : malloc(filled);
	bool done;

	if (!host)
		return false;
	fill_pattern(host, len - filled, filled, seed);
	if (far->runtime == HMEM_FAR_HOST)
		return true;
	done = !hmem_gpu_upload(gpu, tail, host, filled);
	free(host);
	return done;
}

static bool map_host(struct order *order)
{
	void *addr = mmap(NULL, order->len, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return addr != MAP_FAILED &&
	       hmem_copiers_export(copiers, NULL, (uintptr_t)addr, order->len, &order->far);
}

static bool allocate(struct order *order)
{
	void *addr = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, order->len);
	struct hmem_memory memory;

	return addr && hmem_device_query(HMEM_ALL_RUNTIMES, addr, &memory) &&
	       hmem_copiers_export(copiers, &memory, (uintptr_t)addr, order->len, &order->far);
}

static bool obey(struct order *order)
{
	void *addr = (void *)order->far.addr;

	switch (order->verb) {
	case MAP_HOST:
		return map_host(order) && fill(&order->far, order->len, order->seed);
	case ALLOCATE:
		return allocate(order) &&
		       (!order->seed || fill(&order->far, order->len, order->seed));
	case REFILL:
		return fill(&order->far, order->len, order->seed);
	case RELEASE:
		return order->far.runtime == HMEM_FAR_HOST ?
			       !munmap(addr, order->len) :
			       !hmem_gpu_free(gpu, HMEM_GPU_PLAIN, addr);
	case SPOIL_PROOF:
		greeting.proof[1]++;
		return true;
	case CLOSE_COPIERS:
		hmem_copiers_close(copiers);
		copiers = NULL;
		return true;
	case SET_SWITCHES:
		sim()->switches = order->switches;
		return true;
	}
	return false;
}

static bool tell(int line, const void *answer, size_t len)
{
	return write(line, answer, len) == (ssize_t)len;
}

int serve_as_owner(int line, const char *folder)
{
	struct order order;

	if (read(line, &order, 1) != 1 || !load_xpmem() || (folder && !load_gpu(folder)) ||
	    hmem_copiers_open(HMEM_LOCAL_COPIERS, &copiers))
		return EXIT_FAILURE;
	greeting = (struct greeting){ *hmem_copiers_identity(copiers),
				      (uintptr_t)greeting.proof,
				      { (uint64_t)hmem_clock_ns(CLOCK_REALTIME),
					(uint64_t)getpid() } };
	if (!tell(line, &greeting, sizeof(greeting)))
		return EXIT_FAILURE;
	while (read(line, &order, sizeof(order)) == sizeof(order))
		if (!obey(&order) || !tell(line, &order.far, sizeof(order.far)))
			return EXIT_FAILURE;
	if (copiers)
		hmem_copiers_close(copiers);
	return simulator && simulator->faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
