#!/bin/bash
# The settings as the plugin itself reads them, with no fi_hmem to vet them first.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

export FI_HOOK=hmem FI_PROVIDER_PATH=${plugin%/*}

expect 0 env FI_OFI_HOOK_HMEM_BOUNCE_MAX_SIZE=' 64 MiB ' FI_OFI_HOOK_HMEM_MODE=Stage \
	FI_OFI_HOOK_HMEM_STATS= "$client" open tcp
lacks err .

bad_value() {
	local setting=$1
	expect 1 env "FI_OFI_HOOK_HMEM_$setting" "$client" open tcp
	has err '^client: fi_domain.*: Invalid argument$'
	has err "^hmem-hook: FI_OFI_HOOK_HMEM_${setting%=*}=.* expected ."
	count 2 err ''
}

for setting in MODE=fast RUNTIMES=metal CACHE_MAX_COUNT=-1 CACHE_MAX_SIZE=64X BOUNCE_MAX_SIZE=1e9 \
	STATS=maybe CPU_COPY=short \
	INITIATOR_ONLY=mostly PEER=2 PEER_ENGINES=knem PEER_ENGINES=provider PEER_IPC_CACHE=2s; do
	aside bad_value "$setting"
done
gather

expect 0 env FI_OFI_HOOK_HMEM_MOOD=stage "$client" open tcp
has err '^hmem-hook: .*unknown setting FI_OFI_HOOK_HMEM_MOOD'
count 1 err ''

need fi_info
need_plain_build
expect 0 fi_info -e
for name in MODE RUNTIMES CACHE_MAX_COUNT CACHE_MAX_SIZE BOUNCE_MAX_SIZE STATS PEER PEER_ENGINES; do
	grep -aq "^# FI_OFI_HOOK_HMEM_$name: " out || fail "fi_info -e lacks $name"
done
while read -r name; do
	has "$HMEM_TEST_SRCDIR/docs/man/fi_hook_hmem.7" "^\.B $name\$"
done < <(grep -aEo 'FI_OFI_HOOK_HMEM_[A-Z_]+' out)
