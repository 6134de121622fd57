/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/quirks.h"

#include <fnmatch.h>
#include <stdio.h>

#include "hmem/util.h"

#define FIRST FI_VERSION(1, 0)
#define LATEST UINT32_MAX
#define V FI_VERSION

_Static_assert(HMEM_QUIRK_COUNT <= 64, "struct hmem_quirks has one bit for each quirk");

static const struct row {
	const char *provider; /* A pattern for fnmatch(), matched against PROVIDER/FABRIC. */
	uint32_t first;	      /* The first and last release of libfabric that it applies to. */
	uint32_t last;
	enum hmem_quirk quirk;
	/* The path is under prov/ in libfabric 2.6.0, unless it names another release. */
	const char *source;
} table[] = {
	/* clang-format off */
	{ "verbs/*",         FIRST,    LATEST,   HMEM_QUIRK_HMEM_COSTS_NOTHING,      "verbs/src/verbs_ep.c:1269" },
	{ "verbs/*",         FIRST,    LATEST,   HMEM_QUIRK_NIC_SERVES_RMA,          "verbs/src/verbs_mr.c:151" },
	{ "verbs/*",         V(1, 19), LATEST,   HMEM_QUIRK_READFROM_DIFFERS,        "verbs/src/verbs_cq.c:383" },
	{ "verbs/*",         FIRST,    LATEST,   HMEM_QUIRK_FOLLOWS_EVERY_DESC,      "verbs/src/verbs_ep.c:272" },
	{ "verbs*",          V(1, 20), LATEST,   HMEM_QUIRK_IMPORTS_DMABUF,          "verbs/src/verbs_mr.c:143" },
	{ "verbs*",          FIRST,    LATEST,   HMEM_QUIRK_GIVES_UP_DMABUF,         "verbs/src/verbs_mr.c:112" },
	{ "verbs*",          FIRST,    LATEST,   HMEM_QUIRK_KEEPS_CLOSED_MRS,        "util/src/util_mr_cache.c:409" },
	{ "verbs*",          FIRST,    LATEST,   HMEM_QUIRK_QUERY_BINDS_ADDRESS,     "verbs/src/verbs_init.c:300" },
	{ "verbs;ofi_rxm/*", FIRST,    LATEST,   HMEM_QUIRK_HMEM_COSTS_NOTHING,      "rxm/src/rxm_ep.c:50, given the next row" },
	{ "verbs;ofi_rxm/*", FIRST,    LATEST,   HMEM_QUIRK_HMEM_ON_DOMAIN_SUFFICES, "rxm/src/rxm_ep.c:50" },
	{ "verbs;ofi_rxm/*", FIRST,    LATEST,   HMEM_QUIRK_NIC_SERVES_RMA,          "verbs/src/verbs_mr.c:151" },
	{ "verbs;ofi_rxm/*", FIRST,    LATEST,   HMEM_QUIRK_CRASHES_ON_UNREAD_ARRIVALS, "rxm/src/rxm_conn.c, rxm_close_conn()" },

	{ "*;ofi_rxm/*",     FIRST,    LATEST,   HMEM_QUIRK_IGNORES_DESC,            "rxm/src/rxm_domain.c:511" },
	{ "*;ofi_rxm/*",     FIRST,    LATEST,   HMEM_QUIRK_HANGS_ON_EMPTY_ZE,       "rxm/src/rxm_msg.c:525" },
	{ "*;ofi_rxm/*",     FIRST,    LATEST,   HMEM_QUIRK_EMPTY_SEGMENTS_NEED_MRS, "rxm/src/rxm_rma.c:48" },
	{ "*;ofi_rxm/*",     V(1, 21), LATEST,   HMEM_QUIRK_CAN_DETECT_IFACE,        "rxm/src/rxm_domain.c:515" },
	{ "*;ofi_rxm/*",     FIRST,    LATEST,   HMEM_QUIRK_TAKES_DEVICE_OPERANDS,   "rxm/src/rxm_atomic.c:167" },

	{ "efa/*",           V(1, 18), LATEST,   HMEM_QUIRK_TAKES_DEVICE_OPERANDS,   "efa/src/rdm/efa_rdm_pke_rta.c:66" },
	{ "efa/*",           V(1, 20), LATEST,   HMEM_QUIRK_IMPORTS_DMABUF,          "efa/src/efa_mr.c:315" },
	{ "efa/*",           V(2, 2),  LATEST,   HMEM_QUIRK_HAS_NO_MR_CACHE,         "efa/src/rdm/efa_rdm_mr.c:827" },
	{ "efa/*",           FIRST,    V(2, 1),  HMEM_QUIRK_KEEPS_CLOSED_MRS,        "efa/src/efa_mr.c:155 in 2.1.0" },
	{ "efa/*",           V(2, 5),  LATEST,   HMEM_QUIRK_GIVES_UP_DMABUF,         "efa/src/efa_mr.c:383" },
	{ "efa/*",           V(1, 17), V(1, 17), HMEM_QUIRK_FAILED_QUERY_BREAKS,     "efa/src/efa_user_info.c:591 in 1.17.0" },
	{ "efa/efa",         FIRST,    LATEST,   HMEM_QUIRK_STALE_REMOTE_CONTEXT,    "efa/src/rdm/efa_rdm_ep_utils.c:181" },
	{ "efa/efa",         V(1, 18), LATEST,   HMEM_QUIRK_IPC_WITHIN_NODE,         "efa/src/rdm/efa_rdm_mr.c:770" },
	{ "efa/efa",         V(1, 18), LATEST,   HMEM_QUIRK_HMEM_CLOSES_SHM,         "efa/src/rdm/efa_rdm_ep_fiops.c:1300" },
	{ "efa/efa-direct",  FIRST,    LATEST,   HMEM_QUIRK_HMEM_COSTS_NOTHING,      "efa/src/efa_domain.c:296" },
	{ "efa/efa-direct",  V(2, 5),  LATEST,   HMEM_QUIRK_CHECKS_ACCESS,           "efa/src/efa_mr.c:534" },

	{ "cxi/*",           FIRST,    LATEST,   HMEM_QUIRK_TAKES_DEVICE_OPERANDS,   "cxi/src/cxip_atomic.c:723" },
	{ "cxi/*",           FIRST,    LATEST,   HMEM_QUIRK_KEEPS_CLOSED_MRS,        "cxi/src/cxip_iomm.c:618" },
	{ "cxi/*",           V(2, 5),  LATEST,   HMEM_QUIRK_WRITEMSG_DIFFERS,        "cxi/include/cxip.h:100" },

	{ "opx/*",           V(1, 22), LATEST,   HMEM_QUIRK_SHARES_CACHED_MRS,       "opx/src/fi_opx_mr.c:222" },
	{ "opx/*",           V(1, 18), LATEST,   HMEM_QUIRK_DEVICE_ONLY_FAILS,       "opx/src/fi_opx_mr.c:181" },

	{ "psm3/*",          FIRST,    LATEST,   HMEM_QUIRK_READFROM_DIFFERS,        "psm3/src/psmx3_cq.c:260" },

	{ "*lnx/*",          FIRST,    LATEST,   HMEM_QUIRK_FIRST_QUERY_DECIDES,     "lnx/src/lnx_init.c:597" },
	{ "*lnx/*",          FIRST,    LATEST,   HMEM_QUIRK_REGISTERS_LAZILY,        "lnx/src/lnx_mr.c:103" },

	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_SAFE_TO_PROBE,           "util/src/util_mr_map.c:315" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_NEVER_RECONNECTS,        "shm/src/smr_ep.c:210" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_PEERS_SHARE_DEV_SHM,     "shm/src/smr_util.c:201" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_HAS_NO_MR_CACHE,         "shm/src/smr_domain.c:151" },
	{ "shm/*",           V(1, 20), LATEST,   HMEM_QUIRK_TAKES_DEVICE_OPERANDS,   "shm/src/smr_atomic.c:56" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_REUSES_STALE_SLOTS,      "shm/src/smr_ep.c:210" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_SIGNALS_CQ_DATA,         "shm/src/smr_comp.c:68" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_DEVICE_ONLY_FAILS,       "shm/src/smr_ep.c:391" },
	{ "shm/*",           FIRST,    V(1, 17), HMEM_QUIRK_NEGATIVE_CQ_ERRORS,      "shm/src/smr_comp.c:74 in 1.17.0" },
	{ "shm/*",           FIRST,    LATEST,   HMEM_QUIRK_MOVES_DATA_WITH_CPU,     "shm/src/smr_progress.c" },
	{ "sm2/*",           FIRST,    LATEST,   HMEM_QUIRK_HAS_NO_MR_CACHE,         "sm2/src/sm2_domain.c:84" },

	{ "tcp/*",           FIRST,    LATEST,   HMEM_QUIRK_FORGETS_MULTI_RECV_FLAGS, "tcp/src/xnet_progress.c:665" },
	{ "net/*",           FIRST,    LATEST,   HMEM_QUIRK_FORGETS_MULTI_RECV_FLAGS, "tcp/src/xnet_progress.c:665" },
	{ "tcp*",            FIRST,    LATEST,   HMEM_QUIRK_MOVES_DATA_WITH_CPU,     "tcp/src/xnet_progress.c" },
	{ "net*",            FIRST,    LATEST,   HMEM_QUIRK_MOVES_DATA_WITH_CPU,     "tcp/src/xnet_progress.c" },
	{ "udp;ofi_rxd/*",   FIRST,    V(2, 5),  HMEM_QUIRK_LOSES_FIRST_ADDRESS,     "rxd/src/rxd_av.c, seen in 1.17 and 1.22" },
	{ "udp*",            FIRST,    LATEST,   HMEM_QUIRK_MOVES_DATA_WITH_CPU,     "udp/src/udpx_ep.c" },

	{ "sockets/*",       FIRST,    LATEST,   HMEM_QUIRK_GARBLES_CQ_DATA,         "sockets/src/sock_progress.c:1272" },
	{ "sockets/*",       FIRST,    LATEST,   HMEM_QUIRK_KEEPS_INFO,              "sockets/src/sock_dom.c:166" },
	{ "sockets/*",       FIRST,    LATEST,   HMEM_QUIRK_SIGNAL_CANCELS_READ,     "sockets/src/sock_cq.c:380" },

	/* The simulated NIC is a provider like any other. Its source is in this project. */
	{ "simnic/*",        FIRST,    LATEST,   HMEM_QUIRK_HMEM_COSTS_NOTHING,      "src/sim/nic/domain.c" },
	{ "simnic/*",        FIRST,    LATEST,   HMEM_QUIRK_TAKES_MIXED_VECTORS,     "src/sim/nic/buffers.c" },
	{ "simnic/*",        FIRST,    LATEST,   HMEM_QUIRK_TAKES_DEVICE_OPERANDS,   "src/sim/nic/buffers.c" },
	{ "simnic/*",        FIRST,    LATEST,   HMEM_QUIRK_NEVER_RECONNECTS,        "src/sim/nic/wire.c" },
	{ "simnic/*",        FIRST,    LATEST,   HMEM_QUIRK_HAS_NO_MR_CACHE,         "src/sim/nic/mr.c" },
	{ "simnic/*",        FIRST,    LATEST,   HMEM_QUIRK_IMPORTS_DMABUF,          "src/sim/nic/mr.c" },
	/* clang-format on */
};

struct hmem_quirks hmem_quirks_find(const struct fi_info *info)
{
	const struct fi_fabric_attr *fabric = info->fabric_attr;
	const uint32_t release = fi_version();
	struct hmem_quirks quirks = { 0 };
	char name[2 * FI_NAME_MAX];

	if (!fabric || !fabric->prov_name)
		return quirks;
	snprintf(name, sizeof(name), "%s/%s", fabric->prov_name, fabric->name ? fabric->name : "");
	for (const struct row *row = table; row < table + HMEM_COUNT(table); row++)
		if (release >= row->first && release <= row->last &&
		    !fnmatch(row->provider, name, 0))
			quirks.bits |= 1ULL << row->quirk;
	return quirks;
}
