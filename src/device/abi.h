/* SPDX-License-Identifier: BSD-2-Clause */
/* Each runtime's ABI is written once, as lists that these macros turn into declarations. */
#ifndef HMEM_DEVICE_ABI_H
#define HMEM_DEVICE_ABI_H

#include <stdbool.h>

/* All three runtimes have an IPC handle of this size, and take it by value. */
struct hmem_ipc_handle {
	char bytes[64];
};

#define HMEM_ABI_CONSTANT(ours, theirs, value) ours = (value),

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a declarator and a parameter list */
#define HMEM_ABI_POINTER(symbol, required, parameters) int(*symbol) parameters;

/* Expands to a struct hmem_symbol for one member of a structure called `api`. */
#define HMEM_ABI_SYMBOL(symbol, required, parameters) { #symbol, &api.symbol, required },

#endif
