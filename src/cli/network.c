/* SPDX-License-Identifier: BSD-2-Clause */
#include "network.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

enum {
	MAX_PORT = 65535,
	RETRY_US = 100000,
	/* One of a host's addresses may never answer, and must leave time for the others. */
	SECONDS_PER_ATTEMPT = 3
};

static atomic_int connect_error;

bool cli_parse_address(const char *text, struct cli_address *address)
{
	const char *colon = strrchr(text, ':');
	const bool bracketed = *text == '[';
	size_t len = colon ? (size_t)(colon - text) : 0;

	if (!len || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")] ||
	    strtoul(colon + 1, NULL, 10) > MAX_PORT || len >= sizeof(address->host))
		return false;
	if (bracketed ? len < 3 || colon[-1] != ']' : strchr(text, ':') != colon)
		return false;
	len -= bracketed ? 2 : 0;
	snprintf(address->host, sizeof(address->host), "%.*s", (int)len, text + bracketed);
	snprintf(address->port, sizeof(address->port), "%lu", strtoul(colon + 1, NULL, 10));
	return true;
}

static struct addrinfo *resolve(const struct cli_address *address)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	const int ret =
		getaddrinfo(*address->host ? address->host : NULL, address->port, &hints, &found);

	if (ret)
		cli_die(CLI_USAGE, "cannot find the host %s: %s", address->host, gai_strerror(ret));
	return found;
}

static int open_socket(const struct addrinfo *candidate)
{
	return socket(candidate->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static void turn_on(int fd, int level, int option)
{
	setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

/* Closes a socket that has failed, keeps errno, and returns -1. */
static int discard(int fd)
{
	const int error = errno;

	if (fd >= 0)
		close(fd);
	errno = error;
	return -1;
}

static int listen_at(const struct addrinfo *candidate)
{
	const int fd = open_socket(candidate);

	if (fd < 0)
		return -1;
	turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
	return bind(fd, candidate->ai_addr, candidate->ai_addrlen) || listen(fd, 1) ? discard(fd) :
										      fd;
}

int cli_listen(struct cli_address *address)
{
	struct addrinfo *found = resolve(address);
	struct sockaddr_storage bound;
	socklen_t len = sizeof(bound);
	int fd = -1;

	for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
		fd = listen_at(each);
	if (fd < 0 || getsockname(fd, (struct sockaddr *)&bound, &len))
		cli_die(CLI_FAILED, "cannot listen on port %s of %s: %s", address->port,
			*address->host ? address->host : "this node", strerror(errno));
	freeaddrinfo(found);
	getnameinfo((struct sockaddr *)&bound, len, NULL, 0, address->port, sizeof(address->port),
		    NI_NUMERICSERV);
	return fd;
}

int cli_accept(int listener)
{
	const int fd = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));

	if (fd < 0)
		cli_die(CLI_FAILED, "cannot accept the partner: %s", strerror(errno));
	close(listener);
	turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
	return fd;
}

static int connect_to(const struct addrinfo *candidate)
{
	const struct timeval limit = { .tv_sec = SECONDS_PER_ATTEMPT };
	const int fd = open_socket(candidate);

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) &&
	    !connect(fd, candidate->ai_addr, candidate->ai_addrlen))
		return fd;
	connect_error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	return discard(fd);
}

int cli_connect(const struct cli_address *address)
{
	struct addrinfo *found = resolve(address);
	const struct addrinfo *candidate = found;
	int fd;

	while ((fd = connect_to(candidate)) < 0) {
		candidate = candidate->ai_next ? candidate->ai_next : found;
		usleep(RETRY_US);
	}
	freeaddrinfo(found);
	connect_error = 0;
	turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
	return fd;
}

const char *cli_connect_error(void)
{
	return connect_error ? strerror(connect_error) : NULL;
}

/* Gives an address as text. An IPv4 address that is mapped into IPv6 loses its prefix. */
static void spell(const struct sockaddr *address, char text[NI_MAXHOST])
{
	static const char mapped[] = "::ffff:";

	if (getnameinfo(address, sizeof(struct sockaddr_storage), text, NI_MAXHOST, NULL, 0,
			NI_NUMERICHOST))
		*text = '\0';
	if (!strncmp(text, mapped, strlen(mapped)))
		memmove(text, text + strlen(mapped), strlen(text) - strlen(mapped) + 1);
}

bool cli_interface_of(int socket, char name[IF_NAMESIZE])
{
	struct sockaddr_storage own = { 0 };
	char wanted[NI_MAXHOST];
	char text[NI_MAXHOST];
	struct ifaddrs *all;

	*name = '\0';
	if (getsockname(socket, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) ||
	    getifaddrs(&all))
		return false;
	spell((struct sockaddr *)&own, wanted);
	for (const struct ifaddrs *each = all; each && !*name; each = each->ifa_next) {
		if (!each->ifa_addr)
			continue;
		spell(each->ifa_addr, text);
		/* Loopback answers to all of 127.0.0.0/8, and lists only one address of it. */
		if (!strcmp(text, wanted) ||
		    (each->ifa_flags & IFF_LOOPBACK && !strncmp(wanted, "127.", strlen("127."))))
			snprintf(name, IF_NAMESIZE, "%s", each->ifa_name);
	}
	freeifaddrs(all);
	return *name;
}
