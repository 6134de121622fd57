# shellcheck shell=bash
# Set-up shared by the scripts. Source it from bash.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
JOBS=$(nproc)
CACHE=${HMEM_CONDA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hmem-hook}
# shellcheck source=scripts/needs.sh
. "$ROOT/scripts/needs.sh"
# shellcheck source=scripts/options.sh
. "$ROOT/scripts/options.sh"

# Keep all traffic on loopback, and let a crash be a crash: Debian's libfabric turns it into exit 1.
export FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo FI_UDP_IFACE=lo FI_NET_IFACE=lo IPATH_NO_BACKTRACE=1

# quietly LOG COMMAND...: shows the command's output only if it fails.
quietly() {
	local log=$1
	shift
	"$@" >"$log" 2>&1 || {
		cat "$log" >&2
		return 1
	}
}

# build_in NAME [CONFIGURE ARGUMENT...]: configures and builds in build/NAME.
build_in() {
	local dir=$ROOT/build/$1 run_path
	shift
	run_path=$(library_run_path)
	[ -z "$run_path" ] || set -- "$@" "LDFLAGS=${LDFLAGS:-}$run_path"
	if [ -e "$ROOT/config.status" ]; then
		echo "The source tree is itself configured. Run 'make distclean' in $ROOT first." >&2
		exit 1
	fi
	mkdir -p "$dir"
	if ! configure_is_current; then
		(cd "$ROOT" && quietly "$dir/autoreconf.out" autoreconf -fi) || exit 1
	fi
	if [ ! -e "$dir/Makefile" ] || [ "$(cat "$dir/arguments" 2>/dev/null)" != "$*" ]; then
		[ ! -e "$dir/Makefile" ] || make -C "$dir" clean >/dev/null
		# A relative path keeps spaces in the checkout's own out of the Makefile.
		(cd "$dir" && quietly configure.out ../../configure "$@") || exit 1
		echo "$*" >"$dir/arguments"
	fi
	quietly "$dir/make.out" make -C "$dir" -j"$JOBS" || exit 1
}

# conda_env NAME SPEC...: prints the prefix of a conda-forge environment, creating it if need be.
conda_env() {
	local prefix=$CACHE/$1
	shift
	if [ ! -e "$prefix/.complete" ]; then
		command -v micromamba >/dev/null || return 1
		rm -rf "$prefix"
		micromamba create -q -y -p "$prefix" -c conda-forge "$@" >&2 || return 1
		touch "$prefix/.complete"
	fi
	echo "$prefix"
}
