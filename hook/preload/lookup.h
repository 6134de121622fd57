/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the libfabric that a call would have reached without the preload library. */
#ifndef HMEM_PRELOAD_LOOKUP_H
#define HMEM_PRELOAD_LOOKUP_H

#include <stdbool.h>

#include <rdma/fabric.h>

/* libfabric's functions for one layout of struct fi_info. */
struct hmem_libfabric {
	int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
		       const struct fi_info *hints, struct fi_info **info);
	struct fi_info *(*dupinfo)(const struct fi_info *info);
	void (*freeinfo)(struct fi_info *info);
};

/* The path of the program or library that holds an address, or "". */
const char *hmem_file_of(const void *address);

/* Whether the last part of a path starts with `prefix`. */
bool hmem_file_is(const char *path, const char *prefix);

/*
 * Finds the functions of symbol version `abi` for the file `caller`. It leaves errno alone, and
 * only a file's first call disturbs dlerror().
 */
bool hmem_lookup(const char *caller, const char *abi, struct hmem_libfabric *found);

#endif
