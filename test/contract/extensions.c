/* SPDX-License-Identifier: BSD-2-Clause */
/* Layered providers, peer objects, provider extensions and endpoint options. */
#include <stdio.h>
#include <unistd.h>

#include "contract.h"

/* Each hooked domain prints its statistics when it closes. */
static size_t close_and_count_reports(struct rig *rig)
{
	const int saved = dup(STDERR_FILENO);
	FILE *capture = tmpfile();
	size_t reports = 0;
	char line[1024];

	assert_non_null(capture);
	assert_int_equal(dup2(fileno(capture), STDERR_FILENO), STDERR_FILENO);
	rig_close(rig);
	assert_int_equal(dup2(saved, STDERR_FILENO), STDERR_FILENO);
	OK(close(saved));
	OK(fseek(capture, 0, SEEK_SET));
	while (fgets(line, sizeof(line), capture))
		reports += strstr(line, "] path ") != NULL;
	OK(fclose(capture));
	return reports;
}

static void leaves_the_fabric_inside_a_provider_alone(struct rig *rig)
{
	rig_set("STATS", "1");
	OPEN(rig, 0);
	exchange(rig, DEVICE);
	assert_int_equal(close_and_count_reports(rig), 2);
}

static struct {
	struct fid *fid;
	void *ops;
} asked;

static int open_vendor_ops(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	asked.fid = fid;
	*ops = context;
	return strcmp(name, "vendor") != 0 || flags != 3 ? -FI_EINVAL : 0;
}

static int set_vendor_ops(struct fid *fid, const char *name, uint64_t flags, void *ops,
			  void *context)
{
	asked.fid = fid;
	asked.ops = ops;
	return strcmp(name, "vendor") != 0 || flags != 3 || context != &asked ? -FI_EINVAL : 0;
}

/* Gives the provider's object an extension for the length of two calls. */
static void check_extension(const struct node *node, struct fid *fid)
{
	struct fid *inner = node->hook->unwrap(fid);
	struct fi_ops *original = inner->ops;
	struct fi_ops extended = *original;
	void *table = NULL;

	assert_ptr_not_equal(inner, fid);
	assert_int_equal(fi_open_ops(fid, "vendor", 3, &table, NULL), -FI_ENOSYS);
	assert_int_equal(fi_set_ops(fid, "vendor", 3, &extended, NULL), -FI_ENOSYS);
	extended.ops_open = open_vendor_ops;
	extended.ops_set = set_vendor_ops;
	inner->ops = &extended;
	OK(fi_open_ops(fid, "vendor", 3, &table, &asked));
	assert_true(asked.fid == inner && table == &asked);
	asked.fid = NULL;
	OK(fi_set_ops(fid, "vendor", 3, &extended, &asked));
	assert_true(asked.fid == inner && asked.ops == &extended);
	inner->ops = original;
}

static void forwards_open_ops_and_set_ops(struct rig *rig)
{
	OPEN(rig, .counters = true);
	check_extension(&rig->a, &rig->a.fabric->fid);
	check_extension(&rig->a, &rig->a.domain->fid);
	check_extension(&rig->a, &rig->a.ep->fid);
	check_extension(&rig->a, &rig->a.cq[TX]->fid);
	check_extension(&rig->a, &rig->a.cntr[TX]->fid);
}

static int open_peer_domain(struct fid_fabric *fabric, struct fi_info *info,
			    struct fid_domain **domain, uint64_t flags, void *context)
{
	return flags == FI_PEER ? fi_domain(fabric, info, domain, context) : -FI_EBADFLAGS;
}

static void passes_a_peer_domain_through(struct rig *rig)
{
	static struct fi_ops_fabric ops;
	struct fid_domain *domain;
	struct fid_fabric *inner;

	OPEN(rig, 0);
	inner = (struct fid_fabric *)rig->a.hook->unwrap(&rig->a.fabric->fid);
	memcpy(&ops, inner->ops, offsetof(struct fi_ops_fabric, domain2));
	ops.size = sizeof(ops);
	ops.domain2 = open_peer_domain;
	inner->ops = &ops;
	OK(fi_domain2(rig->a.fabric, rig->a.info, &domain, FI_PEER, &ops));
	assert_ptr_equal(rig->a.hook->unwrap(&domain->fid), &domain->fid);
	assert_ptr_equal(domain->fid.context, &ops);
	OK(fi_close(&domain->fid));
}

/* The NIC ignores FI_PEER, so the test can read what the CQ's owner would be given. */
static void open_with_peer_cq(struct rig *rig, uint64_t caps)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED, .flags = FI_PEER };

	OPEN(rig, .caps = caps, .no_endpoints = true);
	OK(fi_close(&rig->a.cq[TX]->fid));
	OK(fi_cq_open(rig->a.domain, &attr, &rig->a.cq[TX], NULL));
	assert_ptr_equal(rig->a.hook->unwrap(&rig->a.cq[TX]->fid), &rig->a.cq[TX]->fid);
	for (struct node *node = &rig->a; node <= &rig->b; node++) {
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
		rig_bind(rig, node, node->ep);
	}
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
}

static void send_registered(struct rig *rig)
{
	const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
	struct op *send = new_send(rig, DEVICE, LEN);

	send->args.data.desc[0] = fi_mr_desc(rig_register(rig, &rig->a, send->buf, LEN, FI_SEND));
	expect_delivery(rig, recv, op_post(rig, rig->a.ep, send, CALL_SEND, 0));
}

static void a_peer_cq_never_sees_a_context_of_ours(struct rig *rig)
{
	open_with_peer_cq(rig, 0);
	exchange(rig, HOST);
	assert_int_equal(op_call(rig->a.ep, new_send(rig, DEVICE, LEN), CALL_SEND, FORM_PLAIN),
			 -FI_EOPNOTSUPP);
	if (rig->direct)
		send_registered(rig);
}

static int permit_cuda(const struct rig *rig, bool permitted)
{
	return fi_setopt(&rig->a.ep->fid, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED,
			 &permitted, sizeof(permitted));
}

static void refuses_to_forgo_the_cuda_calls_that_it_needs(struct rig *rig)
{
	OPEN(rig, 0);
	assert_int_equal(permit_cuda(rig, false), -FI_EOPNOTSUPP);
	exchange(rig, DEVICE);
}

static uint64_t driver_calls(void)
{
	uint64_t total = 0;

	for (size_t kind = 0; kind < SIMGPU_CALL_KINDS; kind++)
		total += sim()->calls[kind];
	return total;
}

static void forgoes_cuda_calls_for_a_program_that_registers(struct rig *rig)
{
	struct op *send;
	uint64_t calls_before;

	OPEN(rig, .caps = FI_HMEM);
	send = new_send(rig, DEVICE, LEN);
	send->args.data.desc[0] = fi_mr_desc(rig_register(rig, &rig->a, send->buf, LEN, FI_SEND));
	OK(permit_cuda(rig, false));
	calls_before = driver_calls();
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, send, CALL_SEND, 0));
	assert_int_equal(driver_calls(), calls_before);
	expect_data(rig_done(rig, rig->b.cq[RX], post_recv(rig, HOST, LEN, 0)).op_context, send);
	OK(permit_cuda(rig, true));
	exchange(rig, DEVICE);
}

static void forgoes_cuda_calls_where_there_is_no_cuda(struct rig *rig)
{
	OPEN(rig, 0);
	OK(permit_cuda(rig, false));
	exchange(rig, HOST);
}

static void forwards_other_options(struct rig *rig)
{
	size_t value = 4321;
	size_t len = sizeof(value);

	OPEN(rig, .caps = FI_MULTI_RECV);
	OK(fi_setopt(&rig->a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, len));
	value = 0;
	OK(fi_getopt(&rig->a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &len));
	assert_int_equal(value, 4321);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(leaves_the_fabric_inside_a_provider_alone,
			 ON_RXM | ON_RXD | ON_SHM | ON_VERBS_RDM),
		RIG_TEST(forwards_open_ops_and_set_ops, ON_NIC_DIRECT),
		RIG_TEST(passes_a_peer_domain_through, ON_NIC_DIRECT),
		RIG_TEST(a_peer_cq_never_sees_a_context_of_ours, ON_NIC),
		RIG_TEST(refuses_to_forgo_the_cuda_calls_that_it_needs, ON_BOTH_PATHS | ON_SHM),
		RIG_TEST(forgoes_cuda_calls_for_a_program_that_registers, ON_NIC_DIRECT),
		RIG_TEST(forgoes_cuda_calls_where_there_is_no_cuda, ON_NIC_DIRECT, WITH_NO_GPU),
		RIG_TEST(forwards_other_options, ON_NIC_DIRECT | ON_SOCKETS),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
