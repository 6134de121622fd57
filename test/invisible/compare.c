/* SPDX-License-Identifier: BSD-2-Clause */
#include "compare.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
	MOST_ROWS = 32,
	MOST_PRINTED = 40 /* for one scenario */
};

/* The records of one step that have yet to be compared. */
struct cursor {
	const struct recording *log;
	const struct record *next;
	const struct record *end;
};

struct comparison {
	struct difference *table;
	size_t rows;
	struct cursor plain;
	struct cursor hooked;
	struct change change;
	size_t extras[MOST_ROWS]; /* in this step */
	size_t unlisted;
	uint64_t printed[MOST_PRINTED];
	size_t printed_count;
};

static void move_to_step(struct cursor *cursor, size_t step)
{
	const struct record *last = cursor->log->records + cursor->log->record_count;

	cursor->next = cursor->end;
	while (cursor->end < last && cursor->end->step == step)
		cursor->end++;
}

static bool has_more(const struct cursor *cursor)
{
	return cursor->next < cursor->end;
}

static const struct field *fields_of(const struct cursor *cursor)
{
	return cursor->log->fields + cursor->next->first_field;
}

/* The first field of that name in the step, or 0. */
static uint64_t find_value(struct cursor cursor, const char *name)
{
	for (; has_more(&cursor); cursor.next++)
		for (size_t i = 0; i < cursor.next->field_count; i++)
			if (!strcmp(fields_of(&cursor)[i].name, name))
				return fields_of(&cursor)[i].value;
	return 0;
}

/* One fault shows in many steps, so each kind is printed once. */
static bool is_news(struct comparison *c, const char *call, const char *what)
{
	const char *text = c->change.step->text;
	const uint64_t kind = hmem_hash(call, strlen(call)) ^ hmem_hash(what, strlen(what)) ^
			      3 * hmem_hash(text, strlen(text));

	for (size_t i = 0; i < c->printed_count; i++)
		if (c->printed[i] == kind)
			return false;
	if (c->printed_count == MOST_PRINTED)
		return false;
	c->printed[c->printed_count++] = kind;
	return true;
}

static void report(struct comparison *c, const char *call, const char *what, const char *detail)
{
	c->unlisted++;
	if (is_news(c, call, what))
		print_message("%s: %s%s\n\tin %s: %.70s\n", call, what, detail,
			      c->change.step->topic, c->change.step->text);
}

static struct difference *find_row(const struct comparison *c, const char *field)
{
	for (size_t i = 0; i < c->rows; i++) {
		struct difference *row = &c->table[i];

		if (!row->field != !field ||
		    fnmatch(row->calls, c->hooked.next->call, FNM_EXTMATCH))
			continue;
		if (field ? fnmatch(row->field, field, FNM_EXTMATCH) != 0 :
			    c->extras[i] == row->most_extra)
			continue;
		if (row->is_allowed(&c->change))
			return row;
	}
	return NULL;
}

static void account_for_field(struct comparison *c, struct difference *row, const char *name)
{
	char detail[80];

	if (row) {
		row->seen++;
		return;
	}
	snprintf(detail, sizeof(detail), " is %#" PRIx64 " with the hook, and %#" PRIx64 " without",
		 c->change.hooked, c->change.plain);
	report(c, c->plain.next->call, name, detail);
}

/* Whether all that differs between the next two records is listed. A trial leaves no trace. */
static bool compare_fields(struct comparison *c, bool trial)
{
	const struct field *plain = fields_of(&c->plain);
	const struct field *hooked = fields_of(&c->hooked);
	bool listed = true;

	for (size_t i = 0; i < c->plain.next->field_count; i++) {
		struct difference *row;

		if (plain[i].value == hooked[i].value)
			continue;
		c->change.plain = plain[i].value;
		c->change.hooked = hooked[i].value;
		row = find_row(c, plain[i].name);
		listed &= row != NULL;
		if (!trial)
			account_for_field(c, row, plain[i].name);
	}
	return listed;
}

static bool are_same_call(const struct comparison *c)
{
	return has_more(&c->plain) && has_more(&c->hooked) &&
	       !strcmp(c->plain.next->call, c->hooked.next->call) &&
	       c->plain.next->field_count == c->hooked.next->field_count;
}

static bool is_observation(const struct cursor *cursor)
{
	return !has_more(cursor) || !strcmp(cursor->next->call, OBSERVATION);
}

static bool take_listed_extra(struct comparison *c)
{
	struct difference *row = has_more(&c->hooked) ? find_row(c, NULL) : NULL;

	if (!row)
		return false;
	row->seen++;
	c->extras[row - c->table]++;
	c->hooked.next++;
	return true;
}

static bool take_unrestricted(struct comparison *c, struct cursor *cursor)
{
	for (struct difference *row = c->table; has_more(cursor) && row < c->table + c->rows;
	     row++) {
		if (!row->unrestricted || fnmatch(row->calls, cursor->next->call, FNM_EXTMATCH) ||
		    !row->is_allowed(&c->change))
			continue;
		row->seen++;
		cursor->next++;
		return true;
	}
	return false;
}

static bool take_listed_call(struct comparison *c)
{
	return take_listed_extra(c) || take_unrestricted(c, &c->hooked) ||
	       take_unrestricted(c, &c->plain);
}

static void compare_next(struct comparison *c)
{
	const bool same_call = are_same_call(c);

	if (!(same_call && compare_fields(c, true)) && take_listed_call(c))
		return;
	if (same_call) {
		compare_fields(c, false);
		c->plain.next++;
		c->hooked.next++;
	} else if (!is_observation(&c->hooked) || !has_more(&c->plain)) {
		report(c, c->hooked.next++->call, "called only with the hook", "");
	} else {
		report(c, c->plain.next++->call, "called only without the hook", "");
	}
}

static void compare_step(struct comparison *c, size_t step)
{
	move_to_step(&c->plain, step);
	move_to_step(&c->hooked, step);
	memset(c->extras, 0, sizeof(c->extras));
	c->change.step = &c->plain.log->steps[step];
	c->change.result = (int64_t)find_value(c->plain, "value");
	c->change.flags = find_value(c->plain, "flags");
	c->change.count = find_value(c->plain, "count");
	if (is_observation(&c->plain))
		report(c, "the provider", "recorded nothing", "");
	while (has_more(&c->plain) || has_more(&c->hooked))
		compare_next(c);
}

size_t compare_recordings(const struct scenario *scenario, const struct recording *plain,
			  const struct recording *hooked, struct difference *table, size_t count)
{
	struct comparison c = { .table = table,
				.rows = count,
				.plain = { plain, plain->records, plain->records },
				.hooked = { hooked, hooked->records, hooked->records },
				.change.scenario = scenario };

	assert_in_range(count, 0, MOST_ROWS);
	assert_int_equal(plain->step_count, hooked->step_count);
	for (size_t step = 0; step < plain->step_count; step++)
		compare_step(&c, step);
	return c.unlisted;
}
