/* SPDX-License-Identifier: BSD-2-Clause */
/* GPU IPC: the neighbour's allocation is mapped here, and the GPU copies from it. */
#include <errno.h>

#include "engine.h"
#include "hmem/log.h"

/*
 * One refusal may concern one allocation, on a device that ours cannot reach. Several in a row
 * suggest that all would be refused, so from then on we try only now and again.
 */
enum {
	REFUSALS_BEFORE_REST = 3,
	REST_MS = 5000
};

/* The application may load a runtime at any time, so its driver is judged at first use. */
static const char *ipc_init(struct hmem_copiers *copiers)
{
	hmem_device_init();
	return NULL;
}

bool hmem_ipc_export(struct hmem_copiers *copiers, const struct hmem_memory *memory, size_t len,
		     struct hmem_far_memory *far)
{
	struct hmem_memory whole = *memory;
	int ret;

	if (copiers->unshared_runtimes & 1U << memory->runtime)
		return false;
	ret = hmem_device_export(&whole, far->handle);
	if (ret == -FI_ENOSYS) {
		HMEM_INFO("no ipc copies: %s's driver does not offer them",
			  hmem_runtime_names[memory->runtime]);
		copiers->unshared_runtimes |= 1U << memory->runtime;
	}
	far->base = whole.base;
	far->size = whole.size;
	far->id = whole.id;
	if (ret || hmem_within(far->addr, len, whole.base, whole.size))
		return !ret;
	hmem_device_release_export(memory->runtime, far->handle);
	return false;
}

/* Drivers do not open a process's own handles. */
static int ipc_meet(struct hmem_neighbour *neighbour)
{
	return neighbour->process.standing == HMEM_PROCESS_SELF ? -FI_EOPNOTSUPP : 0;
}

static void ipc_forget(struct hmem_neighbour *neighbour)
{
	hmem_imports_close(&neighbour->copiers->imports, neighbour, NULL);
}

static int find_or_open(struct hmem_neighbour *neighbour, const struct hmem_reading *reading,
			const struct hmem_import **import)
{
	struct hmem_imports *imports = &neighbour->copiers->imports;
	const struct hmem_memory *near = reading->near->memory;
	struct hmem_refusals *refusals = &neighbour->refusals[near->runtime];
	int ret;

	*import = hmem_imports_find(imports, neighbour, reading->far, near);
	if (*import)
		return 0;
	if (hmem_coarse_ms() < refusals->resume_ms)
		return -FI_EAGAIN;
	ret = hmem_imports_open(imports, neighbour, reading->far, near, import);
	if (!ret)
		refusals->in_a_row = 0;
	else if (++refusals->in_a_row >= REFUSALS_BEFORE_REST)
		refusals->resume_ms = hmem_coarse_ms() + REST_MS;
	return ret;
}

static int copy_from_import(struct hmem_neighbour *neighbour, const struct hmem_reading *reading)
{
	const size_t offset = reading->from - reading->far->base;
	struct hmem_copy copy = { .direction = HMEM_FROM_IMPORT,
				  .device = reading->near->addr,
				  .len = reading->len };
	const struct hmem_import *import;
	const int ret = find_or_open(neighbour, reading, &import);

	if (ret)
		return ret;
	if (!hmem_within(offset, reading->len, 0, import->size))
		return -EFAULT;
	copy.host = (char *)(import->addr + offset);
	return hmem_device_copy(reading->near->memory, &copy, NULL);
}

static bool is_dead(const struct hmem_neighbour *neighbour)
{
	return hmem_neighbour_vital_sign(neighbour) == HMEM_SIGN_DEAD;
}

/* What a mapping holds once its owner has died is undefined, even in the middle of a copy. */
static int ipc_copy(struct hmem_neighbour *neighbour, const struct hmem_reading *reading)
{
	const struct hmem_far_memory *far = reading->far;
	int ret;

	if (!far->size || !hmem_within(reading->from, reading->len, far->base, far->size))
		return -EFAULT;
	if (!is_dead(neighbour)) {
		ret = copy_from_import(neighbour, reading);
		if (!is_dead(neighbour))
			return ret;
	}
	ipc_forget(neighbour);
	return -FI_ENOSYS;
}

const struct hmem_copier hmem_ipc_copier = {
	.for_devices = true,
	.init = ipc_init,
	.meet = ipc_meet,
	.forget = ipc_forget,
	.copy = ipc_copy,
};
