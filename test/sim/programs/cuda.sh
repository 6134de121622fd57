#!/bin/bash
# Programs that were built with the CUDA toolkit, in CUDA_HOME or its usual place, run simulated.
# shellcheck source=test/sim/programs/common.bash
. "$HMEM_TEST_SRCDIR/test/sim/programs/common.bash"

toolkit=${CUDA_HOME:-/usr/local/cuda}
[ -e "$toolkit/include/cuda_runtime.h" ] || skip "there is no CUDA toolkit in $toolkit"

expect 0 cc -x c -DCUDA_API_PER_THREAD_DEFAULT_STREAM "$sources/runtime.cu" -I"$toolkit/include" \
	-L"$toolkit/lib64" -L"$toolkit/lib" -lcudart -o plain
runs cuda ./plain 'e0 e1 e2 e3'
CUDA_VISIBLE_DEVICES=2 runs cuda ./plain e2
CUDA_VISIBLE_DEVICES=3,GPU-02,7,0 runs cuda ./plain 'e3 e1'
CUDA_VISIBLE_DEVICES='' finds_no_device cuda ./plain CUDA_VISIBLE_DEVICES

nvcc=$toolkit/bin/nvcc
[ -x "$nvcc" ] || skip "only the C program ran, as there is no $nvcc"
expect 0 "$nvcc" -c "$sources/runtime.cu" -o runtime.o
expect 0 "$nvcc" --no-device-link -cudart shared runtime.o -o shared
runs cuda ./shared 'e0 e1 e2 e3'
expect 0 "$nvcc" --no-device-link runtime.o -o static
expect 1 "$fi_hmem" run --simulate cuda -- ./static
has err 'link with .nvcc -cudart shared.'
