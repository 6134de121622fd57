/* SPDX-License-Identifier: BSD-2-Clause */
/* How arguments are recorded, and what all of the provider's objects share. */
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

static struct object objects[256];
static size_t object_count;

int recorder_note(const struct argument *arguments)
{
	for (; arguments->name; arguments++)
		recording_add(arguments->name, arguments->value);
	return recording->script.result;
}

uint64_t recorder_address(const void *addr)
{
	const uintptr_t in_arena = (uintptr_t)addr - (uintptr_t)recording->arena;
	const uintptr_t in_objects = (uintptr_t)addr - (uintptr_t)objects;

	if (in_arena < recording->arena_size)
		return IN_ARENA + in_arena;
	if (in_objects < sizeof(objects))
		return PROVIDER_OBJECT + objects[in_objects / sizeof(objects[0])].step;
	return addr ? ELSEWHERE : 0;
}

uint64_t recorder_digest(const void *bytes, size_t len)
{
	return bytes ? hmem_hash(bytes, len) : 0;
}

uint64_t recorder_segments(const void *iov, void *const *desc, size_t count)
{
	const struct iovec *segments = iov;
	uint64_t hash = 0;

	for (size_t i = 0; segments && i < count; i++) {
		const uint64_t words[] = { hash, recorder_address(segments[i].iov_base),
					   segments[i].iov_len,
					   desc ? recorder_address(desc[i]) : 0 };

		hash = recorder_digest(words, sizeof(words));
	}
	return hash;
}

void recorder_note_tx(const struct fi_tx_attr *tx)
{
	if (tx)
		NOTE(NUMBER(tx->caps), NUMBER(tx->mode), NUMBER(tx->op_flags),
		     NUMBER(tx->msg_order), NUMBER(tx->comp_order), NUMBER(tx->inject_size),
		     NUMBER(tx->size), NUMBER(tx->iov_limit), NUMBER(tx->rma_iov_limit),
		     NUMBER(tx->tclass));
}

void recorder_note_rx(const struct fi_rx_attr *rx)
{
	if (rx)
		NOTE(NUMBER(rx->caps), NUMBER(rx->mode), NUMBER(rx->op_flags),
		     NUMBER(rx->msg_order), NUMBER(rx->comp_order), NUMBER(rx->size),
		     NUMBER(rx->iov_limit));
}

static void note_ep(const struct fi_ep_attr *ep)
{
	NOTE(NUMBER(ep->type), NUMBER(ep->protocol), NUMBER(ep->protocol_version),
	     NUMBER(ep->max_msg_size), NUMBER(ep->msg_prefix_size), NUMBER(ep->max_order_raw_size),
	     NUMBER(ep->max_order_war_size), NUMBER(ep->max_order_waw_size),
	     NUMBER(ep->mem_tag_format), NUMBER(ep->tx_ctx_cnt), NUMBER(ep->rx_ctx_cnt),
	     BYTES(ep->auth_key, ep->auth_key_size));
}

static void note_domain(const struct fi_domain_attr *domain)
{
	NOTE(ADDRESS(domain->domain), STRING(domain->name), NUMBER(domain->threading),
	     NUMBER(domain->control_progress), NUMBER(domain->data_progress),
	     NUMBER(domain->resource_mgmt), NUMBER(domain->av_type), NUMBER(domain->mr_mode),
	     NUMBER(domain->mr_key_size), NUMBER(domain->cq_data_size), NUMBER(domain->cq_cnt),
	     NUMBER(domain->ep_cnt), NUMBER(domain->cntr_cnt), NUMBER(domain->mr_iov_limit),
	     NUMBER(domain->caps), NUMBER(domain->mode), NUMBER(domain->mr_cnt),
	     NUMBER(domain->tclass), BYTES(domain->auth_key, domain->auth_key_size));
}

void recorder_note_info(const struct fi_info *info)
{
	const struct fi_fabric_attr *fabric = info->fabric_attr;

	NOTE(NUMBER(info->caps), NUMBER(info->mode), NUMBER(info->addr_format),
	     BYTES(info->src_addr, info->src_addrlen), BYTES(info->dest_addr, info->dest_addrlen),
	     ADDRESS(info->handle), ADDRESS(fabric->fabric), STRING(fabric->name),
	     STRING(fabric->prov_name), NUMBER(fabric->api_version));
	recorder_note_tx(info->tx_attr);
	recorder_note_rx(info->rx_attr);
	note_ep(info->ep_attr);
	note_domain(info->domain_attr);
}

static void borrow(struct object *object, const void *bytes, size_t len)
{
	object->loans[object->loan_count++] =
		(struct loan){ bytes, len, recorder_digest(bytes, len) };
}

/* A provider of a later release reads these bytes as members. */
__attribute__((no_sanitize("address"))) static bool has_clean_tail(const void *attr, size_t size)
{
	const volatile unsigned char *tail = (const unsigned char *)attr + size;

	for (size_t i = 0; i < TAIL_SIZE; i++)
		if (tail[i] && tail[i] != TAIL_BYTE)
			return false;
	return true;
}

void recorder_borrow_attr(struct object *object, const void *attr, size_t size)
{
	recording_add("has attributes", attr != NULL);
	if (!attr)
		return;
	recording_add("bytes past the attributes are clean", has_clean_tail(attr, size));
	borrow(object, attr, size);
}

void recorder_borrow_info(struct object *object, const struct fi_info *info)
{
	recorder_note_info(info);
	borrow(object, info, sizeof(*info));
	borrow(object, info->tx_attr, sizeof(*info->tx_attr));
	borrow(object, info->rx_attr, sizeof(*info->rx_attr));
	borrow(object, info->ep_attr, sizeof(*info->ep_attr));
	borrow(object, info->domain_attr, sizeof(*info->domain_attr));
	borrow(object, info->fabric_attr, sizeof(*info->fabric_attr));
}

/* free() writes to what it takes back, and the program soils the stack before each step. */
static bool loans_are_intact(const struct object *object)
{
	for (const struct loan *loan = object->loans; loan < object->loans + object->loan_count;
	     loan++)
		if (recorder_digest(loan->bytes, loan->len) != loan->hash)
			return false;
	return true;
}

static int object_close(struct fid *fid)
{
	const int ret = RECORD("fi_close", ADDRESS(fid), NUMBER(fid->fclass));

	recording_add("info and attributes are still valid",
		      loans_are_intact((struct object *)fid));
	return ret;
}

static int object_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (other->fclass == FI_CLASS_EQ && recorder_address(other) != ELSEWHERE)
		((struct object *)other)->member = fid;
	return RECORD("fi_bind", ADDRESS(fid), ADDRESS(other), NUMBER(flags));
}

static int object_control(struct fid *fid, int command, void *arg)
{
	const int ret = RECORD("fi_control", ADDRESS(fid), NUMBER(command));
	const struct fi_alias *alias = arg;

	switch (command) {
	case FI_ALIAS:
		*alias->fid = &recorder_open_ep(fid->fclass, fid->context)->fid;
		return NOTE(NUMBER(alias->flags));
	case FI_QUEUE_WORK:
	case FI_CANCEL_WORK:
		recorder_note_work(arg);
		return ret;
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return NOTE(NUMBER(*(uint64_t *)arg));
	default:
		return NOTE(ADDRESS(arg));
	}
}

static int object_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	RECORD("fi_open_ops", ADDRESS(fid), STRING(name), NUMBER(flags), ADDRESS(context));
	return -FI_ENOSYS;
}

static int object_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops,
			  void *context)
{
	return RECORD("fi_set_ops", ADDRESS(fid), STRING(name), NUMBER(flags), ADDRESS(ops),
		      ADDRESS(context));
}

static struct fi_ops object_ops = {
	.size = sizeof(object_ops),
	.close = object_close,
	.bind = object_bind,
	.control = object_control,
	.ops_open = object_ops_open,
	.ops_set = object_ops_set,
};

struct object *recorder_open(size_t fclass, void *context)
{
	struct object *object;

	if (object_count == HMEM_COUNT(objects))
		abort();
	object = &objects[object_count++];
	object->fid = (struct fid){ fclass, context, &object_ops };
	object->step = recording->step_count - 1;
	return object;
}
