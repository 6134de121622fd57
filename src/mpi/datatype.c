/* SPDX-License-Identifier: BSD-2-Clause */
#include "datatype.h"

#include <stdlib.h>

#include <rdma/fi_errno.h>

#include "handlers.h"

/* It holds a reference on each entry. */
static struct mpi_table datatypes = TABLE_INITIALIZER(WATCH_TYPES);

static void make_packed_type(struct mpi_datatype *datatype)
{
	const struct mpi_signature *signature = &datatype->decoded.signature;
	const struct mpi_typemap *map = &datatype->decoded.map;

	if (mpi_typemap_is_contiguous(map) || !map->size || !signature->size ||
	    map->size / signature->size > INT_MAX)
		return;
	if (!pmpi.Type_contiguous((int)(map->size / signature->size), signature->type,
				  &datatype->packed_type))
		pmpi.Type_commit(&datatype->packed_type);
}

/* Some MPIs count the empty blocks of a type towards its true extent, so the runs decide. */
static void find_bounds(struct mpi_datatype *datatype)
{
	const struct mpi_typemap *map = &datatype->decoded.map;

	for (size_t i = 0; i < map->count; i++) {
		const struct mpi_run *run = &map->runs[i];
		const int64_t reach = (int64_t)(run->rows - 1) * run->stride;
		const int64_t low = run->offset + (reach < 0 ? reach : 0);
		const int64_t high = run->offset + (reach > 0 ? reach : 0) + (int64_t)run->len;

		if (!i || low < datatype->true_lb)
			datatype->true_lb = low;
		if (!i || high > datatype->true_ub)
			datatype->true_ub = high;
	}
}

/* Two threads may both add one datatype, which costs only memory until it is freed. */
static int add_datatype(mpi_handle handle, struct mpi_datatype **added)
{
	struct mpi_datatype *datatype = calloc(1, sizeof(*datatype));
	int ret;

	if (!datatype)
		return -FI_ENOMEM;
	datatype->refs = 1;
	ret = mpi_decode(handle, &datatype->decoded);
	if (ret) {
		mpi_datatype_put(datatype);
		return ret;
	}
	find_bounds(datatype);
	make_packed_type(datatype);
	datatype->refs++;
	mpi_table_add(&datatypes, &datatype->entry, handle);
	*added = datatype;
	return 0;
}

int mpi_datatype_get(mpi_handle handle, struct mpi_datatype **datatype)
{
	struct mpi_entry *entry;

	pthread_mutex_lock(&datatypes.lock);
	entry = mpi_table_find(&datatypes, handle);
	if (entry) {
		*datatype = HMEM_CONTAINER(entry, struct mpi_datatype, entry);
		(*datatype)->refs++;
	}
	pthread_mutex_unlock(&datatypes.lock);
	return entry ? 0 : add_datatype(handle, datatype);
}

void mpi_datatype_put(struct mpi_datatype *datatype)
{
	if (--datatype->refs)
		return;
	if (datatype->packed_type)
		pmpi.Type_free(&datatype->packed_type);
	mpi_decoded_free(&datatype->decoded);
	free(datatype);
}

/* MPI reuses handles, so the entry must go before the datatype does. */
int mpi_free_type(struct mpi_call *call)
{
	const struct mpi_handles *type = mpi_handles_arg(call, ARG_HANDLE);
	struct mpi_entry *entry;

	while (type && (entry = mpi_table_take(&datatypes, mpi_handle_at(type, 0))))
		mpi_datatype_put(HMEM_CONTAINER(entry, struct mpi_datatype, entry));
	return mpi_forward(call);
}

/* Freeing one datatype may make MPI free others through the layer, so this starts afresh. */
void mpi_datatypes_forget(void)
{
	struct mpi_entry *entry;

	while ((entry = LIST_FIRST(&datatypes.all))) {
		mpi_table_remove(&datatypes, entry);
		mpi_datatype_put(HMEM_CONTAINER(entry, struct mpi_datatype, entry));
	}
}
