/* SPDX-License-Identifier: BSD-2-Clause */
/* MPI-IO. The file is prepared and examined with stdio, so that two faults cannot cancel out. */
#include <unistd.h>

#include "cases.h"

#define PATH "cases.data"

enum style {
	BLOCKING,
	IMMEDIATE,
	SPLIT
};

enum position {
	EXPLICIT,
	INDIVIDUAL,
	SHARED
};

struct form {
	const char *name;
	enum position position;
	enum style style;
	bool collective;
};

struct variant {
	const char *name;
	int shape;
	bool strided_view;
	bool short_file; /* it ends within what the last rank reads */
};

static const struct form forms[] = {
	{ "at", EXPLICIT, BLOCKING, false },
	{ "at_all", EXPLICIT, BLOCKING, true },
	{ "at-immediate", EXPLICIT, IMMEDIATE, false },
	{ "at_all-immediate", EXPLICIT, IMMEDIATE, true },
	{ "at_all-split", EXPLICIT, SPLIT, true },
	{ "own", INDIVIDUAL, BLOCKING, false },
	{ "all", INDIVIDUAL, BLOCKING, true },
	{ "own-immediate", INDIVIDUAL, IMMEDIATE, false },
	{ "all-immediate", INDIVIDUAL, IMMEDIATE, true },
	{ "all-split", INDIVIDUAL, SPLIT, true },
	{ "shared", SHARED, BLOCKING, false },
	{ "ordered", SHARED, BLOCKING, true },
	{ "shared-immediate", SHARED, IMMEDIATE, false },
	{ "ordered-split", SHARED, SPLIT, true },
};

static const struct variant variants[] = {
	{ "plain", SMALL, false, false }, { "view", GAPS, true, false },
	{ "plain", LONG, false, false },  { "short", SMALL, false, true },
	{ "short", GAPS, false, true },
};

static const struct form *form;
static const struct variant *variant;
static const struct shape *shape;
static bool writing;
static MPI_File file;

#define DATA data, shape->count, shape->type
#define EITHER(before, after, ...) \
	(writing ? MPI_File_##before##write##after(file, __VA_ARGS__) : \
		   MPI_File_##before##read##after(file, __VA_ARGS__))

static MPI_Offset own_offset(void)
{
	return (MPI_Offset)rank * shape->count * shape->values;
}

static int call_blocking(void *data, MPI_Status *status)
{
	if (form->position == EXPLICIT)
		return form->collective ? EITHER(, _at_all, own_offset(), DATA, status) :
					  EITHER(, _at, own_offset(), DATA, status);
	if (form->position == INDIVIDUAL)
		return form->collective ? EITHER(, _all, DATA, status) : EITHER(, , DATA, status);
	return form->collective ? EITHER(, _ordered, DATA, status) :
				  EITHER(, _shared, DATA, status);
}

static int call_immediate(void *data, MPI_Request *request)
{
	if (form->position == EXPLICIT)
		return form->collective ? EITHER(i, _at_all, own_offset(), DATA, request) :
					  EITHER(i, _at, own_offset(), DATA, request);
	if (form->position == INDIVIDUAL)
		return form->collective ? EITHER(i, _all, DATA, request) :
					  EITHER(i, , DATA, request);
	return EITHER(i, _shared, DATA, request);
}

static int call_split(void *data, MPI_Status *status)
{
	if (form->position == EXPLICIT)
		return EITHER(, _at_all_begin, own_offset(), DATA) ||
		       EITHER(, _at_all_end, data, status);
	if (form->position == INDIVIDUAL)
		return EITHER(, _all_begin, DATA) || EITHER(, _all_end, data, status);
	return EITHER(, _ordered_begin, DATA) || EITHER(, _ordered_end, data, status);
}

static void transfer(void *data)
{
	MPI_Request request;
	MPI_Status status;
	any_count values;

	memset(&status, 0, sizeof(status));
	if (form->style == BLOCKING)
		EXPECT(!call_blocking(data, &status));
	else if (form->style == SPLIT)
		EXPECT(!call_split(data, &status));
	else
		EXPECT(!call_immediate(data, &request) && !MPI_Wait(&request, &status));
	observe(data);
	MPI_Get_elements(&status, shape->type, &values);
	note(values);
}

/* Independent calls on the shared pointer take turns, which gives them an order. */
static void transfer_on_all_ranks(void *data)
{
	if (form->position == INDIVIDUAL)
		MPI_File_seek(file, own_offset(), MPI_SEEK_SET);
	if (form->position != SHARED || form->collective) {
		transfer(data);
		MPI_Barrier(WORLD);
		return;
	}
	for (int turn = 0; turn < RANKS; turn++) {
		if (turn == rank)
			transfer(data);
		MPI_Barrier(WORLD);
	}
}

static size_t file_len(void)
{
	const size_t each = sizeof(unsigned) * shape->count * shape->values;

	if (variant->short_file)
		return RANKS * each - each / 2 + sizeof(unsigned);
	return RANKS * (variant->strided_view ? span(shape) : each);
}

/* Moves the whole file from or to a new buffer, which makes it a part of the comparison. */
static void copy_file(bool to_file)
{
	const size_t len = file_len();
	void *copy = buffer(len);
	char *bytes = malloc(len);
	FILE *stream = fopen(PATH, "r+");

	REQUIRE(bytes && stream);
	if (to_file) {
		load(bytes, copy, len);
		REQUIRE(fwrite(bytes, 1, len, stream) == len);
		REQUIRE(!fflush(stream) && !ftruncate(fileno(stream), (off_t)len));
	} else {
		EXPECT(fread(bytes, 1, len, stream) == len && fgetc(stream) == EOF);
		store(copy, bytes, len);
	}
	fclose(stream);
	free(bytes);
}

/* Past the end of the file, a collective read gives what its aggregator's buffer happened to hold.
 */
static void ignore_what_the_file_lacks(void *data)
{
	const size_t values = file_len() / sizeof(unsigned) - (size_t)own_offset();

	undefined_from(data, values / shape->values * shape->extent);
}

static void using_the_file(void)
{
	void *data = buffer(span(shape));

	if (variant->short_file && form->collective && rank == RANKS - 1)
		ignore_what_the_file_lacks(data);
	if (rank == 0)
		copy_file(true);
	MPI_Barrier(WORLD);
	MPI_File_set_view(file, 0, MPI_UNSIGNED, variant->strided_view ? shape->type : MPI_UNSIGNED,
			  "native", MPI_INFO_NULL);
	if (form->position == SHARED)
		MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
	transfer_on_all_ranks(data);
	if (rank == 0 && writing)
		copy_file(false);
}

static void form_cases(void)
{
	FOR_EACH(each, variants) {
		variant = each;
		shape = &shapes[each->shape];
		for (int i = 0; i < 2 - each->short_file; i++) {
			writing = i;
			compare(using_the_file, "file/%s/%s/%s/%s", writing ? "write" : "read",
				form->name, each->name, shape->name);
		}
	}
}

void file_cases(void)
{
	REQUIRE(!MPI_File_open(WORLD, PATH, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
	FOR_EACH(each, forms) {
		form = each;
		form_cases();
	}
	MPI_File_close(&file);
}
