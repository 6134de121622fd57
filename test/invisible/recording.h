/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The log of one run of the program. It lies in memory that is shared with the test, and both the
 * program and the recording provider write to it. One thread does all of that.
 */
#ifndef HMEM_TEST_INVISIBLE_RECORDING_H
#define HMEM_TEST_INVISIBLE_RECORDING_H

#include "hmem/compat.h"
#include "hmem/util.h"

/* libfabric 2 deprecates wait sets, poll sets and some attributes, which programs still use. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define RECORDER_PROVIDER "recorder"
#define RECORDER_LIBRARY "librecorder-fi.so"

/* The call in a record of what the program saw, as opposed to what the provider saw. */
#define OBSERVATION "(the program's result)"

/* An address is recorded as one of these, so that two processes can be compared. NULL is 0. */
#define IN_ARENA 0xa0000000U	    /* plus its offset in the program's arena */
#define PROVIDER_OBJECT 0xb0000000U /* plus the step that opened it */
#define ELSEWHERE 0xffffffffU

enum {
	MOST_RECORDS = 4096,
	MOST_FIELDS = 16 * MOST_RECORDS,
	/* The program follows each attribute structure with this many bytes of TAIL_BYTE. */
	TAIL_SIZE = 16,
	TAIL_BYTE = 0x5a
};

struct field {
	char name[48];
	uint64_t value;
};

struct record {
	char call[32];
	size_t step;
	size_t first_field;
	size_t field_count;
};

/* One libfabric call of the program. The test forks the program, so it can follow the strings. */
struct step {
	const char *text;
	const char *topic;
	bool after_trigger; /* the program has made a call with FI_TRIGGER */
	bool has_cq;
	enum fi_cq_format cq_format; /* as the program asked for it */
};

/* What the provider is to do during the present step. */
struct script {
	int result;	    /* of each call that opens and reads nothing */
	size_t entries;	    /* that wait in a CQ */
	bool error;	    /* waits in a CQ or an EQ */
	bool counter_error; /* an operation fails during a wait on a counter */
	uint32_t event;	    /* waits in an EQ, unless it is 0 */
};

struct recording {
	bool offers_hmem;
	const void *arena;
	size_t arena_size;
	struct script script;

	size_t step_count;
	size_t record_count;
	size_t field_count;
	struct step steps[MOST_RECORDS];
	struct record records[MOST_RECORDS];
	struct field fields[MOST_FIELDS];
};

/* The program and the provider each have their own copy of this pointer. */
extern struct recording *recording;

void recording_begin(const char *call);

/* Adds a field to the latest record. */
void recording_add(const char *name, uint64_t value);

/* The provider's. The program finds it with dlsym(), and calls it before any query. */
HMEM_EXPORT void recorder_attach(struct recording *log);

#endif
