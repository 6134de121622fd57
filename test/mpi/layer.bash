# shellcheck shell=bash disable=SC2154
# The jobs of test/mpi/run that run the cases of cases/ on three ranks.

skips_of_job() {
	local jobs rest
	grep -v '^#' "$ROOT/test/mpi/skips" | while read -r jobs rest; do
		# shellcheck disable=SC2053  # it is a glob
		[[ $job != $jobs ]] || echo "$rest"
	done
}

# What --mpi-ofi would set, for a control run.
select_libfabric() {
	export OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER='tcp;ofi_rxm'
	export OMPI_MCA_opal_common_ofi_provider_include=$FI_PROVIDER
}

# Names each case that ends the job, and starts again after it as often as it may.
launch_to_the_end() {
	local restarts=${HMEM_TEST_RESTARTS:-0} status=0 last=''
	while HMEM_TEST_AFTER=$last launch "$@" || status=$?; ! grep -qx finished out; do
		last=$(sed -n 's/^running //p' out | tail -n 1)
		echo "${last:-the start} FAILED to finish" >>out
		((restarts-- > 0)) || return 1
	done
	return $status
}

# cases [OPTION OF FI_HMEM]... -- [ARGUMENT]...
cases() {
	local program options=() command threads=()
	program=$(built cases) || return
	while [ "$1" != -- ]; do
		options+=("$1")
		shift
	done
	shift
	[ "${1:-}" != --threads ] || threads=(--threads)
	[ ${#chosen_cases[@]} = 0 ] || set -- "${threads[@]}" "${chosen_cases[@]}"
	command=("$fi_hmem" run --simulate "${gpu:-cuda}" --stats=stats.json "${options[@]}" --)
	if [ "${HMEM_TEST_CONTROL:-0}" = 1 ]; then
		command=()
		[[ ${options[*]} != *--mpi-ofi* ]] || select_libfabric
	fi
	HMEM_TEST_SKIPS=$(skips_of_job) launch_to_the_end -n 3 "${command[@]}" "$program" "$@"
}

# The statistics and the control's digests are those of a whole job under fi_hmem.
is_whole() {
	[ ${#chosen_cases[@]} = 0 ] && [ "${HMEM_TEST_CONTROL:-0}" != 1 ]
}

control() {
	HMEM_TEST_CONTROL=1 cases -- "$@"
}

# Host memory is the reference for the rest, so it must behave as it does with no layer.
matches_control() {
	local control=../$mpi-control/out
	[ ! -e "$control" ] || diff <(grep ' verified .' "$control") <(grep ' verified .' out)
}

plain() {
	cases -- "$@" || return
	is_whole || return 0
	require each_rank '.mpi.staged.operations > 0 and .mpi.copies > 0 and .mpi.library != ""' 3
	require matches_control
}

# A layer that staged whatever it got would pass the cases too.
over_libfabric() {
	cases --mpi-ofi "$@" || return
	is_whole || return 0
	require grep -q 'FI_PROVIDER' log
	require each_rank '.mpi.libfabric and .mpi.staged.operations > 0' 3
	if [ "$mpi" != mpich ] || [ -n "${MPIR_CVAR_NOLOCAL:-}" ]; then
		require each_rank '.mpi.passed.operations > 0 and sum(.staged.operations) > 0' 3
	fi
}

# With this setting MPICH treats every rank as if it had a node to itself.
as_between_nodes() {
	MPIR_CVAR_NOLOCAL=1 "$@" '-node/*' '-window/shared/*'
}

served_windows() {
	HMEM_TEST_SERVED_WINDOWS=1 as_between_nodes over_libfabric --peer -- "$@" || return
	! is_whole || require each_rank 'sum(.served.operations) > 0' 3
}

# Six jobs move a column of 16 KiB, each out of an array of 1 GiB.
column() {
	cases -- 'column/*' || return
	! is_whole || require each_rank '.mpi.staged.bytes >= 6 * 16384 and
		.mpi.staged.bytes <= 6 * 4 * 16384 and .mpi.pinned_peak <= 32 * 1048576' 3
}

on_gpu() {
	gpu=$1 "${@:2}"
}

answers_no() {
	HMEM_TEST_ANSWER=0 "$@" -- 'query/*'
}

without_runtimes() {
	FI_OFI_HOOK_HMEM_RUNTIMES=none cases "$@"
}

# Some of every family, for the jobs that differ from a whole one only in a detail.
SAMPLE=('query/*' 'column/vector/*' '@(send|receive|exchange)/*/ring/gaps*' 'partitioned/*'
	'request/*/persistent/*' 'collective/*/@(in-place|neighbour-line)/gaps' 'local/*/gaps'
	'datatype/*' 'random/?' 'window/create/@(fence|lock)/ring/gaps' 'file/*/view/*' 'refusal/*')

abi_matches() {
	local program
	program=$(built abi) && launch -n 1 "$program"
}

layer_jobs() {
	local name
	for name in openmpi4 openmpi5 mpich abi; do
		job $name/header abi_matches
	done
	for name in openmpi4 openmpi5 mpich; do
		job $name/control control
		job $name/plain plain
		job $name/threads cases -- --threads 'threads/*' 'request/*/gaps'
		job $name/ofi over_libfabric --
		job $name/ofi-threads cases --mpi-ofi -- --threads 'threads/*'
	done
	job openmpi4/ofi-peer over_libfabric --peer --
	job openmpi5/ofi-peer over_libfabric --peer --
	job mpich/ofi-nodes as_between_nodes over_libfabric --
	job mpich/ofi-peer served_windows
	job large/plain cases --
	job abi/plain cases --
	job intel/plain cases -- "${SAMPLE[@]}"
	job openmpi4/column column
	job openmpi4/hip on_gpu hip cases -- "${SAMPLE[@]}"
	job mpich/ze on_gpu ze cases -- "${SAMPLE[@]}"
	job mpich/no-mpi answers_no cases --no-mpi
	job mpich/no-runtimes answers_no without_runtimes
}
