/* SPDX-License-Identifier: BSD-2-Clause */
/* Our XPMEM declarations against xpmem.h. */
#include "../../hook/peer/copy/xpmem_abi.h"
#include "abi_check.h"

#if __has_include(<xpmem.h>)
#include <xpmem.h>

#define SAME_MEMBER(name) \
	(void)(__typeof__(((struct hmem_xpmem_api *)0)->name))(__typeof__(&(name)))0

static void constants_match(void **state)
{
	HMEM_XPMEM_CONSTANTS(SAME_CONSTANT);
	SAME_VALUE(HMEM_XPMEM_EVERYTHING, XPMEM_MAXADDR_SIZE);
}

static void structures_match(void **state)
{
	SAME_SIZE(hmem_xpmem_addr, struct xpmem_addr);
	SAME_FIELD(hmem_xpmem_addr, permit, struct xpmem_addr, apid);
	SAME_FIELD(hmem_xpmem_addr, offset, struct xpmem_addr, offset);
}

static void functions_match(void **state)
{
	SAME_MEMBER(xpmem_make);
	SAME_MEMBER(xpmem_remove);
	SAME_MEMBER(xpmem_get);
	SAME_MEMBER(xpmem_release);
	SAME_MEMBER(xpmem_detach);
	(void)(void *(*)(struct xpmem_addr, size_t, void *))(__typeof__(&xpmem_attach))0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_match),
		cmocka_unit_test(structures_match),
		cmocka_unit_test(functions_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	print_message("skipped: xpmem.h was not found\n");
	return EXIT_SKIPPED;
}
#endif
