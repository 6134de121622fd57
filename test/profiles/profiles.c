/* SPDX-License-Identifier: BSD-2-Clause */
#include "profiles.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	TAG = 0x7a6,
	CQ_DATA = 0xda7a,
	OURS = 11,
	THEIRS = 100
};

static FILE *capture;
static int saved_stderr;

int profile_main(const char *profile, const struct rig_test *tests, size_t count)
{
	printf("With the profile %s:\n", profile);
	fflush(stdout);
	setenv(SIMNIC_PROFILE_VARIABLE, profile, 1);
	return rig_main(tests, count);
}

bool profile_is(const char *profile)
{
	const char *chosen = getenv(SIMNIC_PROFILE_VARIABLE);

	return chosen && !strcmp(chosen, profile);
}

/* The rig offers the modes of the switches. */
void profile_select(struct rig *rig)
{
	rig->provider = getenv(SIMNIC_PROFILE_VARIABLE);
	if (profile_is("cxi"))
		nic->switches.mr_mode |= FI_MR_ENDPOINT | FI_MR_PROV_KEY;
	if (profile_is("opx"))
		nic->switches.mode |= FI_ASYNC_IOV;
}

void profile_open(struct rig *rig, const struct rig_options *options)
{
	profile_select(rig);
	rig_open(rig, options);
}

uint64_t staged_for(const struct node *node, const char *reason)
{
	for (enum fi_hook_hmem_reason known = 0; known < FI_HOOK_HMEM_MAX_REASONS; known++) {
		const char *name = node->hook->reason_name(known);

		if (name && !strcmp(name, reason))
			return rig_stats(node).fallbacks[known];
	}
	fail_msg("the hook has no reason named %s", reason);
	return 0;
}

void expect_runtime_staged(const struct node *node, const char *reason)
{
	struct fi_hook_hmem_route route;

	OK(node->hook->query_runtime(node->hook, "cuda", &route));
	assert_int_equal(route.path, FI_HOOK_HMEM_STAGED);
	assert_string_equal(node->hook->reason_name(route.reason), reason);
}

struct fid_mr *register_device(struct rig *rig, void *buf, size_t len, uint64_t access)
{
	const struct iovec iov = { buf, len };
	union hmem_mr_attr attr = HMEM_EMPTY_MR_ATTR;
	struct fid_mr *mr;

	attr.attr.mr_iov = &iov;
	attr.attr.iov_count = 1;
	attr.attr.access = access;
	attr.attr.requested_key = ++rig->next_key;
	attr.attr.iface = FI_HMEM_CUDA;
	OK(fi_mr_regattr(rig->a.domain, &attr.attr, 0, &mr));
	if (rig->a.info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		OK(fi_mr_bind(mr, &rig->a.ep->fid, 0));
		OK(fi_mr_enable(mr));
	}
	return mr;
}

void send_over_two_mappings(struct rig *rig)
{
	const size_t half = 4096;
	char *range = hmem_gpu_reserve(gpu, 2 * HMEM_GPU_CHUNK);

	assert_non_null(range);
	OK(hmem_gpu_map(gpu, range));
	OK(hmem_gpu_map(gpu, range + HMEM_GPU_CHUNK));
	rig_transfer(rig, range + HMEM_GPU_CHUNK - half, rig_host(rig, 2 * half), 2 * half);
	OK(hmem_gpu_unmap(gpu, range));
	OK(hmem_gpu_unmap(gpu, range + HMEM_GPU_CHUNK));
}

static void lay_out(struct rig *rig, struct call_list *list, char place, uint64_t word)
{
	char *buf = (place == 'd' ? rig_device : rig_host)(rig, sizeof(word));

	rig_write(buf, &word, sizeof(word));
	*list = (struct call_list){ .iov = { { buf, sizeof(word) } }, .count = 1 };
}

static uint64_t word_in(const struct call_list *list)
{
	uint64_t word;

	rig_read(&word, list->iov[0].iov_base, sizeof(word));
	return word;
}

static bool fills_buffer(const struct call *call)
{
	return call->family == CALL_RECV || call->family == CALL_TRECV || call->family == CALL_READ;
}

static void check_words(const struct call *call, const struct call_args *ours,
			const struct call_args *theirs)
{
	const bool sums = call->family == CALL_ATOMIC || call->family == CALL_FETCH;
	const uint64_t moved = fills_buffer(call) ? THEIRS : OURS;

	assert_int_equal(word_in(&ours->data), moved);
	assert_int_equal(word_in(&theirs->data), sums ? OURS + THEIRS : moved);
	assert_int_equal(word_in(&ours->result), call->family >= CALL_FETCH ? THEIRS : 0);
}

/* The two ends of a message differ in the lowest bit of their families. */
static void finish_call(struct rig *rig, const struct call *call, const struct call_args *ours,
			struct call_args *theirs)
{
	const bool receives = call->family < CALL_WRITE && fills_buffer(call);
	struct fi_cq_err_entry entry = { 0 };

	if (call->family < CALL_WRITE) {
		POST(rig, call_post(&(struct call){ "", call->family ^ 1, FORM_PLAIN }, rig->b.ep,
				    theirs));
		entry = rig_done(rig, rig->b.cq[receives ? TX : RX], theirs->context);
	} else if (call_has_cq_data(call)) {
		entry = rig_done(rig, rig->b.cq[RX], NULL);
	}
	if (call_has_cq_data(call))
		assert_int_equal(entry.data, CQ_DATA);
	if (!call_is_inject(call))
		rig_done(rig, rig->a.cq[receives ? RX : TX], ours->context);
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

struct simnic_post exercise_call(struct rig *rig, const struct call *call, const char *layout)
{
	struct fi_context2 contexts[2];
	struct call_args ours = {
		.peer = rig->a.peer, .tag = TAG, .cq_data = CQ_DATA, .context = &contexts[0]
	};
	struct call_args theirs = { .peer = rig->b.peer, .tag = TAG, .context = &contexts[1] };
	struct simnic_post post;

	lay_out(rig, &ours.data, layout[0], OURS);
	lay_out(rig, &ours.result, layout[1], 0);
	lay_out(rig, &ours.compare, layout[2], THEIRS);
	lay_out(rig, &theirs.data, 'h', THEIRS);
	if (call->family >= CALL_WRITE)
		ours.remote =
			rig_expose(rig, &rig->b, theirs.data.iov[0].iov_base, sizeof(uint64_t));
	POST(rig, call_post(call, rig->a.ep, &ours));
	post = nic->last_post;
	finish_call(rig, call, &ours, &theirs);
	check_words(call, &ours, &theirs);
	return post;
}

void capture_begin(void)
{
	capture = tmpfile();
	saved_stderr = dup(STDERR_FILENO);
	assert_non_null(capture);
	assert_int_equal(dup2(fileno(capture), STDERR_FILENO), STDERR_FILENO);
}

size_t capture_end(const char *text)
{
	size_t count = 0;
	char line[1024];

	assert_int_equal(dup2(saved_stderr, STDERR_FILENO), STDERR_FILENO);
	OK(close(saved_stderr));
	OK(fseek(capture, 0, SEEK_SET));
	while (fgets(line, sizeof(line), capture)) {
		fputs(line, stderr);
		count += strstr(line, text) != NULL;
	}
	OK(fclose(capture));
	return count;
}
