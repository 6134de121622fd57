# shellcheck shell=bash disable=SC2034
# What test/mpi and test/verbs know of the programs for two ranks, and of the statistics.

declare -A MPI_CASES=([device]="Send Isend Ssend wildcards Mprobe Bcast"
	[host]="Sendrecv cancel reductions Put+Get Accumulate"
	[window]="fence/device fence/host flush/device flush/host")

# Each rank of the device job posts one buffer for 6 calls, 11 sizes and 2 directions. The 3 sizes
# from 256 KiB go by rendezvous. The window job has 4 cases, 11 sizes and 2 calls.
SIZES=11 LONG_SIZES=3 LONG_BYTES=$(((256 + 1024 + 4096) * 1024))
WINDOW_ACCESSES=$((4 * SIZES * 2))

MPICH_RECIPE=(MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1)
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# each_rank CONDITION [RANKS]: in jq, where sum(.x) adds a figure up over the rank's domains.
each_rank() {
	jq -es "def sum(f): [.domains[] | f] | add; length == ${2:-2} and all($1)" stats.*.json \
		</dev/null >/dev/null
}
