/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem run. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "environment.h"
#include "probe.h"

int cli_run(const struct cli_options *options)
{
	cli_add_hook(options);
	cli_require_plugin();
	if (options->mpi_ofi)
		cli_select_mpi_ofi(options->mpi_ofi);
	if (!options->no_preload)
		cli_add_preload();
	if (!options->no_preload && !options->no_mpi)
		cli_add_mpi_layer();
	if (options->stats)
		cli_expect_statistics();
	execvp(options->program[0], options->program);
	if (errno == ENOENT && options->valueless)
		cli_die(CLI_NOT_FOUND,
			"cannot run %s: %s; if that is the value of --%s, write --%s=%s",
			options->program[0], strerror(errno), options->valueless,
			options->valueless, options->program[0]);
	cli_die(errno == ENOENT ? CLI_NOT_FOUND : CLI_CANNOT_EXECUTE, "cannot run %s: %s",
		options->program[0], strerror(errno));
}
