/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/comp_queue.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NODES_PER_BLOCK 64

struct hmem_comp_block {
	SLIST_ENTRY(hmem_comp_block) link;
	struct hmem_comp_node nodes[NODES_PER_BLOCK];
};

void hmem_comp_queue_init(struct hmem_comp_queue *queue)
{
	*queue = (struct hmem_comp_queue){ 0 };
	TAILQ_INIT(&queue->nodes);
	TAILQ_INIT(&queue->spare);
}

void hmem_comp_queue_destroy(struct hmem_comp_queue *queue)
{
	const struct hmem_comp_node *node;
	struct hmem_comp_block *block;
	struct hmem_comp_block *next;

	TAILQ_FOREACH(node, &queue->nodes, link)
		free(node->comp.err_data);
	SLIST_FOREACH_SAFE(block, &queue->blocks, link, next)
		free(block);
	free(queue->lent_err_data);
}

static void add_spare(struct hmem_comp_queue *queue, struct hmem_comp_node *node)
{
	TAILQ_INSERT_HEAD(&queue->spare, node, link);
	queue->spare_count++;
}

int hmem_comp_queue_reserve(struct hmem_comp_queue *queue, size_t count)
{
	while (queue->spare_count < count) {
		struct hmem_comp_block *block = malloc(sizeof(*block));

		if (!block)
			return -FI_ENOMEM;
		SLIST_INSERT_HEAD(&queue->blocks, block, link);
		for (size_t i = 0; i < NODES_PER_BLOCK; i++)
			add_spare(queue, &block->nodes[i]);
	}
	return 0;
}

void hmem_comp_queue_reserve_nofail(struct hmem_comp_queue *queue, size_t count)
{
	while (hmem_comp_queue_reserve(queue, count))
		usleep(1000);
}

/* Only the holder of the lock writes the count, so no atomic instruction is needed. */
static void set_count(struct hmem_comp_queue *queue, size_t count)
{
	atomic_store_explicit(&queue->count, count, memory_order_release);
}

struct hmem_comp_node *hmem_comp_queue_push(struct hmem_comp_queue *queue,
					    const struct hmem_comp *comp)
{
	struct hmem_comp_node *node = TAILQ_FIRST(&queue->spare);

	HMEM_ASSERT(node != NULL);
	TAILQ_REMOVE(&queue->spare, node, link);
	queue->spare_count--;
	node->comp = *comp;
	node->has_record = false;
	node->copying = NULL;
	node->copy_error = 0;
	TAILQ_INSERT_TAIL(&queue->nodes, node, link);
	set_count(queue, queue->count + 1);
	return node;
}

void hmem_comp_queue_remove(struct hmem_comp_queue *queue, struct hmem_comp_node *node)
{
	if (node->comp.err_data)
		free(node->comp.err_data);
	TAILQ_REMOVE(&queue->nodes, node, link);
	set_count(queue, queue->count - 1);
	add_spare(queue, node);
}

struct hmem_comp hmem_comp_from_error(const union hmem_cq_err_entry *error)
{
	struct hmem_comp comp = {
		.source = error->tail.src_addr,
		.error = error->entry.err ? error->entry.err : FI_EOTHER,
		.prov_errno = error->entry.prov_errno,
		.olen = error->entry.olen,
	};

	/* An error entry begins like a tagged one. */
	memcpy(&comp.entry, &error->entry, sizeof(comp.entry));
	if (error->entry.err_data && error->entry.err_data_size)
		comp.err_data = malloc(error->entry.err_data_size);
	if (comp.err_data) {
		comp.err_data_size = error->entry.err_data_size;
		memcpy(comp.err_data, error->entry.err_data, comp.err_data_size);
	}
	return comp;
}

/* A walk over the completions that the application may have now. */
struct cursor {
	struct hmem_comp_node *next;
	bool ordered;
	bool overtaking; /* It has passed one that is being copied. */
};

static struct hmem_comp_node *next_ready(struct cursor *cursor)
{
	struct hmem_comp_node *node;

	while ((node = cursor->next) && !(node->copying && cursor->ordered)) {
		cursor->next = TAILQ_NEXT(node, link);
		cursor->overtaking |= node->copying != NULL;
		if (!cursor->overtaking || !node->has_record)
			return node;
	}
	return NULL;
}

ssize_t hmem_comp_queue_read(struct hmem_comp_queue *queue, bool ordered, void *buf,
			     size_t entry_size, size_t count, fi_addr_t *sources)
{
	struct cursor cursor = { TAILQ_FIRST(&queue->nodes), ordered, false };
	struct hmem_comp_node *node = next_ready(&cursor);
	size_t done = 0;

	if (!node)
		return -FI_EAGAIN;
	if (node->comp.error)
		return -FI_EAVAIL;
	for (; done < count && node && !node->comp.error; done++, node = next_ready(&cursor)) {
		memcpy((char *)buf + done * entry_size, &node->comp.entry, entry_size);
		if (sources)
			sources[done] = node->comp.source;
		hmem_comp_queue_remove(queue, node);
	}
	return (ssize_t)done;
}

ssize_t hmem_comp_queue_read_error(struct hmem_comp_queue *queue, bool ordered,
				   struct fi_cq_err_entry *error, uint32_t api_version)
{
	struct hmem_comp_node *node =
		next_ready(&(struct cursor){ TAILQ_FIRST(&queue->nodes), ordered, false });
	const size_t room = api_version >= FI_VERSION(1, 5) ? error->err_data_size : 0;
	union hmem_cq_err_entry out = { .tail.src_addr = 0 };
	struct hmem_comp *comp;

	if (!node || !node->comp.error)
		return -FI_EAGAIN;
	comp = &node->comp;
	memcpy(&out.entry, &comp->entry, sizeof(comp->entry));
	out.entry.olen = comp->olen;
	out.entry.err = comp->error;
	out.entry.prov_errno = comp->prov_errno;
	out.entry.err_data = room ? error->err_data : comp->err_data;
	out.entry.err_data_size = room ? hmem_min(room, comp->err_data_size) : comp->err_data_size;
	out.tail.src_addr = comp->source;
	if (room && comp->err_data)
		memcpy(error->err_data, comp->err_data, out.entry.err_data_size);
	memcpy(error, &out, hmem_cq_err_entry_size(api_version));

	free(queue->lent_err_data);
	queue->lent_err_data = comp->err_data;
	comp->err_data = NULL;
	hmem_comp_queue_remove(queue, node);
	return 1;
}
