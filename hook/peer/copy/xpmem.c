/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * XPMEM: the neighbour's pages, mapped here by a kernel module. It needs no right to trace.
 *
 * An attachment pins the pages that it has touched, so there is one at a time, of bounded size, and
 * none outlives its copy. Touching a page that the neighbour lacks raises SIGBUS: see guard.h.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "engine.h"
#include "hmem/symbols.h"
#include "xpmem_abi.h"

#define MOST_ATTACHED (16 * HMEM_MIB)

/* The module attaches nothing under a read-only permit. */
#define OWNER_ONLY ((void *)0600)

/* Set under load_lock, and constant from then on. The library stays loaded. */
static struct hmem_xpmem_api api;
static bool loaded;
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;

static bool load(const char *name)
{
	const struct hmem_symbol symbols[] = {
		{ "xpmem_make", &api.xpmem_make, true },
		{ "xpmem_remove", &api.xpmem_remove, true },
		{ "xpmem_get", &api.xpmem_get, true },
		{ "xpmem_release", &api.xpmem_release, true },
		{ "xpmem_attach", &api.xpmem_attach, true },
		{ "xpmem_detach", &api.xpmem_detach, true },
	};
	void *library = dlopen(name, RTLD_NOW);

	if (!library) {
		dlerror();
		return false;
	}
	if (!hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols)))
		return true;
	dlclose(library);
	return false;
}

static bool load_once(void)
{
	bool ready;

	pthread_mutex_lock(&load_lock);
	ready = loaded = loaded || load("libxpmem.so.0") || load("libxpmem.so");
	pthread_mutex_unlock(&load_lock);
	return ready;
}

/* One segment serves every buffer, and gives the same user what tracing would. */
static const char *xpmem_init(struct hmem_copiers *copiers)
{
	int64_t segment;

	if (!load_once())
		return "libxpmem does not load";
	segment = api.xpmem_make(NULL, HMEM_XPMEM_EVERYTHING, HMEM_XPMEM_PERMIT_MODE, OWNER_ONLY);
	if (segment <= 0)
		return "xpmem_make() fails; check /dev/xpmem";
	copiers->identity.xpmem_segment = segment;
	hmem_guard_init(&copiers->guard);
	return NULL;
}

static void xpmem_cleanup(struct hmem_copiers *copiers)
{
	hmem_guard_cleanup(&copiers->guard);
	api.xpmem_remove(copiers->identity.xpmem_segment);
}

static int read_window(struct hmem_neighbour *neighbour, uintptr_t from, char *to, size_t len)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const size_t lead = from % page;
	const struct hmem_xpmem_addr start = { neighbour->xpmem_permit, (off_t)(from - lead) };
	char *window = api.xpmem_attach(start, hmem_align_up(lead + len, page), NULL);
	int ret;

	if (window == (void *)-1)
		return errno == ENOENT || errno == EACCES ? -FI_ENOSYS : -EFAULT;
	ret = hmem_guard_copy(&neighbour->copiers->guard, to, window + lead, len);
	api.xpmem_detach(window);
	return ret;
}

static int read_range(struct hmem_neighbour *neighbour, uintptr_t from, char *to, size_t len)
{
	int ret = hmem_within(from, len, 0, INTPTR_MAX) ? 0 : -EFAULT;

	for (size_t done = 0; !ret && done < len; done += MOST_ATTACHED)
		ret = read_window(neighbour, from + done, to + done,
				  hmem_min(len - done, MOST_ATTACHED));
	return ret;
}

static bool shows_proof(struct hmem_neighbour *neighbour)
{
	const struct hmem_kept_proof *proof = &neighbour->proof;
	char found[HMEM_MOST_PROOF_BYTES];

	return proof->len && !read_range(neighbour, proof->addr, found, proof->len) &&
	       !memcmp(found, proof->bytes, proof->len);
}

static void xpmem_forget(struct hmem_neighbour *neighbour)
{
	api.xpmem_release(neighbour->xpmem_permit);
}

/* A permit dies with its segment, so a successor under the same id is never read. */
static int xpmem_meet(struct hmem_neighbour *neighbour)
{
	if (neighbour->identity.xpmem_segment <= 0)
		return -ENOENT;
	neighbour->xpmem_permit =
		api.xpmem_get(neighbour->identity.xpmem_segment, HMEM_XPMEM_READ_WRITE,
			      HMEM_XPMEM_PERMIT_MODE, NULL);
	if (neighbour->xpmem_permit <= 0)
		return -EACCES;
	if (shows_proof(neighbour))
		return 0;
	xpmem_forget(neighbour);
	return -ESRCH;
}

/* A neighbour that has taken its proof away may have reused the buffer too. */
static int xpmem_copy(struct hmem_neighbour *neighbour, const struct hmem_reading *reading)
{
	const int ret =
		read_range(neighbour, reading->from, (char *)reading->near->addr, reading->len);

	return ret || shows_proof(neighbour) ? ret : -FI_ENOSYS;
}

const struct hmem_copier hmem_xpmem_copier = {
	.init = xpmem_init,
	.cleanup = xpmem_cleanup,
	.meet = xpmem_meet,
	.forget = xpmem_forget,
	.copy = xpmem_copy,
};
