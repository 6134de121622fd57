/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets between processes, over abstract Unix sockets. A process listens on one socket while it
 * has endpoints, and admits only its own user. Everything here needs the NIC's lock.
 */
#ifndef SIMNIC_WIRE_H
#define SIMNIC_WIRE_H

#include "op.h"

/* Starts listening, unless it already does, and gives the socket's name. */
int simnic_wire_open(uint64_t *node);
void simnic_wire_close(void);

/* For a forked child: lets go of the parent's sockets. */
void simnic_wire_disown(void);

/* On success it takes the operation and its packet, and will finish it. */
int simnic_wire_send(struct simnic_op *op);

/* Releases the endpoint's operations without completing them. */
void simnic_wire_drop(const struct simnic_ep *ep);

/* Whether any bytes moved. */
bool simnic_wire_progress(void);

#endif
