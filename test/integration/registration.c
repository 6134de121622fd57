/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's own registrations, and the descriptors that it passes. */
#include <string.h>

#include "hmem/compat.h"
#include "rig.h"

#define LOCAL (FI_SEND | FI_RECV)
#define LEN 8192

enum form {
	REG,
	REGV,
	REGATTR,
	FORMS
};

static int register_by(enum form form, const struct node *node, void *buf, size_t len,
		       uint64_t access, uint64_t key, struct fid_mr **mr)
{
	const struct iovec iov = { buf, len };
	union hmem_mr_attr attr = HMEM_EMPTY_MR_ATTR;

	if (form == REG)
		return fi_mr_reg(node->domain, buf, len, access, 0, key, 0, mr, mr);
	if (form == REGV)
		return fi_mr_regv(node->domain, &iov, 1, access, 0, key, 0, mr, mr);
	attr.attr = (struct fi_mr_attr){ .mr_iov = &iov,
					 .iov_count = 1,
					 .access = access,
					 .requested_key = key,
					 .context = mr };
	return fi_mr_regattr(node->domain, &attr.attr, 0, mr);
}

static void send_with(struct rig *rig, char *from, size_t len, void *desc)
{
	char *to = rig_host(rig, len);
	struct fi_context2 contexts[2];

	rig_fill(from, len, 5);
	POST(rig, fi_recv(rig->b.ep, to, len, rig_desc(rig, &rig->b, to), FI_ADDR_UNSPEC,
			  &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, len, desc, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(to, len, 5);
}

static void each_call_registers_device_memory_for_local_use(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);
	struct fid_mr *mr;

	rig_open(rig, NULL);
	for (enum form form = REG; form < FORMS; form++) {
		OK(register_by(form, &rig->a, buf, LEN, LOCAL, 7, &mr));
		/* The MRs that verbs and efa 1.x take from their caches have no context. */
		assert_true(mr->fid.context == &mr || rig->target & (ON_VERBS_MSG | ON_EFA));
		send_with(rig, buf, LEN, fi_mr_desc(mr));
		OK(fi_close(&mr->fid));
	}
	assert_int_equal(rig_stats(&rig->a).registrations, 0);
	assert_int_equal(rig_stats(&rig->a).direct.operations, rig->direct ? FORMS : 0);
}

static void each_call_finds_the_iface_and_device(struct rig *rig)
{
	static const int ifaces[] = { FI_HMEM_CUDA, FI_HMEM_ROCR, FI_HMEM_ZE };
	const int device = hmem_gpu_count(gpu) - 1;
	struct fid_mr *mr;
	char *buf;

	OK(hmem_gpu_use(gpu, device));
	buf = rig_device(rig, LEN);
	OK(hmem_gpu_use(gpu, 0));
	rig_open(rig, NULL);
	for (enum form form = REG; form < FORMS; form++) {
		OK(register_by(form, &rig->a, buf + 16, 100, FI_REMOTE_READ, 7, &mr));
		assert_int_equal(nic->last_registration.iface, ifaces[hmem_gpu_runtime(gpu)]);
		assert_int_equal(nic->last_registration.device, device);
		assert_int_equal(nic->last_registration.len, 100);
		assert_int_equal(fi_mr_key(mr), 7);
		OK(fi_close(&mr->fid));
		assert_int_equal(register_by(form, &rig->a, buf + 16, LEN, LOCAL, 7, &mr),
				 -FI_EFAULT);
	}
}

static void device_memory_is_a_target_or_is_refused(struct rig *rig)
{
	char *target = rig_device(rig, LEN);
	char *source = rig_device(rig, LEN);
	struct fi_context2 context;
	struct fi_rma_iov remote;
	struct fid_mr *mr;

	rig_open(rig,
		 &(struct rig_options){ .caps = FI_RMA, .op_flags[TX] = FI_DELIVERY_COMPLETE });
	for (enum form form = REG; !rig->direct && form < FORMS; form++) {
		assert_int_equal(register_by(form, &rig->b, target, LEN, FI_REMOTE_WRITE, 7, &mr),
				 -FI_EOPNOTSUPP);
		assert_int_equal(
			register_by(form, &rig->b, target, LEN, LOCAL | FI_REMOTE_READ, 7, &mr),
			-FI_EOPNOTSUPP);
	}
	if (!rig->direct)
		return;
	remote = rig_expose(rig, &rig->b, target, LEN);
	rig_fill(source, LEN, 3);
	POST(rig, fi_write(rig->a.ep, source, LEN, NULL, rig->a.peer, remote.addr, remote.key,
			   &context));
	rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(target, LEN, 3);
}

/* Mercury and NIXL register every buffer for remote access, also those that only they use. */
static void an_initiator_may_register_for_remote_access(struct rig *rig)
{
	char *local = rig_device(rig, LEN);
	char *target = rig_host(rig, LEN);
	struct fi_context2 context;
	struct fi_rma_iov remote;
	void *desc;

	rig_set("INITIATOR_ONLY", "yes");
	rig_open(rig,
		 &(struct rig_options){ .caps = FI_RMA, .op_flags[TX] = FI_DELIVERY_COMPLETE });
	desc = fi_mr_desc(
		rig_register(rig, &rig->a, local, LEN, FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS));
	remote = rig_expose(rig, &rig->b, target, LEN);
	rig_fill(target, LEN, 3);
	POST(rig,
	     fi_read(rig->a.ep, local, LEN, desc, rig->a.peer, remote.addr, remote.key, &context));
	rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(local, LEN, 3);
	rig_fill(local, LEN, 4);
	POST(rig,
	     fi_write(rig->a.ep, local, LEN, desc, rig->a.peer, remote.addr, remote.key, &context));
	rig_done(rig, rig->a.cq[TX], &context);

	/* tcp ignores FI_DELIVERY_COMPLETE among the default flags, but answers a read in order. */
	POST(rig,
	     fi_read(rig->a.ep, local, 1, desc, rig->a.peer, remote.addr, remote.key, &context));
	rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(target, LEN, 4);
}

static void no_peer_reaches_an_initiators_region(struct rig *rig)
{
	char *local = rig_device(rig, LEN);
	char *source = rig_host(rig, 1);
	struct fi_context2 context;
	struct fi_rma_iov remote;

	rig_set("INITIATOR_ONLY", "yes");
	rig_open(rig,
		 &(struct rig_options){ .caps = FI_RMA, .op_flags[TX] = FI_DELIVERY_COMPLETE });
	remote = rig_expose(rig, &rig->b, local, LEN);
	POST(rig, fi_write(rig->a.ep, source, 1, rig_desc(rig, &rig->a, source), rig->a.peer,
			   remote.addr, remote.key, &context));
	assert_int_not_equal(rig_wait(rig, rig->a.cq[TX]).err, 0);
	rig_expect_blank(local, LEN);
	nic->violations = 0;
}

/* No peer may access an endpoint that has FI_READ alone, whatever its registrations say. */
static void remote_access_is_moot_without_the_capability(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);

	rig_open(rig, &(struct rig_options){ .caps = FI_RMA | FI_READ | FI_SEND | FI_RECV });
	if (hmem_caps_allow_target(rig->a.info->caps))
		skip();
	send_with(rig, buf, LEN,
		  fi_mr_desc(rig_register(rig, &rig->a, buf, LEN, LOCAL | FI_REMOTE_READ)));
}

static void managed_memory_stays_a_target(struct rig *rig)
{
	char *target = rig_alloc(rig, HMEM_GPU_MANAGED, LEN);
	char *source = rig_host(rig, LEN);
	struct fi_context2 context;
	struct fi_rma_iov remote;

	rig_open(rig,
		 &(struct rig_options){ .caps = FI_RMA, .op_flags[TX] = FI_DELIVERY_COMPLETE });
	remote = rig_expose(rig, &rig->b, target, LEN);
	rig_fill(source, LEN, 3);
	POST(rig, fi_write(rig->a.ep, source, LEN, NULL, rig->a.peer, remote.addr, remote.key,
			   &context));
	rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(target, LEN, 3);
}

static void a_valid_descriptor_is_used_as_it_is(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);
	void *desc;

	rig_open(rig, NULL);
	/* Even when the cache has one of its own. */
	send_with(rig, buf, LEN, NULL);
	desc = fi_mr_desc(rig_register(rig, &rig->a, buf, LEN, LOCAL));
	send_with(rig, buf + 8, LEN - 8, desc);
	assert_ptr_equal(nic->last_post.desc, desc);
	assert_int_equal(rig_stats(&rig->a).cache_hits, 0);
}

static void an_invalid_descriptor_is_replaced(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);
	void *half;

	rig_open(rig, NULL);
	half = fi_mr_desc(rig_register(rig, &rig->a, buf, LEN / 2, LOCAL));
	send_with(rig, buf, LEN, half);
	send_with(rig, buf, LEN,
		  fi_mr_desc(rig_register(rig, &rig->a, rig_host(rig, LEN), LEN, LOCAL)));
	send_with(rig, buf, LEN, (void *)0xdead);

	rig_free(rig, buf);
	buf = rig_device(rig, LEN);
	send_with(rig, buf, LEN / 2, half);
}

/* The hook has turned FI_HMEM on, so the provider would now read what the program left unset. */
static void rubbish_in_the_iface_is_ignored(struct rig *rig)
{
	const struct iovec iov = { rig_host(rig, LEN), LEN };
	struct fi_mr_attr attr = { .mr_iov = &iov, .iov_count = 1, .access = LOCAL, .iface = 77 };
	struct fid_mr *mr;

	rig_open(rig, NULL);
	OK(fi_mr_regattr(rig->a.domain, &attr, 0, &mr));
	assert_int_equal(nic->last_registration.iface, FI_HMEM_SYSTEM);
	OK(fi_close(&mr->fid));
}

static void our_keys_yield_to_the_applications(struct rig *rig)
{
	char *host = rig_host(rig, LEN);
	struct fid_mr *mrs[256];

	nic->switches.mr_key_size = 1;
	rig_open(rig, NULL);
	for (int i = 0; i < 5; i++)
		send_with(rig, rig_device(rig, LEN), LEN, NULL);
	for (size_t key = 0; key < HMEM_COUNT(mrs); key++) {
		OK(register_by(REG, &rig->a, host, LEN, FI_REMOTE_READ, key, &mrs[key]));
		assert_int_equal(fi_mr_key(mrs[key]), key);
	}

	/* With no key left the hook stages, and with one it finds it. */
	send_with(rig, rig_device(rig, LEN), LEN, NULL);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
	OK(fi_close(&mrs[17]->fid));
	send_with(rig, rig_device(rig, LEN), LEN, NULL);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
	for (size_t key = 0; key < HMEM_COUNT(mrs); key++)
		if (key != 17)
			OK(fi_close(&mrs[key]->fid));
}

static void a_key_in_use_by_a_transfer_is_not_lost(struct rig *rig)
{
	char *host = rig_host(rig, LEN);
	struct fi_context2 context;
	struct fid_mr *mr;
	uint64_t key;

	rig_open(rig, NULL);
	OK(fi_recv(rig->a.ep, rig_device(rig, LEN), LEN, NULL, FI_ADDR_UNSPEC, &context));
	key = nic->last_registration.key;
	OK(register_by(REG, &rig->a, host, LEN, LOCAL, key, &mr));
	assert_int_equal(fi_mr_key(mr), key);
	OK(fi_close(&mr->fid));

	assert_int_equal(register_by(REG, &rig->a, host, LEN, FI_REMOTE_READ, key, &mr),
			 -FI_EAGAIN);
	OK(fi_cancel(&rig->a.ep->fid, &context));
	assert_int_equal(rig_wait(rig, rig->a.cq[RX]).err, FI_ECANCELED);
	OK(register_by(REG, &rig->a, host, LEN, FI_REMOTE_READ, key, &mr));
	OK(fi_close(&mr->fid));
}

static void a_program_with_fi_hmem_keeps_working(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);
	const struct iovec iov = { buf, LEN };
	struct fi_mr_attr attr = {
		.mr_iov = &iov, .iov_count = 1, .access = LOCAL, .iface = FI_HMEM_CUDA
	};
	struct fid_mr *mr;

	if (hmem_gpu_runtime(gpu) != HMEM_CUDA)
		skip();
	rig_open(rig, &(struct rig_options){ .caps = FI_HMEM });
	OK(fi_mr_regattr(rig->a.domain, &attr, 0, &mr));
	send_with(rig, buf, LEN, fi_mr_desc(mr));
	OK(fi_close(&mr->fid));
	assert_int_equal(rig_stats(&rig->a).registrations, 0);
	assert_int_equal(rig_stats(&rig->a).direct.operations, rig->direct);
}

static void nothing_is_staged_once_cuda_calls_are_forbidden(struct rig *rig)
{
	const bool permitted = false;
	struct fid_mr *mr;

	(void)sim();
	rig_open(rig, &(struct rig_options){ .caps = FI_HMEM });
	OK(fi_setopt(&rig->a.ep->fid, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED, &permitted,
		     sizeof(permitted)));
	assert_int_equal(
		register_by(REG, &rig->a, rig_alloc(rig, HMEM_GPU_POOL, LEN), LEN, LOCAL, 7, &mr),
		-FI_EOPNOTSUPP);

	/* And the other way round. */
	rig_register(rig, &rig->b, rig_alloc(rig, HMEM_GPU_POOL, LEN), LEN, LOCAL);
	assert_int_equal(fi_setopt(&rig->b.ep->fid, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED,
				   &permitted, sizeof(permitted)),
			 -FI_EOPNOTSUPP);
}

static void an_unsupported_iface_is_staged(struct rig *rig)
{
	nic->switches.deaf_ifaces = 1 << FI_HMEM_CUDA | 1 << FI_HMEM_ROCR | 1 << FI_HMEM_ZE;
	rig_open(rig, NULL);
	send_with(rig, rig_device(rig, LEN), LEN, NULL);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_NO_IFACE], 1);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(each_call_registers_device_memory_for_local_use, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(each_call_finds_the_iface_and_device, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(device_memory_is_a_target_or_is_refused, ON_ALL),
		RIG_TEST(an_initiator_may_register_for_remote_access, ON_ALL),
		RIG_TEST(no_peer_reaches_an_initiators_region,
			 ON_NIC_STAGED | ON_STRICT_STAGED | ON_SOCKETS),
		RIG_TEST(remote_access_is_moot_without_the_capability, ON_REAL),
		RIG_TEST(managed_memory_stays_a_target, ON_BOTH_PATHS | ON_RXM, WITH_ANY),
		RIG_TEST(a_valid_descriptor_is_used_as_it_is, ON_DIRECT, WITH_ANY),
		RIG_TEST(an_invalid_descriptor_is_replaced, ON_NIC, WITH_ANY),
		RIG_TEST(an_invalid_descriptor_is_replaced, ON_REAL),
		RIG_TEST(rubbish_in_the_iface_is_ignored, ON_NIC_DIRECT),
		RIG_TEST(our_keys_yield_to_the_applications, ON_NIC_DIRECT),
		RIG_TEST(a_key_in_use_by_a_transfer_is_not_lost, ON_NIC_DIRECT),
		RIG_TEST(a_program_with_fi_hmem_keeps_working, ON_NIC_DIRECT | ON_SHM | ON_VERBS),
		RIG_TEST(nothing_is_staged_once_cuda_calls_are_forbidden, ON_NIC_DIRECT, WITH_CUDA),
		RIG_TEST(an_unsupported_iface_is_staged, ON_NIC_DIRECT, WITH_ANY),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
