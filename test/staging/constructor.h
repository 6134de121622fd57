/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef HMEM_TEST_STAGING_CONSTRUCTOR_H
#define HMEM_TEST_STAGING_CONSTRUCTOR_H

/* The program that loads constructor.so defines this. It runs under the dynamic loader's lock. */
__attribute__((visibility("default"))) void run_in_constructor(void);

#endif
