/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libnull-fi.so, a provider that moves nothing. It completes each operation at once, so that all
 * time above its own is the hook's; or, for the staging figures, when a modelled link would have.
 */
#ifndef HMEM_TEST_BENCH_NULL_H
#define HMEM_TEST_BENCH_NULL_H

#include <stdint.h>

#define NULL_PROVIDER "null"

/* The model, in bytes per second. Read when an endpoint opens. */
#define NULL_LINK_VARIABLE "HMEM_BENCH_LINK"

/* Each endpoint needs a CQ of its own, and no more than this many operations outstanding. */
#define NULL_DEPTH 256

#endif
