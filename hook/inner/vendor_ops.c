/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The layouts are those of fi_cxi_ext.h, fi_ext_efa.h and fi_ext_usnic.h. Each release only adds to
 * their ends. Structures that the hook passes on unread are left incomplete.
 */
#include "inner/vendor_ops.h"

#include <fnmatch.h>

#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/log.h"
#include "inner/wrapper.h"

struct fi_efa_comp_cntr_init_attr;
struct fi_efa_cq_attr;
struct fi_efa_cq_init_attr;
struct fi_efa_mr_attr;
struct fi_efa_wq_attr;
struct fi_usnic_info;

struct cxi_domain_ops {
	int (*cntr_read)(struct fid *fid, unsigned cntr, uint64_t *value, struct timespec *time);
	int (*topology)(struct fid *fid, unsigned *group, unsigned *switch_id, unsigned *port);
	int (*enable_hybrid_mr_desc)(struct fid *fid, bool enable);
	size_t (*ep_get_unexp_msgs)(struct fid_ep *ep, struct fi_cq_tagged_entry *entries,
				    size_t count, fi_addr_t *sources, size_t *total);
	int (*get_dwq_depth)(struct fid *fid, size_t *depth);
	int (*enable_mr_match_events)(struct fid *fid, bool enable);
	int (*enable_optimized_mrs)(struct fid *fid, bool enable);
};

struct cxi_counter_ops {
	int (*set_wb_buffer)(struct fid *fid, void *buf, size_t len);
	int (*get_mmio_addr)(struct fid *fid, void **addr, size_t *len);
};

struct efa_gda_ops {
	int (*query_addr)(struct fid_ep *ep, fi_addr_t addr, uint16_t *ahn, uint16_t *qpn,
			  uint32_t *qkey);
	int (*query_qp_wqs)(struct fid_ep *ep, struct fi_efa_wq_attr *sq,
			    struct fi_efa_wq_attr *rq);
	int (*query_cq)(struct fid_cq *cq, struct fi_efa_cq_attr *attr);
	int (*cq_open_ext)(struct fid_domain *domain, struct fi_cq_attr *attr,
			   struct fi_efa_cq_init_attr *efa_attr, struct fid_cq **cq, void *context);
	uint64_t (*get_mr_lkey)(struct fid_mr *mr);
	int (*cntr_open_ext)(struct fid_domain *domain, struct fi_cntr_attr *attr,
			     struct fid_cntr **cntr, void *context,
			     struct fi_efa_comp_cntr_init_attr *efa_attr);
};

struct efa_domain_ops {
	int (*query_mr)(struct fid_mr *mr, struct fi_efa_mr_attr *attr);
	struct efa_gda_ops gda; /* Only release 2.2 has these here, and it has no separate table. */
};

struct usnic_fabric_ops {
	size_t size;
	int (*getinfo)(uint32_t version, struct fid_fabric *fabric, struct fi_usnic_info *info);
};

/* The providers' tables are static, so one pointer to each serves all their objects. */
static const struct cxi_domain_ops *_Atomic cxi_domain;
static const struct cxi_counter_ops *_Atomic cxi_counter;
static const struct efa_domain_ops *_Atomic efa_domain;
static const struct efa_gda_ops *_Atomic efa_gda;
static const struct usnic_fabric_ops *_Atomic usnic_fabric;

static atomic_bool application_can_unwrap;

#define UNWRAP(handle) ((__typeof__(handle))hmem_unwrap((struct fid *)(handle)))

static int cxi_cntr_read(struct fid *fid, unsigned cntr, uint64_t *value, struct timespec *time)
{
	return cxi_domain->cntr_read(UNWRAP(fid), cntr, value, time);
}

static int cxi_topology(struct fid *fid, unsigned *group, unsigned *switch_id, unsigned *port)
{
	return cxi_domain->topology(UNWRAP(fid), group, switch_id, port);
}

static int cxi_enable_hybrid_mr_desc(struct fid *fid, bool enable)
{
	return cxi_domain->enable_hybrid_mr_desc(UNWRAP(fid), enable);
}

static size_t cxi_ep_get_unexp_msgs(struct fid_ep *ep, struct fi_cq_tagged_entry *entries,
				    size_t count, fi_addr_t *sources, size_t *total)
{
	return cxi_domain->ep_get_unexp_msgs(UNWRAP(ep), entries, count, sources, total);
}

static int cxi_get_dwq_depth(struct fid *fid, size_t *depth)
{
	return cxi_domain->get_dwq_depth(UNWRAP(fid), depth);
}

static int cxi_enable_mr_match_events(struct fid *fid, bool enable)
{
	return cxi_domain->enable_mr_match_events(UNWRAP(fid), enable);
}

static int cxi_enable_optimized_mrs(struct fid *fid, bool enable)
{
	return cxi_domain->enable_optimized_mrs(UNWRAP(fid), enable);
}

static void *wrap_cxi_domain(void *table)
{
	static HMEM_PADDED(struct cxi_domain_ops) wrapper = {
		{ cxi_cntr_read, cxi_topology, cxi_enable_hybrid_mr_desc, cxi_ep_get_unexp_msgs,
		  cxi_get_dwq_depth, cxi_enable_mr_match_events, cxi_enable_optimized_mrs },
		HMEM_PADDING,
	};

	cxi_domain = table;
	return &wrapper;
}

static int cxi_set_wb_buffer(struct fid *fid, void *buf, size_t len)
{
	return cxi_counter->set_wb_buffer(UNWRAP(fid), buf, len);
}

static int cxi_get_mmio_addr(struct fid *fid, void **addr, size_t *len)
{
	return cxi_counter->get_mmio_addr(UNWRAP(fid), addr, len);
}

static void *wrap_cxi_counter(void *table)
{
	static HMEM_PADDED(struct cxi_counter_ops) wrapper = {
		{ cxi_set_wb_buffer, cxi_get_mmio_addr },
		HMEM_PADDING,
	};

	cxi_counter = table;
	return &wrapper;
}

static const struct efa_gda_ops *gda_table(void)
{
	return efa_gda ? efa_gda : &efa_domain->gda;
}

static int efa_query_addr(struct fid_ep *ep, fi_addr_t addr, uint16_t *ahn, uint16_t *qpn,
			  uint32_t *qkey)
{
	return gda_table()->query_addr(UNWRAP(ep), addr, ahn, qpn, qkey);
}

static int efa_query_qp_wqs(struct fid_ep *ep, struct fi_efa_wq_attr *sq, struct fi_efa_wq_attr *rq)
{
	return gda_table()->query_qp_wqs(UNWRAP(ep), sq, rq);
}

static int efa_query_cq(struct fid_cq *cq, struct fi_efa_cq_attr *attr)
{
	return gda_table()->query_cq(UNWRAP(cq), attr);
}

/* The GPU polls such a CQ, so it stays the provider's own, as a peer CQ does. */
static int efa_cq_open_ext(struct fid_domain *domain, struct fi_cq_attr *attr,
			   struct fi_efa_cq_init_attr *efa_attr, struct fid_cq **cq, void *context)
{
	return gda_table()->cq_open_ext(UNWRAP(domain), attr, efa_attr, cq, context);
}

static uint64_t efa_get_mr_lkey(struct fid_mr *mr)
{
	return gda_table()->get_mr_lkey(UNWRAP(mr));
}

static int efa_cntr_open_ext(struct fid_domain *domain, struct fi_cntr_attr *attr,
			     struct fid_cntr **cntr, void *context,
			     struct fi_efa_comp_cntr_init_attr *efa_attr)
{
	return gda_table()->cntr_open_ext(UNWRAP(domain), attr, cntr, context, efa_attr);
}

static int efa_query_mr(struct fid_mr *mr, struct fi_efa_mr_attr *attr)
{
	return efa_domain->query_mr(UNWRAP(mr), attr);
}

static HMEM_PADDED(struct efa_domain_ops) efa_wrapper = {
	{ efa_query_mr,
	  { efa_query_addr, efa_query_qp_wqs, efa_query_cq, efa_cq_open_ext, efa_get_mr_lkey,
	    efa_cntr_open_ext } },
	HMEM_PADDING,
};

static void *wrap_efa_domain(void *table)
{
	efa_domain = table;
	return &efa_wrapper.ops;
}

static void *wrap_efa_gda(void *table)
{
	efa_gda = table;
	return &efa_wrapper.ops.gda;
}

static int usnic_getinfo(uint32_t version, struct fid_fabric *fabric, struct fi_usnic_info *info)
{
	return usnic_fabric->getinfo(version, UNWRAP(fabric), info);
}

static void *wrap_usnic_fabric(void *table)
{
	static struct usnic_fabric_ops wrapper = { sizeof(wrapper), usnic_getinfo };

	usnic_fabric = table;
	return &wrapper;
}

static const struct {
	const char *name;	    /* A pattern for fnmatch(). */
	void *(*wrap)(void *table); /* This is NULL if no function in the table takes a handle. */
} known_tables[] = {
	{ "dom_ops_v[1-6]", wrap_cxi_domain }, { "cxi_counter_ops", wrap_cxi_counter },
	{ "efa domain ops", wrap_efa_domain }, { "efa gda ops", wrap_efa_gda },
	{ "efa feature ops", NULL },	       { "fabric_ops 1", wrap_usnic_fabric },
};

void hmem_vendor_ops_allow_unknown(void)
{
	application_can_unwrap = true;
}

static int vet_unknown_table(const char *name)
{
	static atomic_bool warned;

	if (!application_can_unwrap)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot wrap the extension table \"%.80s\"; open " FI_HOOK_HMEM_OPS
			" first, and give the table only handles from its unwrap()",
			name);
	if (!atomic_exchange(&warned, true))
		hmem_complain(
			"the extension table \"%.80s\" is the provider's own; any handle that "
			"it is given must come from unwrap(), or memory will be corrupted",
			name);
	return 0;
}

int hmem_vendor_ops_open(struct fid *inner, const char *name, uint64_t flags, void **ops,
			 void *context)
{
	void *table = NULL;
	size_t i = 0;
	int ret = fi_open_ops(inner, name, flags, &table, context);

	if (ret)
		return ret;
	while (i < HMEM_COUNT(known_tables) && fnmatch(known_tables[i].name, name, 0))
		i++;
	if (i == HMEM_COUNT(known_tables))
		ret = vet_unknown_table(name);
	else if (known_tables[i].wrap)
		table = known_tables[i].wrap(table);
	if (!ret)
		*ops = table;
	return ret;
}
