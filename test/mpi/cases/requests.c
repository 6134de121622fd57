/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way to complete, query, cancel or free a request. */
#include "cases.h"

enum {
	RECEIVES = 3,
	SLOTS = 2 * RECEIVES + 1, /* the receives, the sends and a null request */
	MANY = 600
};

/* It reports some requests as complete, and returns how many. `statuses` may be ignored. */
struct completer {
	const char *name;
	int (*complete)(int *indices, MPI_Status *statuses);
	bool only_looks; /* the requests stay active */
};

static const struct completer *completer;
static const struct shape *shape;
static bool persistent;
static bool with_statuses;
static MPI_Request requests[SLOTS];
static bool done[SLOTS];

static MPI_Status *one(MPI_Status *statuses)
{
	return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses;
}

static int first_pending(void)
{
	int slot = 0;

	while (done[slot])
		slot++;
	return slot;
}

static int all_if(int complete, int *indices)
{
	for (int i = 0; i < SLOTS; i++)
		indices[i] = i;
	return complete ? SLOTS : 0;
}

static int by_wait(int *indices, MPI_Status *statuses)
{
	*indices = first_pending();
	return !MPI_Wait(&requests[*indices], one(statuses));
}

static int by_test(int *indices, MPI_Status *statuses)
{
	int flag;

	*indices = first_pending();
	MPI_Test(&requests[*indices], &flag, one(statuses));
	return flag != 0;
}

static int by_get_status(int *indices, MPI_Status *statuses)
{
	int flag;

	*indices = first_pending();
	MPI_Request_get_status(requests[*indices], &flag, one(statuses));
	return flag != 0;
}

static int by_waitall(int *indices, MPI_Status *statuses)
{
	return all_if(!MPI_Waitall(SLOTS, requests, statuses), indices);
}

static int by_testall(int *indices, MPI_Status *statuses)
{
	int flag;

	MPI_Testall(SLOTS, requests, &flag, statuses);
	return all_if(flag, indices);
}

static int by_waitany(int *indices, MPI_Status *statuses)
{
	return !MPI_Waitany(SLOTS, requests, indices, one(statuses));
}

static int by_testany(int *indices, MPI_Status *statuses)
{
	int flag;

	MPI_Testany(SLOTS, requests, indices, &flag, one(statuses));
	return flag != 0;
}

static int by_waitsome(int *indices, MPI_Status *statuses)
{
	int count;

	MPI_Waitsome(SLOTS, requests, &count, indices, statuses);
	return count;
}

static int by_testsome(int *indices, MPI_Status *statuses)
{
	int count;

	MPI_Testsome(SLOTS, requests, &count, indices, statuses);
	return count;
}

#if MPI_VERSION >= 5
/* These calls would report the same request for ever, so they are shown only the others. */
static MPI_Request *pending(void)
{
	static MPI_Request shown[SLOTS];

	for (int i = 0; i < SLOTS; i++)
		shown[i] = done[i] ? MPI_REQUEST_NULL : requests[i];
	return shown;
}

static int by_get_status_all(int *indices, MPI_Status *statuses)
{
	int flag;

	MPI_Request_get_status_all(SLOTS, requests, &flag, statuses);
	return all_if(flag, indices);
}

static int by_get_status_any(int *indices, MPI_Status *statuses)
{
	int flag;

	MPI_Request_get_status_any(SLOTS, pending(), indices, &flag, one(statuses));
	return flag != 0;
}

static int by_get_status_some(int *indices, MPI_Status *statuses)
{
	int count;

	MPI_Request_get_status_some(SLOTS, pending(), &count, indices, statuses);
	return count;
}
#endif

static const struct completer completers[] = {
	{ "Wait", by_wait, false },
	{ "Test", by_test, false },
	{ "Waitall", by_waitall, false },
	{ "Testall", by_testall, false },
	{ "Waitany", by_waitany, false },
	{ "Testany", by_testany, false },
	{ "Waitsome", by_waitsome, false },
	{ "Testsome", by_testsome, false },
	{ "get_status", by_get_status, true },
#if MPI_VERSION >= 5
	{ "get_status_all", by_get_status_all, true },
	{ "get_status_any", by_get_status_any, true },
	{ "get_status_some", by_get_status_some, true },
#endif
};

/* The data must be there at once, and nothing may write it again over what the program stores. */
static void complete_all(void **buffers)
{
	MPI_Status kept[SLOTS];
	MPI_Status statuses[SLOTS];
	int indices[SLOTS];

	memset(done, 0, sizeof(done));
	done[SLOTS - 1] = true;
	for (int left = SLOTS - 1; left;) {
		const int count = completer->complete(indices, with_statuses ? statuses :
									       MPI_STATUSES_IGNORE);

		for (int i = 0; i < count; i++) {
			if (done[indices[i]])
				continue;
			done[indices[i]] = true;
			left--;
			refill(buffers[indices[i]]);
			if (with_statuses)
				kept[indices[i]] = statuses[i];
		}
	}
	for (int i = 0; with_statuses && i < RECEIVES; i++)
		note_status(&kept[i], shapes[i].type);
}

static void completing(void)
{
	void *buffers[SLOTS];

	for (int i = 0; i < RECEIVES; i++) {
		const struct shape *its = &shapes[i];

		buffers[i] = buffer(span(its));
		buffers[RECEIVES + i] = buffer(span(its));
		(persistent ? MPI_Recv_init : MPI_Irecv)(buffers[i], its->count, its->type,
							 previous, i, WORLD, &requests[i]);
		(persistent ? MPI_Send_init : MPI_Isend)(buffers[RECEIVES + i], its->count - 1,
							 its->type, next, i, WORLD,
							 &requests[RECEIVES + i]);
	}
	requests[SLOTS - 1] = MPI_REQUEST_NULL;
	for (int round = 0; round <= persistent; round++) {
		if (persistent)
			MPI_Startall(SLOTS - 1, requests);
		complete_all(buffers);
		for (int i = 0; i < SLOTS - 1; i++)
			EXPECT((requests[i] != MPI_REQUEST_NULL) ==
			       (persistent || completer->only_looks));
		MPI_Waitall(SLOTS, requests, MPI_STATUSES_IGNORE);
	}
	for (int i = 0; persistent && i < SLOTS - 1; i++)
		MPI_Request_free(&requests[i]);
}

static MPI_Request post_receive(void *in, int tag)
{
	MPI_Request request;

	(persistent ? MPI_Recv_init : MPI_Irecv)(in, shape->count, shape->type, previous, tag,
						 WORLD, &request);
	if (persistent)
		MPI_Start(&request);
	return request;
}

static void send_synchronously(int tag)
{
	MPI_Ssend(buffer(span(shape)), shape->count, shape->type, next, tag, WORLD);
}

static void finish(MPI_Request *request)
{
	MPI_Wait(request, MPI_STATUS_IGNORE);
	if (persistent)
		MPI_Request_free(request);
}

static bool cancel(MPI_Request *request)
{
	MPI_Status status;
	int cancelled;

	MPI_Cancel(request);
	MPI_Wait(request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	return cancelled;
}

/* The message that follows goes to the next receive, which may be the same persistent one. */
static void cancelling(void)
{
	void *abandoned = buffer(span(shape));
	MPI_Request request = post_receive(abandoned, 0);

	EXPECT(cancel(&request));
	refill(abandoned);
	MPI_Barrier(WORLD);
	if (persistent)
		MPI_Start(&request);
	else
		request = post_receive(buffer(span(shape)), 0);
	send_synchronously(0);
	finish(&request);
}

static void cancelling_too_late(void)
{
	MPI_Request request = post_receive(buffer(span(shape)), 0);

	send_synchronously(0);
	MPI_Barrier(WORLD);
	EXPECT(!cancel(&request));
	finish(&request);
}

static void freeing_a_send(void)
{
	void *out = buffer(span(shape));
	MPI_Request request;

	(persistent ? MPI_Send_init : MPI_Isend)(out, shape->count, shape->type, next, 0, WORLD,
						 &request);
	if (persistent)
		MPI_Start(&request);
	MPI_Request_free(&request);
	EXPECT(request == MPI_REQUEST_NULL);
	MPI_Barrier(WORLD);
	request = post_receive(buffer(span(shape)), 0);
	finish(&request);
	MPI_Barrier(WORLD);
}

static void disconnecting_after_a_freed_send(void)
{
	MPI_Request request;
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Isend(buffer(span(shape)), shape->count, shape->type, next, 0, comm, &request);
	MPI_Request_free(&request);
	MPI_Recv(buffer(span(shape)), shape->count, shape->type, previous, 0, comm,
		 MPI_STATUS_IGNORE);
	MPI_Comm_disconnect(&comm);
	MPI_Barrier(WORLD);
}

/* A later message from the same sender is how a program learns that the first has arrived. */
static void freeing_a_receive(void)
{
	void *in = buffer(span(shape));
	MPI_Request request = post_receive(in, 0);

	MPI_Request_free(&request);
	EXPECT(request == MPI_REQUEST_NULL);
	send_synchronously(0);
	request = post_receive(buffer(span(shape)), 0);
	send_synchronously(0);
	finish(&request);
	MPI_Barrier(WORLD);
}

static void testing_too_soon(void)
{
	void *in = buffer(span(shape));
	MPI_Request request = post_receive(in, 0);
	int flag;

	MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
	EXPECT(!flag);
	MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
	EXPECT(!flag);
	observe(in);
	MPI_Barrier(WORLD);
	send_synchronously(0);
	finish(&request);
}

static void freeing_type_and_communicator(void)
{
	void *in = buffer(span(shape));
	MPI_Request request;
	MPI_Datatype type;
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Type_contiguous(shape->count, shape->type, &type);
	MPI_Type_commit(&type);
	(persistent ? MPI_Recv_init : MPI_Irecv)(in, 1, type, previous, 0, comm, &request);
	MPI_Type_free(&type);
	if (persistent)
		MPI_Start(&request);
	MPI_Send(buffer(span(shape)), shape->count, shape->type, next, 0, comm);
	MPI_Comm_free(&comm);
	finish(&request);
}

static void never_starting(void)
{
	void *in = buffer(span(shape));
	MPI_Request request;
	MPI_Status status;
	int index;

	expect_no_change();
	MPI_Recv_init(in, shape->count, shape->type, previous, 0, WORLD, &request);
	refill(in);
	MPI_Wait(&request, &status);
	note_status(&status, shape->type);
	MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
	EXPECT(index == MPI_UNDEFINED);
	MPI_Request_free(&request);
}

/* One failed receive must not cost the other its data. */
static void failing_one_of_two(void)
{
	void *cramped = buffer(span(shape));
	MPI_Request two[2];
	MPI_Status statuses[2];

	undefined_from(cramped, 0);
	handle_errors(MPI_ERRORS_RETURN);
	MPI_Irecv(buffer(span(shape)), shape->count, shape->type, previous, 0, WORLD, &two[0]);
	MPI_Irecv(cramped, shape->count - 1, shape->type, previous, 1, WORLD, &two[1]);
	for (int tag = 0; tag < 2; tag++)
		MPI_Send(buffer(span(shape)), shape->count, shape->type, next, tag, WORLD);
	EXPECT(error_class(MPI_Waitall(2, two, statuses)) == MPI_ERR_IN_STATUS);
	EXPECT(error_class(statuses[1].MPI_ERROR) == MPI_ERR_TRUNCATE);
	if (statuses[0].MPI_ERROR == MPI_ERR_PENDING)
		MPI_Wait(&two[0], MPI_STATUS_IGNORE);
	handle_errors(MPI_ERRORS_ARE_FATAL);
}

/* They have one tag, so this also shows that the messages keep their order. */
static void many_at_once(void)
{
	static MPI_Request many[2 * MANY];
	char *out = buffer(MANY * span(shape));
	char *in = buffer(MANY * span(shape));

	for (int i = 0; i < MANY; i++)
		MPI_Irecv(in + (MANY - 1 - i) * span(shape), shape->count, shape->type, previous, 0,
			  WORLD, &many[i]);
	for (int i = 0; i < MANY; i++)
		MPI_Isend(out + i * span(shape), shape->count, shape->type, next, 0, WORLD,
			  &many[MANY + i]);
	MPI_Waitall(2 * MANY, many, MPI_STATUSES_IGNORE);
}

static void life_cases(const char *kind)
{
	compare(cancelling, "request/cancel/%s/%s", kind, shape->name);
	compare(cancelling_too_late, "request/cancel-late/%s/%s", kind, shape->name);
	compare(freeing_a_send, "request/free-send/%s/%s", kind, shape->name);
	compare(freeing_a_receive, "request/free-receive/%s/%s", kind, shape->name);
	compare(testing_too_soon, "request/incomplete/%s/%s", kind, shape->name);
	compare(freeing_type_and_communicator, "request/free-handles/%s/%s", kind, shape->name);
}

void request_cases(void)
{
	for (int i = 0; i < 2; i++) {
		const char *kind = i ? "persistent" : "immediate";

		persistent = i;
		FOR_EACH(each, completers) {
			completer = each;
			with_statuses = true;
			compare(completing, "request/%s/%s/statuses", each->name, kind);
			with_statuses = false;
			compare(completing, "request/%s/%s/ignored", each->name, kind);
		}
		for (shape = shapes; shape <= &shapes[LONG]; shape++)
			life_cases(kind);
	}
	for (shape = shapes; shape <= &shapes[GAPS]; shape++) {
		compare(never_starting, "request/inactive/%s", shape->name);
		compare(failing_one_of_two, "request/truncated/%s", shape->name);
		compare(many_at_once, "request/many/%s", shape->name);
	}
	shape = &shapes[LONG];
	compare(disconnecting_after_a_freed_send, "request/disconnect");
}
