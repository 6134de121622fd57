/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loads modules as Python and NCCL do, and does not link to libfabric itself:
 * loader local|global MODULE ACTION PROVIDER [MODULE ACTION PROVIDER]...
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	int status = 0;

	if (argc < 5 || argc % 3 != 2)
		return 2;
	for (int i = 2; i < argc && !status; i += 3) {
		const int scope = strcmp(argv[1], "global") ? RTLD_LOCAL : RTLD_GLOBAL;
		void *module = dlopen(argv[i], RTLD_NOW | scope);
		int (*entry)(int argc, char **argv) = module ? dlsym(module, "main") : NULL;

		if (!entry) {
			fprintf(stderr, "loader: %s\n", dlerror());
			return 2;
		}
		status = entry(3, argv + i);
	}
	return status;
}
