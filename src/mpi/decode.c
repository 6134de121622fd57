/* SPDX-License-Identifier: BSD-2-Clause */
#include "decode.h"

#include <stdlib.h>

#include <rdma/fi_errno.h>

#include "hmem/log.h"

/* How many arguments of each kind built a type. */
struct envelope {
	int64_t ints;
	int64_t addresses;
	int64_t counts;
	int64_t types;
	int combiner;
};

/* The arguments that have not been read yet. Ints have been widened. */
struct contents {
	const int64_t *ints;
	const int64_t *addresses;
	const int64_t *counts; /* This is NULL unless a large-count constructor built the type. */
	const struct mpi_decoded *old;
};

/* Along one dimension of an array: `blocks` blocks, `period` apart, and then a shorter one. */
struct selection {
	int64_t first;
	int64_t block;
	int64_t blocks;
	int64_t period;
	int64_t rest;
};

static int read_envelope(mpi_handle type, struct envelope *envelope)
{
	int ints;
	int addresses;
	int types;
	int ret;

	if (pmpi.Type_get_envelope_c)
		return pmpi.Type_get_envelope_c(type, &envelope->ints, &envelope->addresses,
						&envelope->counts, &envelope->types,
						&envelope->combiner);
	ret = pmpi.Type_get_envelope(type, &ints, &addresses, &types, &envelope->combiner);
	if (!ret)
		*envelope = (struct envelope){ ints, addresses, 0, types, envelope->combiner };
	return ret;
}

/* Fortran's parameterised types and the unnamed pairs count as predefined, too. */
static bool is_predefined(const struct envelope *envelope)
{
	const int derived[] = { mpi_abi.dup,	   mpi_abi.contiguous,	  mpi_abi.vector,
				mpi_abi.hvector,   mpi_abi.indexed,	  mpi_abi.hindexed,
				mpi_abi.structure, mpi_abi.indexed_block, mpi_abi.hindexed_block,
				mpi_abi.subarray,  mpi_abi.darray,	  mpi_abi.resized };

	for (size_t i = 0; i < HMEM_COUNT(derived); i++)
		if (envelope->combiner == derived[i])
			return false;
	return true;
}

static const int64_t *take(const int64_t **from, int64_t count)
{
	*from += count;
	return *from - count;
}

static const int64_t *take_counts(struct contents *contents, int64_t count)
{
	return take(contents->counts ? &contents->counts : &contents->ints, count);
}

static const int64_t *take_addresses(struct contents *contents, int64_t count)
{
	return take(contents->counts ? &contents->counts : &contents->addresses, count);
}

static void append(struct mpi_typemap *map, const struct mpi_typemap *old, int64_t count,
		   int64_t offset, int64_t stride)
{
	mpi_typemap_append(map, &(struct mpi_repeat){ old, (size_t)count, offset, stride });
}

/* Appends the selected copies of `old`, which are `step` bytes apart. `period` is in bytes. */
static void append_blocks(struct mpi_typemap *map, const struct mpi_typemap *old, int64_t step,
			  const struct selection *selection)
{
	const int64_t first = selection->first * step;
	struct mpi_typemap block = { 0 };

	append(&block, old, selection->block, 0, step);
	append(map, &block, selection->blocks, first, selection->period);
	append(map, old, selection->rest, first + selection->blocks * selection->period, step);
	free(block.runs);
}

static void decode_vector(struct mpi_typemap *map, struct contents *contents, bool in_bytes)
{
	const struct mpi_typemap *old = &contents->old->map;
	struct selection selection = { .blocks = *take_counts(contents, 1) };

	selection.block = *take_counts(contents, 1);
	selection.period =
		in_bytes ? *take_addresses(contents, 1) : *take_counts(contents, 1) * old->extent;
	append_blocks(map, old, old->extent, &selection);
}

/* Makes the signature of a struct whose members' signatures differ. */
static struct mpi_signature mix_signatures(const struct mpi_decoded *members,
					   const int64_t *lengths, size_t count)
{
	int64_t *offsets = calloc(count, sizeof(*offsets) + sizeof(mpi_handle) + sizeof(int));
	struct mpi_handles *types = (struct mpi_handles *)(offsets + count);
	int *repeats = (int *)(offsets + 2 * count);
	struct mpi_signature mixed = { 0 };
	bool possible = offsets && count <= INT_MAX;
	mpi_handle padded = 0;
	size_t size = 0;
	int used = 0;

	for (size_t i = 0; possible && i < count; i++) {
		const struct mpi_signature *signature = &members[i].signature;
		const size_t bytes = (size_t)lengths[i] * members[i].map.size;

		possible = !bytes || (signature->size && bytes / signature->size <= INT_MAX);
		if (!possible || !bytes)
			continue;
		mpi_set_handle_at(types, (size_t)used, signature->type);
		repeats[used] = (int)(bytes / signature->size);
		offsets[used++] = (int64_t)size;
		size += bytes;
	}
	if (possible && used && !pmpi.Type_create_struct(used, repeats, offsets, types, &padded)) {
		mixed.owned = !pmpi.Type_create_resized(padded, 0, (int64_t)size, &mixed.type);
		mixed.size = mixed.owned ? size : 0;
		pmpi.Type_free(&padded);
	}
	free(offsets);
	return mixed;
}

static bool have_one_signature(const struct mpi_decoded *members, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (members[i].signature.type != members[0].signature.type)
			return false;
	return true;
}

/* This serves the four indexed constructors and that of structs. */
static void decode_list(struct mpi_decoded *decoded, struct contents *contents, int combiner)
{
	const bool is_struct = combiner == mpi_abi.structure;
	const bool one_length =
		combiner == mpi_abi.indexed_block || combiner == mpi_abi.hindexed_block;
	const bool in_elements = combiner == mpi_abi.indexed || combiner == mpi_abi.indexed_block;
	const int64_t count = *take_counts(contents, 1);
	const int64_t *lengths = take_counts(contents, one_length ? 1 : count);
	const int64_t *offsets =
		in_elements ? take_counts(contents, count) : take_addresses(contents, count);

	for (int64_t i = 0; i < count; i++) {
		const struct mpi_typemap *old = &contents->old[is_struct ? i : 0].map;

		append(&decoded->map, old, lengths[one_length ? 0 : i],
		       offsets[i] * (in_elements ? old->extent : 1), old->extent);
	}
	if (is_struct && !have_one_signature(contents->old, (size_t)count))
		decoded->signature = mix_signatures(contents->old, lengths, (size_t)count);
}

/* The arguments of a subarray, or of a darray if `processes` is set. */
struct array {
	int64_t dimensions;
	const int64_t *sizes;
	const int64_t *subsizes;
	const int64_t *starts;
	int64_t rank;
	const int64_t *distributions;
	const int64_t *block_sizes;
	const int64_t *processes;
};

/* Returns what this process has of one dimension of a darray, with `period` in elements. */
static struct selection distribute(const struct array *array, int64_t dimension)
{
	const int64_t size = array->sizes[dimension];
	const int64_t processes = array->processes[dimension];
	struct selection mine = { .block = array->block_sizes[dimension] };
	int64_t coordinate = array->rank;
	int64_t left;

	/* The grid of processes is in row-major order, whatever the order of the array. */
	for (int64_t i = array->dimensions - 1; i > dimension; i--)
		coordinate /= array->processes[i];
	coordinate %= processes;
	if (array->distributions[dimension] == mpi_abi.distribute_none)
		return (struct selection){ .rest = size };
	if (mine.block == mpi_abi.distribute_default)
		mine.block = array->distributions[dimension] == mpi_abi.distribute_block ?
				     (size + processes - 1) / processes :
				     1;
	mine.first = coordinate * mine.block;
	mine.period = processes * mine.block;
	if (mine.first >= size || !mine.period)
		return (struct selection){ 0 };
	mine.blocks = (size - mine.first) / mine.period;
	left = (size - mine.first) % mine.period;
	mine.rest = left < mine.block ? left : mine.block;
	return mine;
}

static struct array read_array(struct contents *contents, bool distributed)
{
	struct array array = { .rank = distributed ? take(&contents->ints, 2)[1] : 0 };

	array.dimensions = *take(&contents->ints, 1);
	array.sizes = take_counts(contents, array.dimensions);
	if (distributed) {
		array.distributions = take(&contents->ints, array.dimensions);
		array.block_sizes = take(&contents->ints, array.dimensions);
		array.processes = take(&contents->ints, array.dimensions);
	} else {
		array.subsizes = take_counts(contents, array.dimensions);
		array.starts = take_counts(contents, array.dimensions);
	}
	return array;
}

/* Builds the typemap outwards from the dimension whose elements are adjacent. */
static void decode_array(struct mpi_typemap *map, struct contents *contents, bool distributed)
{
	const struct array array = read_array(contents, distributed);
	const bool c_order = *take(&contents->ints, 1) == mpi_abi.order_c;
	int64_t step = contents->old->map.extent;

	append(map, &contents->old->map, 1, 0, 0);
	for (int64_t i = 0; i < array.dimensions; i++) {
		const int64_t dimension = c_order ? array.dimensions - 1 - i : i;
		struct selection selection =
			distributed ? distribute(&array, dimension) :
				      (struct selection){ .first = array.starts[dimension],
							  .rest = array.subsizes[dimension] };
		struct mpi_typemap inner = *map;

		selection.period *= step;
		*map = (struct mpi_typemap){ 0 };
		append_blocks(map, &inner, step, &selection);
		free(inner.runs);
		step *= array.sizes[dimension];
	}
}

static void decode_contents(struct mpi_decoded *decoded, struct contents *contents, int combiner)
{
	const struct mpi_decoded *old = contents->old;

	if (combiner == mpi_abi.dup || combiner == mpi_abi.resized)
		append(&decoded->map, &old->map, 1, 0, 0);
	else if (combiner == mpi_abi.contiguous)
		append(&decoded->map, &old->map, *take_counts(contents, 1), 0, old->map.extent);
	else if (combiner == mpi_abi.vector || combiner == mpi_abi.hvector)
		decode_vector(&decoded->map, contents, combiner == mpi_abi.hvector);
	else if (combiner == mpi_abi.subarray || combiner == mpi_abi.darray)
		decode_array(&decoded->map, contents, combiner == mpi_abi.darray);
	else
		decode_list(decoded, contents, combiner);
	decoded->simple =
		old->simple && (combiner == mpi_abi.dup || combiner == mpi_abi.contiguous);
}

/* `numbers` has room for the ints twice, so that they can be widened. */
static int read_contents(mpi_handle type, const struct envelope *envelope, int64_t *numbers,
			 struct mpi_handles *types, struct contents *contents)
{
	int64_t *addresses = numbers + envelope->ints;
	int64_t *counts = addresses + envelope->addresses;
	int *ints = (int *)(counts + envelope->counts);
	const int ret =
		pmpi.Type_get_contents_c ?
			pmpi.Type_get_contents_c(type, envelope->ints, envelope->addresses,
						 envelope->counts, envelope->types, ints, addresses,
						 counts, types) :
			pmpi.Type_get_contents(type, (int)envelope->ints, (int)envelope->addresses,
					       (int)envelope->types, ints, addresses, types);

	for (int64_t i = 0; i < envelope->ints; i++)
		numbers[i] = ints[i];
	*contents = (struct contents){ numbers, addresses, envelope->counts ? counts : NULL, NULL };
	return ret ? -FI_EINVAL : 0;
}

/* Decodes the types that MPI_Type_get_contents() has handed over, and frees their handles. */
static int decode_old_types(const struct mpi_handles *types, int64_t count, struct mpi_decoded *old)
{
	int ret = 0;

	for (int64_t i = 0; i < count; i++) {
		mpi_handle type = mpi_handle_at(types, (size_t)i);
		struct envelope envelope;

		if (!ret)
			ret = mpi_decode(type, &old[i]);
		if (!read_envelope(type, &envelope) && !is_predefined(&envelope))
			pmpi.Type_free(&type);
	}
	return ret;
}

static int decode_derived(mpi_handle type, const struct envelope *envelope,
			  struct mpi_decoded *decoded)
{
	const size_t count = (size_t)(2 * envelope->ints + envelope->addresses + envelope->counts);
	int64_t *numbers = calloc(count + 1, sizeof(*numbers));
	mpi_handle *room = calloc((size_t)envelope->types + 1, sizeof(*room));
	struct mpi_handles *types = (struct mpi_handles *)room;
	struct mpi_decoded *old = calloc((size_t)envelope->types + 1, sizeof(*old));
	struct contents contents;
	int ret = numbers && types && old ?
			  read_contents(type, envelope, numbers, types, &contents) :
			  -FI_ENOMEM;

	if (!ret)
		ret = decode_old_types(types, envelope->types, old);
	if (!ret) {
		contents.old = old;
		decoded->signature = old->signature;
		decode_contents(decoded, &contents, envelope->combiner);
		if (decoded->signature.type == old->signature.type)
			old->signature.owned = false;
	}
	for (int64_t i = 0; old && i < envelope->types; i++)
		mpi_decoded_free(&old[i]);
	free(old);
	free(room);
	free(numbers);
	return ret;
}

/* The only predefined types with a gap are pairs, which end in an int. */
static void decode_predefined(mpi_handle type, size_t size, int64_t extent,
			      struct mpi_decoded *decoded)
{
	int64_t lower;
	int64_t reach;

	pmpi.Type_get_true_extent_x(type, &lower, &reach);
	if (size > sizeof(int) && reach > (int64_t)size) {
		mpi_typemap_append_bytes(&decoded->map, 0, size - sizeof(int));
		mpi_typemap_append_bytes(&decoded->map, reach - (int64_t)sizeof(int), sizeof(int));
	} else {
		mpi_typemap_append_bytes(&decoded->map, 0, size);
	}
	decoded->simple = extent == (int64_t)size;
	decoded->signature = (struct mpi_signature){ type, decoded->simple ? size : 0, false };
}

int mpi_decode(mpi_handle type, struct mpi_decoded *decoded)
{
	struct envelope envelope;
	int64_t size = 0;
	int64_t lower;
	int64_t extent = 0;
	int ret = 0;

	*decoded = (struct mpi_decoded){ 0 };
	if (read_envelope(type, &envelope) || pmpi.Type_size_x(type, &size) ||
	    pmpi.Type_get_extent_x(type, &lower, &extent))
		ret = -FI_EINVAL;
	else if (is_predefined(&envelope))
		decode_predefined(type, (size_t)size, extent, decoded);
	else
		ret = decode_derived(type, &envelope, decoded);
	decoded->map.extent = extent;
	if (ret == -FI_ENOMEM || decoded->map.failed)
		return -FI_ENOMEM;
	if (ret || decoded->map.size != (size_t)size)
		return HMEM_REFUSE(FI_EINVAL, "MPI cannot say how the datatype was built; check "
					      "that it is valid, or use host memory with it");
	return 0;
}

void mpi_decoded_free(struct mpi_decoded *decoded)
{
	if (decoded->signature.owned)
		pmpi.Type_free(&decoded->signature.type);
	free(decoded->map.runs);
}
