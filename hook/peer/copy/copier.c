/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of copy engines, and falling through from one to the next. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine.h"
#include "hmem/log.h"
#include "hmem/settings.h"

#define HOST_COPIERS (1U << FI_HOOK_HMEM_XPMEM | 1U << FI_HOOK_HMEM_CMA)

enum {
	ENGINE_COUNT = FI_HOOK_HMEM_PROVIDER
};

static const struct hmem_copier *const engines[ENGINE_COUNT] = {
	[FI_HOOK_HMEM_IPC] = &hmem_ipc_copier,
	[FI_HOOK_HMEM_XPMEM] = &hmem_xpmem_copier,
	[FI_HOOK_HMEM_CMA] = &hmem_cma_copier,
};

static uint64_t hash_boot_id(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	char id[64];
	size_t len;

	if (!file)
		return 0;
	len = fread(id, 1, sizeof(id), file);
	fclose(file);
	return len ? hmem_hash(id, len) : 0;
}

static void probe(struct hmem_copiers *copiers, int id)
{
	const char *obstacle = copiers->identity.node ? engines[id]->init(copiers) :
							"this node's boot id is unreadable";

	if (obstacle)
		HMEM_INFO("no %s copies: %s", hmem_copier_name(id), obstacle);
	else
		copiers->available |= 1U << id;
}

int hmem_copiers_open(unsigned allowed, struct hmem_copiers **copiers)
{
	struct hmem_copiers *opened = calloc(1, sizeof(*opened));

	if (!opened)
		return -FI_ENOMEM;
	opened->identity = (struct hmem_identity){ hash_boot_id(), getpid(), -1 };
	hmem_imports_init(&opened->imports);
	for (int id = 0; id < ENGINE_COUNT; id++)
		if (allowed & 1U << id)
			probe(opened, id);
	*copiers = opened;
	return 0;
}

void hmem_copiers_close(struct hmem_copiers *copiers)
{
	for (int id = 0; id < ENGINE_COUNT; id++)
		if (copiers->available & 1U << id && engines[id]->cleanup)
			engines[id]->cleanup(copiers);
	free(copiers);
}

unsigned hmem_copiers_available(const struct hmem_copiers *copiers)
{
	return copiers->available;
}

const struct hmem_identity *hmem_copiers_identity(const struct hmem_copiers *copiers)
{
	return &copiers->identity;
}

bool hmem_copiers_export(struct hmem_copiers *copiers, const struct hmem_memory *memory,
			 uintptr_t addr, size_t len, struct hmem_far_memory *far)
{
	/* The padding too, as it may go on the wire. */
	memset(far, 0, sizeof(*far));
	far->addr = addr;
	far->runtime = memory ? memory->runtime : HMEM_FAR_HOST;
	if (!memory)
		return copiers->available & HOST_COPIERS;
	return copiers->available & 1U << FI_HOOK_HMEM_IPC &&
	       hmem_ipc_export(copiers, memory, len, far);
}

void hmem_copiers_release(const struct hmem_far_memory *far)
{
	if (far->runtime != HMEM_FAR_HOST)
		hmem_device_release_export(far->runtime, far->handle);
}

void hmem_copiers_sweep(struct hmem_copiers *copiers)
{
	hmem_imports_sweep(&copiers->imports);
}

void hmem_copiers_flush(struct hmem_copiers *copiers)
{
	hmem_imports_close(&copiers->imports, NULL, NULL);
}

static void report_once(const struct hmem_neighbour *neighbour, int id, int error)
{
	struct hmem_copiers *copiers = neighbour->copiers;

	if (copiers->reported & 1U << id)
		return;
	copiers->reported |= 1U << id;
	HMEM_INFO("%s cannot read from process %lld (%s); the next engine takes over, here and in "
		  "later cases",
		  hmem_copier_name(id), (long long)neighbour->identity.pid, fi_strerror(-error));
}

static void introduce(struct hmem_neighbour *neighbour, int id)
{
	const int ret = engines[id]->meet(neighbour);

	if (!ret)
		neighbour->reaching |= 1U << id;
	else if (neighbour->process.standing != HMEM_PROCESS_SELF)
		report_once(neighbour, id, ret);
}

struct hmem_neighbour *hmem_neighbour_meet(struct hmem_copiers *copiers,
					   const struct hmem_identity *identity,
					   const struct hmem_proof *proof)
{
	struct hmem_neighbour *neighbour;

	if (!identity->node || identity->node != copiers->identity.node)
		return NULL;
	neighbour = calloc(1, sizeof(*neighbour));
	if (!neighbour)
		return NULL;
	neighbour->copiers = copiers;
	neighbour->identity = *identity;
	hmem_proof_keep(&neighbour->proof, proof);
	hmem_process_open(&neighbour->process, identity->pid, &neighbour->proof,
			  copiers->available & 1U << FI_HOOK_HMEM_CMA);
	for (int id = 0; id < ENGINE_COUNT; id++)
		if (copiers->available & 1U << id)
			introduce(neighbour, id);
	neighbour->usable = neighbour->reaching;
	return neighbour;
}

void hmem_neighbour_forget(struct hmem_neighbour *neighbour)
{
	if (!neighbour)
		return;
	for (int id = 0; id < ENGINE_COUNT; id++)
		if (neighbour->reaching & 1U << id && engines[id]->forget)
			engines[id]->forget(neighbour);
	hmem_process_close(&neighbour->process);
	free(neighbour);
}

void hmem_neighbour_unmap(struct hmem_neighbour *neighbour, const struct hmem_far_memory *far)
{
	if (neighbour)
		hmem_imports_close(&neighbour->copiers->imports, neighbour, far);
}

bool hmem_neighbour_is_reachable(const struct hmem_neighbour *neighbour)
{
	return neighbour && neighbour->usable;
}

bool hmem_neighbour_is_readable(const struct hmem_neighbour *neighbour)
{
	return neighbour && neighbour->usable & HOST_COPIERS;
}

enum hmem_vital_sign hmem_neighbour_vital_sign(const struct hmem_neighbour *neighbour)
{
	return neighbour ? hmem_process_vital_sign(&neighbour->process) : HMEM_SIGN_UNKNOWN;
}

static bool try_engine(struct hmem_neighbour *neighbour, int id, const struct hmem_reading *reading)
{
	int ret;

	if (!(neighbour->usable & 1U << id) || engines[id]->for_devices != !!reading->near->memory)
		return false;
	ret = engines[id]->copy(neighbour, reading);
	if (ret)
		report_once(neighbour, id, ret);
	if (ret == -FI_ENOSYS)
		neighbour->usable &= ~(1U << id);
	return !ret;
}

int hmem_neighbour_copy(struct hmem_neighbour *neighbour, const struct hmem_far_memory *far,
			size_t offset, const struct hmem_near_memory *near, size_t len)
{
	const struct hmem_reading reading = { far, far->addr + offset, near, len };

	if (far->runtime != (near->memory ? near->memory->runtime : HMEM_FAR_HOST) ||
	    !hmem_within(offset, len, 0, UINTPTR_MAX - far->addr))
		return -FI_EOPNOTSUPP;
	for (size_t i = 0; i < ENGINE_COUNT; i++)
		if (try_engine(neighbour, hmem_copier_order[i], &reading))
			return hmem_copier_order[i];
	return -FI_EOPNOTSUPP;
}
