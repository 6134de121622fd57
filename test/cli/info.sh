#!/bin/bash
# fi_hmem info, as text and as JSON.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

expect 0 "$fi_hmem" info --simulate cuda
has out '^hook +picked .* but not without it'
has out '^cuda +[0-9]+ simulated GPU'
has out '^tcp[^ ]* +lo +cuda,hip,ze +staged +the provider does not offer FI_HMEM'
has out '^simnic .* direct '

need jq
FI_HOOK=hmem FI_PROVIDER_PATH=$prefix/lib/libfabric \
	expect 0 "$fi_hmem" info --json --simulate ze --mode direct
json out '.hook | .picked and .active_without_run and .error == null'
json out '.libfabric.version | test("^[0-9]+\\.[0-9]+$")'
json out '.runtimes[] | select(.name == "ze") | .simulated and .devices > 0'
json out '.providers[] | select(.name == "simnic") | .paths.ze.path == "direct"'
json out '.providers[] | select(.name == "tcp") | .paths.ze |
	.path == "refused" and .reason == "no_fi_hmem"'

# A runtime that is there and has no GPU is not called missing, or given an error number.
CUDA_VISIBLE_DEVICES='' expect 0 "$fi_hmem" info --simulate cuda --provider shm
has out '^cuda +CUDA is installed, but finds no GPU$'

expect 0 "$fi_hmem" info --provider shm --json
if command -v mpirun.openmpi >/dev/null && [ "$(realpath "$(command -v mpirun)")" = "$(realpath "$(command -v mpirun.openmpi)")" ]; then
	json out '.mpi | .abi == "openmpi" and (.name | startswith("Open MPI v")) and (.layer | test("--mpi-ofi"))'
fi
