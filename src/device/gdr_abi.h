/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of GDRCopy 2 that we use. test/abi/abi_gdr.c checks it against gdrapi.h. */
#ifndef HMEM_DEVICE_GDR_ABI_H
#define HMEM_DEVICE_GDR_ABI_H

#include <stddef.h>
#include <stdint.h>

#include "abi.h"

#define HMEM_GDR_LIBRARY "libgdrapi.so.2"

/* A range can be mapped only if it starts at a multiple of this. */
#define HMEM_GDR_PAGE ((size_t)1 << 16)

/* A pinned range. It is passed by value. */
struct hmem_gdr_pin {
	unsigned long handle;
};

/* Every release exports gdr_get_info with this layout, though newer headers redirect the name. */
struct hmem_gdr_info {
	uint64_t start; /* The device address that the mapping's first byte shows. */
	uint64_t size;
	uint32_t page_size;
	uint64_t cycles;
	uint32_t cycles_per_ms;
	unsigned flags;
};

/* X(symbol, required, parameters). They return 0 or an errno. gdr_open() returns a pointer. */
#define HMEM_GDR_FUNCTIONS(X) \
	X(gdr_pin_buffer, true, \
	  (void *, unsigned long, size_t, uint64_t, uint32_t, struct hmem_gdr_pin *)) \
	X(gdr_unpin_buffer, true, (void *, struct hmem_gdr_pin)) \
	X(gdr_get_info, true, (void *, struct hmem_gdr_pin, struct hmem_gdr_info *)) \
	X(gdr_map, true, (void *, struct hmem_gdr_pin, void **, size_t)) \
	X(gdr_unmap, true, (void *, struct hmem_gdr_pin, void *, size_t)) \
	X(gdr_copy_to_mapping, true, (struct hmem_gdr_pin, void *, const void *, size_t)) \
	X(gdr_copy_from_mapping, true, (struct hmem_gdr_pin, void *, const void *, size_t))

#endif
