/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hmem/log.h"

/* This guards the three variables below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hmem_domain) unreported;
static pid_t owner;	   /* A forked child must not report its parent's domains. */
static char *json_domains; /* The objects written so far, joined by commas. */

struct identity {
	char host[HOST_NAME_MAX + 1];
	long rank; /* This is negative if no launcher has set a rank. */
};

static struct identity identify(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
						 "SLURM_PROCID" };
	struct identity who = { .rank = -1 };

	gethostname(who.host, sizeof(who.host) - 1);
	for (size_t i = 0; who.rank < 0 && i < HMEM_COUNT(variables); i++) {
		const char *value = getenv(variables[i]);

		if (value && *value)
			who.rank = strtol(value, NULL, 10);
	}
	return who;
}

/* Prints the table with one write, so that the lines of many ranks do not interleave. */
static void print_table(const struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	const struct identity who = identify();
	char label[sizeof(who.host) + sizeof(domain->name) + 64];
	char text[PIPE_BUF] = "";
	char rank[32] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	if (!out)
		return;
	if (who.rank >= 0)
		snprintf(rank, sizeof(rank), " rank %ld", who.rank);
	snprintf(label, sizeof(label), "hmem-hook[%s:%d%s %s]", who.host, getpid(), rank,
		 domain->name);
	hmem_stats_print_table(out, label, stats);
	fclose(out);
	fputs(text, stderr);
}

static bool append_json(const struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		return false;
	if (json_domains)
		fprintf(out, "%s,\n", json_domains);
	fputs("  {\"name\": ", out);
	hmem_print_json_string(out, domain->name);
	fputs(", ", out);
	hmem_stats_print_json(out, stats);
	fputc('}', out);
	if (fclose(out)) {
		free(text);
		return false;
	}
	free(json_domains);
	json_domains = text;
	return true;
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

static void write_json(const struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	const struct identity who = identify();
	char path[PATH_MAX + sizeof(who.host) + 32];
	FILE *out;

	name_file(path, sizeof(path), domain->settings.report_path, &who);
	out = append_json(domain, stats) ? fopen(path, "we") : NULL;
	if (out) {
		fputs("{\"version\": \"" PACKAGE_VERSION "\", \"hostname\": ", out);
		hmem_print_json_string(out, who.host);
		fprintf(out, ", \"pid\": %d, \"rank\": ", getpid());
		if (who.rank < 0)
			fputs("null", out);
		else
			fprintf(out, "%ld", who.rank);
		fprintf(out, ", \"domains\": [\n%s\n]}\n", json_domains);
	}
	if (!out || fclose(out)) {
		hmem_complain("cannot write statistics to %s: %s; here they are instead", path,
			      strerror(errno));
		print_table(domain, stats);
	}
}

/* Reports a domain and takes it off the list. The caller holds the lock. */
static void report(struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	LIST_REMOVE(domain, report_link);
	domain->report_link.le_prev = NULL;
	if (domain->settings.report == HMEM_REPORT_JSON)
		write_json(domain, stats);
	else
		print_table(domain, stats);
}

/* A destructor runs after the application's exit handlers, which may still close domains. */
__attribute__((destructor)) static void report_at_exit(void)
{
	struct fi_hook_hmem_stats stats;

	if (owner != getpid())
		return;
	pthread_mutex_lock(&lock);
	while (!LIST_EMPTY(&unreported)) {
		hmem_domain_stats(LIST_FIRST(&unreported), &stats);
		report(LIST_FIRST(&unreported), &stats);
	}
	free(json_domains);
	json_domains = NULL;
	pthread_mutex_unlock(&lock);
}

static void forget_parents_domains(void)
{
	struct hmem_domain *domain;

	LIST_FOREACH(domain, &unreported, report_link)
		domain->report_link.le_prev = NULL;
	LIST_INIT(&unreported);
	free(json_domains);
	json_domains = NULL;
	owner = getpid();
}

void hmem_report_opened(struct hmem_domain *domain)
{
	if (domain->settings.report == HMEM_REPORT_NONE)
		return;
	pthread_mutex_lock(&lock);
	if (owner != getpid())
		forget_parents_domains();
	LIST_INSERT_HEAD(&unreported, domain, report_link);
	pthread_mutex_unlock(&lock);
}

void hmem_report_closed(struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	if (domain->settings.report == HMEM_REPORT_NONE)
		return;
	pthread_mutex_lock(&lock);
	if (owner != getpid())
		forget_parents_domains();
	if (domain->report_link.le_prev)
		report(domain, stats);
	pthread_mutex_unlock(&lock);
}
