/* SPDX-License-Identifier: BSD-2-Clause */
/* Holds our declarations to a vendor's header. A mismatch stops the test from compiling. */
#ifndef HMEM_TEST_ABI_CHECK_H
#define HMEM_TEST_ABI_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/*
 * This warning is the comparison that an ABI needs: as many parameters, with a pointer for each
 * pointer and an integer of the same width for each integer.
 */
#pragma GCC diagnostic error "-Wcast-function-type"

#define SAME_VALUE(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #theirs)
#define SAME_CONSTANT(ours, theirs, value) SAME_VALUE(ours, theirs);

/* A statement. It goes through a null pointer, so that nothing has to be linked. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a parameter list */
#define SAME_FUNCTION(symbol, required, parameters) (void)(int(*) parameters)(__typeof__(&symbol))0;

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(struct ours) == sizeof(theirs), #theirs)

/* NOLINTBEGIN(bugprone-macro-parentheses): types and members */
#define SAME_FIELD(ours, mine, theirs, field) \
	_Static_assert(offsetof(struct ours, mine) == offsetof(theirs, field) && \
			       sizeof(__typeof__(((struct ours *)0)->mine)) == \
				       sizeof(__typeof__(((theirs *)0)->field)), \
		       #theirs "." #field)
/* NOLINTEND(bugprone-macro-parentheses) */

/* By which automake knows that a whole program was skipped. */
#define EXIT_SKIPPED 77

#endif
