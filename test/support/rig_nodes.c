/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, driving and closing the two nodes. */
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hmem/compat.h"
#include "rig_internal.h"

enum {
	LONGEST_NAME = 256,
	QUIET_MS = 20
};

static struct rig_options with_defaults(const struct rig *rig, const struct rig_options *given)
{
	struct rig_options options = given ? *given : (struct rig_options){ 0 };
	const struct rig_description *target = rig->description;

	if (!options.type)
		options.type = target->type ? target->type : FI_EP_RDM;
	if (!options.format)
		options.format = target->format ? target->format : FI_CQ_FORMAT_TAGGED;
	if (!options.threading)
		options.threading = FI_THREAD_SAFE;
	if (!options.api_version)
		options.api_version = hmem_min(target->api_version, fi_version());
	if (!options.api_version)
		options.api_version = FI_VERSION(1, 15);
	return options;
}

static const char *provider_for(const struct rig *rig, const struct rig_options *options)
{
	return rig->target == ON_TCP && options->type == FI_EP_MSG ? "tcp" : rig->provider;
}

static struct fi_info *make_hints(const struct rig *rig, const struct rig_options *options)
{
	struct fi_info *hints = fi_allocinfo();

	assert_non_null(hints);
	hints->caps = FI_MSG | options->caps;
	hints->mode = rig->description->mode | (rig->target & ON_NIC ? nic->switches.mode : 0);
	hints->ep_attr->type = options->type;
	hints->domain_attr->threading = options->threading;
	if (options->manual_progress)
		hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->mr_mode = rig->description->mr_mode |
				      (options->caps & FI_HMEM ? FI_MR_HMEM : 0) |
				      (rig->target & ON_NIC ? nic->switches.mr_mode : 0);
	hints->tx_attr->op_flags = options->op_flags[TX];
	hints->rx_attr->op_flags = options->op_flags[RX];
	if (options->type != FI_EP_DGRAM)
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->fabric_attr->prov_name =
		strdup(rig->description->asked_as ? rig->description->asked_as :
						    provider_for(rig, options));
	return hints;
}

static int query(const struct rig *rig, const struct rig_options *given, struct fi_info **info)
{
	const struct rig_options options = with_defaults(rig, given);
	struct fi_info *hints = make_hints(rig, &options);
	const char *source = rig_source(rig);
	int ret =
		fi_getinfo(options.api_version, source, NULL, source ? FI_SOURCE : 0, hints, info);

	/* Asked for "tcp", libfabric would rather layer rxm over it than give nothing. */
	if (!ret && strcmp((*info)->fabric_attr->prov_name, provider_for(rig, &options)) != 0) {
		fi_freeinfo(*info);
		ret = -FI_ENODATA;
	}
	fi_freeinfo(hints);
	return ret;
}

/* A bed that has lost its provider would otherwise pass, by skipping everything. */
static void require_provider(const struct rig *rig)
{
	struct fi_info *info = NULL;
	const int ret = query(rig, NULL, &info);

	if (ret)
		fail_msg("no provider %s: %s", rig->provider, fi_strerror(-ret));
	fi_freeinfo(info);
}

struct fi_info *rig_info(const struct rig *rig, const struct rig_options *options)
{
	struct fi_info *info = NULL;
	int ret;

	rig_skip_if(options->api_version > fi_version(), "libfabric is older than the test's API");
	ret = query(rig, options, &info);
	if (ret == -FI_ENODATA && rig->target & ON_BEDS)
		require_provider(rig);
	rig_skip_if(ret == -FI_ENODATA && !(rig->target & ON_NIC),
		    "the provider does not offer what the test asks for");
	OK(ret);
	return info;
}

void *rig_inner(const struct node *node, void *handle)
{
	return handle && node->hook ? node->hook->unwrap(handle) : handle;
}

void rig_skip_as_unsupported(int ret, int inner_ret)
{
	if (ret != inner_ret)
		fail_msg("an open call gave %d under the hook, and %d without it", ret, inner_ret);
	rig_skip_if(ret == -FI_ENOSYS, "the provider lacks an object that the test opens");
	fail_msg("an open call failed, also without the hook: %s", fi_strerror(-ret));
}

/* The hook's own way to the provider's fabric gives a peer with no hook in the same process. */
static void unhook(struct node *node)
{
	struct fid *inner = node->hook->unwrap(&node->fabric->fid);

	OK(fi_close(&node->domain->fid));
	node->hook = NULL;
	node->domain = NULL;
	node->fabric = (struct fid_fabric *)inner;
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
}

static void open_wait_set(struct node *node)
{
	struct fi_wait_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	const int ret = fi_wait_open(node->fabric, &attr, &node->wait_set);
	struct fid_wait *inner;

	if (ret)
		rig_skip_as_unsupported(ret,
					fi_wait_open(rig_inner(node, node->fabric), &attr, &inner));
}

static void open_cq(const struct rig_options *options, struct node *node, enum side side)
{
	const struct fi_cq_attr wanted = { .format = options->format,
					   .size = options->cq_size,
					   .wait_obj = options->wait_obj,
					   .wait_set = node->wait_set };
	struct fi_cq_attr attr = wanted;
	const int ret = fi_cq_open(node->domain, &attr, &node->cq[side], &node->cq[side]);
	struct fid_cq *inner;

	if (!ret)
		return;
	attr = wanted;
	attr.wait_set = rig_inner(node, node->wait_set);
	rig_skip_as_unsupported(ret,
				fi_cq_open(rig_inner(node, node->domain), &attr, &inner, NULL));
}

static void open_counter(struct node *node, enum side side)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	const int ret = fi_cntr_open(node->domain, &attr, &node->cntr[side], &node->cntr[side]);
	struct fid_cntr *inner;

	if (ret)
		rig_skip_as_unsupported(
			ret, fi_cntr_open(rig_inner(node, node->domain), &attr, &inner, NULL));
}

static void open_queues(const struct rig_options *options, struct node *node)
{
	if (options->wait_obj == FI_WAIT_SET)
		open_wait_set(node);
	for (enum side side = TX; side <= RX; side++) {
		if (!options->no_cq)
			open_cq(options, node, side);
		if (options->counters)
			open_counter(node, side);
	}
}

static void open_node(struct rig *rig, struct node *node, bool unhooked)
{
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av = { .type = FI_AV_TABLE, .count = 16 };

	node->info = rig_info(rig, &rig->options);
	OK(fi_fabric(node->info->fabric_attr, &node->wrapped_fabric, NULL));
	node->fabric = node->wrapped_fabric;
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	OK(fi_open_ops(&node->domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&node->hook, NULL));
	if (unhooked)
		unhook(node);
	if (rig->options.type == FI_EP_MSG || rig->options.caps & FI_COLLECTIVE)
		OK(fi_eq_open(node->fabric, &eq, &node->eq, NULL));
	if (rig->options.type != FI_EP_MSG)
		OK(fi_av_open(node->domain, &av, &node->av, NULL));
	open_queues(&rig->options, node);
}

void rig_bind(const struct rig *rig, const struct node *node, struct fid_ep *ep)
{
	const uint64_t selective = rig->options.selective ? FI_SELECTIVE_COMPLETION : 0;
	const uint64_t rma = rig->options.caps & (FI_RMA | FI_ATOMIC) ? FI_READ | FI_WRITE : 0;

	if (node->av)
		OK(fi_ep_bind(ep, &node->av->fid, 0));
	if (node->eq)
		OK(fi_ep_bind(ep, &node->eq->fid, 0));
	if (node->cq[TX]) {
		OK(fi_ep_bind(ep, &node->cq[TX]->fid, FI_TRANSMIT | selective));
		OK(fi_ep_bind(ep, &node->cq[RX]->fid, FI_RECV | selective));
	}
	if (node->cntr[TX]) {
		OK(fi_ep_bind(ep, &node->cntr[TX]->fid, FI_SEND | rma));
		OK(fi_ep_bind(ep, &node->cntr[RX]->fid, FI_RECV));
	}
	OK(fi_enable(ep));
}

fi_addr_t rig_address(const struct node *node, struct fid_ep *ep)
{
	char name[LONGEST_NAME] = "";
	size_t len = sizeof(name);
	fi_addr_t addr;

	OK(fi_getname(&ep->fid, name, &len));
	assert_int_equal(fi_av_insert(node->av, name, 1, &addr, 0, NULL), 1);
	return addr;
}

/* Connections progress only while both EQs are read. */
static struct fi_eq_cm_entry await_event(const struct node *node, const struct node *other,
					 uint32_t expected, const struct fid *subject)
{
	const int64_t deadline = hmem_deadline(RIG_PATIENCE_MS);
	struct fi_eq_cm_entry entry;
	uint32_t event;
	ssize_t ret;

	do {
		fi_eq_read(other->eq, &event, &entry, sizeof(entry), FI_PEEK);
		ret = fi_eq_sread(node->eq, &event, &entry, sizeof(entry), 1, 0);
	} while ((ret == -FI_EAGAIN || ret == -FI_ETIMEDOUT) && hmem_time_left(deadline, 1));
	assert_int_equal(ret, sizeof(entry));
	assert_int_equal(event, expected);
	assert_ptr_equal(entry.fid, subject);
	return entry;
}

const void *rig_listen(struct rig *rig)
{
	struct fi_info *client = rig->a.info;
	size_t len = LONGEST_NAME;
	char *name = malloc(len);

	assert_non_null(name);
	free(client->dest_addr);
	client->dest_addr = name;
	OK(fi_passive_ep(rig->b.fabric, rig->b.info, &rig->b.pep, NULL));
	OK(fi_pep_bind(rig->b.pep, &rig->b.eq->fid, 0));
	OK(fi_listen(rig->b.pep));
	OK(fi_getname(&rig->b.pep->fid, name, &len));
	client->dest_addrlen = len;
	return name;
}

static void connect_nodes(struct rig *rig)
{
	const void *name = rig_listen(rig);
	struct fi_eq_cm_entry request;

	OK(fi_endpoint(rig->a.domain, rig->a.info, &rig->a.ep, NULL));
	rig_bind(rig, &rig->a, rig->a.ep);
	OK(fi_connect(rig->a.ep, name, NULL, 0));

	request = await_event(&rig->b, &rig->a, FI_CONNREQ, &rig->b.pep->fid);
	OK(fi_endpoint(rig->b.domain, request.info, &rig->b.ep, NULL));
	fi_freeinfo(request.info);
	rig_bind(rig, &rig->b, rig->b.ep);
	OK(fi_accept(rig->b.ep, NULL, 0));
	await_event(&rig->b, &rig->a, FI_CONNECTED, &rig->b.ep->fid);
	await_event(&rig->a, &rig->b, FI_CONNECTED, &rig->a.ep->fid);
}

void rig_remove_shm_regions(pid_t owner)
{
	char pattern[64];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/dev/shm/%d:%d:*", (int)owner, (int)getuid());
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		unlink(found.gl_pathv[i]);
	globfree(&found);
}

/* What has our id before we have opened anything was left by a process that is gone. */
static void remove_inherited_regions(void)
{
	static _Atomic pid_t cleaned_for;

	if (atomic_exchange(&cleaned_for, getpid()) != getpid())
		rig_remove_shm_regions(getpid());
}

void rig_open(struct rig *rig, const struct rig_options *options)
{
	remove_inherited_regions();
	rig->options = with_defaults(rig, options);
	/* With no hook, 2.6's shm crashes on long messages both ways within one process. */
	if (rig->target == ON_SHM && rig->peers == OVER_THE_WIRE && !rig->options.remote_peer &&
	    fi_version() >= FI_VERSION(2, 6))
		skip();
	open_node(rig, &rig->a, rig->options.unhooked[0]);
	open_node(rig, &rig->b, rig->options.unhooked[1]);
	if (rig->options.no_endpoints)
		return;
	if (rig->options.type == FI_EP_MSG) {
		connect_nodes(rig);
		return;
	}
	for (struct node *node = &rig->a; node <= &rig->b; node++) {
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
		rig_bind(rig, node, node->ep);
	}
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	rig->b.peer = rig_address(&rig->b, rig->a.ep);
}

static void close_fid(void *handle)
{
	if (handle)
		OK(fi_close(handle));
}

static void close_node(struct node *node)
{
	const struct node open = *node;

	*node = (struct node){ 0 };
	close_fid(open.pep);
	for (enum side side = TX; side <= RX; side++) {
		close_fid(open.cntr[side]);
		close_fid(open.cq[side]);
	}
	close_fid(open.av);
	close_fid(open.wait_set);
	if (open.hook && open.domain)
		assert_int_equal(rig_stats(&open).in_flight, 0);
	close_fid(open.domain);
	close_fid(open.eq);
	close_fid(open.wrapped_fabric);
	fi_freeinfo(open.info);
}

/* With no hook too, rxm crashes in fi_close() on a completion of verbs that it has yet to read. */
static void let_transfers_finish(const struct rig *rig)
{
	int64_t deadline = hmem_deadline(QUIET_MS);

	if (rig->a.ep || rig->b.ep)
		while (rig_retry(rig, &deadline))
			continue;
	rig_progress(rig);
}

void rig_close(struct rig *rig)
{
	const bool mrs_first = rig->target & ON_NIC && !nic->switches.mr_outlives_ep;

	if (rig->target & ON_VERBS_RDM)
		let_transfers_finish(rig);
	if (mrs_first)
		rig_close_registrations(rig);
	for (struct node *node = &rig->a; node <= &rig->b; node++) {
		struct fid_ep *ep = node->ep;

		node->ep = NULL;
		close_fid(ep);
	}
	rig_close_registrations(rig);
	close_node(&rig->a);
	close_node(&rig->b);
}

static void drive(const struct node *node)
{
	struct fi_cq_tagged_entry unused;

	for (enum side side = TX; side <= RX; side++) {
		if (node->cq[side])
			fi_cq_read(node->cq[side], &unused, 0);
		else if (node->cntr[side])
			fi_cntr_read(node->cntr[side]);
	}
}

void rig_progress(const struct rig *rig)
{
	drive(&rig->a);
	drive(&rig->b);
	if (!(rig->target & ON_NIC))
		sched_yield();
}

bool rig_retry(const struct rig *rig, int64_t *deadline)
{
	if (!*deadline)
		*deadline = hmem_deadline(RIG_PATIENCE_MS);
	rig_progress(rig);
	return hmem_time_left(*deadline, 1);
}

bool rig_poll(struct fid_cq *cq, struct fi_cq_err_entry *entry)
{
	union hmem_cq_err_entry found = { .tail.src_addr = 0 };
	const ssize_t ret = fi_cq_read(cq, &found.entry, 1);

	if (ret == -FI_EAGAIN)
		return false;
	if (ret == -FI_EAVAIL) {
		assert_int_equal(fi_cq_readerr(cq, &found.entry, 0), 1);
		found.entry.err = abs(found.entry.err);
	} else {
		assert_int_equal(ret, 1);
	}
	*entry = found.entry;
	return true;
}

struct fi_cq_err_entry rig_wait(const struct rig *rig, struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = { 0 };
	int64_t deadline = 0;

	while (!rig_poll(cq, &entry))
		assert_true(rig_retry(rig, &deadline));
	return entry;
}

struct fi_cq_err_entry rig_done(const struct rig *rig, struct fid_cq *cq, const void *context)
{
	const struct fi_cq_err_entry entry = rig_wait(rig, cq);

	assert_int_equal(entry.err, 0);
	assert_ptr_equal(entry.op_context, context);
	return entry;
}

void rig_expect_quiet(const struct rig *rig, struct fid_cq *cq)
{
	int64_t deadline = hmem_deadline(rig->target & ON_NIC ? 1 : QUIET_MS);
	struct fi_cq_err_entry entry;

	while (rig_retry(rig, &deadline))
		assert_false(rig_poll(cq, &entry));
	assert_false(rig_poll(cq, &entry));
}

void rig_wait_count(const struct rig *rig, struct fid_cntr *cntr, uint64_t value)
{
	const int64_t deadline = hmem_deadline(RIG_PATIENCE_MS);
	const bool on_a = cntr == rig->a.cntr[TX] || cntr == rig->a.cntr[RX];

	while (fi_cntr_read(cntr) < value) {
		assert_true(hmem_time_left(deadline, 1));
		drive(on_a ? &rig->b : &rig->a);
		sched_yield();
	}
}

void *rig_await_cq_data(struct rig *rig)
{
	const size_t len = sizeof(struct fi_context2);
	char *buf;

	if (!((rig->b.info->mode | rig->b.info->rx_attr->mode) & FI_RX_CQ_DATA))
		return NULL;
	buf = rig_host(rig, len);
	POST(rig, fi_recv(rig->b.ep, buf, len, rig_desc(rig, &rig->b, buf), FI_ADDR_UNSPEC, buf));
	return buf;
}

size_t rig_longest(const struct rig *rig, size_t len)
{
	return hmem_min(len, rig->a.info->ep_attr->max_msg_size);
}

void rig_transfer(struct rig *rig, void *from, void *to, size_t len)
{
	static _Atomic unsigned seeds = 1000;
	const unsigned seed = seeds++;
	struct fi_context2 contexts[2];

	rig_fill(from, len, seed);
	POST(rig, fi_recv(rig->b.ep, to, len, rig_desc(rig, &rig->b, to), FI_ADDR_UNSPEC,
			  &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, len, rig_desc(rig, &rig->a, from), rig->a.peer,
			  &contexts[TX]));
	if (rig->options.format == FI_CQ_FORMAT_CONTEXT)
		rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	else
		assert_int_equal(rig_done(rig, rig->b.cq[RX], &contexts[RX]).len, len);
	rig_expect(to, len, seed);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

struct fi_hook_hmem_stats rig_stats(const struct node *node)
{
	struct fi_hook_hmem_stats stats = { .size = sizeof(stats) };

	OK(node->hook->get_stats(node->hook, &stats));
	return stats;
}
