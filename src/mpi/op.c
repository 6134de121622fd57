/* SPDX-License-Identifier: BSD-2-Clause */
#include "op.h"

#include <stdlib.h>

#include "hmem/host.h"
#include "hmem/log.h"
#include "route.h"
#include "stats.h"

struct mpi_buffer_args mpi_buffer_args(const struct mpi_call *call, enum mpi_arg buffer)
{
	static const struct mpi_buffer_args sent = { ARG_SEND_COUNT, ARG_SEND_COUNTS,
						     ARG_SEND_DISPLS, ARG_SEND_TYPE,
						     ARG_SEND_TYPES };
	static const struct mpi_buffer_args received = { ARG_RECV_COUNT, ARG_RECV_COUNTS,
							 ARG_RECV_DISPLS, ARG_RECV_TYPE,
							 ARG_RECV_TYPES };
	struct mpi_buffer_args args = buffer == ARG_RECV_BUF ? received : sent;

	if (!mpi_has(call, args.count))
		args.count = ARG_COUNT;
	if (!mpi_has(call, args.type))
		args.type = ARG_TYPE;
	return args;
}

struct mpi_part mpi_whole(const struct mpi_call *call, enum mpi_arg buffer, unsigned flow)
{
	const struct mpi_buffer_args args = mpi_buffer_args(call, buffer);

	return (struct mpi_part){
		.type = mpi_has(call, args.type) ? mpi_handle_arg(call, args.type) : 0,
		.count = mpi_has(call, args.count) ? mpi_count(call, args.count) : 1,
		.flow = flow
	};
}

static bool is_wide(const struct mpi_call *call, enum mpi_arg array)
{
	return call->flags & CALL_LARGE ||
	       (call->flags & CALL_AINT && (array == ARG_SEND_DISPLS || array == ARG_RECV_DISPLS));
}

int64_t mpi_array_at(const struct mpi_call *call, enum mpi_arg array, size_t index)
{
	return is_wide(call, array) ? ((const int64_t *)call->arg[array])[index] :
				      mpi_ints(call, array)[index];
}

static int set_array_at(struct mpi_call *call, enum mpi_arg array, size_t index, int64_t value)
{
	if (is_wide(call, array))
		((int64_t *)call->arg[array])[index] = value;
	else if (value == (int)value)
		mpi_ints(call, array)[index] = (int)value;
	else
		return HMEM_REFUSE(FI_EMSGSIZE, "a count or displacement does not fit in an int; "
						"move less data at a time");
	return 0;
}

/* Gives the call a zeroed array that has room for any kind of element. */
static int replace_array(struct mpi_op *op, struct mpi_call *call, enum mpi_arg array, size_t len)
{
	int64_t *fresh = calloc(len + 1, sizeof(*fresh));

	if (!fresh)
		return -FI_ENOMEM;
	op->arrays[op->array_count++] = fresh;
	call->arg[array] = (mpi_word)fresh;
	return 0;
}

void mpi_op_narrow(struct mpi_op *op, struct mpi_call *call, enum mpi_arg array, size_t len)
{
	const int64_t *wide;

	if (op->error || !(call->flags & CALL_NARROWED) || !mpi_has(call, array) ||
	    is_wide(call, array) || !call->arg[array])
		return;
	wide = (const int64_t *)call->arg[array];
	op->error = replace_array(op, call, array, len);
	for (size_t i = 0; !op->error && i < len; i++)
		op->error = set_array_at(call, array, i, wide[i]);
}

/* The pointer itself may lie outside the allocation, if the data begins at a displacement. */
static bool begins_on_device(uintptr_t user, const struct mpi_part *part,
			     struct hmem_memory *memory)
{
	int64_t extent = 0;
	int64_t lower = 0;
	int64_t unused;
	int64_t first;

	if (hmem_surely_host((const void *)user))
		return false;
	if (mpi_is_device(user, memory))
		return true;
	if (pmpi.Type_get_true_extent_x(part->type, &lower, &unused) ||
	    (part->index && pmpi.Type_get_extent_x(part->type, &unused, &extent)))
		return false;
	first = part->index * extent + part->offset + lower;
	return first && mpi_is_device(user + (uintptr_t)first, memory);
}

static enum mpi_place place_of_device_buffer(const struct mpi_call *call, enum mpi_arg buffer,
					     const struct mpi_part *part,
					     const struct hmem_memory *memory)
{
	return mpi_route_passes(call, buffer, part, memory) ? PLACE_AS_IS : PLACE_STAGED;
}

/* A count or a datatype that is not valid is left for MPI to report. */
void mpi_op_add(struct mpi_op *op, const struct mpi_call *call, enum mpi_arg buffer,
		struct mpi_part part)
{
	struct mpi_buffer *added = &op->buffers[buffer];
	enum mpi_place *place = &op->places[buffer];

	if (op->error || *place == PLACE_AS_IS || part.count <= 0 || !part.type ||
	    part.type == mpi_abi.datatype_null || mpi_is_in_place(call, buffer) ||
	    hmem_no_runtime())
		return;
	added->user = call->arg[buffer];
	if (*place == PLACE_UNKNOWN && added->user)
		*place = begins_on_device(added->user, &part, &added->memory) ?
				 place_of_device_buffer(call, buffer, &part, &added->memory) :
				 PLACE_AS_IS;
	if (*place == PLACE_AS_IS || (!added->user && !hmem_device_loaded(mpi_settings.runtimes)))
		return;
	op->error = mpi_buffer_add(added, &part);
	/* Under MPI_BOTTOM any one of the addresses may be the only one on a device. */
	if (!op->error && *place == PLACE_UNKNOWN && mpi_buffer_finds_device(added))
		*place = place_of_device_buffer(call, buffer, &part, &added->memory);
}

static bool is_staged(const struct mpi_op *op, size_t buffer)
{
	return op->places[buffer] == PLACE_STAGED;
}

bool mpi_op_is_needed(const struct mpi_op *op)
{
	return op->array_count || is_staged(op, ARG_SEND_BUF) || is_staged(op, ARG_RECV_BUF) ||
	       is_staged(op, ARG_COMPARE_BUF);
}

/* The calls in which each rank has its own datatype get new arrays for the host buffer. */
static int describe_separate_blocks(struct mpi_op *op, struct mpi_call *call, enum mpi_arg buffer)
{
	const struct mpi_buffer_args args = mpi_buffer_args(call, buffer);
	const struct mpi_handles *types = mpi_handles_arg(call, args.types);
	int ret = replace_array(op, call, args.types, op->slots[buffer]);

	if (!ret)
		ret = replace_array(op, call, args.displs, op->slots[buffer]);
	if (!ret)
		memcpy(mpi_handles_arg(call, args.types), types,
		       op->slots[buffer] * (size_t)mpi_abi.handle_size);
	for (size_t i = 0; !ret && i < op->buffers[buffer].count; i++) {
		const struct mpi_block *block = &op->buffers[buffer].blocks[i];

		if (block->packed)
			mpi_set_handle_at(mpi_handles_arg(call, args.types), block->part.slot,
					  block->datatype->packed_type);
		ret = set_array_at(call, args.displs, block->part.slot, block->host_offset);
	}
	return ret;
}

static int stage_buffer(struct mpi_op *op, struct mpi_call *call, enum mpi_arg buffer)
{
	const struct mpi_buffer_args args = mpi_buffer_args(call, buffer);
	struct mpi_buffer *staged = &op->buffers[buffer];
	const bool separate = mpi_has(call, args.types);
	const int ret = mpi_buffer_stage(staged, separate	? LAYOUT_SEPARATE :
						 op->keeps_gaps ? LAYOUT_SAME :
								  LAYOUT_PACKED);

	if (ret)
		return ret;
	call->arg[buffer] = (mpi_word)staged->host;
	if (separate)
		return describe_separate_blocks(op, call, buffer);
	if (staged->blocks->packed)
		call->arg[args.type] = staged->blocks->datatype->packed_type;
	return 0;
}

int mpi_op_stage(struct mpi_op *op, struct mpi_call *call)
{
	int ret = 0;

	op->name = call->function->name;
	op->object = mpi_object_of(call);
	op->persistent = call->flags & CALL_PERSISTENT;
	if (op->partitions && !(op->arrived = calloc(op->partitions, sizeof(*op->arrived))))
		return -FI_ENOMEM;
	for (enum mpi_arg buffer = 0; !ret && buffer < OP_BUFFERS; buffer++)
		if (is_staged(op, buffer))
			ret = stage_buffer(op, call, buffer);
	return ret;
}

static void add_blocks(struct mpi_copier *copier, const struct mpi_buffer *buffer,
		       enum mpi_flow flow, size_t limit)
{
	for (size_t i = 0; i < buffer->count; i++) {
		const struct mpi_elements elements =
			mpi_buffer_elements(buffer, &buffer->blocks[i]);

		if (buffer->blocks[i].part.flow & flow)
			mpi_copier_add(copier, &elements, limit);
	}
}

/* The check also waits for the program's earlier copies, which could overwrite the message. */
static int check_results(struct mpi_op *op)
{
	struct mpi_buffer *results = &op->buffers[ARG_RECV_BUF];
	int error = 0;
	struct mpi_copier copier = { .action = ACTION_CHECK, .error = &error, .syncs = true };

	if (!is_staged(op, ARG_RECV_BUF))
		return 0;
	add_blocks(&copier, results, FLOW_OUT, SIZE_MAX);
	results->memory = copier.memory;
	/* A count that is too large does no harm unless a message of that length comes. */
	return op->counted && error == -FI_EFAULT ? 0 : error;
}

void mpi_op_copy_in(struct mpi_op *op, struct hmem_copies *copies)
{
	struct mpi_copier copier = {
		.action = ACTION_COPY_IN, .copies = copies, .error = &op->copy_error, .syncs = true
	};

	op->copy_error = check_results(op);
	if (op->partitions)
		memset(op->arrived, 0, op->partitions * sizeof(*op->arrived));
	for (size_t i = 0; !op->copy_error && !op->partitions && i < OP_BUFFERS; i++)
		if (is_staged(op, i))
			add_blocks(&copier, &op->buffers[i], FLOW_IN, SIZE_MAX);
	if (is_staged(op, ARG_SEND_BUF) || is_staged(op, ARG_RECV_BUF))
		mpi_count_staged();
}

int mpi_op_start(struct mpi_op *op)
{
	struct hmem_copies copies = { .overlap = true };

	mpi_op_copy_in(op, &copies);
	hmem_copies_wait(&copies);
	op->active = !op->copy_error;
	return op->copy_error;
}

int mpi_op_copy_partitions(struct mpi_op *op, size_t first, size_t count)
{
	const bool sends = is_staged(op, ARG_SEND_BUF);
	const struct mpi_buffer *buffer = &op->buffers[sends ? ARG_SEND_BUF : ARG_RECV_BUF];
	const struct mpi_typemap *map = &buffer->blocks->datatype->decoded.map;
	struct mpi_elements elements = mpi_buffer_elements(buffer, buffer->blocks);
	const int64_t skipped = (int64_t)(elements.count / op->partitions * first);

	elements.count = elements.count / op->partitions * count;
	elements.user += (uintptr_t)(skipped * map->extent);
	elements.host += skipped * (elements.packed ? (int64_t)map->size : map->extent);
	memset(op->arrived + first, true, count * sizeof(*op->arrived));
	return mpi_copy(sends ? ACTION_COPY_IN : ACTION_COPY_OUT, &elements);
}

/* The program may already have changed a partition that it was told of. */
static int finish_partitions(struct mpi_op *op)
{
	int ret = 0;

	for (size_t first = 0, end = 0; !ret && first < op->partitions; first = ++end) {
		while (end < op->partitions && !op->arrived[end])
			end++;
		ret = mpi_op_copy_partitions(op, first, end - first);
	}
	return ret;
}

static size_t bytes_received(const struct mpi_status *status)
{
	int64_t bytes = 0;
	int cancelled = false;

	pmpi.Test_cancelled(status, &cancelled);
	if (!cancelled)
		pmpi.Get_elements_x(status, mpi_abi.byte, &bytes);
	return bytes > 0 ? (size_t)bytes : 0;
}

void mpi_op_copy_back(struct mpi_op *op, const struct mpi_status *status,
		      struct hmem_copies *copies)
{
	const struct mpi_buffer *results = &op->buffers[ARG_RECV_BUF];
	struct mpi_copier copier = { .action = ACTION_COPY_OUT,
				     .copies = copies,
				     .error = &op->copy_error,
				     .memory = results->memory };
	const bool has_results = op->active && is_staged(op, ARG_RECV_BUF);

	op->active = false;
	op->copy_error = 0;
	if (has_results && op->partitions)
		op->copy_error = finish_partitions(op);
	else if (has_results)
		add_blocks(&copier, results, FLOW_OUT,
			   op->counted ? bytes_received(status) : SIZE_MAX);
}

int mpi_op_finish(struct mpi_op *op, const struct mpi_status *status)
{
	struct hmem_copies copies = { .overlap = true };

	mpi_op_copy_back(op, status, &copies);
	hmem_copies_wait(&copies);
	return op->copy_error;
}

void mpi_op_release(struct mpi_op *op)
{
	for (size_t i = 0; i < OP_BUFFERS; i++)
		if (op->buffers[i].blocks)
			mpi_buffer_free(&op->buffers[i]);
	for (size_t i = 0; i < op->array_count; i++)
		free(op->arrays[i]);
	free(op->arrived);
}

void mpi_op_free(struct mpi_op *op)
{
	mpi_op_release(op);
	free(op);
}
