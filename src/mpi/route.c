/* SPDX-License-Identifier: BSD-2-Clause */
#include "route.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "hmem/mpi_layer.h"
#include "query.h"
#include "stats.h"

/* It is enough to know of this many that MPI has any. */
enum {
	MAX_ENDPOINTS = 64
};

/*
 * MPI opens and closes its endpoints while it starts and ends, when no other thread may call it. So
 * the lock is only for the plugin's calls, which may also be about a library's own endpoints.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct fid_ep *endpoints[MAX_ENDPOINTS];
static atomic_size_t endpoint_count;
/* The endpoint that carries MPI's messages as tagged ones. Its `hook` is NULL if there is none. */
static struct hmem_mpi_endpoint tagged;

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/*
 * Open MPI has two ways into libfabric, which may share a domain. mtl/ofi is part of libmpi or a
 * library of its own. btl/ofi is part of libopen-pal or a library of its own, and copies messages
 * itself.
 */
void hmem_mpi_endpoint_opened(const struct hmem_mpi_endpoint *endpoint)
{
	Dl_info info;
	const char *library = dladdr(endpoint->opener, &info) ? basename(info.dli_fname) : "";
	const bool for_messages =
		starts_with(library, "libmpi") || starts_with(library, "mca_mtl_ofi");

	if (!for_messages && !starts_with(library, "libopen-pal") &&
	    !starts_with(library, "mca_btl_ofi"))
		return;
	pthread_mutex_lock(&lock);
	if (endpoint_count < MAX_ENDPOINTS)
		endpoints[endpoint_count++] = endpoint->fid;
	if (for_messages && endpoint->caps & FI_TAGGED && !tagged.hook)
		tagged = *endpoint;
	pthread_mutex_unlock(&lock);
}

void hmem_mpi_endpoint_closed(const struct fid_ep *fid)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < endpoint_count; i++)
		if (endpoints[i] == fid)
			endpoints[i] = endpoints[--endpoint_count];
	if (tagged.fid == fid)
		tagged.hook = NULL;
	pthread_mutex_unlock(&lock);
}

bool mpi_route_uses_libfabric(void)
{
	return endpoint_count > 0;
}

/* What the library and the environment settle for the life of the process. */
static struct {
	unsigned native_runtimes; /* MPI has its own support for these. */
	bool is_open_mpi;
	bool has_ucx;
	bool uses_ucc; /* Open MPI may reduce on the GPU. */
	bool is_mpich; /* It is MPICH itself, whose ch4:ofi device is known, and no derivative. */
	bool no_local; /* MPICH treats all ranks as if they were on different nodes. */
	bool alone;    /* The rank has its node to itself. */
	bool splits_long; /* MPICH has been told to use a protocol of its own for long messages. */
} facts;

static bool is_on(const char *variable)
{
	const char *value = getenv(variable);

	return value && (strtol(value, NULL, 10) > 0 || !strcasecmp(value, "yes") ||
			 !strcasecmp(value, "true") || !strcasecmp(value, "on"));
}

/* These MPIs have no query, or one that does not say whether their support is switched on. */
static bool is_switched_to_gpu(void)
{
	static const struct {
		const char *library;
		const char *variable;
	} switches[] = { { "Intel", "I_MPI_OFFLOAD" },
			 { "CRAY", "MPICH_GPU_SUPPORT_ENABLED" },
			 { "MVAPICH", "MV2_USE_CUDA" },
			 { "MVAPICH", "MV2_USE_ROCM" },
			 { "MVAPICH", "MVP_ENABLE_GPU" } };

	for (size_t i = 0; i < HMEM_COUNT(switches); i++)
		if (strstr(mpi_library.name, switches[i].library) && is_on(switches[i].variable))
			return true;
	return false;
}

static int note_ucx(struct dl_phdr_info *info, size_t size, void *unused)
{
	facts.has_ucx |= starts_with(basename(info->dlpi_name), "libucp.");
	return 0;
}

static void find_facts(void)
{
	static const char mpich[] = "MPICH Version: ";
	const char *local_ranks = getenv("MPI_LOCALNRANKS");

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (is_switched_to_gpu() || mpi_library_supports(id))
			facts.native_runtimes |= 1U << id;
	dl_iterate_phdr(note_ucx, NULL);
	facts.uses_ucc = is_on("OMPI_MCA_coll_ucc_enable");
	facts.is_open_mpi = starts_with(mpi_library.name, "Open MPI");
	facts.is_mpich = starts_with(mpi_library.name, mpich) &&
			 strtol(mpi_library.name + strlen(mpich), NULL, 10) >= 4;
	facts.no_local = is_on("MPIR_CVAR_NOLOCAL") || is_on("MPIR_CVAR_NO_LOCAL") ||
			 is_on("MPICH_NOLOCAL") || is_on("MPICH_NO_LOCAL");
	facts.alone = local_ranks && !strcmp(local_ranks, "1");
	facts.splits_long = getenv("MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD") != NULL;
}

/* MPI must have been initialised, as its support depends on the components that it has chosen. */
static void learn_facts(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_facts);
}

/* These crash in an Open MPI 5 that has CUDA support, unless UCX does its one-sided calls. */
static bool is_beyond_open_mpi(const struct mpi_call *call)
{
	if (mpi_has(call, ARG_WIN) || mpi_has(call, ARG_BASE))
		return !facts.has_ucx;
	return mpi_has(call, ARG_MESSAGE) ||
	       (mpi_has(call, ARG_OP) && (mpi_has(call, ARG_REQUEST) || !mpi_has(call, ARG_COMM)));
}

/* Open MPI stages a reduction too, but through new pageable memory each time, which is slower. */
static bool is_better_staged(const struct mpi_call *call)
{
	return tagged.hook && mpi_has(call, ARG_OP) && mpi_has(call, ARG_COMM) && !facts.uses_ucc;
}

bool mpi_route_is_native(const struct mpi_call *call, const struct hmem_memory *memory)
{
	learn_facts();
	return facts.native_runtimes & 1U << memory->runtime &&
	       !(facts.is_open_mpi && (is_beyond_open_mpi(call) || is_better_staged(call)));
}

/* Returns the length of a part that any MPI sees as contiguous, or 0 if it has gaps. */
static size_t contiguous_len(const struct mpi_part *part)
{
	struct mpi_datatype *datatype;
	size_t len = 0;

	if (mpi_datatype_get(part->type, &datatype))
		return 0;
	if (!datatype->decoded.simple ||
	    __builtin_mul_overflow(part->count, datatype->decoded.map.size, &len))
		len = 0;
	mpi_datatype_put(datatype);
	return len;
}

/*
 * MPICH copies with the CPU to itself and within its node. A receive from any source, or of a
 * matched message, may turn out to be either.
 */
static bool mpich_uses_network(const struct mpi_call *call, enum mpi_arg buffer, size_t len)
{
	const enum mpi_arg peer = buffer == ARG_SEND_BUF ? ARG_DEST : ARG_SOURCE;
	const mpi_handle comm = mpi_has(call, ARG_COMM) ? mpi_handle_arg(call, ARG_COMM) : 0;
	int rank;

	return facts.is_mpich && (facts.no_local || facts.alone) && !facts.splits_long &&
	       len < tagged.max_msg_size && mpi_has(call, peer) && mpi_int(call, peer) >= 0 &&
	       comm && comm != mpi_abi.comm_null && !pmpi.Comm_rank(comm, &rank) &&
	       rank != mpi_int(call, peer);
}

/* A buffer that runs past its allocation is staged, which gives the program a proper error. */
static bool reaches_hook(const struct mpi_call *call, enum mpi_arg buffer, size_t len,
			 struct hmem_memory memory)
{
	if (!len || hmem_device_check_bounds(&memory, call->arg[buffer], len))
		return false;
	return mpi_has(call, ARG_WIN) || facts.is_open_mpi || mpich_uses_network(call, buffer, len);
}

bool mpi_route_passes(const struct mpi_call *call, enum mpi_arg buffer, const struct mpi_part *part,
		      const struct hmem_memory *memory)
{
	const bool is_bottom = !call->arg[buffer];
	bool passes = mpi_route_is_native(call, memory);
	size_t len = 0;

	if (tagged.hook && !is_bottom && (passes || call->flags & CALL_UNTOUCHED))
		len = contiguous_len(part);
	/* Over libfabric, Open MPI would pack each message into a new device allocation. */
	if (passes && facts.is_open_mpi)
		passes = !is_bottom && (len || !tagged.hook);
	else if (!passes)
		passes = reaches_hook(call, buffer, len, *memory);
	if (passes)
		mpi_count_passed();
	return passes;
}

bool mpi_route_has_rma(void)
{
	learn_facts();
	return facts.is_mpich && facts.no_local && tagged.hook;
}

bool mpi_route_exposes(const struct hmem_memory *memory)
{
	struct fi_hook_hmem_ops *hook = tagged.hook;
	struct fi_hook_hmem_cooperation cooperation;
	struct fi_hook_hmem_route route;

	if (!(tagged.caps & FI_RMA))
		return false;
	if (!hook->query_cooperation(hook, &cooperation) && !cooperation.obstacle)
		return true;
	return hmem_device_is_plain(memory) &&
	       !hook->query_runtime(hook, hmem_runtime_names[memory->runtime], &route) &&
	       route.path == FI_HOOK_HMEM_DIRECT;
}
