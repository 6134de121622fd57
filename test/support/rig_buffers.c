/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers, their registrations and their contents. */
#include <stdlib.h>
#include <string.h>

#include "hmem/host.h"
#include "rig_internal.h"

#define LARGEST_BLANKED (256 * HMEM_MIB)

enum role {
	HOST_BUFFER,
	GPU_BUFFER,
	REGISTRATION
};

struct rig_buffer {
	struct rig_buffer *next;
	enum role role;
	char *data;
	size_t len;
	enum hmem_gpu_memory kind;
	const struct node *node;
	struct fid_mr *mr;
};

static void remember(struct rig *rig, struct rig_buffer buffer)
{
	struct rig_buffer *copy = malloc(sizeof(*copy));

	assert_non_null(copy);
	*copy = buffer;
	copy->next = rig->buffers;
	rig->buffers = copy;
}

/* Removes the buffers at `data`, or all if it is NULL, that are registrations or that are not. */
static void forget(struct rig *rig, const void *data, bool registrations)
{
	for (struct rig_buffer **link = &rig->buffers; *link;) {
		const struct rig_buffer buffer = **link;

		if ((buffer.role == REGISTRATION) != registrations ||
		    (data && buffer.data != data)) {
			link = &(*link)->next;
			continue;
		}
		free(*link);
		*link = buffer.next;
		if (buffer.role == REGISTRATION)
			OK(fi_close(&buffer.mr->fid));
		else if (buffer.role == GPU_BUFFER)
			OK(hmem_gpu_free(gpu, buffer.kind, buffer.data));
		else
			free(buffer.data);
	}
}

void rig_close_registrations(struct rig *rig)
{
	forget(rig, NULL, true);
}

void rig_free_buffers(struct rig *rig)
{
	forget(rig, NULL, false);
}

void rig_free(struct rig *rig, void *buf)
{
	forget(rig, buf, false);
}

static char *scratch(size_t len)
{
	char *bytes = malloc(len + 1);

	assert_non_null(bytes);
	return bytes;
}

static char *blanked(char *buf, size_t len)
{
	char *bytes;

	if (len > LARGEST_BLANKED)
		return buf;
	bytes = memset(scratch(len), RIG_BLANK, len);
	rig_write(buf, bytes, len);
	free(bytes);
	return buf;
}

char *rig_alloc(struct rig *rig, enum hmem_gpu_memory kind, size_t len)
{
	char *data = hmem_gpu_alloc(gpu, kind, hmem_max(len, 1));

	if (!data)
		fail_msg("%s", hmem_gpu_error());
	remember(rig,
		 (struct rig_buffer){ .role = GPU_BUFFER, .data = data, .len = len, .kind = kind });
	return blanked(data, len);
}

char *rig_device(struct rig *rig, size_t len)
{
	return rig_alloc(rig, HMEM_GPU_PLAIN, len);
}

char *rig_host(struct rig *rig, size_t len)
{
	char *data = scratch(len);

	remember(rig, (struct rig_buffer){ .role = HOST_BUFFER, .data = data, .len = len });
	return blanked(data, len);
}

struct fid_mr *rig_register(struct rig *rig, const struct node *node, void *buf, size_t len,
			    uint64_t access)
{
	struct fid_mr *mr;

	OK(fi_mr_reg(node->domain, buf, len, access, 0, ++rig->next_key, 0, &mr, NULL));
	remember(rig,
		 (struct rig_buffer){ .role = REGISTRATION, .data = buf, .len = len, .mr = mr });
	if (node->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		OK(fi_mr_bind(mr, &node->ep->fid, 0));
		OK(fi_mr_enable(mr));
	}
	return mr;
}

void *rig_desc(struct rig *rig, const struct node *node, const void *buf)
{
	const struct rig_buffer *host = NULL;

	if (!(node->info->domain_attr->mr_mode & FI_MR_LOCAL))
		return NULL;
	for (const struct rig_buffer *buffer = rig->buffers; buffer && !host;
	     buffer = buffer->next) {
		if (!hmem_within((uintptr_t)buf, 0, (uintptr_t)buffer->data, buffer->len))
			continue;
		if (buffer->node == node)
			return fi_mr_desc(buffer->mr);
		if (buffer->role == HOST_BUFFER)
			host = buffer;
	}
	if (!host || !host->len)
		return NULL;
	rig_register(rig, node, host->data, host->len, FI_SEND | FI_RECV | FI_READ | FI_WRITE);
	rig->buffers->node = node;
	return fi_mr_desc(rig->buffers->mr);
}

struct fi_rma_iov rig_expose(struct rig *rig, const struct node *node, void *buf, size_t len)
{
	struct fid_mr *mr = rig_register(rig, node, buf, len, FI_REMOTE_READ | FI_REMOTE_WRITE);
	const bool virtual = node->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	return (struct fi_rma_iov){ virtual ? (uintptr_t)buf : 0, len, fi_mr_key(mr) };
}

void rig_write(void *buf, const void *bytes, size_t len)
{
	if (!buf)
		fail_msg("no buffer");
	else if (len && !hmem_host_can_read(buf))
		OK(hmem_gpu_upload(gpu, buf, bytes, len));
	else if (len)
		memcpy(buf, bytes, len);
}

void rig_read(void *bytes, const void *buf, size_t len)
{
	if (len && !hmem_host_can_read(buf))
		OK(hmem_gpu_download(gpu, bytes, buf, len));
	else if (len)
		memcpy(bytes, buf, len);
}

/* A pattern that never repeats, so that bytes in the wrong place are caught too. */
static char *pattern(size_t len, unsigned seed)
{
	char *bytes = scratch(len + sizeof(uint64_t));

	for (size_t i = 0; i < len; i += sizeof(uint64_t)) {
		uint64_t word = (i + 1 + ((uint64_t)seed << 40)) * 0x9e3779b97f4a7c15ULL;

		word ^= word >> 40;
		memcpy(bytes + i, &word, sizeof(word));
	}
	return bytes;
}

void rig_fill(void *buf, size_t len, unsigned seed)
{
	char *bytes = pattern(len, seed);

	rig_write(buf, bytes, len);
	free(bytes);
}

/* Frees `expected`. */
static void compare(const void *buf, char *expected, size_t len)
{
	char *found = scratch(len);
	size_t same = 0;

	rig_read(found, buf, len);
	if (!memcmp(found, expected, len))
		same = len;
	while (same < len && found[same] == expected[same])
		same++;
	free(found);
	free(expected);
	if (same < len)
		fail_msg("byte %zu of %zu at %p is wrong", same, len, buf);
}

void rig_expect(const void *buf, size_t len, unsigned seed)
{
	compare(buf, pattern(len, seed), len);
}

void rig_expect_blank(const void *buf, size_t len)
{
	compare(buf, memset(scratch(len), RIG_BLANK, len), len);
}
