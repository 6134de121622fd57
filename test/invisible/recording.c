/* SPDX-License-Identifier: BSD-2-Clause */
#include "recording.h"

#include <stdio.h>
#include <stdlib.h>

struct recording *recording;

static size_t take(size_t *count, size_t most)
{
	if (*count == most) {
		fputs("the recording is full\n", stderr);
		abort();
	}
	return (*count)++;
}

void recording_begin(const char *call)
{
	struct record *record = &recording->records[take(&recording->record_count, MOST_RECORDS)];

	snprintf(record->call, sizeof(record->call), "%s", call);
	record->step = recording->step_count - 1;
	record->first_field = recording->field_count;
	record->field_count = 0;
}

void recording_add(const char *name, uint64_t value)
{
	struct field *field = &recording->fields[take(&recording->field_count, MOST_FIELDS)];

	snprintf(field->name, sizeof(field->name), "%s", name);
	field->value = value;
	recording->records[recording->record_count - 1].field_count++;
}
