/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MOST_DESCRIPTORS = 1024
};

static void run_side(const struct bench_pair *pair, int socket, bool leads)
{
	/* Here `peer` only makes the messages tagged. The setting is ours to choose. */
	const struct cli_options options = { .command = "bench",
					     .simulate = HMEM_CUDA,
					     .runtime = HMEM_CUDA,
					     .provider = pair->provider,
					     .peer = true };
	struct cli_channel channel;
	struct cli_link link = { .options = &options, .channel = &channel, .leads = leads };
	struct simgpu_state *state;

	bench_choose_hook(OUR_HOOK);
	setenv(HMEM_SETTING_PREFIX "PEER", pair->engines ? "1" : "0", 1);
	setenv(HMEM_SETTING_PREFIX "PEER_ENGINES", pair->engines ? pair->engines : "", 1);
	setenv(HMEM_SETTING_PREFIX "PEER_THRESHOLD", "256K", 1);
	setenv(HMEM_SETTING_PREFIX "PEER_IPC_CACHE", "1", 1);
	bench_gpu(&state);
	state->model.bytes_per_second = pair->copy_bytes_per_second;
	cli_channel_init(&channel, socket);
	cli_link_open(&link);
	pair->side(&link, pair);
	cli_link_close(&link);
}

void bench_pair_run(const struct bench_pair *pair)
{
	int sockets[2];
	int status;

	MUST(!fflush(stdout) && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	for (int side = 0; side < 2; side++) {
		const pid_t child = fork();

		MUST(child >= 0);
		if (child)
			continue;

		/* If one side fails, so do we, and that ends the other. */
		MUST(!prctl(PR_SET_PDEATHSIG, SIGKILL));
		run_side(pair, sockets[side], side == 0);
		exit(0);
	}
	for (int side = 0; side < 2; side++) {
		close(sockets[side]);
		MUST(wait(&status) > 0 && status == 0);
	}
}

void bench_pace_connections(unsigned bytes_per_second)
{
	for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++) {
		int protocol;
		socklen_t len = sizeof(protocol);

		if (!getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &len) &&
		    protocol == IPPROTO_TCP)
			MUST(!setsockopt(fd, SOL_SOCKET, SO_MAX_PACING_RATE, &bytes_per_second,
					 sizeof(bytes_per_second)));
	}
}
