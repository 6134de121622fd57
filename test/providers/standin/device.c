/* SPDX-License-Identifier: BSD-2-Clause */
/* The device, its attributes, protection domains and address handles. */
#include <stdio.h>

#include "internal.h"

#undef ibv_query_port

enum {
	/* EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE, which Debian's rdma-core 44 lacks. */
	CAPS_RDMA_WRITE = 1 << 3,
	/* A real EFA's queues are longer. efa sizes its pools by them, which takes time. */
	QUEUE_DEPTH = 512
};

pthread_mutex_t standin_lock = PTHREAD_MUTEX_INITIALIZER;
struct standin_state standin;

static struct ibv_device the_device = { .node_type = IBV_NODE_UNSPECIFIED,
					.transport_type = IBV_TRANSPORT_UNSPECIFIED,
					.name = "rdmap0" };

struct standin_state *standin_state(void)
{
	return &standin;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device *list[] = { &the_device, NULL };
	const char *sysfs = getenv("SYSFS_PATH");

	if (!sysfs)
		return fail_with(ENOSYS);
	snprintf(the_device.ibdev_path, sizeof(the_device.ibdev_path), "%s/class/infiniband/rdmap0",
		 sysfs);
	if (num_devices)
		*num_devices = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){ .vendor_id = 0x1d0f,
						 .vendor_part_id = 0xefa1,
						 .max_mr_size = 1ULL << 40,
						 .max_mr = MAX_MRS,
						 .max_qp = MAX_QPS,
						 .max_qp_wr = QUEUE_DEPTH,
						 .max_sge = MAX_SEND_SEGMENTS,
						 .max_sge_rd = 1,
						 .max_cq = 2 * MAX_QPS,
						 .max_cqe = 1 << 20,
						 .max_pd = 256,
						 .max_ah = 1024,
						 .phys_port_cnt = 1 };
	return 0;
}

int efadv_query_device(struct ibv_context *ibvctx, struct efadv_device_attr *attr, uint32_t inlen)
{
	const struct efadv_device_attr ours = {
		.max_sq_wr = QUEUE_DEPTH,
		.max_rq_wr = QUEUE_DEPTH * MAX_RECV_SEGMENTS,
		.max_sq_sge = MAX_SEND_SEGMENTS,
		.max_rq_sge = MAX_RECV_SEGMENTS,
		.inline_buf_size = MAX_INLINE,
		.max_rdma_size = 1 << 30,
		.device_caps = EFADV_DEVICE_ATTR_CAPS_RDMA_READ | EFADV_DEVICE_ATTR_CAPS_RNR_RETRY |
			       (standin.switches.no_rdma_write ? 0 : CAPS_RDMA_WRITE)
	};

	memset(attr, 0, inlen);
	memcpy(attr, &ours, hmem_min(inlen, sizeof(ours)));
	return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t len)
{
	const struct ibv_port_attr ours = { .state = IBV_PORT_ACTIVE,
					    .max_mtu = IBV_MTU_4096,
					    .active_mtu = IBV_MTU_4096,
					    .gid_tbl_len = 1,
					    .max_msg_sz = MAX_MESSAGE,
					    .active_width = 2,
					    .active_speed = 32 };

	memset(attr, 0, len);
	memcpy(attr, &ours, hmem_min(len, sizeof(ours)));
	return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	*gid = (union ibv_gid){ .raw = { 0xfe, 0x80, [15] = 1 } };
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct verbs_context *extended = calloc(1, sizeof(*extended));

	if (!extended)
		return NULL;
	extended->sz = sizeof(*extended);
	extended->query_port = query_port;
	extended->create_cq_ex = cq_create;
	extended->context.device = device;
	extended->context.cmd_fd = extended->context.async_fd = -1;
	extended->context.num_comp_vectors = 1;
	extended->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	extended->context.ops.post_send = requests_post_sends;
	extended->context.ops.post_recv = qp_post_receives;
	extended->context.ops.req_notify_cq = cq_request_event;
	return &extended->context;
}

int ibv_close_device(struct ibv_context *context)
{
	free(verbs_get_ctx(context));
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = calloc(1, sizeof(*pd));

	if (pd)
		pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = malloc(sizeof(*ah));

	if (ah)
		*ah = (struct ibv_ah){ .context = pd->context, .pd = pd };
	return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	free(ah);
	return 0;
}

int efadv_query_ah(struct ibv_ah *ibvah, struct efadv_ah_attr *attr, uint32_t inlen)
{
	memset(attr, 0, inlen);
	attr->ahn = ADDRESS_HANDLE_NUMBER;
	return 0;
}
