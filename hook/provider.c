/* SPDX-License-Identifier: BSD-2-Clause */
/* The plugin's entry point. */
#include <rdma/providers/fi_prov.h>

#include "fabric.h"
#include "hmem/log.h"
#include "hmem/settings.h"
static struct fi_provider provider = {
	/* Of two providers with one name, libfabric keeps the higher version. */
	.version = FI_VERSION(32767, 0),
	.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
	.name = "ofi_hook_hmem",
	.getinfo = NULL, /* which makes it a hook */
	.fabric = hmem_fabric_wrap,
	.cleanup = NULL, /* it would also run when libfabric drops a second copy of us */
};

FI_EXT_INI;

/* libfabric calls this once for each place where it finds the plugin, under its own lock. */
FI_EXT_INI
{
	if (!hmem_log_provider) {
		hmem_log_provider = &provider;
		hmem_settings_define();
	}
	return &provider;
}
