/* SPDX-License-Identifier: BSD-2-Clause */
/* Filling tables of function pointers from libraries opened at run time. */
#ifndef HMEM_SYMBOLS_H
#define HMEM_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>

struct hmem_symbol {
	const char *name;
	void *slot; /* The address of the function pointer to set. */
	bool required;
};

/*
 * Looks up each symbol and sets its function pointer, to NULL if the library lacks it. Returns the
 * name of the first required symbol that is missing, or NULL if none is.
 */
const char *hmem_symbols_resolve(void *library, const struct hmem_symbol *symbols, size_t count);

/* Returns the address of one symbol, or NULL. */
void *hmem_symbol_find(void *library, const char *name);

#endif
