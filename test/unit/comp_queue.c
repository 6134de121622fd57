/* SPDX-License-Identifier: BSD-2-Clause */
/* The order in which kept completions reach the application. Each is named by one letter. */
#include <string.h>

#include "rig.h"
#include "xfer/comp_queue.h"
#include "xfer/op.h"

enum sort {
	HOST,	 /* The operation has no record. */
	TRACKED, /* It has one, and needs no copy. */
	COPYING
};

static struct hmem_comp_queue queue;

static int reset(void **state)
{
	hmem_comp_queue_destroy(&queue);
	hmem_comp_queue_init(&queue);
	return 0;
}

static struct hmem_comp_node *push(char name, enum sort sort, int error)
{
	static struct hmem_op op;
	const struct hmem_comp comp = { .entry.len = (size_t)name,
					.source = (fi_addr_t)name + 1,
					.error = error };
	struct hmem_comp_node *node;

	OK(hmem_comp_queue_reserve(&queue, 1));
	node = hmem_comp_queue_push(&queue, &comp);
	node->has_record = sort != HOST;
	node->copying = sort == COPYING ? &op : NULL;
	return node;
}

static ssize_t read_one(bool ordered)
{
	struct fi_cq_msg_entry entry;

	return hmem_comp_queue_read(&queue, ordered, &entry, sizeof(entry), 1, NULL);
}

static void expect(bool ordered, size_t count, const char *names)
{
	struct fi_cq_msg_entry entries[8];
	fi_addr_t sources[HMEM_COUNT(entries)];

	assert_int_equal(
		hmem_comp_queue_read(&queue, ordered, entries, sizeof(entries[0]), count, sources),
		strlen(names));
	for (size_t i = 0; names[i]; i++) {
		assert_int_equal(entries[i].len, names[i]);
		assert_int_equal(sources[i], names[i] + 1);
	}
}

static ssize_t read_error(bool ordered, union hmem_cq_err_entry *error)
{
	return hmem_comp_queue_read_error(&queue, ordered, &error->entry, FI_VERSION(1, 15));
}

static void entries_come_in_order_and_only_as_many_as_are_asked_for(void **state)
{
	push('a', TRACKED, 0);
	push('b', HOST, 0);
	push('c', TRACKED, 0);
	expect(false, 0, "");
	expect(false, 2, "ab");
	assert_int_equal(queue.count, 1);
	expect(false, 8, "c");
	assert_int_equal(read_one(false), -FI_EAGAIN);
}

static void only_host_operations_overtake_a_copy(void **state)
{
	struct hmem_comp_node *copying;

	push('a', TRACKED, 0);
	copying = push('b', COPYING, 0);
	push('c', HOST, 0);
	push('d', TRACKED, 0);
	push('e', HOST, 0);
	expect(false, 8, "ace");
	assert_int_equal(read_one(false), -FI_EAGAIN);
	copying->copying = NULL;
	expect(false, 8, "bd");
}

static void nothing_overtakes_a_copy_in_an_ordered_queue(void **state)
{
	struct hmem_comp_node *copying;

	push('a', HOST, 0);
	copying = push('b', COPYING, 0);
	push('c', HOST, 0);
	expect(true, 8, "a");
	assert_int_equal(read_one(true), -FI_EAGAIN);
	copying->copying = NULL;
	expect(true, 8, "bc");
}

static void an_error_keeps_its_place(void **state)
{
	union hmem_cq_err_entry error = { .entry.err = 0 };

	push('a', HOST, 0);
	push('b', TRACKED, FI_ETRUNC);
	push('c', HOST, 0);
	assert_int_equal(read_error(false, &error), -FI_EAGAIN);
	expect(false, 8, "a");
	assert_int_equal(read_one(false), -FI_EAVAIL);
	assert_int_equal(read_error(false, &error), 1);
	assert_int_equal(error.entry.err, FI_ETRUNC);
	assert_int_equal(error.entry.len, 'b');
	expect(false, 8, "c");
}

static void errors_overtake_by_the_same_rules(void **state)
{
	union hmem_cq_err_entry error = { .entry.err = 0 };

	push('a', COPYING, FI_ETRUNC);
	push('b', TRACKED, FI_EIO);
	push('c', HOST, FI_ECANCELED);
	assert_int_equal(read_one(true), -FI_EAGAIN);
	assert_int_equal(read_error(true, &error), -FI_EAGAIN);
	assert_int_equal(read_one(false), -FI_EAVAIL);
	assert_int_equal(read_error(false, &error), 1);
	assert_int_equal(error.entry.len, 'c');
	assert_int_equal(read_error(false, &error), -FI_EAGAIN);
}

static void error_data_is_lent_or_cut_to_fit(void **state)
{
	char data[] = "details";
	char room[] = "........";
	union hmem_cq_err_entry error = {
		.entry = { .err = FI_EIO, .err_data = data, .err_data_size = sizeof(data) }
	};

	OK(hmem_comp_queue_reserve(&queue, 2));
	for (int i = 0; i < 2; i++) {
		const struct hmem_comp comp = hmem_comp_from_error(&error);

		hmem_comp_queue_push(&queue, &comp);
	}
	memset(data, 0, sizeof(data));
	error.entry.err_data_size = 0;
	assert_int_equal(read_error(false, &error), 1);
	assert_string_equal(error.entry.err_data, "details");
	error.entry.err_data = room;
	error.entry.err_data_size = 3;
	assert_int_equal(read_error(false, &error), 1);
	assert_int_equal(error.entry.err_data_size, 3);
	assert_string_equal(room, "det.....");
}

static void a_node_stays_put_while_the_queue_grows(void **state)
{
	struct hmem_comp_node *hidden = push('a', COPYING, 0);

	for (int i = 0; i < 1000; i++)
		push((char)('b' + i % 20), TRACKED, 0);
	hmem_comp_queue_remove(&queue, hidden);
	for (int i = 0; i < 1000; i++)
		expect(true, 1, (const char[]){ (char)('b' + i % 20), 0 });
	assert_int_equal(queue.count, 0);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(entries_come_in_order_and_only_as_many_as_are_asked_for,
				       reset),
		cmocka_unit_test_setup(only_host_operations_overtake_a_copy, reset),
		cmocka_unit_test_setup(nothing_overtakes_a_copy_in_an_ordered_queue, reset),
		cmocka_unit_test_setup(an_error_keeps_its_place, reset),
		cmocka_unit_test_setup(errors_overtake_by_the_same_rules, reset),
		cmocka_unit_test_setup(error_data_is_lent_or_cut_to_fit, reset),
		cmocka_unit_test_setup(a_node_stays_put_while_the_queue_grows, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
