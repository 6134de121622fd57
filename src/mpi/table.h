/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the layer remembers about MPI's objects, found by their handles. Several entries may have
 * one handle. A search for a handle that is absent seldom takes the lock, which keeps host calls
 * clear of it. Any thread may call these functions.
 */
#ifndef HMEM_MPI_TABLE_H
#define HMEM_MPI_TABLE_H

#include <pthread.h>

#include "call.h"

#define TABLE_BUCKET_BITS 12

struct mpi_entry {
	mpi_handle handle;
	LIST_ENTRY(mpi_entry) bucket_link;
	LIST_ENTRY(mpi_entry) table_link;
};

LIST_HEAD(mpi_entry_list, mpi_entry);

struct mpi_table {
	pthread_mutex_t lock; /* This guards the lists, and is recursive. */
	unsigned watch;	      /* This bit is set in `mpi_watched` while the table has entries. */
	struct mpi_entry_list all;
	struct mpi_bucket *buckets;
};

struct mpi_bucket {
	struct mpi_entry_list entries;
	atomic_size_t count;
};

/* clang-format off */

/* The buckets are apart from the table so that they take no room in the library's file. */
#define TABLE_INITIALIZER(bit) { \
	.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, \
	.watch = (bit), \
	.buckets = (struct mpi_bucket[1 << TABLE_BUCKET_BITS]){ { .count = 0 } } \
}

/* clang-format on */

/* Adds an entry under a handle. The caller still owns it. */
void mpi_table_add(struct mpi_table *table, struct mpi_entry *entry, mpi_handle handle);

/* Removes an entry that is in the table. */
void mpi_table_remove(struct mpi_table *table, struct mpi_entry *entry);

/* Returns the newest entry for the handle, or NULL. */
struct mpi_entry *mpi_table_find(struct mpi_table *table, mpi_handle handle);

/* Does the same, and removes the entry. */
struct mpi_entry *mpi_table_take(struct mpi_table *table, mpi_handle handle);

/* Embed this in a structure that holds the visitor's arguments. */
struct mpi_visitor {
	void (*visit)(struct mpi_visitor *visitor, struct mpi_entry *entry);
};

/* Visits every entry with the lock held. The visitor may remove the entry that it is given. */
void mpi_table_visit(struct mpi_table *table, struct mpi_visitor *visitor);

#endif
