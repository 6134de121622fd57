/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The owner's half of the one mechanism. An offer lets one peer pull the bytes of a view, and
 * nothing else. It lasts until that peer says DONE or the link ends.
 */
#ifndef HMEM_HOOK_PEER_OFFER_H
#define HMEM_HOOK_PEER_OFFER_H

#include "peer/link.h"
#include "peer/view.h"

/*
 * Completes `message`, which has its id and anything particular to it, without sending anything.
 * A short view is copied to `scratch`, of HMEM_WIRE_MOST_INLINE bytes.
 */
int hmem_offer_describe(struct hmem_link *link, const struct hmem_view *view, char *scratch,
			struct hmem_message *message);

/* Undoes hmem_offer_describe() for a message that will not be sent after all. */
void hmem_offer_abandon(const struct hmem_message *message);

/* Sends that message. The view must last until the job finishes or the offer is withdrawn. */
void hmem_offer_make(struct hmem_link *link, const struct hmem_message *message,
		     const struct hmem_view *view, struct hmem_job *job);

/* Takes the offer from its job, which is not told. `error` is positive. */
void hmem_offer_withdraw(struct hmem_offer *offer, int error);

/* Withdraws the offer, if it still has a job, and finishes that with the error. */
void hmem_offer_fail(struct hmem_link *link, uint64_t id, int error);

bool hmem_offer_exists(struct hmem_link *link, uint64_t id);

void hmem_offer_on_fetch(struct hmem_link *link, const struct hmem_message *message);
void hmem_offer_on_done(struct hmem_link *link, const struct hmem_message *message);

/* Stages at most one chunk for each active offer. Returns whether it did anything. */
bool hmem_offers_advance(struct hmem_link *link);

/* For a failed link. */
void hmem_offers_end(struct hmem_link *link);

#endif
