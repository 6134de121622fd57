/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "environment.h"
#include "hmem/report.h"
#include "hmem/util.h"
#include "json.h"
#include "launcher.h"
#include "network.h"
#include "probe.h"

/* This changes whenever the two sides' steps do, even within one version. */
#define GREETING PACKAGE_NAME " " PACKAGE_VERSION ", protocol 1"

enum {
	WATCHES_PER_SECOND = 20,
	SECONDS_TO_DIE = 5
};

enum stage {
	STAGE_MEETING,
	STAGE_RUNNING,
	STAGE_PARTING, /* The partner may hang up at any moment, and that is no failure. */
	STAGE_ALONE
};

/* This is static, because the watchdog and the signal handler read it until the process ends. */
static struct {
	const struct cli_job *job;
	struct cli_link link;
	struct cli_channel channel;
	_Atomic enum stage stage;
	pid_t child;
	uint64_t secret;
	char hosts[2][HOST_NAME_MAX + 1]; /* The leader's comes first. */
	char doing[128];
} pair;

/* Set on the watchdog and in the signal handler, as exit handlers could then hang. */
static _Thread_local bool must_leave_at_once;

void cli_pair_doing(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(pair.doing, sizeof(pair.doing) - 1, format, args);
	va_end(args);
}

const char *cli_pair_host(bool leader)
{
	return pair.hosts[!leader];
}

/* Returns the cause of a failure if it lies with the partner, whose end makes this side fail too.
 */
static const char *blame_partner(enum cli_status *status, char *text, size_t room)
{
	siginfo_t end = { 0 };

	if (pair.stage == STAGE_MEETING || pair.stage == STAGE_ALONE ||
	    !cli_channel_has_ended(&pair.channel))
		return NULL;
	*status = CLI_FAILED;
	if (*pair.channel.partners_failure) {
		*status = pair.channel.partners_status;
		snprintf(text, room, "%s%s",
			 pair.child ? "" : "the partner says: ", pair.channel.partners_failure);
	} else if (pair.child && !waitid(P_PID, (id_t)pair.child, &end, WEXITED) &&
		   end.si_code != CLD_EXITED) {
		snprintf(text, room, "the other process died: %s", strsignal(end.si_status));
	} else {
		snprintf(text, room, "the partner has gone, and did not say why");
	}
	return text;
}

static void print_failure(const char *cause)
{
	const char *cure = pair.job->on_failure ? pair.job->on_failure(cause) : NULL;

	if (pair.link.options->json) {
		cli_json_return_to_top();
		cli_json_bool("passed", false);
		cli_json_text("error", cause);
		cli_json_text("failed_step", *pair.doing ? pair.doing : NULL);
		cli_json_text("cure", cure);
		cli_json_end();
	}
	fflush(stdout);
	fprintf(stderr, "fi_hmem: %s%s%s%s%s\n", pair.doing, *pair.doing ? ": " : "", cause,
		cure ? "; " : "", cure ? cure : "");
}

/* The shm provider leaves a large file, named after the process, for each endpoint left open. */
static void remove_shm_files(pid_t owner)
{
	char pattern[32];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/dev/shm/%d:*", owner);
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		unlink(found.gl_pathv[i]);
	globfree(&found);
}

/* The first thread to fail speaks for the process. */
static void fail(enum cli_status status, const char *text)
{
	static atomic_flag failing = ATOMIC_FLAG_INIT;
	char theirs[CLI_MAX_FRAME + 64];
	const char *cause;

	while (atomic_flag_test_and_set(&failing))
		pause();
	alarm(SECONDS_TO_DIE);
	cause = blame_partner(&status, theirs, sizeof(theirs));
	if (!cause && pair.stage != STAGE_MEETING)
		cli_channel_send_failure(&pair.channel, status, text);
	if (pair.link.prints || pair.stage == STAGE_MEETING)
		print_failure(cause ? cause : text);
	else if (!cause) /* A launcher kills the rank that prints as soon as this one exits. */
		cli_channel_await_end(&pair.channel, SECONDS_TO_DIE / 2 * 1000);
	remove_shm_files(getpid());
	if (pair.child)
		remove_shm_files(pair.child);
	if (must_leave_at_once)
		_exit(status);
	exit(status);
}

static void fail_of_signal(int number)
{
	must_leave_at_once = true;
	cli_die(CLI_FAILED, "the process crashed: %s", strsignal(number));
}

/* A provider that is given device memory by mistake crashes, and the row has to be named. */
static void catch_crashes(void)
{
	static const int signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };
	const struct sigaction action = { .sa_handler = fail_of_signal, .sa_flags = SA_RESETHAND };

	for (size_t i = 0; i < HMEM_COUNT(signals); i++)
		sigaction(signals[i], &action, NULL);
}

__attribute__((noreturn)) static void give_up(const struct cli_options *options)
{
	const char *error = cli_connect_error();

	if (pair.stage != STAGE_MEETING)
		cli_die(CLI_FAILED, "no progress for %d s", options->timeout);
	if (options->listen)
		cli_die(CLI_FAILED, "no partner came to %s in %d s; start one with --connect",
			options->listen, options->timeout);
	cli_die(CLI_FAILED, "found no partner %s%s in %d s%s%s; %s",
		options->connect ? "at " : "in the other rank",
		options->connect ? options->connect : "", options->timeout, error ? ": " : "",
		error ? error : "",
		options->connect ? "start one with --listen" :
				   "use --listen and --connect, or --local");
}

/* This is a thread, because a provider or a driver can hang inside a call. */
static void *watch(void *unused)
{
	const struct cli_options *options = pair.link.options;
	unsigned long last = 0;

	must_leave_at_once = true;
	for (long quiet = 0; quiet < (long)options->timeout * WATCHES_PER_SECOND; quiet++) {
		usleep(1000000 / WATCHES_PER_SECOND);
		if (pair.stage == STAGE_RUNNING && cli_channel_has_ended(&pair.channel))
			cli_die(CLI_FAILED, "the partner has gone");
		if (pair.link.heartbeat == last)
			continue;
		last = pair.link.heartbeat;
		quiet = 0;
		/* The target of RMA sees no completion, however long the initiator works. */
		if (pair.link.leads && pair.stage == STAGE_RUNNING)
			cli_channel_send_pulse(&pair.channel);
	}
	give_up(options);
}

static void start_watchdog(void)
{
	pthread_t thread;
	const int error = pthread_create(&thread, NULL, watch, NULL);

	if (error)
		cli_die(CLI_FAILED, "cannot start a thread: %s", strerror(error));
	pthread_detach(thread);
}

/* This comes before libfabric, a GPU runtime or the watchdog starts, as none survives a fork. */
static int meet_child(void)
{
	const pid_t parent = getpid();
	int sockets[2];

	signal(SIGCHLD, SIG_DFL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) ||
	    (pair.child = fork()) < 0)
		cli_die(CLI_FAILED, "cannot start a process: %s", strerror(errno));
	if (!pair.child && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(CLI_FAILED);
	pair.link.leads = pair.link.prints = pair.child;
	close(sockets[pair.link.leads]);
	start_watchdog();
	return sockets[!pair.link.leads];
}

static int meet_by_address(const struct cli_options *options)
{
	struct cli_address address;
	int listener;

	pair.link.leads = options->listen;
	start_watchdog();
	cli_parse_address(options->listen ? options->listen : options->connect, &address);
	if (options->connect)
		return cli_connect(&address);
	listener = cli_listen(&address);
	if (!strtol(strrchr(options->listen, ':') + 1, NULL, 10))
		fprintf(stderr, "fi_hmem: listening on port %s\n", address.port);
	return cli_accept(listener);
}

static int meet(const struct cli_options *options)
{
	if (options->listen || options->connect)
		return meet_by_address(options);
	if (options->local || !cli_is_one_of_two_ranks())
		return meet_child();
	pair.link.leads = pair.link.prints = hmem_launcher_rank() == 0;
	start_watchdog();
	return cli_meet_other_rank(&pair.secret);
}

static void insist_on_same(const char *what, const char *ours)
{
	char theirs[CLI_MAX_FRAME];

	cli_link_swap_text(&pair.link, ours, theirs);
	if (strcmp(ours, theirs) != 0)
		cli_die(CLI_USAGE,
			"the two sides need the same %s, but one has \"%.100s\" and the other "
			"\"%.100s\"",
			what, ours, theirs);
}

static void insist_on_same_number(const char *what, uint64_t number)
{
	char text[32] = "default";

	if (number)
		snprintf(text, sizeof(text), "%" PRIu64, number);
	insist_on_same(what, text);
}

static void insist_on_same_list(const char *what, unsigned set, const char *const *names,
				unsigned count)
{
	char text[64] = "";
	char *end = text;

	for (unsigned i = 0; i < count; i++)
		if (set & 1U << i)
			end = stpcpy(stpcpy(end, end > text ? "," : ""), names[i]);
	insist_on_same(what, text);
}

/* The GPU, the domain, the mode, the time limit and the form of output are each side's own. */
static void greet(const struct cli_options *options)
{
	char *own_host = pair.hosts[!pair.link.leads];
	char theirs[CLI_MAX_FRAME];

	insist_on_same("version", GREETING);
	/* Only the rank that connects shows the secret, or anyone could learn it by connecting. */
	if (cli_link_swap(&pair.link, pair.link.leads ? 0 : pair.secret) != pair.secret &&
	    pair.link.leads)
		cli_die(CLI_FAILED, "the two sides belong to different jobs");
	insist_on_same("command", options->command);
	insist_on_same("--peer", cli_settings().peer ? "on" : "off");
	insist_on_same_number("--min-size", options->min_size);
	insist_on_same_number("--max-size", options->max_size);
	insist_on_same_number("--iterations", (uint64_t)options->iterations);
	insist_on_same_list("--operation", options->operations, cli_operation_names,
			    CLI_OPERATIONS);
	insist_on_same_list("--memory", options->placements, cli_placement_names, CLI_PLACEMENTS);
	gethostname(own_host, HOST_NAME_MAX);
	cli_link_swap_text(&pair.link, own_host, theirs);
	snprintf(pair.hosts[pair.link.leads], sizeof(pair.hosts[0]), "%.*s", HOST_NAME_MAX, theirs);
	cli_make_printable(own_host);
}

static void print_success(const struct cli_options *options)
{
	if (!options->json) {
		printf("PASS      %s\n", pair.job->verdict);
		return;
	}
	cli_json_return_to_top();
	cli_json_bool("passed", true);
	cli_json_text("error", NULL);
	cli_json_end();
}

static void part(void)
{
	int status = 0;

	cli_pair_doing("%s", "");
	cli_link_close(&pair.link);
	pair.stage = STAGE_PARTING;
	cli_link_agree(&pair.link, 0);
	pair.stage = STAGE_ALONE;
	if (pair.child && (waitpid(pair.child, &status, 0) < 0 || status))
		cli_die(CLI_FAILED, "the other process failed as it ended");
}

void cli_pair_run(const struct cli_options *options, const struct cli_job *job)
{
	char interface[IF_NAMESIZE];

	/* Rows show as they are measured. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGPIPE, SIG_IGN); /* The end of the run reports output that was lost. */
	pair.job = job;
	pair.link.options = options;
	pair.link.channel = &pair.channel;
	pair.link.prints = true;
	cli_death_handler = fail;
	cli_add_hook(options);
	cli_require_plugin();
	cli_channel_init(&pair.channel, meet(options));
	pair.stage = STAGE_RUNNING;
	catch_crashes();
	greet(options);
	/* The way by which the two sides have met is one that works. */
	cli_prefer_interface(options,
			     cli_interface_of(pair.channel.socket, interface) ? interface : "lo");
	cli_link_open(&pair.link);
	job->side(&pair.link);
	part();
	cli_death_handler = NULL;
	if (pair.link.prints)
		print_success(options);
}
