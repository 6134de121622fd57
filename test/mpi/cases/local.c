/* SPDX-License-Identifier: BSD-2-Clause */
/* Packing, local reductions, and reductions of the predefined pairs. */
#include "cases.h"

enum {
	PAIRS = 9,
	START = 12 /* a position other than 0 */
};

struct pair {
	const char *name;
	MPI_Datatype type;
};

static const struct shape *shape;
static const struct pair *pair;

/* Two calls share the packed buffer, whose bytes before and after them must not change. */
static void packing(void)
{
	const int room = START + 2 * (int)span(shape) + START;
	void *packed = buffer(room);
	any_count position = START;

	for (int i = 0; i < 2; i++) {
		MPI_Pack(buffer(span(shape)), shape->count - i, shape->type, packed, room,
			 &position, WORLD);
		note(position);
	}
	position = START;
	for (int i = 1; i >= 0; i--) {
		MPI_Unpack(packed, room, &position, buffer(span(shape)), shape->count - i,
			   shape->type, WORLD);
		note(position);
	}
}

static void packing_external(void)
{
	const int room = START + (int)span(shape) + START;
	void *packed = buffer(room);
	any_bytes position = START;

	MPI_Pack_external("external32", buffer(span(shape)), shape->count, shape->type, packed,
			  room, &position);
	note(position);
	position = START;
	MPI_Unpack_external("external32", packed, room, &position, buffer(span(shape)),
			    shape->count, shape->type);
	note(position);
}

static void sending_packed(void)
{
	const int room = (int)span(shape);
	void *packed = buffer(room);
	any_count position = 0;

	MPI_Pack(buffer(room), shape->count, shape->type, packed, room, &position, WORLD);
	MPI_Sendrecv(packed, position, MPI_PACKED, next, 0, buffer(room), shape->count, shape->type,
		     previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void reducing_locally(void)
{
	void *in = buffer(span(shape));

	MPI_Reduce_local(in, buffer(span(shape)), shape->count, shape->type, shape->op);
}

/* The program may free a type while MPI still needs it. */
static void gathering_with_freed_type(void)
{
	void *out = buffer(span(shape));
	MPI_Request request;
	MPI_Datatype type;

	MPI_Type_dup(shape->type, &type);
	MPI_Iallgather(out, shape->count, type, buffer(RANKS * span(shape)), shape->count, type,
		       WORLD, &request);
	MPI_Type_free(&type);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void moving_nothing(void)
{
	void *out = buffer(0);
	void *in = buffer(0);

	expect_no_change();
	MPI_Allreduce(out, in, 0, shape->type, shape->op, WORLD);
	MPI_Alltoall(out, 0, shape->type, in, 0, shape->type, WORLD);
	MPI_Bcast(in, 0, shape->type, 0, WORLD);
}

/* MPI may write a pair's padding, so the result is compared in its packed form. */
static void reducing_pairs(void)
{
	const int room = PAIRS * 16;
	void *out = buffer(room);
	void *in = buffer(room);
	void *packed = buffer(2L * room);
	any_count position = 0;
	MPI_Request request;

	undefined_from(in, 0);
	MPI_Allreduce(out, in, PAIRS, pair->type, MPI_MINLOC, WORLD);
	MPI_Pack(in, PAIRS, pair->type, packed, 2 * room, &position, WORLD);
	MPI_Iscan(out, in, PAIRS, pair->type, MPI_MAXLOC, WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Pack(in, PAIRS, pair->type, packed, 2 * room, &position, WORLD);
	MPI_Sendrecv(out, PAIRS, pair->type, next, 0, buffer(room), PAIRS, pair->type, previous, 0,
		     WORLD, MPI_STATUS_IGNORE);
}

void local_cases(void)
{
	const struct pair pairs[] = {
		{ "2int", MPI_2INT },
		{ "short_int", MPI_SHORT_INT },
		{ "long_int", MPI_LONG_INT },
		{ "float_int", MPI_FLOAT_INT },
		{ "double_int", MPI_DOUBLE_INT },
	};

	for (shape = shapes; shape < shapes + SHAPES; shape++) {
		compare(packing, "local/Pack/%s", shape->name);
		compare(packing_external, "local/Pack_external/%s", shape->name);
		compare(sending_packed, "local/packed-message/%s", shape->name);
		compare(reducing_locally, "local/Reduce_local/%s", shape->name);
	}
	shape = &shapes[GAPS];
	compare(gathering_with_freed_type, "collective/freed-type");
	compare(moving_nothing, "collective/empty");
	FOR_EACH(each, pairs) {
		pair = each;
		compare(reducing_pairs, "collective/pairs/%s", each->name);
	}
	pair = NULL;
}
