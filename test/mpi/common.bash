# shellcheck shell=bash disable=SC2034
# What is known of the MPI programs, and how two ranks are started on this machine alone.

declare -A MPI_CASES=([device]="Send Isend Ssend wildcards Mprobe Bcast"
	[host]="Sendrecv cancel reductions Put+Get Accumulate"
	[window]="fence/device fence/host flush/device flush/host")

# Each rank of the device job posts one buffer for 6 calls, 11 sizes and 2 directions. It sends the
# 3 sizes from 256 KiB by rendezvous. The window job has 4 cases, 11 sizes and 2 calls.
DEVICE_OPERATIONS=132 LONG_SENDS=18 LONG_BYTES=$((6 * (256 + 1024 + 4096) * 1024))
WINDOW_ACCESSES=88

OPENMPI_OPTIONS=(-n 2 --host localhost:2 --oversubscribe --bind-to none --mca mpi_yield_when_idle 1)
OPENMPI_LAUNCHER=(mpirun.openmpi "${OPENMPI_OPTIONS[@]}" --mca plm isolated --mca oob_tcp_if_include lo)
MPICH_OPTIONS=(-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2)
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1

# each_rank CONDITION: in jq, where sum(.x) adds a figure up over the rank's domains.
each_rank() {
	jq -es "def sum(f): [.domains[] | f] | add; length == 2 and all($1)" stats.*.json >/dev/null
}
