/* SPDX-License-Identifier: BSD-2-Clause */
/* The hook on a NIC with the name and the habits of cxi. */
#include "profiles.h"

enum {
	SIZE = 4096,
	SHORT = 64,
	CQ_DATA = 0xda7a
};

static const struct rig_options gpu_aware = { .caps = FI_HMEM | FI_TAGGED | FI_RMA | FI_ATOMIC };

/* The other tests prove nothing unless the NIC really behaves like cxi. */
static void the_profile_has_the_habits(struct rig *rig)
{
	char *from = rig_device(rig, SIZE);
	struct iovec iov = { from, SIZE };
	struct fi_rma_iov target = { 0, SIZE, 0 };
	struct fi_msg_rma msg = {
		.msg_iov = &iov, .iov_count = 1, .rma_iov = &target, .rma_iov_count = 1
	};

	profile_open(rig,
		     &(struct rig_options){ .caps = FI_HMEM | FI_RMA, .unhooked = { true, true } });
	assert_int_equal(rig->a.info->domain_attr->mr_mode,
			 FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
	assert_int_equal(rig->a.info->tx_attr->iov_limit, 1);
	rig_transfer(rig, from, rig_device(rig, SIZE), SIZE);
	assert_int_equal(fi_writemsg(rig->a.ep, &msg, FI_REMOTE_CQ_DATA), -FI_EBADFLAGS);
	nic->switches.no_gpu_support = true;
	assert_int_equal(fi_send(rig->a.ep, from, SIZE, NULL, rig->a.peer, NULL), -FI_EFAULT);
	assert_int_equal(fi_inject(rig->a.ep, from, SHORT, rig->a.peer), -FI_EFAULT);
}

static void write_with_data(struct rig *rig, char *from, void *desc)
{
	char *to = rig_host(rig, SIZE);
	const struct fi_rma_iov target = rig_expose(rig, &rig->b, to, SIZE);
	struct fi_context2 context;

	rig_fill(from, SIZE, 1);
	POST(rig, fi_writedata(rig->a.ep, from, SIZE, desc, CQ_DATA, rig->a.peer, target.addr,
			       target.key, &context));
	assert_string_equal(nic->last_post.call, "fi_writedata");
	assert_ptr_equal(nic->last_post.buf, from);
	assert_int_equal(rig_done(rig, rig->b.cq[RX], NULL).data, CQ_DATA);
	if (rig->options.selective)
		rig_expect_quiet(rig, rig->a.cq[TX]);
	else
		rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(to, SIZE, 1);
}

static void peers_serve_and_pipeline_what_is_staged(struct rig *rig)
{
	const size_t len = HMEM_MIB;
	char *from = rig_device(rig, len);
	char *to = rig_device(rig, len);
	struct fi_context2 contexts[2];
	struct fi_cq_err_entry entry;
	struct fi_rma_iov target;

	rig_set("PEER", "1");
	rig_set("MODE", "stage");
	profile_open(rig, &(struct rig_options){ .caps = FI_TAGGED | FI_RMA });
	target = rig_expose(rig, &rig->b, to, len);
	rig_fill(from, len, 1);
	POST(rig, fi_writedata(rig->a.ep, from, len, NULL, CQ_DATA, rig->a.peer, target.addr,
			       target.key, &contexts[TX]));
	entry = rig_done(rig, rig->b.cq[RX], NULL);
	assert_true(entry.data == CQ_DATA && entry.len == len);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(to, len, 1);

	rig_fill(from, len, 2);
	POST(rig, fi_trecv(rig->b.ep, to, len, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[RX]));
	POST(rig, fi_tsend(rig->a.ep, from, len, NULL, rig->a.peer, 1, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(to, len, 2);
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 1);
	assert_int_equal(rig_stats(&rig->b).served.operations, 1);
}

static void writedata_keeps_its_form_with_a_descriptor(struct rig *rig)
{
	char *from = rig_device(rig, SIZE);

	for (int selective = 0; selective <= 1; selective++) {
		struct fid_mr *mr;

		profile_open(rig, &(struct rig_options){ .caps = FI_HMEM | FI_RMA,
							 .selective = selective });
		mr = register_device(rig, from, SIZE, FI_WRITE);
		write_with_data(rig, from, fi_mr_desc(mr));
		OK(fi_close(&mr->fid));
		rig_close(rig);
	}
}

static void writedata_keeps_its_form_with_no_descriptor(struct rig *rig)
{
	profile_open(rig, &(struct rig_options){ .caps = FI_RMA });
	write_with_data(rig, rig_device(rig, SIZE), NULL);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
}

/* cxi needs no descriptors, so this works with no hook, and fi_writemsg() cannot stand in for it.
 */
static void unsignalled_writedata_of_a_gpu_aware_program_works(struct rig *rig)
{
	profile_open(rig, &(struct rig_options){ .caps = FI_HMEM | FI_RMA, .selective = true });
	write_with_data(rig, rig_device(rig, SIZE), NULL);
}

static void a_gpu_aware_program_can_forbid_cuda_calls(struct rig *rig)
{
	profile_open(rig, &(struct rig_options){ .caps = FI_HMEM, .no_endpoints = true });
	OK(fi_endpoint(rig->a.domain, rig->a.info, &rig->a.ep, NULL));
	OK(fi_setopt(&rig->a.ep->fid, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED,
		     &(bool){ false }, sizeof(bool)));
}

static void a_gpu_aware_program_keeps_fi_more(struct rig *rig)
{
	const struct iovec buffers[] = { { rig_device(rig, SIZE), SIZE },
					 { rig_host(rig, SIZE), SIZE } };
	char *to = rig_host(rig, SIZE);
	struct fi_context2 contexts[2];

	profile_open(rig, &gpu_aware);
	for (unsigned i = 0; i < HMEM_COUNT(buffers); i++) {
		const struct fi_msg msg = { &buffers[i], NULL, 1, rig->a.peer, &contexts[TX], 0 };

		rig_fill(buffers[i].iov_base, SIZE, i);
		POST(rig, fi_recv(rig->b.ep, to, SIZE, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
		POST(rig, fi_sendmsg(rig->a.ep, &msg, FI_MORE | FI_COMPLETION));
		assert_int_equal(nic->last_post.flags, FI_MORE | FI_COMPLETION);
		rig_done(rig, rig->a.cq[TX], &contexts[TX]);
		rig_done(rig, rig->b.cq[RX], &contexts[RX]);
		rig_expect(to, SIZE, i);
	}
}

static void device_injects_reach_the_provider_uncopied(struct rig *rig)
{
	profile_open(rig, &gpu_aware);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		struct simnic_post post;
		struct fi_hook_hmem_route route;

		if (!call_is_inject(call))
			continue;
		post = exercise_call(rig, call, "dhh");
		assert_string_equal(post.call, call->name);
		OK(rig->a.hook->query_buffer(rig->a.hook, post.buf, 1, &route));
		assert_int_equal(route.path, FI_HOOK_HMEM_DIRECT);
	}
	assert_int_equal(rig_stats(&rig->a).staged.operations, 0);
}

static void device_injects_are_staged_without_gpu_support(struct rig *rig)
{
	nic->switches.no_gpu_support = true;
	for (int fork_safe = 0; fork_safe <= 1; fork_safe++) {
		uint64_t injects = 0;

		nic->switches.fork_safe = fork_safe;
		profile_open(rig, &gpu_aware);
		for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
			if (call_is_inject(call))
				exercise_call(rig, call, "dhh");
			injects += call_is_inject(call);
		}
		assert_int_equal(rig_stats(&rig->a).staged.operations, injects);
		rig_close(rig);
	}
}

static void every_call_is_staged_without_gpu_support(struct rig *rig)
{
	nic->switches.no_gpu_support = true;
	profile_open(rig, &gpu_aware);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		exercise_call(rig, call, "ddd");
	assert_int_equal(rig_stats(&rig->a).staged.operations, CALL_COUNT);
}

/* cxi's cache checks only a range's first byte, and a dma-buf does not get past it. */
static void a_buffer_over_several_mappings_is_staged(struct rig *rig)
{
	profile_open(rig, &(struct rig_options){ .api_version = *(const uint32_t *)rig->argument });
	send_over_two_mappings(rig);
	assert_int_equal(staged_for(&rig->a, "mappings"), 1);
}

static void set_domain_options(const struct simnic_cxi_domain_ops *ops, struct fid *domain)
{
	int (*const setters[])(struct fid *, bool) = { ops->enable_hybrid_mr_desc,
						       ops->enable_mr_match_events,
						       ops->enable_optimized_mrs };

	for (size_t i = 0; i < HMEM_COUNT(setters); i++) {
		OK(setters[i](domain, true));
		assert_int_equal(nic->last_cxi_options, 1U << i);
		OK(setters[i](domain, false));
		assert_int_equal(nic->last_cxi_options, 0);
	}
}

/* The provider's own table, on its own handle, gives the right answers. */
static void query_domain(const struct simnic_cxi_domain_ops *ops, struct fid *domain,
			 struct fid *inner)
{
	struct simnic_cxi_domain_ops *own;
	unsigned places[2][3] = { { 0 } };
	uint64_t values[2] = { 0 };
	size_t depth = 0;

	OK(fi_open_ops(inner, "dom_ops_v6", 0, (void **)&own, NULL));
	OK(own->topology(inner, &places[0][0], &places[0][1], &places[0][2]));
	OK(ops->topology(domain, &places[1][0], &places[1][1], &places[1][2]));
	assert_memory_equal(places[0], places[1], sizeof(places[0]));
	OK(own->cntr_read(inner, 7, &values[0], NULL));
	OK(ops->cntr_read(domain, 7, &values[1], NULL));
	assert_int_equal(values[0], values[1]);
	OK(ops->get_dwq_depth(domain, &depth));
	assert_int_equal(depth, nic->switches.queue_depth);
}

static void list_unexpected(const struct simnic_cxi_domain_ops *ops, struct fid_ep *ep)
{
	struct fi_cq_tagged_entry entries[2];
	fi_addr_t sources[2];
	size_t total = 0;

	assert_int_equal(ops->ep_get_unexp_msgs(ep, entries, 2, sources, &total), 1);
	assert_int_equal(total, 1);
	assert_int_equal(entries[0].tag, CQ_DATA);
}

static void domain_tables_take_both_kinds_of_handle(struct rig *rig)
{
	struct fid *domain;
	struct fid *inner;

	nic->switches.queue_depth = 99;
	profile_open(rig, &gpu_aware);
	domain = &rig->b.domain->fid;
	inner = rig_inner(&rig->b, domain);
	POST(rig, fi_tinject(rig->a.ep, "", 1, rig->a.peer, CQ_DATA));
	rig_progress(rig);
	for (int version = 1; version <= 6; version++) {
		struct simnic_cxi_domain_ops *ops;
		char name[32];

		snprintf(name, sizeof(name), "dom_ops_v%d", version);
		OK(fi_open_ops(domain, name, 0, (void **)&ops, NULL));
		query_domain(ops, domain, inner);
		query_domain(ops, inner, inner);
		set_domain_options(ops, domain);
		set_domain_options(ops, inner);
		list_unexpected(ops, rig->b.ep);
		list_unexpected(ops, rig_inner(&rig->b, rig->b.ep));
	}
}

/* cxi now follows each descriptor that it is given, and its MRs serve only their own endpoint. */
static void device_buffers_move_with_hybrid_descriptors(struct rig *rig)
{
	struct simnic_cxi_domain_ops *ops;

	profile_open(rig, &(struct rig_options){ .caps = FI_TAGGED | FI_RMA | FI_ATOMIC });
	OK(fi_open_ops(&rig->a.domain->fid, "dom_ops_v3", 0, (void **)&ops, NULL));
	OK(ops->enable_hybrid_mr_desc(&rig->a.domain->fid, true));
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		exercise_call(rig, call, "ddd");
}

static void the_counter_table_takes_both_kinds_of_handle(struct rig *rig)
{
	static uint64_t writebacks[2];
	struct simnic_cxi_cntr_ops *ops;
	struct fid *handles[2];

	profile_open(rig, &(struct rig_options){ .counters = true });
	handles[0] = &rig->a.cntr[TX]->fid;
	handles[1] = rig_inner(&rig->a, handles[0]);
	OK(fi_open_ops(handles[0], SIMNIC_CXI_COUNTER_OPS, 0, (void **)&ops, NULL));
	for (size_t i = 0; i < HMEM_COUNT(handles); i++) {
		void *mmio = NULL;
		size_t len = 0;

		OK(ops->set_wb_buffer(handles[i], &writebacks[i], sizeof(writebacks[i])));
		rig_transfer(rig, rig_host(rig, SHORT), rig_host(rig, SHORT), SHORT);
		assert_int_equal(writebacks[i], i + 1);
		OK(ops->get_mmio_addr(handles[i], &mmio, &len));
		assert_int_equal(len, sizeof(uint64_t));
		assert_memory_equal(mmio, &writebacks[i], len);
	}
}

/* Under FI_HMEM, cxi gives each short send a bounce buffer and a search of its cache. */
static void a_process_without_a_gpu_gets_no_fi_hmem(struct rig *rig)
{
	profile_open(rig, &(struct rig_options){ .caps = FI_TAGGED });
	assert_false(nic->last_domain_caps & FI_HMEM);
	assert_false(nic->last_endpoint_caps & FI_HMEM);
	rig_transfer(rig, rig_host(rig, SIZE), rig_host(rig, SIZE), SIZE);
}

int main(void)
{
	static const uint32_t versions[] = { FI_VERSION(1, 15), FI_VERSION(1, 20) };
	static const struct rig_test tests[] = {
		RIG_TEST(the_profile_has_the_habits, ON_NIC_DIRECT),
		RIG_TEST(peers_serve_and_pipeline_what_is_staged, ON_NIC_DIRECT),
		RIG_TEST(writedata_keeps_its_form_with_a_descriptor, ON_NIC_DIRECT),
		RIG_TEST(writedata_keeps_its_form_with_no_descriptor, ON_NIC_DIRECT),
		RIG_TEST(unsignalled_writedata_of_a_gpu_aware_program_works, ON_NIC_DIRECT),
		RIG_TEST(a_gpu_aware_program_can_forbid_cuda_calls, ON_NIC_DIRECT),
		RIG_TEST(a_gpu_aware_program_keeps_fi_more, ON_NIC_DIRECT),
		RIG_TEST(device_injects_reach_the_provider_uncopied, ON_NIC_DIRECT),
		RIG_TEST(device_injects_are_staged_without_gpu_support, ON_NIC_DIRECT),
		RIG_TEST(every_call_is_staged_without_gpu_support, ON_NIC_DIRECT),
		RIG_TEST(a_buffer_over_several_mappings_is_staged, ON_NIC_DIRECT, WITH_CUDA,
			 &versions[0]),
		{ "a_buffer_over_several_mappings_is_staged_despite_dmabuf",
		  a_buffer_over_several_mappings_is_staged, ON_NIC_DIRECT, WITH_CUDA,
		  &versions[1] },
		RIG_TEST(domain_tables_take_both_kinds_of_handle, ON_NIC_DIRECT),
		RIG_TEST(device_buffers_move_with_hybrid_descriptors, ON_NIC_DIRECT),
		RIG_TEST(the_counter_table_takes_both_kinds_of_handle, ON_NIC_DIRECT),
		RIG_TEST(a_process_without_a_gpu_gets_no_fi_hmem, ON_NIC_DIRECT, WITH_NO_GPU),
	};

	return profile_main("cxi", tests, HMEM_COUNT(tests));
}
