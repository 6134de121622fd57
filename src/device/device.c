/* SPDX-License-Identifier: BSD-2-Clause */
/* Measuring, identifying and ordering memory through the table of runtimes. */
#include "hmem/lock.h"
#include "hmem/log.h"
#include "runtime.h"

const struct hmem_runtime *const hmem_runtimes[HMEM_RUNTIME_COUNT] = {
	[HMEM_CUDA] = &hmem_cuda_runtime,
	[HMEM_HIP] = &hmem_hip_runtime,
	[HMEM_ZE] = &hmem_ze_runtime,
};

atomic_bool hmem_waits_for_hip = true;

void hmem_device_configure(const struct hmem_settings *settings)
{
	struct hmem_memory memory;

	hmem_waits_for_hip = settings->hip_wait;
	hmem_cpu_copy_configure(settings->cpu_copy);
	/* Any host address will do, as an answer is what shows that a runtime is running. */
	hmem_device_query(settings->runtimes, &hmem_waits_for_hip, &memory);
}

static bool is_in_use(enum hmem_runtime_id id)
{
	const struct hmem_libraries *libraries = &hmem_libraries[id];

	for (unsigned i = 0; i < libraries->count; i++)
		if (!libraries->each[i].missing &&
		    (!hmem_runtimes[id]->in_use || hmem_runtimes[id]->in_use(i)))
			return true;
	return false;
}

bool hmem_device_in_use(unsigned runtimes)
{
	const unsigned loaded = hmem_device_loaded(runtimes);

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (loaded & 1U << id && is_in_use(id))
			return true;
	return false;
}

static bool query_again(const struct hmem_memory *memory, uintptr_t addr, struct hmem_memory *next)
{
	return hmem_device_query(1U << memory->runtime, (const void *)addr, next) &&
	       !(next->flags & HMEM_MEMORY_UNKNOWN);
}

void hmem_device_measure(struct hmem_memory *memory)
{
	if (hmem_runtimes[memory->runtime]->measure && !(memory->flags & HMEM_MEMORY_UNKNOWN))
		hmem_runtimes[memory->runtime]->measure(memory);
}

/* Finds the one mapping under `addr`. */
static int find_mapping(const struct hmem_memory *memory, uintptr_t addr,
			struct hmem_memory *mapping)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];
	int ret = 0;

	if (!query_again(memory, addr, mapping))
		return -FI_EFAULT;
	hmem_device_measure(mapping);
	if (runtime->narrow)
		ret = runtime->narrow(addr, mapping);
	else if (!runtime->is_mapping(mapping))
		ret = -FI_EFAULT;
	return ret || hmem_within(addr, 1, mapping->base, mapping->size) ? ret : -FI_EFAULT;
}

/* Sets `memory` to the adjacent mappings under the buffer. It fails at the first hole. */
static int walk_mappings(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	struct hmem_memory next;
	int ret = find_mapping(memory, addr, &next);

	if (ret)
		return ret;
	*memory = next;
	while (!hmem_within(addr, len, memory->base, memory->size)) {
		ret = find_mapping(memory, memory->base + memory->size, &next);
		if (ret)
			return ret;
		memory->size = next.base + next.size - memory->base;
		memory->id = hmem_fold_id(hmem_fold_id(memory->id, next.id), next.base);
		memory->flags |= HMEM_MEMORY_SPANNING | next.flags;
	}
	return 0;
}

static int refuse_overhang(const struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	return HMEM_REFUSE(FI_EFAULT,
			   "the %zu bytes at %p run past their %s allocation (%zu bytes at %p); "
			   "check the length",
			   len, (void *)addr, hmem_runtime_names[memory->runtime], memory->size,
			   (void *)memory->base);
}

/* Returns whether a buffer that seemed to run past its allocation is valid after all. */
static bool extends_far_enough(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	hmem_device_measure(memory);
	return hmem_within(addr, len, memory->base, memory->size) ||
	       (hmem_runtimes[memory->runtime]->is_mapping && !walk_mappings(memory, addr, len));
}

int hmem_device_check_overhang(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	if (memory->flags & HMEM_MEMORY_UNKNOWN)
		return hmem_refuse_unknown(memory, addr);
	return extends_far_enough(memory, addr, len) ? 0 : refuse_overhang(memory, addr, len);
}

int hmem_device_identify(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	const int ret = walk_mappings(memory, addr, len);

	if (ret == -FI_ENOSYS) {
		/* The runtime cannot list its mappings, so assume that there are several. */
		memory->flags |= HMEM_MEMORY_ANONYMOUS | HMEM_MEMORY_SPANNING;
		return 0;
	}
	return ret ? refuse_overhang(memory, addr, len) : 0;
}

bool hmem_device_reidentify(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	if (memory->flags & HMEM_MEMORY_MAPPED)
		return !walk_mappings(memory, addr, len);
	return !(memory->flags & HMEM_MEMORY_UNKNOWN) &&
	       (hmem_within(addr, len, memory->base, memory->size) ||
		extends_far_enough(memory, addr, len));
}

size_t hmem_device_reach(struct hmem_memory *memory, uintptr_t addr, size_t max)
{
	hmem_device_reidentify(memory, addr, max);
	return hmem_min(max, memory->size - (addr - memory->base));
}

enum fi_hmem_iface hmem_device_iface(enum hmem_runtime_id runtime)
{
	return hmem_runtimes[runtime]->iface;
}

bool hmem_device_is_plain(const struct hmem_memory *memory)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];

	return !(memory->flags & ~(HMEM_MEMORY_UNORDERED | HMEM_MEMORY_QUEUED)) &&
	       !(runtime->is_mapping && runtime->is_mapping(memory));
}

struct context_work {
	const struct hmem_memory *memory;
	int (*work)(void *arg);
	void *arg;
};

static int run_in_context(void *data)
{
	const struct context_work *job = data;
	const struct hmem_runtime *runtime = hmem_runtimes[job->memory->runtime];
	struct hmem_saved_context changes;
	int ret = runtime->enter ? runtime->enter(job->memory, &changes) : 0;

	if (ret)
		return ret;
	ret = job->work(job->arg);
	if (runtime->leave)
		runtime->leave(job->memory->library, &changes);
	return ret;
}

int hmem_device_run(const struct hmem_memory *memory, int (*work)(void *arg), void *arg)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];
	struct context_work job = { memory, work, arg };

	HMEM_ASSERT_MAY_BLOCK();
	if (memory->flags & HMEM_MEMORY_UNKNOWN)
		return -FI_EIO;
	return runtime->keep_last_error ?
		       runtime->keep_last_error(memory->library, run_in_context, &job) :
		       run_in_context(&job);
}

struct sync_memops_work {
	const struct hmem_memory *memory;
	uintptr_t addr;
};

static int set_sync_memops(void *data)
{
	const struct sync_memops_work *job = data;
	const struct hmem_runtime *runtime = hmem_runtimes[job->memory->runtime];

	return runtime->set_sync_memops(job->memory->library, job->addr) ? 0 : -FI_EOPNOTSUPP;
}

bool hmem_device_set_sync_memops(struct hmem_memory *memory, uintptr_t addr)
{
	struct sync_memops_work job = { memory, addr };

	if (memory->flags & HMEM_MEMORY_UNORDERED &&
	    !hmem_device_run(memory, set_sync_memops, &job))
		memory->flags &= (uint16_t)~HMEM_MEMORY_UNORDERED;
	return !(memory->flags & HMEM_MEMORY_UNORDERED);
}

static int wait_for_default_stream(void *data)
{
	const struct hmem_memory *memory = data;

	return hmem_runtimes[memory->runtime]->wait_for_default_stream(memory->library);
}

int hmem_device_sync(struct hmem_memory *memory, uintptr_t addr)
{
	if (!(memory->flags & HMEM_MEMORY_QUEUED) && hmem_device_set_sync_memops(memory, addr))
		return 0;
	memory->flags &= (uint16_t)~HMEM_MEMORY_QUEUED;
	if (!hmem_device_run(memory, wait_for_default_stream, memory))
		return 0;
	return HMEM_REFUSE(
		FI_EIO,
		"%s could not wait for earlier copies to %p; check that no kernel has faulted",
		hmem_runtime_names[memory->runtime], (void *)addr);
}

int hmem_device_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			    struct hmem_dmabuf *dmabuf)
{
	if (memory->flags & HMEM_MEMORY_MANAGED)
		return -FI_EOPNOTSUPP;
	return hmem_runtimes[memory->runtime]->open_dmabuf(memory, addr, len, dmabuf);
}

void hmem_device_close_dmabuf(const struct hmem_memory *memory, const struct hmem_dmabuf *dmabuf)
{
	hmem_runtimes[memory->runtime]->close_dmabuf(memory->library, dmabuf->fd);
}
