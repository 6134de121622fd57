/* SPDX-License-Identifier: BSD-2-Clause */
/* The protocol's thread must leave a process free to fork, to end, and to live within its limits.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "peers.h"

enum {
	FORKS = 400,
	CHILD_SECONDS = 20
};

/* The sanitizers have threads and vast mappings of their own. */
static void skip_under_a_sanitizer(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	rig_skip_if(true, "this cannot run under a sanitizer");
#endif
}

static void pass_a_message(struct rig *rig)
{
	const struct op *recv = trecv(rig, HOST, 8, 1);
	const struct op *send = tsend(rig, HOST, 8, 1);

	rig_done(rig, rig->a.cq[TX], send);
	rig_done(rig, rig->b.cq[RX], recv);
	expect_data(recv, send);
}

/* A served region starts the thread, and makes it drive the application's endpoints too. */
static void open_and_serve(struct rig *rig)
{
	if (!gpu)
		scene_load(rig);
	OPEN(rig, .caps = PEER_CAPS);
	rig_expose(rig, &rig->b, rig_device(rig, LEN), LEN);
}

/* The pauses differ, so that the forks meet the threads at all points of their work. */
static void lets_a_forked_child_read_the_cqs(struct rig *rig)
{
	skip_under_a_sanitizer();
	open_and_serve(rig);
	for (unsigned i = 0; i < FORKS; i++) {
		struct fi_cq_err_entry entry;
		int status;
		pid_t child;

		usleep(i * 37 % 1000);
		child = fork();
		if (!child) {
			alarm(CHILD_SECONDS);
			for (enum side side = TX; side <= RX; side++)
				if (fi_cq_read(rig->a.cq[side], &entry, 1) != -FI_EAGAIN ||
				    fi_cq_read(rig->b.cq[side], &entry, 1) != -FI_EAGAIN)
					_exit(1);
			_exit(0);
		}
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_int_equal(status, 0);
	}
	pass_a_message(rig);
}

/* Once its own threads have gone, no signal but SIGKILL could end the child. */
static void leave_by_pthread_exit(struct rig *rig)
{
	struct sigevent kill_it = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	timer_t timer;

	OK(timer_create(CLOCK_MONOTONIC, &kill_it, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = CHILD_SECONDS }, NULL));
	open_and_serve(rig);
	pass_a_message(rig);
	pthread_exit(NULL);
}

static void ends_with_the_programs_last_thread(struct rig *rig)
{
	skip_under_a_sanitizer();
	scene_in_child(rig, leave_by_pthread_exit);
}

/* The C library takes the default from `ulimit -s` when the program starts. */
static void open_with_vast_stacks(struct rig *rig)
{
	pthread_attr_t attr;

	OK(pthread_attr_init(&attr));
	OK(pthread_attr_setstacksize(&attr, (size_t)1 << 47));
	OK(pthread_setattr_default_np(&attr));
	open_and_serve(rig);
	pass_a_message(rig);
	rig_close(rig);
}

static void starts_under_a_large_stack_limit(struct rig *rig)
{
	scene_in_child(rig, open_with_vast_stacks);
}

static size_t mapped_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	assert_true(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line, NULL, 10) * (size_t)getpagesize();
}

static void receive_with_little_room(struct rig *rig)
{
	struct rlimit limit;

	OPEN(rig, .caps = PEER_CAPS);
	limit.rlim_cur = limit.rlim_max = mapped_bytes() + 128 * HMEM_MIB;
	OK(setrlimit(RLIMIT_AS, &limit));
	expect_delivery(rig, trecv(rig, HOST, LONG, 1), tsend(rig, HOST, LONG, 1));
	rig_close(rig);
}

static void receives_under_a_limit_on_address_space(struct rig *rig)
{
	skip_under_a_sanitizer();
	scene_in_child(rig, receive_with_little_room);
}

int main(void)
{
	const struct rig_test tests[] = {
		RIG_TEST(lets_a_forked_child_read_the_cqs, ON_RXM | ONLY_AS_NEIGHBOURS),
		SCENE_LOADING(ends_with_the_programs_last_thread,
			      ON_NIC_STAGED | ONLY_AS_NEIGHBOURS, CUDA),
		SCENE_LOADING(starts_under_a_large_stack_limit, ON_NIC_STAGED | ONLY_AS_NEIGHBOURS,
			      CUDA),
		RIG_TEST(receives_under_a_limit_on_address_space, ON_SHM | ONLY_AS_NEIGHBOURS,
			 WITH_NO_GPU),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
