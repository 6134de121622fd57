#!/bin/bash
# Programs that were built with the system's HIP run simulated.
# shellcheck source=test/sim/programs/common.bash
. "$HMEM_TEST_SRCDIR/test/sim/programs/common.bash"

hip=(-D__HIP_PLATFORM_AMD__ -lamdhip64)
echo 'int main(void) { return hipInit(0); }' |
	cc -x c -include hip/hip_runtime_api.h - "${hip[@]}" -o probe 2>/dev/null ||
	skip "HIP's headers and library are not installed"

expect 0 cc -x c "$sources/runtime.cu" "${hip[@]}" -o plain
runs hip ./plain 'e0 e1 e2 e3'
HIP_VISIBLE_DEVICES=2 runs hip ./plain e2
CUDA_VISIBLE_DEVICES=3,1 runs hip ./plain 'e3 e1'
HIP_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES=2,3 runs hip ./plain e3
HIP_VISIBLE_DEVICES=9 finds_no_device hip ./plain HIP_VISIBLE_DEVICES

# The host half is all that the simulator meets, so an empty symbol stands for the device code.
command -v clang++ >/dev/null || skip "only the C program ran, as there is no clang++"
expect 0 clang++ -x hip --cuda-host-only -nogpulib -nogpuinc -fhip-new-launch-api \
	-D__HIP_PLATFORM_AMD__ -c "$sources/runtime.cu" -o runtime.o
binary=$(nm -u runtime.o | grep -o '__hip_fatbin.*')
expect 0 clang++ runtime.o -Wl,--defsym="$binary"=main -lamdhip64 -o compiled
runs hip ./compiled 'e0 e1 e2 e3'
