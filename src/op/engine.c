/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/engine.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hmem/log.h"
#include "hmem/tracker.h"

enum {
	SWEEP_INTERVAL_MS = 1000,
	SWEEP_STEP = 256
};

void hmem_engine_init(struct hmem_engine *engine)
{
	hmem_records_init(&engine->records);
	pthread_mutex_init(&engine->lock, NULL);
}

void hmem_engine_destroy(struct hmem_engine *engine)
{
	struct hmem_tracker *tracker;
	struct hmem_tracker *next;

	SLIST_FOREACH_SAFE(tracker, &engine->trackers, link, next)
		free(tracker);
	hmem_records_destroy(&engine->records);
	pthread_mutex_destroy(&engine->lock);
}

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, capabilities) &&
	       capabilities[0].effective & 1U << CAP_IPC_LOCK;
}

/*
 * Registered memory counts against RLIMIT_MEMLOCK. The provider needs some for itself, and the hook
 * never hears when that fails, so idle bounce buffers may keep only a small part of the limit.
 */
static size_t idle_memlock_share(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || may_lock_any_amount())
		return SIZE_MAX;
	return limit.rlim_cur / 8;
}

void hmem_space_open(struct hmem_engine *engine, struct hmem_space *space,
		     struct hmem_registrar *registrar)
{
	const struct hmem_cache_config cache = {
		.registrar = registrar,
		.counters = &engine->counters,
		.max_count = engine->settings.cache_max_count,
		.max_bytes = engine->settings.cache_max_size,
		/* Where a refusal is an error, the application's retry deserves a real try. */
		.remember_refusals = engine->settings.mode != HMEM_MODE_DIRECT,
		.single_threaded = engine->abilities.single_threaded,
	};
	const struct hmem_bounce_config bounces = {
		.registrar = engine->abilities.registers_host ? registrar : NULL,
		.counters = &engine->counters,
		.max_bytes = engine->settings.bounce_max_size,
		.max_idle_bytes =
			engine->abilities.registers_host ? idle_memlock_share() : SIZE_MAX,
		.single_threaded = engine->abilities.single_threaded,
	};

	hmem_cache_init(&space->cache, &cache);
	hmem_bounce_init(&space->bounces, &bounces);
	pthread_mutex_lock(&engine->lock);
	LIST_INSERT_HEAD(&engine->spaces, space, link);
	pthread_mutex_unlock(&engine->lock);
}

void hmem_space_flush(struct hmem_space *space)
{
	hmem_cache_flush(&space->cache);
	hmem_bounce_flush(&space->bounces);
}

void hmem_space_close(struct hmem_engine *engine, struct hmem_space *space)
{
	pthread_mutex_lock(&engine->lock);
	LIST_REMOVE(space, link);
	pthread_mutex_unlock(&engine->lock);
	hmem_space_flush(space);
}

void hmem_engine_flush(struct hmem_engine *engine)
{
	struct hmem_space *space;

	pthread_mutex_lock(&engine->lock);
	LIST_FOREACH(space, &engine->spaces, link)
		hmem_space_flush(space);
	pthread_mutex_unlock(&engine->lock);
}

bool hmem_engine_flush_others(struct hmem_engine *engine, const struct hmem_space *except)
{
	struct hmem_space *space;
	bool any = false;

	pthread_mutex_lock(&engine->lock);
	LIST_FOREACH(space, &engine->spaces, link)
		if (space != except)
			any |= hmem_cache_flush(&space->cache);
	pthread_mutex_unlock(&engine->lock);
	return any;
}

bool hmem_engine_sweep_if_due(struct hmem_engine *engine)
{
	const int64_t now = hmem_coarse_ms();
	struct hmem_space *space;
	bool first;

	if (now < engine->next_sweep || pthread_mutex_trylock(&engine->lock))
		return false;
	first = !engine->next_sweep;
	engine->next_sweep = now + SWEEP_INTERVAL_MS;
	LIST_FOREACH(space, &engine->spaces, link)
		hmem_cache_sweep(&space->cache, first ? 0 : SWEEP_STEP);
	pthread_mutex_unlock(&engine->lock);
	return true;
}

void hmem_engine_stats(struct hmem_engine *engine, struct fi_hook_hmem_stats *stats)
{
	struct hmem_tracker *tracker;

	hmem_counters_read(&engine->counters, stats);
	pthread_mutex_lock(&engine->lock);
	SLIST_FOREACH(tracker, &engine->trackers, link)
		hmem_tracker_add_stats(tracker, stats);
	pthread_mutex_unlock(&engine->lock);
}

enum fi_hook_hmem_reason hmem_engine_obstacle(const struct hmem_engine *engine,
					      const struct hmem_memory *memory)
{
	const enum fi_hook_hmem_reason reason = engine->abilities.obstacle[memory->runtime];

	return !reason && memory->flags & HMEM_MEMORY_HOST_LOCATED ? FI_HOOK_HMEM_HOST_LOCATED :
								     reason;
}

enum fi_hook_hmem_reason hmem_engine_explain(struct hmem_engine *engine,
					     const struct hmem_memory *memory, int error)
{
	if (error == HMEM_ERROR_UNORDERED)
		return FI_HOOK_HMEM_UNORDERED;
	if (error == HMEM_ERROR_MAPPINGS)
		return FI_HOOK_HMEM_MAPPINGS;
	if (error == -FI_ENOSYS && hmem_device_is_plain(memory)) {
		engine->abilities.obstacle[memory->runtime] = FI_HOOK_HMEM_NO_IFACE;
		return FI_HOOK_HMEM_NO_IFACE;
	}
	return hmem_is_lack_of_room(error) ? FI_HOOK_HMEM_REG_NO_ROOM : FI_HOOK_HMEM_REG_REFUSED;
}

enum fi_hook_hmem_path hmem_engine_path(const struct hmem_engine *engine,
					enum fi_hook_hmem_reason reason)
{
	if (!reason)
		return FI_HOOK_HMEM_DIRECT;
	return engine->settings.mode == HMEM_MODE_DIRECT ? FI_HOOK_HMEM_REFUSED :
							   FI_HOOK_HMEM_STAGED;
}

void hmem_engine_warn_of_staging(struct hmem_engine *engine, enum fi_hook_hmem_reason reason)
{
	const unsigned bit = 1U << reason;

	if (!(engine->warned & bit) && !(atomic_fetch_or(&engine->warned, bit) & bit))
		HMEM_WARN("staging device memory through the host: %s", hmem_reason_text(reason));
}

int hmem_engine_allow_staging(struct hmem_engine *engine, enum fi_hook_hmem_reason reason)
{
	switch (reason) {
	case FI_HOOK_HMEM_MODE_STAGE:
	case FI_HOOK_HMEM_INJECT:
	case FI_HOOK_HMEM_COLLECTIVE:
	case FI_HOOK_HMEM_OPERAND:
	case FI_HOOK_HMEM_EMPTY:
	case FI_HOOK_HMEM_SAME_NODE:
		/* These are no fallback: one was asked for, and the others have no direct form. */
	case FI_HOOK_HMEM_POST_REFUSED:
		/* This one is only a guess until the provider has accepted the staged call. */
		return 0;
	default:
		break;
	}
	if (engine->settings.mode == HMEM_MODE_DIRECT)
		return HMEM_REFUSE(
			reason == FI_HOOK_HMEM_REG_NO_ROOM ? FI_ENOMEM : FI_EOPNOTSUPP,
			"cannot move device memory directly: %s; set " HMEM_SETTING_PREFIX
			"MODE=auto to stage it",
			hmem_reason_text(reason));
	hmem_engine_warn_of_staging(engine, reason);
	return 0;
}
