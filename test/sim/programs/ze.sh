#!/bin/bash
# A program that was built with the system's Level Zero runs simulated.
# shellcheck source=test/sim/programs/common.bash
. "$HMEM_TEST_SRCDIR/test/sim/programs/common.bash"

echo 'int main(void) { return zeInit(0); }' |
	cc -x c -include level_zero/ze_api.h - -lze_loader -o probe 2>/dev/null ||
	skip "Level Zero's headers and loader are not installed"

expect 0 cc "$sources/level_zero.c" -lze_loader -Wl,-z,now -o plain
runs ze ./plain 'e0 e1 e2 e3'

# The system's own loader, with the simulator as its driver.
expect 0 env ZE_ENABLE_ALT_DRIVERS="$prefix/lib/hmem-hook/sim/ze-driver/libze_simgpu.so.1" \
	ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1 ./plain
has out '^all calls are right$'
has err 'kernels cannot run here'
