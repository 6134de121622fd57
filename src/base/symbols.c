/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/symbols.h"

#include <dlfcn.h>
#include <string.h>

void *hmem_symbol_find(void *library, const char *name)
{
	void *address = dlsym(library, name);

	/* Leave no message for the application's next dlerror(). */
	if (!address)
		dlerror();
	return address;
}

const char *hmem_symbols_resolve(void *library, const struct hmem_symbol *symbols, size_t count)
{
	const char *missing = NULL;

	for (size_t i = 0; i < count; i++) {
		void *address = hmem_symbol_find(library, symbols[i].name);

		memcpy(symbols[i].slot, &address, sizeof(address));
		if (!address && symbols[i].required && !missing)
			missing = symbols[i].name;
	}
	return missing;
}
