# shellcheck shell=bash disable=SC2154  # `run` sets the options
# The bundle's MPI jobs, under whichever MPI this machine has.

# library_of PREFIX NAME...: the first that lies in the MPI's own folders, or that the loader finds.
library_of() {
	local name folder
	for name in "${@:2}"; do
		for folder in "$1"/{lib,lib64,lib/release}; do
			[ ! -e "$folder/$name" ] || { echo "$folder/$name" && return; }
		done
	done
	for name in "${@:2}"; do
		[ -n "$(LD_PRELOAD=$name env true 2>&1)" ] || { echo "$name" && return; }
	done
}

# Sets `start` to the launcher's command, `mpi_prefix`, and `is_open_mpi`. Fails if there is none.
find_launcher() {
	local program version
	read -ra start <<<"${launcher:-mpiexec}"
	program=$(command -v "${start[0]}") || return
	mpi_prefix=$(dirname "$(dirname "$(realpath "$program")")") is_open_mpi=''
	version=$(timeout 10 "$program" --version 2>&1)
	if [[ $version =~ Open\ MPI|OpenRTE || $mpi_library == *.so.40* ]]; then
		is_open_mpi=1
	fi
	[ -z "$launcher" ] || return 0
	if [ -n "$is_open_mpi" ]; then
		start+=(-n 2 --host localhost:2 --oversubscribe --bind-to none --allow-run-as-root)
	else
		start+=(-n 2 -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1)
	fi
}

find_library() {
	if [ -n "$mpi_library" ]; then
		echo "$mpi_library"
	elif [ -n "$is_open_mpi" ]; then
		library_of "$mpi_prefix" libmpi.so.40
	elif [ -n "$launcher" ]; then
		library_of "$mpi_prefix" lib{mpi,mpich,mpi_cray}.so.12 libmpi.so.40
	else
		library_of "$mpi_prefix" lib{mpi,mpich,mpi_cray}.so.12
	fi
}

# Open MPI 4 looks for ssh even when it starts nothing elsewhere.
LOCAL_JOB=(OMPI_MCA_plm_rsh_agent=env)

# Each MPI reads its own of these, which send all traffic through libfabric as docs/mpi.md does.
THROUGH_LIBFABRIC=(FI_PROVIDER=tcp FI_TCP_IFACE=lo
	OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self
	'OMPI_MCA_opal_common_ofi_provider_include=tcp;ofi_rxm'
	MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 I_MPI_FABRICS=ofi)

lacks_libfabric() {
	if [ -n "$is_open_mpi" ]; then
		[[ $(timeout 10 ompi_info 2>&1) != *'mtl: ofi'* ]]
	else
		timeout 10 mpichversion 2>&1 | grep Device: | grep -qv ofi
	fi
}

# judge_mpi_job STEP STATUS: a launcher that starts nothing may still exit with 0.
judge_mpi_job() {
	if [ "$2" = 0 ] && [ "$(grep -c 'rank [01] verified Bcast' "$work/log")" != 2 ]; then
		echo "The two ranks did not both reach their last case." >>"$work/log"
		record_step "$1" 1
	elif [ "$2" = 0 ] && ! grep -q 'hmem-hook.* host ' "$work/log"; then
		skip_step "$1" "this MPI does not use libfabric"
	else
		record_step "$1" "$2"
	fi
}

# run_mpi_job STEP
run_mpi_job() {
	local library settings=("${LOCAL_JOB[@]}" "${THROUGH_LIBFABRIC[@]}")
	if ! find_launcher && [ -z "$launcher" ]; then
		skip_step "$1" "there is no mpiexec on PATH; --launcher names another"
		return
	fi
	library=$(find_library)
	if [ -z "$library$launcher" ]; then
		skip_step "$1" "mpiexec's library was not found; --mpi-library names it"
		return
	fi
	if lacks_libfabric; then
		skip_step "$1" "this MPI does not use libfabric"
		return
	fi

	# The launcher keeps its own libraries.
	run_step "$1" "$time_limit" env "${settings[@]}" "${start[@]}" \
		env LD_LIBRARY_PATH="$tools_path" "$fi_hmem" run --stats -- \
		"$BUNDLE/test/bundle/mpi_job" "${library:-libmpi.so}"
	judge_mpi_job "$1" $?
}
