/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing one JSON document to standard output. `name` is NULL in an array and at the top. */
#ifndef HMEM_CLI_JSON_H
#define HMEM_CLI_JSON_H

#include <stdbool.h>
#include <stddef.h>

/* These open an object or an array, and close the innermost. */
void cli_json_object(const char *name);
void cli_json_array(const char *name);
void cli_json_end(void);

/* Closes all but the outermost object, and opens that if nothing has been written yet. */
void cli_json_return_to_top(void);

/* NULL becomes null, and so does a size of SIZE_MAX. */
void cli_json_text(const char *name, const char *text);
void cli_json_size(const char *name, size_t size);
void cli_json_figure(const char *name, double figure);
void cli_json_bool(const char *name, bool value);

#endif
