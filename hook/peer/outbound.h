/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The half of a transfer that has the bytes. Its RTS lets one peer fetch those of a view, and
 * nothing else. It lasts until that peer sends FIN, or the connection ends.
 */
#ifndef HMEM_HOOK_PEER_OUTBOUND_H
#define HMEM_HOOK_PEER_OUTBOUND_H

#include "peer/conn.h"
#include "peer/view.h"

/*
 * Completes an RTS, which has its id and anything particular to it, without sending it. A view of
 * up to HMEM_WIRE_MOST_INLINE bytes is copied to `scratch`.
 */
int hmem_outbound_describe(struct hmem_conn *conn, const struct hmem_view *view, char *scratch,
			   struct hmem_message *message);

/* Undoes that for an RTS that will not be sent after all. */
void hmem_outbound_abandon(const struct hmem_message *message);

/* Sends the RTS. The view must last until the task finishes or the transfer is aborted. */
void hmem_outbound_start(struct hmem_conn *conn, const struct hmem_message *message,
			 const struct hmem_view *view, struct hmem_task *task);

/* Takes the transfer from its task, which is not told. `error` is positive. */
void hmem_outbound_abort(struct hmem_outbound *out, int error);

/* Aborts the transfer, if it still has a task, and finishes that with the error. */
void hmem_outbound_fail(struct hmem_conn *conn, uint64_t id, int error);

bool hmem_outbound_exists(struct hmem_conn *conn, uint64_t id);

void hmem_outbound_on_rtr(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_outbound_on_fin(struct hmem_conn *conn, const struct hmem_message *message);

/* Sends at most one chunk for each active transfer, and returns whether any is busy. */
bool hmem_outbound_advance(struct hmem_conn *conn);

/* Fails the transfers of a connection that has failed. */
void hmem_outbound_end(struct hmem_conn *conn);

#endif
