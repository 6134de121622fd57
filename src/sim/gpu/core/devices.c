/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of the machine's devices each runtime sees, and what identifies them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

struct view {
	int count;
	int slots[SIMGPU_DEVICES];
};

static struct view views[HMEM_RUNTIME_COUNT];

void sim_slot_uuid(int slot, unsigned char uuid[SIM_UUID_BYTES])
{
	memset(uuid, 0, SIM_UUID_BYTES);
	uuid[0] = (unsigned char)(slot + 1);
}

/* Returns the slot that one entry of a list names, by an index into `all` or by a UUID, or -1. */
static int parse_entry(const struct view *all, const char *entry, size_t len)
{
	const size_t shortest_uuid = strlen("GPU-01");

	for (int i = 0; i < all->count; i++) {
		char uuid[48];

		snprintf(uuid, sizeof(uuid), "GPU-%02x000000-0000-0000-0000-000000000000",
			 all->slots[i] + 1);
		if (len == 1 ? *entry == '0' + i :
			       len >= shortest_uuid && !strncmp(entry, uuid, len))
			return all->slots[i];
	}
	return -1;
}

static bool has_slot(const struct view *view, int slot)
{
	for (int i = 0; i < view->count; i++)
		if (view->slots[i] == slot)
			return true;
	return false;
}

/* Keeps the devices that the variable lists, in its order, up to the first that does not exist. */
static void narrow(struct view *view, const char *variable)
{
	static atomic_bool told;
	const char *list = getenv(variable);
	const struct view all = *view;
	char why[128];
	int slot;

	if (!list || !all.count)
		return;
	view->count = 0;
	while ((slot = parse_entry(&all, list, strcspn(list, ","))) >= 0) {
		if (!has_slot(view, slot))
			view->slots[view->count++] = slot;
		list += strcspn(list, ",");
		list += *list == ',';
	}
	snprintf(why, sizeof(why), "%s leaves none of the devices 0 to %d", variable,
		 all.count - 1);
	if (!view->count)
		sim_explain(&told, why);
}

static bool has_value(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value;
}

/* An empty list hides every device from CUDA and from HSA, but HIP ignores one. */
static void narrow_hip(struct view *view)
{
	narrow(view, "ROCR_VISIBLE_DEVICES");
	if (has_value("HIP_VISIBLE_DEVICES"))
		narrow(view, "HIP_VISIBLE_DEVICES");
	else if (has_value("CUDA_VISIBLE_DEVICES"))
		narrow(view, "CUDA_VISIBLE_DEVICES");
}

static struct view whole_machine(void)
{
	struct view view = { .count = SIMGPU_DEVICES };

	for (int slot = 0; slot < SIMGPU_DEVICES; slot++)
		view.slots[slot] = slot;
	return view;
}

unsigned sim_hsa_slots(void)
{
	struct view view = whole_machine();
	unsigned slots = 0;

	narrow(&view, "ROCR_VISIBLE_DEVICES");
	for (int i = 0; i < view.count; i++)
		slots |= 1U << view.slots[i];
	return slots;
}

bool sim_choose_devices(enum hmem_runtime_id runtime)
{
	struct view view = whole_machine();

	if (runtime == HMEM_CUDA)
		narrow(&view, "CUDA_VISIBLE_DEVICES");
	else if (runtime == HMEM_HIP)
		narrow_hip(&view);

	/* A runtime keeps the devices that it first found, so that readers need no lock. */
	sim_lock();
	if (!views[runtime].count)
		views[runtime] = view;
	view.count = views[runtime].count;
	sim_unlock();
	return view.count > 0;
}

int sim_device_count(enum hmem_runtime_id runtime)
{
	return views[runtime].count;
}

int sim_device_slot(enum hmem_runtime_id runtime, int device)
{
	return views[runtime].slots[device];
}
