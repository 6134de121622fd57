/* SPDX-License-Identifier: BSD-2-Clause */
#include "channel.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hmem/util.h"

/* The values are unlikely to begin the first message of another program. */
enum frame_type {
	FRAME_DATA = 0x686d6601,
	FRAME_PULSE,
	FRAME_FAILURE
};

/* A frame begins with this, in little-endian order. Releases must keep it, to tell each other
 * apart. */
struct header {
	uint32_t type;
	uint16_t status; /* This is the exit status that goes with a failure. */
	uint16_t len;
};

struct frame {
	struct header header;
	char bytes[CLI_MAX_FRAME];
};

enum reading {
	READ_FRAME,
	READ_NONSENSE,
	READ_END
};

void cli_channel_init(struct cli_channel *channel, int socket)
{
	*channel = (struct cli_channel){ .socket = socket,
					 .write_lock = PTHREAD_MUTEX_INITIALIZER,
					 .read_lock = PTHREAD_MUTEX_INITIALIZER };
}

static bool is_ready(const struct cli_channel *channel, short event, int milliseconds)
{
	struct pollfd wanted = { .fd = channel->socket, .events = event };

	return TEMP_FAILURE_RETRY(poll(&wanted, 1, milliseconds)) > 0;
}

static void send_frame(struct cli_channel *channel, enum frame_type type, enum cli_status status,
		       const void *data, size_t len)
{
	struct frame frame;

	len = hmem_min(len, CLI_MAX_FRAME);
	frame.header = (struct header){ htole32(type), htole16(status), htole16(len) };
	memcpy(frame.bytes, data, len);
	pthread_mutex_lock(&channel->write_lock);
	TEMP_FAILURE_RETRY(send(channel->socket, &frame, sizeof(frame.header) + len, MSG_NOSIGNAL));
	pthread_mutex_unlock(&channel->write_lock);
}

void cli_channel_send(struct cli_channel *channel, const void *data, size_t len)
{
	send_frame(channel, FRAME_DATA, CLI_OK, data, len);
}

void cli_channel_send_pulse(struct cli_channel *channel)
{
	if (is_ready(channel, POLLOUT, 0))
		send_frame(channel, FRAME_PULSE, CLI_OK, "", 0);
}

void cli_channel_send_failure(struct cli_channel *channel, enum cli_status status, const char *text)
{
	if (is_ready(channel, POLLOUT, 0))
		send_frame(channel, FRAME_FAILURE, status, text, strlen(text));
	shutdown(channel->socket, SHUT_WR);
}

bool cli_channel_wait(const struct cli_channel *channel, int milliseconds)
{
	return is_ready(channel, POLLIN, milliseconds);
}

void cli_channel_await_end(const struct cli_channel *channel, int milliseconds)
{
	is_ready(channel, POLLRDHUP, milliseconds);
}

static bool read_all(const struct cli_channel *channel, char *bytes, size_t len)
{
	while (len) {
		const ssize_t got = TEMP_FAILURE_RETRY(recv(channel->socket, bytes, len, 0));

		if (got <= 0)
			return false;
		bytes += got;
		len -= (size_t)got;
	}
	return true;
}

/* Gives the header in the host's order, and keeps a failure in the channel. Needs the read lock. */
static enum reading read_frame(struct cli_channel *channel, struct frame *frame)
{
	struct header *header = &frame->header;

	if (channel->ended || !read_all(channel, (char *)header, sizeof(*header)))
		return READ_END;
	*header = (struct header){ le32toh(header->type), le16toh(header->status),
				   le16toh(header->len) };
	if (header->type < FRAME_DATA || header->type > FRAME_FAILURE ||
	    header->len > CLI_MAX_FRAME)
		return READ_NONSENSE;
	if (!read_all(channel, frame->bytes, header->len))
		return READ_END;
	if (header->type != FRAME_FAILURE)
		return READ_FRAME;
	memcpy(channel->partners_failure, frame->bytes, header->len);
	cli_make_printable(channel->partners_failure);
	channel->partners_status =
		header->status && header->status <= CLI_NO_HOOK ? header->status : CLI_FAILED;
	return READ_END;
}

ssize_t cli_channel_receive(struct cli_channel *channel, void *data, size_t room)
{
	enum reading reading;
	struct frame frame;

	pthread_mutex_lock(&channel->read_lock);
	reading = read_frame(channel, &frame);
	channel->ended = reading == READ_END;
	pthread_mutex_unlock(&channel->read_lock);
	if (reading == READ_END)
		cli_die(CLI_FAILED, "the partner has gone");
	if (reading == READ_NONSENSE || frame.header.len > room)
		cli_die(CLI_FAILED,
			"what answers there is not fi_hmem; check the address and port");
	memcpy(data, frame.bytes, frame.header.len);
	return frame.header.type == FRAME_PULSE ? -1 : frame.header.len;
}

bool cli_channel_has_ended(struct cli_channel *channel)
{
	struct frame frame;
	bool ended;

	/* A thread that has the lock is reading, and will come to the end by itself. */
	if (pthread_mutex_trylock(&channel->read_lock))
		return false;
	if (!channel->ended && is_ready(channel, POLLRDHUP, 0)) {
		while (read_frame(channel, &frame) == READ_FRAME)
			continue;
		channel->ended = true;
	}
	ended = channel->ended;
	pthread_mutex_unlock(&channel->read_lock);
	return ended;
}
