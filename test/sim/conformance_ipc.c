/* SPDX-License-Identifier: BSD-2-Clause */
/* What src/device/ipc.c and the cache of handles believe, of all three runtimes alike. */
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance.h"

/* One allocation of the exporter's, all of whose bytes are `filling`. */
struct offer {
	int result;
	struct extent extent;
	struct hmem_ipc_handle handle;
	struct hmem_ipc_handle handle_again;
	char filling;
};

static const struct ipc_calls *calls;
static const char *exporter_folder;
static char host[LARGE];
static pid_t exporter;
static int line;

/* For each byte that it reads, it frees its allocation and offers a new one filled with that. */
int serve_as_exporter(const struct ipc_calls *ipc)
{
	char *device = NULL;
	char filling;

	while (read(STDIN_FILENO, &filling, 1) == 1) {
		struct offer offer = { .filling = filling };

		if (device)
			hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device);
		device = allocate(HMEM_GPU_PLAIN, LARGE);
		memset(host, filling, LARGE);
		if (hmem_gpu_upload(gpu, device, host, LARGE))
			return EXIT_FAILURE;
		offer.extent = ipc->locate(device);
		offer.result = ipc->export(device, &offer.handle);
		ipc->export(device, &offer.handle_again);
		if (write(STDIN_FILENO, &offer, sizeof(offer)) != sizeof(offer))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static int start_exporter(void **state)
{
	char *arguments[] = { "conformance", "--exporter", (char *)exporter_folder, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];
	int error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -1;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
	error = posix_spawn(&exporter, "/proc/self/exe", &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	line = ends[0];
	return error;
}

static int stop_exporter(void **state)
{
	int status = 0;

	close(line);
	return waitpid(exporter, &status, 0) != exporter || status;
}

static struct offer next_offer(char filling)
{
	struct offer offer;

	assert_int_equal(send(line, &filling, 1, MSG_NOSIGNAL), 1);
	assert_int_equal(read(line, &offer, sizeof(offer)), sizeof(offer));
	if (offer.result) {
		print_message("the driver makes no IPC handle: error %#x\n", offer.result);
		skip();
	}
	return offer;
}

static char *open_offer(const struct offer *offer)
{
	char *mapped = NULL;

	assert_int_equal(calls->open(offer->handle, exporter, &mapped), 0);
	return mapped;
}

static void assert_copies(const char *mapped, const struct offer *offer)
{
	char *device = allocate(HMEM_GPU_PLAIN, LARGE);

	assert_int_equal(hmem_gpu_upload(gpu, device, mapped, LARGE), 0);
	memset(host, offer->filling, LARGE);
	assert_on_device(device, host, LARGE);
}

static void a_mapping_is_device_memory_of_the_same_size_until_it_is_closed(void **state)
{
	const struct offer offer = next_offer(1);
	char *mapped = open_offer(&offer);
	const struct extent extent = calls->locate(mapped + LARGE - 1);

	assert_int_equal(extent.base, (uintptr_t)mapped);
	assert_int_equal(extent.size, LARGE);
	assert_copies(mapped, &offer);
	assert_int_equal(calls->close(mapped), 0);
	assert_int_equal(calls->locate(mapped).base, 0);
}

static void a_mapping_has_an_id_that_no_allocation_inherits(void **state)
{
	const struct offer offer = next_offer(2);
	char *mapped = open_offer(&offer);
	const uint64_t id = calls->locate(mapped).id;

	assert_int_equal(calls->locate(mapped + 1).id, id);
	assert_int_equal(calls->close(mapped), 0);
	assert_int_not_equal(calls->locate(allocate(HMEM_GPU_PLAIN, LARGE)).id, id);
}

/* If it had not, the cache would be right but useless. */
static void an_allocation_keeps_its_handle(void **state)
{
	const struct offer offer = next_offer(3);

	assert_memory_equal(&offer.handle, &offer.handle_again, sizeof(offer.handle));
}

static void a_mapping_can_be_closed_after_the_free_and_its_successor_opened(void **state)
{
	const struct offer old = next_offer(4);
	char *mapped = open_offer(&old);
	const struct offer new = next_offer(5);

	report("the address came back", new.extent.base == old.extent.base);
	report("the id came back", new.extent.id == old.extent.id);
	report("the handle came back", !memcmp(&new.handle, &old.handle, sizeof(new.handle)));
	assert_int_equal(calls->close(mapped), 0);
	mapped = open_offer(&new);
	assert_copies(mapped, &new);
	assert_int_equal(calls->close(mapped), 0);
}

static void a_handle_may_be_open_twice(void **state)
{
	const struct offer offer = next_offer(6);
	char *first = open_offer(&offer);
	char *second = open_offer(&offer);

	report("both opens give one address", first == second);
	assert_int_equal(calls->close(first), 0);
	assert_copies(second, &offer);
	assert_int_equal(calls->close(second), 0);
}

int run_ipc_tests(const struct ipc_calls *ipc, const char *folder)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_is_device_memory_of_the_same_size_until_it_is_closed),
		cmocka_unit_test(a_mapping_has_an_id_that_no_allocation_inherits),
		cmocka_unit_test(an_allocation_keeps_its_handle),
		cmocka_unit_test(a_mapping_can_be_closed_after_the_free_and_its_successor_opened),
		cmocka_unit_test(a_handle_may_be_open_twice),
	};

	calls = ipc;
	exporter_folder = folder;
	return cmocka_run_group_tests_name("ipc", tests, start_exporter, stop_exporter);
}
