# shellcheck shell=bash disable=SC2034,SC2154
# The MPIs of test/mpi/run: where each comes from, and how its programs are built and started.
# "large" and "abi" are MPICH again, through its large-count calls and through the standard ABI.

CFLAGS=(-O1 -g -Wall -D_GNU_SOURCE -I"$ROOT/include")
export OMPI_CC=${CC:-cc} MPICH_CC=${CC:-cc}

# Three ranks may have to share two cores, so a rank that waits must give up its own.
export OMPI_MCA_mpi_yield_when_idle=1 MPIR_CVAR_ENABLE_HEAVY_YIELD=1 I_MPI_THREAD_YIELD=2 \
	MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16

# The launchers take their placement from here, so that their command lines can stay plain.
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none \
	PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe I_MPI_PIN=0 \
	HYDRA_LAUNCHER=fork I_MPI_HYDRA_BOOTSTRAP=fork

# Each launcher and transport chooses an interface in its own way. In here there is only loopback.
# shellcheck disable=SC2016  # for the inner shell
ISOLATED=(unshare -rn sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"' -)

prefix_of() {
	case $1 in
	openmpi4) command -v mpicc.openmpi >/dev/null && echo /usr ;;
	openmpi5) conda_env openmpi-5 openmpi=5 ;;
	intel) conda_env impi --no-deps impi_rt ;;
	*) echo "${HMEM_MPICH_PREFIX:-$(conda_env mpich mpich=5)}" | grep . ;;
	esac
}

# MPICH's Fortran modules need a later compiler than Debian's, and its mpi4py a Python of its own.
languages_prefix() {
	conda_env mpich-languages mpich=5 mpi4py gfortran
}

# use_mpi NAME: sets mpi, prefix and launcher. It fails if that MPI is not at hand.
use_mpi() {
	mpi=$1
	prefix=$(prefix_of "$1") || return
	case $1 in
	openmpi4) launcher=(mpirun.openmpi --mca plm isolated) ;;
	openmpi5) launcher=("$prefix/bin/mpirun") ;;
	intel)
		prefix_of mpich >/dev/null || return
		launcher=(env I_MPI_ROOT="$prefix" PATH="$prefix/bin:$PATH" LD_LIBRARY_PATH="$prefix/lib"
			"$prefix/bin/mpiexec.hydra" -hosts 127.0.0.1 -localhost 127.0.0.1)
		;;
	*) launcher=("$prefix/bin/mpiexec" -hosts 127.0.0.1 -localhost 127.0.0.1) ;;
	esac
}

# Intel MPI's package has no headers. It runs MPICH's programs, as their common ABI allows.
build_folder() {
	echo "$work/${mpi/intel/mpich}"
}

mpi_cc() {
	local from=$prefix wrapper=mpicc flags=()
	case $mpi in
	openmpi4) wrapper=mpicc.openmpi ;;
	abi) wrapper=mpicc_abi ;;
	large) flags=(-DLARGE_COUNTS -I"$work/large") ;;
	intel) from=$(prefix_of mpich) ;;
	esac
	"$from/bin/$wrapper" "${CFLAGS[@]}" "${flags[@]}" "$@" -Wl,--enable-new-dtags,-rpath,"$from/lib"
}

build_client() {
	[ -e "$work/libclient.so" ] || "${CC:-cc}" "${CFLAGS[@]}" -shared -fPIC -o "$work/libclient.so" \
		"$ROOT"/src/client/*.c "$ROOT/src/base/symbols.c" -ldl -pthread
}

build_cases() {
	local source objects=() compilers=() compiler
	[ "$mpi" != large ] || sed -n 's/^int \(MPI_[A-Za-z_]*\)_c(.*/#define \1 \1_c/p' \
		"$prefix/include/mpi_proto.h" >"$work/large/large.h"
	for source in "$ROOT"/test/mpi/cases/*.c; do
		objects+=("$1-$(basename "$source" .c).o")
		mpi_cc -c "$source" -o "${objects[-1]}" &
		compilers+=($!)
	done
	for compiler in "${compilers[@]}"; do
		wait "$compiler" || return
	done
	build_client && mpi_cc -o "$1" "${objects[@]}" "$work/libclient.so" -ldl -pthread
}

# build_fortran OUTPUT BINDING. mpif.h declares no interfaces, so its calls disagree in their types.
build_fortran() {
	local compiler=(mpifort.openmpi) from=$prefix
	case $mpi in
	openmpi5) compiler=(env OMPI_FC=gfortran "$prefix/bin/mpifort") ;;
	mpich) from=$(languages_prefix) && compiler=(env MPICH_FC="$from/bin/gfortran" "$from/bin/mpifort") ;;
	esac
	build_client && "${compiler[@]}" -DBINDING="$2" -fallow-argument-mismatch -w -o "$1" \
		"$ROOT/test/mpi/guests/bindings.F90" "$work/libclient.so" -Wl,-rpath,"$from/lib" \
		-Wl,--allow-shlib-undefined
}

# built PROGRAM: prints its path for the current MPI, and builds it the first time.
built() {
	local output guests=$ROOT/test/mpi/guests
	output=$(build_folder)/$1
	mkdir -p "${output%/*}"
	[ -e "$output" ] || case $1 in
	cases) build_cases "$output" ;;
	bindings-*) build_fortran "$output" "${1#*-}" ;;
	app) mpi_cc -o "$output" "$guests/app.c" -ldl ;;
	libtool.so) mpi_cc -o "$output" -shared -fPIC "$guests/tool.c" ;;
	app-static-tool) mpi_cc -o "$output" -rdynamic "$guests"/{app,tool}.c -ldl ;;
	app-shared-tool) mpi_cc -o "$output" "$guests/app.c" "$(built libtool.so)" -ldl ;;
	*) mpi_cc -o "$output" "$ROOT/test/mpi/$1.c" -ldl ;;
	esac >&2 || return
	echo "$output"
}
