/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "environment.h"
#include "probe.h"

enum {
	WATCHES_PER_SECOND = 20
};

/* Static, because the watchdog reads it until the process ends. */
static struct {
	void (*side)(struct cli_link *link);
	struct cli_link leader;
	struct cli_link follower;
	pid_t child;
} pair;

static void run_side(struct cli_link *link)
{
	cli_link_open(link);
	pair.side(link);
	cli_link_close(link);
}

/* Returns if the child is running or ended well. _exit(), as the main thread may be stuck. */
static void look_at_child(int flags)
{
	siginfo_t end = { 0 };

	if (waitid(P_PID, (id_t)pair.child, &end, WEXITED | WNOWAIT | flags) || !end.si_status)
		return;
	if (end.si_code == CLD_EXITED)
		dprintf(STDERR_FILENO, "fi_hmem: the other process failed\n");
	else
		dprintf(STDERR_FILENO, "fi_hmem: the other process died: %s\n",
			strsignal(end.si_status));
	_exit(CLI_FAILED);
}

/* A thread, because a provider or a driver can hang inside a call. */
static void *watch(void *unused)
{
	const int timeout = pair.leader.options->timeout;
	unsigned long last = 0;

	for (long quiet = 0; quiet < (long)timeout * WATCHES_PER_SECOND; quiet++) {
		usleep(1000000 / WATCHES_PER_SECOND);
		look_at_child(WNOHANG);
		if (pair.leader.heartbeat != last) {
			last = pair.leader.heartbeat;
			quiet = 0;
		}
	}
	dprintf(STDERR_FILENO, "fi_hmem: no progress for %d s; giving up\n", timeout);
	_exit(CLI_FAILED);
}

static void start_watchdog(void)
{
	pthread_t thread;
	const int error = pthread_create(&thread, NULL, watch, NULL);

	if (error)
		cli_die(CLI_FAILED, "cannot start a thread: %s", strerror(error));
	pthread_detach(thread);
}

/* Before libfabric or a GPU runtime starts: neither survives a fork. */
static void start_child(void)
{
	const pid_t parent = getpid();

	signal(SIGCHLD, SIG_DFL);
	pair.child = fork();
	if (pair.child < 0)
		cli_die(CLI_FAILED, "cannot start a process: %s", strerror(errno));
	if (pair.child)
		return;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(CLI_FAILED);
	run_side(&pair.follower);
	exit(CLI_OK);
}

static void prepare_links(const struct cli_options *options)
{
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
		cli_die(CLI_FAILED, "cannot make a socket pair: %s", strerror(errno));
	pair.leader.options = pair.follower.options = options;
	pair.leader.leads = true;
	pair.leader.socket = sockets[0];
	pair.follower.socket = sockets[1];
}

void cli_pair_run(const struct cli_options *options, void (*side)(struct cli_link *link))
{
	/* Rows show as they are measured, and none is lost if the watchdog ends the process. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	cli_add_hook(options);
	cli_prefer_loopback(options);
	cli_require_plugin();
	pair.side = side;
	prepare_links(options);
	start_child();
	start_watchdog();
	run_side(&pair.leader);
	look_at_child(0);
}
