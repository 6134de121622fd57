/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Noticing GPU runtimes as the application loads them. We never load one: it might be another
 * copy than the one that the application is about to load, and some start work when loaded.
 *
 * Asking the loader whether anything is new takes a process-wide lock. So once the list of
 * libraries has been quiet for a while, we take a reference on its last member. From then on,
 * "nothing new" is one read: that member's l_next is NULL. The price is that this one library
 * stays mapped after the application closes it.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "hmem/host.h"
#include "hmem/log.h"
#include "runtime.h"

enum {
	QUIET_CHECKS_BEFORE_WATCH = 1000,
	MAX_WATCHED_LIBRARIES = 32
};

/* A walk over the loaded libraries. */
struct search {
	const char *stem; /* NULL for the last library */
	unsigned skip;	  /* matches to pass over */
	char path[PATH_MAX];
};

static struct link_map no_library;
static struct link_map *const always_changed = &no_library;

atomic_uint hmem_attached_runtimes;
struct link_map *const *_Atomic hmem_no_runtime_link = &always_changed;

struct link_map *const *_Atomic hmem_last_library_link = &always_changed;
static _Atomic unsigned long long scanned_loads;
static atomic_uint quiet_checks;

/* Serialises scans and guards watched_libraries. */
static pthread_mutex_t scan_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned watched_libraries;

static int read_load_count(struct dl_phdr_info *info, size_t size, void *loads)
{
	*(unsigned long long *)loads = info->dlpi_adds;
	return 1;
}

static unsigned long long load_count(void)
{
	unsigned long long loads = 0;

	dl_iterate_phdr(read_load_count, &loads);
	return loads;
}

/* Python wheels rename libraries, as in libamdhip64-1a2b3c.so.6. */
static bool is_named(const char *path, const char *stem)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	const size_t len = strlen(stem);

	return !strncmp(name, stem, len) && (name[len] == '.' || name[len] == '-');
}

static int consider_library(struct dl_phdr_info *info, size_t size, void *data)
{
	struct search *search = data;

	if (search->stem && (!is_named(info->dlpi_name, search->stem) || search->skip-- > 0))
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", info->dlpi_name);
	return search->stem != NULL;
}

/* Takes a reference on a library that is already loaded. */
static void *hold_library(const char *stem, unsigned skip)
{
	struct search search = { .stem = stem, .skip = skip };
	void *library;

	dl_iterate_phdr(consider_library, &search);
	if (!search.path[0])
		return NULL;
	library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		dlerror();
	return library;
}

static void attach(enum hmem_runtime_id id)
{
	const struct hmem_runtime *runtime = hmem_runtimes[id];
	void *library;

	for (unsigned skip = 0; (library = hold_library(runtime->library, skip)); skip++) {
		const char *missing = runtime->attach(library);

		if (!missing) {
			HMEM_INFO("attached to %s", runtime->library);
			hmem_no_runtime_link = &always_changed;
			hmem_attached_runtimes |= 1U << id;
			return;
		}
		HMEM_WARN("ignoring a %s that lacks %s; its memory is treated as host memory",
			  runtime->library, missing);
		dlclose(library);
	}
}

static void scan_libraries(void)
{
	unsigned long long loads;

	pthread_mutex_lock(&scan_lock);
	loads = load_count();
	if (loads != scanned_loads) {
		for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
			if (!(hmem_attached_runtimes & 1U << id))
				attach(id);
		scanned_loads = loads;
		quiet_checks = 0;
	}
	pthread_mutex_unlock(&scan_lock);
}

static void watch_last_library(void)
{
	struct link_map *map = NULL;
	void *library = NULL;

	pthread_mutex_lock(&scan_lock);
	if (watched_libraries < MAX_WATCHED_LIBRARIES)
		library = hold_library(NULL, 0);
	if (library && !dlinfo(library, RTLD_DI_LINKMAP, &map) && load_count() == scanned_loads) {
		watched_libraries++;
		hmem_last_library_link = &map->l_next;
		if (!hmem_attached_runtimes)
			hmem_no_runtime_link = &map->l_next;
	} else if (library) {
		dlclose(library);
	}
	pthread_mutex_unlock(&scan_lock);
}

unsigned hmem_device_loaded(unsigned runtimes)
{
	if ((hmem_attached_runtimes & runtimes) != runtimes && hmem_may_have_new_runtimes()) {
		if (load_count() != scanned_loads)
			scan_libraries();
		else if (++quiet_checks == QUIET_CHECKS_BEFORE_WATCH)
			watch_last_library();
	}
	return hmem_attached_runtimes & runtimes;
}

static void forked(void)
{
	pthread_mutex_init(&scan_lock, NULL);
	hmem_streams_forked();
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (hmem_runtimes[id]->forked)
			hmem_runtimes[id]->forked();
}

static void init_once(void)
{
	hmem_host_init();
	pthread_atfork(NULL, NULL, forked);
}

void hmem_device_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_once);
}
