/* SPDX-License-Identifier: BSD-2-Clause */
/* Each MR mode on its own, and the keys that the hook's registrations take. */
#include "contract.h"

static void write_and_read_back(struct rig *rig, enum memory memory)
{
	const struct op *target = op_new(rig, &rig->b, memory, LEN);
	struct op *write = new_send(rig, DEVICE, LEN);
	struct op *read = op_new(rig, &rig->a, DEVICE, LEN);

	read->args.remote = write->args.remote = rig_expose(rig, &rig->b, target->buf, LEN);
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, write, CALL_WRITE, 0));
	expect_data(target, write);
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, read, CALL_READ, 0));
	expect_data(read, write);
}

static void use_every_kind_of_buffer(struct rig *rig)
{
	struct fi_hook_hmem_stats stats;

	OPEN(rig, .caps = FI_RMA);
	exchange(rig, HOST);
	exchange(rig, DEVICE);
	write_and_read_back(rig, HOST);
	if (rig->direct)
		write_and_read_back(rig, DEVICE);
	stats = rig_stats(&rig->a);
	assert_int_equal((rig->direct ? stats.staged : stats.direct).operations, 0);
	rig_close(rig);
	assert_int_equal(nic->open_mrs, 0);
}

static void works_under_each_mr_mode(struct rig *rig)
{
	static const int modes[] = { FI_MR_LOCAL, FI_MR_ENDPOINT, FI_MR_PROV_KEY, FI_MR_VIRT_ADDR };

	for (size_t i = 0; i < HMEM_COUNT(modes); i++) {
		nic->switches.mr_mode = modes[i];
		use_every_kind_of_buffer(rig);
	}
}

static void closes_bound_mrs_in_either_order(struct rig *rig)
{
	for (int i = 0; i < 4; i++) {
		nic->switches.mr_mode = FI_MR_ENDPOINT | (i / 2 ? FI_MR_LOCAL : 0);
		nic->switches.mr_outlives_ep = i % 2;
		use_every_kind_of_buffer(rig);
	}
}

static void closes_bound_mrs_that_are_in_use(struct rig *rig)
{
	for (int i = 0; i < 2; i++) {
		nic->switches.mr_outlives_ep = i;
		OPEN(rig, 0);
		exchange(rig, DEVICE);
		post_recv(rig, DEVICE, LEN, 0);
		rig_close(rig);
		assert_int_equal(nic->open_mrs, 0);
	}
}

static void binds_a_buffer_to_each_endpoint_that_uses_it(struct rig *rig)
{
	struct fid_ep *second;
	struct op *send;

	OPEN(rig, 0);
	OK(fi_endpoint(rig->a.domain, rig->a.info, &second, NULL));
	rig_bind(rig, &rig->a, second);
	send = new_send(rig, DEVICE, LEN);
	for (int i = 0; i < 4; i++) {
		const struct op *recv = post_recv(rig, DEVICE, LEN, 0);

		op_post(rig, i % 2 ? rig->a.ep : second, send, CALL_SEND, 0);
		expect_delivery(rig, recv, send);
		if (i == 2)
			close_ep(&second);
	}
	assert_int_equal(rig_stats(&rig->a).registrations, rig->direct ? 2 : 0);
}

static int take_key(struct rig *rig, uint64_t key, uint64_t access, struct fid_mr **mr)
{
	static char bytes[8];
	const int ret = fi_mr_reg(rig->b.domain, bytes, sizeof(bytes), access, 0, key, 0, mr, NULL);

	if (!ret)
		assert_int_equal(fi_mr_key(*mr), key);
	return ret;
}

static void open_with_one_byte_keys(struct rig *rig)
{
	nic->switches.mr_key_size = 1;
	nic->switches.mr_mode = FI_MR_LOCAL;
	OPEN(rig, .caps = FI_RMA);
}

static void the_application_can_have_every_key(struct rig *rig)
{
	struct fid_mr *mrs[256];

	open_with_one_byte_keys(rig);
	exchange(rig, DEVICE);
	for (uint64_t key = 0; key < HMEM_COUNT(mrs); key++)
		OK(take_key(rig, key, FI_REMOTE_WRITE, &mrs[key]));
	for (uint64_t key = 0; key < HMEM_COUNT(mrs); key++)
		OK(fi_close(&mrs[key]->fid));
}

static void the_hook_finds_the_last_free_key(struct rig *rig)
{
	struct fid_mr *mrs[255];

	open_with_one_byte_keys(rig);
	for (uint64_t i = 0; i < HMEM_COUNT(mrs); i++)
		OK(take_key(rig, i + 1, FI_REMOTE_WRITE, &mrs[i]));
	exchange(rig, DEVICE);
	assert_int_equal(rig_stats(&rig->b).direct.operations, rig->direct);
	for (uint64_t i = 0; i < HMEM_COUNT(mrs); i++)
		OK(fi_close(&mrs[i]->fid));
}

static void a_key_in_flight_is_shared_or_waited_for(struct rig *rig)
{
	const struct op *recv;
	struct fid_mr *mr;
	uint64_t key;

	open_with_one_byte_keys(rig);
	recv = post_recv(rig, DEVICE, LEN, 0);
	key = nic->last_registration.key;
	OK(take_key(rig, key, FI_SEND, &mr));
	OK(fi_close(&mr->fid));
	assert_int_equal(take_key(rig, key, FI_REMOTE_WRITE, &mr), -FI_EAGAIN);
	expect_delivery(rig, recv, post_send(rig, DEVICE, LEN, 0));
	OK(take_key(rig, key, FI_REMOTE_WRITE, &mr));
	OK(fi_close(&mr->fid));
}

static void a_duplicate_key_is_still_refused(struct rig *rig)
{
	struct fid_mr *second;
	struct fid_mr *mr;

	open_with_one_byte_keys(rig);
	exchange(rig, DEVICE);
	OK(take_key(rig, 1, FI_REMOTE_WRITE, &mr));
	assert_int_equal(take_key(rig, 1, FI_REMOTE_WRITE, &second), -FI_ENOKEY);
	OK(fi_close(&mr->fid));
}

static void keeps_the_descriptor_of_the_application(struct rig *rig)
{
	const struct op *recv;
	struct op *send;

	OPEN(rig, 0);
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = new_send(rig, DEVICE, LEN);
	send->args.data.desc[0] = fi_mr_desc(rig_register(rig, &rig->a, send->buf, LEN, FI_SEND));
	op_post(rig, rig->a.ep, send, CALL_SEND, 0);
	assert_ptr_equal(nic->last_post.desc, send->args.data.desc[0]);
	assert_int_equal(rig_stats(&rig->a).registrations, 0);
	expect_delivery(rig, recv, send);
}

int main(void)
{
	enum {
		ON_STRICT = ON_STRICT_DIRECT | ON_STRICT_STAGED
	};
	static const struct rig_test tests[] = {
		RIG_TEST(works_under_each_mr_mode, ON_BOTH_PATHS),
		RIG_TEST(closes_bound_mrs_in_either_order, ON_BOTH_PATHS),
		RIG_TEST(closes_bound_mrs_that_are_in_use, ON_STRICT),
		RIG_TEST(binds_a_buffer_to_each_endpoint_that_uses_it, ON_STRICT),
		RIG_TEST(the_application_can_have_every_key, ON_BOTH_PATHS),
		RIG_TEST(the_hook_finds_the_last_free_key, ON_BOTH_PATHS),
		RIG_TEST(a_key_in_flight_is_shared_or_waited_for, ON_BOTH_PATHS),
		RIG_TEST(a_duplicate_key_is_still_refused, ON_BOTH_PATHS),
		RIG_TEST(keeps_the_descriptor_of_the_application, ON_DIRECT),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
