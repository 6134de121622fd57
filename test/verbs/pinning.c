/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that stays pinned although the program is done with it. Each test has its own process. */
#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "verbs.h"

#define LOCKED_LIMIT (128 * HMEM_MIB)
#define ROOM (4 * HMEM_MIB)

static void send_and_free(struct rig *rig)
{
	char *sent[4];

	for (size_t i = 0; i < HMEM_COUNT(sent); i++) {
		sent[i] = rig_device(rig, 2 * HMEM_MIB);
		rig_transfer(rig, sent[i], rig_host(rig, HMEM_MIB), HMEM_MIB);
	}
	assert_int_equal(rig_stats(&rig->a).direct.operations, HMEM_COUNT(sent));
	for (size_t i = 0; i < HMEM_COUNT(sent); i++)
		rig_free(rig, sent[i]);
}

/* verbs has a cache of its own, which keeps what the hook closes and hears of no free. */
static void a_flush_releases_freed_device_memory(struct rig *rig)
{
	require_direct_path(rig);
	OPEN(rig, 0);
	send_and_free(rig);
	OK(rig->a.hook->flush(rig->a.hook));
	assert_int_equal(sim()->dead_bytes, 0);
}

/* The hook empties verbs' cache from time to time, while the program polls. */
static void with_no_cache_polling_releases_freed_memory(struct rig *rig)
{
	int64_t deadline = 0;

	require_direct_path(rig);
	rig_set("CACHE_MAX_COUNT", "0");
	OPEN(rig, 0);
	send_and_free(rig);
	while (sim()->dead_bytes)
		assert_true(rig_retry(rig, &deadline));
}

/* The limit does not bind a process that has CAP_IPC_LOCK. */
static void limit_locked_memory(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	rig_skip_if(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ LOCKED_LIMIT, LOCKED_LIMIT }),
		    "the hard limit on locked memory is too low");
	OK(syscall(SYS_capget, &header, sets));
	sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	OK(syscall(SYS_capset, &header, sets));
}

static size_t pinned_by_the_kernel(void)
{
	static const char field[] = "VmPin:";
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	size_t kib = 0;

	assert_non_null(status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, field, strlen(field)))
			kib = strtoul(line + strlen(field), NULL, 10);
	fclose(status);
	return kib * HMEM_KIB;
}

/* Posts as many long receives as the limit has room for, and then completes them all. */
static void fill_the_limit_once(struct rig *rig)
{
	const size_t count = (LOCKED_LIMIT - pinned_by_the_kernel() - HMEM_MIB) / ROOM;
	struct fi_context2 contexts[LOCKED_LIMIT / ROOM];
	char *buf = rig_device(rig, ROOM);

	assert_in_range(count, 1, HMEM_COUNT(contexts));
	for (size_t i = 0; i < count; i++)
		POST(rig, fi_recv(rig->b.ep, buf, ROOM, NULL, FI_ADDR_UNSPEC, &contexts[i]));
	assert_true(pinned_by_the_kernel() > LOCKED_LIMIT - 2 * ROOM);
	for (size_t i = 0; i < count; i++) {
		POST(rig, fi_inject(rig->a.ep, "a word", 7, rig->a.peer));
		rig_done(rig, rig->b.cq[RX], &contexts[i]);
	}
}

/* The hook never hears that one of rxm's own registrations has failed, and rxm then hangs. */
static void idle_bounce_buffers_leave_room_for_an_endpoint(struct rig *rig)
{
	const struct op *recv;
	struct fid_ep *ep;

	/* With verbs' cache on, a program's host buffers use up the limit in the same way. */
	OK(setenv("FI_MR_CACHE_MAX_COUNT", "0", 1));
	limit_locked_memory();
	rig_set("MODE", "stage");
	OPEN(rig, 0);
	exchange(rig, HOST);
	fill_the_limit_once(rig);

	OK(fi_endpoint(rig->b.domain, rig->b.info, &ep, NULL));
	rig_bind(rig, &rig->b, ep);
	rig->a.peer = rig_address(&rig->a, ep);
	recv = op_post(rig, ep, new_recv(rig, HOST, LEN), CALL_RECV, FI_COMPLETION);
	expect_delivery(rig, recv, post_send(rig, HOST, LEN, FI_COMPLETION));
	close_ep(&ep);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_flush_releases_freed_device_memory, ON_VERBS),
		RIG_TEST(with_no_cache_polling_releases_freed_memory, ON_VERBS),
		RIG_TEST(idle_bounce_buffers_leave_room_for_an_endpoint, ON_VERBS_RXM_LOCAL),
	};
	int failed = 0;

	for (size_t i = 0; i < HMEM_COUNT(tests); i++)
		failed |= rig_main(&tests[i], 1);
	return failed;
}
