/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, formatting and exits. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "hmem/util.h"

void (*cli_death_handler)(enum cli_status status, const char *text);

void cli_make_printable(char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == '\x7f')
			*text = '?';
}

void cli_die(enum cli_status status, const char *format, ...)
{
	char text[2 * PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	cli_make_printable(text);
	if (cli_death_handler)
		cli_death_handler(status, text);
	fflush(stdout);
	fprintf(stderr, "fi_hmem: %s\n", text);
	exit(status);
}

void cli_exit(int status)
{
	if (fflush(stdout) || ferror(stdout))
		cli_die(CLI_FAILED, "cannot write the output");
	exit(status);
}

void cli_print_version(void)
{
	puts("fi_hmem (" PACKAGE_NAME ") " PACKAGE_VERSION);
	cli_exit(CLI_OK);
}

void *cli_alloc(size_t len)
{
	void *memory = calloc(1, len);

	if (!memory)
		cli_die(CLI_FAILED, "cannot allocate %zu bytes", len);
	return memory;
}

char *cli_format(const char *format, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, format);
	len = vasprintf(&text, format, args);
	va_end(args);
	if (len < 0)
		cli_die(CLI_FAILED, "%s", strerror(errno));
	return text;
}

struct cli_size_text cli_size_text(size_t size)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB" };
	/* The neighbours of a round size are easier to read as such. */
	const int excess = size < 2 * HMEM_KIB - 1 ?
				   0 :
				   (size % HMEM_KIB == 1) - (size % HMEM_KIB == HMEM_KIB - 1);
	struct cli_size_text result;
	int unit = 0;

	for (size -= (size_t)excess; unit < 3 && size && size % HMEM_KIB == 0; unit++)
		size /= HMEM_KIB;
	snprintf(result.text, sizeof(result.text), "%zu %s%s", size, units[unit],
		 excess > 0 ? " + 1" :
		 excess	    ? " - 1" :
			      "");
	return result;
}
