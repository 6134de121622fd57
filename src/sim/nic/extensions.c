/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The tables that fi_open_ops() gives. Their functions take the NIC's own handles. cxi checks at
 * most a handle's class and then uses the memory behind it, so a wrapper counts as a violation.
 */
#include <stdio.h>
#include <string.h>

#include "op.h"

enum {
	CXI_DOMAIN_VERSIONS = 6,
	CXI_WRITEBACK_SIZE = 8
};

static int foreign_handle(const void *fid)
{
	return simnic_violation("an extension was given a handle that is not the NIC's", fid);
}

static int check_domain(struct fid *fid)
{
	if (fid->fclass != FI_CLASS_DOMAIN)
		return -FI_EINVAL;
	return simnic_as_domain(fid) ? 0 : foreign_handle(fid);
}

static int count_objects(struct fid *fid, size_t *count)
{
	const int ret = check_domain(fid);

	if (ret)
		return ret;
	simnic_lock();
	*count = simnic_as_domain(fid)->users;
	simnic_unlock();
	return 0;
}

/* Each of the NIC's counters holds its own number plus the count of the domain's objects. */
static int cxi_cntr_read(struct fid *fid, unsigned cntr, uint64_t *value, struct timespec *when)
{
	size_t count;
	const int ret = count_objects(fid, &count);

	if (ret)
		return ret;
	*value = cntr + count;
	if (when)
		clock_gettime(CLOCK_MONOTONIC, when);
	return 0;
}

static int cxi_topology(struct fid *fid, unsigned *group, unsigned *switch_id, unsigned *port)
{
	unsigned *const parts[] = { group, switch_id, port };
	const int ret = check_domain(fid);

	for (unsigned i = 0; !ret && i < HMEM_COUNT(parts); i++)
		if (parts[i])
			*parts[i] = simnic_as_domain(fid)->serial + i;
	return ret;
}

static int set_option(struct fid *fid, enum simnic_cxi_option option, bool enable)
{
	struct simnic_domain *domain = simnic_as_domain(fid);

	if (!domain)
		return check_domain(fid);
	if (option == SIMNIC_CXI_OPTIMIZED_MRS && !(domain->mr_mode & FI_MR_PROV_KEY))
		return -FI_EINVAL;
	simnic_lock();
	domain->cxi_options = enable ? domain->cxi_options | option : domain->cxi_options & ~option;
	simnic_state()->last_cxi_options = domain->cxi_options;
	simnic_unlock();
	return 0;
}

static int cxi_enable_hybrid_mr_desc(struct fid *fid, bool enable)
{
	return set_option(fid, SIMNIC_CXI_HYBRID_MR_DESC, enable);
}

static int cxi_enable_mr_match_events(struct fid *fid, bool enable)
{
	return set_option(fid, SIMNIC_CXI_MR_MATCH_EVENTS, enable);
}

static int cxi_enable_optimized_mrs(struct fid *fid, bool enable)
{
	return set_option(fid, SIMNIC_CXI_OPTIMIZED_MRS, enable);
}

static size_t list_unexpected(const struct simnic_ep *ep, struct fi_cq_tagged_entry *entries,
			      size_t room, fi_addr_t *sources)
{
	const struct simnic_packet *packet;
	size_t found = 0;

	for (size_t tagged = 0; tagged < HMEM_COUNT(ep->unexpected); tagged++) {
		TAILQ_FOREACH(packet, &ep->unexpected[tagged], link) {
			if (found < room)
				entries[found] =
					(struct fi_cq_tagged_entry){ .flags = tagged ? FI_TAGGED :
										       FI_MSG,
								     .len = packet->header.len,
								     .tag = packet->header.tag };
			if (found < room && sources)
				sources[found] = simnic_av_find(ep->av, &packet->header.from);
			found++;
		}
	}
	return found;
}

static size_t cxi_ep_get_unexp_msgs(struct fid_ep *fid, struct fi_cq_tagged_entry *entries,
				    size_t count, fi_addr_t *sources, size_t *total)
{
	const struct simnic_ep *ep = simnic_as_ep(&fid->fid);

	if (!ep)
		return (size_t)foreign_handle(fid);
	if (!total)
		return (size_t)-FI_EINVAL;
	simnic_lock();
	*total = list_unexpected(ep, entries, count, sources);
	simnic_unlock();
	return hmem_min(*total, count);
}

static int cxi_get_dwq_depth(struct fid *fid, size_t *depth)
{
	const int ret = check_domain(fid);

	if (!ret)
		*depth = simnic_switches()->queue_depth;
	return ret;
}

static bool is_cxi_domain_table(const char *name)
{
	char known[32];

	for (int version = 1; version <= CXI_DOMAIN_VERSIONS; version++) {
		snprintf(known, sizeof(known), "dom_ops_v%d", version);
		if (!strcmp(name, known))
			return true;
	}
	return false;
}

int simnic_domain_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	static struct simnic_domain_ops own = { count_objects };
	static struct simnic_cxi_domain_ops cxi = {
		.cntr_read = cxi_cntr_read,
		.topology = cxi_topology,
		.enable_hybrid_mr_desc = cxi_enable_hybrid_mr_desc,
		.ep_get_unexp_msgs = cxi_ep_get_unexp_msgs,
		.get_dwq_depth = cxi_get_dwq_depth,
		.enable_mr_match_events = cxi_enable_mr_match_events,
		.enable_optimized_mrs = cxi_enable_optimized_mrs,
	};

	if (!strcmp(name, SIMNIC_DOMAIN_OPS))
		*ops = &own;
	else if (!simnic_profile()->has_cxi_tables)
		return -FI_ENOSYS;
	else if (is_cxi_domain_table(name))
		*ops = &cxi;
	else
		return -FI_EINVAL;
	return 0;
}

static int cxi_set_wb_buffer(struct fid *fid, void *buf, size_t len)
{
	struct simnic_cntr *cntr = simnic_as_cntr(fid);

	if (!buf || len < CXI_WRITEBACK_SIZE)
		return -FI_EINVAL;
	if (!cntr)
		return foreign_handle(fid);
	/* The real NIC can write to device memory too. This one's counters are kept by the CPU. */
	simnic_lock();
	cntr->writeback = simnic_memory_is_device(buf) ? NULL : buf;
	simnic_unlock();
	return 0;
}

static int cxi_get_mmio_addr(struct fid *fid, void **addr, size_t *len)
{
	struct simnic_cntr *cntr = simnic_as_cntr(fid);

	if (!cntr)
		return foreign_handle(fid);
	*addr = &cntr->value;
	*len = sizeof(cntr->value);
	return 0;
}

int simnic_cntr_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			 void *context)
{
	static struct simnic_cxi_cntr_ops cxi = { cxi_set_wb_buffer, cxi_get_mmio_addr };

	if (!simnic_profile()->has_cxi_tables)
		return -FI_ENOSYS;
	if (strcmp(name, SIMNIC_CXI_COUNTER_OPS) != 0)
		return -FI_EINVAL;
	*ops = &cxi;
	return 0;
}
