/* SPDX-License-Identifier: BSD-2-Clause */
/* A library that does a test's work in its constructor. */
#include "constructor.h"

__attribute__((constructor)) static void construct(void)
{
	run_in_constructor();
}
