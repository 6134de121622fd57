/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Handles that reach a provider by other ways than its objects' calls: in hints, and through efa's
 * extension tables. This program runs under the preload library.
 */
#include "bed.h"

/* As efa's manual gives them. No packaged libfabric installs the header. */
#define EFA_DOMAIN_OPS "efa domain ops"
#define EFA_GDA_OPS "efa gda ops"

struct efa_domain_ops {
	int (*query_mr)(struct fid_mr *mr, void *attr);
};

struct efa_gda_ops {
	int (*query_addr)(struct fid_ep *ep, fi_addr_t addr, uint16_t *ahn, uint16_t *qpn,
			  uint32_t *qkey);
	int (*query_qp_wqs)(struct fid_ep *ep, void *send_attr, void *receive_attr);
	int (*query_cq)(struct fid_cq *cq, void *attr);
	void *cq_open_ext;
	uint64_t (*get_mr_lkey)(struct fid_mr *mr);
};

struct efa_address {
	uint8_t gid[16];
	uint16_t qpn;
	uint16_t pad;
	uint32_t qkey;
	uint64_t reserved;
};

/* Room for any release's attributes of an MR, a work queue or a CQ. */
struct efa_attr {
	uint64_t words[16];
};

/* Open MPI 5 does this for its second libfabric component, and uses the handles that come back. */
static void hints_may_hold_open_handles(struct rig *rig)
{
	const struct bed_request request = { .caps = FI_TAGGED, .mr_mode = BED_MR_BASIC };
	struct fi_info *hints;
	struct fi_info *answer;

	bed_open(rig, &request);
	hints = bed_hints(rig, &request);
	hints->fabric_attr->fabric = rig->a.fabric;
	hints->domain_attr->domain = rig->a.domain;
	OK(fi_getinfo(FI_VERSION(1, 18), NULL, NULL, 0, hints, &answer));
	assert_ptr_equal(hints->fabric_attr->fabric, rig->a.fabric);
	assert_ptr_equal(hints->domain_attr->domain, rig->a.domain);
	for (const struct fi_info *info = answer; info; info = info->next) {
		const struct fid_fabric *fabric = info->fabric_attr->fabric;
		const struct fid_domain *domain = info->domain_attr->domain;

		assert_true(!fabric || fabric == rig->a.fabric || fabric == rig->b.fabric);
		assert_true(!domain || domain == rig->a.domain || domain == rig->b.domain);
	}
	fi_freeinfo(answer);
	fi_freeinfo(hints);
	bed_transfer_sizes(rig, &rig->b);
}

static void open_efa_direct(struct rig *rig)
{
	bed_open(rig, &(struct bed_request){ .fabric = "efa-direct",
					     .api_version = FI_VERSION(2, 3),
					     .caps = FI_MSG,
					     .mr_mode = BED_MR_BASIC | FI_MR_LOCAL });
}

static void *open_table(struct fid_domain *domain, const char *name)
{
	void *table;

	OK(fi_open_ops(&domain->fid, name, 0, &table, NULL));
	return table;
}

/* What a query returned, and the object of libibverbs that efa asked about. */
struct outcome {
	int ret;
	const void *queried;
};

static struct outcome outcome_of(int ret)
{
	return (struct outcome){ ret, atomic_exchange(&bed_standin()->last_queried, NULL) };
}

static void expect_same(struct outcome hooked, struct outcome bare)
{
	assert_int_equal(hooked.ret, bare.ret);
	assert_ptr_equal(hooked.queried, bare.queried);
	rig_skip_if(bare.ret == -FI_ENOSYS, "this efa was built without the query");
	assert_non_null(bare.queried);
}

static void the_domain_table_takes_our_mr(struct rig *rig)
{
	const struct node *node = &rig->a;
	const struct efa_domain_ops *ops;
	struct efa_attr attr;
	struct outcome bare;
	struct fid_mr *mr;

	bed_open(rig, &(struct bed_request){ .api_version = FI_VERSION(1, 22),
					     .caps = FI_MSG,
					     .mr_mode = BED_MR_BASIC });
	mr = rig_register(rig, node, rig_host(rig, 4096), 4096, FI_SEND);
	ops = open_table(rig_inner(node, node->domain), EFA_DOMAIN_OPS);
	bare = outcome_of(ops->query_mr(rig_inner(node, mr), &attr));
	ops = open_table(node->domain, EFA_DOMAIN_OPS);
	expect_same(outcome_of(ops->query_mr(mr, &attr)), bare);
}

/* The stand-in gives a region the same key for local and for remote access. */
static void the_gda_table_gives_the_key_of_our_mr(struct rig *rig)
{
	const struct efa_gda_ops *ops;
	struct fid_mr *mr;

	open_efa_direct(rig);
	ops = open_table(rig->a.domain, EFA_GDA_OPS);
	mr = rig_register(rig, &rig->a, rig_host(rig, 4096), 4096, FI_SEND);
	assert_int_equal(ops->get_mr_lkey(mr), fi_mr_key(mr));
}

static void the_gda_table_finds_the_peer_of_our_endpoint(struct rig *rig)
{
	const struct efa_gda_ops *ops;
	struct efa_address found = { .qpn = 0 };
	struct efa_address peer;
	size_t len = sizeof(peer);
	uint16_t ahn;

	open_efa_direct(rig);
	ops = open_table(rig->a.domain, EFA_GDA_OPS);
	OK(fi_getname(&rig->b.ep->fid, &peer, &len));
	OK(ops->query_addr(rig->a.ep, rig->a.peer, &ahn, &found.qpn, &found.qkey));
	assert_int_equal(found.qpn, peer.qpn);
	assert_int_equal(found.qkey, peer.qkey);
}

static void the_gda_table_takes_our_queues(struct rig *rig)
{
	const struct node *node = &rig->a;
	const struct efa_gda_ops *inner;
	const struct efa_gda_ops *ops;
	struct efa_attr attrs[2];
	struct outcome bare;

	open_efa_direct(rig);
	inner = open_table(rig_inner(node, node->domain), EFA_GDA_OPS);
	ops = open_table(node->domain, EFA_GDA_OPS);
	bare = outcome_of(inner->query_cq(rig_inner(node, node->cq[TX]), attrs));
	expect_same(outcome_of(ops->query_cq(node->cq[TX], attrs)), bare);
	bare = outcome_of(inner->query_qp_wqs(rig_inner(node, node->ep), &attrs[TX], &attrs[RX]));
	expect_same(outcome_of(ops->query_qp_wqs(node->ep, &attrs[TX], &attrs[RX])), bare);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(hints_may_hold_open_handles, ON_EFA),
		RIG_TEST(hints_may_hold_open_handles, ON_SHM),
		RIG_TEST(the_domain_table_takes_our_mr, ON_EFA),
		RIG_TEST(the_gda_table_gives_the_key_of_our_mr, ON_EFA),
		RIG_TEST(the_gda_table_finds_the_peer_of_our_endpoint, ON_EFA),
		RIG_TEST(the_gda_table_takes_our_queues, ON_EFA),
	};

	return bed_main(tests, HMEM_COUNT(tests));
}
