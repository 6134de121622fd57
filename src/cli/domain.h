/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing and opening a domain under the hook, as a program that knows nothing of GPUs would. */
#ifndef HMEM_CLI_DOMAIN_H
#define HMEM_CLI_DOMAIN_H

#include <rdma/fi_domain.h>
#include <rdma/fi_ext_hook_hmem.h>

#include "cli.h"

struct cli_domain {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_hook_hmem_ops *hook;
};

/* The two ways in which programs ask for a provider, which can give device memory other paths. */
enum cli_style {
	CLI_LIKE_MPI,	 /* It registers only the targets of RMA, unless the provider insists. */
	CLI_REGISTERING, /* It takes FI_MR_LOCAL, and registers every buffer. */
	CLI_STYLES
};

/* Lists the offers with tagged or untagged messages, or returns NULL. Either name may be NULL. */
struct fi_info *cli_list_offers(const char *provider, const char *domain, enum fi_ep_type type);

/*
 * Asks again for the provider and domain of `listed`, with as many of untagged messages, tagged
 * messages and RMA as it has. `provider` is as for the list. May return NULL.
 */
struct fi_info *cli_choose_offer(const char *provider, const struct fi_info *listed,
				 enum cli_style style);

/* Returns whether two offers are for the same provider and domain. */
bool cli_same_domain(const struct fi_info *a, const struct fi_info *b);

/* Says that the provider or domain of the options was not found, and what may be why. */
__attribute__((noreturn)) void cli_die_of_no_provider(const struct cli_options *options);

/* Returns 0 or -FI_E*. Exits if the domain opens without our hook. */
int cli_domain_open(struct fi_info *info, struct cli_domain *domain);
void cli_domain_close(struct cli_domain *domain);

/* Registers memory without saying what kind it is. Returns 0 or -FI_E*. */
int cli_domain_register(const struct cli_domain *domain, struct iovec range, uint64_t access,
			struct fid_mr **mr);

const char *cli_path_name(enum fi_hook_hmem_path path);
const char *cli_route_text(const struct cli_domain *domain, struct fi_hook_hmem_route route);

struct fi_hook_hmem_cooperation cli_domain_cooperation(const struct cli_domain *domain);
struct fi_hook_hmem_rules cli_domain_rules(const struct cli_domain *domain);
struct fi_hook_hmem_stats cli_domain_stats(const struct cli_domain *domain);

/* "ipc, cma", for a set of 1 << enum fi_hook_hmem_copier, in the order that they are tried. */
struct cli_engines_text {
	char text[64];
};

struct cli_engines_text cli_engines_text(unsigned copiers);

/* Exits if a libfabric call failed. */
void cli_must(long result, const char *call);

#endif
