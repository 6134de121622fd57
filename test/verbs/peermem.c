/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A preloaded stand-in for the kernel's peer-memory module and for dma-buf, through which an RDMA
 * device reaches the simulated GPU. It pins the simulator's memory, and registers the host alias of
 * the pin under the device address. A pin outlives a free, so a stale registration moves the wrong
 * bytes, as on hardware.
 *
 * While HMEM_TEST_DMABUF_ONLY is set it is a node with no such module, whose kernel refuses a
 * device address.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "hmem/simgpu.h"
#include "hmem/util.h"

/* These are only passed on, so the build needs no header of rdma-core. */
struct ibv_mr;
struct ibv_pd;

SIMGPU_API struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t len, int access);
SIMGPU_API struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
					   unsigned access);
SIMGPU_API struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len,
					    uint64_t iova, int fd, int access);
SIMGPU_API int ibv_dereg_mr(struct ibv_mr *mr);

struct region {
	LIST_ENTRY(region) link;
	struct ibv_mr *mr;
	struct simgpu_pin *pin;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `regions` */
static LIST_HEAD(, region) regions;

/* RTLD_NEXT would miss a libibverbs that only a provider's plugin has loaded. */
static void *real(const char *name)
{
	return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name);
}

static struct ibv_mr *register_host(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				    unsigned access)
{
	typeof(ibv_reg_mr_iova2) *reg = real("ibv_reg_mr_iova2");

	return reg(pd, addr, len, iova, access);
}

static struct ibv_mr *refuse(struct simgpu_pin *pin, int error)
{
	simgpu_unpin(pin);
	errno = error;
	return NULL;
}

/* Takes over the pin, which may be NULL. */
static struct ibv_mr *register_pin(struct ibv_pd *pd, struct simgpu_pin *pin, size_t len,
				   uint64_t iova, unsigned access)
{
	void *alias = pin ? simgpu_pin_alias(pin) : NULL;
	struct region *region;
	struct ibv_mr *mr;

	if (!alias)
		return refuse(pin, EFAULT);
	region = malloc(sizeof(*region));
	mr = region ? register_host(pd, alias, len, iova, access) : NULL;
	if (!mr) {
		const int error = errno;

		free(region);
		return refuse(pin, error);
	}
	*region = (struct region){ .mr = mr, .pin = pin };
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&regions, region, link);
	pthread_mutex_unlock(&lock);
	return mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				unsigned access)
{
	if (simgpu_is_device_address(addr) && !getenv("HMEM_TEST_DMABUF_ONLY"))
		return register_pin(pd, simgpu_pin(addr, len), len, iova, access);
	return register_host(pd, addr, len, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t len, int access)
{
	return ibv_reg_mr_iova2(pd, addr, len, (uintptr_t)addr, (unsigned)access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len, uint64_t iova,
				 int fd, int access)
{
	/* libfabric 2.7 takes this answer to mean that the driver knows dma-bufs. */
	if (fd < 0)
		return refuse(NULL, EBADF);
	return register_pin(pd, simgpu_pin_dmabuf(fd, offset, (void *)iova, len), len, iova,
			    (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	typeof(ibv_dereg_mr) *dereg = real("ibv_dereg_mr");
	struct region *region;
	int ret;

	/* The lock is held throughout, as a new MR may get this one's address at once. */
	pthread_mutex_lock(&lock);
	region = LIST_FIRST(&regions);
	while (region && region->mr != mr)
		region = LIST_NEXT(region, link);
	ret = dereg(mr);
	if (region && !ret) {
		LIST_REMOVE(region, link);
		simgpu_unpin(region->pin);
		free(region);
	}
	pthread_mutex_unlock(&lock);
	return ret;
}
