#!/bin/bash
# No driver compiles spin.ptx on a machine with no GPU, so NVIDIA's assembler checks it here.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need ptxas

expect 0 ptxas --warning-as-error --verbose --gpu-name sm_80 -o spin.cubin \
	"$HMEM_TEST_SRCDIR/test/gpu/spin.ptx"
has err "entry function 'spin'"
