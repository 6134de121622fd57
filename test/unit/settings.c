/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading the settings as people type them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "hmem/settings.h"
#include "hmem/util.h"

static struct hmem_settings applied(const char *name, const char *text)
{
	struct hmem_settings settings = hmem_settings_default;
	const char *forms = hmem_settings_apply(&settings, name, text);

	if (forms)
		fail_msg("%s=\"%s\" was refused", name, text);
	return settings;
}

static void reads_sizes(void **state)
{
	static const struct {
		const char *text;
		size_t size;
	} cases[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "64M", 64 * HMEM_MIB },
		{ "64mb", 64 * HMEM_MIB },
		{ "64 MiB", 64 * HMEM_MIB },
		{ "1.5G", 1536 * HMEM_MIB },
		{ " .5k\t", 512 },
		{ "010", 10 },
		{ "2.0", 2 },
		{ "7 bytes", 7 },
		{ "1T\r\n", HMEM_GIB << 10 },
		{ "Unlimited", SIZE_MAX },
		{ "18446744073709551615", SIZE_MAX },
		{ "", 256 * HMEM_MIB },
		{ "  ", 256 * HMEM_MIB },
	};

	for (size_t i = 0; i < HMEM_COUNT(cases); i++)
		assert_int_equal(applied("BOUNCE_MAX_SIZE", cases[i].text).bounce_max_size,
				 cases[i].size);
	assert_int_equal(applied("cache_max_size", "1g").cache_max_size, HMEM_GIB);
	assert_int_equal(applied("CACHE_MAX_COUNT", "4K").cache_max_count, 4096);
}

static void reads_words_in_any_case(void **state)
{
	assert_int_equal(applied("MODE", " Direct ").mode, HMEM_MODE_DIRECT);
	assert_int_equal(applied("MODE", "STAGE").mode, HMEM_MODE_STAGE);
	assert_int_equal(applied("RUNTIMES", "CUDA, Level-Zero").runtimes,
			 1U << HMEM_CUDA | 1U << HMEM_ZE);
	assert_int_equal(applied("RUNTIMES", "rocm").runtimes, 1U << HMEM_HIP);
	assert_int_equal(applied("RUNTIMES", "None").runtimes, 0);
	assert_true(hmem_settings_default.hip_wait);
	assert_false(applied("HIP_WAIT", "off").hip_wait);
	assert_true(hmem_settings_default.cpu_copy);
	assert_false(applied("CPU_COPY", "No").cpu_copy);
	assert_true(applied("PEER", " On").peer);
	assert_false(applied("PEER", "0").peer);
	assert_int_equal(applied("PEER_ENGINES", "CMA, ipc").peer_copiers,
			 1U << FI_HOOK_HMEM_CMA | 1U << FI_HOOK_HMEM_IPC);
	assert_int_equal(applied("PEER_ENGINES", "none").peer_copiers, 0);
	assert_int_equal(applied("PEER_THRESHOLD", "1 MiB").peer_threshold, HMEM_MIB);
	assert_int_equal(applied("PEER_THRESHOLD", "Auto").peer_threshold, 0);
	assert_int_equal(applied("STATS", "Yes").report, HMEM_REPORT_TABLE);
	assert_int_equal(applied("STATS", "on").report, HMEM_REPORT_TABLE);
	assert_int_equal(applied("STATS", "OFF").report, HMEM_REPORT_NONE);
	assert_int_equal(applied("STATS", "Run 1.JSON").report, HMEM_REPORT_JSON);
	assert_string_equal(applied("STATS", " ./Figures ").report_path, "./Figures");
}

static void refuses_the_rest_and_changes_nothing(void **state)
{
	static const char *const cases[][2] = {
		{ "BOUNCE_MAX_SIZE", "-1" },
		{ "BOUNCE_MAX_SIZE", "64X" },
		{ "BOUNCE_MAX_SIZE", "M" },
		{ "BOUNCE_MAX_SIZE", "." },
		{ "BOUNCE_MAX_SIZE", "1.5" },
		{ "BOUNCE_MAX_SIZE", "1,5G" },
		{ "BOUNCE_MAX_SIZE", "1e6" },
		{ "BOUNCE_MAX_SIZE", "0x10" },
		{ "BOUNCE_MAX_SIZE", "6 4" },
		{ "BOUNCE_MAX_SIZE", "18446744073709551616" },
		{ "BOUNCE_MAX_SIZE", "16777216T" },
		{ "CACHE_MAX_COUNT", "4MB" },
		{ "MODE", "auto direct" },
		{ "MODE", "dir" },
		{ "RUNTIMES", "cuda,opencl" },
		{ "RUNTIMES", "," },
		{ "HIP_WAIT", "sometimes" },
		{ "PEER", "2" },
		{ "PEER_ENGINES", "ipc,provider" },
		{ "PEER_THRESHOLD", "255K" },
		{ "STATS", "ye" },
		{ "STATS", "logs/" },
		{ "NO_SUCH_SETTING", "1" },
	};

	for (size_t i = 0; i < HMEM_COUNT(cases); i++) {
		struct hmem_settings settings = hmem_settings_default;

		if (!hmem_settings_apply(&settings, cases[i][0], cases[i][1]))
			fail_msg("%s=\"%s\" was accepted", cases[i][0], cases[i][1]);
		assert_int_equal(settings.bounce_max_size, hmem_settings_default.bounce_max_size);
		assert_int_equal(settings.runtimes, HMEM_ALL_RUNTIMES);
		assert_int_equal(settings.report, HMEM_REPORT_NONE);
	}
}

static void refuses_a_value_longer_than_a_path(void **state)
{
	struct hmem_settings settings = hmem_settings_default;
	char text[PATH_MAX + 2] = "";

	memset(text, '/', sizeof(text) - 2);
	text[sizeof(text) - 2] = 'x';
	assert_non_null(hmem_settings_apply(&settings, "STATS", text));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_sizes),
		cmocka_unit_test(reads_words_in_any_case),
		cmocka_unit_test(refuses_the_rest_and_changes_nothing),
		cmocka_unit_test(refuses_a_value_longer_than_a_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
