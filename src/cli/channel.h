/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The socket by which the two sides of check and bench agree on each step. It carries frames, none
 * of which is trusted. One thread exchanges data, and any other may report or look for a failure.
 */
#ifndef HMEM_CLI_CHANNEL_H
#define HMEM_CLI_CHANNEL_H

#include <pthread.h>
#include <sys/types.h>

#include "cli.h"

#define CLI_MAX_FRAME 4096

struct cli_channel {
	int socket;
	pthread_mutex_t write_lock;

	pthread_mutex_t read_lock; /* This guards the rest too. */
	bool ended;
	enum cli_status partners_status;
	char partners_failure[CLI_MAX_FRAME + 1]; /* It is empty unless the partner has sent one. */
};

void cli_channel_init(struct cli_channel *channel, int socket);

/* A failure to send is ignored here, as it shows when the answer is due. */
void cli_channel_send(struct cli_channel *channel, const void *data, size_t len);

/* Says that this side is making progress, unless the partner has yet to read much else. */
void cli_channel_send_pulse(struct cli_channel *channel);

/* Tells the partner why this side is about to exit. */
void cli_channel_send_failure(struct cli_channel *channel, enum cli_status status,
			      const char *text);

/* Waits up to this long for a frame to begin. -1 is for no limit. */
bool cli_channel_wait(const struct cli_channel *channel, int milliseconds);

/* Waits up to this long for the partner to stop sending. */
void cli_channel_await_end(const struct cli_channel *channel, int milliseconds);

/* Reads one frame, and returns its length, or -1 for a pulse. Exits if it is anything else. */
ssize_t cli_channel_receive(struct cli_channel *channel, void *data, size_t room);

/* Returns whether the partner has stopped sending. If so, any failure that it sent has been read.
 */
bool cli_channel_has_ended(struct cli_channel *channel);

#endif
