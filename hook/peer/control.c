/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/control.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

#include "hmem/compat.h"
#include "hmem/log.h"
#include "inner/library.h"
#include "inner/nesting.h"

enum {
	QUEUE_SIZE = 1024,
	BATCH = 32,
	CROWD = 32,
	OBJECTS_BUT_THE_ENDPOINT = 4
};

/* This is the most memory that is kept for messages. Past it, each has its own buffer and MR. */
#define MOST_BUFFER_BYTES (4 * HMEM_MIB)

struct hmem_control_mr {
	struct fid_mr *mr;
	LIST_ENTRY(hmem_control_mr) link;
};

static int compare_names(const struct hmem_control_addr *a, const struct hmem_control_addr *b)
{
	return memcmp(&a->name, &b->name, sizeof(a->name));
}

HMEM_TREE(hmem_control_addr_tree, hmem_control_addr, node, compare_names)

/* Asks for the same interface as the application's, and for any port. */
static void choose_source(struct fi_info *hints)
{
	struct sockaddr *source = hints->src_addr;
	const bool is_ip = source && (hints->addr_format == FI_SOCKADDR ||
				      hints->addr_format == FI_SOCKADDR_IN ||
				      hints->addr_format == FI_SOCKADDR_IN6);

	if (is_ip && source->sa_family == AF_INET) {
		((struct sockaddr_in *)hints->src_addr)->sin_port = 0;
	} else if (is_ip && source->sa_family == AF_INET6) {
		((struct sockaddr_in6 *)hints->src_addr)->sin6_port = 0;
	} else {
		free(hints->src_addr);
		hints->src_addr = NULL;
		hints->src_addrlen = 0;
	}
	if (!hints->src_addr && hints->addr_format != FI_ADDR_STR)
		return; /* Only the destination tells the provider which interface to use. */
	free(hints->dest_addr);
	hints->dest_addr = NULL;
	hints->dest_addrlen = 0;
}

/* The application's domain will be given FI_RMA and this threading level too. */
static void state_needs(struct fi_info *hints, bool with_rma)
{
	struct fi_domain_attr *domain = hints->domain_attr;

	hints->caps = FI_TAGGED | (with_rma ? FI_RMA : 0);
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
	hints->handle = NULL;
	*hints->tx_attr = (struct fi_tx_attr){ .msg_order = FI_ORDER_SAS };
	*hints->rx_attr = (struct fi_rx_attr){ .msg_order = FI_ORDER_SAS };
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = 0;
	hints->ep_attr->mem_tag_format = 0;
	hints->fabric_attr->fabric = NULL;
	domain->domain = NULL;
	domain->caps = 0;
	domain->threading = FI_THREAD_SAFE;
	domain->control_progress = domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = FI_AV_TABLE;
	domain->mr_mode &= ~FI_MR_HMEM;
	domain->cq_data_size = sizeof(uint32_t);
	choose_source(hints);
}

int hmem_control_find_info(struct hmem_control *control, const struct fi_info *info,
			   uint32_t api_version, bool with_rma)
{
	struct fi_info *hints = hmem_library()->dupinfo(info);
	struct fi_info *found;
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	state_needs(hints, with_rma);
	hmem_nesting_enter();
	ret = hmem_library()->getinfo(api_version, NULL, NULL, 0, hints, &found);
	hmem_nesting_leave();
	hmem_library()->freeinfo(hints);
	if (ret)
		return ret;
	if (found->ep_attr->max_msg_size < HMEM_WIRE_MOST_CHUNK) {
		hmem_library()->freeinfo(found);
		return -FI_ENODATA;
	}
	control->info = found;
	found->rx_attr->size = hmem_min(found->rx_attr->size, QUEUE_SIZE);
	found->tx_attr->size = hmem_min(found->tx_attr->size, QUEUE_SIZE);
	return 0;
}

static bool has_mr_mode(const struct hmem_control *control, int mode)
{
	return control->info->domain_attr->mr_mode & mode;
}

/* An MR that the provider will not close before its endpoint stays on the list. */
static void close_mr(struct hmem_control *control, struct hmem_control_mr *own)
{
	if (fi_close(&own->mr->fid))
		return;
	pthread_mutex_lock(&control->mr_lock);
	LIST_REMOVE(own, link);
	pthread_mutex_unlock(&control->mr_lock);
	free(own);
}

static int open_mr(struct hmem_control *control, const struct iovec *range, uint64_t access,
		   uint64_t key, struct hmem_control_mr **opened)
{
	struct hmem_control_mr *own = malloc(sizeof(*own));
	int ret = own ? fi_mr_reg(control->domain, range->iov_base, range->iov_len, access, 0, key,
				  0, &own->mr, NULL) :
			-FI_ENOMEM;

	if (ret) {
		free(own);
		return ret;
	}
	pthread_mutex_lock(&control->mr_lock);
	LIST_INSERT_HEAD(&control->mrs, own, link);
	pthread_mutex_unlock(&control->mr_lock);
	if (has_mr_mode(control, FI_MR_ENDPOINT) &&
	    !(ret = fi_mr_bind(own->mr, &control->ep->fid, 0)))
		ret = fi_mr_enable(own->mr);
	if (ret)
		close_mr(control, own);
	else
		*opened = own;
	return ret;
}

static int register_buffer(struct hmem_mr_ops *mr_ops, const struct hmem_memory *memory,
			   uintptr_t addr, size_t len, struct hmem_registration *registration)
{
	struct hmem_control *control = HMEM_CONTAINER(mr_ops, struct hmem_control, mr_ops);
	const uint64_t access = FI_SEND | FI_RECV | (control->info->caps & FI_RMA ? FI_READ : 0);
	struct hmem_control_mr *own;
	const int ret = open_mr(control, &(struct iovec){ (void *)addr, len }, access,
				++control->keys_issued, &own);

	if (!ret)
		*registration = (struct hmem_registration){ (void *)own, fi_mr_desc(own->mr) };
	return ret;
}

static void deregister_buffer(struct hmem_mr_ops *mr_ops,
			      const struct hmem_registration *registration)
{
	close_mr(HMEM_CONTAINER(mr_ops, struct hmem_control, mr_ops), (void *)registration->mr);
}

struct hmem_mr_ops *hmem_control_mr_ops(struct hmem_control *control)
{
	return has_mr_mode(control, FI_MR_LOCAL) ? &control->mr_ops : NULL;
}

int hmem_control_get_buffer(struct hmem_control *control, size_t len, struct hmem_bounce **buffer)
{
	const struct hmem_bounce_request request = { .len = len,
						     .mr_ops = hmem_control_mr_ops(control) };

	return hmem_bounce_get(&control->buffers, &request, buffer);
}

uint64_t hmem_control_card_key(const struct hmem_control *control)
{
	const size_t bytes = control->info->domain_attr->mr_key_size;

	return bytes && bytes < sizeof(uint64_t) ? HMEM_CARD_KEY >> (64 - 8 * bytes) :
						   HMEM_CARD_KEY;
}

int hmem_control_expose(struct hmem_control *control, const struct hmem_card *card)
{
	struct hmem_control_mr *own;

	return open_mr(control, &(struct iovec){ (void *)card, sizeof(*card) }, FI_REMOTE_READ,
		       hmem_control_card_key(control), &own);
}

static int note_opened(struct hmem_control *control, int ret)
{
	control->opened += !ret;
	return ret;
}

static int open_objects(struct hmem_control *control, struct hmem_name *name)
{
	struct fi_info *info = control->info;
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct hmem_name found = { 0 };
	size_t len = sizeof(found.bytes) - 1;
	int ret = note_opened(control,
			      hmem_library()->fabric(info->fabric_attr, &control->fabric, NULL));

	if (!ret)
		ret = note_opened(control,
				  fi_domain(control->fabric, info, &control->domain, NULL));
	if (!ret)
		ret = note_opened(control,
				  fi_av_open(control->domain, &av_attr, &control->av, NULL));
	if (!ret)
		ret = note_opened(control,
				  fi_cq_open(control->domain, &cq_attr, &control->cq, NULL));
	if (!ret)
		ret = note_opened(control, fi_endpoint(control->domain, info, &control->ep, NULL));
	if (!ret)
		ret = fi_ep_bind(control->ep, &control->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(control->ep, &control->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_enable(control->ep);
	if (!ret)
		ret = fi_getname(&control->ep->fid, found.bytes, &len);
	control->name_len = found.len = len;
	*name = found;
	return ret;
}

void hmem_control_init(struct hmem_control *control, struct hmem_quirks quirks)
{
	const struct hmem_bounce_config config = { .counters = &control->counters,
						   .max_bytes = MOST_BUFFER_BYTES,
						   .max_idle_bytes = SIZE_MAX };

	control->keeps_addrs = hmem_has_quirk(quirks, HMEM_QUIRK_REUSES_STALE_SLOTS);
	control->mr_ops = (struct hmem_mr_ops){ register_buffer, deregister_buffer };
	pthread_mutex_init(&control->mr_lock, NULL);
	hmem_bounce_init(&control->buffers, &config);
}

int hmem_control_open(struct hmem_control *control, struct hmem_name *name)
{
	int ret;

	hmem_nesting_enter();
	ret = open_objects(control, name);
	hmem_nesting_leave();
	return ret;
}

/* Closes the objects from the last, until `keep` are left or the provider refuses. */
static void close_objects(struct hmem_control *control, size_t keep)
{
	struct fid *const fids[] = { (struct fid *)control->fabric, (struct fid *)control->domain,
				     (struct fid *)control->av, (struct fid *)control->cq,
				     (struct fid *)control->ep };

	for (int refusals = 0; control->opened > keep && refusals < 2;) {
		const int ret = fi_close(fids[control->opened - 1]);

		/* Once a peer has died in mid-transfer, rxm says this and would crash if asked
		 * again. */
		if (ret == -FI_EBUSY)
			break;
		if (ret)
			refusals++;
		else
			control->opened--;
	}
}

void hmem_control_stop(struct hmem_control *control)
{
	close_objects(control, OBJECTS_BUT_THE_ENDPOINT);
}

static void free_addr(struct hmem_control *control, struct hmem_control_addr *entry)
{
	RB_REMOVE(hmem_control_addr_tree, &control->addrs, entry);
	control->addr_count--;
	free(entry);
}

/* Providers with FI_MR_ENDPOINT differ in whether an endpoint or its MRs must close first. */
void hmem_control_close(struct hmem_control *control)
{
	struct hmem_control_mr *own;
	struct hmem_control_mr *next;

	hmem_control_stop(control);
	hmem_bounce_flush(&control->buffers);
	LIST_FOREACH_SAFE(own, &control->mrs, link, next)
		close_mr(control, own);
	close_objects(control, 0);
	/* Nothing drives what is left, so it cannot touch the buffers that have been freed. */
	if (control->opened)
		HMEM_WARN("the provider will not close the control endpoint for peers; leaving it");
	control->opened = 0;
	while (!RB_EMPTY(&control->addrs))
		free_addr(control, RB_ROOT(&control->addrs));
}

void hmem_control_destroy(struct hmem_control *control)
{
	if (control->info)
		hmem_library()->freeinfo(control->info);
}

int hmem_control_get_addr(struct hmem_control *control, const struct hmem_name *name,
			  struct hmem_control_addr **addr)
{
	struct hmem_control_addr *entry = RB_FIND(hmem_control_addr_tree, &control->addrs,
						  &(struct hmem_control_addr){ .name = *name });

	/* A provider reads as many bytes as its own names have, or up to the end of a string. */
	if (control->info->addr_format != FI_ADDR_STR && name->len != control->name_len)
		return -FI_EINVAL;
	if (!entry) {
		entry = calloc(1, sizeof(*entry));
		if (!entry)
			return -FI_ENOMEM;
		entry->name = *name;
		if (fi_av_insert(control->av, name->bytes, 1, &entry->address, 0, NULL) != 1) {
			free(entry);
			return -FI_EADDRNOTAVAIL;
		}
		RB_INSERT(hmem_control_addr_tree, &control->addrs, entry);
		control->addr_count++;
	}
	entry->refs++;
	*addr = entry;
	return 0;
}

void hmem_control_put_addr(struct hmem_control *control, struct hmem_control_addr **addr)
{
	struct hmem_control_addr *entry = *addr;

	*addr = NULL;
	if (entry && !--entry->refs && !control->keeps_addrs &&
	    !fi_av_remove(control->av, &entry->address, 1, 0))
		free_addr(control, entry);
}

bool hmem_control_is_crowded(const struct hmem_control *control)
{
	return control->keeps_addrs && control->addr_count >= CROWD;
}

bool hmem_control_poll(struct hmem_control *control)
{
	union hmem_cq_err_entry error = { .tail.src_addr = 0 };
	struct fi_cq_msg_entry entries[BATCH];
	const ssize_t count = fi_cq_read(control->cq, entries, BATCH);
	struct hmem_control_op *op;

	for (ssize_t i = 0; i < count; i++) {
		op = entries[i].op_context;
		op->complete(op, entries[i].len, 0);
	}
	if (count != -FI_EAVAIL || control->cq->ops->readerr(control->cq, &error.entry, 0) <= 0)
		return count > 0;
	op = error.entry.op_context;
	if (op)
		op->complete(op, 0, error.entry.err ? abs(error.entry.err) : FI_EOTHER);
	return true;
}
