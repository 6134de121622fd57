/* SPDX-License-Identifier: BSD-2-Clause */
#include "describe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "environment.h"
#include "hmem/util.h"
#include "json.h"
#include "pair.h"

/* One side's part in a path is a mask of these, with its engines and its reason above them. */
enum share {
	WENT_DIRECT = 1 << 0,
	WAS_STAGED = 1 << 1,
	SENT_BY_RENDEZVOUS = 1 << 2,
	WAS_SERVED = 1 << 3,
	ENGINES_SHIFT = 8,
	REASON_SHIFT = 16
};

static struct fi_hook_hmem_route vet_path(struct cli_link *link)
{
	const struct cli_domain *domain = &link->domain;
	struct fi_hook_hmem_route route;
	struct cli_buffer sample;

	cli_buffer_open(&sample, link, CLI_DEVICE, 1);
	cli_must(domain->hook->query_buffer(domain->hook, sample.data, 1, &route),
		 "asking for the buffer's path");
	cli_buffer_close(&sample);
	if (route.path == FI_HOOK_HMEM_REFUSED)
		cli_die(CLI_FAILED, "device memory needs staging, which MODE=direct forbids: %s",
			cli_route_text(domain, route));
	if (route.path == FI_HOOK_HMEM_HOST)
		cli_die(CLI_FAILED, "the hook takes this GPU's memory for host memory: %s",
			cli_route_text(domain, route));
	return route;
}

/* Each text is the leader's and then its partner's. */
struct setup {
	char domains[2][CLI_MAX_FRAME];
	char gpus[2][CLI_MAX_FRAME];
	struct fi_hook_hmem_route route;
	struct fi_hook_hmem_cooperation cooperation;
};

static void share_text(struct cli_link *link, const char *ours, char both[2][CLI_MAX_FRAME])
{
	snprintf(both[!link->leads], CLI_MAX_FRAME, "%s", ours);
	cli_make_printable(both[!link->leads]);
	cli_link_swap_text(link, ours, both[link->leads]);
}

static void print_pair(const char *label, const char *first, const char *second)
{
	printf("%-10s%s\n", label, first);
	if (strcmp(first, second) != 0)
		printf("%-10s%s\n", "  and", second);
}

static void print_setup(const struct cli_link *link, const struct setup *setup)
{
	printf("hook      " PACKAGE_NAME " %s on libfabric %u.%u\n", link->domain.hook->version,
	       FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	printf("provider  %s, domain %s", link->info->fabric_attr->prov_name, setup->domains[0]);
	if (strcmp(setup->domains[0], setup->domains[1]) != 0)
		printf(" and %s", setup->domains[1]);
	if (strcmp(cli_pair_host(true), cli_pair_host(false)) != 0)
		printf(", between %s and %s\n", cli_pair_host(true), cli_pair_host(false));
	else
		printf(", between two processes on %s\n", cli_pair_host(true));
	print_pair("GPU", setup->gpus[0], setup->gpus[1]);
	printf("path      %s: %s\n", cli_path_name(setup->route.path),
	       cli_route_text(&link->domain, setup->route));
	if (!setup->cooperation.obstacle)
		printf("peers     cooperate; engines in order: %s\n",
		       cli_engines_text(setup->cooperation.copiers).text);
	else if (cli_settings().peer)
		printf("peers     do not cooperate: %s\n", setup->cooperation.obstacle);
}

static void print_setup_as_json(const struct cli_link *link, const struct setup *setup)
{
	char *libfabric = cli_format("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));

	cli_json_object(NULL);
	cli_json_text("version", link->domain.hook->version);
	cli_json_text("libfabric", libfabric);
	cli_json_text("provider", link->info->fabric_attr->prov_name);
	cli_json_bool("peer", !setup->cooperation.obstacle);
	cli_json_bool("simulated", hmem_gpu_is_simulated(link->gpu));
	cli_json_array("sides");
	for (int side = 0; side < 2; side++) {
		cli_json_object(NULL);
		cli_json_text("host", cli_pair_host(side == 0));
		cli_json_text("domain", setup->domains[side]);
		cli_json_text("gpu", setup->gpus[side]);
		cli_json_end();
	}
	cli_json_end();
	cli_json_array("rows");
	free(libfabric);
}

void cli_describe_setup(struct cli_link *link)
{
	const char *domain = link->info->domain_attr->name;
	struct setup setup = { .route = vet_path(link),
			       .cooperation = cli_domain_cooperation(&link->domain) };
	char gpu[CLI_MAX_FRAME];

	if (link->options->peer && setup.cooperation.obstacle)
		cli_die(CLI_UNAVAILABLE, "--peer has no effect on %s: %s",
			link->info->fabric_attr->prov_name, setup.cooperation.obstacle);
	snprintf(gpu, sizeof(gpu), "%s device %d, %s (%.2000s)",
		 hmem_runtime_names[hmem_gpu_runtime(link->gpu)],
		 link->options->devices[!link->leads],
		 hmem_gpu_is_simulated(link->gpu) ? "simulated" : "real",
		 hmem_gpu_library(link->gpu));
	share_text(link, gpu, setup.gpus);
	share_text(link, domain ? domain : "", setup.domains);
	/* An IP provider that cannot use an interface falls back on loopback without a word. */
	if (!strcmp(setup.domains[0], "lo") != !strcmp(setup.domains[1], "lo"))
		cli_die(CLI_UNAVAILABLE,
			"one side has the domain %.60s, which cannot reach the other's %.60s; "
			"choose with --domain",
			setup.domains[0], setup.domains[1]);
	if (link->prints)
		(link->options->json ? print_setup_as_json : print_setup)(link, &setup);
}

static uint64_t find_share(const struct fi_hook_hmem_stats *before,
			   const struct fi_hook_hmem_stats *now, struct cli_role role)
{
	const bool served = now->accesses.operations > before->accesses.operations ||
			    now->served.operations > before->served.operations;
	uint64_t share = served ? WAS_SERVED : 0;
	uint64_t reason = FI_HOOK_HMEM_MAX_REASONS - 1;

	if (now->direct.operations > before->direct.operations || (role.exposes_device && !served))
		share |= WENT_DIRECT;
	if (now->staged.operations > before->staged.operations)
		share |= WAS_STAGED;
	if (now->rendezvous.operations > before->rendezvous.operations)
		share |= SENT_BY_RENDEZVOUS;
	for (int id = 0; id <= FI_HOOK_HMEM_PROVIDER; id++)
		if (now->pulled_bytes[id] > before->pulled_bytes[id])
			share |= 1U << (ENGINES_SHIFT + id);
	while (reason && now->fallbacks[reason] <= before->fallbacks[reason])
		reason--;
	return share | reason << REASON_SHIFT;
}

static const char *name_share(uint64_t share)
{
	static const char *const names[] = { "host", "direct", "staged", "direct and staged" };

	return names[share & (WENT_DIRECT | WAS_STAGED)];
}

struct cli_path cli_path_since(struct cli_link *link, const struct fi_hook_hmem_stats *before,
			       struct cli_role role)
{
	struct fi_hook_hmem_stats now;
	struct cli_path path;
	uint64_t ours;
	uint64_t theirs;
	uint64_t from;
	uint64_t to;
	uint64_t either;

	cli_link_agree(link, 0);
	now = cli_domain_stats(&link->domain);
	ours = find_share(before, &now, role);
	theirs = cli_link_swap(link, ours);
	from = role.sources ? ours : theirs;
	to = role.sources ? theirs : ours;
	either = from | to;
	path = (struct cli_path){ .reason = (from & WAS_STAGED ? from : to) >> REASON_SHIFT &
					    (FI_HOOK_HMEM_MAX_REASONS - 1),
				  .direct = either & WENT_DIRECT,
				  .by_peers = either & (SENT_BY_RENDEZVOUS | WAS_SERVED) };
	if (!link->domain.hook->reason_name(path.reason))
		path.reason = FI_HOOK_HMEM_NO_REASON;
	if (path.by_peers)
		snprintf(path.text, sizeof(path.text), "%s by %.40s",
			 either & WAS_SERVED ? "served" : "rendezvous",
			 cli_engines_text((unsigned)(either >> ENGINES_SHIFT)).text);
	else if (name_share(from) == name_share(either) || name_share(to) == name_share(either))
		snprintf(path.text, sizeof(path.text), "%s", name_share(either));
	else
		snprintf(path.text, sizeof(path.text), "%s to %s", name_share(from),
			 name_share(to));
	return path;
}
