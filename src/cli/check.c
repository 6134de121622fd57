/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem check. */
#include <stdio.h>

#include "describe.h"
#include "pair.h"

enum {
	/* Bytes on each side of a message that must not change. Odd, so that nothing is aligned. */
	GUARD = 67,
	SEED_BLANK = 0,
	SEED_GUARD = 1,
	SEEDS_PER_SIDE = 100
};

struct buffers {
	struct cli_buffer out;
	struct cli_buffer in;
};

static void open_buffers(struct buffers *buffers, struct cli_link *link, bool on_device)
{
	const size_t len = GUARD + link->options->max_size + GUARD;

	cli_buffer_open(&buffers->out, link, on_device, len);
	cli_buffer_open(&buffers->in, link, on_device, len);
}

/* Each round has data of its own, so an earlier message left in a bounce buffer cannot pass. */
static unsigned seed_of(bool leader, unsigned round)
{
	return SEED_GUARD + 1 + leader * SEEDS_PER_SIDE + round % SEEDS_PER_SIDE;
}

static void exchange(struct buffers *buffers, size_t size, unsigned round)
{
	struct cli_buffer *in = &buffers->in;
	struct cli_buffer *out = &buffers->out;
	struct cli_link *link = in->link;

	cli_buffer_fill(out, GUARD, size, seed_of(link->leads, round));
	cli_buffer_fill(in, 0, GUARD, SEED_GUARD);
	cli_buffer_fill(in, GUARD, size, SEED_BLANK);
	cli_buffer_fill(in, GUARD + size, GUARD, SEED_GUARD);

	cli_link_recv(link, in->data + GUARD, size, in->desc);
	cli_link_send(link, out->data + GUARD, size, out->desc);
	cli_link_wait(link);

	cli_buffer_verify(in, GUARD, size, seed_of(!link->leads, round), "a received message");
	cli_buffer_verify(in, 0, GUARD, SEED_GUARD, "the guard before a message");
	cli_buffer_verify(in, GUARD + size, GUARD, SEED_GUARD, "the guard after a message");
	cli_buffer_verify(out, GUARD, size, seed_of(link->leads, round), "a sent message");
	cli_link_agree(link, 0);
}

static void check_side(struct cli_link *link)
{
	struct buffers device;
	struct buffers host;
	unsigned round = 0;

	open_buffers(&device, link, true);
	open_buffers(&host, link, false);
	cli_describe_setup(&device.out);
	if (link->leads)
		printf("\n%10s  %-8s%-18s%s\n", "size", "path", "device<->device", "device<->host");
	for (size_t size = link->options->min_size; size;
	     size = cli_next_size(link->options, size)) {
		const struct fi_hook_hmem_stats before = cli_read_stats(link);

		exchange(&device, size, round++);
		exchange(link->leads ? &device : &host, size, round++);
		if (link->leads)
			printf("%10s  %-8s%-18s%s\n", cli_size_text(size).text,
			       cli_path_since(link, &before), "ok", "ok");
	}
	cli_describe_totals(link);
	cli_buffer_close(&host.in);
	cli_buffer_close(&host.out);
	cli_buffer_close(&device.in);
	cli_buffer_close(&device.out);
}

int cli_check(const struct cli_options *options)
{
	cli_pair_run(options, check_side);
	puts("PASS      every byte verified");
	return CLI_OK;
}
