/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which parts of a collective's buffers MPI uses. An argument that is not significant on this rank
 * may hold anything, and is never looked at.
 */
#include <stdlib.h>

#include "handlers.h"
#include "post.h"

struct collective {
	struct mpi_op op;
	struct mpi_call *call;
	size_t rank;
	size_t size;  /* This counts the local group. */
	size_t peers; /* This counts the group that the data is exchanged with. */
	bool is_root; /* Where a collective has no root, every rank is one. */
	bool is_leaf; /* The rank sends to a root or receives from one. */
};

typedef void describer(struct collective *collective);

/* A communicator that is not valid is left for MPI to report. */
static int run(struct mpi_call *call, describer *describe)
{
	const mpi_handle comm = mpi_handle_arg(call, ARG_COMM);
	struct collective collective = { .call = call, .is_root = true, .is_leaf = true };
	int inter;
	int rank;
	int size;
	int peers;
	int code;

	if (!comm || comm == mpi_abi.comm_null)
		return mpi_forward(call);
	code = pmpi.Comm_test_inter(comm, &inter);
	if (code)
		return code;
	pmpi.Comm_rank(comm, &rank);
	pmpi.Comm_size(comm, &size);
	(inter ? pmpi.Comm_remote_size : pmpi.Comm_size)(comm, &peers);
	collective.rank = (size_t)rank;
	collective.size = (size_t)size;
	collective.peers = (size_t)peers;
	if (mpi_has(call, ARG_ROOT)) {
		collective.is_root = mpi_int(call, ARG_ROOT) == (inter ? mpi_abi.root : rank);
		collective.is_leaf = !inter || mpi_int(call, ARG_ROOT) >= 0;
	}
	describe(&collective);
	return mpi_post(&collective.op, call);
}

static bool in_place(const struct collective *collective)
{
	return mpi_is_in_place(collective->call, ARG_SEND_BUF);
}

static void add_whole(struct collective *collective, enum mpi_arg buffer, unsigned flow)
{
	mpi_op_add(&collective->op, collective->call, buffer,
		   mpi_whole(collective->call, buffer, flow));
}

/* Adds the part of a buffer that belongs to one peer. */
static void add_share(struct collective *collective, enum mpi_arg buffer, size_t peer,
		      unsigned flow)
{
	const struct mpi_call *call = collective->call;
	const struct mpi_buffer_args args = mpi_buffer_args(call, buffer);
	struct mpi_part part = mpi_whole(call, buffer, flow);

	if (!mpi_has(call, args.counts)) {
		part.index = (int64_t)peer * part.count;
	} else if (mpi_has(call, args.types)) {
		part.count = mpi_array_at(call, args.counts, peer);
		part.offset = mpi_array_at(call, args.displs, peer);
		part.type = mpi_handle_at(mpi_handles_arg(call, args.types), peer);
		part.slot = peer;
	} else {
		part.count = mpi_array_at(call, args.counts, peer);
		part.index = mpi_array_at(call, args.displs, peer);
	}
	mpi_op_add(&collective->op, call, buffer, part);
}

static bool is_missing(const struct mpi_call *call, enum mpi_arg array)
{
	return mpi_has(call, array) && !call->arg[array];
}

/*
 * Adds the shares of `count` peers, except those that `ranks`, if it is set, gives as
 * MPI_PROC_NULL. Returns false if an array is missing, which is left for MPI to report.
 */
static bool add_shares(struct collective *collective, enum mpi_arg buffer, size_t count,
		       const int *ranks, unsigned flow)
{
	struct mpi_call *call = collective->call;
	const struct mpi_buffer_args args = mpi_buffer_args(call, buffer);
	struct mpi_op *op = &collective->op;

	if (is_missing(call, args.counts) || is_missing(call, args.displs) ||
	    is_missing(call, args.types))
		return false;
	mpi_op_narrow(op, call, args.counts, count);
	mpi_op_narrow(op, call, args.displs, count);
	op->slots[buffer] = count;
	for (size_t i = 0; i < count && !op->error && op->places[buffer] != PLACE_AS_IS; i++)
		if (!ranks || ranks[i] != mpi_abi.proc_null)
			add_share(collective, buffer, i, flow);
	return !op->error;
}

static void describe_broadcast(struct collective *collective)
{
	if (collective->is_root || collective->is_leaf)
		add_whole(collective, ARG_RECV_BUF, collective->is_root ? FLOW_IN : FLOW_OUT);
}

int mpi_broadcast(struct mpi_call *call)
{
	return run(call, describe_broadcast);
}

static void describe_gather(struct collective *collective)
{
	if (collective->is_leaf)
		add_whole(collective, ARG_SEND_BUF, FLOW_IN);
	if (collective->is_root &&
	    add_shares(collective, ARG_RECV_BUF, collective->peers, NULL, FLOW_OUT) &&
	    collective->is_leaf && in_place(collective))
		add_share(collective, ARG_RECV_BUF, collective->rank, FLOW_IN);
}

int mpi_gather(struct mpi_call *call)
{
	return run(call, describe_gather);
}

static void describe_scatter(struct collective *collective)
{
	if (collective->is_root)
		add_shares(collective, ARG_SEND_BUF, collective->peers, NULL, FLOW_IN);
	if (collective->is_leaf)
		add_whole(collective, ARG_RECV_BUF, FLOW_OUT);
}

int mpi_scatter(struct mpi_call *call)
{
	return run(call, describe_scatter);
}

static void describe_alltoall(struct collective *collective)
{
	if (!in_place(collective))
		add_shares(collective, ARG_SEND_BUF, collective->peers, NULL, FLOW_IN);
	add_shares(collective, ARG_RECV_BUF, collective->peers, NULL,
		   FLOW_OUT | (in_place(collective) ? FLOW_IN : 0));
}

int mpi_alltoall(struct mpi_call *call)
{
	return run(call, describe_alltoall);
}

/* A user's operation is given the datatype and relies on its layout, so the gaps must stay. */
static void describe_reduce(struct collective *collective)
{
	const bool has_result = !(collective->call->flags & CALL_EXCLUSIVE) || collective->rank;

	collective->op.keeps_gaps = true;
	if (collective->is_leaf)
		add_whole(collective, ARG_SEND_BUF, FLOW_IN);
	if (collective->is_root)
		add_whole(collective, ARG_RECV_BUF,
			  (has_result ? FLOW_OUT : 0) |
				  (collective->is_leaf && in_place(collective) ? FLOW_IN : 0));
}

int mpi_reduce(struct mpi_call *call)
{
	return run(call, describe_reduce);
}

/* The input is as long as the local group's results together, even on an intercommunicator. */
static void describe_reduce_scatter(struct collective *collective)
{
	struct mpi_call *call = collective->call;
	struct mpi_part input = mpi_whole(call, ARG_SEND_BUF, FLOW_IN);
	struct mpi_part result = mpi_whole(call, ARG_RECV_BUF, FLOW_OUT);
	struct mpi_op *op = &collective->op;

	if (is_missing(call, ARG_RECV_COUNTS))
		return;
	op->keeps_gaps = true;
	mpi_op_narrow(op, call, ARG_RECV_COUNTS, collective->size);
	if (mpi_has(call, ARG_RECV_COUNTS)) {
		result.count = mpi_array_at(call, ARG_RECV_COUNTS, collective->rank);
		input.count = 0;
		for (size_t i = 0; i < collective->size; i++)
			input.count += mpi_array_at(call, ARG_RECV_COUNTS, i);
	} else {
		input.count *= (int64_t)collective->size;
	}
	mpi_op_add(op, call, in_place(collective) ? ARG_RECV_BUF : ARG_SEND_BUF, input);
	mpi_op_add(op, call, ARG_RECV_BUF, result);
}

int mpi_reduce_scatter(struct mpi_call *call)
{
	return run(call, describe_reduce_scatter);
}

int mpi_reduce_local(struct mpi_call *call)
{
	struct mpi_op op = { .keeps_gaps = true };

	mpi_op_add(&op, call, ARG_SEND_BUF, mpi_whole(call, ARG_SEND_BUF, FLOW_IN));
	mpi_op_add(&op, call, ARG_RECV_BUF, mpi_whole(call, ARG_RECV_BUF, FLOW_IN | FLOW_OUT));
	return mpi_post(&op, call);
}

/* With no more neighbours than this, nothing is allocated. */
enum {
	FEW_NEIGHBORS = 32
};

struct neighbors {
	int topology;
	int in;
	int out;
};

static struct neighbors count_neighbors(mpi_handle comm, int rank)
{
	struct neighbors neighbors = { 0 };
	int unused;

	pmpi.Topo_test(comm, &neighbors.topology);
	if (neighbors.topology == mpi_abi.cart) {
		pmpi.Cartdim_get(comm, &neighbors.in);
		neighbors.out = neighbors.in *= 2;
	} else if (neighbors.topology == mpi_abi.graph) {
		pmpi.Graph_neighbors_count(comm, rank, &neighbors.in);
		neighbors.out = neighbors.in;
	} else if (neighbors.topology == mpi_abi.dist_graph) {
		pmpi.Dist_graph_neighbors_count(comm, &neighbors.in, &neighbors.out, &unused);
	}
	return neighbors;
}

/*
 * Fills in the sources and then the destinations, in a zeroed array that has as much room again for
 * the weights. A graph is left at 0, as it cannot have MPI_PROC_NULL among its ranks.
 */
static void list_neighbors(mpi_handle comm, const struct neighbors *neighbors, int *ranks)
{
	int *dests = ranks + neighbors->in;
	int *weights = dests + neighbors->out;

	if (neighbors->topology == mpi_abi.dist_graph)
		pmpi.Dist_graph_neighbors(comm, neighbors->in, ranks, weights, neighbors->out,
					  dests, weights + neighbors->in);
	if (neighbors->topology != mpi_abi.cart)
		return;
	for (int i = 0; i < neighbors->in; i += 2)
		pmpi.Cart_shift(comm, i / 2, 1, &ranks[i], &ranks[i + 1]);
	memcpy(dests, ranks, (size_t)neighbors->in * sizeof(*ranks));
}

static void add_neighbors(struct collective *collective, bool sends_shares)
{
	const mpi_handle comm = mpi_handle_arg(collective->call, ARG_COMM);
	const struct neighbors neighbors = count_neighbors(comm, (int)collective->rank);
	const size_t len = 2 * ((size_t)neighbors.in + (size_t)neighbors.out);
	int few[4 * FEW_NEIGHBORS] = { 0 };
	int *ranks = len <= HMEM_COUNT(few) ? few : calloc(len, sizeof(*ranks));

	if (!ranks) {
		collective->op.error = -FI_ENOMEM;
		return;
	}
	list_neighbors(comm, &neighbors, ranks);
	if (sends_shares)
		add_shares(collective, ARG_SEND_BUF, (size_t)neighbors.out, ranks + neighbors.in,
			   FLOW_IN);
	else if (neighbors.out)
		add_whole(collective, ARG_SEND_BUF, FLOW_IN);
	add_shares(collective, ARG_RECV_BUF, (size_t)neighbors.in, ranks, FLOW_OUT);
	if (ranks != few)
		free(ranks);
}

static void describe_neighbor_gather(struct collective *collective)
{
	add_neighbors(collective, false);
}

int mpi_neighbor_gather(struct mpi_call *call)
{
	return run(call, describe_neighbor_gather);
}

static void describe_neighbor_alltoall(struct collective *collective)
{
	add_neighbors(collective, true);
}

int mpi_neighbor_alltoall(struct mpi_call *call)
{
	return run(call, describe_neighbor_alltoall);
}
