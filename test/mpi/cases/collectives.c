/* SPDX-License-Identifier: BSD-2-Clause */
/* Every collective in its three forms, on several kinds of communicator. */
#include "cases.h"

#ifdef HAVE_MPI_4_CALLS
#define INIT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#endif

#define CALL(name, immediate, ...) \
	(form == BLOCKING  ? MPI_##name(__VA_ARGS__, group->comm) : \
	 form == IMMEDIATE ? MPI_##immediate(__VA_ARGS__, group->comm, &request) : \
			     INIT(name)(__VA_ARGS__, group->comm, MPI_INFO_NULL, &request))

enum form {
	BLOCKING,
	IMMEDIATE,
	PERSISTENT,
	FORMS
};

enum trait {
	INTRA = 1,
	INTER = 2,
	NEIGHBOURS = 4,
	IN_PLACE = 8,
	ROOTED = 16,	  /* some arguments count only at the root */
	LEAVES_SELF = 32, /* on one rank it changes nothing */
	ANYWHERE = INTRA | INTER | IN_PLACE
};

/* A communicator. Those that a rank hears from and sends to are named by their world ranks. */
struct group {
	MPI_Comm comm;
	int root; /* the argument */
	bool is_root;
	int source_count;
	int sources[RANKS];
	int target_count;
	int targets[RANKS];
};

/* One side of a call. */
struct side {
	void *data;
	int count;
	MPI_Datatype type;
	any_count *counts;
	any_displacement *displacements;
};

struct collective {
	const char *name;
	int (*call)(void);
	unsigned traits;
};

struct variant {
	const char *name;
	struct group *group;
	int shape;
	unsigned needs;
};

static struct group world, self, inter, inter_reversed, line, graph, directed;
static const struct collective *collective;
static const struct variant *variant;
static const struct group *group;
static const struct shape *shape;
static enum form form;
static MPI_Request request;
static void *out_buffer, *in_buffer;

static bool in_place(void)
{
	return variant->needs & IN_PLACE;
}

/* What a rank contributes where that may vary. The last rank's is nothing. */
static int share(int world_rank)
{
	return world_rank < 0 ? shape->count : shape->count - world_rank % RANKS * shape->count / 2;
}

/* The blocks lie in reverse order with room between them. `salt` makes a share that of a pair. */
static struct side side(void *data, int peer_count, const int *peers, int salt)
{
	static any_count counts[2][RANKS];
	static any_displacement displacements[2][RANKS];
	const bool is_in = data == in_buffer;

	for (int i = 0; i < peer_count; i++) {
		counts[is_in][i] = share(peers[i] < 0 ? -1 : peers[i] + salt);
		displacements[is_in][i] = (peer_count - 1 - i) * (shape->count + 1) + 1;
	}
	return (struct side){ data, shape->count, shape->type, counts[is_in],
			      displacements[is_in] };
}

static struct side outgoing(int salt)
{
	return side(out_buffer, group->target_count, group->targets, salt);
}

static struct side incoming(int salt)
{
	return side(in_buffer, group->source_count, group->sources, salt);
}

/* Arguments that MPI must not look at, and which would do harm if anything did. */
static struct side ignored(void *data)
{
	return (struct side){ data, 1 << 30, MPI_DATATYPE_NULL, NULL, NULL };
}

static struct side unless_in_place(struct side side, bool applies)
{
	return in_place() && applies ? ignored(MPI_IN_PLACE) : side;
}

static struct side at_root(struct side side)
{
	return variant->needs & ROOTED && !group->is_root ? ignored(side.data) : side;
}

/* This rank's single block in a call whose blocks vary. */
static struct side own_share(struct side side)
{
	side.count = share(rank);
	return side;
}

static int bcast(void)
{
	return CALL(Bcast, Ibcast, in_buffer, shape->count, shape->type, group->root);
}

static int gather(void)
{
	const struct side out = unless_in_place(outgoing(0), group->is_root);
	const struct side in = at_root(incoming(0));

	return CALL(Gather, Igather, out.data, out.count, out.type, in.data, in.count, in.type,
		    group->root);
}

static int gatherv(void)
{
	const struct side out = unless_in_place(own_share(outgoing(0)), group->is_root);
	const struct side in = at_root(incoming(0));

	return CALL(Gatherv, Igatherv, out.data, out.count, out.type, in.data, in.counts,
		    in.displacements, in.type, group->root);
}

static int scatter(void)
{
	const struct side out = at_root(outgoing(0));
	const struct side in = unless_in_place(incoming(0), group->is_root);

	return CALL(Scatter, Iscatter, out.data, out.count, out.type, in.data, in.count, in.type,
		    group->root);
}

static int scatterv(void)
{
	const struct side out = at_root(outgoing(0));
	const struct side in = unless_in_place(own_share(incoming(0)), group->is_root);

	return CALL(Scatterv, Iscatterv, out.data, out.counts, out.displacements, out.type, in.data,
		    in.count, in.type, group->root);
}

#define EVEN_BLOCKS out.data, out.count, out.type, in.data, in.count, in.type

static int allgather(void)
{
	const struct side out = unless_in_place(outgoing(0), true);
	const struct side in = incoming(0);

	if (variant->needs & NEIGHBOURS)
		return CALL(Neighbor_allgather, Ineighbor_allgather, EVEN_BLOCKS);
	return CALL(Allgather, Iallgather, EVEN_BLOCKS);
}

static int alltoall(void)
{
	const struct side out = unless_in_place(outgoing(0), true);
	const struct side in = incoming(0);

	if (variant->needs & NEIGHBOURS)
		return CALL(Neighbor_alltoall, Ineighbor_alltoall, EVEN_BLOCKS);
	return CALL(Alltoall, Ialltoall, EVEN_BLOCKS);
}

#define VARIED_IN in.data, in.counts, in.displacements, in.type

static int allgatherv(void)
{
	const struct side out = unless_in_place(own_share(outgoing(0)), true);
	const struct side in = incoming(0);

	if (variant->needs & NEIGHBOURS)
		return CALL(Neighbor_allgatherv, Ineighbor_allgatherv, out.data, out.count,
			    out.type, VARIED_IN);
	return CALL(Allgatherv, Iallgatherv, out.data, out.count, out.type, VARIED_IN);
}

static int alltoallv(void)
{
	const struct side out = unless_in_place(outgoing(rank), true);
	const struct side in = incoming(rank);

	if (variant->needs & NEIGHBOURS)
		return CALL(Neighbor_alltoallv, Ineighbor_alltoallv, out.data, out.counts,
			    out.displacements, out.type, VARIED_IN);
	return CALL(Alltoallv, Ialltoallv, out.data, out.counts, out.displacements, out.type,
		    VARIED_IN);
}

/* Gives every other block a type with no gaps, and turns the displacements into bytes. */
static void vary_types(struct side side, int peer_count, MPI_Datatype *types, MPI_Aint *bytes)
{
	for (int i = 0; side.counts && i < peer_count; i++) {
		types[i] = i % 2 ? MPI_UNSIGNED : shape->type;
		side.counts[i] *= i % 2 ? shape->values : 1;
		side.displacements[i] *= (int)shape->extent;
		bytes[i] = side.displacements[i];
	}
}

static int alltoallw(void)
{
	static MPI_Datatype out_types[RANKS], in_types[RANKS];
	static MPI_Aint out_bytes[RANKS], in_bytes[RANKS];
	const struct side out = unless_in_place(outgoing(rank), true);
	const struct side in = incoming(rank);

	vary_types(out, group->target_count, out_types, out_bytes);
	vary_types(in, group->source_count, in_types, in_bytes);
	if (variant->needs & NEIGHBOURS)
		return CALL(Neighbor_alltoallw, Ineighbor_alltoallw, out.data, out.counts,
			    out_bytes, out_types, in.data, in.counts, in_bytes, in_types);
	return CALL(Alltoallw, Ialltoallw, out.data, out.counts, out.displacements,
		    in_place() ? NULL : out_types, in.data, in.counts, in.displacements, in_types);
}

#define OPERANDS(count) \
	in_place() ? MPI_IN_PLACE : out_buffer, in_buffer, count, shape->type, shape->op

static int reduce(void)
{
	void *out = unless_in_place(outgoing(0), group->is_root).data;
	void *in = variant->needs & ROOTED && !group->is_root ? NULL : in_buffer;

	return CALL(Reduce, Ireduce, out, in, shape->count, shape->type, shape->op, group->root);
}

static int allreduce(void)
{
	return CALL(Allreduce, Iallreduce, OPERANDS(shape->count));
}

static int scan(void)
{
	return CALL(Scan, Iscan, OPERANDS(shape->count));
}

static int exscan(void)
{
	return CALL(Exscan, Iexscan, OPERANDS(shape->count));
}

/* The two groups of an intercommunicator must reduce as many elements as each other. */
static int scattered_count(void)
{
	return shape->count * (variant->needs & INTER ? group->source_count : 1);
}

static int reduce_scatter_block(void)
{
	if (in_place())
		undefined_from(in_buffer, span(shape));
	return CALL(Reduce_scatter_block, Ireduce_scatter_block, OPERANDS(scattered_count()));
}

static int reduce_scatter(void)
{
	any_count *counts = incoming(0).counts;

	if (variant->needs & INTER)
		counts[0] = counts[1] = scattered_count();
	if (in_place())
		undefined_from(in_buffer, share(rank) * shape->extent);
	return CALL(Reduce_scatter, Ireduce_scatter, OPERANDS(counts));
}

static const struct collective collectives[] = {
	{ "Bcast", bcast, INTRA | INTER | LEAVES_SELF },
	{ "Gather", gather, ANYWHERE | ROOTED },
	{ "Gatherv", gatherv, ANYWHERE | ROOTED },
	{ "Scatter", scatter, ANYWHERE | ROOTED },
	{ "Scatterv", scatterv, ANYWHERE | ROOTED },
	{ "Allgather", allgather, ANYWHERE | NEIGHBOURS },
	{ "Allgatherv", allgatherv, ANYWHERE | NEIGHBOURS },
	{ "Alltoall", alltoall, ANYWHERE | NEIGHBOURS },
	{ "Alltoallv", alltoallv, ANYWHERE | NEIGHBOURS },
	{ "Alltoallw", alltoallw, ANYWHERE | NEIGHBOURS },
	{ "Reduce", reduce, ANYWHERE | ROOTED },
	{ "Allreduce", allreduce, ANYWHERE },
	{ "Reduce_scatter", reduce_scatter, ANYWHERE },
	{ "Reduce_scatter_block", reduce_scatter_block, ANYWHERE },
	{ "Scan", scan, INTRA | IN_PLACE },
	{ "Exscan", exscan, INTRA | IN_PLACE | LEAVES_SELF },
};

static const struct variant variants[] = {
	{ "world", &world, SMALL, INTRA },
	{ "world", &world, GAPS, INTRA },
	{ "world", &world, LONG, INTRA },
	{ "in-place", &world, SMALL, IN_PLACE },
	{ "in-place", &world, GAPS, IN_PLACE },
	{ "root-only", &world, SMALL, ROOTED },
	{ "self", &self, SMALL, INTRA },
	{ "inter", &inter, GAPS, INTER },
	{ "inter-reversed", &inter_reversed, SMALL, INTER },
	{ "inter-root-only", &inter, SMALL, INTER | ROOTED },
	{ "neighbour-line", &line, SMALL, NEIGHBOURS },
	{ "neighbour-line", &line, GAPS, NEIGHBOURS },
	{ "neighbour-graph", &graph, SMALL, NEIGHBOURS },
	{ "neighbour-directed", &directed, GAPS, NEIGHBOURS },
};

static void run_collective(void)
{
	const size_t len = (RANKS * (shape->count + 1) + 1) * shape->extent;

	if (group == &self && collective->traits & LEAVES_SELF)
		expect_no_change();
	out_buffer = buffer(len);
	in_buffer = buffer(len);
	EXPECT(!collective->call());
	if (form == IMMEDIATE)
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	if (form != PERSISTENT)
		return;
	for (int round = 0; round < 2; round++) {
		refill(out_buffer);
		refill(in_buffer);
		MPI_Start(&request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	MPI_Request_free(&request);
}

static void hear_from_targets(struct group *both_ways)
{
	both_ways->source_count = both_ways->target_count;
	memcpy(both_ways->sources, both_ways->targets, sizeof(both_ways->sources));
}

/* Ranks 0 and 2 face rank 1. The root is rank 0, and then rank 1. */
static void make_intercommunicators(void)
{
	const bool alone = rank == 1;
	MPI_Comm half;

	MPI_Comm_split(WORLD, alone, rank, &half);
	inter = (struct group){ .target_count = 1 + alone, .targets = { !alone, 2 } };
	MPI_Intercomm_create(half, 0, WORLD, !alone, 0, &inter.comm);
	MPI_Comm_free(&half);
	hear_from_targets(&inter);
	inter_reversed = inter;
	inter.is_root = rank == 0;
	inter.root = alone ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
	inter_reversed.is_root = alone;
	inter_reversed.root = alone ? MPI_ROOT : 0;
}

/* The line's ends have MPI_PROC_NULL for a neighbour. Directed edges go to each higher rank. */
static void make_topologies(void)
{
	static const int ends[] = { 2, 4, 6 };
	static const int edges[] = { 1, 2, 2, 0, 0, 1 };
	static const int weights[] = { 1, 1 };

	line.target_count = graph.target_count = 2;
	MPI_Cart_create(WORLD, 1, (int[]){ RANKS }, (int[]){ false }, false, &line.comm);
	MPI_Cart_shift(line.comm, 0, 1, &line.targets[0], &line.targets[1]);
	hear_from_targets(&line);
	MPI_Graph_create(WORLD, RANKS, ends, edges, false, &graph.comm);
	MPI_Graph_neighbors(graph.comm, rank, 2, graph.targets);
	hear_from_targets(&graph);
	directed = (struct group){ .source_count = rank,
				   .sources = { 0, 1 },
				   .target_count = RANKS - 1 - rank,
				   .targets = { 2, 1 } };
	MPI_Dist_graph_create_adjacent(WORLD, rank, directed.sources, weights,
				       directed.target_count, directed.targets, weights,
				       MPI_INFO_NULL, false, &directed.comm);
}

static void make_groups(void)
{
	world = (struct group){ WORLD, 1, rank == 1, .target_count = RANKS, { 0, 1, 2 } };
	self = (struct group){ MPI_COMM_SELF, 0, true, .target_count = 1, { rank } };
	hear_from_targets(&world);
	hear_from_targets(&self);
	make_intercommunicators();
	make_topologies();
}

void collective_cases(void)
{
	static const char *const forms[] = { "blocking", "immediate", "persistent" };

	make_groups();
	FOR_EACH(each, collectives) {
		collective = each;
		FOR_EACH(how, variants) {
			variant = how;
			group = how->group;
			shape = &shapes[how->shape];
			if (how->needs & ~each->traits)
				continue;
			for (form = BLOCKING; form < (how->shape == LONG ? IMMEDIATE : FORMS);
			     form++)
				compare(run_collective, "collective/%s/%s/%s/%s", each->name,
					forms[form], how->name, shape->name);
		}
	}
}
