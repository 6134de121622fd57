/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* Each "%p" becomes the process id. With none, the host and process id go before the extension. */
static void name_file(FILE *path, const char *pattern, const struct identity *who)
{
	const char *slash = strrchr(pattern, '/');
	const char *mark = strchrnul(pattern, '\0');

	if (strstr(pattern, "%p")) {
		for (; (mark = strstr(pattern, "%p")); pattern = mark + 2)
			fprintf(path, "%.*s%d", (int)(mark - pattern), pattern, getpid());
		fputs(pattern, path);
		return;
	}
	if (strchr(slash ? slash : pattern, '.'))
		mark = strrchr(pattern, '.');
	fprintf(path, "%.*s.%s.%d%s", (int)(mark - pattern), pattern, who->host, getpid(), mark);
}

/* Returns the file descriptor that a name such as /dev/stdout stands for, or -1. */
static int named_descriptor(const char *name)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };

	for (size_t i = 0; i < HMEM_COUNT(folders); i++) {
		const size_t len = strlen(folders[i]);
		char *end = NULL;
		const long fd = strncmp(name, folders[i], len) ? -1 : strtol(name + len, &end, 10);

		if (fd >= 0 && fd <= INT_MAX && end != name + len && !*end)
			return (int)fd;
	}
	if (!strcmp(name, "/dev/stdout"))
		return STDOUT_FILENO;
	return strcmp(name, "/dev/stderr") ? -1 : STDERR_FILENO;
}

bool hmem_report_is_stream(const char *pattern)
{
	struct stat status;

	return named_descriptor(pattern) >= 0 ||
	       (!stat(pattern, &status) && !S_ISREG(status.st_mode));
}

/*
 * To open /dev/stdout anew would overwrite a file that it leads to. To wait for the reader of a
 * pipe could stop the program for good.
 */
static FILE *open_stream(const char *name)
{
	const int named = named_descriptor(name);
	const int fd = named >= 0 ? fcntl(named, F_DUPFD_CLOEXEC, 0) :
				    open(name, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (fd >= 0 && !out)
		close(fd);
	return out;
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
	const bool is_stream = hmem_report_is_stream(pattern);
	char path[2 * PATH_MAX] = "";
	FILE *out = fmemopen(path, sizeof(path), "w");

	if (!out)
		return false;
	if (is_stream)
		fputs(pattern, out);
	else
		name_file(out, pattern, &who);
	fclose(out);
	out = is_stream ? open_stream(path) : fopen(path, "we");
	if (out)
		print_json(out, &who, domains, mpi);
	if (out && !fclose(out))
		return true;
	hmem_complain("cannot write statistics to %s: %s; here they are instead", path,
		      strerror(errno));
	return false;
}
