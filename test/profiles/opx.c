/* SPDX-License-Identifier: BSD-2-Clause */
/* The hook on a NIC with the name and the habits of opx. */
#include "profiles.h"

enum {
	SIZE = 64 * 1024,
	WINDOW = 4096,
	WINDOW_KEY = 77
};

static const struct rig_options with_rma = { .caps = FI_RMA };

static bool shares_mrs(void)
{
	return fi_version() >= FI_VERSION(1, 22);
}

static int register_window(const struct node *node, char *window, uint64_t flags,
			   struct fid_mr **mr)
{
	return fi_mr_reg(node->domain, window, WINDOW, HMEM_FI_REMOTE_ACCESS, 0, WINDOW_KEY, flags,
			 mr, NULL);
}

static void the_profile_has_the_habits(struct rig *rig)
{
	char *memory = rig_device(rig, SIZE);
	struct fid_mr *mr;
	uint64_t first_key;

	profile_open(rig,
		     &(struct rig_options){ .caps = FI_HMEM | FI_RMA, .unhooked = { true, true } });
	assert_int_equal(rig->a.info->domain_attr->mr_mode, FI_MR_HMEM);
	assert_int_equal(register_window(&rig->a, memory, FI_HMEM_DEVICE_ONLY, &mr), -FI_EINVAL);
	mr = register_device(rig, memory, SIZE, FI_SEND);
	first_key = fi_mr_key(mr);
	OK(fi_close(&mr->fid));
	OK(register_window(&rig->a, memory + WINDOW, 0, &mr));
	assert_int_equal(fi_mr_key(mr), shares_mrs() ? first_key : WINDOW_KEY);
	OK(fi_close(&mr->fid));
}

static void device_buffers_go_direct(struct rig *rig)
{
	profile_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, SIZE), rig_device(rig, SIZE), SIZE);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
	assert_int_equal(rig_stats(&rig->b).direct.operations, 1);
}

/* With no MR mode in the hints, opx answers FI_MR_SCALABLE, which is a value and not a bit. */
static void device_buffers_move_under_the_scalable_mode(struct rig *rig)
{
	static struct rig_description no_mr_mode;

	no_mr_mode = *rig->description;
	no_mr_mode.mr_mode = 0;
	rig->description = &no_mr_mode;
	profile_open(rig, NULL);
	assert_true(rig->a.info->domain_attr->mr_mode & HMEM_FI_MR_SCALABLE);
	rig_transfer(rig, rig_device(rig, SIZE), rig_device(rig, SIZE), SIZE);
}

/* A peer writes at offset 0 under the window's key. */
static void expect_own_window(struct rig *rig, struct fid_mr *mr, const char *window)
{
	char *from = rig_host(rig, WINDOW);
	struct fi_context2 context;

	if (!(rig->a.info->domain_attr->mr_mode & FI_MR_PROV_KEY))
		assert_int_equal(fi_mr_key(mr), WINDOW_KEY);
	rig_fill(from, WINDOW, 2);
	POST(rig, fi_write(rig->b.ep, from, WINDOW, NULL, rig->b.peer, 0, fi_mr_key(mr), &context));
	rig_done(rig, rig->b.cq[TX], &context);
	rig_expect(window, WINDOW, 2);
	rig_expect_blank(window - WINDOW, WINDOW);
	OK(fi_close(&mr->fid));
}

static void a_device_window_registers(struct rig *rig)
{
	char *window = rig_device(rig, SIZE) + WINDOW;
	struct fid_mr *mr;

	profile_open(rig, &with_rma);
	OK(register_window(&rig->a, window, 0, &mr));
	expect_own_window(rig, mr, window);
}

static void a_later_window_never_gets_the_hooks_mr(struct rig *rig)
{
	char *memory = rig_device(rig, SIZE);
	char *window = memory + WINDOW;
	struct fid_mr *mr;

	rig_skip_if(!shares_mrs(), "opx has no MR cache before libfabric 1.22");
	profile_open(rig, &with_rma);
	rig_transfer(rig, memory + SIZE / 2, rig_host(rig, WINDOW), WINDOW);
	if (register_window(&rig->a, window, 0, &mr) == 0)
		expect_own_window(rig, mr, window);

	/* opx's cache still has the hook's MR after the hook has closed it. */
	OK(rig->a.hook->flush(rig->a.hook));
	if (register_window(&rig->a, window, 0, &mr) == 0)
		expect_own_window(rig, mr, window);
	rig_transfer(rig, memory + SIZE / 2, rig_host(rig, WINDOW), WINDOW);
}

/* Under FI_MR_PROV_KEY no key would give a shared MR away, so the hook must make none. */
static void a_later_window_keeps_its_base_under_provider_keys(struct rig *rig)
{
	char *memory = rig_device(rig, SIZE);
	struct fid_mr *mr;

	rig_skip_if(!shares_mrs(), "opx has no MR cache before libfabric 1.22");
	nic->switches.mr_mode = FI_MR_PROV_KEY;
	profile_open(rig, &with_rma);
	rig_transfer(rig, memory + SIZE / 2, rig_host(rig, WINDOW), WINDOW);
	assert_int_equal(staged_for(&rig->a, "shared_mrs"), 1);
	if (register_window(&rig->a, memory + WINDOW, 0, &mr) == 0)
		expect_own_window(rig, mr, memory + WINDOW);
}

/* opx keeps the descriptor of a dma-buf for later, and the hook closes its own at once. */
static void the_hook_gives_it_no_dmabuf(struct rig *rig)
{
	const uint64_t before = nic->dmabuf_registrations;

	profile_open(rig, &(struct rig_options){ .api_version = FI_VERSION(1, 20) });
	send_over_two_mappings(rig);

	/* On other providers, a refusal by address is followed by a try with a dma-buf. */
	nic->switches.dmabuf_only = true;
	rig_transfer(rig, rig_device(rig, SIZE), rig_host(rig, SIZE), SIZE);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 2);
	assert_int_equal(nic->dmabuf_registrations, before);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(the_profile_has_the_habits, ON_NIC_DIRECT),
		RIG_TEST(device_buffers_go_direct, ON_NIC_DIRECT, WITH_CUDA | WITH_HIP6),
		RIG_TEST(device_buffers_move_under_the_scalable_mode, ON_NIC_DIRECT),
		RIG_TEST(a_device_window_registers, ON_NIC_DIRECT, WITH_CUDA | WITH_HIP6),
		RIG_TEST(a_later_window_never_gets_the_hooks_mr, ON_NIC_DIRECT),
		RIG_TEST(a_later_window_keeps_its_base_under_provider_keys, ON_NIC_DIRECT),
		RIG_TEST(the_hook_gives_it_no_dmabuf, ON_NIC_DIRECT),
	};

	return profile_main("opx", tests, HMEM_COUNT(tests));
}
