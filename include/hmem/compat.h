/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What differs between libfabric releases. One binary runs on all of them, so it cannot rely on
 * the headers that it was built with for anything that came, went or grew.
 */
#ifndef HMEM_COMPAT_H
#define HMEM_COMPAT_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define HMEM_FI_MR_DMABUF (1ULL << 40)	       /* from API 1.20 */
#define HMEM_FI_TAGGED_MULTI_RECV (1ULL << 46) /* a capability, from API 2.0 */
#define HMEM_FI_LOCAL_MR (1ULL << 55)	       /* the mode bit that FI_MR_LOCAL replaced */
#define HMEM_FI_MR_BASIC 1		       /* mr_mode values from before API 1.5 */
#define HMEM_FI_MR_SCALABLE 2
#define HMEM_FI_OPT_CUDA_API_PERMITTED 10
#define HMEM_FI_REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define HMEM_FI_XPU (1ULL << 44) /* from release 2.7 */
/* The flag by which one provider finds another that FI_PROVIDER has filtered out. */
#define HMEM_FI_GETINFO_HIDDEN (1ULL << 60)

/* Returns the directions of RMA and atomics that `caps` allows. If it names none, all four are. */
static inline uint64_t hmem_rma_directions(uint64_t caps)
{
	const uint64_t all = FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS;

	if (caps && !(caps & (FI_RMA | FI_ATOMIC)))
		return 0;
	return caps & all ? caps & all : all;
}

/* Returns whether a peer may read or write the memory of an endpoint with these capabilities. */
static inline bool hmem_caps_allow_target(uint64_t caps)
{
	return hmem_rma_directions(caps) & HMEM_FI_REMOTE_ACCESS;
}

/* Returns whether libfabric would read one of its own boolean variables as true. */
static inline bool hmem_fi_env_is_true(const char *variable)
{
	const char *value = getenv(variable);

	return value && (!strcmp(value, "1") || !strcasecmp(value, "true") ||
			 !strcasecmp(value, "yes") || !strcasecmp(value, "on"));
}

/* Room for a copy of these attributes, with zeroes where a later release may look for more. */
union hmem_queue_attr {
	struct fi_cq_attr cq;
	struct fi_cntr_attr cntr;
	struct fi_eq_attr eq;
	uint64_t room_for_later_releases[12];
};

/*
 * Copies CQ attributes into a zeroed `copy`. It reads `xpu_ctx` only with FI_XPU, because the
 * structure of an older application ends before that field.
 */
static inline void hmem_copy_cq_attr(union hmem_queue_attr *copy, const struct fi_cq_attr *attr)
{
	const size_t pointers = attr->flags & HMEM_FI_XPU ? 2 : 1;

	memcpy(copy, attr, offsetof(struct fi_cq_attr, wait_set) + pointers * sizeof(void *));
}

/* Copies counter attributes into a zeroed `copy`, with the same care for `xpu_ctx`. */
static inline void hmem_copy_cntr_attr(union hmem_queue_attr *copy, const struct fi_cntr_attr *attr)
{
	const size_t xpu_ctx = attr->flags & HMEM_FI_XPU ? sizeof(void *) : 0;

	memcpy(copy, attr, offsetof(struct fi_cntr_attr, flags) + sizeof(attr->flags) + xpu_ctx);
}

/* This has the layout of struct fi_mr_dmabuf, which older headers lack. */
struct hmem_fi_mr_dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

/* This is struct fi_mr_attr with room for later releases' fields, which must be zero if unused. */
union hmem_mr_attr {
	struct fi_mr_attr attr;
	struct {
		uint64_t up_to_device[10];
		void *hmem_data;
		size_t page_size;
		struct fid_mr *base_mr;
		size_t sub_mr_cnt;
		uint64_t spare[8];
	} tail;
};

#define HMEM_EMPTY_MR_ATTR ((union hmem_mr_attr){ .tail = { .page_size = 0 } })

/* Returns the size of struct fi_mr_attr in an application that asked for this API version. */
static inline size_t hmem_mr_attr_size(uint32_t api_version)
{
	if (api_version >= FI_VERSION(2, 0))
		return offsetof(union hmem_mr_attr, tail.spare);
	if (api_version >= FI_VERSION(1, 22))
		return offsetof(union hmem_mr_attr, tail.base_mr);
	if (api_version >= FI_VERSION(1, 19))
		return offsetof(union hmem_mr_attr, tail.page_size);
	if (api_version >= FI_VERSION(1, 9))
		return offsetof(union hmem_mr_attr, tail.hmem_data);
	if (api_version >= FI_VERSION(1, 5))
		return offsetof(struct fi_mr_attr, iface);
	return offsetof(struct fi_mr_attr, auth_key_size);
}

/* This is struct fi_cq_err_entry with room for the fields of later releases. */
union hmem_cq_err_entry {
	struct fi_cq_err_entry entry;
	struct {
		uint64_t up_to_err_data_size[10];
		fi_addr_t src_addr;
		uint64_t spare[4];
	} tail;
};

/* Returns the size of struct fi_cq_err_entry in an application that asked for this API version. */
static inline size_t hmem_cq_err_entry_size(uint32_t api_version)
{
	if (api_version >= FI_VERSION(1, 20))
		return offsetof(union hmem_cq_err_entry, tail.spare);
	if (api_version >= FI_VERSION(1, 5))
		return offsetof(union hmem_cq_err_entry, tail.src_addr);
	return offsetof(struct fi_cq_err_entry, err_data_size);
}

/* Returns the size of one element, or 0 if the datatype is unknown. */
static inline size_t hmem_datatype_size(enum fi_datatype datatype)
{
	/* The last four are the small floats of 2.x. */
	static const unsigned char sizes[] = {
		1,  1,	2, 2, 4, 4, 8, 8, 4, 8, 8, 16, sizeof(long double), 2 * sizeof(long double),
		16, 16, 2, 2, 1, 1
	};

	return (size_t)datatype < sizeof(sizes) ? sizes[datatype] : 0;
}

#endif
