/* SPDX-License-Identifier: BSD-2-Clause */
/* What the commands of fi_hmem share. A function that cannot do its job says why and exits. */
#ifndef HMEM_CLI_H
#define HMEM_CLI_H

#include <stdbool.h>
#include <stddef.h>

#include "hmem/settings.h"

enum cli_status {
	CLI_OK,
	CLI_FAILED,
	CLI_USAGE,
	CLI_UNAVAILABLE, /* no such GPU or provider */
	CLI_NO_HOOK,	 /* a part of hmem-hook is missing, or libfabric does not pick it */
	CLI_CANNOT_EXECUTE = 126,
	CLI_NOT_FOUND = 127
};

/* What bench measures. Sets of these are masks of 1 << value. */
enum cli_operation {
	CLI_MESSAGE,
	CLI_WRITE,
	CLI_READ,
	CLI_OPERATIONS
};

enum cli_placement {
	CLI_ON_HOST,
	CLI_ON_DEVICE,
	CLI_MIXED, /* The leader has device memory, and its partner host memory. */
	CLI_PLACEMENTS
};

extern const char *const cli_operation_names[CLI_OPERATIONS];
extern const char *const cli_placement_names[CLI_PLACEMENTS];

struct cli_options {
	const char *command;
	enum hmem_runtime_id simulate; /* HMEM_RUNTIME_COUNT for none */
	enum hmem_runtime_id runtime;  /* HMEM_RUNTIME_COUNT for any */
	const char *mode;
	const char *stats;
	const char *provider;
	const char *domain;
	const char *mpi_ofi; /* a provider, "" for any, or NULL */
	const char *listen;
	const char *connect;
	const char *valueless; /* an option that may take a value, if it came last and had none */
	size_t min_size;
	size_t max_size; /* 0 for the command's default */
	unsigned operations;
	unsigned placements;
	int iterations; /* 0 to choose by time */
	int devices[2]; /* of the leader, and of its partner */
	int timeout;	/* seconds */
	bool local;
	bool json;
	bool no_mpi;
	bool no_preload;
	bool peer;
	char **program;
};

struct cli_command {
	const char *name;
	const char *summary;
	const char *description;
	const char *keys; /* of the options that it takes */
	bool takes_program;
	int (*execute)(const struct cli_options *options);
};

int cli_run(const struct cli_options *options);
int cli_info(const struct cli_options *options);
int cli_check(const struct cli_options *options);
int cli_bench(const struct cli_options *options);

/* `argv` starts with the command's name. Exits after --help and --version. */
void cli_parse(const struct cli_command *command, int argc, char **argv,
	       struct cli_options *options);

/* Prints one line, in which control characters are replaced, and exits. Any thread may call it. */
__attribute__((noreturn, format(printf, 2, 3))) void cli_die(enum cli_status status,
							     const char *format, ...);

/* If this is set, cli_die() calls it to print the line and exit. It must not return. */
extern void (*cli_death_handler)(enum cli_status status, const char *text);

/* Replaces each control character, so that the text can neither break a line nor steer a terminal.
 */
void cli_make_printable(char *text);

/* Exits with `status`, unless the output could not be written. */
__attribute__((noreturn)) void cli_exit(int status);
__attribute__((noreturn)) void cli_print_version(void);

/* The caller frees the results. */
__attribute__((returns_nonnull)) void *cli_alloc(size_t len);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *cli_format(const char *format, ...);

/* "64 KiB", or "64 KiB + 1". */
struct cli_size_text {
	char text[32];
};

struct cli_size_text cli_size_text(size_t size);

#endif
