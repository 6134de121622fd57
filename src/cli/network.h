/* SPDX-License-Identifier: BSD-2-Clause */
/* The TCP connection between two sides that were started apart. Failures end the program. */
#ifndef HMEM_CLI_NETWORK_H
#define HMEM_CLI_NETWORK_H

#include <net/if.h>
#include <netdb.h>
#include <stdbool.h>

struct cli_address {
	char host[NI_MAXHOST]; /* For listening, an empty one means every address. */
	char port[NI_MAXSERV];
};

/* Parses "node:4000", "10.0.0.1:4000" or "[::1]:4000", and returns whether the text is valid. */
bool cli_parse_address(const char *text, struct cli_address *address);

/* Returns a listening socket. A port of 0 is replaced by the one that the system has chosen. */
int cli_listen(struct cli_address *address);

/* Returns the first connection, and closes the listening socket. */
int cli_accept(int listener);

/* Tries until the partner is there, so the caller must set a time limit. */
int cli_connect(const struct cli_address *address);

/* Returns why the last attempt of cli_connect() failed, or NULL. Any thread may call it. */
const char *cli_connect_error(void);

/* Finds the network interface that has the socket's own address. */
bool cli_interface_of(int socket, char name[IF_NAMESIZE]);

#endif
