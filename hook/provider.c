/* SPDX-License-Identifier: BSD-2-Clause */
/* The plugin's entry point. */
#include <rdma/providers/fi_prov.h>

#include "hmem/log.h"
#include "hmem/settings.h"
#include "inner/library.h"
#include "inner/negotiate.h"
#include "inner/nesting.h"
#include "object/fabric.h"
#include "object/report.h"
#include "peer/ops.h"
#include "preload/hook_list.h"
#include "preload/plugin.h"

#pragma weak hmem_preload_attach

/* Of two providers with one name, libfabric keeps the higher version. */
#define OUTRANKING_VERSION FI_VERSION(32767, 0)

/* libfabric passes the provider that has opened the fabric as the context. */
static int wrap_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return hmem_fabric_wrap(attr, context, &hmem_peer_ops, fabric);
}

static struct fi_provider provider = {
	.version = OUTRANKING_VERSION,
	.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
	.name = HMEM_HOOK_PROVIDER,
	.getinfo = NULL, /* A provider with no getinfo is a hook. */
	.fabric = wrap_fabric,
	.cleanup = NULL, /* It would also run when libfabric drops a second copy of the plugin. */
};

static int decline_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static atomic_bool warned;

	if (!atomic_exchange(&warned, true))
		hmem_complain(
			"not hooking this fabric, so device buffers will not work on it: the "
			"hook serves one shared libfabric in each process, and this is another "
			"copy; link everything to the same libfabric.so");
	return -FI_ENOSYS;
}

/* This is given to a libfabric that we cannot serve, or it would run its built-in hook instead. */
static struct fi_provider declining_provider = {
	.version = OUTRANKING_VERSION,
	.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
	.name = HMEM_HOOK_PROVIDER,
	.fabric = decline_fabric,
};

/* Returns whether PEER is on. A bad value counts as off, and is reported when a domain opens. */
static bool cooperates(void)
{
	struct hmem_settings settings = hmem_settings_default;
	char *text = NULL;

	if (!fi_param_get_str(&provider, "PEER", &text) && text)
		hmem_settings_apply(&settings, "PEER", text);
	return settings.peer;
}

/* A provider that makes a query in the middle of one of our calls needs its own handles. */
static struct fid *wrap_for_program(struct fid *inner)
{
	return hmem_inside_provider() ? inner : hmem_directory_find(inner);
}

static struct hmem_plugin services = {
	.serves = hmem_library_holds,
	.cooperates = cooperates,
	.has_statistics = hmem_report_has_domains,
	.note_hints = hmem_note_hints,
	.unwrap = hmem_directory_unwrap,
	.wrap = wrap_for_program,
};

FI_EXT_INI;

/* libfabric calls this once for each place where it finds the plugin, under its own lock. */
FI_EXT_INI
{
	const int ret = hmem_library_bind(__builtin_return_address(0));

	if (ret)
		return ret == -FI_EALREADY ? &provider : &declining_provider;
	hmem_log_provider = &provider;
	hmem_settings_define();
	if (hmem_preload_attach)
		hmem_preload_attach(&services);
	return &provider;
}
