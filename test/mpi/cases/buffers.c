/* SPDX-License-Identifier: BSD-2-Clause */
/* The buffers of one run of a case, and their comparison with those of its run on host memory. */
#include "cases.h"

enum {
	GUARD = 72, /* keeps a double aligned, but no vector */
	MOST_BUFFERS = 64,
	MOST_NOTES = 256
};

struct buffer {
	unsigned char *base;   /* of the first guard */
	unsigned char *filled; /* what it was last given */
	unsigned char *seen;   /* what it held when it was last observed */
	size_t len;	       /* with both guards */
	size_t undefined;      /* from here to the second guard */
	uint64_t history;      /* a digest of every observation */
	unsigned fills;
	bool changed;
};

struct run {
	struct buffer buffers[MOST_BUFFERS];
	long notes[MOST_NOTES];
	int buffer_count;
	int note_count;
};

static struct run run;
static struct run reference;
static bool have_reference;
static enum placement placement;

static bool is_on_device(const void *address)
{
	static bool (*_Atomic ask)(const void *address);

	if (gpu && !ask)
		ask = hmem_gpu_symbol(gpu, "simgpu_is_device_address");
	return gpu && ask(address);
}

void store(void *to, const void *host, size_t len)
{
	if (is_on_device(to))
		REQUIRE(!hmem_gpu_upload(gpu, to, host, len));
	else
		memcpy(to, host, len);
}

void load(void *host, const void *from, size_t len)
{
	if (is_on_device(from))
		REQUIRE(!hmem_gpu_download(gpu, host, from, len));
	else
		memcpy(host, from, len);
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 29;
}

/* The host copies are padded to whole words. */
static size_t words_in(size_t len)
{
	return (len + 7) / 8;
}

/* One bit of each byte stays clear, so that no double is a NaN. */
static void give_new_bytes(struct buffer *buffer)
{
	const uint64_t seed = mix(mix(rank + 1, buffer - run.buffers), buffer->fills++);
	uint64_t *words = (uint64_t *)buffer->filled;

	for (size_t i = 0; i < words_in(buffer->len); i++)
		words[i] = mix(seed, i) & 0xbfbfbfbfbfbfbfbf;
	store(buffer->base, buffer->filled, buffer->len);
}

static bool belongs_on_device(int number)
{
	if (placement == ON_HOST || placement == ON_DEVICE)
		return placement == ON_DEVICE;
	return (rank + number) % 2 == (placement == ODD_ON_DEVICE);
}

static void *add_buffer(size_t len, bool on_device)
{
	const size_t whole = GUARD + len + GUARD;
	const int number = run.buffer_count++;
	struct buffer *made = &run.buffers[number];

	REQUIRE(number < MOST_BUFFERS);
	*made = (struct buffer){ .len = whole, .undefined = GUARD + len };
	made->base = on_device ? hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, whole) : malloc(whole);
	made->filled = calloc(words_in(whole), 8);
	made->seen = calloc(words_in(whole), 8);
	REQUIRE(made->base && made->filled && made->seen);
	give_new_bytes(made);
	return made->base + GUARD;
}

void *buffer(size_t len)
{
	return add_buffer(len, belongs_on_device(run.buffer_count));
}

void *unmixed_buffer(size_t len)
{
	return add_buffer(len, placement != ON_HOST);
}

static struct buffer *find(const unsigned char *data)
{
	int number = 0;

	while (run.buffers[number].base != data - GUARD)
		REQUIRE(++number < run.buffer_count);
	return &run.buffers[number];
}

void undefined_from(void *data, size_t offset)
{
	find(data)->undefined = GUARD + offset;
}

void observe(void *data)
{
	struct buffer *buffer = find(data);
	const size_t end = buffer->len - GUARD;
	const uint64_t *words = (uint64_t *)buffer->seen;

	load(buffer->seen, buffer->base, buffer->len);
	memcpy(buffer->seen + buffer->undefined, buffer->filled + buffer->undefined,
	       end - buffer->undefined);
	EXPECT(!memcmp(buffer->seen, buffer->filled, GUARD));
	EXPECT(!memcmp(buffer->seen + end, buffer->filled + end, GUARD));
	buffer->changed |= memcmp(buffer->seen, buffer->filled, buffer->len) != 0;
	for (size_t i = 0; i < words_in(buffer->len); i++)
		buffer->history = mix(buffer->history, words[i]);
}

void refill(void *data)
{
	observe(data);
	give_new_bytes(find(data));
}

void note(long value)
{
	REQUIRE(run.note_count < MOST_NOTES);
	run.notes[run.note_count++] = value;
}

void note_status(const MPI_Status *status, MPI_Datatype type)
{
	any_count count;

	note(status->MPI_SOURCE);
	note(status->MPI_TAG);
	MPI_Get_count(status, type, &count);
	note(count);
	MPI_Get_elements(status, type, &count);
	note(count);
}

static void compare_buffer(int number)
{
	const struct buffer *got = &run.buffers[number];
	const struct buffer *wanted = &reference.buffers[number];
	size_t at = 0;

	if (got->history == wanted->history)
		return;
	while (at < got->len && got->seen[at] == wanted->seen[at])
		at++;
	if (at == got->len)
		fail("buffer %d ends as it should, but differed when observed earlier", number);
	else
		fail("buffer %d has %#x for %#x at byte %ld of %zu; it was filled with %#x", number,
		     got->seen[at], wanted->seen[at], (long)at - GUARD, got->len - GUARD - GUARD,
		     got->filled[at]);
}

static void compare_with_reference(void)
{
	REQUIRE(run.buffer_count == reference.buffer_count);
	EXPECT(run.note_count == reference.note_count);
	for (int i = 0; i < run.buffer_count; i++)
		compare_buffer(i);
	for (int i = 0; i < run.note_count; i++)
		if (run.notes[i] != reference.notes[i])
			fail("note %d is %ld for %ld", i, run.notes[i], reference.notes[i]);
}

static void release(struct run *finished)
{
	for (int i = 0; i < finished->buffer_count; i++) {
		struct buffer *buffer = &finished->buffers[i];

		if (is_on_device(buffer->base))
			REQUIRE(!hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffer->base));
		else
			free(buffer->base);
		free(buffer->filled);
		free(buffer->seen);
	}
	finished->buffer_count = finished->note_count = 0;
}

void begin_run(enum placement where)
{
	placement = where;
	run.buffer_count = run.note_count = 0;
}

struct outcome end_run(void)
{
	struct outcome outcome = { 0 };

	for (int i = 0; i < run.buffer_count; i++) {
		observe(run.buffers[i].base + GUARD);
		outcome.changed |= run.buffers[i].changed;
		outcome.digest = mix(outcome.digest, run.buffers[i].history);
	}
	for (int i = 0; i < run.note_count; i++)
		outcome.digest = mix(outcome.digest, run.notes[i]);
	if (placement == ON_HOST) {
		reference = run;
		have_reference = true;
		return outcome;
	}
	if (have_reference)
		compare_with_reference();
	release(&run);
	return outcome;
}

void forget_reference(void)
{
	release(&reference);
	have_reference = false;
}
