/* SPDX-License-Identifier: BSD-2-Clause */
#include "handles.h"

#include <rdma/fi_errno.h>

/* Every object begins with its struct fid. */
static void *unwrap(const struct hmem_plugin *plugin, void *handle)
{
	for (; plugin && handle; plugin = plugin->next)
		handle = plugin->unwrap(handle);
	return handle;
}

static void *wrap(const struct hmem_plugin *plugin, void *handle)
{
	for (; plugin && handle; plugin = plugin->next)
		handle = plugin->wrap(handle);
	return handle;
}

static void translate(const struct hmem_plugin *plugins, struct fi_info *info,
		      void *(*change)(const struct hmem_plugin *plugin, void *handle))
{
	info->handle = change(plugins, info->handle);
	if (info->fabric_attr)
		info->fabric_attr->fabric = change(plugins, info->fabric_attr->fabric);
	if (info->domain_attr)
		info->domain_attr->domain = change(plugins, info->domain_attr->domain);
}

static bool is_ours(const struct hmem_plugin *plugins, void *handle)
{
	return unwrap(plugins, handle) != handle;
}

static bool holds_ours(const struct hmem_plugin *plugins, const struct fi_info *hints)
{
	return is_ours(plugins, hints->handle) ||
	       (hints->fabric_attr && is_ours(plugins, hints->fabric_attr->fabric)) ||
	       (hints->domain_attr && is_ours(plugins, hints->domain_attr->domain));
}

int hmem_handles_unwrap(const struct hmem_plugin *plugins, const struct hmem_query *query,
			struct fi_info **copy)
{
	*copy = NULL;
	if (!query->hints || !holds_ours(plugins, query->hints))
		return 0;
	*copy = query->libfabric.dupinfo(query->hints);
	if (!*copy)
		return -FI_ENOMEM;
	translate(plugins, *copy, unwrap);
	return 0;
}

void hmem_handles_wrap(const struct hmem_plugin *plugins, struct fi_info *offers)
{
	for (; offers; offers = offers->next)
		translate(plugins, offers, wrap);
}
