/* SPDX-License-Identifier: BSD-2-Clause */
/* Small helpers that every layer uses. */
#ifndef HMEM_UTIL_H
#define HMEM_UTIL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>

#define HMEM_CONTAINER(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define HMEM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HMEM_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HMEM_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HMEM_EXPORT __attribute__((visibility("default")))
/* A variable that is declared with this is reached directly, and not through its address. */
#define HMEM_HIDDEN __attribute__((visibility("hidden")))
#define HMEM_INLINE static inline __attribute__((always_inline))
#define HMEM_OUT_OF_LINE __attribute__((noinline))
/* The callers of such a function save no registers for its sake until they call it. */
#define HMEM_COLD __attribute__((cold, noinline))
#define HMEM_CACHE_LINE 64

/*
 * HMEM_ASSERT states a rule that the code relies on, such as which locks are held. Only test builds
 * check it, as the hook must never abort an application. Other builds do not evaluate the
 * condition.
 */
#ifdef HMEM_ASSERTIONS
#include <assert.h>
#define HMEM_ASSERT(condition) assert(condition)
#else
#define HMEM_ASSERT(condition) ((void)sizeof(condition))
#endif

/* This uses the initial-exec model, because the default costs a function call on every access. */
#define HMEM_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* RB_GENERATE_STATIC needs __unused, which libbsd leaves undefined. */
#define HMEM_TREE(name, type, field, compare) \
	RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)

#if defined(__SANITIZE_ADDRESS__)
#define HMEM_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HMEM_ASAN 1
#endif
#endif

/* Pools mark their free items, so that AddressSanitizer sees a use after release. */
#ifdef HMEM_ASAN
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define HMEM_SCAN_FOR_POINTERS(addr, len) __lsan_register_root_region(addr, len)
#define HMEM_STOP_SCANNING(addr, len) __lsan_unregister_root_region(addr, len)
#define HMEM_POISON(addr, len) __asan_poison_memory_region(addr, len)
#define HMEM_UNPOISON(addr, len) __asan_unpoison_memory_region(addr, len)
#else
#define HMEM_SCAN_FOR_POINTERS(addr, len) ((void)(addr), (void)(len))
#define HMEM_STOP_SCANNING(addr, len) ((void)(addr), (void)(len))
#define HMEM_POISON(addr, len) ((void)(addr), (void)(len))
#define HMEM_UNPOISON(addr, len) ((void)(addr), (void)(len))
#endif

#define HMEM_KIB ((size_t)1 << 10)
#define HMEM_MIB ((size_t)1 << 20)
#define HMEM_GIB ((size_t)1 << 30)

/* Returns the smaller of two sizes. */
static inline size_t hmem_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Returns the larger of two sizes. */
static inline size_t hmem_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* Returns -1, 0 or 1 if `a` is less than, equal to or greater than `b`. */
static inline int hmem_compare(uintptr_t a, uintptr_t b)
{
	return (a > b) - (a < b);
}

/* Rounds down to a multiple of `alignment`, which must be a power of two. */
static inline uintptr_t hmem_align_down(uintptr_t value, size_t alignment)
{
	return value & ~(uintptr_t)(alignment - 1);
}

/* Rounds up to a multiple of `alignment`, which must be a power of two. */
static inline uintptr_t hmem_align_up(uintptr_t value, size_t alignment)
{
	return hmem_align_down(value + alignment - 1, alignment);
}

/* Returns whether [addr, addr + len) lies inside [base, base + size), without overflowing. */
static inline bool hmem_within(uintptr_t addr, size_t len, uintptr_t base, size_t size)
{
	return addr - base <= size && len <= size - (addr - base);
}

/* Returns the FNV-1a hash of the bytes. Peers compare these hashes, so it must not change. */
static inline uint64_t hmem_hash(const char *bytes, size_t len)
{
	uint64_t hash = 0xcbf29ce484222325ULL;

	for (size_t i = 0; i < len; i++)
		hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3ULL;
	return hash;
}

/* Returns the time of a clock in nanoseconds. */
static inline int64_t hmem_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Reads a cheap clock, which is accurate to a few milliseconds. */
static inline int64_t hmem_coarse_ms(void)
{
	return hmem_clock_ns(CLOCK_MONOTONIC_COARSE) / 1000000;
}

/* Turns a libfabric timeout (milliseconds, negative for none) into a deadline. */
static inline int64_t hmem_deadline(int timeout)
{
	return timeout < 0 ? INT64_MAX :
			     hmem_clock_ns(CLOCK_MONOTONIC) + (int64_t)timeout * 1000000;
}

/* Returns the milliseconds until the deadline, rounded up and limited to between 0 and `max`. */
static inline int hmem_time_left(int64_t deadline, int max)
{
	const int64_t left = deadline - hmem_clock_ns(CLOCK_MONOTONIC);

	if (left <= 0)
		return 0;
	return left / 1000000 >= max ? max : (int)((left + 999999) / 1000000);
}

/* Sets a flag that many threads read, and writes its cache line only the first time. */
static inline void hmem_set_flag(atomic_bool *flag)
{
	if (!*flag)
		*flag = true;
}

/* Adds to a statistic, without ordering any other memory access. */
static inline void hmem_count(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

#endif
