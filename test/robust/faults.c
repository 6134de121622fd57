/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fails the Nth allocation, driver call or provider call, for every N, in a whole life: open,
 * transfer and close. The test retries whatever is refused, and checks that nothing is left.
 */
#include "allocator.h"
#include "scene.h"

enum {
	LEN = 3000,
	LONG = 300 * 1024, /* for peers */
	MOST_TRIES = 3
};

enum source {
	ALLOCATIONS,
	DRIVER_CALLS,
	PROVIDER_CALLS
};

struct sweep {
	enum source source;
	bool lasting; /* every later call fails too, until the program has seen an error */
};

struct life {
	struct rig *rig;
	const struct sweep *sweep;
	char *from;
	char *to;
	char *host;
	char *mapped;
	uint64_t errors[2]; /* by enum side */
	uint64_t successes[2];
};

static atomic_long *countdown_of(const struct sweep *sweep)
{
	if (sweep->source == ALLOCATIONS)
		return &allocator.countdown;
	return sweep->source == DRIVER_CALLS ? &sim()->fail_countdown : &nic->fail_countdown;
}

static void arm(const struct sweep *sweep, long nth)
{
	sim()->fail_kinds = nic->fail_kinds = ~0U;
	sim()->fail_always = nic->fail_always = allocator.fail_always = sweep->lasting;
	*countdown_of(sweep) = nth;
}

/* Only a failure that the test has caused may show, and only one. */
static void excuse(const struct life *life)
{
	assert_in_range(*countdown_of(life->sweep), 0, life->sweep->lasting);
	*countdown_of(life->sweep) = 0;
}

/* A refusal must leave nothing in the way of the same call. */
#define INSIST(life, call) \
	do { \
		if (call) { \
			excuse(life); \
			OK(call); \
		} \
	} while (0)

/* For the test's own use of the GPU. */
#define UNHINDERED(life, statement) \
	do { \
		const long left_ = atomic_exchange(countdown_of((life)->sweep), 0); \
		statement; \
		*countdown_of((life)->sweep) = left_; \
	} while (0)

/* libfabric carries on without a hook that fails, so all that the hook can do is say so. */
static void open_fabric(struct life *life, struct node *node)
{
	scene_record_stderr();
	OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	if (scene_count_in_stderr("not hooking")) {
		excuse(life);
		OK(fi_close(&node->fabric->fid));
		OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	}
	node->wrapped_fabric = node->fabric;
}

static void open_node(struct life *life, struct node *node)
{
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED };
	struct fi_cntr_attr cntr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av = { .type = FI_AV_TABLE };

	node->info = rig_info(life->rig, &life->rig->options);
	open_fabric(life, node);
	INSIST(life, fi_domain(node->fabric, node->info, &node->domain, NULL));
	INSIST(life, fi_av_open(node->domain, &av, &node->av, NULL));
	for (enum side side = TX; side <= RX; side++) {
		INSIST(life, fi_cq_open(node->domain, &cq, &node->cq[side], NULL));
		INSIST(life, fi_cntr_open(node->domain, &cntr, &node->cntr[side], NULL));
	}
	INSIST(life, fi_endpoint(node->domain, node->info, &node->ep, NULL));
	rig_bind(life->rig, node, node->ep);
	OK(fi_open_ops(&node->domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&node->hook, NULL));
}

static void close_fid(struct life *life, void *handle)
{
	INSIST(life, fi_close(handle));
}

static void close_node(struct life *life, struct node *node)
{
	const struct node open = *node;

	*node = (struct node){ 0 };
	close_fid(life, open.ep);
	for (enum side side = TX; side <= RX; side++) {
		close_fid(life, open.cntr[side]);
		close_fid(life, open.cq[side]);
	}
	close_fid(life, open.av);
	assert_int_equal(rig_stats(&open).in_flight, 0);
	close_fid(life, open.domain);
	close_fid(life, open.fabric);
	fi_freeinfo(open.info);
}

/* Reading can be refused too, and must then lose nothing. */
static struct fi_cq_err_entry await_entry(struct life *life, struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = { 0 };
	int64_t deadline = 0;
	ssize_t ret;

	while ((ret = fi_cq_read(cq, &entry, 1)) != 1 && ret != -FI_EAVAIL) {
		if (ret != -FI_EAGAIN)
			excuse(life);
		assert_true(rig_retry(life->rig, &deadline));
	}
	if (ret == -FI_EAVAIL)
		INSIST(life, fi_cq_readerr(cq, &entry, 0) != 1);
	return entry;
}

/* Returns whether the operation succeeded. */
static bool finish(struct life *life, enum side side, const void *context)
{
	const struct node *node = side == TX ? &life->rig->a : &life->rig->b;
	const struct fi_cq_err_entry entry = await_entry(life, node->cq[side]);

	assert_ptr_equal(entry.op_context, context);
	if (entry.err)
		excuse(life);
	life->errors[side] += entry.err != 0;
	life->successes[side] += entry.err == 0;
	return entry.err == 0;
}

static void split(struct iovec *iov, char *buf, size_t count)
{
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){ buf + i * (LEN / count), LEN / count };
}

static bool try_message(struct life *life, char *from, char *to, size_t count)
{
	const struct rig *rig = life->rig;
	struct fi_context2 contexts[2];
	struct iovec iov[2][4];
	int tries = 0;

	split(iov[TX], from, count);
	split(iov[RX], to, count);
	INSIST(life, fi_recvv(rig->b.ep, iov[RX], NULL, count, FI_ADDR_UNSPEC, &contexts[RX]));
	do {
		assert_true(tries++ < MOST_TRIES);
		INSIST(life, fi_sendv(rig->a.ep, iov[TX], NULL, count, rig->a.peer, &contexts[TX]));
	} while (!finish(life, TX, &contexts[TX]));
	return finish(life, RX, &contexts[RX]);
}

static void move_message(struct life *life, char *from, char *to, size_t count)
{
	static unsigned seed;

	UNHINDERED(life, rig_fill(from, LEN, ++seed));
	if (!try_message(life, from, to, count))
		assert_true(try_message(life, from, to, count));
	UNHINDERED(life, rig_expect(to, LEN, seed));
}

static void read_remotely(struct life *life)
{
	struct rig *rig = life->rig;
	struct fi_context2 context;
	struct fid_mr *mr;
	uint64_t addr;
	int tries = 0;

	rig_fill(life->host, LEN, 0);
	INSIST(life, fi_mr_reg(rig->b.domain, life->host, LEN, FI_REMOTE_READ, 0, 1, 0, &mr, NULL));
	if (rig->b.info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		OK(fi_mr_bind(mr, &rig->b.ep->fid, 0));
		INSIST(life, fi_mr_enable(mr));
	}
	addr = rig->b.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)life->host : 0;
	do {
		assert_true(tries++ < MOST_TRIES);
		INSIST(life, fi_read(rig->a.ep, life->to, LEN, NULL, rig->a.peer, addr,
				     fi_mr_key(mr), &context));
	} while (!finish(life, TX, &context));
	UNHINDERED(life, rig_expect(life->to, LEN, 0));
	close_fid(life, mr);
}

/* Between peers, first contact gives -FI_EAGAIN, and a lost connection can fail several calls. */
#define PERSIST(life, call) \
	for (int tries_ = 0; RETRY((life)->rig, call); tries_++) { \
		excuse(life); \
		assert_true(tries_ < MOST_TRIES); \
	}

/* A receive outlives a failed send if its envelope never came. */
static bool try_rendezvous(struct life *life)
{
	const struct rig *rig = life->rig;
	struct fi_context2 contexts[2];
	bool sent;

	PERSIST(life,
		fi_trecv(rig->b.ep, life->to, LONG, NULL, FI_ADDR_UNSPEC, 0, 0, &contexts[RX]));
	PERSIST(life, fi_tsend(rig->a.ep, life->from, LONG, NULL, rig->a.peer, 0, &contexts[TX]));
	sent = finish(life, TX, &contexts[TX]);
	if (!sent) {
		rig_expect_quiet(rig, rig->a.cq[TX]);
		fi_cancel(&rig->b.ep->fid, &contexts[RX]);
	}
	return finish(life, RX, &contexts[RX]) && sent;
}

static bool try_access(struct life *life, bool write, const struct fi_rma_iov *remote)
{
	const struct rig *rig = life->rig;
	struct fi_context2 context;

	if (write)
		PERSIST(life, fi_write(rig->a.ep, life->from, LONG, NULL, rig->a.peer, remote->addr,
				       remote->key, &context))
	else
		PERSIST(life, fi_read(rig->a.ep, life->from, LONG, NULL, rig->a.peer, remote->addr,
				      remote->key, &context))
	return finish(life, TX, &context);
}

static void cooperate(struct life *life)
{
	const bool virtual = life->rig->b.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	const struct fi_rma_iov remote = { virtual ? (uintptr_t)life->to : 0, LONG, 2 };
	struct fid_mr *mr;

	UNHINDERED(life, rig_fill(life->from, LONG, 1));
	for (int tries = 1; !try_rendezvous(life); tries++)
		assert_true(tries < MOST_TRIES);
	UNHINDERED(life, rig_expect(life->to, LONG, 1); rig_fill(life->from, LONG, 2));

	INSIST(life, fi_mr_reg(life->rig->b.domain, life->to, LONG,
			       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, remote.key, 0, &mr, NULL));
	for (int tries = 1; !try_access(life, true, &remote); tries++)
		assert_true(tries < MOST_TRIES);
	UNHINDERED(life, rig_expect(life->to, LONG, 2); rig_fill(life->to, LONG, 3));
	for (int tries = 1; !try_access(life, false, &remote); tries++)
		assert_true(tries < MOST_TRIES);
	UNHINDERED(life, rig_expect(life->from, LONG, 3));
	close_fid(life, mr);
}

static void expect_true_counts(const struct life *life)
{
	const struct rig *rig = life->rig;

	for (enum side side = TX; side <= RX; side++) {
		const struct node *node = side == TX ? &rig->a : &rig->b;
		struct fi_cq_err_entry entry;

		UNHINDERED(life, assert_false(rig_poll(node->cq[side], &entry)));
		assert_int_equal(fi_cntr_read(node->cntr[side]), life->successes[side]);
		assert_int_equal(fi_cntr_readerr(node->cntr[side]), life->errors[side]);
	}
}

static void live(struct life life)
{
	static struct fi_context2 abandoned;
	struct rig *rig = life.rig;

	open_node(&life, &rig->a);
	open_node(&life, &rig->b);
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	rig->b.peer = rig_address(&rig->b, rig->a.ep);
	if (rig->peers) {
		cooperate(&life);
	} else {
		move_message(&life, life.from, life.to, 1);
		move_message(&life, life.to, life.from, 4);
		move_message(&life, life.mapped, life.to, 1);
		move_message(&life, life.from, life.mapped, 1);
		read_remotely(&life);
	}
	expect_true_counts(&life);

	INSIST(&life, fi_recv(rig->b.ep, life.to, LEN, NULL, FI_ADDR_UNSPEC, &abandoned));
	close_node(&life, &rig->a);
	close_node(&life, &rig->b);
}

static void expect_nothing_left(int descriptors, long allocations, long mapped_bytes)
{
	assert_int_equal(nic->violations + sim()->faults, 0);
	assert_int_equal(nic->open_mrs, 0);
	assert_int_equal(nic->pinned_bytes, 0);
	assert_int_equal(scene_open_descriptors(), descriptors);
	assert_int_equal(allocator.mapped_bytes, mapped_bytes);
	assert_in_range(allocator.live, 0, allocations);
	assert_int_equal(sim()->pinned_host_bytes, 0);
}

static void survives_each_failure(struct rig *rig)
{
	const struct sweep *sweep = rig->argument;
	char *chunks = scene_map(2);
	const struct life life = { .rig = rig,
				   .sweep = sweep,
				   .from = rig_device(rig, LONG),
				   .to = scene_device_on(rig, 1, LONG),
				   .host = rig_host(rig, LEN),
				   .mapped = chunks + HMEM_GPU_CHUNK - LEN / 2 };
	long allocations;
	long mapped_bytes;
	int descriptors;
	long nth = 0;
	long left;

	arm(sweep, 0);
	allocator.countdown = 0;
	rig->options = (struct rig_options){ .caps = FI_RMA | (rig->peers ? FI_TAGGED : 0) };
	if (!allocator_watch() && sweep->source == ALLOCATIONS)
		skip();

	/* This opens the copy streams, which the plugin keeps for the life of the process. */
	rig_set("MODE", "stage");
	live(life);
	rig_set("MODE", NULL);
	descriptors = scene_open_descriptors();
	allocations = allocator.live;
	mapped_bytes = allocator.mapped_bytes;
	assert_int_equal(mapped_bytes, 0);
	do {
		arm(sweep, ++nth);
		live(life);
		left = atomic_exchange(countdown_of(sweep), 0);
		expect_nothing_left(descriptors, allocations, mapped_bytes);
	} while (left <= sweep->lasting);
	assert_true(nth > 10);
	scene_unmap(chunks, 2);
}

/* Real providers are slow to open, so here one life lasts through all the failures. */
static void cooperates_through_each_failure(struct rig *rig)
{
	const struct sweep *sweep = rig->argument;
	struct life life = { .rig = rig,
			     .sweep = sweep,
			     .from = rig_device(rig, LONG),
			     .to = scene_device_on(rig, 1, LONG) };
	long nth = 0;

	if (!allocator_watch() && sweep->source == ALLOCATIONS)
		skip();
	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED | FI_RMA, .counters = true });
	do {
		/* So that buffers are allocated and pinned again. */
		OK(rig->a.hook->flush(rig->a.hook));
		OK(rig->b.hook->flush(rig->b.hook));
		arm(sweep, ++nth);
		cooperate(&life);
	} while (!atomic_exchange(countdown_of(sweep), 0));
	expect_true_counts(&life);
	assert_true(nth > 10);
}

#define PEER_SWEEP(title, source) \
	{ \
		.name = (title), .run = cooperates_through_each_failure, \
		.targets = ON_RXM | ON_TCP | ON_SHM | ONLY_AS_PEERS, \
		.argument = &(const struct sweep) \
		{ \
			source, false \
		} \
	}
#define SWEEP(title, ...) SWEEP_ON(title, ON_NIC, WITH_ANY, __VA_ARGS__)
#define SWEEP_ON(title, on, with, ...) \
	{ \
		.name = title, .run = survives_each_failure, .targets = on, .runtimes = with, \
		.argument = &(const struct sweep) \
		{ \
			__VA_ARGS__ \
		} \
	}

int main(void)
{
	const struct rig_test tests[] = {
		SWEEP("survives_any_failed_allocation", ALLOCATIONS, false),
		SWEEP("survives_running_out_of_memory", ALLOCATIONS, true),
		SWEEP("survives_any_failed_driver_call", DRIVER_CALLS, false),
		SWEEP("survives_any_failed_provider_call", PROVIDER_CALLS, false),
		SWEEP("survives_a_provider_outage", PROVIDER_CALLS, true),
		PEER_SWEEP("cooperates_through_failed_allocations", ALLOCATIONS),
		PEER_SWEEP("cooperates_through_failed_driver_calls", DRIVER_CALLS),
		SWEEP_ON("survives_any_failed_allocation", ON_NIC_STAGED | ONLY_AS_PEERS, WITH_CUDA,
			 ALLOCATIONS, false),
		SWEEP_ON("survives_any_failed_driver_call", ON_NIC_STAGED | ONLY_AS_PEERS,
			 WITH_CUDA, DRIVER_CALLS, false),
		SWEEP_ON("survives_any_failed_provider_call", ON_NIC_STAGED | ONLY_AS_PEERS,
			 WITH_CUDA, PROVIDER_CALLS, false),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
