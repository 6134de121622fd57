# shellcheck shell=bash
# Finding what the scripts need, wherever it comes from, and installing the rest on Debian.

# shellcheck disable=SC2034  # for the scripts that source this
BUILD_PACKAGES="gcc libc6-dev make autoconf automake pkg-config libfabric-dev libbsd-dev"

is_program() {
	command -v "$1" >/dev/null
}

has_header() {
	# shellcheck disable=SC2086  # lists of words, as configure takes them
	${CC:-cc} ${CPPFLAGS:-} -E -x c - <<<"#include <$1>" &>/dev/null
}

has_module() {
	pkg-config --exists "$1" 2>/dev/null
}

is_installed() {
	dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'
}

# A release's archive comes with its configure, and needs no autotools.
configure_is_current() {
	[ -e "$ROOT/configure" ] && [ ! "$ROOT/configure.ac" -nt "$ROOT/configure" ]
}

# is_at_hand PACKAGE: whether the thing that this Debian package is wanted for can be found. A
# module or a conda environment supplies it as well as dpkg does.
is_at_hand() {
	local compiler=${CC:-cc}
	case $1 in
	gcc) is_program "${compiler%% *}" ;;
	libc6-dev) has_header stdio.h ;;
	libbsd-dev) has_header bsd/sys/tree.h ;;
	autoconf | automake) configure_is_current || is_program "$1" ;;
	make | pkg-config | jq) is_program "$1" ;;
	iproute2) PATH=$PATH:/usr/sbin is_program ip ;;
	libfabric-bin) is_program fi_info ;;
	libfabric-dev) [ -n "${FABRIC_LIBS:-}" ] || has_module 'libfabric >= 1.17' ;;
	libcmocka-dev) [ -n "${CMOCKA_LIBS:-}" ] || has_module cmocka ;;
	*) ! is_program dpkg-query || is_installed "$1" ;;
	esac
}

missing_among() {
	local package
	for package; do
		is_at_hand "$package" || echo "$package"
	done
}

apt_install() {
	local as_root=()
	is_program apt-get || return 1
	[ "$(id -u)" = 0 ] || as_root=(sudo -n)
	echo "Installing $*" >&2
	"${as_root[@]}" apt-get update -qq >&2 || true
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# want_packages PACKAGE...: installs those that are not at hand, or names them and fails.
want_packages() {
	local missing
	mapfile -t missing < <(missing_among "$@")
	if [ ${#missing[@]} -gt 0 ] && ! apt_install "${missing[@]}"; then
		echo "Not found, and could not be installed: ${missing[*]} (Debian's names)" >&2
		return 1
	fi
}

# need_packages PACKAGE...: the same, but exits.
need_packages() {
	want_packages "$@" && return
	cat >&2 <<END
Install them or load their modules, then try again. Programs are looked for on PATH, libfabric
(1.17 or later) and cmocka on PKG_CONFIG_PATH, and other headers with CC and CPPFLAGS.
END
	exit 1
}

# library_run_path: the linker's options by which programs find a libfabric or a cmocka that lies
# outside the system's folders. LD_LIBRARY_PATH still comes first.
library_run_path() {
	local option
	for option in ${FABRIC_LIBS:-$(pkg-config --libs-only-L libfabric)} \
		${CMOCKA_LIBS:-$(pkg-config --silence-errors --libs-only-L cmocka)}; do
		[[ $option != -L?* ]] || printf ' -Wl,--enable-new-dtags,-rpath,%s' "${option#-L}"
	done
}

# Activating a conda environment does not tell the system's pkg-config of it.
if [ -n "${CONDA_PREFIX:-}" ]; then
	export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$CONDA_PREFIX/lib/pkgconfig
fi
