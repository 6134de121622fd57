/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/report.h"

#include <stdlib.h>
#include <unistd.h>

#include "hmem/mpi_layer.h"
#include "hmem/report.h"

#pragma weak hmem_mpi_exchange_json

/* This guards the three variables below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hmem_domain) unreported;
static pid_t owner;	   /* A forked child must not report its parent's domains. */
static char *json_domains; /* The objects written so far, joined by commas. */

/* Prints the table with one write, so that the lines of many ranks do not interleave. */
static void print_table(const struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	char text[PIPE_BUF] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	if (!out)
		return;
	hmem_stats_print_table(out, hmem_report_label(domain->name).text, stats);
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

static void write_json(const struct hmem_domain *domain, const struct fi_hook_hmem_stats *stats)
{
	const char *path = domain->settings.report_path;
	const bool is_stream = hmem_report_is_stream(path);
	const bool appended = append_json(domain, stats);
	char *mpi = appended && !is_stream && hmem_mpi_exchange_json ?
			    hmem_mpi_exchange_json(json_domains) :
			    NULL;

	if (!appended || !hmem_report_write_json(path, json_domains, mpi))
		print_table(domain, stats);
	free(mpi);
	if (is_stream) {
		free(json_domains);
		json_domains = NULL;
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

bool hmem_report_has_domains(void)
{
	return owner == getpid();
}
