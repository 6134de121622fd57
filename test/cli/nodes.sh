#!/bin/bash
# fi_hmem check and bench between two nodes, which are network namespaces joined by a veth pair.
if [ -z "${HMEM_TEST_IN_NAMESPACE:-}" ] && unshare -rn true 2>/dev/null; then
	HMEM_TEST_IN_NAMESPACE=1 exec unshare -rn "$BASH" "$0"
fi
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
PATH=$PATH:/usr/sbin
unset FI_{TCP,NET,SOCKETS,UDP}_IFACE
[ -n "${HMEM_TEST_IN_NAMESPACE:-}" ] || skip "this machine grants no network namespace"
need ip jq nsenter

unshare -nu sh -c 'hostname far && exec sleep 600' &
holder=$!
trap 'kill "$holder"; rm -rf "$scratch"' EXIT
until [ "$(cat "/proc/$holder/comm")" = sleep ]; do sleep 0.01; done
far=(nsenter -t "$holder" -n -u --preserve-credentials)
ip link add name near0 type veth peer name far0 netns "$holder" || skip "the kernel has no veth"
ip address add 192.0.2.1/24 dev near0 && ip link set near0 up && ip link set lo up
"${far[@]}" sh -c 'ip address add 192.0.2.2/24 dev far0 && ip link set far0 up && ip link set lo up'
until [[ $(ip link show near0) == *'state UP'* && $("${far[@]}" ip link show far0) == *'state UP'* ]]; do
	sleep 0.01
done

common=(--simulate cuda --provider tcp)

# pair PORT STATUS COMMAND OPTION...: both sides end with STATUS. `theirs` has further options of the
# side that connects, which leaves its output in far.out and far.err.
pair() {
	local address=192.0.2.1:$1 partner status=0
	# shellcheck disable=SC2086  # a list of words
	timeout -k 2 60 "${far[@]}" "$fi_hmem" "$3" "${common[@]}" "${@:4}" ${theirs:-} \
		--connect "$address" >far.out 2>far.err &
	partner=$!
	expect "$2" "$fi_hmem" "$3" "${common[@]}" "${@:4}" --listen "$address"
	wait "$partner" || status=$?
	[ "$status" = "$2" ] || fail "the partner's status is $status: $(cat far.err)"
}

check_passes() {
	theirs='--device 2 --json' pair 4001 0 check --max-size 17K
	has out '^provider +tcp.*, domain near0 and far0, between .* and far$'
	has out '^  and +cuda device 2, simulated'
	has out '^tagged, one way +1 B to 17 KiB +staged +ok$'
	json far.out '.passed and (.sides | map(.domain)) == ["near0", "far0"]'
}

check_passes_with_peers() {
	FI_OFI_HOOK_HMEM_PEER_ENGINES=none pair 4002 0 check --peer -b 8M -e 8M
	has far.out '^tagged, one way +8 MiB +rendezvous by provider +ok$'
	has far.out '^read, device to device +8 MiB +served by provider +ok$'
}

bench_passes() {
	pair 4003 0 bench -b 1K -e 4K -i 5 -O all --json
	json out '.passed and (.rows | length) == 16'
	cmp <(jq .rows out) <(jq .rows far.out) || fail "the two sides show different figures"
}

# finds_fault PORT FAULT ROW CAUSE
finds_fault() {
	SABOTAGE=$2 LD_PRELOAD=$prefix/../test/cli/saboteur.so ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 \
		theirs=--json pair "$1" 1 check --max-size 16 --timeout "${5:-60}"
	has out "^$3 +1 B +- +FAILED\$"
	lacks out '^PASS'
	count 1 err ''
	has err "^fi_hmem: $3, 1 B: .*$4.*; .*try "
	json far.out "(.passed | not) and (.rows[-1] | .test == \"$3\" and .verdict == \"failed\" and .cure)"
}

other_options() {
	theirs='--max-size 2K' pair 4010 2 check --max-size 1K
	count 1 err '^fi_hmem: .*the same --max-size.*"(1024|2048)"'
	count 1 far.err '^fi_hmem: .*the same --max-size'
}

no_gpu_there() {
	theirs='--device 9' pair 4011 3 check
	count 1 err '^fi_hmem: the partner says: there is no device 9'
}

# answers PORT STATUS PATTERN BYTES: something connects that is not this fi_hmem, and stays.
answers() {
	local address=192.0.2.1:$1
	(
		until exec 3<>"/dev/tcp/${address/://}"; do sleep 0.05; done 2>/dev/null
		printf %b "$4" >&3
		timeout 20 cat <&3 >/dev/null || true
	) &
	refused "$2" "$3" check "${common[@]}" --listen "$address" --timeout 3
}

binds_only_its_address() {
	refused 1 'found no partner at 127.0.0.1:4020 in 2 s: Connection refused' \
		check --connect 127.0.0.1:4020 --timeout 2 &
	mkdir listener && cd listener
	refused 1 'no partner came to 192.0.2.1:4020 in 2 s' check --listen 192.0.2.1:4020 --timeout 2
	wait $!
}

partner_dies() {
	local endless=(bench "${common[@]}" -e 1 -i 2000000000)
	"${far[@]}" "$fi_hmem" "${endless[@]}" --connect 192.0.2.1:4021 >far.out 2>&1 &
	(for _ in {1..600}; do grep -q median far.out && break || sleep 0.05; done && kill -KILL "$!") &
	refused 1 '(the partner has gone|failed)' "${endless[@]}" --listen 192.0.2.1:4021
}

# srun with no PMI gives only the list of nodes.
under_srun() {
	local -x SLURM_JOB_ID=77 SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 \
		SLURM_STEP_NODELIST='192.0.2.[1-2]'
	SLURM_PROCID=1 timeout 60 "${far[@]}" "$fi_hmem" check "${common[@]}" -e 1 >far.out 2>&1 &
	SLURM_PROCID=0 expect 0 "$fi_hmem" check "${common[@]}" -e 1
	wait $! || fail "$(cat far.out)"
	has out 'domain near0 and far0'
	lacks far.out .
}

aside check_passes
aside check_passes_with_peers
gather
aside bench_passes
aside under_srun
gather
aside finds_fault 4005 self 'to self' 'posting a send failed'
aside finds_fault 4006 write 'write, device to host' 'wrong data in host memory'
aside finds_fault 4007 crash 'tagged, inject' 'crashed: Segmentation fault'
gather
aside finds_fault 4004 one-way 'tagged, one way' 'no progress for 6 s' 6
aside other_options
aside no_gpu_there
aside answers 4012 1 'not fi_hmem' 'GET / HTTP/1.0\r\n\r\n'
aside answers 4013 2 'the same version.*"hmem-hook 0.0\?"' '\x01fmh\0\0\x0e\0hmem-hook 0.0\e'
aside answers 4014 1 'no progress for 3 s' '\x01fmh\0\0\xff\0cut short'
aside binds_only_its_address
aside refused 1 'cannot listen on port 4015 of 192.0.2.2' check --listen 192.0.2.2:4015
gather
aside partner_dies
gather
