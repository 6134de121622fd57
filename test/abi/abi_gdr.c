/* SPDX-License-Identifier: BSD-2-Clause */
/* Our GDRCopy declarations against gdrapi.h. */
#include "../../src/device/gdr_abi.h"
#include "abi_check.h"

#if __has_include(<gdrapi.h>)
#include <gdrapi.h>

/* Newer headers describe gdr_get_info_v2, whose structure begins like the one that we use. */
static void structures_match(void **state)
{
	SAME_VALUE(HMEM_GDR_PAGE, GPU_PAGE_SIZE);
	SAME_SIZE(hmem_gdr_pin, gdr_mh_t);
	SAME_FIELD(hmem_gdr_pin, handle, gdr_mh_t, h);
	SAME_VALUE(sizeof(struct hmem_gdr_info) <= sizeof(gdr_info_t), true);
	SAME_FIELD(hmem_gdr_info, start, gdr_info_t, va);
	SAME_FIELD(hmem_gdr_info, size, gdr_info_t, mapped_size);
	SAME_FIELD(hmem_gdr_info, page_size, gdr_info_t, page_size);
}

/* It is passed by value, where only the very type compares equal. Its size is checked above. */
#define hmem_gdr_pin gdr_mh_s

static void functions_match(void **state)
{
	HMEM_GDR_FUNCTIONS(SAME_FUNCTION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(structures_match),
		cmocka_unit_test(functions_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	print_message("skipped: gdrapi.h was not found\n");
	return EXIT_SKIPPED;
}
#endif
