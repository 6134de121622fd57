/* SPDX-License-Identifier: BSD-2-Clause */
/* Counting and failing the plugin's allocations, and nobody else's. */
#ifndef HMEM_TEST_SUPPORT_ALLOCATOR_H
#define HMEM_TEST_SUPPORT_ALLOCATOR_H

#include <stdatomic.h>
#include <stdbool.h>

struct allocator {
	atomic_long countdown;	 /* the Nth call from now fails; 0 for none */
	atomic_bool fail_always; /* and so does every one after it */
	atomic_long calls;
	atomic_long live; /* heap blocks */
	atomic_long mapped_bytes;
};

extern struct allocator allocator;

/*
 * Starts watching, by pointing the plugin's own table of imports at wrappers. So it works under
 * sanitizers too, which interpose malloc() themselves. Call it before anything is opened. False if
 * the plugin is built in a way that this does not know.
 */
bool allocator_watch(void);

#endif
