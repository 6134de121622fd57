#!/bin/bash
# The system's Level Zero loader and its validation layer, with the simulator as their driver.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need_plain_build

driver=$prefix/lib/hmem-hook/sim/ze-driver/libze_simgpu.so.1
export ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1
export HMEM_TEST_REAL_GPU=1 HMEM_TEST_SIMULATED_DRIVER=1 HMEM_TEST_GPU=ze

# The loader carries on without a layer that it cannot find, so the dynamic linker has to confirm it.
ZE_ENABLE_ALT_DRIVERS=$driver LD_DEBUG=files "$fi_hmem" check --runtime ze >out 2>err || true
for library in libze_loader libze_validation_layer; do
	grep -q "calling init: .*/$library" err || skip "$library is not installed"
done

# passes PROGRAM [FILTER]
passes() {
	expect 0 env HMEM_TEST_FILTER="${2:-*}" "$prefix/../test/$1"
	has out '^\[       OK \]'
	lacks err '^simulated GPU'
}

# transfers OPTION...
transfers() {
	expect 0 "$fi_hmem" check --runtime ze "$@"
	has out '^PASS'
	lacks err '^simulated GPU'
}

# With a second driver, the loader wraps every handle.
cp "$driver" second.so
for drivers in "$driver" "$driver,$PWD/second.so"; do
	export ZE_ENABLE_ALT_DRIVERS=$drivers
	aside passes sim/conformance
	aside passes gpu/level_zero
	aside passes gpu/guest
	aside passes integration/transfers '*/staged/*'
	aside passes integration/registration '*/direct/*'
	aside transfers
	aside transfers --peer
	gather
done
