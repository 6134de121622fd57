#!/bin/bash
# How the scripts find what they need and read their options, where dpkg knows of no package.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need pkg-config make

scripts=$HMEM_TEST_SRCDIR/scripts
mkdir -p mocks elsewhere/lib/pkgconfig
printf '#!/bin/sh\nexit 1\n' >mocks/dpkg-query
printf '#!/bin/sh\necho "installer: $*" >&2\nexit 100\n' | tee mocks/apt-get >mocks/sudo
chmod +x mocks/*
export PATH=$PWD/mocks:$PATH PKG_CONFIG_LIBDIR=$PWD/nowhere
unset PKG_CONFIG_PATH CONDA_PREFIX FABRIC_LIBS CMOCKA_LIBS

offer_libfabric() {
	printf '%s\n' 'Name: libfabric' 'Description: x' "Version: $1" \
		'Libs: -L/opt/fabric/lib -lfabric' >elsewhere/lib/pkgconfig/libfabric.pc
}

# set_up STATUS VARIABLE=VALUE
set_up() {
	# shellcheck disable=SC2016  # for the inner shell
	expect "$1" env "$2" bash -c \
		'. "$0" && need_packages make libfabric-dev && library_run_path' "$scripts/common.sh"
}

offer_libfabric 1.22.0
for way in "PKG_CONFIG_PATH=$PWD/elsewhere/lib/pkgconfig" "CONDA_PREFIX=$PWD/elsewhere" \
	'FABRIC_LIBS=-L/opt/fabric/lib -lfabric'; do
	set_up 0 "$way"
	has out '-rpath,/opt/fabric/lib$'
	lacks err installer
done

offer_libfabric 1.16.1
for way in "CONDA_PREFIX=$PWD/elsewhere" PKG_CONFIG_PATH=; do
	set_up 1 "$way"
	has err '^installer: .*install .*recommends libfabric-dev$'
	has err '^Not found, and could not be installed: libfabric-dev \('
	has err PKG_CONFIG_PATH
done

# refuses PATTERN SCRIPT ARGUMENT...
refuses() {
	expect 2 bash "$scripts/$2" "${@:3}"
	has err "$1"
}

refuses "unknown argument '--real-gpus'" check --real-gpus
refuses 'needs a value' check --libfabric
refuses 'no libfabric.so.1 in mocks' check --libfabric=mocks
refuses 'address or thread' check --sanitize=memory
refuses 'no folder absent' bundle --output absent/bundle.tar.gz
