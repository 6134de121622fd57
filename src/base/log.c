/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct fi_provider *hmem_log_provider;

void hmem_log(enum fi_log_level level, const char *function, int line, const char *format, ...)
{
	const int saved_errno = errno;
	char text[HMEM_LOG_LINE_BYTES];
	va_list args;

	if (!hmem_log_provider || !fi_log_enabled(hmem_log_provider, level, FI_LOG_DOMAIN))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fi_log(hmem_log_provider, level, FI_LOG_DOMAIN, function, line, "%s\n", text);
	errno = saved_errno;
}
