/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulated NIC by itself, with no hook: other tests mean nothing unless it is strict. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "hmem/client.h"
#include "hmem/compat.h"
#include "hmem/simnic.h"
#include "hmem/util.h"

#define SIZE (2 * HMEM_MIB)
#define LOCAL (FI_SEND | FI_RECV | FI_READ | FI_WRITE)
#define OK(call) assert_int_equal(call, 0)
#define CAUGHT(call) expect_violation(call)

static struct simnic_state *nic;
static struct hmem_gpu *gpu;
static char pattern[SIZE];
static char host[SIZE];
static char *device;
static struct fi_context2 context;

/* One endpoint, whose own address is 0. */
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static struct fid_mr *mrs[8];
static size_t mr_count;

static int query(const char *provider, int mr_mode, struct fi_info **info)
{
	struct fi_info *hints = fi_allocinfo();
	int ret;

	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_HMEM;
	hints->mode = FI_CONTEXT2 | FI_MSG_PREFIX | FI_ASYNC_IOV;
	hints->domain_attr->mr_mode = mr_mode;
	hints->fabric_attr->prov_name = strdup(provider);
	ret = fi_getinfo(fi_version(), NULL, NULL, 0, hints, info);
	fi_freeinfo(hints);
	return ret;
}

static void open_nic(struct simnic_switches switches)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *info;
	char name[64];

	nic->switches = switches;
	OK(query(SIMNIC_PROVIDER, FI_MR_HMEM | switches.mr_mode, &info));
	OK(fi_fabric(info->fabric_attr, &fabric, NULL));
	OK(fi_domain(fabric, info, &domain, NULL));
	OK(fi_av_open(domain, &av_attr, &av, NULL));
	OK(fi_cq_open(domain, &cq_attr, &cq, NULL));
	OK(fi_endpoint(domain, info, &ep, NULL));
	OK(fi_ep_bind(ep, &av->fid, 0));
	OK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(ep));
	OK(fi_getname(&ep->fid, name, &(size_t){ sizeof(name) }));
	assert_int_equal(fi_av_insert(av, name, 1, NULL, 0, NULL), 1);
	fi_freeinfo(info);
	device = gpu ? hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SIZE) : NULL;
	assert_true(device || !gpu);
	memset(host, 0, SIZE);
}

static void open_default_nic(void)
{
	open_nic((struct simnic_switches){ .mode = 0 });
}

static int close_nic(void **state)
{
	while (mr_count)
		OK(fi_close(&mrs[--mr_count]->fid));
	assert_int_equal(fi_close(&cq->fid), -FI_EBUSY);
	OK(fi_close(&ep->fid));
	OK(fi_close(&cq->fid));
	OK(fi_close(&av->fid));
	OK(fi_close(&domain->fid));
	OK(fi_close(&fabric->fid));
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device));
	return atomic_exchange(&nic->violations, 0) || nic->open_mrs || nic->pinned_bytes;
}

/* Keys count up from 0. */
static int try_register(void *buf, size_t len, uint64_t access, enum fi_hmem_iface iface, int index)
{
	const struct iovec iov = { buf, len };
	union hmem_mr_attr attr = HMEM_EMPTY_MR_ATTR;
	int ret;

	attr.attr.mr_iov = &iov;
	attr.attr.iov_count = 1;
	attr.attr.access = access;
	attr.attr.requested_key = mr_count;
	attr.attr.iface = iface;
	attr.attr.device.cuda = index;
	ret = fi_mr_regattr(domain, &attr.attr, 0, &mrs[mr_count]);
	mr_count += !ret;
	return ret;
}

static void *register_device(size_t len, uint64_t access)
{
	OK(try_register(device, len, access, FI_HMEM_CUDA, 0));
	return fi_mr_desc(mrs[mr_count - 1]);
}

static struct fi_cq_tagged_entry next_entry(void)
{
	struct fi_cq_tagged_entry entry;

	assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, 10000), 1);
	return entry;
}

static int next_error(void)
{
	union hmem_cq_err_entry error = { .tail.src_addr = 0 };

	assert_int_equal(fi_cq_sread(cq, &error, 1, NULL, 10000), -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(cq, &error.entry, 0), 1);
	return -error.entry.err;
}

static void expect_violation(ssize_t ret)
{
	assert_int_equal(ret, -FI_EINVAL);
	assert_int_equal(atomic_exchange(&nic->violations, 0), 1);
}

static void answers_only_those_who_comply(void **state)
{
	struct fi_info *info;

	open_nic((struct simnic_switches){ .mr_mode = FI_MR_LOCAL });
	assert_int_equal(query(SIMNIC_PROVIDER, FI_MR_LOCAL, &info), -FI_ENODATA);
	assert_int_equal(query(SIMNIC_PROVIDER, FI_MR_HMEM, &info), -FI_ENODATA);
	OK(fi_getinfo(fi_version(), NULL, NULL, 0, NULL, &info));
	for (const struct fi_info *offer = info; offer; offer = offer->next)
		assert_null(strstr(offer->fabric_attr->prov_name, SIMNIC_PROVIDER));
	fi_freeinfo(info);
}

static void reads_buffers_late(void **state)
{
	open_default_nic();
	OK(fi_send(ep, device, SIZE, register_device(SIZE, LOCAL), 0, NULL));
	OK(fi_recv(ep, host, SIZE, NULL, 0, NULL));
	OK(hmem_gpu_upload(gpu, device, pattern, SIZE));
	assert_int_equal(next_entry().len + next_entry().len, SIZE);
	assert_memory_equal(host, pattern, SIZE);
}

static void checks_remote_access(void **state)
{
	const int32_t values[] = { 40, 2, 42, -1 };
	int32_t seen[2];

	open_default_nic();
	register_device(8, HMEM_FI_REMOTE_ACCESS);
	register_device(8, FI_REMOTE_READ);
	OK(fi_inject_write(ep, &values[0], 4, 0, 4, 0));
	OK(fi_inject_atomic(ep, &values[1], 1, 0, 4, 0, FI_INT32, FI_SUM));
	OK(fi_compare_atomic(ep, &values[3], 1, NULL, &values[2], NULL, &seen[0], NULL, 0, 4, 0,
			     FI_INT32, FI_CSWAP, NULL));
	OK(fi_read(ep, &seen[1], 4, NULL, 0, 4, 1, NULL));
	next_entry();
	next_entry();
	assert_memory_equal(seen, &values[2], sizeof(seen));
	OK(fi_inject_write(ep, values, 4, 0, 5, 0)); /* past the end */
	OK(fi_inject_write(ep, values, 4, 0, 0, 1)); /* read-only */
	OK(fi_inject_write(ep, values, 4, 0, 0, 2)); /* no such key */
	for (int i = 0; i < 3; i++)
		assert_int_equal(next_error(), -FI_EACCES);
}

static void peeks_claims_and_truncates(void **state)
{
	const struct iovec iov = { host, 4 };
	const struct fi_msg_tagged msg = { &iov, .iov_count = 1, .tag = 7, .context = &context };

	open_default_nic();
	OK(fi_tinject(ep, pattern, 8, 0, 7));
	OK(fi_trecvmsg(ep, &msg, FI_PEEK | FI_CLAIM));
	assert_int_equal(next_entry().len, 8);
	OK(fi_trecvmsg(ep, &msg, FI_PEEK));
	assert_int_equal(next_error(), -FI_ENOMSG);
	OK(fi_trecvmsg(ep, &msg, FI_CLAIM));
	assert_int_equal(next_error(), -FI_ETRUNC);
	assert_memory_equal(host, pattern, 4);
	assert_int_equal(host[4], 0);
}

static void fills_a_multi_receive(void **state)
{
	const struct iovec iov = { host, 250 };
	struct fi_cq_tagged_entry last;

	open_default_nic();
	OK(fi_recvmsg(ep, &(struct fi_msg){ &iov, .iov_count = 1 }, FI_MULTI_RECV));
	OK(fi_inject(ep, pattern, 100, 0));
	OK(fi_inject(ep, pattern + 100, 100, 0));
	assert_false(next_entry().flags & FI_MULTI_RECV);
	last = next_entry();
	assert_true(last.flags & FI_MULTI_RECV);
	assert_ptr_equal(last.buf, host + 100);
	assert_memory_equal(host, pattern, 200);
}

static void matches_a_long_queue(void **state)
{
	const size_t count = 100000;

	open_default_nic();
	for (size_t i = 0; i < count; i++)
		OK(fi_trecv(ep, host + i, 1, NULL, 0, i, 0, NULL));
	for (size_t i = 0; i < count; i++) {
		OK(fi_tinject(ep, pattern + i, 1, 0, i));
		assert_int_equal(next_entry().tag, i);
	}
	assert_memory_equal(host, pattern, count);
}

/* The other process gets address 1. */
static void meet(int fd)
{
	char name[64];
	size_t len = sizeof(name);

	open_default_nic();
	OK(fi_getname(&ep->fid, name, &len));
	assert_int_equal(write(fd, name, len), len);
	assert_int_equal(read(fd, name, len), len);
	assert_int_equal(fi_av_insert(av, name, 1, NULL, 0, NULL), 1);
}

/* Takes a message, and lets its sender read it back. */
static void run_peer(int fd)
{
	/* A failed assertion must not return into the parent's list of tests. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	gpu = NULL; /* CUDA does not survive a fork */
	meet(fd);
	OK(try_register(host, SIZE, FI_REMOTE_READ, FI_HMEM_SYSTEM, 0));
	OK(fi_recv(ep, host, SIZE, NULL, 0, NULL));
	OK(fi_recv(ep, NULL, 0, NULL, 0, NULL));
	next_entry();
	next_entry();
	_exit(0);
}

static void moves_bytes_between_processes(void **state)
{
	int fds[2];
	int status;
	pid_t peer;

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	peer = fork();
	if (!peer)
		run_peer(fds[1]);
	close(fds[1]);
	meet(fds[0]);
	close(fds[0]);
	OK(hmem_gpu_upload(gpu, device, pattern, SIZE));
	OK(fi_send(ep, device, SIZE, register_device(SIZE, LOCAL), 1, NULL));
	OK(fi_read(ep, host, SIZE, NULL, 1, 0, 0, NULL));
	next_entry();
	next_entry();
	assert_memory_equal(host, pattern, SIZE);
	OK(fi_send(ep, NULL, 0, NULL, 1, NULL));
	next_entry();
	assert_int_equal(waitpid(peer, &status, 0), peer);
	OK(status);
}

static void catches_bad_descriptors(void **state)
{
	void *closed;

	open_default_nic();
	CAUGHT(fi_send(ep, device, 8, NULL, 0, NULL));
	CAUGHT(fi_send(ep, device, 8, host, 0, NULL));
	CAUGHT(fi_send(ep, device, 8, register_device(7, LOCAL), 0, NULL));
	CAUGHT(fi_send(ep, device, 8, register_device(8, FI_RECV), 0, NULL));
	CAUGHT(fi_inject(ep, device, 8, 0));
	closed = register_device(8, LOCAL);
	OK(fi_send(ep, device, 8, closed, 0, NULL));
	OK(fi_close(&mrs[--mr_count]->fid));
	CAUGHT(next_error());
	CAUGHT(fi_send(ep, device, 8, closed, 0, NULL));
}

static void catches_a_stale_descriptor(void **state)
{
	void *desc;

	open_default_nic();
	desc = register_device(SIZE, LOCAL);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device));
	assert_ptr_equal(hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SIZE), device);
	CAUGHT(fi_send(ep, device, 8, desc, 0, NULL));
}

static void enforces_mr_modes(void **state)
{
	void *desc;

	open_nic((struct simnic_switches){ .mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT });
	CAUGHT(fi_send(ep, host, 8, NULL, 0, NULL));
	desc = register_device(8, LOCAL);
	OK(fi_mr_bind(mrs[0], &ep->fid, 0));
	CAUGHT(fi_send(ep, device, 8, desc, 0, NULL));
	OK(fi_mr_enable(mrs[0]));
	OK(fi_send(ep, device, 8, desc, 0, NULL));
	next_entry();
	assert_int_equal(fi_close(&ep->fid), -FI_EBUSY);
}

static void enforces_modes(void **state)
{
	struct iovec iov[] = { { host, SIMNIC_PREFIX_SIZE }, { pattern, 8 } };

	open_nic((struct simnic_switches){ .mode = FI_CONTEXT2 | FI_MSG_PREFIX | FI_ASYNC_IOV });
	CAUGHT(fi_sendv(ep, iov, NULL, 2, 0, NULL));
	CAUGHT(fi_send(ep, device, 64, register_device(64, LOCAL), 0, &context));
	OK(fi_sendv(ep, iov, NULL, 2, 0, &context));
	context.internal[7] = NULL;
	CAUGHT(next_error());
	OK(fi_recv(ep, host, SIZE, NULL, 0, &context));
	assert_int_equal(next_entry().len, SIMNIC_PREFIX_SIZE + 8);
	assert_memory_equal(host + SIMNIC_PREFIX_SIZE, pattern, 8);
	OK(fi_sendv(ep, iov, NULL, 2, 0, &context));
	iov[1].iov_len--;
	CAUGHT(next_error());
}

static void checks_registrations(void **state)
{
	struct fid_mr *mr;

	open_nic((struct simnic_switches){ .pin_budget = SIZE, .mr_key_size = 1 });
	CAUGHT(try_register(device, 8, LOCAL, FI_HMEM_SYSTEM, 0));
	CAUGHT(try_register(device, 8, LOCAL, FI_HMEM_ROCR, 0));
	CAUGHT(try_register(device, 8, LOCAL, FI_HMEM_CUDA, 1));
	assert_int_equal(try_register(host, 8, LOCAL, FI_HMEM_CUDA, 0), -FI_EFAULT);
	register_device(SIZE, LOCAL);
	assert_int_equal(try_register(device, 8, LOCAL, FI_HMEM_CUDA, 0), -FI_ENOMEM);
	assert_int_equal(fi_mr_reg(domain, host, 8, LOCAL, 0, 0, 0, &mr, NULL), -FI_ENOKEY);
	assert_int_equal(fi_mr_reg(domain, host, 8, LOCAL, 0, 256, 0, &mr, NULL), -FI_EKEYREJECTED);
}

static void holds_delays_and_fails_on_demand(void **state)
{
	const struct fi_msg empty = { .context = &context };
	struct fi_cq_tagged_entry entry;

	open_nic(
		(struct simnic_switches){ .holds_more = true, .entry_delay = 1, .queue_depth = 2 });
	OK(fi_sendmsg(ep, &empty, FI_MORE));
	assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, 5), -FI_EAGAIN);
	nic->fail_kinds = 1 << SIMNIC_TRANSFER;
	nic->fail_countdown = 1;
	OK(fi_sendmsg(ep, &empty, 0));
	assert_int_equal(fi_sendmsg(ep, &empty, 0), -FI_EAGAIN);
	assert_int_equal(fi_cq_read(cq, &entry, 1), -FI_EAGAIN);
	assert_int_equal(fi_cq_read(cq, &entry, 1), 1);
	assert_int_equal(next_error(), -FI_EIO);
}

static void progresses_by_itself(void **state)
{
	const int64_t deadline = hmem_deadline(10000);

	open_nic((struct simnic_switches){ .auto_progress = true });

	/* A violation is the one sign of progress that shows without a read, which would drive it.
	 */
	register_device(8, FI_REMOTE_WRITE);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device));
	device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SIZE);
	OK(fi_inject_write(ep, pattern, 8, 0, 0, 0));
	while (!nic->violations && hmem_time_left(deadline, 1))
		usleep(100);
	CAUGHT(nic->violations ? next_error() : 0);
}

static const char *installed(const char *name)
{
	static char path[PATH_MAX];
	const char *prefix = getenv("HMEM_TEST_PREFIX");

	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/%s", prefix ? prefix : "out", name);
	return path;
}

static int load_simulators(void **state)
{
	void *library = dlopen(installed("nic/" SIMNIC_LIBRARY), RTLD_NOW);
	__typeof__(simnic_state) *get_state = library ? dlsym(library, "simnic_state") : NULL;

	unsetenv("FI_HOOK");
	unsetenv("FI_PROVIDER");
	setenv("FI_PROVIDER_PATH", installed("nic"), 1);
	nic = get_state ? get_state() : NULL;
	gpu = hmem_gpu_open(HMEM_CUDA, installed("cuda/libcuda.so.1"));
	for (size_t i = 0; i < SIZE; i++)
		pattern[i] = (char)(1 + i % 251);
	return !nic || !gpu;
}

#define CASE(name) cmocka_unit_test_teardown(name, close_nic)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(answers_only_those_who_comply),
		CASE(reads_buffers_late),
		CASE(checks_remote_access),
		CASE(peeks_claims_and_truncates),
		CASE(fills_a_multi_receive),
		CASE(matches_a_long_queue),
		CASE(moves_bytes_between_processes),
		CASE(catches_bad_descriptors),
		CASE(catches_a_stale_descriptor),
		CASE(enforces_mr_modes),
		CASE(enforces_modes),
		CASE(checks_registrations),
		CASE(holds_delays_and_fails_on_demand),
		CASE(progresses_by_itself),
	};

	return cmocka_run_group_tests(tests, load_simulators, NULL);
}
