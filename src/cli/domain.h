/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing and opening a domain under the hook, as a program that knows nothing of GPUs would. */
#ifndef HMEM_CLI_DOMAIN_H
#define HMEM_CLI_DOMAIN_H

#include <rdma/fi_domain.h>
#include <rdma/fi_ext_hook_hmem.h>

struct cli_domain {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_hook_hmem_ops *hook;
};

/* Either name may be NULL. Returns NULL if nothing is on offer. */
struct fi_info *cli_find_offers(const char *provider, const char *domain, enum fi_ep_type type);

/* RDM endpoints with tagged messages and RMA, on terms that allow cooperation if any do. */
struct fi_info *cli_find_peer_offers(const char *provider, const char *domain);

/* Returns 0 or -FI_E*. Exits if the domain opens without our hook. */
int cli_domain_open(struct fi_info *info, struct cli_domain *domain);
void cli_domain_close(struct cli_domain *domain);

const char *cli_path_name(enum fi_hook_hmem_path path);
const char *cli_route_text(const struct cli_domain *domain, struct fi_hook_hmem_route route);

struct fi_hook_hmem_cooperation cli_domain_cooperation(const struct cli_domain *domain);

/* "ipc, cma", for a set of 1 << enum fi_hook_hmem_copier, in the order that they are tried. */
struct cli_engines_text {
	char text[64];
};

struct cli_engines_text cli_engines_text(unsigned copiers);

/* Exits if a libfabric call failed. */
void cli_must(long result, const char *call);

#endif
