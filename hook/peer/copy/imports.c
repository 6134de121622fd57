/* SPDX-License-Identifier: BSD-2-Clause */
#include "imports.h"

#include <stdlib.h>
#include <string.h>

#include "engine.h"

struct hmem_kept_import {
	TAILQ_ENTRY(hmem_kept_import) link;
	const struct hmem_neighbour *owner;
	struct hmem_far_memory far;
	struct hmem_import import;
	int64_t used_ms;
};

void hmem_imports_init(struct hmem_imports *imports)
{
	TAILQ_INIT(&imports->by_use);
	imports->count = 0;
}

static void drop(struct hmem_imports *imports, struct hmem_kept_import *kept)
{
	TAILQ_REMOVE(&imports->by_use, kept, link);
	imports->count--;
	hmem_device_close_import(&kept->import);
	free(kept);
}

static const struct hmem_import *append(struct hmem_imports *imports, struct hmem_kept_import *kept)
{
	kept->used_ms = hmem_coarse_ms();
	TAILQ_INSERT_TAIL(&imports->by_use, kept, link);
	return &kept->import;
}

static struct hmem_ipc_export offer_of(const struct hmem_neighbour *owner,
				       const struct hmem_far_memory *far)
{
	return (struct hmem_ipc_export){ far->handle, owner->process.pid, owner->process.pidfd };
}

/* Each endpoint of a process may be a neighbour of its own, but the driver sees one exporter. */
static bool is_same_process(const struct hmem_neighbour *earlier,
			    const struct hmem_neighbour *asking)
{
	return earlier == asking || (earlier->process.pid == asking->process.pid &&
				     asking->process.standing == HMEM_PROCESS_PROVEN &&
				     hmem_neighbour_vital_sign(earlier) == HMEM_SIGN_ALIVE);
}

static bool overlaps(const struct hmem_far_memory *a, const struct hmem_far_memory *b)
{
	return a->runtime == b->runtime &&
	       (a->base - b->base < b->size || b->base - a->base < a->size);
}

/* The handle counts because HIP's and Level Zero's ids can come round again. */
static bool is_same_allocation(const struct hmem_far_memory *a, const struct hmem_far_memory *b)
{
	return a->base == b->base && a->size == b->size && a->id == b->id &&
	       !memcmp(a->handle, b->handle, sizeof(a->handle));
}

static bool serves(const struct hmem_kept_import *kept, const struct hmem_neighbour *owner,
		   const struct hmem_far_memory *far, const struct hmem_memory *near)
{
	const struct hmem_ipc_export offer = offer_of(owner, far);
	const struct hmem_memory *home = &kept->import.home;

	return is_same_allocation(&kept->far, far) && home->owner == near->owner &&
	       home->device == near->device && home->library == near->library &&
	       hmem_device_import_is_current(&kept->import, &offer);
}

/* CUDA opens a handle in one context at a time, and none while it maps what was there before. */
const struct hmem_import *hmem_imports_find(struct hmem_imports *imports,
					    const struct hmem_neighbour *owner,
					    const struct hmem_far_memory *far,
					    const struct hmem_memory *near)
{
	struct hmem_kept_import *kept;
	struct hmem_kept_import *older;

	TAILQ_FOREACH_REVERSE_SAFE(kept, &imports->by_use, hmem_import_list, link, older)
	{
		if (!overlaps(&kept->far, far) || !is_same_process(kept->owner, owner))
			continue;
		if (serves(kept, owner, far, near)) {
			TAILQ_REMOVE(&imports->by_use, kept, link);
			return append(imports, kept);
		}
		drop(imports, kept);
	}
	return NULL;
}

/* It is the owner that may run out of memory, so the bytes are limited for each by itself. */
static void make_room(struct hmem_imports *imports, const struct hmem_neighbour *owner,
		      uint64_t size)
{
	uint64_t room = HMEM_MOST_IMPORTED_BYTES - hmem_min(size, HMEM_MOST_IMPORTED_BYTES);
	struct hmem_kept_import *kept;
	struct hmem_kept_import *older;

	TAILQ_FOREACH_REVERSE_SAFE(kept, &imports->by_use, hmem_import_list, link, older)
	{
		if (kept->owner == owner && kept->far.size > room)
			drop(imports, kept);
		else if (kept->owner == owner)
			room -= kept->far.size;
	}
	if (imports->count == HMEM_MOST_IMPORTS)
		drop(imports, TAILQ_FIRST(&imports->by_use));
}

int hmem_imports_open(struct hmem_imports *imports, const struct hmem_neighbour *owner,
		      const struct hmem_far_memory *far, const struct hmem_memory *near,
		      const struct hmem_import **import)
{
	const struct hmem_ipc_export offer = offer_of(owner, far);
	struct hmem_kept_import *kept = malloc(sizeof(*kept));
	int ret;

	if (!kept)
		return -FI_ENOMEM;
	make_room(imports, owner, far->size);
	ret = hmem_device_import(near, &offer, &kept->import);
	if (ret) {
		free(kept);
		return ret;
	}
	kept->owner = owner;
	kept->far = *far;
	imports->count++;
	*import = append(imports, kept);
	return 0;
}

void hmem_imports_close(struct hmem_imports *imports, const struct hmem_neighbour *owner,
			const struct hmem_far_memory *far)
{
	struct hmem_kept_import *kept;
	struct hmem_kept_import *next;

	TAILQ_FOREACH_SAFE(kept, &imports->by_use, link, next)
		if ((!owner || kept->owner == owner) && (!far || overlaps(&kept->far, far)))
			drop(imports, kept);
}

void hmem_imports_sweep(struct hmem_imports *imports)
{
	const int64_t now = hmem_coarse_ms();
	struct hmem_kept_import *kept;
	struct hmem_kept_import *next;

	TAILQ_FOREACH_SAFE(kept, &imports->by_use, link, next) {
		if (now - kept->used_ms < HMEM_IMPORT_IDLE_MS)
			break;
		drop(imports, kept);
	}
}
