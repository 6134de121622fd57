/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queries for the tests of the preload library: queries ACTION PROVIDER
 *
 *	hmem		asks for FI_HMEM with FI_MR_VIRT_ADDR alone, and describes the first offer
 *	hmem-allocated	the same, agreeing to FI_MR_ALLOCATED
 *	plain		asks twice without FI_HMEM, and prints the answer, errno and dlerror()
 *	reuse		opens a fabric and a domain, and expects to find them in later answers
 *	pass		gives the provider "picky" hints that hold handles of PROVIDER
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_endpoint.h>

#define EXPECT(condition) expect(condition, #condition)

static struct fi_info *hints;
static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;

static void expect(bool holds, const char *condition)
{
	if (holds)
		return;
	fprintf(stderr, "queries: not true: %s\n", condition);
	exit(1);
}

static int ask(void)
{
	fi_freeinfo(info);
	info = NULL;
	return fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info);
}

static void describe_hmem(int mr_mode)
{
	hints->caps = FI_TAGGED | FI_HMEM;
	hints->domain_attr->mr_mode |= mr_mode;
	EXPECT(!ask());
	printf("offer domain=%s inject=%zu allocated=%d mr_hmem=%d\n", info->domain_attr->name,
	       info->tx_attr->inject_size, !!(info->domain_attr->mr_mode & FI_MR_ALLOCATED),
	       !!(info->domain_attr->mr_mode & FI_MR_HMEM));
}

/* The first query loads the plugins, which leaves its own marks on errno and dlerror(). */
static void describe_plain(void)
{
	const char *pending;
	int ret;

	ask();
	EXPECT(!dlopen("/no/such/library.so", RTLD_NOW));
	errno = EDOM;
	ret = ask();
	printf("result=%d errno=%d\n", ret, errno);
	pending = dlerror();
	printf("dlerror=%s\n", pending ? pending : "none");
	for (const struct fi_info *offer = info; offer; offer = offer->next)
		fputs(fi_tostr(offer, FI_TYPE_INFO), stdout);
}

static void open_domain(void)
{
	EXPECT(!ask());
	EXPECT(!fi_fabric(info->fabric_attr, &fabric, NULL));
	EXPECT(!fi_domain(fabric, info, &domain, NULL));
}

static void close_domain(void)
{
	EXPECT(!fi_close(&domain->fid));
	EXPECT(!fi_close(&fabric->fid));
}

static void expect_open_handles(void)
{
	EXPECT(!ask());
	EXPECT(info->fabric_attr->fabric == fabric);
	EXPECT(!info->domain_attr->domain || info->domain_attr->domain == domain);
	printf("named domain=%d\n", !!info->domain_attr->domain);
}

static void reuse(void)
{
	struct fid_fabric *second;

	open_domain();
	expect_open_handles();
	hints->fabric_attr->fabric = fabric;
	hints->domain_attr->domain = domain;
	expect_open_handles();
	EXPECT(hints->fabric_attr->fabric == fabric && hints->domain_attr->domain == domain);

	/* Opening from such an answer, and a close that is refused, leave the first one known. */
	EXPECT(!fi_fabric(info->fabric_attr, &second, NULL));
	EXPECT(!fi_close(&second->fid));
	EXPECT(fi_close(&fabric->fid) == -FI_EBUSY);
	expect_open_handles();
	close_domain();
	hints->fabric_attr->fabric = NULL;
	hints->domain_attr->domain = NULL;
	EXPECT(!ask());
	EXPECT(!info->fabric_attr->fabric && !info->domain_attr->domain);
}

static void pass(void)
{
	struct fid_pep *pep;

	hints->ep_attr->type = FI_EP_MSG;
	open_domain();
	EXPECT(!fi_passive_ep(fabric, info, &pep, NULL));
	free(hints->fabric_attr->prov_name);
	hints->fabric_attr->prov_name = strdup("picky");
	hints->fabric_attr->fabric = fabric;
	hints->domain_attr->domain = domain;
	hints->handle = &pep->fid;
	EXPECT(!ask() && info->handle == &pep->fid);
	hints->caps |= FI_HMEM;
	EXPECT(!ask() && info->handle == &pep->fid);
	EXPECT(hints->handle == &pep->fid);
	EXPECT(!fi_close(&pep->fid));
	close_domain();
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	hints = fi_allocinfo();
	EXPECT(hints);
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(argv[2]);
	if (!strncmp(argv[1], "hmem", 4))
		describe_hmem(strcmp(argv[1], "hmem") ? FI_MR_ALLOCATED : 0);
	else if (!strcmp(argv[1], "plain"))
		describe_plain();
	else if (!strcmp(argv[1], "reuse"))
		reuse();
	else
		pass();
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return 0;
}
