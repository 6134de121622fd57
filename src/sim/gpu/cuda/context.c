/* SPDX-License-Identifier: BSD-2-Clause */
/* Contexts, and each thread's stack of them. */
#include "driver.h"

enum {
	MOST_CONTEXTS = 256,
	DEEPEST_STACK = 16,
	API_VERSION = 3020
};

/* The primary contexts come first. Handles are reused, as the real driver's are. */
static struct cu_context contexts[MOST_CONTEXTS];
static _Thread_local struct cu_context *stack[DEEPEST_STACK];
static _Thread_local int capture_mode;

static bool is_context(const void *handle)
{
	const uintptr_t offset = (uintptr_t)handle - (uintptr_t)contexts;

	return offset < sizeof(contexts) && offset % sizeof(contexts[0]) == 0;
}

static struct cu_context *top(void)
{
	return sim_context_depth ? stack[sim_context_depth - 1] : NULL;
}

int cu_current(struct cu_context **context)
{
	const int result = cu_status();

	*context = top();
	if (result)
		return result;
	if (!*context)
		return HMEM_CU_INVALID_CONTEXT;
	return (*context)->id ? 0 : HMEM_CU_CONTEXT_IS_DESTROYED;
}

int cu_check_capture(void)
{
	return sim_capture_allows(capture_mode) ? 0 : HMEM_CU_CAPTURE_UNSUPPORTED;
}

int cu_current_uncaptured(struct cu_context **context)
{
	const int result = cu_current(context);

	return result ? result : cu_check_capture();
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
	const int previous = capture_mode;

	if (!mode || *mode < 0 || *mode > HMEM_CU_CAPTURE_RELAXED)
		return HMEM_CU_INVALID_VALUE;
	capture_mode = *mode;
	*mode = previous;
	return 0;
}

static void activate(struct cu_context *context, int device, unsigned flags)
{
	context->device = device;
	context->flags = flags;
	context->id = sim_new_id();
	sim_state.contexts_created[device]++;
}

static void deactivate(struct cu_context *context)
{
	sim_reset(HMEM_CUDA, context);
	context->id = 0;
	context->flags = 0;
	context->peers = 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	const int result = cu_check_device(device);

	if (result)
		return result;
	sim_lock();
	if (!contexts[device].id)
		activate(&contexts[device], device, contexts[device].flags);
	contexts[device].retains++;
	sim_unlock();
	*context = &contexts[device];
	return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
	int result = cu_check_device(device);

	if (result)
		return result;
	sim_lock();
	if (!contexts[device].retains)
		result = HMEM_CU_INVALID_CONTEXT;
	else if (!--contexts[device].retains)
		deactivate(&contexts[device]);
	sim_unlock();
	return result;
}

int cuDevicePrimaryCtxReset_v2(int device)
{
	const int result = cu_check_device(device);

	if (result)
		return result;
	sim_lock();
	deactivate(&contexts[device]);
	sim_unlock();
	return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
	const int result = cu_check_device(device);

	if (result)
		return result;
	*flags = contexts[device].flags;
	*active = contexts[device].id != 0;
	return 0;
}

int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags)
{
	const int result = cu_check_device(device);

	if (!result)
		contexts[device].flags = flags;
	return result;
}

static int push(void *context)
{
	if (!is_context(context))
		return HMEM_CU_INVALID_CONTEXT;
	if (sim_context_depth == DEEPEST_STACK) {
		sim_fault("contexts are being pushed and never popped");
		return HMEM_CU_OUT_OF_MEMORY;
	}
	stack[sim_context_depth++] = context;
	return 0;
}

SIMGPU_API int cuCtxCreate_v2(void **context, unsigned flags, int device)
{
	const int result = cu_check_device(device);
	int slot = SIMGPU_DEVICES;

	if (result)
		return result;
	sim_lock();
	while (slot < MOST_CONTEXTS && contexts[slot].id)
		slot++;
	if (slot < MOST_CONTEXTS)
		activate(&contexts[slot], device, flags);
	sim_unlock();
	if (slot == MOST_CONTEXTS)
		return HMEM_CU_OUT_OF_MEMORY;
	*context = &contexts[slot];
	return push(*context);
}

/* What CUDA 13's header makes of cuCtxCreate. */
SIMGPU_API int cuCtxCreate_v4(void **context, const void *parameters, unsigned flags, int device)
{
	return cuCtxCreate_v2(context, flags, device);
}

SIMGPU_API int cuCtxDestroy_v2(void *handle)
{
	struct cu_context *context = handle;
	const int result = cu_status();

	if (result)
		return result;
	if (!is_context(context) || context < &contexts[SIMGPU_DEVICES] || !context->id)
		return HMEM_CU_INVALID_CONTEXT;
	sim_lock();
	deactivate(context);
	sim_unlock();
	if (top() == context)
		sim_context_depth--;
	return 0;
}

int cuCtxPushCurrent_v2(void *context)
{
	const int result = cu_begin(SIMGPU_CONTEXT);

	return result ? result : push(context);
}

int cuCtxPopCurrent_v2(void **context)
{
	const int result = cu_status();

	if (result || !sim_context_depth)
		return result ? result : HMEM_CU_INVALID_CONTEXT;
	if (context)
		*context = top();
	sim_context_depth--;
	return 0;
}

int cuCtxSetCurrent(void *context)
{
	const int result = cu_begin(SIMGPU_CONTEXT);

	if (result || (context && !is_context(context)))
		return result ? result : HMEM_CU_INVALID_CONTEXT;
	if (sim_context_depth)
		sim_context_depth--;
	return context ? push(context) : 0;
}

int cuCtxGetCurrent(void **context)
{
	const int result = cu_status();

	if (!result)
		*context = top();
	return result;
}

/* This one still answers for a primary context that has been reset. */
int cuCtxGetDevice(int *device)
{
	struct cu_context *context;
	const int result = cu_current(&context);

	if (result && result != HMEM_CU_CONTEXT_IS_DESTROYED)
		return result;
	*device = context->device;
	return 0;
}

int cuCtxGetId(void *handle, unsigned long long *id)
{
	struct cu_context *context = handle;
	const int result = handle ? cu_status() : cu_current(&context);

	if (result || !is_context(context))
		return result ? result : HMEM_CU_INVALID_CONTEXT;
	*id = context->id;
	return *id ? 0 : HMEM_CU_CONTEXT_IS_DESTROYED;
}

/* Every context maps pinned memory, and reports the flag for that. */
int cuCtxGetFlags(unsigned *flags)
{
	struct cu_context *context;
	const int result = cu_current(&context);

	if (!result)
		*flags = context->flags | HMEM_CU_CTX_MAP_HOST;
	return result;
}

/* This does no more than cuda.h says: it takes no MAP_HOST, and waits for no earlier copy. */
int cuCtxSetFlags(unsigned flags)
{
	struct cu_context *context;
	const int result = sim_call(SIMGPU_ORDER) ? cu_current(&context) : HMEM_CU_UNKNOWN;

	if (result || sim_state.switches.cuda_no_context_flags)
		return result ? result : HMEM_CU_NOT_SUPPORTED;
	if (flags & HMEM_CU_CTX_MAP_HOST)
		return HMEM_CU_INVALID_VALUE;
	context->flags = flags;
	return 0;
}

int cuCtxSynchronize(void)
{
	struct cu_context *context;
	const int result =
		sim_call(SIMGPU_WAIT) ? cu_current_uncaptured(&context) : HMEM_CU_UNKNOWN;

	if (!result)
		sim_wait(&(struct sim_stream){ .owner = context, .blocking = true }, SIM_ALL_WORK);
	return result;
}

/* Every context since CUDA 3.2 reports that version. */
int cuCtxGetApiVersion(void *handle, unsigned *version)
{
	unsigned long long id;
	const int result = cuCtxGetId(handle, &id);

	if (!result)
		*version = API_VERSION;
	return result;
}

/* A device without priorities reports 0 for both. */
int cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
	struct cu_context *context;

	if (least)
		*least = 0;
	if (greatest)
		*greatest = 0;
	return cu_current(&context);
}

/* Only kernels need peer access, so all that shows of it is these calls' errors. */
static int set_peer_access(const struct cu_context *peer, bool enabled)
{
	struct cu_context *context;
	const int result = cu_current(&context);
	unsigned bit;

	if (result || !is_context(peer) || !peer->id)
		return result ? result : HMEM_CU_INVALID_CONTEXT;
	if (peer->device == context->device)
		return HMEM_CU_INVALID_DEVICE;
	bit = 1U << peer->device;
	if (enabled)
		return atomic_fetch_or(&context->peers, bit) & bit ? SIM_CU_PEER_ALREADY_ENABLED :
								     0;
	return atomic_fetch_and(&context->peers, ~bit) & bit ? 0 : SIM_CU_PEER_NOT_ENABLED;
}

int cuCtxEnablePeerAccess(void *peer, unsigned flags)
{
	return flags ? HMEM_CU_INVALID_VALUE : set_peer_access(peer, true);
}

int cuCtxDisablePeerAccess(void *peer)
{
	return set_peer_access(peer, false);
}
