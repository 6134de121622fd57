/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding out which GPU runtimes the running libfabric supports. It has no call that says so, and
 * providers offer FI_HMEM even in a build that supports none.
 */
#ifndef HMEM_HOOK_INNER_IFACES_H
#define HMEM_HOOK_INNER_IFACES_H

/*
 * Returns a mask of 1 << enum hmem_runtime_id, which has every runtime if there is no way to tell.
 * It asks the shm provider, once in a process, because a trial registration on a network provider
 * can turn dma-buf off for good. The answer holds for the providers that are built into libfabric.
 */
unsigned hmem_libfabric_runtimes(void);

#endif
