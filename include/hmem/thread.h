/* SPDX-License-Identifier: BSD-2-Clause */
/* The hook's own threads, which must not change how a process forks, ends or takes signals. */
#ifndef HMEM_THREAD_H
#define HMEM_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Works like pthread_create(), but blocks every signal and keeps the stack small. */
int hmem_thread_create(pthread_t *thread, void *(*run)(void *arg), void *arg);

/*
 * A thread of the hook's takes locks and calls the provider only between these two, which do not
 * nest. fork() waits until no thread is there, as the child would find those locks held for ever.
 */
void hmem_thread_begin_work(void);
void hmem_thread_end_work(void);

/* Returns whether the main thread has exited, and no more than `count` others are left. */
bool hmem_only_threads_left(size_t count);

#endif
