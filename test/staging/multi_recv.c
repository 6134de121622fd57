/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A multi-receive buffer seems to be finished with, while a long message is still arriving in it.
 * Its bounce buffer must not go to the next receive, or the provider would write into that one.
 */
#include "job.h"

enum rank {
	RECEIVER,
	SLOW_SENDER,
	OTHER_SENDER,
	RANKS
};

enum {
	SHORT_LEN = 100,
	SHORT_MESSAGES = 6000, /* a cache line for each is more than the long message */
	SPARE = 1000,	       /* room behind the long message, when no short ones come */
	POLLS_TO_MATCH = 200,
	TAG = 1
};

enum seed {
	LONG_SEED = 1,
	SHORT_SEED,
	NEXT_SEED
};

enum ending {
	FILLED,
	CANCELLED,
	TRUNCATED
};

struct receiver {
	char *multi; /* each buffer is also the context of its receive */
	char *next;
	size_t short_messages;
	size_t errors;
	bool released; /* the provider has said that it puts no more messages there */
	bool has_long;
	bool has_next;
};

static enum ending ending_of(const struct rig *rig)
{
	return *(const enum ending *)rig->argument;
}

/* rxm fetches a message of this length from its sender. tcp needs more than its sockets hold. */
static size_t long_len(const struct rig *rig)
{
	return rig->target == ON_TCP && ending_of(rig) != FILLED ? 16 * HMEM_MIB : 300000;
}

static size_t room(const struct rig *rig)
{
	return long_len(rig) + (ending_of(rig) == FILLED ? SHORT_MESSAGES * SHORT_LEN : SPARE);
}

static char *message(size_t len, enum seed seed)
{
	char *buf = job_host(len);

	rig_fill(buf, len, seed);
	return buf;
}

static void send_slowly(struct rig *rig)
{
	char *buf = message(long_len(rig), LONG_SEED);

	job_barrier(rig);
	POST(rig, fi_send(rig->a.ep, buf, long_len(rig), NULL, job_address(RECEIVER), NULL));
	job_stop();
	OK(job_wait(rig, TX).err);
}

static void send_the_others(struct rig *rig)
{
	const size_t counts[] = { [FILLED] = SHORT_MESSAGES, [TRUNCATED] = 1 };
	const size_t len = ending_of(rig) == FILLED ? SHORT_LEN : 2 * SPARE;
	const fi_addr_t receiver = job_address(RECEIVER);
	char *buf = message(len, SHORT_SEED);

	job_barrier(rig);
	job_stop();
	for (size_t i = 0; i < counts[ending_of(rig)]; i++) {
		POST(rig, fi_send(rig->a.ep, buf, len, NULL, receiver, NULL));
		job_wait(rig, TX);
	}
}

static void note_entry(const struct rig *rig, struct receiver *self, struct fi_cq_err_entry entry)
{
	if (entry.op_context == self->next) {
		OK(entry.err);
		assert_int_equal(entry.len, room(rig));
		self->has_next = true;
		return;
	}
	assert_ptr_equal(entry.op_context, self->multi);
	self->released |= entry.flags & FI_MULTI_RECV || entry.err == FI_ECANCELED;
	if (entry.err) {
		assert_int_not_equal(ending_of(rig), FILLED);
		assert_int_equal(entry.err, ending_of(rig) == CANCELLED ? FI_ECANCELED : FI_ETRUNC);
		self->errors++;
	} else if (entry.len == long_len(rig)) {
		rig_expect(self->multi, entry.len, LONG_SEED);
		self->has_long = true;
	} else if (entry.len) {
		assert_int_equal(entry.len, SHORT_LEN);
		rig_expect(entry.buf, entry.len, SHORT_SEED);
		self->short_messages++;
	}
}

static void poll_for_a_while(const struct rig *rig, struct receiver *self)
{
	struct fi_cq_err_entry entry;

	for (int i = 0; i < POLLS_TO_MATCH; i++) {
		rig_progress(rig);
		if (rig_poll(rig->a.cq[RX], &entry))
			note_entry(rig, self, entry);
	}
}

/* Not every provider reports a cancellation at once, so that entry is not waited for. */
static void end_the_buffer(const struct rig *rig, struct receiver *self)
{
	job_continue(OTHER_SENDER);
	if (ending_of(rig) == CANCELLED)
		fi_cancel(&rig->a.ep->fid, self->multi);
	while (ending_of(rig) == FILLED && self->short_messages < SHORT_MESSAGES)
		note_entry(rig, self, job_wait(rig, RX));
	while (ending_of(rig) == TRUNCATED && !self->errors)
		note_entry(rig, self, job_wait(rig, RX));
	poll_for_a_while(rig, self);
}

/* The receiver sends this message itself, as tcp drops the connection of a truncated one. */
static void fill_the_next_receive(struct rig *rig, const struct receiver *self)
{
	const size_t len = room(rig);
	char *buf = message(len, NEXT_SEED);

	POST(rig, fi_trecv(rig->a.ep, self->next, len, NULL, FI_ADDR_UNSPEC, TAG, 0, self->next));
	POST(rig, fi_tsend(rig->a.ep, buf, len, NULL, job_address(RECEIVER), TAG, NULL));
}

static void receive(struct rig *rig)
{
	struct receiver self = { .multi = job_buffer(room(rig)), .next = job_buffer(room(rig)) };
	const struct iovec iov = { self.multi, room(rig) };
	const struct fi_msg msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, self.multi, 0 };

	POST(rig, fi_recvmsg(rig->a.ep, &msg, FI_MULTI_RECV | FI_COMPLETION));
	job_barrier(rig);
	job_await_stop(SLOW_SENDER);
	poll_for_a_while(rig, &self);
	end_the_buffer(rig, &self);

	fill_the_next_receive(rig, &self);
	job_continue(SLOW_SENDER);
	while (!self.has_long || !self.has_next)
		note_entry(rig, &self, job_wait(rig, RX));
	OK(job_wait(rig, TX).err);
	poll_for_a_while(rig, &self);
	rig_expect(self.multi, long_len(rig), LONG_SEED);
	rig_expect(self.next, room(rig), NEXT_SEED);
	/* rxm and shm report no release after a truncation, and 2.x's rxm ignores this cancel. */
	if (rig->a.hook)
		assert_in_range(rig_stats(&rig->a).in_flight, 0, !self.released);
}

static void play(struct rig *rig)
{
	static void (*const roles[RANKS])(struct rig * rig) = { receive, send_slowly,
								send_the_others };

	job_connect(rig);
	roles[job_rank](rig);
}

static void both_messages_arrive(struct rig *rig)
{
	if (rig->target == ON_TCP)
		job_skip_under_tsan();
	job_run(rig, &(struct job){ .ranks = RANKS,
				    .run = play,
				    .caps = FI_MULTI_RECV,
				    .min_multi_recv = SHORT_LEN });
}

int main(void)
{
	static const enum ending endings[] = { FILLED, CANCELLED, TRUNCATED };
	static const struct rig_test tests[] = {
		{ "a_long_message_outlasts_many_short_ones", both_messages_arrive,
		  ON_RXM | ON_TCP | ON_SHM, WITH_NO_GPU, &endings[FILLED] },
		{ "a_long_message_outlasts_a_cancellation", both_messages_arrive,
		  ON_RXM | ON_TCP | ON_SHM, WITH_NO_GPU, &endings[CANCELLED] },
		{ "a_long_message_outlasts_an_error_entry", both_messages_arrive,
		  ON_RXM | ON_TCP | ON_SHM, WITH_NO_GPU, &endings[TRUNCATED] },
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
