/* SPDX-License-Identifier: BSD-2-Clause */
/* A PMPI tool that logs the calls of app.c, and some that a layer is likely to make for itself. */
#include <stdio.h>
#include <string.h>

#include <mpi.h>

static char calls[4096];

const char *tool_take_log(void);

const char *tool_take_log(void)
{
	static char taken[sizeof(calls)];

	memcpy(taken, calls, sizeof(calls));
	calls[0] = '\0';
	return taken;
}

static void log_call(const char *name, const void *argument)
{
	const size_t used = strlen(calls);

	snprintf(calls + used, sizeof(calls) - used, "%s(%p) ", name, argument);
}

int MPI_Allreduce(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
	log_call(__func__, in);
	return PMPI_Allreduce(out, in, count, type, op, comm);
}

int MPI_Send(const void *out, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
	log_call(__func__, out);
	return PMPI_Send(out, count, type, to, tag, comm);
}

int MPI_Irecv(void *in, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
	      MPI_Request *request)
{
	log_call(__func__, in);
	return PMPI_Irecv(in, count, type, from, tag, comm, request);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
	log_call(__func__, request);
	return PMPI_Wait(request, status);
}

int MPI_Win_create(void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm,
		   MPI_Win *window)
{
	log_call(__func__, base);
	return PMPI_Win_create(base, size, unit, info, comm, window);
}

int MPI_Comm_rank(MPI_Comm comm, int *rank)
{
	log_call(__func__, rank);
	return PMPI_Comm_rank(comm, rank);
}

int MPI_Type_commit(MPI_Datatype *type)
{
	log_call(__func__, type);
	return PMPI_Type_commit(type);
}

int MPI_Type_free(MPI_Datatype *type)
{
	log_call(__func__, type);
	return PMPI_Type_free(type);
}

int MPI_Type_get_extent(MPI_Datatype type, MPI_Aint *lower, MPI_Aint *extent)
{
	log_call(__func__, lower);
	return PMPI_Type_get_extent(type, lower, extent);
}

int MPI_Type_get_envelope(MPI_Datatype type, int *integers, int *addresses, int *types,
			  int *combiner)
{
	log_call(__func__, combiner);
	return PMPI_Type_get_envelope(type, integers, addresses, types, combiner);
}
