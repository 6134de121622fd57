#!/bin/bash
# The preload library: a program that asks for FI_HMEM gets it, but only under our hook.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

# refused_hmem PATTERN COMMAND...: the client gets no offer, and the preload says only PATTERN.
refused_hmem() {
	expect 1 "${@:2}" "$client" offers tcp
	has err '^client: fi_getinfo: No data'
	if [ -n "$1" ]; then count 1 err "$1"; else lacks err hmem-hook; fi
}

# moves PROVIDER PATH OPTION...
moves() {
	expect 0 "$fi_hmem" run --simulate cuda --stats "${@:3}" -- "$client" move "$1"
	has out '^verified'
	has err "\] $2 +2 "
}

every_provider() {
	expect 0 "$fi_hmem" run -- "$client" offers any
	has out '^tcp'
	has out '^shm '
	lacks out ' hmem=0|mr_hmem=1'
}

# A provider's own offer comes first and unchanged, and does not hide the others.
own_offer_first() {
	expect 0 "$fi_hmem" run -- "$client" offers-mr-hmem any
	[ "$(head -n 1 out | cut -d ' ' -f 2-)" = 'hmem=1 mr_hmem=1' ] || fail "it is not first"
	lacks out '^shm .*mr_hmem=0'
	has out '^tcp.* hmem=1 mr_hmem=0'
}

aside refused_hmem '' "$fi_hmem" run --no-preload --
aside moves tcp staged

# These two demand FI_MR_HMEM, which the program has not agreed to.
aside moves shm staged --mode stage
aside moves simnic direct
aside every_provider
aside own_offer_first
gather

need_plain_build
# LD_PRELOAD cannot hold a space.
ln -s "$preload" preload.so
hooked=(env "LD_PRELOAD=$PWD/preload.so" "FI_PROVIDER_PATH=${plugin%/*}")
aside expect 0 "${hooked[@]}" FI_HOOK='noop;ofi_hook_hmem' "$client" offers tcp
for hooks in '' noop hmemory; do
	aside refused_hmem '' "${hooked[@]}" FI_HOOK="$hooks"
done
aside refused_hmem '^hmem-hook: .*did not load libhook_hmem-fi.so' \
	"${hooked[@]}" FI_HOOK=hmem FI_PROVIDER_PATH="$PWD"
gather

expect 0 "${hooked[@]}" FI_HOOK=hmem LD_BIND_NOW=1 cat /proc/self/maps
has out 'libhmem-preload'
lacks out 'libfabric\.so'
lacks err .
