/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli.h"
#include "hmem/report.h"
#include "hmem/util.h"
#include "network.h"
#include "pmi.h"

#define LOOPBACK "127.0.0.1"

/* These ports are below those that Linux hands out by itself. */
enum {
	FIRST_SLURM_PORT = 20000,
	SLURM_PORTS = 12000,
	PORTS_PER_JOB = 101
};

static long number_in(const char *variable)
{
	const char *value = getenv(variable);

	return value ? strtol(value, NULL, 10) : 0;
}

bool cli_is_one_of_two_ranks(void)
{
	static const char *const sizes[] = { "OMPI_COMM_WORLD_SIZE", "PMI_SIZE" };

	for (size_t i = 0; i < HMEM_COUNT(sizes); i++)
		if (getenv(sizes[i]))
			return number_in(sizes[i]) == 2;
	/* Under srun --pty, the other task is a shell that nobody types into. */
	return number_in("SLURM_STEP_NUM_TASKS") == 2 && !getenv("SLURM_PTY_PORT");
}

/* The first rank listens on every address only if the second is on another node. */
static int meet_by_pmi(const struct cli_pmi *pmi, bool leads, uint64_t *secret)
{
	struct cli_address address = { .port = "0" };
	char own_host[CLI_PMI_VALUE_BYTES] = "";
	char other_host[CLI_PMI_VALUE_BYTES];
	char invitation[CLI_PMI_VALUE_BYTES] = "none";
	char received[CLI_PMI_VALUE_BYTES];
	int listener = -1;

	gethostname(own_host, sizeof(own_host) - 1);
	pmi->swap("host", own_host, other_host);
	snprintf(address.host, sizeof(address.host), "%s",
		 !strcmp(own_host, other_host) ? LOOPBACK :
		 leads			       ? "" :
						 other_host);
	if (leads) {
		listener = cli_listen(&address);
		if (getrandom(secret, sizeof(*secret), 0) != sizeof(*secret))
			cli_die(CLI_FAILED, "the system gives no random numbers");
		snprintf(invitation, sizeof(invitation), "%s:%" PRIx64, address.port, *secret);
	}
	pmi->swap("invitation", invitation, received);
	pmi->finish();
	if (leads)
		return cli_accept(listener);
	snprintf(address.port, sizeof(address.port), "%.*s", (int)strcspn(received, ":"), received);
	*secret = strtoull(received + strcspn(received, ":") + !!strchr(received, ':'), NULL, 16);
	return cli_connect(&address);
}

/* Takes "a7" from "a7,b1", and "gpu03-ib" from "gpu[03-04,09]-ib". */
static void first_host(const char *list, char *host, size_t room)
{
	size_t len = 0;

	for (; *list && *list != ',' && len + 1 < room; list++) {
		if (*list != '[') {
			host[len++] = *list;
			continue;
		}
		for (list++; *list >= '0' && *list <= '9' && len + 1 < room; list++)
			host[len++] = *list;
		list = strchr(list, ']');
		if (!list)
			break;
	}
	host[len] = '\0';
}

/* With no PMI, srun tells each task only the nodes, so the port has to follow from the job. */
static int meet_by_slurm(const char *nodes, bool leads, uint64_t *secret)
{
	struct cli_address address = { .host = LOOPBACK };

	*secret = (uint64_t)number_in("SLURM_JOB_ID") * PORTS_PER_JOB +
		  (uint64_t)number_in("SLURM_STEP_ID");
	snprintf(address.port, sizeof(address.port), "%" PRIu64,
		 FIRST_SLURM_PORT + *secret % SLURM_PORTS);
	if (number_in("SLURM_STEP_NUM_NODES") > 1)
		first_host(leads ? "" : nodes, address.host, sizeof(address.host));
	return leads ? cli_accept(cli_listen(&address)) : cli_connect(&address);
}

int cli_meet_other_rank(uint64_t *secret)
{
	const char *nodes = getenv("SLURM_STEP_NODELIST");
	const long rank = hmem_launcher_rank();
	const struct cli_pmi *pmi = cli_pmi_start(rank != 0);

	if (pmi)
		return meet_by_pmi(pmi, rank == 0, secret);
	if (number_in("SLURM_STEP_NUM_TASKS") != 2 || !nodes)
		cli_die(CLI_FAILED,
			"this launcher offers neither PMI-1 nor libpmix.so.2 to find the other "
			"rank with; use --listen and --connect, or --local");
	return meet_by_slurm(nodes, rank == 0, secret);
}
