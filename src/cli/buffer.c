/* SPDX-License-Identifier: BSD-2-Clause */
#include "buffer.h"

#include <stdlib.h>
#include <string.h>

#include "hmem/util.h"

#define BYTES_BEFORE_BORDER 128
#define RUN 256

static const enum hmem_gpu_memory allocators[] = { [CLI_DEVICE] = HMEM_GPU_PLAIN,
						   [CLI_POOL] = HMEM_GPU_POOL,
						   [CLI_MANAGED] = HMEM_GPU_MANAGED,
						   [CLI_PINNED] = HMEM_GPU_PINNED };

static bool is_host(const struct cli_buffer *buffer)
{
	return buffer->memory == CLI_HOST || buffer->memory == CLI_PINNED;
}

static int register_buffer(struct cli_buffer *buffer, uint64_t access, struct fid_mr **mr)
{
	struct cli_link *link = buffer->link;
	const int ret = cli_domain_register(
		&link->domain, (struct iovec){ buffer->data, buffer->len }, access, mr);

	if (ret || !(link->info->domain_attr->mr_mode & FI_MR_ENDPOINT))
		return ret;
	cli_must(fi_mr_bind(*mr, &link->ep->fid, 0), "fi_mr_bind");
	cli_must(fi_mr_enable(*mr), "fi_mr_enable");
	return 0;
}

/* Unless the program is one that registers all, device memory is left to the hook. */
static void register_for_local_use(struct cli_buffer *buffer)
{
	const struct cli_link *link = buffer->link;
	const uint64_t rma = link->info->caps & FI_RMA ? FI_READ | FI_WRITE : 0;

	if (link->style != CLI_REGISTERING &&
	    !(is_host(buffer) && link->info->domain_attr->mr_mode & FI_MR_LOCAL))
		return;
	cli_must(register_buffer(buffer, FI_SEND | FI_RECV | rma, &buffer->local_mr),
		 "registering a buffer");
	buffer->desc = fi_mr_desc(buffer->local_mr);
}

static void unmap(struct hmem_gpu *gpu, char *first, const char *end)
{
	for (char *chunk = first; chunk < end; chunk += HMEM_GPU_CHUNK)
		hmem_gpu_unmap(gpu, chunk);
}

static char *allocate_virtual(struct hmem_gpu *gpu, size_t len)
{
	const size_t size = HMEM_GPU_CHUNK + hmem_align_up(len, HMEM_GPU_CHUNK);
	char *base = hmem_gpu_reserve(gpu, size);

	for (size_t done = 0; base && done < size; done += HMEM_GPU_CHUNK) {
		if (hmem_gpu_map(gpu, base + done)) {
			unmap(gpu, base, base + done);
			return NULL;
		}
	}
	return base ? base + HMEM_GPU_CHUNK - BYTES_BEFORE_BORDER : NULL;
}

bool cli_buffer_open(struct cli_buffer *buffer, struct cli_link *link, enum cli_memory memory,
		     size_t len)
{
	*buffer = (struct cli_buffer){ link, memory, .len = len };
	if (memory == CLI_HOST)
		buffer->data = cli_alloc(len);
	else if (memory == CLI_VIRTUAL)
		buffer->data = allocate_virtual(link->gpu, len);
	else
		buffer->data = hmem_gpu_alloc(link->gpu, allocators[memory], len);
	if (!buffer->data && memory == CLI_DEVICE)
		cli_die(CLI_FAILED, "cannot allocate %zu bytes on the GPU: %s", len,
			hmem_gpu_error());
	if (!buffer->data)
		return false;
	buffer->mirror = is_host(buffer) ? (void *)buffer->data : cli_alloc(len);
	register_for_local_use(buffer);
	return true;
}

void cli_buffer_close(struct cli_buffer *buffer)
{
	struct hmem_gpu *gpu = buffer->link->gpu;

	if (buffer->remote_mr)
		cli_must(fi_close(&buffer->remote_mr->fid), "closing an MR");
	if (buffer->local_mr)
		cli_must(fi_close(&buffer->local_mr->fid), "closing an MR");
	if (buffer->memory == CLI_VIRTUAL)
		unmap(gpu, buffer->data + BYTES_BEFORE_BORDER - HMEM_GPU_CHUNK,
		      buffer->data + BYTES_BEFORE_BORDER + buffer->len);
	else if (buffer->memory != CLI_HOST &&
		 hmem_gpu_free(gpu, allocators[buffer->memory], buffer->data))
		cli_die(CLI_FAILED, "cannot free device memory: %s", hmem_gpu_error());
	if (buffer->memory != CLI_PINNED)
		free(buffer->mirror);
}

enum fi_hook_hmem_path cli_buffer_path(const struct cli_buffer *buffer)
{
	struct fi_hook_hmem_ops *hook = buffer->link->domain.hook;
	struct fi_hook_hmem_route route;

	cli_must(hook->query_buffer(hook, buffer->data, buffer->len, &route),
		 "asking for a buffer's path");
	return route.path;
}

/* Under INITIATOR_ONLY the registration of staged memory succeeds, but no access does. */
static int register_target(struct cli_buffer *buffer)
{
	const int ret =
		register_buffer(buffer, FI_REMOTE_READ | FI_REMOTE_WRITE, &buffer->remote_mr);
	struct hmem_settings settings;

	hmem_settings_from_environment(&settings);
	if (!ret && settings.initiator_only &&
	    cli_domain_cooperation(&buffer->link->domain).obstacle &&
	    cli_buffer_path(buffer) == FI_HOOK_HMEM_STAGED)
		return -FI_EOPNOTSUPP;
	return ret;
}

bool cli_buffer_expose(struct cli_buffer *buffer)
{
	struct cli_link *link = buffer->link;
	const bool virtual_addresses = link->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	const int ret = link->leads ? 0 : register_target(buffer);

	if (ret != -FI_EOPNOTSUPP || is_host(buffer))
		cli_must(ret, "registering memory for remote access");
	if (!cli_link_both(link, !ret))
		return false;
	buffer->twin.addr = cli_link_swap(link, virtual_addresses ? (uintptr_t)buffer->data : 0);
	buffer->twin.key =
		cli_link_swap(link, buffer->remote_mr ? fi_mr_key(buffer->remote_mr) : 0);
	return true;
}

void cli_buffer_add(const struct cli_buffer *buffer, size_t offset, size_t len,
		    struct cli_transfer *transfer)
{
	transfer->iov[transfer->count] = (struct iovec){ buffer->data + offset, len };
	transfer->desc[transfer->count++] = buffer->desc;
	transfer->target = (struct fi_rma_iov){ buffer->twin.addr + offset, len, buffer->twin.key };
}

void cli_buffer_post(const struct cli_buffer *buffer, enum cli_call call, size_t offset, size_t len)
{
	struct cli_transfer transfer = { .call = call };

	cli_buffer_add(buffer, offset, len, &transfer);
	cli_link_post(buffer->link, &transfer);
}

/*
 * The pattern counts upwards in runs of 256 bytes, each from a start of its own. It has no short
 * period, so a piece that lands in the wrong place shows. This returns the bytes from `place` on,
 * and shortens `len` to the end of their run.
 */
static const unsigned char *pattern_at(size_t place, size_t *len)
{
	static unsigned char counting[2 * RUN];

	for (size_t i = 0; !counting[sizeof(counting) - 1]; i++)
		counting[i] = (unsigned char)i;
	*len = hmem_min(*len, RUN - place % RUN);
	return counting + (place / RUN * 0x9e3779b97f4a7c15ULL >> 56) + place % RUN;
}

/* Some runtimes copy within only one mapping at a time. */
static void copy_mirror(struct cli_buffer *buffer, size_t offset, size_t len, bool uploads)
{
	struct hmem_gpu *gpu = buffer->link->gpu;

	for (size_t part; len && !is_host(buffer); offset += part, len -= part) {
		char *device = buffer->data + offset;

		part = buffer->memory != CLI_VIRTUAL ?
			       len :
			       hmem_min(len, HMEM_GPU_CHUNK - (uintptr_t)device % HMEM_GPU_CHUNK);
		if (uploads ? hmem_gpu_upload(gpu, device, buffer->mirror + offset, part) :
			      hmem_gpu_download(gpu, buffer->mirror + offset, device, part))
			cli_die(CLI_FAILED, "cannot copy %s the GPU: %s", uploads ? "to" : "from",
				hmem_gpu_error());
	}
}

void cli_buffer_fill(struct cli_buffer *buffer, size_t offset, size_t len, size_t seed)
{
	for (size_t done = 0, part; (part = len - done); done += part) {
		const unsigned char *pattern = pattern_at(seed + done, &part);

		memcpy(buffer->mirror + offset + done, pattern, part);
	}
	copy_mirror(buffer, offset, len, true);
}

void cli_buffer_verify(struct cli_buffer *buffer, size_t offset, size_t len, size_t seed,
		       const char *what)
{
	copy_mirror(buffer, offset, len, false);
	for (size_t done = 0, part; (part = len - done); done += part) {
		const unsigned char *pattern = pattern_at(seed + done, &part);
		const unsigned char *bytes = buffer->mirror + offset + done;
		size_t i = 0;

		if (!memcmp(bytes, pattern, part))
			continue;
		while (i + 1 < part && bytes[i] == pattern[i])
			i++;
		cli_die(CLI_FAILED,
			"wrong data in %s memory: byte %zu of %zu in %s is 0x%02x, not 0x%02x",
			is_host(buffer) ? "host" : "device", done + i, len, what, bytes[i],
			pattern[i]);
	}
}
