/* SPDX-License-Identifier: BSD-2-Clause */
#include "wire.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A connection. Requests flow from the side that dialled, and replies flow back. */
struct channel {
	int fd;
	uint64_t node; /* 0 on the side that accepted */
	bool broken;
	struct simnic_ops waiting;
	struct simnic_packets outgoing;
	size_t sent; /* of the first outgoing packet */
	struct simnic_header header;
	struct simnic_packet *incoming; /* once its header is whole */
	size_t received;		/* of the header, then of the payload */
	TAILQ_ENTRY(channel) link;
};

_Static_assert(offsetof(struct simnic_packet, payload) ==
		       offsetof(struct simnic_packet, header) + sizeof(struct simnic_header),
	       "a packet is sent as one run of bytes");

static TAILQ_HEAD(, channel) channels = TAILQ_HEAD_INITIALIZER(channels);
static int listener = -1;
static uint64_t own_node;

static socklen_t name_socket(uint64_t node, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
			   (size_t)snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
					    "hmem-simnic-%" PRIx64, node));
}

int simnic_wire_open(uint64_t *node)
{
	struct sockaddr_un name;
	socklen_t len;

	if (listener < 0) {
		/* The clock sets it apart from an earlier socket, or from another PID namespace. */
		own_node = (uint64_t)getpid() << 40 |
			   ((uint64_t)hmem_clock_ns(CLOCK_MONOTONIC) & ((1ULL << 40) - 1));
		len = name_socket(own_node, &name);
		listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (listener < 0 || bind(listener, (struct sockaddr *)&name, len) ||
		    listen(listener, SOMAXCONN)) {
			simnic_wire_close();
			return -FI_EADDRNOTAVAIL;
		}
	}
	*node = own_node;
	return 0;
}

static bool is_own_user(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) && peer.uid == geteuid();
}

/* Takes the descriptor, also when it fails. */
static struct channel *add_channel(int fd, uint64_t node)
{
	struct channel *channel = is_own_user(fd) ? calloc(1, sizeof(*channel)) : NULL;

	if (!channel) {
		close(fd);
		return NULL;
	}
	channel->fd = fd;
	channel->node = node;
	TAILQ_INIT(&channel->waiting);
	TAILQ_INIT(&channel->outgoing);
	TAILQ_INSERT_TAIL(&channels, channel, link);
	return channel;
}

static void finish(struct channel *channel, struct simnic_op *op, int status,
		   struct simnic_packet *reply)
{
	TAILQ_REMOVE(&channel->waiting, op, link);
	op->ep->on_wire--;
	simnic_tx_finish(op, status, reply);
}

/* The operation is gone if its endpoint has closed. */
static void finish_by_id(struct channel *channel, uint64_t id, struct simnic_packet *reply)
{
	struct simnic_op *op;

	TAILQ_FOREACH(op, &channel->waiting, link)
		if (op->header.id == id)
			break;
	if (op)
		finish(channel, op, 0, reply);
}

static void remove_channel(struct channel *channel)
{
	while (!TAILQ_EMPTY(&channel->waiting))
		finish(channel, TAILQ_FIRST(&channel->waiting), -FI_ECONNRESET, NULL);
	simnic_packets_release(&channel->outgoing);
	TAILQ_REMOVE(&channels, channel, link);
	close(channel->fd);
	free(channel->incoming);
	free(channel);
}

void simnic_wire_close(void)
{
	struct channel *channel;
	struct channel *next;

	TAILQ_FOREACH_SAFE(channel, &channels, link, next)
		remove_channel(channel);
	if (listener >= 0)
		close(listener);
	listener = -1;
}

static struct channel *reach(uint64_t node)
{
	struct sockaddr_un name;
	struct channel *channel;
	socklen_t len;
	int fd;

	TAILQ_FOREACH(channel, &channels, link)
		if (channel->node == node)
			return channel;
	len = name_socket(node, &name);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return NULL;
	if (!connect(fd, (struct sockaddr *)&name, len))
		return add_channel(fd, node);
	close(fd);
	return NULL;
}

int simnic_wire_send(struct simnic_op *op)
{
	/* An endpoint of this process that was not found has closed. */
	struct channel *channel = op->header.to.node == own_node ? NULL : reach(op->header.to.node);

	if (!channel)
		return -FI_EHOSTUNREACH;
	TAILQ_INSERT_TAIL(&channel->outgoing, op->packet, link);
	TAILQ_INSERT_TAIL(&channel->waiting, op, link);
	op->packet = NULL;
	op->ep->on_wire++;
	return 0;
}

static void drop_from(struct channel *channel, const struct simnic_ep *ep)
{
	struct simnic_op *op;
	struct simnic_op *next;

	TAILQ_FOREACH_SAFE(op, &channel->waiting, link, next) {
		if (ep && op->ep != ep)
			continue;
		TAILQ_REMOVE(&channel->waiting, op, link);
		op->ep->on_wire--;
		simnic_op_release(op);
	}
}

void simnic_wire_drop(const struct simnic_ep *ep)
{
	struct channel *channel;

	TAILQ_FOREACH(channel, &channels, link)
		drop_from(channel, ep);
}

void simnic_wire_disown(void)
{
	simnic_wire_drop(NULL);
	simnic_wire_close();
	own_node = 0;
}

/* Takes the result of send() or recv(). Returns whether bytes moved. */
static bool advance(struct channel *channel, ssize_t ret, size_t *position)
{
	if (ret > 0)
		*position += (size_t)ret;
	else if (!ret || (errno != EAGAIN && errno != EINTR))
		channel->broken = true;
	return ret > 0;
}

static bool write_some(struct channel *channel, const struct simnic_packet *packet)
{
	const size_t total = sizeof(packet->header) + packet->header.len;
	const char *bytes = (const char *)packet + offsetof(struct simnic_packet, header);
	const ssize_t ret =
		send(channel->fd, bytes + channel->sent, total - channel->sent, MSG_NOSIGNAL);

	/* A peer that has left may have sent more first. Reading will come to the end of that. */
	if (ret < 0 && errno == EPIPE)
		return false;
	return advance(channel, ret, &channel->sent);
}

static bool flush(struct channel *channel)
{
	struct simnic_packet *packet;
	struct simnic_packet *next;
	bool moved = false;

	TAILQ_FOREACH_SAFE(packet, &channel->outgoing, link, next) {
		moved |= write_some(channel, packet);
		if (channel->sent < sizeof(packet->header) + packet->header.len)
			break;
		channel->sent = 0;
		TAILQ_REMOVE(&channel->outgoing, packet, link);
		if (packet->header.verb != SIMNIC_REPLY && !packet->header.wants_reply)
			finish_by_id(channel, packet->header.id, NULL);
		free(packet);
	}
	return moved;
}

static void dispatch(struct channel *channel, struct simnic_packet *packet)
{
	const bool wants_reply = packet->header.wants_reply;
	struct simnic_packet *reply;

	if (packet->header.verb == SIMNIC_REPLY) {
		finish_by_id(channel, packet->header.id, packet);
		free(packet);
		return;
	}
	reply = simnic_serve(packet);
	if (!reply)
		channel->broken = true;
	else if (wants_reply)
		TAILQ_INSERT_TAIL(&channel->outgoing, reply, link);
	else
		free(reply);
}

static bool read_some(struct channel *channel)
{
	struct simnic_packet *packet = channel->incoming;
	char *into = packet ? packet->payload : (char *)&channel->header;
	const size_t total = packet ? packet->header.len : sizeof(channel->header);

	if (total &&
	    !advance(channel,
		     recv(channel->fd, into + channel->received, total - channel->received, 0),
		     &channel->received))
		return false;
	if (channel->received < total)
		return true;
	channel->received = 0;
	if (packet) {
		channel->incoming = NULL;
		dispatch(channel, packet);
		return true;
	}
	channel->incoming = simnic_packet_create(&channel->header);
	channel->broken |= !channel->incoming;
	return channel->incoming != NULL;
}

static bool drain(struct channel *channel)
{
	bool moved = false;

	while (read_some(channel))
		moved = true;
	return moved;
}

static void accept_callers(void)
{
	int fd;

	while (listener >= 0 &&
	       (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
		add_channel(fd, 0);
}

bool simnic_wire_progress(void)
{
	static int64_t accepted_at;
	const int64_t now = hmem_coarse_ms();
	struct channel *channel;
	struct channel *next;
	bool moved = false;

	/* Once per clock tick, so that traffic within a process costs no system calls. */
	if (now != accepted_at)
		accept_callers();
	accepted_at = now;
	TAILQ_FOREACH_SAFE(channel, &channels, link, next) {
		moved |= drain(channel);
		moved |= flush(channel);
		if (channel->broken)
			remove_channel(channel);
	}
	return moved;
}
