/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/nesting.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include "hmem/util.h"
#include "inner/library.h"

enum {
	FRAMES_SEARCHED = 64
};

static HMEM_THREAD_LOCAL unsigned depth;

void hmem_nesting_enter(void)
{
	depth++;
}

void hmem_nesting_leave(void)
{
	depth--;
}

bool hmem_inside_provider(void)
{
	return depth > 0;
}

/* This compares addresses, as the shim for old ABIs has the same name and calls the real one. */
bool hmem_inside_two_fabrics(void)
{
	const struct hmem_library *library = hmem_library();
	const ElfW(Sym) *symbol = NULL;
	void *frames[FRAMES_SEARCHED];
	const int count = backtrace(frames, FRAMES_SEARCHED);
	int found = 0;
	Dl_info where;

	if (!dladdr1((const void *)library->fabric, &where, (void **)&symbol, RTLD_DL_SYMENT) ||
	    !symbol)
		return false;
	for (int i = 0; i < count; i++)
		found += hmem_within((uintptr_t)frames[i], 0, (uintptr_t)library->fabric,
				     symbol->st_size);
	return found > 1;
}
