/* SPDX-License-Identifier: BSD-2-Clause */
/* What cannot be done gives one error, through the object's handler, and one line on stderr. */
#include <unistd.h>

#include "cases.h"

enum {
	ROOM = 2 << 20, /* the whole of an allocation, however a driver rounds it */
	TAIL = 64,
	TOO_MANY = 2 * TAIL,
	ANY_CLASS = -1
};

struct refusal {
	const char *name;
	int (*attempt)(void);
	int class;
};

static const struct refusal *refusal;
static char *tail; /* the last bytes of a device allocation */
static char host[RANKS * TOO_MANY];
static MPI_Comm comm;
static int handled;

static void count_comm_error(MPI_Comm *object, int *error, ...)
{
	handled++;
}

static void count_window_error(MPI_Win *object, int *error, ...)
{
	handled++;
}

static void count_file_error(MPI_File *object, int *error, ...)
{
	handled++;
}

static void count_errors_of(MPI_Comm object)
{
	MPI_Errhandler handler;

	MPI_Comm_create_errhandler(count_comm_error, &handler);
	MPI_Comm_set_errhandler(object, handler);
	MPI_Errhandler_free(&handler);
}

static void count_errors_of_window(MPI_Win window)
{
	MPI_Errhandler handler;

	MPI_Win_create_errhandler(count_window_error, &handler);
	MPI_Win_set_errhandler(window, handler);
	MPI_Errhandler_free(&handler);
}

static int send_too_much(void)
{
	return MPI_Send(tail, TOO_MANY, MPI_BYTE, next, 0, comm);
}

static int send_too_far(void)
{
	MPI_Request request;

	return MPI_Isend(tail, 2, shapes[GAPS].type, next, 0, comm, &request);
}

static int reduce_too_much(void)
{
	return MPI_Allreduce(host, tail, TOO_MANY, MPI_BYTE, MPI_BOR, comm);
}

static int pack_too_much(void)
{
	any_count position = 0;

	return MPI_Pack(tail, TOO_MANY, MPI_BYTE, host, sizeof(host), &position, comm);
}

static int receive(int len, bool immediate)
{
	MPI_Request requests[2];
	int error;

	MPI_Isend(host, len, MPI_BYTE, next, 0, comm, &requests[0]);
	if (immediate) {
		EXPECT(!MPI_Irecv(tail, TOO_MANY, MPI_BYTE, previous, 0, comm, &requests[1]));
		error = MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
	} else {
		error = MPI_Recv(tail, TOO_MANY, MPI_BYTE, previous, 0, comm, MPI_STATUS_IGNORE);
	}
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
	return error;
}

static int receive_too_much(void)
{
	return receive(TOO_MANY, false);
}

static int wait_for_too_much(void)
{
	return receive(TOO_MANY, true);
}

/* The count is too large, but the message is not. */
static int receive_what_fits(void)
{
	char got[TAIL];
	int error;

	memset(host, 'a' + rank, TAIL);
	error = receive(TAIL, false);
	load(got, tail, TAIL);
	EXPECT(got[0] == 'a' + previous && got[TAIL - 1] == 'a' + previous);
	return error;
}

static int put_too_much(void)
{
	MPI_Win window;
	int error;

	MPI_Win_create(host, sizeof(host), 1, MPI_INFO_NULL, WORLD, &window);
	count_errors_of_window(window);
	MPI_Win_fence(0, window);
	error = MPI_Put(tail, TOO_MANY, MPI_BYTE, next, 0, TOO_MANY, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	return error;
}

static int write_too_much(void)
{
	MPI_Errhandler handler;
	MPI_File file;
	int error;

	REQUIRE(!MPI_File_open(WORLD, "refusal.data", MPI_MODE_CREATE | MPI_MODE_WRONLY,
			       MPI_INFO_NULL, &file));
	MPI_File_create_errhandler(count_file_error, &handler);
	MPI_File_set_errhandler(file, handler);
	MPI_Errhandler_free(&handler);
	error = MPI_File_write_at(file, 0, tail, TOO_MANY, MPI_BYTE, MPI_STATUS_IGNORE);
	MPI_File_close(&file);
	return error;
}

static int attach_to_window(void)
{
	MPI_Win window;
	int error;

	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
	count_errors_of_window(window);
	error = MPI_Win_attach(window, tail, TAIL);
	MPI_Win_free(&window);
	return error;
}

/* The call has no object. MPI 3 raises such errors on the world, and MPI 4 on MPI_COMM_SELF. */
static int attach_for_bsend(void)
{
	int error;

	count_errors_of(WORLD);
	count_errors_of(MPI_COMM_SELF);
	error = MPI_Buffer_attach(tail + TAIL - ROOM, ROOM);
	handle_errors(MPI_ERRORS_ARE_FATAL);
	return error;
}

/* Makes the attempt with stderr in a file, and counts the product's lines there. */
static int attempt_aside(int *lines)
{
	FILE *aside = tmpfile();
	const int saved = dup(STDERR_FILENO);
	char line[1024];
	int error;

	REQUIRE(aside && saved >= 0 && dup2(fileno(aside), STDERR_FILENO) >= 0);
	error = refusal->attempt();
	dup2(saved, STDERR_FILENO);
	close(saved);
	rewind(aside);
	while (fgets(line, sizeof(line), aside)) {
		*lines += !strncmp(line, "hmem-hook:", strlen("hmem-hook:"));
		fputs(line, stderr);
	}
	fclose(aside);
	return error;
}

static void refusing(void)
{
	char *allocation = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, ROOM);
	const int expected = refusal->class != MPI_SUCCESS;
	int lines = 0;
	int class;

	REQUIRE(allocation != NULL);
	tail = allocation + ROOM - TAIL;
	handled = 0;
	class = error_class(attempt_aside(&lines));
	if (refusal->class == ANY_CLASS ? class == MPI_SUCCESS : class != refusal->class)
		fail("the error's class is %d", class);
	if (handled != expected || lines != expected)
		fail("%d calls of the handler, and %d lines", handled, lines);
	hmem_gpu_free(gpu, HMEM_GPU_PLAIN, allocation);
}

void refusal_cases(void)
{
	static const struct refusal refusals[] = {
		{ "Send", send_too_much, MPI_ERR_BUFFER },
		{ "Isend-gaps", send_too_far, MPI_ERR_BUFFER },
		{ "Allreduce", reduce_too_much, MPI_ERR_BUFFER },
		{ "Pack", pack_too_much, MPI_ERR_BUFFER },
		{ "Recv", receive_too_much, MPI_ERR_BUFFER },
		{ "Irecv", wait_for_too_much, MPI_ERR_BUFFER },
		{ "Recv-that-fits", receive_what_fits, MPI_SUCCESS },
		{ "Put", put_too_much, MPI_ERR_BUFFER },
		{ "File_write_at", write_too_much, MPI_ERR_BUFFER },
		{ "Win_attach", attach_to_window, ANY_CLASS },
		{ "Buffer_attach", attach_for_bsend, ANY_CLASS },
	};

	MPI_Comm_dup(WORLD, &comm);
	count_errors_of(comm);
	FOR_EACH(each, refusals) {
		refusal = each;
		check(refusing, "refusal/%s", each->name);
	}
	MPI_Comm_free(&comm);
}
