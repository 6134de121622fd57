/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages. They go through libfabric's log, so FI_LOG_LEVEL and FI_LOG_PROV apply. */
#ifndef HMEM_LOG_H
#define HMEM_LOG_H

#include <stdatomic.h>
#include <stdbool.h>

#include <rdma/providers/fi_log.h>

/* Whose name the messages and settings carry. Set once; until then nothing is logged. */
extern struct fi_provider *hmem_log_provider;

void hmem_log(enum fi_log_level level, const char *function, int line, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

/* One whole line on stderr, whatever the log level: for mistakes in the settings. */
void hmem_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define HMEM_WARN(...) hmem_log(FI_LOG_WARN, __func__, __LINE__, __VA_ARGS__)
#define HMEM_INFO(...) hmem_log(FI_LOG_INFO, __func__, __LINE__, __VA_ARGS__)

/* Logs why a call is refused and yields the code for it to return. */
#define HMEM_REFUSE(error, ...) (HMEM_WARN(__VA_ARGS__), -(error))

#endif
