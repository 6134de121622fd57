/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way to send and to receive. Each rank does both at once. */
#include "cases.h"

enum {
	TAG = 5,
	ATTACHED = 4 << 20,
	PARTITIONS = 2
};

struct route {
	const char *name;
	int to;
	int from;
};

struct sender {
	const char *name;
	__typeof__(MPI_Send) *blocking;
	__typeof__(MPI_Isend) *starting;
	bool persistent;
	bool ready; /* the receive must have been posted */
};

struct receiver {
	const char *name;
	int (*receive)(void *in, MPI_Status *status);
};

/* How a message compares with the room for it, in values. */
struct fit {
	const char *name;
	int halves;
	int extra;
};

static const struct sender senders[] = {
	{ "Send", .blocking = MPI_Send },
	{ "Bsend", .blocking = MPI_Bsend },
	{ "Ssend", .blocking = MPI_Ssend },
	{ "Rsend", .blocking = MPI_Rsend, .ready = true },
	{ "Isend", .starting = MPI_Isend },
	{ "Ibsend", .starting = MPI_Ibsend },
	{ "Issend", .starting = MPI_Issend },
	{ "Irsend", .starting = MPI_Irsend, .ready = true },
	{ "Send_init", .starting = MPI_Send_init, .persistent = true },
	{ "Bsend_init", .starting = MPI_Bsend_init, .persistent = true },
	{ "Ssend_init", .starting = MPI_Ssend_init, .persistent = true },
	{ "Rsend_init", .starting = MPI_Rsend_init, .persistent = true, .ready = true },
};

/* A short message ends inside an element, where that has several values. */
static const struct fit fits[] = {
	{ "exact", 2, 0 },
	{ "short", 1, 1 },
	{ "empty", 0, 0 },
	{ "truncated", 2, 3 },
};

static const struct shape *shape;
static const struct route *route;
static const struct sender *sender;
static const struct receiver *receiver;
static const struct fit *fit;
static MPI_Comm comm; /* it returns errors */

static void send_once(void *out, MPI_Request *request)
{
	if (sender->blocking) {
		EXPECT(!sender->blocking(out, shape->count, shape->type, route->to, TAG, comm));
		return;
	}
	if (sender->persistent)
		EXPECT(!MPI_Start(request));
	else
		EXPECT(!sender->starting(out, shape->count, shape->type, route->to, TAG, comm,
					 request));
	EXPECT(!MPI_Wait(request, MPI_STATUS_IGNORE));
}

/* The buffer is reused as soon as the send allows it, which is also between two Starts. */
static void sending(void)
{
	void *out = buffer(span(shape));
	void *in = buffer(span(shape));
	MPI_Request send = MPI_REQUEST_NULL;
	MPI_Request receive;

	if (route->to == MPI_PROC_NULL)
		expect_no_change();
	if (sender->persistent)
		sender->starting(out, shape->count, shape->type, route->to, TAG, comm, &send);
	for (int round = 0; round <= sender->persistent; round++) {
		refill(out);
		MPI_Irecv(in, shape->count, shape->type, route->from, TAG, comm, &receive);
		if (sender->ready)
			MPI_Barrier(comm);
		send_once(out, &send);
		refill(out);
		EXPECT(!MPI_Wait(&receive, MPI_STATUS_IGNORE));
		observe(in);
	}
	if (sender->persistent)
		MPI_Request_free(&send);
}

static int by_recv(void *in, MPI_Status *status)
{
	return MPI_Recv(in, shape->count, shape->type, route->from, TAG, comm, status);
}

static int by_wildcards(void *in, MPI_Status *status)
{
	const int from = route->from == MPI_PROC_NULL ? MPI_PROC_NULL : MPI_ANY_SOURCE;

	return MPI_Recv(in, shape->count, shape->type, from, MPI_ANY_TAG, comm, status);
}

static int by_irecv(void *in, MPI_Status *status)
{
	MPI_Request request;

	MPI_Irecv(in, shape->count, shape->type, route->from, TAG, comm, &request);
	return MPI_Wait(&request, status);
}

static int by_recv_init(void *in, MPI_Status *status)
{
	MPI_Request request;
	int error;

	MPI_Recv_init(in, shape->count, shape->type, route->from, TAG, comm, &request);
	refill(in);
	MPI_Start(&request);
	error = MPI_Wait(&request, status);
	if (request != MPI_REQUEST_NULL)
		MPI_Request_free(&request);
	return error;
}

static int by_mrecv(void *in, MPI_Status *status)
{
	MPI_Message message;
	int error;

	MPI_Mprobe(route->from, TAG, comm, &message, MPI_STATUS_IGNORE);
	error = MPI_Mrecv(in, shape->count, shape->type, &message, status);
	EXPECT(error || message == MPI_MESSAGE_NULL);
	return error;
}

static int by_imrecv(void *in, MPI_Status *status)
{
	MPI_Message message;
	MPI_Request request;

	for (int found = false; !found;)
		MPI_Improbe(route->from, TAG, comm, &found, &message, MPI_STATUS_IGNORE);
	MPI_Imrecv(in, shape->count, shape->type, &message, &request);
	return MPI_Wait(&request, status);
}

static const struct receiver receivers[] = {
	{ "Recv", by_recv },	       { "wildcards", by_wildcards }, { "Irecv", by_irecv },
	{ "Recv_init", by_recv_init }, { "Mrecv", by_mrecv },	      { "Imrecv", by_imrecv },
};

static void receiving(void)
{
	const int room = shape->count * shape->values;
	const int values = room * fit->halves / 2 + fit->extra;
	void *out = buffer(values * sizeof(unsigned));
	void *in = buffer(span(shape));
	MPI_Request send;
	MPI_Status status;
	int error;

	if (route->to == MPI_PROC_NULL || !values || values > room)
		expect_no_change();
	if (values > room)
		undefined_from(in, 0);
	MPI_Isend(out, values, MPI_UNSIGNED, route->to, TAG, comm, &send);
	error = receiver->receive(in, &status);
	observe(in);
	EXPECT(error_class(error) == (values > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
	if (!error)
		note_status(&status, shape->type);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void sendrecv(void)
{
	void *out = buffer(span(shape));
	void *in = buffer(span(shape));
	MPI_Status status;

	EXPECT(!MPI_Sendrecv(out, shape->count - 1, shape->type, route->to, TAG, in, shape->count,
			     shape->type, route->from, TAG, comm, &status));
	note_status(&status, shape->type);
}

static void sendrecv_replace(void)
{
	MPI_Status status;

	if (route->to == rank)
		expect_no_change();
	EXPECT(!MPI_Sendrecv_replace(buffer(span(shape)), shape->count, shape->type, route->to, TAG,
				     route->from, TAG, comm, &status));
	note_status(&status, shape->type);
}

#ifdef HAVE_MPI_4_CALLS
static void isendrecv(void)
{
	void *out = buffer(span(shape));
	void *in = buffer(span(shape));
	MPI_Request request;

	EXPECT(!MPI_Isendrecv(out, shape->count - 1, shape->type, route->to, TAG, in, shape->count,
			      shape->type, route->from, TAG, comm, &request));
	EXPECT(!MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void isendrecv_replace(void)
{
	MPI_Request request;

	if (route->to == rank)
		expect_no_change();
	EXPECT(!MPI_Isendrecv_replace(buffer(span(shape)), shape->count, shape->type, route->to,
				      TAG, route->from, TAG, comm, &request));
	EXPECT(!MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* A partition is written after the Start, and so must be read no sooner than its Pready. */
static void make_ready(char *out, int partition, int round, MPI_Request send)
{
	const unsigned mark[] = { rank, partition, round };

	store(out + partition * span(shape), mark, sizeof(mark));
	if (round == 0)
		MPI_Pready(partition, send);
	else if (round == 1)
		MPI_Pready_range(partition, partition, send);
	else
		MPI_Pready_list(1, &partition, send);
}

static void note_on_arrival(const char *in, int partition, MPI_Request receive)
{
	unsigned mark[3];

	for (int arrived = false; !arrived;)
		MPI_Parrived(receive, partition, &arrived);
	load(mark, in + partition * span(shape), sizeof(mark));
	FOR_EACH(value, mark)
		note(*value);
}

static void partitioned(void)
{
	char *out = buffer(PARTITIONS * span(shape));
	char *in = buffer(PARTITIONS * span(shape));
	MPI_Request requests[2];

	MPI_Psend_init(out, PARTITIONS, shape->count, shape->type, next, TAG, WORLD, MPI_INFO_NULL,
		       &requests[0]);
	MPI_Precv_init(in, PARTITIONS, shape->count, shape->type, previous, TAG, WORLD,
		       MPI_INFO_NULL, &requests[1]);
	for (int round = 0; round < 3; round++) {
		refill(out);
		refill(in);
		MPI_Startall(2, requests);
		for (int i = PARTITIONS - 1; i >= 0; i--)
			make_ready(out, i, round, requests[0]);
		for (int i = 0; round && i < PARTITIONS; i++)
			note_on_arrival(in, i, requests[1]);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}
#endif

static void exchange_cases(void)
{
	compare(sendrecv, "exchange/Sendrecv/%s/%s", route->name, shape->name);
	compare(sendrecv_replace, "exchange/Sendrecv_replace/%s/%s", route->name, shape->name);
#ifdef HAVE_MPI_4_CALLS
	compare(isendrecv, "exchange/Isendrecv/%s/%s", route->name, shape->name);
	compare(isendrecv_replace, "exchange/Isendrecv_replace/%s/%s", route->name, shape->name);
#endif
}

static void route_cases(void)
{
	const bool nowhere = route->to == MPI_PROC_NULL && route->from == MPI_PROC_NULL;
	const bool is_long = shape >= &shapes[LONG];

	FOR_EACH(each, senders) {
		sender = each;
		compare(sending, "send/%s/%s/%s", sender->name, route->name, shape->name);
	}
	FOR_EACH(each, receivers) {
		receiver = each;
		FOR_EACH(how, fits) {
			fit = how;
			if (fit == fits || (!nowhere && (!is_long || fit == &fits[1])))
				compare(receiving, "receive/%s/%s/%s/%s", receiver->name,
					route->name, shape->name, fit->name);
		}
	}
}

static void shape_cases(void)
{
	const struct route ring = { "ring", next, previous };
	const struct route self = { "self", rank, rank };
	const struct route nowhere = { "null", MPI_PROC_NULL, MPI_PROC_NULL };
	const struct route line = { "line", next ? next : MPI_PROC_NULL,
				    rank ? previous : MPI_PROC_NULL };

	route = &ring;
	route_cases();
	exchange_cases();
#ifdef HAVE_MPI_4_CALLS
	compare(partitioned, "partitioned/%s", shape->name);
#endif
	if (shape == &shapes[LONG_GAPS])
		return;
	route = &self;
	route_cases();
	exchange_cases();
	if (shape == &shapes[LONG])
		return;
	route = &nowhere;
	route_cases();
	route = &line;
	exchange_cases();
	route = NULL;
}

void point_to_point_cases(void)
{
	static char attached[ATTACHED];
	void *detached;
	any_count len;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
	handle_errors(MPI_ERRORS_RETURN);
	MPI_Buffer_attach(attached, ATTACHED);
	for (shape = shapes; shape < shapes + SHAPES; shape++)
		shape_cases();
#ifndef HAVE_MPI_4_CALLS
	skip("exchange/Isendrecv", "this MPI does not have it");
	skip("partitioned/all", "this MPI does not have it");
#endif
	MPI_Buffer_detach(&detached, &len);
	handle_errors(MPI_ERRORS_ARE_FATAL);
	MPI_Comm_free(&comm);
}
