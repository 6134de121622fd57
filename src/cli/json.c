/* SPDX-License-Identifier: BSD-2-Clause */
#include "json.h"

#include <stdio.h>

#include "hmem/stats.h"

enum {
	MAX_DEPTH = 16
};

static char closers[MAX_DEPTH];
static int depth;
static bool is_empty = true; /* The innermost object or array has no member yet. */

static void begin_value(const char *name)
{
	if (depth)
		printf("%s\n%*s", is_empty ? "" : ",", 2 * depth, "");
	if (name) {
		hmem_print_json_string(stdout, name);
		fputs(": ", stdout);
	}
	is_empty = false;
}

static void begin_container(const char *name, const char *brackets)
{
	begin_value(name);
	putchar(brackets[0]);
	closers[depth++] = brackets[1];
	is_empty = true;
}

void cli_json_object(const char *name)
{
	begin_container(name, "{}");
}

void cli_json_array(const char *name)
{
	begin_container(name, "[]");
}

void cli_json_end(void)
{
	depth--;
	if (!is_empty)
		printf("\n%*s", 2 * depth, "");
	printf("%c%s", closers[depth], depth ? "" : "\n");
	is_empty = false;
}

void cli_json_return_to_top(void)
{
	if (!depth)
		cli_json_object(NULL);
	while (depth > 1)
		cli_json_end();
}

void cli_json_text(const char *name, const char *text)
{
	begin_value(name);
	if (text)
		hmem_print_json_string(stdout, text);
	else
		fputs("null", stdout);
}

void cli_json_size(const char *name, size_t size)
{
	begin_value(name);
	if (size == SIZE_MAX)
		fputs("null", stdout);
	else
		printf("%zu", size);
}

void cli_json_figure(const char *name, double figure)
{
	begin_value(name);
	printf("%.3f", figure);
}

void cli_json_bool(const char *name, bool value)
{
	begin_value(name);
	fputs(value ? "true" : "false", stdout);
}
