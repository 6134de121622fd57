/* SPDX-License-Identifier: BSD-2-Clause */
#include "fabric.h"

#include "domain.h"
#include "hmem/device.h"
#include "hmem/log.h"
#include "library.h"
#include "nesting.h"
#include "object/cm.h"
#include "object/eq.h"
#include "object/sets.h"

static int fabric_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
			  uint64_t flags, void *context)
{
	struct hmem_fabric *fabric = HMEM_SELF(struct hmem_fabric, fid);

	/* Where the stack could not be unwound, this is the first sign of a provider's own fabric.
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

static const struct hmem_class fabric_class;

int hmem_fabric_wrap(struct fi_fabric_attr *attr, struct fid_fabric **wrapped, void *context)
{
	struct hmem_fabric *fabric;

	if (hmem_object_of(&attr->fabric->fid) || hmem_inside_provider() ||
	    hmem_inside_two_fabrics())
		return -FI_EALREADY;
	if (!hmem_library())
		return HMEM_REFUSE(FI_ENOSYS, "not hooking: libfabric.so.1 is not loaded; link to "
					      "libfabric dynamically");
	fabric = hmem_object_alloc(sizeof(*fabric));
	if (!fabric)
		return HMEM_REFUSE(FI_ENOMEM, "not hooking: out of memory");
	hmem_device_init();
	fabric->object.inner.fabric = attr->fabric;
	hmem_object_init(&fabric->object, &fabric_class, NULL);
	fabric->object.outer.fabric.ops = &fabric_ops;
	fabric->object.outer.fabric.api_version = attr->fabric->api_version;
	*wrapped = &fabric->object.outer.fabric;
	HMEM_INFO("hmem-hook " PACKAGE_VERSION " is active");
	return 0;
}
