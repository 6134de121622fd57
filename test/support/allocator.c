/* SPDX-License-Identifier: BSD-2-Clause */
#include "allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hmem/util.h"

struct allocator allocator;

static bool may_allocate(void)
{
	const long left = allocator.countdown;

	allocator.calls++;
	if (left > 1 || (left == 1 && !allocator.fail_always))
		allocator.countdown--;
	if (left == 1)
		errno = ENOMEM;
	return left != 1;
}

static void *counted(void *block)
{
	allocator.live += block != NULL;
	return block;
}

static void *watched_malloc(size_t len)
{
	return may_allocate() ? counted(malloc(len)) : NULL;
}

static void *watched_calloc(size_t count, size_t each)
{
	return may_allocate() ? counted(calloc(count, each)) : NULL;
}

static void *watched_realloc(void *block, size_t len)
{
	if (!block)
		return watched_malloc(len);
	return may_allocate() ? realloc(block, len) : NULL;
}

static void *watched_aligned_alloc(size_t alignment, size_t len)
{
	return may_allocate() ? counted(aligned_alloc(alignment, len)) : NULL;
}

static void watched_free(void *block)
{
	allocator.live -= block != NULL;
	free(block);
}

static void *watched_mmap(void *at, size_t len, int protection, int flags, int fd, off_t offset)
{
	void *pages = may_allocate() ? mmap(at, len, protection, flags, fd, offset) : MAP_FAILED;

	if (pages != MAP_FAILED)
		allocator.mapped_bytes += (long)len;
	return pages;
}

static int watched_mprotect(void *pages, size_t len, int protection)
{
	return may_allocate() ? mprotect(pages, len, protection) : -1;
}

static int watched_munmap(void *pages, size_t len)
{
	allocator.mapped_bytes -= (long)len;
	return munmap(pages, len);
}

static const struct {
	const char *name;
	void *wrapper;
} wrappers[] = {
	{ "malloc", watched_malloc },	  { "calloc", watched_calloc },
	{ "realloc", watched_realloc },	  { "aligned_alloc", watched_aligned_alloc },
	{ "free", watched_free },	  { "mmap", watched_mmap },
	{ "mprotect", watched_mprotect }, { "munmap", watched_munmap },
};

static uintptr_t dynamic_value(const struct link_map *map, int tag)
{
	const Elf64_Dyn *entry = (const void *)map->l_ld;

	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* Some loaders leave these as offsets. */
static const void *dynamic_table(const struct link_map *map, int tag)
{
	const uintptr_t value = dynamic_value(map, tag);

	return (const void *)(value < map->l_addr ? map->l_addr + value : value);
}

static bool overwrite(void **slot, void *wrapper)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);

	if (mprotect((void *)hmem_align_down((uintptr_t)slot, page), page, PROT_READ | PROT_WRITE))
		return false;
	*slot = wrapper;
	return true;
}

static size_t redirect(const struct link_map *map, int table_tag, int size_tag)
{
	const Elf64_Rela *imports = dynamic_table(map, table_tag);
	const Elf64_Sym *symbols = dynamic_table(map, DT_SYMTAB);
	const char *names = dynamic_table(map, DT_STRTAB);
	size_t redirected = 0;

	for (size_t i = 0; i < dynamic_value(map, size_tag) / sizeof(*imports); i++)
		for (size_t w = 0; w < HMEM_COUNT(wrappers); w++)
			if (!strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name,
				    wrappers[w].name))
				redirected +=
					overwrite((void **)(map->l_addr + imports[i].r_offset),
						  wrappers[w].wrapper);
	return redirected;
}

bool allocator_watch(void)
{
	char path[PATH_MAX];
	struct link_map *map;
	void *plugin;

	snprintf(path, sizeof(path), "%s/lib/libfabric/libhook_hmem-fi.so",
		 getenv("HMEM_TEST_PREFIX"));
	plugin = dlopen(path, RTLD_NOW);
	if (!plugin || dlinfo(plugin, RTLD_DI_LINKMAP, &map) || !dynamic_value(map, DT_RELA))
		return false;
	return redirect(map, DT_RELA, DT_RELASZ) + redirect(map, DT_JMPREL, DT_PLTRELSZ) > 0;
}
