/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a peer's card by RMA, from the control endpoint. */
#ifndef HMEM_HOOK_PEER_PROBE_H
#define HMEM_HOOK_PEER_PROBE_H

#include "peer/domain.h"

/* Begins to read the card at this address of the endpoint with this name. */
int hmem_probe_start(struct hmem_peer_domain *peers, const struct hmem_name *name, uint64_t addr,
		     struct hmem_probe **probe);

/*
 * Gives -FI_EAGAIN until it is over, and then the card, which is blank if the peer has refused the
 * read. Any other error is this side's own.
 */
int hmem_probe_poll(struct hmem_probe *probe, struct hmem_card *card);

/* Frees it, now or when the provider has finished with it. It takes NULL. */
void hmem_probe_release(struct hmem_probe *probe);

/* Frees those that are left, once the control endpoint has stopped. */
void hmem_probes_free(struct hmem_peer_domain *peers);

#endif
