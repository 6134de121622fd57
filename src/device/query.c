/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding which library of which runtime an address belongs to.
 *
 * A library that is too old, broken or shut down cannot claim its memory, and neither can one that
 * has freed it. The CPU would fault on such an address, so wherever there is reason to suspect one,
 * the kernel is asked whether it can be read. Host traffic goes on in any case.
 */
#include "hmem/host.h"
#include "hmem/lock.h"
#include "hmem/log.h"
#include "runtime.h"

enum {
	REGION_SHIFT = 21,
	REGION_SLOTS = 512,
	LIBRARY_BITS = 4
};

_Static_assert(HMEM_MAX_LIBRARIES <= 1 << LIBRARY_BITS, "a library's number fits");

/*
 * Regions of 2 MiB in which device memory was lately seen. Each entry is the region's address, with
 * the runtime and the library in its low bits. It is only a hint, so threads may overwrite it.
 */
static _Atomic uintptr_t device_regions[REGION_SLOTS];

static _Atomic uintptr_t *region_slot(const void *addr)
{
	return &device_regions[((uintptr_t)addr >> REGION_SHIFT) % REGION_SLOTS];
}

HMEM_INLINE void note_device_region(const void *addr, const struct hmem_memory *memory)
{
	const uintptr_t entry = hmem_align_down((uintptr_t)addr, 1U << REGION_SHIFT) |
				(uintptr_t)memory->runtime << LIBRARY_BITS | memory->library;

	if (HMEM_UNLIKELY(atomic_load_explicit(region_slot(addr), memory_order_relaxed) != entry))
		atomic_store_explicit(region_slot(addr), entry, memory_order_relaxed);
}

void hmem_forget_device_regions(void)
{
	for (size_t i = 0; i < REGION_SLOTS; i++)
		atomic_store_explicit(&device_regions[i], 0, memory_order_relaxed);
}

/* Programs register the whole address space from NULL on, and no driver hands that out. */
static bool would_fault(const void *addr)
{
	return addr && !hmem_host_can_read(addr);
}

static HMEM_OUT_OF_LINE bool describe_gone(unsigned runtimes, const void *addr, uintptr_t entry,
					   struct hmem_memory *memory)
{
	const uint8_t runtime = (uint8_t)entry >> LIBRARY_BITS;

	if (!entry || !(runtimes & 1U << runtime))
		return false;
	if (!would_fault(addr)) {
		atomic_store_explicit(region_slot(addr), 0, memory_order_relaxed);
		return false;
	}
	*memory = (struct hmem_memory){ .runtime = runtime,
					.library = (uint8_t)(entry % (1U << LIBRARY_BITS)),
					.flags = HMEM_MEMORY_UNKNOWN | HMEM_MEMORY_GONE };
	return true;
}

/* Returns whether an address that no runtime claims was device memory before a free or a reset. */
HMEM_INLINE bool is_gone(unsigned runtimes, const void *addr, struct hmem_memory *memory)
{
	const uintptr_t entry = atomic_load_explicit(region_slot(addr), memory_order_relaxed);

	return HMEM_UNLIKELY(entry >> REGION_SHIFT == (uintptr_t)addr >> REGION_SHIFT) &&
	       describe_gone(runtimes, addr, entry, memory);
}

/* Never returns HMEM_NOT_RUNNING. For HMEM_NO_ANSWER it makes `memory` name the library. */
HMEM_INLINE enum hmem_answer ask_library(enum hmem_runtime_id id, unsigned index, const void *addr,
					 struct hmem_memory *memory)
{
	struct hmem_library *library = &hmem_libraries[id].each[index];
	const enum hmem_answer answer = HMEM_UNLIKELY(library->missing) ?
						HMEM_NO_ANSWER :
						hmem_runtimes[id]->query(index, addr, memory);

	if (HMEM_LIKELY(answer == HMEM_MINE || answer == HMEM_NOT_MINE)) {
		hmem_set_flag(&library->has_run);
		if (answer == HMEM_MINE)
			memory->runtime = (uint8_t)id;
		return answer;
	}
	if (answer == HMEM_NOT_RUNNING && !library->has_run)
		return HMEM_NOT_MINE;
	*memory = (struct hmem_memory){ .runtime = (uint8_t)id,
					.library = (uint8_t)index,
					.flags = HMEM_MEMORY_UNKNOWN };
	return HMEM_NO_ANSWER;
}

/*
 * Copies of HIP that share one HSA see each other's memory as anonymous, so such an answer stands
 * only if no copy has a better one. The last owner is asked first, which leaves idle copies alone.
 */
static HMEM_OUT_OF_LINE enum hmem_answer ask_each_library(enum hmem_runtime_id id, const void *addr,
							  struct hmem_memory *memory)
{
	struct hmem_libraries *libraries = &hmem_libraries[id];
	const unsigned first = libraries->first_to_ask;
	const unsigned count = libraries->count;
	enum hmem_answer best = HMEM_NOT_MINE;

	for (unsigned i = 0; i < count; i++) {
		const unsigned index = (first + i) % count;
		struct hmem_memory found;
		const enum hmem_answer answer = ask_library(id, index, addr, &found);

		if (answer == HMEM_MINE && !(found.flags & HMEM_MEMORY_ANONYMOUS)) {
			/* Each library counts its ids for itself. */
			found.id = index ? hmem_fold_id(found.id, index) : found.id;
			*memory = found;
			if (i)
				libraries->first_to_ask = index;
			return HMEM_MINE;
		}
		if (answer != HMEM_NOT_MINE && best != HMEM_MINE) {
			best = answer;
			*memory = found;
		}
	}
	return best;
}

HMEM_INLINE enum hmem_answer ask_runtimes(unsigned runtimes, const void *addr,
					  struct hmem_memory *memory)
{
	enum hmem_answer best = HMEM_NOT_MINE;

	for (runtimes &= hmem_attached_runtimes; runtimes; runtimes &= runtimes - 1) {
		const enum hmem_runtime_id id = (enum hmem_runtime_id)__builtin_ctz(runtimes);
		const enum hmem_answer answer = HMEM_LIKELY(hmem_libraries[id].count == 1) ?
							ask_library(id, 0, addr, memory) :
							ask_each_library(id, addr, memory);

		if (answer == HMEM_MINE)
			return answer;
		if (answer == HMEM_NO_ANSWER)
			best = answer;
	}
	return best;
}

HMEM_INLINE bool conclude(unsigned runtimes, enum hmem_answer answer, const void *addr,
			  struct hmem_memory *memory)
{
	if (answer == HMEM_MINE) {
		note_device_region(addr, memory);
		return true;
	}
	return HMEM_LIKELY(answer == HMEM_NOT_MINE) ? is_gone(runtimes, addr, memory) :
						      would_fault(addr);
}

/* Concludes from `answer`, unless there are now more than `known` libraries to ask. */
static HMEM_OUT_OF_LINE bool ask_new_libraries(unsigned runtimes, const void *addr,
					       struct hmem_memory *memory, unsigned known,
					       enum hmem_answer answer)
{
	hmem_device_loaded(runtimes);
	if (hmem_library_count != known)
		answer = ask_runtimes(runtimes, addr, memory);
	return conclude(runtimes, answer, addr, memory);
}

bool hmem_device_query(unsigned runtimes, const void *addr, struct hmem_memory *memory)
{
	const unsigned known = hmem_library_count;
	enum hmem_answer answer;

	HMEM_ASSERT_MAY_BLOCK();
	answer = ask_runtimes(runtimes, addr, memory);
	if (answer == HMEM_MINE && HMEM_LIKELY(!(memory->flags & HMEM_MEMORY_ANONYMOUS)))
		return conclude(runtimes, answer, addr, memory);
	/* In another order, a second thread could attach a library unnoticed between the reads. */
	if (HMEM_UNLIKELY(hmem_may_have_new_runtimes() || hmem_library_count != known))
		return ask_new_libraries(runtimes, addr, memory, known, answer);
	return conclude(runtimes, answer, addr, memory);
}

int hmem_refuse_unknown(const struct hmem_memory *memory, uintptr_t addr)
{
	const struct hmem_library *library = hmem_library_of(memory);
	const char *name = hmem_runtime_names[memory->runtime];

	if (library->missing)
		return HMEM_REFUSE(FI_EIO,
				   "the CPU cannot read %p, and %s cannot be asked about it, as %s "
				   "lacks %s; use a newer release",
				   (void *)addr, name, library->path, library->missing);
	if (memory->flags & HMEM_MEMORY_GONE)
		return HMEM_REFUSE(FI_EFAULT,
				   "%s no longer has memory at %p; check that it was not freed, "
				   "and that its device was not reset",
				   name, (void *)addr);
	return HMEM_REFUSE(FI_EIO,
			   "%s will not say what is at %p, and the CPU cannot read it; check that "
			   "no kernel has faulted, and that %s has started in this process and has "
			   "not shut down",
			   name, (void *)addr, library->path);
}
