/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One-sided calls. An epoch makes every call, each on its own slot of the target's window. A rank
 * touches its own window only as the separate memory model allows.
 */
#include "cases.h"

enum slot {
	PUT,
	GET,
	ACCUMULATE,
	REPLACE,
	GET_ACCUMULATE,
	NO_OP,
	FETCH_AND_OP,
	SWAP,
	RPUT, /* from here on, only in a passive epoch */
	RGET,
	RACCUMULATE,
	RGET_ACCUMULATE,
	SLOTS
};

/* After `complete`, the origin's buffers are its own again. After `end`, so is the window. */
struct mode {
	const char *name;
	void (*begin)(void);
	void (*complete)(void);
	void (*end)(void);
	enum {
		ACTIVE,
		LOCKED,	    /* a rank locks its own window to touch it */
		ALWAYS_OPEN /* one Win_lock_all lasts as long as the window */
	} kind;
};

struct flavour {
	const char *name;
	void (*make)(void);
};

static const unsigned swapped_out = 0x5a5a5a5a;
static const struct mode *mode;
static const struct flavour *flavour;
static const struct shape *shape;
static int target;
static int origin; /* the rank whose target this one is */
static MPI_Win window;
static char *exposed; /* a buffer, which stands in for the window where MPI allocates that */
static char *memory;  /* the window's own */
static MPI_Aint target_base;
static void *operands[SLOTS];
static void *results[SLOTS];

static MPI_Aint window_len(void)
{
	return (MPI_Aint)(SLOTS * span(shape));
}

static void make_created(void)
{
	memory = exposed;
	MPI_Win_create(memory, window_len(), 1, MPI_INFO_NULL, WORLD, &window);
}

static void make_allocated(void)
{
	MPI_Win_allocate(window_len(), 1, MPI_INFO_NULL, WORLD, &memory, &window);
}

static void make_shared(void)
{
	MPI_Win_allocate_shared(window_len(), 1, MPI_INFO_NULL, WORLD, &memory, &window);
}

static void make_dynamic(void)
{
	static unsigned attached[1024];
	MPI_Aint base;

	memory = (char *)attached;
	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
	MPI_Win_attach(window, attached, sizeof(attached));
	MPI_Get_address(attached, &base);
	MPI_Sendrecv(&base, 1, MPI_AINT, origin, 0, &target_base, 1, MPI_AINT, target, 0, WORLD,
		     MPI_STATUS_IGNORE);
}

static void fence(void)
{
	MPI_Win_fence(0, window);
}

static void nothing(void)
{
}

static void barrier(void)
{
	MPI_Barrier(WORLD);
}

static void post_and_start(void)
{
	MPI_Group all;
	MPI_Group one;

	MPI_Comm_group(WORLD, &all);
	MPI_Group_incl(all, 1, &origin, &one);
	MPI_Win_post(one, 0, window);
	MPI_Group_free(&one);
	MPI_Group_incl(all, 1, &target, &one);
	MPI_Win_start(one, 0, window);
	MPI_Group_free(&one);
	MPI_Group_free(&all);
}

static void complete(void)
{
	MPI_Win_complete(window);
}

static void wait_for_origin(void)
{
	MPI_Win_wait(window);
}

static void test_for_origin(void)
{
	for (int over = false; !over;)
		MPI_Win_test(window, &over);
}

static void lock(void)
{
	barrier();
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
}

static void unlock(void)
{
	MPI_Win_unlock(target, window);
}

static void unlock_and_meet(void)
{
	unlock();
	barrier();
}

static void lock_all(void)
{
	barrier();
	MPI_Win_lock_all(0, window);
}

static void unlock_all(void)
{
	MPI_Win_unlock_all(window);
}

static void unlock_all_and_meet(void)
{
	unlock_all();
	barrier();
}

static void flush(void)
{
	MPI_Win_flush(target, window);
}

static void flush_all(void)
{
	MPI_Win_flush_all(window);
}

static void flush_local(void)
{
	MPI_Win_flush_local(target, window);
}

static void flush_local_all(void)
{
	MPI_Win_flush_local_all(window);
}

/* The ranks meet in a call other than MPI_Barrier, so that only MPI_Win_sync can do the work. */
static void synchronise(void)
{
	int unused = 0;

	MPI_Win_sync(window);
	MPI_Allreduce(MPI_IN_PLACE, &unused, 1, MPI_INT, MPI_SUM, WORLD);
	MPI_Win_sync(window);
}

/* The last mode is what programs do that take the unified model for granted. */
static const struct mode modes[] = {
	{ "fence", fence, fence, nothing, ACTIVE },
	{ "post-wait", post_and_start, complete, wait_for_origin, ACTIVE },
	{ "post-test", post_and_start, complete, test_for_origin, ACTIVE },
	{ "lock", lock, unlock, barrier, LOCKED },
	{ "lock_all", lock_all, unlock_all, barrier, LOCKED },
	{ "flush_local", lock, flush_local, unlock_and_meet, LOCKED },
	{ "flush_local_all", lock_all, flush_local_all, unlock_all_and_meet, LOCKED },
	{ "flush", synchronise, flush, synchronise, ALWAYS_OPEN },
	{ "flush_all", synchronise, flush_all, synchronise, ALWAYS_OPEN },
	{ "barrier", barrier, flush, barrier, ALWAYS_OPEN },
};

static MPI_Aint place(enum slot slot)
{
	return target_base + (MPI_Aint)(slot * span(shape));
}

#define OPERAND(slot) operands[slot], shape->count, shape->type
#define RESULT(slot) results[slot], shape->count, shape->type
#define TARGET(slot) target, place(slot), shape->count, shape->type

static void access_plainly(void)
{
	store(results[PUT], &swapped_out, sizeof(swapped_out));
	MPI_Put(OPERAND(PUT), TARGET(PUT), window);
	MPI_Get(RESULT(GET), target, place(GET), (any_count)shape->count * shape->values,
		MPI_UNSIGNED, window);
	MPI_Accumulate(OPERAND(ACCUMULATE), TARGET(ACCUMULATE), MPI_SUM, window);
	MPI_Accumulate(OPERAND(REPLACE), TARGET(REPLACE), MPI_REPLACE, window);
	MPI_Get_accumulate(OPERAND(GET_ACCUMULATE), RESULT(GET_ACCUMULATE), TARGET(GET_ACCUMULATE),
			   MPI_BXOR, window);
	MPI_Get_accumulate(NULL, 0, MPI_UNSIGNED, RESULT(NO_OP), TARGET(NO_OP), MPI_NO_OP, window);
	MPI_Fetch_and_op(operands[FETCH_AND_OP], results[FETCH_AND_OP], MPI_UNSIGNED, target,
			 place(FETCH_AND_OP), MPI_SUM, window);
	MPI_Compare_and_swap(operands[SWAP], results[PUT], results[SWAP], MPI_UNSIGNED, target,
			     place(SWAP), window);
	MPI_Get(RESULT(REPLACE), MPI_PROC_NULL, 0, shape->count, shape->type, window);
}

static void take_back(enum slot first, enum slot end)
{
	for (enum slot slot = first; slot < end; slot++) {
		refill(operands[slot]);
		refill(results[slot]);
	}
}

static void access_with_requests(void)
{
	MPI_Request requests[4];

	MPI_Rput(OPERAND(RPUT), TARGET(RPUT), window, &requests[0]);
	MPI_Rget(RESULT(RGET), TARGET(RGET), window, &requests[1]);
	MPI_Raccumulate(OPERAND(RACCUMULATE), TARGET(RACCUMULATE), MPI_SUM, window, &requests[2]);
	MPI_Rget_accumulate(OPERAND(RGET_ACCUMULATE), RESULT(RGET_ACCUMULATE),
			    TARGET(RGET_ACCUMULATE), MPI_SUM, window, &requests[3]);
	MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
	take_back(RPUT, SLOTS);
}

static void copy_window(void *to, const void *from)
{
	void *bytes = malloc(window_len());

	REQUIRE(bytes != NULL);
	load(bytes, from, window_len());
	store(to, bytes, window_len());
	free(bytes);
}

/* Looks at what the last epoch left, and stores new bytes for the next one to find. */
static void renew_window(bool first)
{
	if (mode->kind == LOCKED)
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	if (memory != exposed && !first)
		copy_window(exposed, memory);
	refill(exposed);
	if (memory != exposed)
		copy_window(memory, exposed);
	store(memory + SWAP * span(shape), &swapped_out, sizeof(swapped_out));
	if (mode->kind == LOCKED)
		MPI_Win_unlock(rank, window);
}

static void accessing(void)
{
	exposed = buffer(window_len());
	for (int slot = 0; slot < SLOTS; slot++)
		operands[slot] = buffer(span(shape));
	for (int slot = 0; slot < SLOTS; slot++)
		results[slot] = buffer(span(shape));
	target_base = 0;
	flavour->make();
	if (mode->kind == ALWAYS_OPEN)
		MPI_Win_lock_all(0, window);
	renew_window(true);
	for (int epoch = 0; epoch < 2; epoch++) {
		mode->begin();
		access_plainly();
		if (mode->kind != ACTIVE)
			access_with_requests();
		mode->complete();
		take_back(PUT, RPUT);
		mode->end();
		renew_window(false);
	}
	if (mode->kind == ALWAYS_OPEN)
		MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

/* Only rank 0 exposes anything, in units of a value, and it looks only after MPI_Win_free. */
static void accumulating_on_one_rank(void)
{
	void *counters = buffer(span(shape));
	void *mine = buffer(span(shape));

	MPI_Win_create(counters, rank ? 0 : (MPI_Aint)span(shape), sizeof(unsigned), MPI_INFO_NULL,
		       WORLD, &window);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	MPI_Accumulate(mine, shape->count - 1, MPI_UNSIGNED, 0, 1, shape->count - 1, MPI_UNSIGNED,
		       MPI_SUM, window);
	MPI_Win_unlock(0, window);
	MPI_Win_free(&window);
}

/* Nothing but Put and Get between two ranks, which the hook can serve by itself. */
static void putting_and_getting(void)
{
	exposed = buffer(window_len());
	operands[PUT] = buffer(span(shape));
	results[GET] = buffer(span(shape));
	target_base = 0;
	make_created();
	fence();
	MPI_Put(OPERAND(PUT), TARGET(PUT), window);
	MPI_Get(RESULT(GET), TARGET(GET), window);
	fence();
	observe(exposed);
	observe(results[GET]);
	MPI_Win_free(&window);
}

/* The cells lie at the end of a long window, where a merge comes to them last. */
static void passing_on_a_halo(void)
{
	static const char zeros[1024];
	const MPI_Aint len = 8 << 20;
	const MPI_Aint halo = len - (MPI_Aint)span(shape);

	exposed = buffer(len);
	results[GET] = buffer(span(shape));
	MPI_Win_create(exposed, len, 1, MPI_INFO_NULL, WORLD, &window);
	fence();
	store(exposed + halo, zeros, span(shape));
	MPI_Get(exposed + halo, shape->count, shape->type, next, 0, shape->count, shape->type,
		window);
	fence();
	MPI_Get(RESULT(GET), next, halo, shape->count, shape->type, window);
	fence();
	MPI_Win_free(&window);
}

/* The program puts back the very bytes that the halo had at the last merge. */
static void restoring_a_halo(void)
{
	const MPI_Aint len = (MPI_Aint)span(shape);
	char before[1024];

	exposed = buffer(2 * len);
	load(before, exposed, len);
	MPI_Win_create(exposed, 2 * len, 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
	MPI_Get(exposed, shape->count, shape->type, next, len, shape->count, shape->type, window);
	MPI_Win_unlock(next, window);
	observe(exposed);
	store(exposed, before, len);
	MPI_Barrier(WORLD);
	MPI_Win_free(&window);
}

static void *attribute(int key)
{
	void *value = NULL;
	int found;

	MPI_Win_get_attr(window, key, &value, &found);
	REQUIRE(found);
	return value;
}

static void describing(void)
{
	exposed = buffer(window_len());
	make_created();
	EXPECT(attribute(MPI_WIN_BASE) == exposed);
	EXPECT(*(MPI_Aint *)attribute(MPI_WIN_SIZE) == window_len());
	EXPECT(*(int *)attribute(MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_CREATE);
	if (!setting("HMEM_TEST_SERVED_WINDOWS", 0))
		EXPECT(*(int *)attribute(MPI_WIN_MODEL) == MPI_WIN_SEPARATE);
	MPI_Win_free(&window);
}

static void access_case(const char *route, int shape_number)
{
	shape = &shapes[shape_number];
	compare(accessing, "window/%s/%s/%s/%s", flavour->name, mode->name, route, shape->name);
}

static void mode_cases(bool thorough)
{
	static const struct flavour flavours[] = {
		{ "create", make_created },
		{ "allocate", make_allocated },
		{ "shared", make_shared },
		{ "dynamic", make_dynamic },
	};

	flavour = flavours;
	target = next;
	origin = previous;
	access_case("ring", GAPS);
	if (!thorough)
		return;
	access_case("ring", LONG);
	FOR_EACH(each, flavours) {
		flavour = each;
		access_case("ring", SMALL);
	}
	flavour = flavours;
	target = origin = rank;
	access_case("self", SMALL);
}

void window_cases(void)
{
	FOR_EACH(each, modes) {
		mode = each;
		mode_cases(each->begin == fence || each->complete == unlock);
	}
	target = next;
	for (shape = shapes; shape < shapes + SHAPES; shape++)
		compare(putting_and_getting, "window/Put+Get/%s", shape->name);
	for (shape = shapes; shape <= &shapes[GAPS]; shape++)
		compare(passing_on_a_halo, "window/halo/%s", shape->name);
	shape = &shapes[SMALL];
	compare(restoring_a_halo, "window/halo/restored");
	compare(accumulating_on_one_rank, "window/one-target");
	check(describing, "window/attributes");
}
