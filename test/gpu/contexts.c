/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA memory that has no context of its own: pools and virtual mappings. */
#include <pthread.h>

#include "../../src/device/cuda_abi.h"
#include "scene.h"

/* Long enough for a rendezvous between peers. */
#define LEN HMEM_MIB

static void *create_context(void)
{
	int (*create)(void **, unsigned, int) = scene_symbol("cuCtxCreate_v2");
	void *context = NULL;

	OK(create(&context, 0, 0));
	return context;
}

static void destroy_context(void *context)
{
	int (*destroy)(void *) = scene_symbol("cuCtxDestroy_v2");

	OK(destroy(context));
}

/* Makes no assertion, as cmocka's work only on the main thread. Returns non-NULL for success. */
static void *await_both_entries(void *data)
{
	const struct rig *rig = data;
	int64_t deadline = 0;
	int completed = 0;

	while (completed < 2 && rig_retry(rig, &deadline)) {
		struct fi_cq_tagged_entry entry;

		completed += fi_cq_read(rig->b.cq[RX], &entry, 1) == 1;
		completed += fi_cq_read(rig->a.cq[TX], &entry, 1) == 1;
	}
	return completed == 2 ? data : NULL;
}

static void complete_on_a_bare_thread(struct rig *rig, char *from, char *to, unsigned seed)
{
	struct fi_context2 contexts[2];
	pthread_t thread;
	void *succeeded;

	rig_fill(from, LEN, seed);
	POST(rig, fi_trecv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[RX]));
	POST(rig, fi_tsend(rig->a.ep, from, LEN, NULL, rig->a.peer, 1, &contexts[TX]));
	OK(pthread_create(&thread, NULL, await_both_entries, rig));
	OK(pthread_join(thread, &succeeded));
	assert_non_null(succeeded);
	rig_expect(to, LEN, seed);
}

/* The second round has a new context, and the hook must not use the one that it remembers. */
static void completes_on_a_bare_thread_without_a_primary_context(struct rig *rig)
{
	scene_load(rig);
	sim();
	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED });
	for (unsigned round = 0; round < 2; round++) {
		void *context = create_context();
		char *pooled = rig_alloc(rig, HMEM_GPU_POOL, LEN);
		char *mapped = scene_map(1);

		complete_on_a_bare_thread(rig, mapped, pooled, 2 * round);
		complete_on_a_bare_thread(rig, pooled, mapped, 2 * round + 1);
		scene_unmap(mapped, 1);
		rig_free(rig, pooled);
		destroy_context(context);
	}
	assert_int_equal(sim()->contexts_created[0], 2);
}

static void send_what_was_just_uploaded(struct rig *rig, char *mapped, unsigned seed)
{
	int (*copy)(void *to, const void *from, size_t len) = scene_symbol("cuMemcpy");
	char *host = rig_host(rig, 64);
	char *received = rig_host(rig, 64);

	rig_fill(host, 64, seed);
	OK(copy(mapped, host, 64));
	scene_send(rig, mapped, received, 64);
	rig_expect(received, 64, seed);
}

static unsigned context_flags(void)
{
	int (*get_flags)(unsigned *) = scene_symbol("cuCtxGetFlags");
	unsigned flags = 0;

	OK(get_flags(&flags));
	return flags;
}

static void orders_the_context_that_posts_beside_a_primary_one(struct rig *rig)
{
	void *context = create_context();
	char *mapped = scene_map(1);

	rig_open(rig, NULL);
	send_what_was_just_uploaded(rig, mapped, 1);
	assert_true(context_flags() & HMEM_CU_CTX_SYNC_MEMOPS);
	send_what_was_just_uploaded(rig, mapped, 2);
	rig_close(rig);
	scene_unmap(mapped, 1);
	destroy_context(context);
}

/* Each send tries the pointer's attribute, which a mapping refuses. That is the only such call. */
static void sets_no_flag_that_the_program_has_set(struct rig *rig)
{
	int (*set_flags)(unsigned) = scene_symbol("cuCtxSetFlags");
	char *mapped = scene_map(1);
	uint64_t calls;

	OK(set_flags(HMEM_CU_CTX_SYNC_MEMOPS));
	calls = sim()->calls[SIMGPU_ORDER];
	rig_open(rig, NULL);
	send_what_was_just_uploaded(rig, mapped, 1);
	assert_int_equal(sim()->calls[SIMGPU_ORDER] - calls, 1);
	scene_unmap(mapped, 1);
}

int main(void)
{
	static const struct rig_test together[] = {
		RIG_TEST(orders_the_context_that_posts_beside_a_primary_one, ON_BOTH_PATHS,
			 WITH_CUDA),
		RIG_TEST(sets_no_flag_that_the_program_has_set, ON_NIC_STAGED, WITH_CUDA),
	};
	const struct rig_test apart[] = {
		SCENE_LOADING(completes_on_a_bare_thread_without_a_primary_context, ON_NIC_STAGED,
			      CUDA),
		SCENE_LOADING(completes_on_a_bare_thread_without_a_primary_context,
			      ON_NIC_STAGED | ONLY_AS_NEIGHBOURS, CUDA),
	};

	return scene_main(together, HMEM_COUNT(together)) |
	       scene_main_apart(apart, HMEM_COUNT(apart));
}
