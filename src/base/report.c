/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hmem/log.h"
#include "hmem/stats.h"

struct identity {
	char host[HOST_NAME_MAX + 1];
	long rank; /* This is negative if no launcher has set a rank. */
};

long hmem_launcher_rank(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
						 "SLURM_PROCID" };
	long rank = -1;

	for (size_t i = 0; rank < 0 && i < HMEM_COUNT(variables); i++) {
		const char *value = getenv(variables[i]);

		if (value && *value)
			rank = strtol(value, NULL, 10);
	}
	return rank;
}

static struct identity identify(void)
{
	struct identity who = { .rank = hmem_launcher_rank() };

	gethostname(who.host, sizeof(who.host) - 1);
	return who;
}

struct hmem_label hmem_report_label(const char *name)
{
	const struct identity who = identify();
	struct hmem_label label;
	char rank[32] = "";

	if (who.rank >= 0)
		snprintf(rank, sizeof(rank), " rank %ld", who.rank);
	snprintf(label.text, sizeof(label.text), "hmem-hook[%s:%d%s %s]", who.host, getpid(), rank,
		 name);
	return label;
}

/* "%p" becomes the process id. Without one, the host and process id go before the extension. */
static void name_file(char *path, size_t size, const char *pattern, const struct identity *who)
{
	const char *slash = strrchr(pattern, '/');
	const char *mark = strstr(pattern, "%p");

	if (mark) {
		snprintf(path, size, "%.*s%d%s", (int)(mark - pattern), pattern, getpid(),
			 mark + 2);
		return;
	}
	mark = strrchr(slash ? slash : pattern, '.');
	if (!mark)
		mark = pattern + strlen(pattern);
	snprintf(path, size, "%.*s.%s.%d%s", (int)(mark - pattern), pattern, who->host, getpid(),
		 mark);
}

static void print_json(FILE *out, const struct identity *who, const char *domains, const char *mpi)
{
	fputs("{\"version\": \"" PACKAGE_VERSION "\", \"hostname\": ", out);
	hmem_print_json_string(out, who->host);
	fprintf(out, ", \"pid\": %d, \"rank\": ", getpid());
	if (who->rank < 0)
		fputs("null", out);
	else
		fprintf(out, "%ld", who->rank);
	if (mpi)
		fprintf(out, ", \"mpi\": %s", mpi);
	fprintf(out, ", \"domains\": [\n%s\n]}\n", domains ? domains : "");
}

bool hmem_report_write_json(const char *pattern, const char *domains, const char *mpi)
{
	const struct identity who = identify();
	char path[PATH_MAX + sizeof(who.host) + 32];
	FILE *out;

	name_file(path, sizeof(path), pattern, &who);
	out = fopen(path, "we");
	if (out)
		print_json(out, &who, domains, mpi);
	if (out && !fclose(out))
		return true;
	hmem_complain("cannot write statistics to %s: %s; here they are instead", path,
		      strerror(errno));
	return false;
}
