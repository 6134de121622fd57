#!/bin/bash
# fi_hmem run: the environment that it makes, from any place, and its refusals.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need_plain_build
lib=$(realpath "$prefix/lib")

is_set() {
	grep -Fxq -- "$1" out || fail "the environment lacks $1"
}

# shellcheck disable=SC2016  # for the inner shell
expect 42 "$fi_hmem" run sh -c 'echo "$1"; exit 42' sh --help
has out '^--help$'
lacks err .

mkdir providers && touch providers/libother-fi.so
LD_LIBRARY_PATH=$PWD/providers${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} expect 0 "$fi_hmem" run -- env
is_set FI_HOOK=hmem
has out "^FI_PROVIDER_PATH=[^:]*/libfabric:$PWD/providers:.*/libfabric\$"
lacks out 'hmem-hook/sim'

# It adds to what is there, and only once.
FI_HOOK=noop FI_PROVIDER_PATH=@/theirs LD_PRELOAD=libm.so.6 expect 0 \
	"$fi_hmem" run --mode stage -- "$fi_hmem" run --simulate hip --stats=s.json -- env
is_set 'FI_HOOK=noop;hmem'
is_set "FI_PROVIDER_PATH=@$lib/libfabric:/theirs:$lib/hmem-hook/sim/nic"
is_set FI_OFI_HOOK_HMEM_MODE=stage
is_set FI_OFI_HOOK_HMEM_STATS=s.json
has out '^LD_PRELOAD=libm.so.6:[^:]*libhmem-preload.so:[^:]*libhmem-mpi.so$'
has out '^LD_LIBRARY_PATH=[^:]*/sim/hip7:'

# The MPI layer goes ahead of a preloaded MPI.
LD_PRELOAD='libm.so.6 /none/libmpi.so.40' expect 0 "$fi_hmem" run -- "$fi_hmem" run -- env
has out '^LD_PRELOAD=libm.so.6:[^:]*libhmem-mpi.so:/none/libmpi.so.40:[^:]*libhmem-preload.so$'

expect 0 "$fi_hmem" run --no-preload env
lacks out 'libhmem-(preload|mpi)'
expect 0 "$fi_hmem" run --no-mpi env
has out '^LD_PRELOAD=[^:]*libhmem-preload.so$'

# rxm is told to recognise device memory, unless the user chose or nothing can go direct.
unset FI_OFI_RXM_DETECT_HMEM_IFACE
expect 0 "$fi_hmem" run env
is_set FI_OFI_RXM_DETECT_HMEM_IFACE=1
FI_OFI_RXM_DETECT_HMEM_IFACE=0 expect 0 "$fi_hmem" run env
is_set FI_OFI_RXM_DETECT_HMEM_IFACE=0
expect 0 "$fi_hmem" run --mode stage env
lacks out DETECT_HMEM_IFACE
FI_OFI_HOOK_HMEM_RUNTIMES=None expect 0 "$fi_hmem" run env
lacks out DETECT_HMEM_IFACE

# A folder with libfabric's own providers stays in front, as Intel's reads no other in full.
mkdir core && touch core/libtcp-fi.so
FI_PROVIDER_PATH=$PWD/core:/theirs expect 0 "$fi_hmem" run -- "$fi_hmem" run -- env
is_set "FI_PROVIDER_PATH=$PWD/core:$lib/libfabric:/theirs:+$lib/libfabric/libhook_hmem-fi.so"

# A copy uses its own files, even through a link and with a space in its path.
mkdir 'moved here' && cp -a "$prefix/bin" "$prefix/lib" 'moved here'
fi_hmem=$PWD/link
ln -s 'moved here/bin/fi_hmem' "$fi_hmem"
expect 0 "$fi_hmem" run --simulate cuda -- "$client" move tcp
has out '^verified'
lacks err .

rm 'moved here/lib/hmem-hook/libhmem-mpi.so'
refused 4 'libhmem-mpi.so' run touch ran
rm 'moved here/lib/hmem-hook/libhmem-preload.so'
refused 4 'libhmem-preload.so' run touch ran
echo 'not a library' >'moved here/lib/libfabric/libhook_hmem-fi.so'
refused 4 "built-in hook: the plugin does not load" run touch ran
expect 4 "$fi_hmem" info
has out '^hook +NOT picked'
rm 'moved here/lib/libfabric/libhook_hmem-fi.so'
refused 4 'cannot find .*libhook_hmem-fi.so' run touch ran
[ ! -e ran ] || fail "the program ran without the plugin"
