/* SPDX-License-Identifier: BSD-2-Clause */
/* The datatypes that most cases use, and a user operation for those with gaps. */
#include "cases.h"

enum {
	VALUES = 6,
	ROOM = 14 /* so there is a gap at each end too */
};

static const any_count places[VALUES] = { 1, 2, 6, 7, 8, 12 };

struct shape shapes[SHAPES];

/* It is associative and commutative, so every order gives the same bytes. */
static void combine(void *in, void *inout, any_count *count, MPI_Datatype *type)
{
	const unsigned *from = in;
	unsigned *to = inout;

	EXPECT(*type == shapes[GAPS].type);
	for (any_count i = 0; i < *count; i++, from += ROOM, to += ROOM)
		FOR_EACH(place, places)
			to[*place] += from[*place] + from[*place] * to[*place];
}

MPI_Datatype committed(MPI_Datatype type)
{
	MPI_Type_commit(&type);
	return type;
}

size_t span(const struct shape *shape)
{
	return shape->count * shape->extent;
}

void make_shapes(void)
{
	const size_t extent = ROOM * sizeof(unsigned);
	MPI_Datatype values;
	MPI_Datatype gaps;
	MPI_Op op;

	MPI_Type_create_indexed_block(VALUES, 1, places, MPI_UNSIGNED, &values);
	MPI_Type_create_resized(values, 0, (MPI_Aint)extent, &gaps);
	MPI_Type_free(&values);
	MPI_Type_commit(&gaps);
	MPI_Op_create(combine, true, &op);
	shapes[SMALL] = (struct shape){ "small", MPI_UNSIGNED, 6, 1, sizeof(unsigned), MPI_SUM };
	shapes[GAPS] = (struct shape){ "gaps", gaps, 4, VALUES, extent, op };
	shapes[LONG] = (struct shape){ "long", MPI_UNSIGNED, 70000, 1, sizeof(unsigned), MPI_SUM };
	shapes[LONG_GAPS] = (struct shape){ "long-gaps", gaps, 3000, VALUES, extent, op };
}
