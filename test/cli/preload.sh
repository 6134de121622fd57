#!/bin/bash
# The preload library: a program that asks for FI_HMEM gets it, but only under our hook.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

expect 1 "$client" offers tcp
has err 'fi_getinfo'
expect 1 "$fi_hmem" run --no-preload -- "$client" offers tcp

for provider in tcp shm; do
	expect 0 "$fi_hmem" run --simulate cuda --stats -- "$client" move "$provider"
	has out '^verified'
	has err '\] (staged|direct) +2 '
done

# The simulated NIC demands FI_MR_HMEM, which the program has not agreed to.
expect 0 "$fi_hmem" run --simulate cuda --stats -- "$client" move simnic
has out '^verified'
has err '\] direct +2 '

expect 0 "$fi_hmem" run -- "$client" offers any
has out '^tcp'
has out '^shm '
lacks out 'hmem=0|mr_hmem=1'

# A provider's own offer comes first and unchanged, and does not hide the others.
expect 0 "$fi_hmem" run -- "$client" offers-mr-hmem any
count 1 out '^shm hmem=1 mr_hmem=1'
lacks out '^shm .*mr_hmem=0'
has out '^tcp.* hmem=1 mr_hmem=0'

need_plain_build
# LD_PRELOAD cannot hold a space.
ln -s "$preload" preload.so
hooked=(env "LD_PRELOAD=$PWD/preload.so" "FI_PROVIDER_PATH=${plugin%/*}")
expect 0 "${hooked[@]}" FI_HOOK='noop;ofi_hook_hmem' "$client" offers tcp
for hooks in '' noop hmemory; do
	expect 1 "${hooked[@]}" FI_HOOK="$hooks" "$client" offers tcp
	lacks err hmem-hook
done
expect 1 "${hooked[@]}" FI_HOOK=hmem FI_PROVIDER_PATH="$PWD" "$client" offers tcp
count 1 err '^hmem-hook: .*did not load libhook_hmem-fi.so'

expect 0 "${hooked[@]}" FI_HOOK=hmem LD_BIND_NOW=1 cat /proc/self/maps
has out 'libhmem-preload'
lacks out 'libfabric\.so'
lacks err .
