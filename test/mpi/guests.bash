# shellcheck shell=bash disable=SC2154
# The jobs of test/mpi/run in which the layer meets other languages, tools and MPIs.

# simulated PROGRAM [ARGUMENT]...: the plain line. The layer must have had something to do.
simulated() {
	launch -n 3 "$fi_hmem" run --simulate cuda --stats=stats.json -- "$@" &&
		require each_rank '.mpi.staged.operations > 0' 3
}

# The line is taken from the README. The simulator stands where a machine's driver would.
readme_line() {
	local line words drivers=("$installed"/lib*/hmem-hook/sim/cuda)
	line=$(grep -m 1 -o '^mpirun [^#]*' "$ROOT/README.md")
	read -ra words <<<"$line"
	require [ "${words[*]}" = 'mpirun -n 2 fi_hmem run --stats -- ./app' ]
	cp "$(built app)" app || return
	PATH=$installed/bin:$PATH LD_LIBRARY_PATH=${drivers[0]} launch "${words[@]:1}" || return
	require [ "$(count 'mpi].*MPI did not use libfabric' log)" = 2 ]
}

fortran() {
	local program
	[ "$mpi" != mpich ] || languages_prefix >/dev/null || skip "there is no gfortran for MPICH" || return
	program=$(built "bindings-$1") && simulated "$program"
}

python() {
	local from=/usr
	[ "$mpi" != mpich ] || from=$(languages_prefix) || skip "there is no mpi4py for MPICH" || return
	build_client &&
		simulated "$from/bin/python3" -m mpi4py "$ROOT/test/mpi/guests/arrays.py" "$work/libclient.so"
}

linked_tool() {
	local program
	program=$(built "app-$1-tool") && simulated "$program" traced
}

# preloaded_tool ORDER: the shell runs after fi_hmem, and so has the last word on the order.
preloaded_tool() {
	local program tool order
	program=$(built app) && tool=$(built libtool.so) || return
	# shellcheck disable=SC2016  # for the inner shell
	case $1 in
	before) order='$0:$LD_PRELOAD' ;;
	after) order='$LD_PRELOAD:$0' ;;
	esac
	simulated sh -c "LD_PRELOAD=$order exec \"\$1\" traced" "$tool" "$program"
}

preloaded_mpi() {
	local program
	program=$(built app) &&
		launch -n 3 env LD_PRELOAD=libmpi.so.40 "$fi_hmem" run --simulate cuda -- "$program"
}

# Open MPI 4 lacks the large-count calls, so a program that looks for one gets the layer's.
mpi_ahead_of_layer() {
	# shellcheck disable=SC2016  # for the inner shell
	"$fi_hmem" run -- sh -c 'LD_PRELOAD=libmpi.so.40:$LD_PRELOAD exec /usr/bin/python3 -c "$0"' \
		'import ctypes
assert ctypes.CDLL(None).MPI_Irecv_c() != 0
print("verified an MPI ahead of the layer")' >out 2>log && require grep -q 'loaded ahead' log
}

some_ranks() {
	local program
	program=$(built app) &&
		launch -n 2 "$fi_hmem" run --simulate cuda -- "$program" : -n 1 "$program" host
}

# The user's own choice stays, and the option reports only what it did set.
ofi_option() {
	FI_PROVIDER=shm "$fi_hmem" run --mpi-ofi=tcp -- env >settings 2>log || return
	require grep -qx FI_PROVIDER=shm settings
	require [ "$(count '^(OMPI_MCA_pml=cm|OMPI_MCA_mtl=ofi|MPIR_CVAR_CH4_NETMOD=ofi)$' settings)" = 3 ]
	require [ "$(count '^MPIR_CVAR_NOLOCAL=' settings)" = 0 ]
	require grep -q OMPI_MCA_pml log
	require [ "$(count 'FI_PROVIDER=tcp' log)" = 0 ]
	echo "verified --mpi-ofi" >out
}

stub_mpi() {
	local guests=$ROOT/test/mpi/guests
	"${CC:-cc}" "${CFLAGS[@]}" -shared -fPIC -o libmpi_stub.so "$guests/stub.c" &&
		"${CC:-cc}" "${CFLAGS[@]}" -o serial "$guests/serial.c" "$PWD/libmpi_stub.so" -ldl &&
		"$fi_hmem" run --simulate cuda -- ./serial >out 2>log &&
		require [ "$(count '^hmem-hook:' log)" = 1 ]
}

# Programs look for MPI_Init to learn whether they have an MPI.
no_mpi_at_all() {
	"$fi_hmem" run --simulate cuda -- /usr/bin/python3 -c 'import ctypes
process = ctypes.CDLL(None)
assert hasattr(process, "MPI_Send") and not hasattr(process, "MPI_Init")
print("verified a process with no MPI")' >out 2>log && require [ ! -s log ]
}

guest_jobs() {
	local name binding
	for name in openmpi4 openmpi5 mpich; do
		job $name/readme readme_line
		for binding in 77 90 2008; do
			job $name/fortran-$binding fortran $binding
		done
	done
	for name in openmpi4 mpich; do
		job $name/mpi4py python
		job $name/tool-static linked_tool static
		job $name/tool-shared linked_tool shared
		job $name/tool-before preloaded_tool before
		job $name/tool-after preloaded_tool after
		job $name/some-ranks some_ranks
	done
	job openmpi4/preloaded preloaded_mpi
	job openmpi4/ahead mpi_ahead_of_layer
	job openmpi4/option ofi_option
	job openmpi4/stub stub_mpi
	job openmpi4/absent no_mpi_at_all
}
