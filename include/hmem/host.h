/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Recognising host memory without the driver, a lock or a write. Only ranges that can never hold
 * device memory qualify: any other address may be unmapped and handed out by a driver.
 */
#ifndef HMEM_HOST_H
#define HMEM_HOST_H

#include <link.h>

#include "hmem/util.h"

/* Points at NULL exactly while no GPU runtime is loaded and that is cheap to know. */
extern struct link_map *const *_Atomic hmem_no_runtime_link;

extern uintptr_t hmem_heap_start;
extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier): glibc's program break */

struct hmem_stack {
	uintptr_t low;
	uintptr_t high; /* 0 until hmem_host_learn_stack() */
};

extern HMEM_THREAD_LOCAL struct hmem_stack hmem_thread_stack;

void hmem_host_init(void);
void hmem_host_learn_stack(void);

/* The loader and malloc write these words under their own locks; any value that we read is safe. */
#define HMEM_READ_ONCE(word) __atomic_load_n(word, __ATOMIC_RELAXED)

HMEM_INLINE bool hmem_no_runtime(void)
{
	return !HMEM_READ_ONCE(atomic_load_explicit(&hmem_no_runtime_link, memory_order_acquire));
}

HMEM_INLINE bool hmem_in_heap(const void *addr)
{
	return (uintptr_t)addr >= hmem_heap_start &&
	       (uintptr_t)addr < (uintptr_t)HMEM_READ_ONCE(&__curbrk);
}

/* Only the part above our own frame counts, and only if we are not on a coroutine's stack. */
HMEM_INLINE bool hmem_in_stack(const void *addr)
{
	const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

	return (uintptr_t)addr >= frame && (uintptr_t)addr < hmem_thread_stack.high &&
	       frame >= hmem_thread_stack.low;
}

HMEM_INLINE bool hmem_surely_host(const void *addr)
{
	return hmem_no_runtime() || hmem_in_heap(addr) || hmem_in_stack(addr);
}

/* Asks the kernel whether the CPU can read the address. */
bool hmem_host_can_read(const void *addr);

#endif
