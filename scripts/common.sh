# shellcheck shell=bash
# Set-up shared by the scripts. Source it from bash.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
JOBS=$(nproc)
CACHE=${HMEM_CONDA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hmem-hook}
# shellcheck disable=SC2034  # for the scripts that source this
BUILD_PACKAGES="gcc libc6-dev make autoconf automake pkg-config libfabric-dev libbsd-dev"

# Keep all traffic on loopback, and let a crash be a crash: Debian's libfabric turns it into exit 1.
export FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo FI_UDP_IFACE=lo FI_NET_IFACE=lo IPATH_NO_BACKTRACE=1

# need_packages PACKAGE...: installs the Debian packages that are missing, or names them and exits.
need_packages() {
	local package missing=() root=()
	if ! command -v dpkg-query >/dev/null; then
		echo "Not a Debian system; assuming that it has the equivalents of: $*" >&2
		return
	fi
	for package; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	[ "$(id -u)" = 0 ] || root=(sudo -n)
	echo "Installing ${missing[*]}" >&2
	"${root[@]}" apt-get update -qq >&2 || true
	if ! "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null; then
		echo "Could not install them. Run this, then try again:" >&2
		echo "  sudo apt-get install ${missing[*]}" >&2
		exit 1
	fi
}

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
	local dir=$ROOT/build/$1
	shift
	if [ -e "$ROOT/config.status" ]; then
		echo "The source tree is itself configured. Run 'make distclean' in $ROOT first." >&2
		exit 1
	fi
	mkdir -p "$dir"
	if [ ! "$ROOT/configure" -nt "$ROOT/configure.ac" ]; then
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
