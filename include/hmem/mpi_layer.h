/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the plugin tells the MPI layer, if that is loaded. The plugin refers to these functions
 * weakly, and works the same without them. Both come from one release.
 */
#ifndef HMEM_MPI_LAYER_H
#define HMEM_MPI_LAYER_H

#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/util.h"

struct hmem_mpi_endpoint {
	const struct fid_ep *fid;
	struct fi_hook_hmem_ops *hook; /* This is its domain's. */
	const void *opener;	       /* This is an address in the code that opened it. */
	uint64_t caps;
	size_t max_msg_size;
};

/* Reports a hooked endpoint that has been opened. The layer copies the structure. */
HMEM_EXPORT void hmem_mpi_endpoint_opened(const struct hmem_mpi_endpoint *endpoint);

/* Reports that an endpoint, or one of its contexts, has been closed. */
HMEM_EXPORT void hmem_mpi_endpoint_closed(const struct fid_ep *fid);

/*
 * A process has one file of statistics, which the plugin and the layer may each be the last to
 * write. This gives the layer the plugin's part of it, and returns the layer's part, or NULL if it
 * has none. The caller frees the result.
 */
HMEM_EXPORT char *hmem_mpi_exchange_json(const char *domains);

/* Returns whether the layer has reported its statistics. The preload library asks this at exit. */
HMEM_EXPORT bool hmem_mpi_has_reported(void);

#endif
