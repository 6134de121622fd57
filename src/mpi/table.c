/* SPDX-License-Identifier: BSD-2-Clause */
#include "table.h"

/* Handles are aligned addresses or consecutive numbers, and this product spreads both. */
static struct mpi_bucket *bucket_of(const struct mpi_table *table, mpi_handle handle)
{
	return &table->buckets[handle * 0x9e3779b97f4a7c15ULL >> (64 - TABLE_BUCKET_BITS)];
}

void mpi_table_add(struct mpi_table *table, struct mpi_entry *entry, mpi_handle handle)
{
	struct mpi_bucket *bucket = bucket_of(table, handle);

	entry->handle = handle;
	pthread_mutex_lock(&table->lock);
	if (LIST_EMPTY(&table->all))
		mpi_watched |= table->watch;
	LIST_INSERT_HEAD(&table->all, entry, table_link);
	LIST_INSERT_HEAD(&bucket->entries, entry, bucket_link);
	bucket->count++;
	pthread_mutex_unlock(&table->lock);
}

void mpi_table_remove(struct mpi_table *table, struct mpi_entry *entry)
{
	pthread_mutex_lock(&table->lock);
	bucket_of(table, entry->handle)->count--;
	LIST_REMOVE(entry, bucket_link);
	LIST_REMOVE(entry, table_link);
	if (LIST_EMPTY(&table->all))
		mpi_watched &= ~table->watch;
	pthread_mutex_unlock(&table->lock);
}

static struct mpi_entry *search(struct mpi_table *table, mpi_handle handle, bool remove)
{
	const struct mpi_bucket *bucket = bucket_of(table, handle);
	struct mpi_entry *entry;

	if (!bucket->count)
		return NULL;
	pthread_mutex_lock(&table->lock);
	LIST_FOREACH(entry, &bucket->entries, bucket_link)
		if (entry->handle == handle)
			break;
	if (entry && remove)
		mpi_table_remove(table, entry);
	pthread_mutex_unlock(&table->lock);
	return entry;
}

struct mpi_entry *mpi_table_find(struct mpi_table *table, mpi_handle handle)
{
	return search(table, handle, false);
}

struct mpi_entry *mpi_table_take(struct mpi_table *table, mpi_handle handle)
{
	return search(table, handle, true);
}

void mpi_table_visit(struct mpi_table *table, struct mpi_visitor *visitor)
{
	struct mpi_entry *entry;
	struct mpi_entry *next;

	if (!(mpi_watched & table->watch))
		return;
	pthread_mutex_lock(&table->lock);
	LIST_FOREACH_SAFE(entry, &table->all, table_link, next)
		visitor->visit(visitor, entry);
	pthread_mutex_unlock(&table->lock);
}
