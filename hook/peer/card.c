/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/card.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <rdma/fi_cm.h>

#include "hmem/log.h"
#include "peer/peer.h"

#define FILE_PREFIX "/dev/shm/hmem-hook."
#define PROOF_FORMAT "hmem-hook.%016" PRIx64

enum {
	PATH_BYTES = 64
};

struct hmem_card_file {
	int fd; /* This holds the lock that shows its owner to be running. */
	pid_t owner;
	char path[PATH_BYTES];
	LIST_ENTRY(hmem_card_file) link;
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hmem_card_file) files;

uint64_t hmem_name_hash(uint32_t addr_format, const char *name, size_t len)
{
	uint64_t hash;

	if (addr_format == FI_ADDR_STR) {
		const char *scheme_end;

		len = strnlen(name, len);
		scheme_end = memmem(name, len, "://", 3);
		if (scheme_end) {
			len -= (size_t)(scheme_end + 3 - name);
			name = scheme_end + 3;
		}
	}
	hash = hmem_hash(name, len);
	return hash ? hash : 1;
}

int hmem_peer_publish(struct hmem_peer_domain *peers)
{
	struct fid_mr *mr;
	int ret;

	if (peers->discovery != HMEM_BY_READ || peers->card_mr || peers->hidden_because)
		return 0;
	ret = fi_mr_reg(peers->domain->object.inner.domain, &peers->card, sizeof(peers->card),
			FI_REMOTE_READ, 0, hmem_control_card_key(&peers->control), 0, &mr, NULL);
	if (ret)
		return HMEM_REFUSE(-ret, "cannot register the card for peers: %s",
				   fi_strerror(-ret));
	peers->card_mr = mr;
	return 0;
}

void hmem_peer_unpublish(struct hmem_peer_domain *peers)
{
	if (peers->card_mr && !fi_close(&peers->card_mr->fid))
		peers->card_mr = NULL;
}

void hmem_card_add_key(struct hmem_peer_domain *peers, uint64_t key)
{
	const uint64_t count = le64toh(peers->card.key_count);

	peers->card.keys[count % HMEM_CARD_KEYS] = htole64(key);
	peers->card.key_count = htole64(count + 1);
}

bool hmem_card_has_key(const struct hmem_peer_domain *peers, uint64_t key)
{
	for (size_t i = 0; i < hmem_min(le64toh(peers->card.key_count), HMEM_CARD_KEYS); i++)
		if (le64toh(peers->card.keys[i]) == key)
			return true;
	return false;
}

static void format_path(char *path, uint64_t name_hash)
{
	snprintf(path, PATH_BYTES, FILE_PREFIX "%u.%016" PRIx64, (unsigned)geteuid(), name_hash);
}

/* Returns a descriptor of a file of this user's whose owner is running, and removes a stale one. */
static int open_live(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;

	if (fd < 0)
		return -1;
	if (!fstat(fd, &status) && status.st_uid == geteuid()) {
		if (flock(fd, LOCK_SH | LOCK_NB))
			return fd;
		/* Its owner may just have replaced it. */
		if (!fstat(fd, &status) && status.st_nlink)
			unlink(path);
	}
	close(fd);
	return -1;
}

bool hmem_card_read_file(uint64_t name_hash, struct hmem_card *card)
{
	char path[PATH_BYTES];
	bool whole;
	int fd;

	format_path(path, name_hash);
	fd = open_live(path);
	if (fd < 0)
		return false;
	whole = read(fd, card, sizeof(*card)) == sizeof(*card);
	close(fd);
	return whole;
}

/* Removes the files of processes that were killed. */
static void remove_stale_files(void)
{
	char pattern[PATH_BYTES];
	glob_t found;

	snprintf(pattern, sizeof(pattern), FILE_PREFIX "%u.*", (unsigned)geteuid());
	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const int fd = open_live(found.gl_pathv[i]);

		if (fd >= 0)
			close(fd);
	}
	globfree(&found);
}

/* Programs often exit with their endpoints open. */
__attribute__((destructor)) static void remove_own_files(void)
{
	const struct hmem_card_file *file;

	if (pthread_mutex_trylock(&files_lock))
		return;
	LIST_FOREACH(file, &files, link)
		if (file->owner == getpid())
			unlink(file->path);
	pthread_mutex_unlock(&files_lock);
}

static void release_file(struct hmem_card_file *file)
{
	pthread_mutex_lock(&files_lock);
	LIST_REMOVE(file, link);
	pthread_mutex_unlock(&files_lock);
	close(file->fd);
	free(file);
}

void hmem_card_remove_file(struct hmem_peer_ep *endpoint)
{
	struct hmem_card_file *file = endpoint->card_file;

	endpoint->card_file = NULL;
	if (file && file->owner == getpid())
		unlink(file->path);
	if (file)
		release_file(file);
}

/* The file gets its name only when it is whole and locked, and replaces any earlier one at once. */
static int write_file(struct hmem_peer_ep *endpoint)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct hmem_card *card = &endpoint->peers->card;
	struct hmem_card_file *file = hmem_alloc_nofail(sizeof(*file));
	char draft[] = FILE_PREFIX "XXXXXX";

	pthread_once(&once, remove_stale_files);
	format_path(file->path, endpoint->name_hash);
	file->owner = getpid();
	file->fd = mkostemp(draft, O_CLOEXEC);
	if (file->fd < 0 || flock(file->fd, LOCK_EX) ||
	    write(file->fd, card, sizeof(*card)) != sizeof(*card) || rename(draft, file->path)) {
		const int error = errno ? errno : FI_ENOSPC;

		if (file->fd >= 0 && !close(file->fd))
			unlink(draft);
		free(file);
		return HMEM_REFUSE(error, "cannot write a card for peers in /dev/shm: %s",
				   fi_strerror(error));
	}
	if (endpoint->card_file)
		release_file(endpoint->card_file);
	endpoint->card_file = file;
	pthread_mutex_lock(&files_lock);
	LIST_INSERT_HEAD(&files, file, link);
	pthread_mutex_unlock(&files_lock);
	return 0;
}

static bool needs_file(const struct hmem_peer_ep *endpoint)
{
	return endpoint->peers->discovery == HMEM_BY_FILE && endpoint->name_hash &&
	       (endpoint->card_file || !endpoint->peers->hidden_because);
}

int hmem_card_complete(struct hmem_peer_domain *peers)
{
	struct hmem_peer_ep *endpoint;
	int ret = 0;

	hmem_card_encode(&peers->card, &peers->who);
	LIST_FOREACH(endpoint, &peers->endpoints, link) {
		if (ret || !needs_file(endpoint))
			continue;
		ret = write_file(endpoint);
		peers->file_known_at = hmem_coarse_ms() + HMEM_NO_FILE_MS + 1;
	}
	return ret;
}

int hmem_card_follow_name(struct hmem_peer_ep *endpoint)
{
	const struct hmem_peer_domain *peers = endpoint->peers;
	struct fid *inner = endpoint->ep->object.inner.fid;
	char name[4 * FI_NAME_MAX] = "";
	size_t len = sizeof(name);
	uint64_t hash;

	if (inner->fclass != FI_CLASS_EP || fi_getname(inner, name, &len))
		return 0;
	hash = hmem_name_hash(peers->addr_format, name, len);
	if (hash != endpoint->name_hash)
		hmem_card_remove_file(endpoint);
	endpoint->name_hash = hash;
	if (!needs_file(endpoint) || !peers->has_full_card || endpoint->card_file)
		return 0;
	return write_file(endpoint);
}

void hmem_card_open_proof(struct hmem_peer_domain *peers)
{
	char name[PATH_BYTES];

	if (peers->proof_fd >= 0)
		close(peers->proof_fd);
	snprintf(name, sizeof(name), PROOF_FORMAT,
		 hmem_hash((const char *)&peers->who, sizeof(peers->who)));
	peers->proof_fd = memfd_create(name, MFD_CLOEXEC);
}

bool hmem_card_check_proof(const struct hmem_who *who, int64_t pid, uint64_t fd)
{
	char expected[PATH_BYTES];
	char found[PATH_BYTES] = "";
	char path[PATH_BYTES];

	snprintf(expected, sizeof(expected), "/memfd:" PROOF_FORMAT " (deleted)",
		 hmem_hash((const char *)who, sizeof(*who)));
	snprintf(path, sizeof(path), "/proc/%" PRId64 "/fd/%" PRIu64, pid, fd);
	return readlink(path, found, sizeof(found) - 1) > 0 && !strcmp(found, expected);
}
