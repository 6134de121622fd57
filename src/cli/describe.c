/* SPDX-License-Identifier: BSD-2-Clause */
#include "describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "hmem/util.h"

static void describe_path(const struct cli_buffer *buffer)
{
	const struct cli_domain *domain = &buffer->link->domain;
	struct fi_hook_hmem_route route;

	cli_must(domain->hook->query_buffer(domain->hook, buffer->data, 1, &route),
		 "asking for the buffer's path");
	printf("path      %s: %s\n", cli_path_name(route.path), cli_route_text(domain, route));
	if (route.path == FI_HOOK_HMEM_REFUSED)
		cli_die(CLI_FAILED, "device memory needs staging here, which MODE=direct forbids");
	if (route.path == FI_HOOK_HMEM_HOST)
		cli_die(CLI_FAILED, "the hook takes this GPU's memory for host memory");
}

static void describe_cooperation(const struct cli_link *link)
{
	const struct fi_hook_hmem_cooperation cooperation = cli_domain_cooperation(&link->domain);

	if (cooperation.obstacle)
		cli_die(CLI_UNAVAILABLE, "--peer has no effect on %s: %s",
			link->info->fabric_attr->prov_name, cooperation.obstacle);
	printf("peers     cooperate; engines in order: %s\n",
	       cli_engines_text(cooperation.copiers).text);
}

static void describe_gpus(const struct cli_link *link)
{
	const int *devices = link->options->devices;

	printf("GPU       %s ", hmem_runtime_names[hmem_gpu_runtime(link->gpu)]);
	if (devices[0] == devices[1])
		printf("device %d", devices[0]);
	else
		printf("devices %d and %d", devices[0], devices[1]);
	printf(", %s (%s)\n", hmem_gpu_is_simulated(link->gpu) ? "simulated" : "real",
	       hmem_gpu_library(link->gpu));
}

void cli_describe_setup(const struct cli_buffer *buffer)
{
	struct cli_link *link = buffer->link;

	if (link->leads) {
		printf("hook      " PACKAGE_NAME " %s on libfabric %u.%u\n",
		       link->domain.hook->version, FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
		printf("provider  %s, domain %s, between two processes\n",
		       link->info->fabric_attr->prov_name, link->info->domain_attr->name);
		describe_gpus(link);
		describe_path(buffer);
		if (link->options->peer)
			describe_cooperation(link);
	}
	cli_link_agree(link, 0);
}

struct fi_hook_hmem_stats cli_read_stats(const struct cli_link *link)
{
	struct fi_hook_hmem_stats stats = { .size = sizeof(stats) };

	cli_must(link->domain.hook->get_stats(link->domain.hook, &stats), "reading the statistics");
	return stats;
}

static const char *path_between(const struct fi_hook_hmem_stats *before,
				const struct fi_hook_hmem_stats *now)
{
	const bool staged = now->staged.operations > before->staged.operations;

	if (now->rendezvous.operations > before->rendezvous.operations)
		return "rendezvous";
	if (now->accesses.operations > before->accesses.operations)
		return "served";
	if (now->direct.operations > before->direct.operations)
		return staged ? "both" : "direct";
	return staged ? "staged" : "none";
}

struct cli_path_text cli_path_since(const struct cli_link *link,
				    const struct fi_hook_hmem_stats *before)
{
	const struct fi_hook_hmem_stats now = cli_read_stats(link);
	struct cli_path_text path;
	unsigned used = 0;

	for (int id = 0; id <= FI_HOOK_HMEM_PROVIDER; id++)
		if (now.pulled_bytes[id] > before->pulled_bytes[id])
			used |= 1U << id;
	snprintf(path.text, sizeof(path.text), "%s%s%s", path_between(before, &now),
		 used ? " by " : "", cli_engines_text(used).text);
	return path;
}

void cli_describe_totals(const struct cli_link *link)
{
	const struct fi_hook_hmem_ops *hook = link->domain.hook;
	const struct fi_hook_hmem_stats stats = cli_read_stats(link);

	if (!link->leads)
		return;
	printf("\ntotals    %" PRIu64 " direct and %" PRIu64 " staged operations, %" PRIu64
	       " registrations, on one side\n",
	       stats.direct.operations, stats.staged.operations, stats.registrations);
	if (link->options->peer)
		printf("peers     %" PRIu64 " rendezvous sends, %" PRIu64 " accesses served\n",
		       stats.rendezvous.operations, stats.served.operations);
	for (int reason = 0; reason < FI_HOOK_HMEM_MAX_REASONS; reason++)
		if (stats.fallbacks[reason])
			printf("staged    %" PRIu64 " x %s: %s\n", stats.fallbacks[reason],
			       hook->reason_name(reason), hook->reason_text(reason));
}

size_t cli_next_size(const struct cli_options *options, size_t size)
{
	return size < options->max_size ? hmem_min(4 * size, options->max_size) : 0;
}
