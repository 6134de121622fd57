#!/bin/bash
# fi_hmem --peer, and with it each copy engine between two real processes.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need jq

# Where the system forbids one process to read another, only the provider is left.
may_read_neighbours() {
	[ "$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0)" = 0 ] &&
		"$fi_hmem" info --peer --provider tcp --json |
		jq -e 'any(.providers[].peer.engines[]; . == "cma")' >/dev/null
}

# pulls_by ENGINE GPU PROVIDER. Level Zero shares only allocations of more than 2 MiB.
pulls_by() {
	expect 0 "$fi_hmem" check --peer --simulate "$2" --provider "$3" -b 64K -e 3M
	has out "^peers +cooperate; engines in order: $1"
	has out '^ +64 KiB +staged +ok +ok$'
	has out "^ +256 KiB +rendezvous by $1 +ok +ok\$"
	has out "^tagged +4 MiB between devices, rendezvous by $1: ok\$"
	count 2 out "^(write|read) +4 MiB between devices, served by $1: ok\$"
	has out '^PASS'
}

# The path is what the statistics show, and not what --peer hopes for.
no_rendezvous_on() {
	expect 0 "$fi_hmem" check --peer --simulate cuda --provider "$1" -e 1
	has out "^tagged .*, $2: ok\$"
	count 2 out "^(write|read) .*, $3.*: ok\$"
}

bench_is_tagged() {
	expect 0 "$fi_hmem" bench --peer --simulate cuda --provider shm -b 1M -e 1M --iterations 2
	has out '^ +1 MiB( +[0-9]+\.[0-9]+){4} +rendezvous by ipc, simulated$'
	has out '^PASS'
}

info_as_text() {
	FI_OFI_HOOK_HMEM_PEER_ENGINES=ipc expect 0 "$fi_hmem" info --peer --simulate cuda
	has out '^tcp(;ofi_rxm)? +lo +yes +ipc, provider$'
	has out '^shm +shm +yes +ipc, provider$'
	has out '^udp +lo +no +it is for RDM endpoints only$'
}

info_as_json() {
	FI_OFI_HOOK_HMEM_PEER=on FI_OFI_HOOK_HMEM_PEER_ENGINES=none expect 0 "$fi_hmem" info --json
	json out '.providers[] | select(.name == "shm") |
		.peer == {cooperates: true, why_not: null, engines: ["provider"]}'
	json out '.providers[] | select(.name == "udp") | .peer |
		(.cooperates | not) and (.why_not | test("RDM")) and .engines == []'
}

lists_engines_in_order() {
	local -x LD_LIBRARY_PATH=$prefix/lib/hmem-hook/sim/xpmem${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	expect 0 "$fi_hmem" info --peer --provider shm
	has out 'cma, xpmem, provider$'
	expect 0 "$fi_hmem" info --peer --provider shm --json
	json out '.providers[0].peer.engines[-3:] == ["cma", "xpmem", "provider"]'
}

info_when_off() {
	expect 0 "$fi_hmem" info --provider shm --json
	json out '.providers[0].peer | (.cooperates | not) and (.why_not | test("PEER is not set"))'
	expect 0 "$fi_hmem" info --provider shm
	lacks out cooperates
}

run_sets_it() {
	expect 0 "$fi_hmem" run --peer --no-preload env
	has out '^FI_OFI_HOOK_HMEM_PEER=1$'
}

# Each side sends, writes and reads 4 MiB.
export FI_OFI_HOOK_HMEM_PEER_THRESHOLD=256K
counted=("$fi_hmem" check --peer --simulate cuda --provider tcp --max-size 1)

statistics_as_table() {
	expect 0 "${counted[@]}" --stats
	count 2 err '\] peer +1 rendezvous sends, 4194304 bytes$'
	count 2 err '\] peer +2 accesses to served regions, 8388608 bytes$'
	count 2 err '\] peer +2 accesses served, 8388608 bytes$'
	count 2 err '\] pulled +12582912 bytes by ipc$'
	count 2 err '\] pulled '
}

statistics_as_json() {
	FI_OFI_HOOK_HMEM_PEER_ENGINES=none expect 0 "${counted[@]}" --stats=peer.json
	jq -s 'map(.domains[0])' peer.*.json >both
	json both 'length == 2 and all(.rendezvous == {operations: 1, bytes: 4194304} and
		.accesses == {operations: 2, bytes: 8388608} and .served == .accesses and
		.pulled_bytes == {ipc: 0, xpmem: 0, cma: 0, provider: 12582912} and .in_flight == 0)'
}

for gpu in cuda hip; do
	aside pulls_by ipc "$gpu" tcp
done
FI_OFI_HOOK_HMEM_PEER_ENGINES=none aside pulls_by provider cuda tcp
FI_OFI_HOOK_HMEM_PEER_ENGINES=none aside pulls_by provider hip shm
aside no_rendezvous_on sockets staged served
aside no_rendezvous_on simnic direct direct
gather

aside bench_is_tagged
aside info_as_text
aside info_as_json
aside info_when_off
aside run_sets_it
aside statistics_as_table
aside statistics_as_json
aside refused 3 'with tagged messages and RMA for provider nonesuch' \
	check --peer --simulate cuda --provider nonesuch
FI_OFI_HOOK_HMEM_PEER_ENGINES=knem aside refused 2 'ipc, xpmem and cma' run --peer true
gather

may_read_neighbours || skip "the rest passed, but Level Zero IPC, XPMEM and CMA need ptrace rights"
aside lists_engines_in_order
aside pulls_by ipc ze tcp
FI_OFI_HOOK_HMEM_PEER_ENGINES=cma aside pulls_by cma cuda tcp
LD_LIBRARY_PATH=$prefix/lib/hmem-hook/sim/xpmem${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
	FI_OFI_HOOK_HMEM_PEER_ENGINES=xpmem aside pulls_by xpmem cuda shm

# A missing library gives way to the next engine.
if ! ldconfig -p 2>/dev/null | grep libxpmem >/dev/null; then
	FI_OFI_HOOK_HMEM_PEER_ENGINES=xpmem,cma aside pulls_by cma hip shm
fi
gather
