/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem: the table of commands. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "environment.h"
#include "hmem/util.h"

static const struct cli_command commands[] = {
	{ "run", "run a program with device buffers working",
	  "Sets up the environment and executes PROGRAM. Under MPI, start one for each rank:\n"
	  "  mpirun -n 2 fi_hmem run -- ./app",
	  "smScoMP", true, cli_run },
	{ "info", "show the hook, the GPUs, the MPI, and the paths on each provider",
	  "Shows whether libfabric picks hmem-hook, the GPUs and the MPI that it finds, and for "
	  "each\n"
	  "provider the path of each kind of operation, and what would improve it.",
	  "pdsrmcj", false, cli_info },
	{ "check", "try what programs do with device memory, and verify every byte",
	  "Tries messages, injects, vectors and RMA on device memory, and verifies every byte.\n"
	  "It runs between two processes on this node, or between two nodes:\n"
	  "  srun -N 2 -n 2 fi_hmem check            (or two ranks of mpirun)\n"
	  "  fi_hmem check --listen node1:4000    and    fi_hmem check --connect node1:4000",
	  "pdlCLsrDmScbetj", false, cli_check },
	{ "bench", "measure latency and bandwidth, host against device",
	  "Measures the latency and bandwidth of messages or RMA by size, with host, device and\n"
	  "mixed buffers, and verifies the data. It finds its partner as 'fi_hmem check' does.",
	  "pdlCLsrDmScbeOkitj", false, cli_bench },
};

static void print_usage(FILE *out)
{
	fputs("Usage: fi_hmem COMMAND [OPTION]...\n"
	      "Lets libfabric programs use GPU buffers on any provider.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < HMEM_COUNT(commands); i++)
		fprintf(out, "  %-7s%s\n", commands[i].name, commands[i].summary);
	fputs("\nOptions:\n"
	      "  -h, --help     show this help; after a command, that command's options\n"
	      "  -V, --version  show the version\n"
	      "\nExamples:\n"
	      "  fi_hmem check --provider tcp --simulate cuda\n"
	      "  mpirun -n 2 fi_hmem run --stats -- ./app\n"
	      "\nExit status: 0 success, 1 failure, 2 bad usage, 3 no such GPU or provider, 4 the\n"
	      "hook is missing or not picked. `run` gives the program's status, or 126 if it "
	      "cannot\n"
	      "be executed, or 127 if it is not found. See fi_hmem(1) and fi_hook_hmem(7).\n",
	      out);
}

static const struct cli_command *find_command(const char *name)
{
	for (size_t i = 0; i < HMEM_COUNT(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	cli_die(CLI_USAGE, "unknown %s '%s'; try 'fi_hmem --help'",
		name[0] == '-' ? "option" : "command", name);
}

/*
 * A socket could take the number of a closed standard descriptor, and would then get our output. So
 * each closed one is opened for reading only, and writes to it fail.
 */
static void occupy_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

int main(int argc, char **argv)
{
	const struct cli_command *command;
	struct cli_options options;

	if (argc < 2) {
		print_usage(stderr);
		return CLI_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_usage(stdout);
		cli_exit(CLI_OK);
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V"))
		cli_print_version();
	command = find_command(argv[1]);
	cli_parse(command, argc - 1, argv + 1, &options);

	/* The loader reads its search path only when a process starts. */
	if (cli_add_simulated_gpu(options.simulate) && !command->takes_program)
		cli_restart(argv);
	if (!command->takes_program)
		occupy_standard_descriptors();
	cli_exit(command->execute(&options));
}
