/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/fabric.h"

#include "hmem/device.h"
#include "hmem/log.h"
#include "inner/nesting.h"
#include "object/cm.h"
#include "object/domain.h"
#include "object/eq.h"
#include "object/sets.h"

static int fabric_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
			  uint64_t flags, void *context)
{
	struct hmem_fabric *fabric = HMEM_SELF(struct hmem_fabric, fid);

	/*
	 * If the stack could not be unwound when the fabric was opened, this is the first sign that
	 * it is a provider's own.
	 */
	if (hmem_inside_provider() && fabric->object.refs == 1)
		fabric->passes_through = true;

	/* A peer domain's completions go straight to their owner, where we cannot see them. */
	if (fabric->passes_through || flags & FI_PEER || !info || !info->domain_attr)
		return hmem_open_inner_domain(fabric, info, domain, flags, context);
	return hmem_domain_open(fabric, info, domain, flags, context);
}

static int fabric_domain(struct fid_fabric *fabric, struct fi_info *info,
			 struct fid_domain **domain, void *context)
{
	return fabric_domain2(fabric, info, domain, 0, context);
}

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = fabric_domain,
	.passive_ep = hmem_passive_ep,
	.eq_open = hmem_eq_open,
	.wait_open = hmem_wait_open,
	.trywait = hmem_trywait,
	.domain2 = fabric_domain2,
};

static int fabric_close(struct hmem_object *object)
{
	hmem_fabric_close_leftover(HMEM_SELF(struct hmem_fabric, object));
	return fi_close(object->inner.fid);
}

static const struct hmem_class fabric_class = { .close = fabric_close };

/*
 * Tells the user why a fabric is not hooked, because libfabric goes on without the hook, and the
 * first device buffer would crash the program.
 */
static int decline(int error, const char *why)
{
	hmem_complain("not hooking this fabric, so device buffers will not work on it: %s", why);
	return -error;
}

int hmem_fabric_wrap(struct fi_fabric_attr *attr, const struct fi_provider *provider,
		     const struct hmem_peer_ops *peer_ops, struct fid_fabric **wrapped)
{
	struct hmem_fabric *fabric;

	if (hmem_object_of(&attr->fabric->fid) || hmem_inside_provider() ||
	    hmem_inside_two_fabrics())
		return -FI_EALREADY;
	fabric = hmem_object_alloc(sizeof(*fabric));
	if (!fabric)
		return decline(FI_ENOMEM, "out of memory");
	hmem_device_init();
	fabric->provider = provider;
	fabric->peer_ops = peer_ops;
	fabric->object.inner.fabric = attr->fabric;
	hmem_object_init(&fabric->object, &fabric_class, NULL);
	fabric->object.outer.fabric.ops = &fabric_ops;
	fabric->object.outer.fabric.api_version = attr->fabric->api_version;
	hmem_directory_add(&fabric->object);
	*wrapped = &fabric->object.outer.fabric;
	HMEM_INFO("hmem-hook " PACKAGE_VERSION " is active");
	return 0;
}
