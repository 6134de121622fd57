/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Noticing GPU runtimes as the application loads them. We never load one: it might be another
 * copy than the one that the application is about to load, and some start work when loaded.
 *
 * Asking the loader whether anything is new takes a process-wide lock. So once the list of
 * libraries has been quiet for a while, we take a reference on the last of them. From then on,
 * "nothing new" is one read: that library's l_next is NULL. The price is that this one library
 * stays mapped after the application closes it.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "hmem/host.h"
#include "hmem/log.h"
#include "hmem/symbols.h"
#include "runtime.h"

enum {
	QUIET_CHECKS_BEFORE_WATCH = 1000,
	MAX_WATCHED_LIBRARIES = 32
};

/* A walk over the loaded libraries, for the path of one. */
struct search {
	const char *stem; /* The start of its file name, or NULL for the last library. */
	unsigned skip;	  /* How many matches to pass over. */
	char *path;
	size_t room;
	size_t len; /* The length of the whole path, or 0 if there is no such library. */
};

static struct link_map no_library;
static struct link_map *const always_changed = &no_library;

atomic_uint hmem_attached_runtimes;
struct link_map *const *_Atomic hmem_no_runtime_link = &always_changed;

struct link_map *const *_Atomic hmem_last_library_link = &always_changed;
static _Atomic unsigned long long scanned_loads;
static atomic_uint quiet_checks;

/*
 * Guards `watched_libraries`, and the writing of a runtime's table of functions. No call to the
 * dynamic loader is made under it, as a library's constructor can get here with the loader's lock.
 */
static pthread_mutex_t attach_lock = PTHREAD_MUTEX_INITIALIZER;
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
	search->len = (size_t)snprintf(search->path, search->room, "%s", info->dlpi_name);
	return search->stem != NULL;
}

/* Takes a reference on a library that is already loaded. */
static void *hold_library(const char *stem, unsigned skip)
{
	struct search search = { .stem = stem, .skip = skip };
	void *library;

	/* The first walk only measures, as PATH_MAX bytes are too many for a small stack. */
	dl_iterate_phdr(consider_library, &search);
	if (!search.len)
		return NULL;
	search.skip = skip;
	search.room = search.len + 1;
	search.path = alloca(search.room);
	search.path[0] = '\0';
	dl_iterate_phdr(consider_library, &search);
	library = search.path[0] ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (!library)
		dlerror();
	return library;
}

/* Returns the name of a required function that the library lacks, or NULL once it is attached. */
static const char *try_library(enum hmem_runtime_id id, void *library)
{
	const struct hmem_runtime *runtime = hmem_runtimes[id];
	const struct hmem_symbol *symbols = runtime->symbols;
	void **addresses = alloca(runtime->symbol_count * sizeof(*addresses));

	for (size_t i = 0; i < runtime->symbol_count; i++) {
		addresses[i] = hmem_symbol_find(library, symbols[i].name);
		if (!addresses[i] && symbols[i].required)
			return symbols[i].name;
	}
	pthread_mutex_lock(&attach_lock);
	if (!(hmem_attached_runtimes & 1U << id)) {
		for (size_t i = 0; i < runtime->symbol_count; i++)
			memcpy(symbols[i].slot, &addresses[i], sizeof(addresses[i]));
		hmem_no_runtime_link = &always_changed;
		hmem_attached_runtimes |= 1U << id;
	}
	pthread_mutex_unlock(&attach_lock);
	return NULL;
}

static void attach(enum hmem_runtime_id id)
{
	const char *stem = hmem_runtimes[id]->library;
	void *library;

	for (unsigned skip = 0; (library = hold_library(stem, skip)); skip++) {
		const char *missing = try_library(id, library);

		if (!missing) {
			HMEM_INFO("attached to %s", stem);
			return;
		}
		HMEM_WARN("ignoring a %s that lacks %s; its memory is treated as host memory", stem,
			  missing);
		dlclose(library);
	}
}

/* Threads may scan at the same time. Each finishes by itself, and waits for no other. */
static void scan_libraries(void)
{
	const unsigned long long loads = load_count();

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (!(hmem_attached_runtimes & 1U << id))
			attach(id);
	scanned_loads = loads;
	quiet_checks = 0;
}

static bool start_watching(const struct link_map *last)
{
	bool allowed;

	pthread_mutex_lock(&attach_lock);
	allowed = watched_libraries < MAX_WATCHED_LIBRARIES;
	if (allowed) {
		watched_libraries++;
		hmem_last_library_link = &last->l_next;
		if (!hmem_attached_runtimes)
			hmem_no_runtime_link = &last->l_next;
	}
	pthread_mutex_unlock(&attach_lock);
	return allowed;
}

static void watch_last_library(void)
{
	void *library = hold_library(NULL, 0);
	struct link_map *map = NULL;

	if (library && (dlinfo(library, RTLD_DI_LINKMAP, &map) || load_count() != scanned_loads ||
			!start_watching(map)))
		dlclose(library);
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
	pthread_mutex_init(&attach_lock, NULL);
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
