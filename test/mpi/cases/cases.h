/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The cases for the MPI layer, which run on three ranks. Most state no expected result. They run
 * first on host memory, and then must leave the same bytes in device memory and in two mixes.
 */
#ifndef HMEM_TEST_MPI_CASES_H
#define HMEM_TEST_MPI_CASES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "../jobs.h"
#include "hmem/client.h"
#include "hmem/simgpu.h"
#include "hmem/util.h"

/* The runner writes large.h, which renames each call that has a large-count form to that form. */
#ifdef LARGE_COUNTS
#include "large.h"
typedef MPI_Count any_count;
typedef MPI_Aint any_displacement;
typedef MPI_Count any_bytes;
#else
typedef int any_count;
typedef int any_displacement;
typedef MPI_Aint any_bytes;
#endif

/* Open MPI 5 has these calls of MPI 4, although it claims only MPI 3.1. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAVE_MPI_4_CALLS
#endif

#define WORLD MPI_COMM_WORLD
#define RANKS 3
#define FOR_EACH(item, array) \
	for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + HMEM_COUNT(array); \
	     (item)++)

/* main.c: choosing cases, running them and reporting on them. */

extern int rank, next, previous; /* the ranks form a ring */
extern struct hmem_gpu *gpu;	 /* NULL in a control run, which has host memory only */
extern struct simgpu_state *simulator;

/* Runs a case on each placement of its buffers, and compares. The name is a printf format. */
void compare(void (*run)(void), const char *name, ...) __attribute__((format(printf, 2, 3)));

/* Runs a case that states its own expectations, once and with its buffers on the device. */
void check(void (*run)(void), const char *name, ...) __attribute__((format(printf, 2, 3)));
void skip(const char *name, const char *reason);

/* Fails the case, but lets it go on so that the other ranks are not left waiting. */
#define EXPECT(condition) ((condition) ? (void)0 : fail("line %d: %s", __LINE__, #condition))
void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A case fails if none of its buffers changes on any rank, unless it says so with this. */
void expect_no_change(void);

long setting(const char *variable, long otherwise);
int error_class(int error);

/* Sets it on the world and on MPI_COMM_SELF, as MPIs differ in where they raise some errors. */
void handle_errors(MPI_Errhandler handler);

/* buffers.c: memory whose placement the case does not know, and the record of what it held. */

enum placement {
	ON_HOST, /* the reference */
	ON_DEVICE,
	EVEN_ON_DEVICE, /* by the sum of the rank and the buffer's number */
	ODD_ON_DEVICE,
	PLACEMENTS
};

struct outcome {
	bool changed;
	uint64_t digest;
};

void begin_run(enum placement placement);

/* Records the reference or compares with it, and frees the buffers. */
struct outcome end_run(void);
void forget_reference(void);

/* It has guards on both sides, and bytes that differ from those of every other buffer. */
void *buffer(size_t len);

/* This one is on the device in the mixes too. */
void *unmixed_buffer(size_t len);

/* What the buffer holds now is to be compared too. Threads may observe different buffers. */
void observe(void *data);

/* Observes the buffer, and then gives it new bytes. */
void refill(void *data);

/* The standard leaves the bytes from this offset on undefined. */
void undefined_from(void *data, size_t offset);

/* These reach host and device memory alike. */
void store(void *to, const void *host, size_t len);
void load(void *host, const void *from, size_t len);

/* A result that is to be compared too. */
void note(long value);
void note_status(const MPI_Status *status, MPI_Datatype type);

/* shapes.c: datatypes and counts, all made of MPI_UNSIGNED. */

struct shape {
	const char *name;
	MPI_Datatype type;
	int count;
	int values;    /* in one element */
	size_t extent; /* of one element */
	MPI_Op op;
};

enum {
	SMALL,
	GAPS,
	LONG, /* enough for a rendezvous, in MPI and between the hooks */
	LONG_GAPS,
	SHAPES
};

extern struct shape shapes[SHAPES];

void make_shapes(void);
MPI_Datatype committed(MPI_Datatype type);
size_t span(const struct shape *shape);

/* The families. */

void point_to_point_cases(void);
void request_cases(void);
void collective_cases(void);
void local_cases(void);
void datatype_cases(void);
void random_cases(void);
void column_cases(void);
void window_cases(void);
void file_cases(void);
void thread_cases(void);
void refusal_cases(void);
void query_cases(void);

#endif
