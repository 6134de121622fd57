/* SPDX-License-Identifier: BSD-2-Clause */
/* The suffixes of the names that the application has inserted. These functions need no lock. */
#ifndef HMEM_HOOK_PEER_NAME_H
#define HMEM_HOOK_PEER_NAME_H

#include "peer/domain.h"

/* Gets the suffix that came with an address, and returns whether there was one. */
bool hmem_name_find_suffix(struct hmem_peer_domain *peers, const struct fid_av *av,
			   fi_addr_t address, struct hmem_name_suffix *suffix);

/* Forgets it. FI_ADDR_UNSPEC means every address in the AV. */
void hmem_name_forget(struct hmem_peer_domain *peers, const struct fid_av *av, fi_addr_t address);

#endif
