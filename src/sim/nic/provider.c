/* SPDX-License-Identifier: BSD-2-Clause */
/* The provider's entry point. */
#include <rdma/providers/fi_prov.h>

#include "hmem/log.h"
#include "wire.h"

static struct fi_provider provider = {
	/* Of two providers with one name, libfabric hides that with the lower version. */
	.version = FI_VERSION(32767, 0),
	/* libfabric skips a provider that is older than the API which the application asks for. */
	.fi_version = FI_VERSION(32767, 0),
	.getinfo = simnic_getinfo,
	.fabric = simnic_fabric_open,
};

/* Locking across the fork would take the simulated GPU's lock and ours in the wrong order. */
static void resume_child(void)
{
	if (simnic_lock_reset())
		simnic_wire_disown();
}

FI_EXT_INI;

FI_EXT_INI
{
	if (!hmem_log_provider) {
		if (!simnic_profile_choose())
			return NULL;
		provider.name = simnic_profile()->name;
		hmem_log_provider = &provider;
		pthread_atfork(NULL, NULL, resume_child);
	}
	return &provider;
}
