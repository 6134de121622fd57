/* SPDX-License-Identifier: BSD-2-Clause */
/* What the whole process shares: the lock, the switches, and failures on demand. */
#include <stdio.h>

#include "nic.h"

static struct simnic_state state;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct simnic_state *simnic_state(void)
{
	return &state;
}

void simnic_lock(void)
{
	pthread_mutex_lock(&lock);
}

void simnic_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

const struct simnic_switches *simnic_switches(void)
{
	return &state.switches;
}

uint64_t simnic_mode(void)
{
	return state.switches.mode | simnic_profile()->mode;
}

int simnic_mr_mode(void)
{
	return state.switches.mr_mode | simnic_profile()->mr_mode;
}

/* A switch overrides the profile, and 0 leaves the choice to the next. */
static size_t choose_limit(size_t by_switch, size_t by_profile, size_t by_default)
{
	if (by_switch)
		return by_switch;
	return by_profile ? by_profile : by_default;
}

size_t simnic_inject_size(void)
{
	return choose_limit(0, simnic_profile()->inject_size, SIMNIC_INJECT_SIZE);
}

size_t simnic_iov_limit(void)
{
	return choose_limit(state.switches.iov_limit, simnic_profile()->iov_limit, 8);
}

size_t simnic_target_limit(void)
{
	return choose_limit(0, simnic_profile()->iov_limit, SIMNIC_TARGET_LIMIT);
}

size_t simnic_key_size(void)
{
	const size_t by_profile =
		simnic_mr_mode() & FI_MR_PROV_KEY ? 0 : simnic_profile()->client_key_size;

	return hmem_min(choose_limit(state.switches.mr_key_size, by_profile, 8), 8);
}

size_t simnic_max_msg_size(void)
{
	return choose_limit(state.switches.max_msg_size, simnic_profile()->max_msg_size,
			    SIZE_MAX / 4);
}

size_t simnic_prefix_size(void)
{
	return simnic_mode() & FI_MSG_PREFIX ? SIMNIC_PREFIX_SIZE : 0;
}

static bool is_due_to_fail(void)
{
	long left = state.fail_countdown;

	do {
		if (left <= 0)
			return false;
		if (left == 1 && state.fail_always)
			return true;
	} while (!atomic_compare_exchange_weak(&state.fail_countdown, &left, left - 1));
	return left == 1;
}

int simnic_enter(enum simnic_call call)
{
	void (*const observer)(enum simnic_call) = state.observer;
	int error;

	if (observer)
		observer(call);
	if (!(state.fail_kinds & 1U << call) || !is_due_to_fail())
		return 0;
	error = state.fail_error;
	return error ? -error : -FI_EIO;
}

int simnic_violation(const char *rule, const void *addr)
{
	state.violations++;
	fprintf(stderr, "simnic: violation at %p: %s\n", addr, rule);
	return -FI_EINVAL;
}

ssize_t simnic_unsupported(void)
{
	return -FI_ENOSYS;
}

void simnic_join(size_t *parent_users)
{
	simnic_lock();
	++*parent_users;
	simnic_unlock();
}

int simnic_leave(size_t *parent_users, const size_t *users)
{
	bool busy;

	simnic_lock();
	busy = *users;
	if (!busy)
		--*parent_users;
	simnic_unlock();
	return busy ? -FI_EBUSY : 0;
}

bool simnic_lock_reset(void)
{
	if (!pthread_mutex_trylock(&lock))
		return !pthread_mutex_unlock(&lock);
	pthread_mutex_init(&lock, NULL);
	return false;
}
