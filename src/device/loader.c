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

struct hmem_libraries hmem_libraries[HMEM_RUNTIME_COUNT];
atomic_uint hmem_attached_runtimes;
atomic_uint hmem_library_count;
struct link_map *const *_Atomic hmem_no_runtime_link = &always_changed;

struct link_map *const *_Atomic hmem_last_library_link = &always_changed;
static _Atomic unsigned long long scanned_loads;
static atomic_uint quiet_checks;

/*
 * Guards `watched_libraries`, and the adding of a library with its functions. No call to the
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

/* A loaded library that has the name of a runtime. */
struct candidate {
	enum hmem_runtime_id id;
	void *handle;
	const char *path;
	const char *missing;
	void **addresses;
};

static void *slot_of(const struct hmem_runtime *runtime, unsigned library, size_t symbol)
{
	return (char *)runtime->symbols[symbol].slot + library * runtime->api_size;
}

/* Returns whether the library has any of the runtime's functions. */
static bool resolve(struct candidate *candidate)
{
	const struct hmem_runtime *runtime = hmem_runtimes[candidate->id];
	bool any = false;

	for (size_t i = 0; i < runtime->symbol_count; i++) {
		const struct hmem_symbol *symbol = &runtime->symbols[i];

		candidate->addresses[i] = hmem_symbol_find(candidate->handle, symbol->name);
		any = any || candidate->addresses[i];
		if (!candidate->addresses[i] && symbol->required && !candidate->missing)
			candidate->missing = symbol->name;
	}
	return any;
}

/* dlsym() also searches a library's dependencies, so two libraries can lead to the same code. */
static bool is_known(const struct candidate *candidate)
{
	const struct hmem_runtime *runtime = hmem_runtimes[candidate->id];

	for (unsigned library = 0; library < hmem_libraries[candidate->id].count; library++) {
		size_t same = 0;

		while (same < runtime->symbol_count &&
		       *(void **)slot_of(runtime, library, same) == candidate->addresses[same])
			same++;
		if (same == runtime->symbol_count)
			return true;
	}
	return false;
}

/* Returns 0, -FI_EALREADY or -FI_ENOSPC. The caller holds attach_lock. */
static int add_library(const struct candidate *candidate)
{
	const struct hmem_runtime *runtime = hmem_runtimes[candidate->id];
	struct hmem_libraries *libraries = &hmem_libraries[candidate->id];
	const size_t len = strlen(candidate->path);
	struct hmem_library *library;

	if (is_known(candidate))
		return -FI_EALREADY;
	if (libraries->count == HMEM_MAX_LIBRARIES)
		return -FI_ENOSPC;
	library = &libraries->each[libraries->count];
	library->handle = candidate->handle;
	library->missing = candidate->missing;
	snprintf(library->path, sizeof(library->path), "%s",
		 candidate->path + len - hmem_min(len, sizeof(library->path) - 1));
	for (size_t i = 0; i < runtime->symbol_count; i++)
		*(void **)slot_of(runtime, libraries->count, i) = candidate->addresses[i];
	hmem_no_runtime_link = &always_changed;
	libraries->count++;
	hmem_attached_runtimes |= 1U << candidate->id;
	hmem_library_count++;
	return 0;
}

static bool is_attached(enum hmem_runtime_id id, const void *handle)
{
	for (unsigned i = 0; i < hmem_libraries[id].count; i++)
		if (hmem_libraries[id].each[i].handle == handle)
			return true;
	return false;
}

/* Returns whether it has attached to the library, and so keeps the reference on it. */
static bool try_library(enum hmem_runtime_id id, void *handle)
{
	struct candidate candidate = { .id = id, .handle = handle };
	struct link_map *map = NULL;
	int ret;

	candidate.addresses = alloca(hmem_runtimes[id]->symbol_count * sizeof(void *));
	if (is_attached(id, handle) || !resolve(&candidate))
		return false;
	candidate.path =
		dlinfo(handle, RTLD_DI_LINKMAP, &map) ? hmem_runtimes[id]->library : map->l_name;
	pthread_mutex_lock(&attach_lock);
	ret = add_library(&candidate);
	pthread_mutex_unlock(&attach_lock);
	if (ret == -FI_ENOSPC)
		HMEM_WARN("ignoring %s, whose memory will pass for host memory; load at most %d "
			  "copies of a runtime",
			  candidate.path, HMEM_MAX_LIBRARIES);
	else if (!ret && candidate.missing)
		HMEM_WARN("%s is too old, as it lacks %s; its device memory will be refused",
			  candidate.path, candidate.missing);
	else if (!ret)
		HMEM_INFO("attached to %s at %s", hmem_runtimes[id]->library, candidate.path);
	return !ret;
}

static void attach(enum hmem_runtime_id id)
{
	void *library;

	for (unsigned skip = 0; (library = hold_library(hmem_runtimes[id]->library, skip)); skip++)
		if (!try_library(id, library))
			dlclose(library);
}

/* Threads may scan at the same time. Each finishes by itself, and waits for no other. */
static void scan_libraries(void)
{
	const unsigned long long loads = load_count();

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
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
	if (runtimes && hmem_may_have_new_runtimes()) {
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
	hmem_exports_forked();
	hmem_cpu_copy_forked();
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
