/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/view.h"

#include <stdlib.h>
#include <string.h>

#include "hmem/host.h"
#include "hmem/log.h"
#include "peer/thread.h"

static size_t view_bytes(size_t room)
{
	return sizeof(struct hmem_view) + room * sizeof(struct hmem_piece);
}

struct hmem_view *hmem_view_alloc(size_t room)
{
	return calloc(1, view_bytes(room));
}

int hmem_view_add(struct hmem_view *view, unsigned runtimes, uintptr_t addr, size_t len)
{
	struct hmem_piece piece = { .addr = addr, .len = len };
	int ret = 0;

	if (!len)
		return 0;
	if (len > INT64_MAX - view->len)
		return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
	piece.on_device = !hmem_surely_host((const void *)addr) &&
			  hmem_device_query(runtimes, (const void *)addr, &piece.memory);
	if (piece.on_device) {
		hmem_peers_stop_before_runtime(piece.memory.runtime);
		ret = hmem_device_check_bounds(&piece.memory, addr, len);
	}
	if (ret)
		return ret;
	view->pieces[view->count++] = piece;
	view->len += len;
	return 0;
}

int hmem_view_open(unsigned runtimes, const struct iovec *iov, size_t count,
		   struct hmem_view **view)
{
	int ret;

	*view = hmem_view_alloc(count);
	ret = *view ? 0 : -FI_ENOMEM;
	for (size_t i = 0; !ret && i < count; i++)
		ret = hmem_view_add(*view, runtimes, (uintptr_t)iov[i].iov_base, iov[i].iov_len);
	if (ret) {
		free(*view);
		*view = NULL;
	}
	return ret;
}

int hmem_view_sync(struct hmem_view *view)
{
	int ret = 0;

	for (struct hmem_piece *piece = view->pieces; !ret && piece < view->pieces + view->count;
	     piece++)
		if (piece->on_device)
			ret = hmem_device_sync(&piece->memory, piece->addr);
	return ret;
}

int hmem_view_snapshot(struct hmem_view **view)
{
	const size_t len = (*view)->len;
	struct hmem_view *copy = calloc(1, view_bytes(1) + len);
	char *bytes;
	int ret;

	if (!copy)
		return -FI_ENOMEM;
	bytes = (char *)copy + view_bytes(1);
	ret = hmem_view_copy(*view, HMEM_TO_HOST, 0, bytes, len, NULL);
	if (!ret)
		ret = hmem_view_add(copy, 0, (uintptr_t)bytes, len);
	free(ret ? copy : *view);
	if (!ret)
		*view = copy;
	return ret;
}

const struct hmem_piece *hmem_view_locate(const struct hmem_view *view, size_t offset,
					  size_t *within)
{
	const struct hmem_piece *piece = view->pieces;

	for (; offset >= piece->len; piece++)
		offset -= piece->len;
	*within = offset;
	return piece;
}

const struct hmem_memory *hmem_view_device(const struct hmem_view *view)
{
	for (size_t i = 0; i < view->count; i++)
		if (view->pieces[i].on_device)
			return &view->pieces[i].memory;
	return NULL;
}

void hmem_view_start_copy(const struct hmem_view *view, enum hmem_copy_direction direction,
			  size_t offset, char *host, size_t len, struct hmem_copies *copies,
			  int *error)
{
	for (size_t done = 0; !*error && done < len;) {
		size_t within;
		const struct hmem_piece *piece = hmem_view_locate(view, offset + done, &within);
		const struct hmem_copy copy = { .direction = direction,
						.device = piece->addr + within,
						.host = host + done,
						.len = hmem_min(len - done, piece->len - within) };

		if (piece->on_device)
			hmem_copy_start(copies, &piece->memory, &copy, error);
		else if (direction == HMEM_TO_HOST)
			memcpy(copy.host, (const void *)copy.device, copy.len);
		else
			memcpy((void *)copy.device, copy.host, copy.len);
		done += copy.len;
	}
}

int hmem_view_copy(const struct hmem_view *view, enum hmem_copy_direction direction, size_t offset,
		   char *host, size_t len, struct hmem_progress_cb *progress)
{
	int error = 0;

	hmem_view_start_copy(view, direction, offset, host, len,
			     &(struct hmem_copies){ .progress = progress }, &error);
	return error;
}
