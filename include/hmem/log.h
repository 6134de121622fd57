/* SPDX-License-Identifier: BSD-2-Clause */
/* The hook's messages go through libfabric's log, so FI_LOG_LEVEL and FI_LOG_PROV apply. */
#ifndef HMEM_LOG_H
#define HMEM_LOG_H

#include <stdatomic.h>
#include <stdbool.h>

#include <rdma/providers/fi_log.h>

/* A longer message is cut short. */
#define HMEM_LOG_LINE_BYTES 512

/* Messages and settings carry this provider's name. Nothing is logged until it has been set. */
extern struct fi_provider *hmem_log_provider;

/* Logs one line if its level is enabled. Use it through HMEM_WARN or HMEM_INFO. */
void hmem_log(enum fi_log_level level, const char *function, int line, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

/* Prints one line on stderr at any log level, for mistakes that the user must see. */
void hmem_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define HMEM_WARN(...) hmem_log(FI_LOG_WARN, __func__, __LINE__, __VA_ARGS__)
#define HMEM_INFO(...) hmem_log(FI_LOG_INFO, __func__, __LINE__, __VA_ARGS__)

/* Logs why a call is refused, and evaluates to the negated `error` for the call to return. */
#define HMEM_REFUSE(error, ...) (HMEM_WARN(__VA_ARGS__), -(error))

#endif
