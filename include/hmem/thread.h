/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting the hook's own threads. */
#ifndef HMEM_THREAD_H
#define HMEM_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Works like pthread_create(), but blocks every signal, as those are for the application. */
static inline int hmem_thread_create(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	sigset_t all;
	sigset_t before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

#endif
