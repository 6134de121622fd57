/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A library to preload, which plants the fault that SABOTAGE names between a program and libfabric.
 * Each fault strikes only device memory.
 *
 *   one-way   loses a tagged send from a side that has posted no receive
 *   self      refuses a tagged send to any address but the first that was used
 *   write     writes one byte further on than it should
 *   crash     reads the buffer of a tagged inject with the CPU
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "hmem/simgpu.h"
#include "hmem/util.h"

/* The program has one object of each kind at a time. */
static struct {
	struct fi_ops_fabric fabric;
	struct fi_ops_domain domain;
	struct fi_ops_tagged tagged;
	struct fi_ops_rma rma;
} real, planted;

static bool awaits_message;

static bool strikes(const char *fault, const void *buf)
{
	void *simulator = dlopen(SIMGPU_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
	bool (*is_device)(const void *addr) = dlsym(simulator, "simgpu_is_device_address");
	const char *chosen = getenv("SABOTAGE");

	return chosen && !strcmp(chosen, fault) && is_device(buf);
}

static ssize_t trecv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src,
		     uint64_t tag, uint64_t ignore, void *context)
{
	awaits_message = true;
	return real.tagged.recv(ep, buf, len, desc, src, tag, ignore, context);
}

static ssize_t tsend(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t dest,
		     uint64_t tag, void *context)
{
	static fi_addr_t partner = FI_ADDR_NOTAVAIL;

	if (partner == FI_ADDR_NOTAVAIL)
		partner = dest;
	if (dest != partner && strikes("self", buf))
		return -FI_EINVAL;
	if (!awaits_message && strikes("one-way", buf))
		return 0;
	return real.tagged.send(ep, buf, len, desc, dest, tag, context);
}

static ssize_t tinject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t dest, uint64_t tag)
{
	if (strikes("crash", buf))
		tag += *(const volatile unsigned char *)buf;
	return real.tagged.inject(ep, buf, len, dest, tag);
}

static ssize_t writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct fi_rma_iov target = *msg->rma_iov;
	struct fi_msg_rma moved = *msg;

	target.addr += strikes("write", msg->msg_iov->iov_base);
	moved.rma_iov = &target;
	return real.rma.writemsg(ep, &moved, flags);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	const int ret = real.domain.endpoint(domain, info, ep, context);

	if (ret)
		return ret;
	planted.tagged = real.tagged = *(*ep)->tagged;
	planted.tagged.recv = trecv;
	planted.tagged.send = tsend;
	planted.tagged.inject = tinject;
	(*ep)->tagged = &planted.tagged;
	planted.rma = real.rma = *(*ep)->rma;
	planted.rma.writemsg = writemsg;
	(*ep)->rma = &planted.rma;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	const int ret = real.fabric.domain(fabric, info, domain, context);

	if (ret)
		return ret;
	planted.domain = real.domain = *(*domain)->ops;
	planted.domain.endpoint = open_endpoint;
	(*domain)->ops = &planted.domain;
	return 0;
}

HMEM_EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	int (*open)(struct fi_fabric_attr *, struct fid_fabric **, void *) =
		dlsym(RTLD_NEXT, "fi_fabric");
	const int ret = open(attr, fabric, context);
	Dl_info caller;

	/* A layered provider opens a fabric of its own. */
	if (ret || !dladdr(__builtin_return_address(0), &caller) ||
	    !strstr(caller.dli_fname, "fi_hmem"))
		return ret;
	planted.fabric = real.fabric = *(*fabric)->ops;
	planted.fabric.domain = open_domain;
	(*fabric)->ops = &planted.fabric;
	return 0;
}
