/* SPDX-License-Identifier: BSD-2-Clause */
#include "buffer.h"

#include <stdlib.h>

/* Device memory is left to the hook, which is what we are here to try. */
static void register_host_memory(struct cli_buffer *buffer, size_t len)
{
	struct cli_link *link = buffer->link;
	const int mr_mode = link->info->domain_attr->mr_mode;

	if (!(mr_mode & FI_MR_LOCAL))
		return;
	cli_must(fi_mr_reg(link->domain.domain, buffer->data, len, FI_SEND | FI_RECV, 0,
			   ++link->next_key, 0, &buffer->mr, NULL),
		 "fi_mr_reg");
	if (mr_mode & FI_MR_ENDPOINT) {
		cli_must(fi_mr_bind(buffer->mr, &link->ep->fid, 0), "fi_mr_bind");
		cli_must(fi_mr_enable(buffer->mr), "fi_mr_enable");
	}
	buffer->desc = fi_mr_desc(buffer->mr);
}

void cli_buffer_open(struct cli_buffer *buffer, struct cli_link *link, bool on_device, size_t len)
{
	*buffer = (struct cli_buffer){ link, on_device, .mirror = cli_alloc(len), .len = len };
	buffer->data = on_device ? hmem_gpu_alloc(link->gpu, HMEM_GPU_PLAIN, len) : buffer->mirror;
	if (!buffer->data)
		cli_die(CLI_FAILED, "cannot allocate %zu bytes on the GPU: %s", len,
			hmem_gpu_error());
	if (!on_device)
		register_host_memory(buffer, len);
}

void cli_buffer_close(struct cli_buffer *buffer)
{
	if (buffer->mr)
		cli_must(fi_close(&buffer->mr->fid), "closing a registration");
	if (buffer->on_device && hmem_gpu_free(buffer->link->gpu, HMEM_GPU_PLAIN, buffer->data))
		cli_die(CLI_FAILED, "cannot free device memory: %s", hmem_gpu_error());
	free(buffer->mirror);
}

void cli_buffer_expose(struct cli_buffer *buffer)
{
	struct cli_link *link = buffer->link;
	const bool virtual_addresses = link->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	cli_must(fi_mr_reg(link->domain.domain, buffer->data, buffer->len,
			   FI_REMOTE_READ | FI_REMOTE_WRITE, 0, ++link->next_key, 0, &buffer->mr,
			   NULL),
		 "registering device memory for remote access");
	buffer->twin.addr = cli_link_swap(link, virtual_addresses ? (uintptr_t)buffer->data : 0);
	buffer->twin.key = cli_link_swap(link, fi_mr_key(buffer->mr));
}

struct fi_rma_iov cli_buffer_target(const struct cli_buffer *buffer, size_t offset, size_t len)
{
	return (struct fi_rma_iov){ buffer->twin.addr + offset, len, buffer->twin.key };
}

/* It has no short period, so a piece that lands in the wrong place shows. */
static unsigned char pattern(size_t index, unsigned seed)
{
	return (unsigned char)((index * 0x9e3779b97f4a7c15ULL >> 56) + seed);
}

void cli_buffer_fill(struct cli_buffer *buffer, size_t offset, size_t len, unsigned seed)
{
	unsigned char *bytes = buffer->mirror + offset;

	for (size_t i = 0; i < len; i++)
		bytes[i] = pattern(i, seed);
	if (buffer->on_device &&
	    hmem_gpu_upload(buffer->link->gpu, buffer->data + offset, bytes, len))
		cli_die(CLI_FAILED, "cannot copy to the GPU: %s", hmem_gpu_error());
}

void cli_buffer_verify(struct cli_buffer *buffer, size_t offset, size_t len, unsigned seed,
		       const char *what)
{
	unsigned char *bytes = buffer->mirror + offset;

	if (buffer->on_device &&
	    hmem_gpu_download(buffer->link->gpu, bytes, buffer->data + offset, len))
		cli_die(CLI_FAILED, "cannot copy from the GPU: %s", hmem_gpu_error());
	for (size_t i = 0; i < len; i++)
		if (bytes[i] != pattern(i, seed))
			cli_die(CLI_FAILED,
				"wrong data in %s memory: byte %zu of %zu in %s is 0x%02x, not "
				"0x%02x",
				buffer->on_device ? "device" : "host", i, len, what, bytes[i],
				pattern(i, seed));
}
