/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic between a provider's counter and the application's, with a clock of our own. */
#include <string.h>

#include "rig.h"
#include "xfer/cntr_adjust.h"

static struct hmem_cntr_adjust adjust;
static struct hmem_cntr_view view;
static int64_t now_ms;

static int reset(void **state)
{
	memset(&adjust, 0, sizeof(adjust));
	memset(&view, 0, sizeof(view));
	now_ms = 5000;
	return 0;
}

static uint64_t count(uint64_t counted)
{
	return hmem_cntr_view_count(&view, &adjust, counted, true, now_ms);
}

static uint64_t errors(uint64_t counted)
{
	return hmem_cntr_view_errors(&view, counted, hmem_cntr_view_extra_errors(&view, &adjust));
}

static void a_count_is_held_back_until_the_hook_has_finished(void **state)
{
	adjust.finished = 1;
	assert_int_equal(count(3), 1);
	assert_int_equal(view.behind_since, now_ms);
	adjust.finished = 3;
	assert_int_equal(count(3), 3);
	assert_int_equal(view.behind_since, 0);
}

static void a_count_that_cannot_be_early_is_shown(void **state)
{
	assert_int_equal(hmem_cntr_view_count(&view, &adjust, 3, false, now_ms), 3);
}

static void a_count_that_nothing_explains_is_shown_after_a_second(void **state)
{
	assert_int_equal(count(1), 0);
	now_ms += 999;
	assert_int_equal(count(1), 0);
	now_ms += 1;
	assert_int_equal(count(1), 1);
	assert_true(adjust.mixed);
	assert_int_equal(count(2), 2);
}

static void each_completion_starts_the_second_again(void **state)
{
	for (uint64_t i = 0; i < 5; i++, now_ms += 900) {
		adjust.finished = i;
		assert_int_equal(count(10), i);
	}
	assert_false(adjust.mixed);
}

static void a_lost_copy_counts_as_an_error_instead(void **state)
{
	adjust.finished = 3;
	adjust.lost = 1;
	assert_int_equal(count(3), 2);
	assert_int_equal(errors(4), 5);
}

static void chunks_count_as_one_operation(void **state)
{
	adjust.finished = adjust.hidden = 4;
	assert_int_equal(count(4), 0);
	adjust.hidden--;
	assert_int_equal(count(4), 1);
}

static void an_entry_that_comes_before_its_count_takes_nothing_back(void **state)
{
	adjust.finished = 2;
	assert_int_equal(count(2), 2);
	adjust.finished += 3;
	adjust.hidden += 3;
	assert_int_equal(count(2), 2);
	assert_int_equal(count(5), 2);
}

static void an_added_value_is_not_held_back(void **state)
{
	hmem_cntr_view_add(&view, 10);
	assert_int_equal(count(11), 10);
	adjust.finished = adjust.hidden = 1;
	assert_int_equal(count(10), 10);
}

static void setting_the_count_forgets_earlier_adjustments(void **state)
{
	adjust.finished = 9;
	adjust.hidden = 3;
	adjust.lost = 1;
	assert_int_equal(count(9), 5);
	hmem_cntr_view_set(&view, &adjust, 2);
	adjust.finished++;
	adjust.lost++;
	assert_int_equal(count(4), 2);
	adjust.finished++;
	assert_int_equal(count(4), 3);
}

static void an_operation_whose_chunks_came_before_a_set_still_counts(void **state)
{
	adjust.finished = adjust.hidden = 4;
	hmem_cntr_view_set(&view, &adjust, 0);
	assert_int_equal(count(0), 0);
	adjust.hidden--;
	assert_int_equal(count(0), 1);
}

static void hidden_errors_are_not_shown(void **state)
{
	adjust.hidden_errors = 3;
	assert_int_equal(errors(4), 1);
}

static void errors_that_the_provider_never_counted_hide_no_later_one(void **state)
{
	adjust.hidden_errors = 3;
	assert_int_equal(errors(1), 0);
	assert_int_equal(errors(2), 1);
}

static void setting_the_errors_forgets_earlier_adjustments(void **state)
{
	adjust.lost = 1;
	adjust.hidden_errors = 3;
	hmem_cntr_view_set_errors(&view, &adjust);
	assert_int_equal(errors(7), 7);
	adjust.lost++;
	assert_int_equal(errors(7), 8);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_count_is_held_back_until_the_hook_has_finished, reset),
		cmocka_unit_test_setup(a_count_that_cannot_be_early_is_shown, reset),
		cmocka_unit_test_setup(a_count_that_nothing_explains_is_shown_after_a_second,
				       reset),
		cmocka_unit_test_setup(each_completion_starts_the_second_again, reset),
		cmocka_unit_test_setup(a_lost_copy_counts_as_an_error_instead, reset),
		cmocka_unit_test_setup(chunks_count_as_one_operation, reset),
		cmocka_unit_test_setup(an_entry_that_comes_before_its_count_takes_nothing_back,
				       reset),
		cmocka_unit_test_setup(an_added_value_is_not_held_back, reset),
		cmocka_unit_test_setup(setting_the_count_forgets_earlier_adjustments, reset),
		cmocka_unit_test_setup(an_operation_whose_chunks_came_before_a_set_still_counts,
				       reset),
		cmocka_unit_test_setup(hidden_errors_are_not_shown, reset),
		cmocka_unit_test_setup(errors_that_the_provider_never_counted_hide_no_later_one,
				       reset),
		cmocka_unit_test_setup(setting_the_errors_forgets_earlier_adjustments, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
