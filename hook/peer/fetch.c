/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/fetch.h"

#include "hmem/log.h"
#include "peer/packet.h"

/* Shorter chunks cost too many messages, and longer ones no longer stay in the CPU's cache. */
#define LEAST_CHUNK (128 * HMEM_KIB)
#define MOST_CHUNK HMEM_MIB

/* How much an engine copies in one step, while all else waits. */
#define HOST_STRIDE (8 * HMEM_MIB)
#define DEVICE_STRIDE (64 * HMEM_MIB)

static void count(struct hmem_inbound *in, enum fi_hook_hmem_copier copier, size_t len)
{
	hmem_count(&in->conn->peers->counters->pulled_bytes[copier], len);
	in->borrowed |= copier != FI_HOOK_HMEM_PROVIDER;
}

int hmem_fetch_inline(struct hmem_inbound *in)
{
	count(in, FI_HOOK_HMEM_PROVIDER, in->len);
	return hmem_view_copy(in->view, HMEM_TO_DEVICE, 0, in->bytes, in->len, NULL);
}

/* Reads the next part of a bounce buffer from the neighbour, while the GPU takes the last. */
struct read_ahead {
	struct hmem_progress_cb progress;
	struct hmem_neighbour *neighbour;
	const struct hmem_far_memory *far;
	size_t far_offset;
	char *bytes;
	size_t read;
	size_t wanted;
	int copier; /* This is negative after an error. */
};

static void read_ahead(struct hmem_progress_cb *progress)
{
	struct read_ahead *ahead = HMEM_CONTAINER(progress, struct read_ahead, progress);
	const struct hmem_near_memory near = { (uintptr_t)ahead->bytes + ahead->read, NULL };

	if (ahead->read == ahead->wanted)
		return;
	ahead->copier =
		hmem_neighbour_copy(ahead->neighbour, ahead->far, ahead->far_offset + ahead->read,
				    &near, ahead->wanted - ahead->read);
	ahead->read = ahead->wanted;
}

/* Engines for host memory cannot write to a GPU. Returns what hmem_neighbour_copy() would. */
static int copy_through_bounce(struct hmem_inbound *in, const struct hmem_far_memory *far,
			       size_t far_offset, size_t offset, size_t len)
{
	struct hmem_peer_domain *peers = in->conn->peers;
	struct hmem_bounce *bounce;
	int ret = hmem_peers_get_bounce(peers, hmem_view_device(in->view), len, &bounce);
	struct read_ahead ahead = { .progress.run = read_ahead,
				    .neighbour = in->conn->neighbour,
				    .far = far,
				    .far_offset = far_offset,
				    .wanted = hmem_min(len, LEAST_CHUNK) };

	if (ret)
		return ret;
	ahead.bytes = bounce->data;
	/* The parts grow, as nothing hides the first read, and each copy has a cost of its own. */
	for (size_t stored = 0, part; !ret && stored < len; stored += part) {
		read_ahead(&ahead.progress); /* The last copy may have left no time for it. */
		part = ahead.read - stored;
		ahead.wanted = hmem_min(len, 4 * ahead.read);
		ret = ahead.copier < 0 ?
			      ahead.copier :
			      hmem_view_copy(in->view, HMEM_TO_DEVICE, offset + stored,
					     ahead.bytes + stored, part, &ahead.progress);
	}
	hmem_peers_put_bounce(peers, &bounce);
	return ret ? ret : ahead.copier;
}

/* Gives -FI_EOPNOTSUPP if no engine can. */
static int copy_far(struct hmem_inbound *in, const struct hmem_far_memory *far, size_t far_offset,
		    size_t offset, size_t len)
{
	if (!in->conn->neighbour)
		return -FI_EOPNOTSUPP;
	for (size_t done = 0, part; done < len; done += part) {
		size_t within;
		const struct hmem_piece *piece = hmem_view_locate(in->view, offset + done, &within);
		const struct hmem_near_memory near = { piece->addr + within,
						       hmem_piece_memory(piece) };
		int ret;

		part = hmem_min(len - done, piece->len - within);
		if (far->runtime == HMEM_FAR_HOST && piece->on_device) {
			part = hmem_min(part, HMEM_WIRE_MOST_CHUNK);
			ret = copy_through_bounce(in, far, far_offset + done, offset + done, part);
		} else {
			ret = hmem_neighbour_copy(in->conn->neighbour, far, far_offset + done,
						  &near, part);
		}
		if (ret < 0)
			return ret;
		count(in, (enum fi_hook_hmem_copier)ret, part);
	}
	return 0;
}

/* Copies straight from the owner's buffer. If no engine can, the rest comes in chunks. */
static int copy_directly(struct hmem_inbound *in)
{
	const size_t stride = in->far.runtime == HMEM_FAR_HOST ? HOST_STRIDE : DEVICE_STRIDE;
	const size_t len = hmem_min(stride, in->len - in->landed);
	const int ret = copy_far(in, &in->far, in->landed, in->landed, len);

	if (ret == -FI_EOPNOTSUPP) {
		in->flags &= ~(unsigned)HMEM_WIRE_FAR;
		return 0;
	}
	if (!ret)
		in->asked = in->landed += len;
	return ret;
}

/* Asks for the chunk that the slot names. */
static int ask(struct hmem_inbound *in, struct hmem_slot *slot)
{
	struct hmem_conn *conn = in->conn;
	int ret = 0;

	slot->tag = 0;
	if (in->by_provider || !hmem_neighbour_is_readable(conn->neighbour)) {
		/* Other peers cannot guess it, and it is not HMEM_CONTROL_TAG. */
		slot->tag = (conn->secret + 2 * ++conn->last_number) | 1;
		ret = hmem_peers_get_bounce(conn->peers, hmem_view_device(in->view), slot->len,
					    &slot->bounce);
		if (!ret)
			ret = hmem_receive_chunk(conn, slot);
	}
	slot->state = ret ? HMEM_SLOT_FREE : HMEM_SLOT_ASKED;
	if (!ret)
		hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_RTR,
							     .id = in->id,
							     .rtr = { (uint64_t)(slot - in->slots),
								      slot->offset, slot->len,
								      slot->tag } });
	return ret;
}

/* A free slot with a length is one whose chunk has yet to be asked for. */
static int fill_slots(struct hmem_inbound *in)
{
	const size_t chunk =
		hmem_min(hmem_max(in->len / (2 * HMEM_WIRE_SLOTS), LEAST_CHUNK), MOST_CHUNK);
	int result = -FI_EAGAIN;

	for (struct hmem_slot *slot = in->slots; slot < in->slots + HMEM_WIRE_SLOTS; slot++) {
		int ret;

		if (slot->state == HMEM_SLOT_FREE && !slot->len) {
			slot->offset = in->asked;
			slot->len = hmem_min(chunk, in->len - in->asked);
			in->asked += slot->len;
		}
		ret = slot->state == HMEM_SLOT_FREE && slot->len ? ask(in, slot) : -FI_EAGAIN;
		if (ret && ret != -FI_EAGAIN)
			return ret;
		result = ret ? result : 0;
	}
	return result;
}

static int release(struct hmem_inbound *in, struct hmem_slot *slot, int error)
{
	if (!error)
		in->landed += slot->len;
	hmem_slot_clear(in->conn->peers, slot);
	return error;
}

/* If no engine can read the chunk, it is asked for again, through the provider. */
static int copy_lent(struct hmem_inbound *in, struct hmem_slot *slot)
{
	const struct hmem_far_memory lent = { .addr = slot->far_addr, .runtime = HMEM_FAR_HOST };
	const int ret = copy_far(in, &lent, 0, slot->offset, slot->len);

	if (ret != -FI_EOPNOTSUPP)
		return release(in, slot, ret);
	in->by_provider = true;
	slot->state = HMEM_SLOT_FREE;
	return 0;
}

/* Takes one step with the chunks that have come. Gives -FI_EAGAIN if there are none. */
static int empty_slots(struct hmem_inbound *in)
{
	struct hmem_slot *slot;

	if (hmem_slot_first(in->slots, HMEM_SLOT_FAILED))
		return HMEM_REFUSE(FI_EIO, "a peer, or the provider, failed to deliver a chunk");
	while ((slot = hmem_slot_first(in->slots, HMEM_SLOT_LANDED))) {
		count(in, FI_HOOK_HMEM_PROVIDER, slot->len);
		hmem_slot_start_copy(slot, in->view, HMEM_TO_DEVICE);
	}
	slot = hmem_slot_first(in->slots, HMEM_SLOT_COPYING);
	if (slot)
		return hmem_copies_test(&slot->copies) ? release(in, slot, slot->copy_error) : 0;
	slot = hmem_slot_first(in->slots, HMEM_SLOT_LENT);
	return slot ? copy_lent(in, slot) : -FI_EAGAIN;
}

int hmem_fetch_more(struct hmem_inbound *in)
{
	int emptied;
	int filled;

	if (in->flags & HMEM_WIRE_FAR)
		return copy_directly(in);
	emptied = empty_slots(in);
	if (emptied && emptied != -FI_EAGAIN)
		return emptied;
	filled = fill_slots(in);
	return filled == -FI_EAGAIN ? emptied : filled;
}
