/* SPDX-License-Identifier: BSD-2-Clause */
#include "job.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	NAME_BYTES = 256,
	NAP_US = 100,
	BUSY_MS = 200, /* how long a wait polls before it starts to sleep */
	GREETING_TAG = 0x6000
};

/* What the others know of a rank. The test's own process, as the parent, sets the last two. */
struct member {
	char name[NAME_BYTES];
	_Atomic pid_t pid;
	atomic_int barriers;
	atomic_bool killed;
	atomic_bool stopped;
	atomic_bool gone;
};

int job_rank;
static struct job current;
static struct member *members;
static fi_addr_t addresses[JOB_MOST_RANKS];

void *job_share(size_t len)
{
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

char *job_host(size_t len)
{
	char *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(buf, MAP_FAILED);
	return buf;
}

char *job_buffer(size_t len)
{
	char *buf = current.unhooked ? job_host(len) : hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, len);

	assert_non_null(buf);
	return buf;
}

fi_addr_t job_address(int rank)
{
	return addresses[rank];
}

static void nap(int64_t deadline, const char *awaited)
{
	if (!hmem_time_left(deadline, 1))
		fail_msg("rank %d has waited too long for %s", job_rank, awaited);
	usleep(NAP_US);
}

static void await_flag(const atomic_bool *flag)
{
	const int64_t deadline = hmem_deadline(JOB_PATIENCE_MS);

	while (!*flag)
		nap(deadline, "another to stop or end");
}

/* It waits longer than other calls do, so that the rank at fault is the one that reports. */
void job_barrier(const struct rig *rig)
{
	const int64_t deadline = hmem_deadline(2 * JOB_PATIENCE_MS);
	const int barriers = ++members[job_rank].barriers;

	for (const struct member *other = members; other < members + current.ranks; other++) {
		while (other->barriers < barriers && !other->killed) {
			if (rig)
				rig_progress(rig);
			nap(deadline, "the others");
		}
	}
}

struct fi_cq_err_entry job_wait(const struct rig *rig, enum side side)
{
	const int64_t deadline = hmem_deadline(JOB_PATIENCE_MS);
	const int64_t busy_until = hmem_deadline(BUSY_MS);
	struct fi_cq_err_entry entry = { 0 };

	while (!rig_poll(rig->a.cq[side], &entry)) {
		rig_progress(rig);
		if (!hmem_time_left(busy_until, 1))
			nap(deadline, side == TX ? "a transmit entry" : "a receive entry");
	}
	return entry;
}

void job_connect(struct rig *rig)
{
	const struct node *self = &rig->a;
	char word[8] = "";

	if (job_rank) {
		POST(rig, fi_trecv(self->ep, word, sizeof(word), NULL, FI_ADDR_UNSPEC, GREETING_TAG,
				   0, NULL));
		OK(job_wait(rig, RX).err);
	}
	for (int rank = 1; !job_rank && rank < current.ranks; rank++) {
		POST(rig, fi_tsend(self->ep, word, sizeof(word), NULL, addresses[rank],
				   GREETING_TAG, NULL));
		OK(job_wait(rig, TX).err);
	}
	job_barrier(rig);
}

void job_stop(void)
{
	OK(raise(SIGSTOP));
}

void job_await_stop(int rank)
{
	await_flag(&members[rank].stopped);
}

void job_continue(int rank)
{
	job_await_stop(rank);
	members[rank].stopped = false;
	OK(kill(members[rank].pid, SIGCONT));
}

void job_kill(int rank)
{
	members[rank].killed = true;
	OK(kill(members[rank].pid, SIGKILL));
	await_flag(&members[rank].gone);
}

void job_open_node(struct node *node, bool unhooked)
{
	struct fi_av_attr av = { .type = FI_AV_TABLE, .count = 16 };

	OK(fi_fabric(node->info->fabric_attr, &node->wrapped_fabric, NULL));
	node->fabric = node->wrapped_fabric;
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	OK(fi_open_ops(&node->domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&node->hook, NULL));
	if (unhooked) {
		node->fabric = rig_inner(node, node->fabric);
		node->hook = NULL;
		OK(fi_close(&node->domain->fid));
		OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	}
	OK(fi_av_open(node->domain, &av, &node->av, NULL));
	for (enum side side = TX; side <= RX; side++) {
		struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED };

		OK(fi_cq_open(node->domain, &cq, &node->cq[side], NULL));
	}
}

static void set_min_multi_recv(struct fid_ep *ep)
{
	if (current.min_multi_recv)
		OK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			     &current.min_multi_recv, sizeof(current.min_multi_recv)));
}

/* Before 2.0, shm crashes if the option is set before fi_enable(). The others read it there. */
static void open_endpoint(struct rig *rig)
{
	const bool set_later = rig->target == ON_SHM && before(2, 0);
	struct node *self = &rig->a;

	OK(fi_endpoint(self->domain, self->info, &self->ep, NULL));
	if (!set_later)
		set_min_multi_recv(self->ep);
	rig_bind(rig, self, self->ep);
	if (set_later)
		set_min_multi_recv(self->ep);
}

void job_take_over(struct rig *rig, int rank)
{
	close_ep(&rig->a.ep);
	memcpy(rig->a.info->src_addr, members[rank].name, rig->a.info->src_addrlen);
	open_endpoint(rig);
}

/* Some providers add FI_RMA_EVENT unasked, and it would keep long reads and writes whole. */
static struct fi_info *job_info(const struct rig *rig)
{
	struct fi_info *info =
		rig_info(rig, &(struct rig_options){ .caps = FI_TAGGED | current.caps });

	info->caps &= ~FI_RMA_EVENT;
	info->rx_attr->caps &= ~FI_RMA_EVENT;
	info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	return info;
}

static void join(struct rig *rig)
{
	size_t len = NAME_BYTES;

	if (!current.unhooked) {
		gpu = rig_load_gpu(WITH_CUDA);
		assert_non_null(gpu);
		OK(hmem_gpu_use(gpu, 0));
	}
	job_open_node(&rig->a, current.unhooked);
	open_endpoint(rig);
	OK(fi_getname(&rig->a.ep->fid, members[job_rank].name, &len));
	job_barrier(NULL);
	for (int rank = 0; rank < current.ranks; rank++)
		assert_int_equal(
			fi_av_insert(rig->a.av, members[rank].name, 1, &addresses[rank], 0, NULL),
			1);
	job_barrier(NULL);
}

static _Noreturn void be_rank(struct rig *rig)
{
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	scene_abort_on_failure();
	alarm(4 * JOB_PATIENCE_MS / 1000);
	members[job_rank].pid = getpid();
	rig_remove_shm_regions(getpid());
	rig->a.info = job_info(rig);
	join(rig);
	current.run(rig);
	job_barrier(rig);
	job_barrier(NULL);
	rig_close(rig);
	if (gpu)
		assert_int_equal(sim()->faults + sim()->pinned_host_bytes, 0);
	exit(0);
}

static void kill_the_rest(const pid_t *pids)
{
	for (int rank = 0; rank < current.ranks; rank++) {
		if (pids[rank] > 0 && !members[rank].gone) {
			members[rank].killed = true;
			kill(pids[rank], SIGKILL);
		}
	}
}

/* Notes the next change in a rank. Returns whether that rank has ended. */
static bool watch(const pid_t *pids, int *failures)
{
	int status = 0;
	const pid_t pid = waitpid(-1, &status, WUNTRACED);
	int rank = 0;

	while (rank < current.ranks - 1 && pids[rank] != pid)
		rank++;
	assert_int_equal(pid, pids[rank]);
	if (WIFSTOPPED(status)) {
		members[rank].stopped = true;
		return false;
	}
	rig_remove_shm_regions(pid);
	members[rank].gone = true;
	if (status && !members[rank].killed) {
		print_error("\nRank %d ended with wait status %#x.\n", rank, (unsigned)status);
		++*failures;
		kill_the_rest(pids);
	}
	return true;
}

void job_run(struct rig *rig, const struct job *job)
{
	pid_t pids[JOB_MOST_RANKS] = { 0 };
	int failures = 0;

	current = *job;
	current.unhooked |= job_is_control();
	/* Only this process can skip the test, as it must if the provider is missing. */
	fi_freeinfo(job_info(rig));
	members = job_share(JOB_MOST_RANKS * sizeof(*members));
	for (job_rank = 0; job_rank < job->ranks; job_rank++) {
		pids[job_rank] = fork();
		assert_true(pids[job_rank] >= 0);
		if (!pids[job_rank])
			be_rank(rig);
	}
	for (int left = job->ranks; left;)
		left -= watch(pids, &failures);
	munmap(members, JOB_MOST_RANKS * sizeof(*members));
	assert_int_equal(failures, 0);
}
