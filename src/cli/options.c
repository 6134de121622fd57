/* SPDX-License-Identifier: BSD-2-Clause */
/* Parsing a command's options, and its help. */
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "hmem/util.h"
#include "layout.h"
#include "network.h"

#define LARGEST_MESSAGE HMEM_GIB

const char *const cli_operation_names[CLI_OPERATIONS] = { "message", "write", "read" };
const char *const cli_placement_names[CLI_PLACEMENTS] = { "host", "device", "mixed" };

static const struct known_option {
	struct option getopt;
	const char *form;
	const char *help;
} known_options[] = {
	{ { "provider", required_argument, NULL, 'p' },
	  "-p, --provider NAME",
	  "a libfabric provider, such as tcp, shm or verbs" },
	{ { "domain", required_argument, NULL, 'd' },
	  "-d, --domain NAME",
	  "the NIC or network interface to use" },
	{ { "listen", required_argument, NULL, 'l' },
	  "-l, --listen ADDRESS:PORT",
	  "wait there for a partner on another node" },
	{ { "connect", required_argument, NULL, 'C' },
	  "-C, --connect ADDRESS:PORT",
	  "be the partner of the side that listens there" },
	{ { "local", no_argument, NULL, 'L' },
	  "-L, --local",
	  "stay on this node, even as one of two ranks" },
	{ { "simulate", required_argument, NULL, 's' },
	  "-s, --simulate GPU",
	  "supply a simulated cuda, hip or ze GPU, and simnic" },
	{ { "runtime", required_argument, NULL, 'r' },
	  "-r, --runtime GPU",
	  "cuda, hip or ze (default: the first with a GPU)" },
	{ { "device", required_argument, NULL, 'D' },
	  "-D, --device N[,M]",
	  "the GPU, or one for each side (default: 0)" },
	{ { "mode", required_argument, NULL, 'm' }, "-m, --mode MODE", "auto, direct or stage" },
	{ { "stats", optional_argument, NULL, 'S' },
	  "-S, --stats[=FILE]",
	  "print statistics, or write a JSON file per process" },
	{ { "peer", no_argument, NULL, 'c' },
	  "-c, --peer",
	  "cooperate with the hook in the other processes" },
	{ { "mpi-ofi", optional_argument, NULL, 'o' },
	  "-o, --mpi-ofi[=NAME]",
	  "send MPI's traffic through this libfabric provider" },
	{ { "no-mpi", no_argument, NULL, 'M' },
	  "-M, --no-mpi",
	  "leave out the MPI layer, which stages MPI's buffers" },
	{ { "no-preload", no_argument, NULL, 'P' },
	  "-P, --no-preload",
	  "preload nothing: no MPI layer, and FI_HMEM may be refused" },
	{ { "min-size", required_argument, NULL, 'b' },
	  "-b, --min-size SIZE",
	  "the smallest message (default: 1)" },
	{ { "max-size", required_argument, NULL, 'e' },
	  "-e, --max-size SIZE",
	  "the largest message (default: 4M for bench, 8M+1 for check)" },
	{ { "operation", required_argument, NULL, 'O' },
	  "-O, --operation LIST",
	  "message, write, read or all (default: message)" },
	{ { "memory", required_argument, NULL, 'k' },
	  "-k, --memory LIST",
	  "host, device, mixed or all (default: all)" },
	{ { "iterations", required_argument, NULL, 'i' },
	  "-i, --iterations N",
	  "rounds per figure (default: as many as fit in 0.1 s)" },
	{ { "timeout", required_argument, NULL, 't' },
	  "-t, --timeout SECONDS",
	  "give up after this long without progress (default: 60)" },
	{ { "json", no_argument, NULL, 'j' }, "-j, --json", "print JSON" },
	{ { "help", no_argument, NULL, 'h' }, "-h, --help", "show this help" },
	{ { "version", no_argument, NULL, 'V' }, "-V, --version", "show the version" },
};

static bool takes(const struct cli_command *command, int key)
{
	return strchr(command->keys, key) || key == 'h' || key == 'V';
}

static void print_help(const struct cli_command *command)
{
	printf("Usage: fi_hmem %s [OPTION]...%s\n%s\n\nOptions:\n", command->name,
	       command->takes_program ? " [--] PROGRAM [ARGUMENT]..." : "", command->description);
	for (size_t i = 0; i < HMEM_COUNT(known_options); i++)
		if (takes(command, known_options[i].getopt.val))
			printf("  %-28s%s\n", known_options[i].form, known_options[i].help);
	cli_exit(CLI_OK);
}

__attribute__((noreturn)) static void reject(const char *name, const char *text, const char *forms)
{
	cli_die(CLI_USAGE, "--%s \"%s\" is not valid: expected %s", name, text, forms);
}

static const char *parse_name(const char *name, const char *text)
{
	if (!*text)
		reject(name, text, "a name");
	return text;
}

static enum hmem_runtime_id parse_runtime(const char *name, const char *text)
{
	const enum hmem_runtime_id id = hmem_parse_runtime(text);

	if (id == HMEM_RUNTIME_COUNT)
		reject(name, text, "cuda, hip or ze");
	return id;
}

/* With the plugin's own parser, so that a mistake shows before a job starts. */
static const char *parse_setting(const char *name, const char *text)
{
	struct hmem_settings trial = hmem_settings_default;
	const char *forms = hmem_settings_apply(&trial, name, text);

	if (forms)
		reject(name, text, forms);
	return text;
}

static size_t parse_size(const char *name, const char *text)
{
	size_t size;

	if (!hmem_parse_size(text, &size) || !size || size > LARGEST_MESSAGE)
		reject(name, text, "a size from 1 to 1G, such as 4096 or 64K");
	return size;
}

static int parse_number(const char *name, const char *text, int least)
{
	char *end;
	const long number = strtol(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || number < least || number > INT_MAX)
		reject(name, text, least ? "a whole number above 0" : "a whole number");
	return (int)number;
}

static void parse_devices(const char *text, int devices[2])
{
	const char *comma = strchr(text, ',');
	const char *second = comma ? comma + 1 : text;
	char *first = cli_format("%.*s", (int)strcspn(text, ","), text);

	if (comma && (!*first || !*second || strchr(second, ',')))
		reject("device", text, "one number or two, such as 0,1");
	devices[0] = parse_number("device", first, 0);
	devices[1] = parse_number("device", second, 0);
	free(first);
}

static const char *parse_address(const char *name, const char *text, bool needs_port)
{
	struct cli_address address;

	if (!cli_parse_address(text, &address) || (needs_port && !strcmp(address.port, "0")))
		reject(name, text, "ADDRESS:PORT, such as node1:4000, 10.0.0.1:4000 or [::1]:4000");
	return text;
}

/* Takes the names in any case, with or without a plural s, between commas or spaces. */
static unsigned parse_list(const char *name, const char *text, const char *const *names,
			   unsigned count)
{
	unsigned set = 0;

	for (const char *word = text; *(word += strspn(word, ", ")); word += strcspn(word, ", ")) {
		size_t len = strcspn(word, ", ");
		unsigned found = len == strlen("all") && !strncasecmp(word, "all", len) ? ~0U : 0;

		len -= tolower(word[len - 1]) == 's';
		for (unsigned i = 0; i < count; i++)
			if (len == strlen(names[i]) && !strncasecmp(word, names[i], len))
				found = 1U << i;
		set = found ? set | found : 0;
		if (!found)
			break;
	}
	if (!set)
		reject(name, text,
		       cli_format("all, or a list of %s, %s and %s", names[0], names[1], names[2]));
	return set;
}

static void apply(int key, const char *text, struct cli_options *options)
{
	switch (key) {
	case 'p':
		options->provider = parse_name("provider", text);
		break;
	case 'd':
		options->domain = parse_name("domain", text);
		break;
	case 'l':
		options->listen = parse_address("listen", text, false);
		break;
	case 'C':
		options->connect = parse_address("connect", text, true);
		break;
	case 'O':
		options->operations =
			parse_list("operation", text, cli_operation_names, CLI_OPERATIONS);
		break;
	case 'k':
		options->placements =
			parse_list("memory", text, cli_placement_names, CLI_PLACEMENTS);
		break;
	case 's':
		options->simulate = parse_runtime("simulate", text);
		break;
	case 'r':
		options->runtime = parse_runtime("runtime", text);
		break;
	case 'D':
		parse_devices(text, options->devices);
		break;
	case 'm':
		options->mode = parse_setting("mode", text);
		break;
	case 'S':
		options->stats = *text ? parse_setting("stats", text) : "1";
		break;
	case 'o':
		options->mpi_ofi = text;
		break;
	case 'b':
		options->min_size = parse_size("min-size", text);
		break;
	case 'e':
		options->max_size = parse_size("max-size", text);
		break;
	case 'i':
		options->iterations = parse_number("iterations", text, 1);
		break;
	case 't':
		options->timeout = parse_number("timeout", text, 1);
		break;
	default:
		options->local |= key == 'L';
		options->json |= key == 'j';
		options->no_mpi |= key == 'M';
		options->no_preload |= key == 'P';
		options->peer |= key == 'c';
	}
}

/* Fills in getopt_long()'s two tables, which start out zeroed. */
static void select_options(const struct cli_command *command, struct option *longs, char *shorts)
{
	/* "+" stops at the program, whose options are its own. ":" reports a missing value. */
	shorts = stpcpy(shorts, "+:");
	for (size_t i = 0; i < HMEM_COUNT(known_options); i++) {
		const struct option *option = &known_options[i].getopt;

		if (!takes(command, option->val))
			continue;
		*longs++ = *option;
		*shorts++ = (char)option->val;
		for (int colons = option->has_arg; colons > 0; colons--)
			*shorts++ = ':';
	}
}

static void settle(const struct cli_command *command, struct cli_options *options)
{
	if (command->takes_program && !options->program[0])
		cli_die(CLI_USAGE, "no program to run; try 'fi_hmem run --help'");
	if (!command->takes_program && options->program[0])
		cli_die(CLI_USAGE, "unexpected argument '%s'; try 'fi_hmem %s --help'",
			options->program[0], command->name);
	if (!!options->listen + !!options->connect + options->local > 1)
		cli_die(CLI_USAGE, "give only one of --listen, --connect and --local");
	if (options->max_size && options->min_size > options->max_size)
		cli_die(CLI_USAGE, "--min-size is above --max-size");
	if (options->runtime == HMEM_RUNTIME_COUNT)
		options->runtime = options->simulate;
	if (options->simulate != HMEM_RUNTIME_COUNT && options->simulate != options->runtime)
		cli_die(CLI_USAGE, "--runtime and --simulate name different GPUs");
}

static bool has_separator(char *const *words)
{
	while (*words && strcmp(*words, "--") != 0)
		words++;
	return *words;
}

/*
 * getopt takes an optional value only after "=", but people also type a space. The next word is the
 * value if it cannot be the program.
 */
static bool is_detached_value(const struct cli_command *command, char *const *words)
{
	const char *extension = *words ? strrchr(*words, '.') : NULL;
	char *program;

	if (!*words || **words == '-')
		return false;
	if (!command->takes_program)
		return true;
	program = cli_find_program(*words);
	if (program) {
		free(program);
		return false;
	}
	if ((extension && !strcasecmp(extension, ".json")) ||
	    !strncmp(*words, "/dev/", strlen("/dev/")))
		return true;
	return access(*words, F_OK) && words[1] && *words[1] == '-' && has_separator(words);
}

/* Returns the value of the option that getopt has just found, or "". */
static const char *take_value(const struct cli_command *command, int key, char **argv,
			      struct cli_options *options)
{
	const bool is_optional = key == 'S' || key == 'o';

	options->valueless = NULL;
	if (optarg) /* getopt leaves the "=" of a short option in its value. */
		return optarg + (*optarg == '=' && optarg == argv[optind - 1] + 2);
	if (is_optional && is_detached_value(command, argv + optind))
		return argv[optind++];
	if (is_optional && argv[optind] && *argv[optind] != '-')
		options->valueless = key == 'S' ? "stats" : "mpi-ofi";
	return "";
}

void cli_parse(const struct cli_command *command, int argc, char **argv,
	       struct cli_options *options)
{
	struct option longs[HMEM_COUNT(known_options) + 1] = { 0 };
	char shorts[3 * HMEM_COUNT(known_options) + 3] = "";

	*options = (struct cli_options){ .command = command->name,
					 .operations = 1U << CLI_MESSAGE,
					 .placements = ~0U,
					 .simulate = HMEM_RUNTIME_COUNT,
					 .runtime = HMEM_RUNTIME_COUNT,
					 .min_size = 1,
					 .timeout = 60 };
	select_options(command, longs, shorts);
	for (;;) {
		const char *word = argv[optind];
		const int key = getopt_long(argc, argv, shorts, longs, NULL);

		if (key == -1)
			break;
		if (key == ':')
			cli_die(CLI_USAGE, "option '%s' needs a value", word);
		if (key == '?')
			cli_die(CLI_USAGE, "unknown option '%s'; try 'fi_hmem %s --help'", word,
				command->name);
		if (key == 'h')
			print_help(command);
		if (key == 'V')
			cli_print_version();
		apply(key, take_value(command, key, argv, options), options);
	}
	options->program = argv + optind;
	settle(command, options);
}
