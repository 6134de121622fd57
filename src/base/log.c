/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
	LINE_MAX_BYTES = 512
};

struct fi_provider *hmem_log_provider;

void hmem_log(enum fi_log_level level, const char *function, int line, const char *format, ...)
{
	const int saved_errno = errno;
	char text[LINE_MAX_BYTES];
	va_list args;

	if (!hmem_log_provider || !fi_log_enabled(hmem_log_provider, level, FI_LOG_DOMAIN))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fi_log(hmem_log_provider, level, FI_LOG_DOMAIN, function, line, "%s\n", text);
	errno = saved_errno;
}

void hmem_complain(const char *format, ...)
{
	char text[LINE_MAX_BYTES];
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
