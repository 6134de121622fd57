/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the hook knows of particular providers, beyond what their attributes say. quirks.c has the
 * one table that gives each fact its providers, its releases and the source line that shows it.
 */
#ifndef HMEM_HOOK_INNER_QUIRKS_H
#define HMEM_HOOK_INNER_QUIRKS_H

#include <stdbool.h>

#include <rdma/fabric.h>

enum hmem_quirk {
	/*
	 * Things that a provider can do. The hook assumes none of them, so a provider that is not
	 * in the table gets the cautious behaviour.
	 */

	/* FI_HMEM on the domain does not slow host traffic down, and creates no GPU context. */
	HMEM_QUIRK_HMEM_COSTS_NOTHING,
	/* It moves device memory on endpoints without FI_HMEM, provided that the domain has it. */
	HMEM_QUIRK_HMEM_ON_DOMAIN_SUFFICES,
	/* It looks at the descriptor of every segment of a vector, and not only at the first. */
	HMEM_QUIRK_TAKES_MIXED_VECTORS,
	/* It reads an atomic's operand and compare value from device memory. */
	HMEM_QUIRK_TAKES_DEVICE_OPERANDS,
	/* It keeps no MR cache, which would check only the first mapping under a buffer. */
	HMEM_QUIRK_HAS_NO_MR_CACHE,
	/* It registers a dma-buf at once, bypasses its cache, and keeps no file descriptor. */
	HMEM_QUIRK_IMPORTS_DMABUF,
	/* Only the NIC touches the target of a read or write, and the kernel checks its address. */
	HMEM_QUIRK_NIC_SERVES_RMA,
	/* With FI_OFI_RXM_DETECT_HMEM_IFACE, it finds the iface of a buffer by itself. */
	HMEM_QUIRK_CAN_DETECT_IFACE,
	/* It never resumes with a peer that has restarted, so -FI_EAGAIN cannot mean that. */
	HMEM_QUIRK_NEVER_RECONNECTS,
	/* All its peers are processes of this user on this node, and see the same /dev/shm. */
	HMEM_QUIRK_PEERS_SHARE_DEV_SHM,
	/* A trial registration has no side effect, and fails for an iface that libfabric lacks. */
	HMEM_QUIRK_SAFE_TO_PROBE,

	/* Things that the hook has to work around on the providers that do them. */

	/* Without FI_MR_LOCAL, it registers long buffers again by itself, as host memory. */
	HMEM_QUIRK_IGNORES_DESC,
	/* It never completes an empty send from Level Zero memory. */
	HMEM_QUIRK_HANGS_ON_EMPTY_ZE,
	/* Once it has failed to export one buffer as a dma-buf, it never tries another. */
	HMEM_QUIRK_GIVES_UP_DMABUF,
	/* Its cache keeps closed MRs, and their memory, until a registration fails. */
	HMEM_QUIRK_KEEPS_CLOSED_MRS,
	/* For a range inside a cached MR, it returns that MR, with its key and base address. */
	HMEM_QUIRK_SHARES_CACHED_MRS,
	/* It sends device memory within the node by IPC, which can fail and has no fallback. */
	HMEM_QUIRK_IPC_WITHIN_NODE,
	/* Below API 1.18, FI_HMEM closes its shm unless FI_OPT_CUDA_API_PERMITTED is set. */
	HMEM_QUIRK_HMEM_CLOSES_SHM,
	/* The first fi_getinfo() of a process decides which capabilities it will ever offer. */
	HMEM_QUIRK_FIRST_QUERY_DECIDES,
	/* A fi_getinfo() that fails frees state which the infos of earlier calls still need. */
	HMEM_QUIRK_FAILED_QUERY_BREAKS,
	/* It reports the later messages of a multi-receive buffer by the default flags. */
	HMEM_QUIRK_FORGETS_MULTI_RECV_FLAGS,
	/* An unexpected message loses its remote CQ data, or gets that of another message. */
	HMEM_QUIRK_GARBLES_CQ_DATA,
	/* An empty segment needs an MR, unless it is injected. Only a send may have no segment. */
	HMEM_QUIRK_EMPTY_SEGMENTS_NEED_MRS,
	/* After fi_av_remove(), it gives the next peer that slot, with the state of the last. */
	HMEM_QUIRK_REUSES_STALE_SLOTS,
	/* It reports an unsignalled receive if the message has remote CQ data. */
	HMEM_QUIRK_SIGNALS_CQ_DATA,
	/* Closing an endpoint crashes if something has arrived since the last poll. */
	HMEM_QUIRK_CRASHES_ON_UNREAD_ARRIVALS,
	/* fi_av_lookup() fails for the first address that was inserted. */
	HMEM_QUIRK_LOSES_FIRST_ADDRESS,
	/* The CPU moves its bytes, so each further message of a rendezvous delays the data. */
	HMEM_QUIRK_MOVES_DATA_WITH_CPU,

	/*
	 * Reasons for what the hook does on every provider. No code tests for these, but a change
	 * that forgets one breaks the providers that have it.
	 */

	/* fi_cq_readfrom() or fi_cq_sreadfrom() can fail or crash where the plain call works. */
	HMEM_QUIRK_READFROM_DIFFERS,
	/* fi_writemsg() refuses the remote CQ data that fi_writedata() takes. */
	HMEM_QUIRK_WRITEMSG_DIFFERS,
	/* It keeps pointers into the fi_info that an object was opened with. */
	HMEM_QUIRK_KEEPS_INFO,
	/* It binds the source address in the hints, so a query fails while that is in use. */
	HMEM_QUIRK_QUERY_BINDS_ADDRESS,
	/* It refuses access flags that the NIC cannot serve, even if they are never used. */
	HMEM_QUIRK_CHECKS_ACCESS,
	/* It follows every pointer in an array of descriptors. */
	HMEM_QUIRK_FOLLOWS_EVERY_DESC,
	/* FI_HMEM_DEVICE_ONLY is refused, or turns on IPC that has no fallback. */
	HMEM_QUIRK_DEVICE_ONLY_FAILS,
	/* It accepts any registration, and refuses the memory only when a transfer is posted. */
	HMEM_QUIRK_REGISTERS_LAZILY,
	/* The entry for a peer's write can have the context of an earlier, unrelated operation. */
	HMEM_QUIRK_STALE_REMOTE_CONTEXT,
	/* The error code in a CQ entry can be negative. */
	HMEM_QUIRK_NEGATIVE_CQ_ERRORS,
	/* A blocking read that fi_cq_signal() ends returns -FI_ECANCELED. */
	HMEM_QUIRK_SIGNAL_CANCELS_READ,

	HMEM_QUIRK_COUNT
};

/* The quirks of one provider. */
struct hmem_quirks {
	uint64_t bits;
};

/* Looks up the provider that `info` names, for the running release of libfabric. */
struct hmem_quirks hmem_quirks_find(const struct fi_info *info);

/* Returns whether `quirk` is one of the provider's quirks. */
static inline bool hmem_has_quirk(struct hmem_quirks quirks, enum hmem_quirk quirk)
{
	return quirks.bits & 1ULL << quirk;
}

#endif
