#!/bin/bash
# Intel's libfabric, whose providers are all plugins, keeps them under fi_hmem and loads the hook.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
[ -n "${HMEM_TEST_IMPI:-}" ] || skip "set HMEM_TEST_IMPI to a conda-forge environment with impi_rt"
need_plain_build
intel=$HMEM_TEST_IMPI/lib
fi_info=$HMEM_TEST_IMPI/bin/libfabric/fi_info
unset LD_LIBRARY_PATH

# keeps_providers VARIABLE=VALUE...: fi_info finds Intel's libfabric through its RPATH in any case.
keeps_providers() {
	local provider
	expect 0 env "$@" "$fi_info" -l
	has out '^tcp:'
	mv out bare
	expect 0 env "$@" "$fi_hmem" run -- "$fi_hmem" run --simulate cuda -- env "$fi_info" -l
	while read -r provider; do
		has out "^$provider"
	done < <(grep ':$' bare)
	has out '^simnic:'
	has out 'version: 32767\.0'
}

# works VARIABLE=VALUE...
works() {
	local with=(env "LD_LIBRARY_PATH=$intel" FI_PROVIDER=tcp "$@" "$fi_hmem")
	expect 0 "${with[@]}" run -- "$client" open tcp
	expect 0 "${with[@]}" run --no-preload -- "$client" open tcp
	expect 0 "${with[@]}" run --simulate cuda -- "$client" move tcp
	has out '^verified'
	expect 0 "${with[@]}" info --simulate cuda
	has out "$intel/libfabric"
	has out '^ *tcp '
	expect 0 "${with[@]}" check --simulate cuda --provider tcp --max-size 64K
}

aside keeps_providers
aside keeps_providers "LD_LIBRARY_PATH=$intel"
aside keeps_providers "FI_PROVIDER_PATH=$intel"
aside keeps_providers "LD_LIBRARY_PATH=$intel" "FI_PROVIDER_PATH=@$intel:/usr/lib64/libfabric"
gather
aside works
aside works "FI_PROVIDER_PATH=$intel"
gather
