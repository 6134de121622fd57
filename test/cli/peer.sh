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
	expect 0 "$fi_hmem" check --peer --simulate "$2" --provider "$3" -b 3M -e 3M
	has out "^peers +cooperate; engines in order: $1"
	has out '^untagged, one way +3 MiB +staged +ok$'
	has out "^tagged, one way +3 MiB +rendezvous by $1 +ok\$"
	count 2 out "^(write|read), device to device +3 MiB +served by $1 +ok\$"
	has out '^PASS'
}

# The path is what the statistics show, and not what --peer hopes for.
no_rendezvous_on() {
	expect 0 "$fi_hmem" check --peer --simulate cuda --provider "$1" -b 1M -e 1M
	has out "^tagged, one way +1 MiB +$2 +ok\$"
	count 2 out "^(write|read), device to device +1 MiB +$3.* ok\$"
}

each_direction_has_its_path() {
	expect 0 "$fi_hmem" check --peer --simulate cuda --provider shm -b 1M -e 1M
	has out '^tagged, one way +1 MiB +rendezvous by ipc +ok$'
	has out '^device to host +1 MiB +rendezvous by cma +ok$'
	has out '^host to device +1 MiB +staged +ok$'
}

bench_is_tagged() {
	FI_OFI_HOOK_HMEM_PEER=1 expect 0 "$fi_hmem" bench --simulate cuda --provider shm -b 1M -e 1M --iterations 2
	has out '^message +device +1 MiB( +[0-9]+\.[0-9]+){3} +rendezvous by ipc, simulated$'
	has out '^PASS'
}

info_as_text() {
	FI_OFI_HOOK_HMEM_PEER_THRESHOLD='' FI_OFI_HOOK_HMEM_PEER_ENGINES=ipc \
		expect 0 "$fi_hmem" info --peer --simulate cuda
	has out '^  peers: cooperate; engines in order: ipc, provider$'
	has out '^  peers: do not cooperate: it is for RDM endpoints only$'
	has out '^  tagged, within a node +from 256 KiB +rendezvous$'
	has out '^  tagged, between nodes +from 8 MiB +rendezvous$'
	has out '^  RMA, as the target +any size +served$'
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
	lacks out cooperate
}

run_sets_it() {
	expect 0 "$fi_hmem" run --peer --no-preload env
	has out '^FI_OFI_HOOK_HMEM_PEER=1$'
}

# The leader makes 195 transfers of each kind, 3 alone and 3 windows of 64, warm-ups included.
export FI_OFI_HOOK_HMEM_PEER_THRESHOLD=256K
counted=("$fi_hmem" bench --peer --simulate cuda --provider tcp -b 256K -e 256K -i 1 -k device -O all)

statistics_as_table() {
	expect 0 "${counted[@]}" --stats
	count 1 err "\] peer +195 rendezvous sends, $((195 << 18)) bytes\$"
	count 1 err "\] peer +390 accesses to served regions, $((390 << 18)) bytes\$"
	count 1 err "\] peer +390 accesses served, $((390 << 18)) bytes\$"
	count 2 err '\] pulled +[0-9]+ bytes by ipc$'
	count 2 err '\] pulled '
}

# A receive that has met a rendezvous was not staged.
statistics_as_json() {
	FI_OFI_HOOK_HMEM_PEER_ENGINES=none expect 0 "${counted[@]}" --stats=peer.json
	jq -s 'map(.domains[0])' peer.*.json >both
	json both 'length == 2 and all(.staged == {operations: 0, bytes: 0} and .fallbacks == {} and .in_flight == 0)'
	json both '(map(.pulled_bytes.provider) | add) == (map(.rendezvous.bytes + .accesses.bytes) | add)'
	json both '(map(.rendezvous.operations) | sort) == [3, 195]'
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
aside refused 3 'no provider nonesuch' \
	check --peer --simulate cuda --provider nonesuch
FI_OFI_HOOK_HMEM_PEER_ENGINES=knem aside refused 2 'ipc, xpmem and cma' run --peer true
gather

may_read_neighbours || skip "the rest passed, but Level Zero IPC, XPMEM and CMA need ptrace rights"
aside lists_engines_in_order
aside each_direction_has_its_path
aside pulls_by ipc ze tcp
FI_OFI_HOOK_HMEM_PEER_ENGINES=cma aside pulls_by cma cuda tcp
LD_LIBRARY_PATH=$prefix/lib/hmem-hook/sim/xpmem${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
	FI_OFI_HOOK_HMEM_PEER_ENGINES=xpmem aside pulls_by xpmem cuda shm

# A missing library gives way to the next engine.
if ! ldconfig -p 2>/dev/null | grep libxpmem >/dev/null; then
	FI_OFI_HOOK_HMEM_PEER_ENGINES=xpmem,cma aside pulls_by cma hip shm
fi
gather
