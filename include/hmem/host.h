/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Recognising host memory without the driver, a lock or a write. Only ranges that can never hold
 * device memory qualify: any other address may be unmapped and handed out by a driver.
 */
#ifndef HMEM_HOST_H
#define HMEM_HOST_H

#include <link.h>

#include "hmem/util.h"

/*
 * The pointer that this points to is NULL only while no GPU runtime is loaded. It can also be
 * non-NULL when that is unknown. src/device/loader.c keeps it up to date.
 */
extern HMEM_HIDDEN struct link_map *const *_Atomic hmem_no_runtime_link;

extern HMEM_HIDDEN uintptr_t hmem_heap_start;
extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier): glibc's program break */

struct hmem_stack {
	uintptr_t low;
	uintptr_t high; /* This is 0 until the thread has called hmem_host_learn_stack(). */
};

extern HMEM_THREAD_LOCAL struct hmem_stack hmem_thread_stack;

/* Finds where the heap starts, for hmem_in_heap(). */
void hmem_host_init(void);

/* Finds the bounds of the calling thread's stack, for hmem_in_stack(). */
void hmem_host_learn_stack(void);

/* The loader and malloc write these words under their own locks; any value that we read is safe. */
#define HMEM_READ_ONCE(word) __atomic_load_n(word, __ATOMIC_RELAXED)

/* Returns true if it is certain that no GPU runtime is loaded. */
HMEM_INLINE bool hmem_no_runtime(void)
{
	return !HMEM_READ_ONCE(atomic_load_explicit(&hmem_no_runtime_link, memory_order_acquire));
}

/* Returns whether the address is in the heap that ends at the program break. */
HMEM_INLINE bool hmem_in_heap(const void *addr)
{
	return (uintptr_t)addr >= hmem_heap_start &&
	       (uintptr_t)addr < (uintptr_t)HMEM_READ_ONCE(&__curbrk);
}

/*
 * Returns whether the address is on this thread's stack, above the current frame. It always returns
 * false when it runs on a coroutine's stack.
 */
HMEM_INLINE bool hmem_in_stack(const void *addr)
{
	/* Unlike __builtin_frame_address(), this does not make the function set up a frame. */
	const uintptr_t frame = (uintptr_t)__builtin_dwarf_cfa();

	return (uintptr_t)addr >= frame && (uintptr_t)addr < hmem_thread_stack.high &&
	       frame >= hmem_thread_stack.low;
}

/* Returns true if the address is certainly host memory. If not, only the driver can tell. */
HMEM_INLINE bool hmem_surely_host(const void *addr)
{
	return hmem_no_runtime() || hmem_in_heap(addr) || hmem_in_stack(addr);
}

/* Asks the kernel whether the CPU can read the address. */
bool hmem_host_can_read(const void *addr);

#endif
