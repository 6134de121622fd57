/* SPDX-License-Identifier: BSD-2-Clause */
/* This is apart from log.c, so that a library which does not link to libfabric can use it. */
#include <stdarg.h>
#include <stdio.h>

#include "hmem/log.h"

void hmem_complain(const char *format, ...)
{
	char text[HMEM_LOG_LINE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	/* The text quotes the environment, which may hold line breaks. */
	for (char *c = text; *c; c++)
		if ((unsigned char)*c < ' ')
			*c = '?';
	fprintf(stderr, "hmem-hook: %s\n", text);
}
