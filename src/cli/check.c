/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem check. */
#include <stdio.h>

#include "describe.h"
#include "hmem/util.h"
#include "pair.h"

/* Long enough for a rendezvous in several chunks, whatever sizes the table has. */
#define PEER_SIZE (4 * HMEM_MIB)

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

static void open_buffers(struct buffers *buffers, struct cli_link *link, bool on_device,
			 size_t largest)
{
	const size_t len = GUARD + largest + GUARD;

	cli_buffer_open(&buffers->out, link, on_device, len);
	cli_buffer_open(&buffers->in, link, on_device, len);
}

static void close_buffers(struct buffers *buffers)
{
	cli_buffer_close(&buffers->in);
	cli_buffer_close(&buffers->out);
}

/* Each of these three brings one side's `out` to the other's `in`, in both directions. */
static void by_message(struct buffers *buffers, size_t size)
{
	struct cli_link *link = buffers->in.link;

	cli_link_recv(link, buffers->in.data + GUARD, size, buffers->in.desc);
	cli_link_send(link, buffers->out.data + GUARD, size, buffers->out.desc);
	cli_link_wait(link);
}

static void by_write(struct buffers *buffers, size_t size)
{
	struct cli_link *link = buffers->in.link;

	cli_link_agree(link, 0);
	cli_link_write(link, buffers->out.data + GUARD,
		       cli_buffer_target(&buffers->in, GUARD, size));
	cli_link_wait(link);
	cli_link_agree(link, 0);
}

static void by_read(struct buffers *buffers, size_t size)
{
	struct cli_link *link = buffers->in.link;

	cli_link_agree(link, 0);
	cli_link_read(link, buffers->in.data + GUARD,
		      cli_buffer_target(&buffers->out, GUARD, size));
	cli_link_wait(link);
}

/* Each round has data of its own, so an earlier message left in a bounce buffer cannot pass. */
static unsigned seed_of(bool leader, unsigned round)
{
	return SEED_GUARD + 1 + leader * SEEDS_PER_SIDE + round % SEEDS_PER_SIDE;
}

static void exchange(struct buffers *buffers, void (*move)(struct buffers *, size_t), size_t size,
		     unsigned round)
{
	struct cli_buffer *in = &buffers->in;
	struct cli_buffer *out = &buffers->out;
	struct cli_link *link = in->link;

	cli_buffer_fill(out, GUARD, size, seed_of(link->leads, round));
	cli_buffer_fill(in, 0, GUARD, SEED_GUARD);
	cli_buffer_fill(in, GUARD, size, SEED_BLANK);
	cli_buffer_fill(in, GUARD + size, GUARD, SEED_GUARD);

	move(buffers, size);

	cli_buffer_verify(in, GUARD, size, seed_of(!link->leads, round), "a received message");
	cli_buffer_verify(in, 0, GUARD, SEED_GUARD, "the guard before a message");
	cli_buffer_verify(in, GUARD + size, GUARD, SEED_GUARD, "the guard after a message");
	cli_buffer_verify(out, GUARD, size, seed_of(link->leads, round), "a sent message");
	cli_link_agree(link, 0);
}

static void check_sizes(struct cli_link *link)
{
	const int path_width = link->options->peer ? 24 : 8;
	struct buffers device;
	struct buffers host;
	unsigned round = 0;

	open_buffers(&device, link, true, link->options->max_size);
	open_buffers(&host, link, false, link->options->max_size);
	cli_describe_setup(&device.out);
	if (link->leads)
		printf("\n%10s  %-*s%-18s%s\n", "size", path_width, "path", "device<->device",
		       "device<->host");
	for (size_t size = link->options->min_size; size;
	     size = cli_next_size(link->options, size)) {
		const struct fi_hook_hmem_stats before = cli_read_stats(link);

		exchange(&device, by_message, size, round++);
		exchange(link->leads ? &device : &host, by_message, size, round++);
		if (link->leads)
			printf("%10s  %-*s%-18s%s\n", cli_size_text(size).text, path_width,
			       cli_path_since(link, &before).text, "ok", "ok");
	}
	close_buffers(&host);
	close_buffers(&device);
}

static void check_cooperation(struct cli_link *link)
{
	static const struct {
		const char *name;
		void (*move)(struct buffers *buffers, size_t size);
	} ways[] = { { "tagged", by_message }, { "write", by_write }, { "read", by_read } };
	struct buffers device;

	open_buffers(&device, link, true, PEER_SIZE);
	cli_buffer_expose(&device.in);
	cli_buffer_expose(&device.out);
	if (link->leads)
		putchar('\n');
	for (unsigned i = 0; i < HMEM_COUNT(ways); i++) {
		const struct fi_hook_hmem_stats before = cli_read_stats(link);

		exchange(&device, ways[i].move, PEER_SIZE, i);
		if (link->leads)
			printf("%-10s%s between devices, %s: ok\n", ways[i].name,
			       cli_size_text(PEER_SIZE).text, cli_path_since(link, &before).text);
	}
	close_buffers(&device);
}

static void check_side(struct cli_link *link)
{
	check_sizes(link);
	if (link->options->peer)
		check_cooperation(link);
	cli_describe_totals(link);
}

int cli_check(const struct cli_options *options)
{
	cli_pair_run(options, check_side);
	puts("PASS      every byte verified");
	return CLI_OK;
}
