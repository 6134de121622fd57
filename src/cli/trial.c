/* SPDX-License-Identifier: BSD-2-Clause */
#include "trial.h"

#include "advice.h"
#include "environment.h"
#include "hmem/util.h"

enum {
	/* Bytes on each side of a message that must not change. It is odd, so nothing is aligned.
	 */
	GUARD = 67,
	SEED_BLANK = 0,
	SEED_GUARD = 1,
	SEEDS_PER_SIDE = 100
};

static bool is_vector(enum cli_way way)
{
	return way == CLI_BY_VECTOR || way == CLI_BY_MIXED_VECTOR;
}

static bool is_symmetric(enum cli_way way)
{
	return way == CLI_BOTH_WAYS || way == CLI_TO_SELF;
}

/* Returns whether this is the side that the data comes from, if it goes only one way. */
static bool is_source(const struct cli_trial_state *state)
{
	return state->link->leads != (state->trial->way == CLI_BY_READ);
}

static bool open_buffers(struct cli_trial_state *state, struct cli_buffer *buffers,
			 enum cli_memory memory)
{
	const enum cli_way way = state->trial->way;
	const size_t len = GUARD + state->largest + GUARD;

	return cli_buffer_open(&buffers[0], state->link, memory, len) &&
	       (!is_vector(way) || cli_buffer_open(&buffers[1], state->link,
						   way == CLI_BY_VECTOR ? memory : CLI_HOST, len));
}

static const char *find_missing_feature(struct cli_trial_state *state)
{
	struct cli_link *link = state->link;
	const struct fi_info *info = link->info;
	const struct cli_trial *trial = state->trial;

	if (trial->cap && !(info->caps & trial->cap))
		return "the provider has no such operation";
	if (is_vector(trial->way) &&
	    !cli_link_both(link, info->tx_attr->iov_limit > 1 && info->rx_attr->iov_limit > 1))
		return "the provider takes only one segment";
	if (trial->blocks && !cli_link_both(link, link->blocks))
		return "the provider has no blocking reads";
	if (trial->way == CLI_BY_INJECT)
		state->largest = hmem_min(state->largest, info->tx_attr->inject_size);
	state->largest = hmem_min(state->largest, cli_link_swap(link, state->largest));
	return state->largest < link->options->min_size ? "the provider takes no such size" : NULL;
}

/* Most providers take only one kind of memory in a vector, and some none of the other allocators.
 */
static bool needs_forbidden_staging(const struct cli_trial_state *state,
				    const struct cli_buffer *own)
{
	return cli_settings().mode == HMEM_MODE_DIRECT &&
	       (state->trial->way == CLI_BY_MIXED_VECTOR ||
		(own->memory != CLI_DEVICE && cli_buffer_path(own) == FI_HOOK_HMEM_REFUSED));
}

struct cli_obstacle cli_trial_begin(struct cli_trial_state *state, struct cli_link *link,
				    const struct cli_trial *trial, size_t largest)
{
	struct cli_buffer *own;
	const char *missing;
	bool opened = true;

	*state = (struct cli_trial_state){ trial, link, largest, .partner = link->peer };
	missing = find_missing_feature(state);
	if (missing)
		return (struct cli_obstacle){ missing, NULL };
	if (is_source(state) || is_symmetric(trial->way))
		opened = open_buffers(state, state->out, trial->from);
	if (opened && (!is_source(state) || is_symmetric(trial->way)))
		opened = open_buffers(state, state->in, trial->to);
	if (!cli_link_both(link, opened))
		return (struct cli_obstacle){ "the GPU runtime gives no such memory", NULL };
	own = is_source(state) ? state->out : state->in;
	if (!cli_link_both(link, !needs_forbidden_staging(state, own)))
		return (struct cli_obstacle){ "it may need staging, which MODE=direct forbids",
					      NULL };
	if (trial->cap == FI_RMA && !cli_buffer_expose(own))
		return (struct cli_obstacle){ "device memory cannot be the target of RMA here",
					      cli_advise_on_targets(link->info) };
	link->tagged = trial->cap != FI_MSG && link->info->caps & FI_TAGGED;
	if (trial->way == CLI_TO_SELF)
		link->peer = cli_link_self(link);
	return (struct cli_obstacle){ NULL, NULL };
}

void cli_trial_end(struct cli_trial_state *state)
{
	for (size_t i = 0; i < HMEM_COUNT(state->out); i++) {
		if (state->in[i].data)
			cli_buffer_close(&state->in[i]);
		if (state->out[i].data)
			cli_buffer_close(&state->out[i]);
	}
	state->link->peer = state->partner;
}

/* One segment of a message. */
struct part {
	struct cli_buffer *buffer;
	size_t start; /* This is its place in the message. */
	size_t len;
};

/* Splits a message into this side's segments and counts them. Each end splits it differently. */
static size_t cut(struct cli_buffer *buffers, size_t size, size_t first_len, struct part parts[2])
{
	const size_t count = !buffers[0].data ? 0 : buffers[1].data && size > 1 ? 2 : 1;

	first_len = count == 2 ? hmem_max(first_len, 1) : size;
	parts[0] = (struct part){ &buffers[0], 0, first_len };
	parts[1] = (struct part){ &buffers[1], first_len, size - first_len };
	return count;
}

/* This side's segments of one message. It has none of a kind if its count is 0. */
struct message {
	struct part out[2];
	struct part in[2];
	size_t out_count;
	size_t in_count;
	size_t out_seed;
	size_t in_seed;
};

static void fill(const struct message *message)
{
	for (const struct part *p = message->out; p < message->out + message->out_count; p++)
		cli_buffer_fill(p->buffer, GUARD, p->len, message->out_seed + p->start);
	for (const struct part *p = message->in; p < message->in + message->in_count; p++) {
		cli_buffer_fill(p->buffer, 0, GUARD, SEED_GUARD);
		cli_buffer_fill(p->buffer, GUARD, p->len, SEED_BLANK + p->start);
		cli_buffer_fill(p->buffer, GUARD + p->len, GUARD, SEED_GUARD);
	}
}

static void verify(const struct message *message)
{
	for (const struct part *p = message->in; p < message->in + message->in_count; p++) {
		cli_buffer_verify(p->buffer, GUARD, p->len, message->in_seed + p->start,
				  "what arrived");
		cli_buffer_verify(p->buffer, 0, GUARD, SEED_GUARD, "the bytes before the buffer");
		cli_buffer_verify(p->buffer, GUARD + p->len, GUARD, SEED_GUARD,
				  "the bytes after the buffer");
	}
	for (const struct part *p = message->out; p < message->out + message->out_count; p++)
		cli_buffer_verify(p->buffer, GUARD, p->len, message->out_seed + p->start,
				  "the source");
}

static void post(struct cli_link *link, enum cli_call call, const struct part *parts, size_t count)
{
	struct cli_transfer transfer = { .call = call };

	for (size_t i = 0; i < count; i++)
		cli_buffer_add(parts[i].buffer, GUARD, parts[i].len, &transfer);
	if (count)
		cli_link_post(link, &transfer);
}

static void move(struct cli_link *link, enum cli_way way, const struct message *message)
{
	const bool is_access = way == CLI_BY_WRITE || way == CLI_BY_READ;

	if (way == CLI_UNEXPECTED)
		post(link, CLI_CALL_SEND, message->out, message->out_count);
	else if (!is_access)
		post(link, CLI_CALL_RECV, message->in, message->in_count);
	cli_link_agree(link, 0);
	if (way == CLI_UNEXPECTED)
		post(link, CLI_CALL_RECV, message->in, message->in_count);
	else if (!is_access)
		post(link, way == CLI_BY_INJECT ? CLI_CALL_INJECT : CLI_CALL_SEND, message->out,
		     message->out_count);
	else if (link->leads && way == CLI_BY_WRITE)
		post(link, CLI_CALL_WRITE, message->out, 1);
	else if (link->leads)
		post(link, CLI_CALL_READ, message->in, 1);
	cli_link_wait(link);
}

/* Each round has data of its own, so an earlier message left in a bounce buffer cannot pass. */
static size_t seed_of(bool leader, unsigned round)
{
	return SEED_GUARD + 1 + leader * SEEDS_PER_SIDE + round % SEEDS_PER_SIDE;
}

struct cli_path cli_trial_run(struct cli_trial_state *state, size_t size)
{
	static unsigned round;
	struct cli_link *link = state->link;
	const struct cli_trial *trial = state->trial;
	const enum cli_memory own = is_source(state) ? trial->from : trial->to;
	const struct cli_role role = { is_source(state),
				       trial->cap == FI_RMA && !link->leads && own != CLI_HOST };
	const struct fi_hook_hmem_stats before = cli_domain_stats(&link->domain);
	struct message message = { .out_seed = seed_of(link->leads, ++round) };
	struct cli_path path;

	message.in_seed = seed_of(link->leads == (trial->way == CLI_TO_SELF), round);
	message.out_count = cut(state->out, size, size / 3, message.out);
	message.in_count = cut(state->in, size, size / 2, message.in);
	fill(&message);
	move(link, trial->way, &message);
	path = cli_path_since(link, &before, role);
	verify(&message);
	cli_link_agree(link, 0);
	return path;
}
