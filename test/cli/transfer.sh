#!/bin/bash
# fi_hmem check and bench, on both paths and with each simulated GPU.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

figures='( +[0-9]+\.[0-9]+){4}'

staged() {
	expect 0 "$fi_hmem" check --simulate "$1" --provider tcp --max-size 1M
	has out '^provider +tcp.*, domain lo, between two processes'
	has out "^GPU +$1 device 0, simulated"
	has out '^path +staged: the provider does not offer FI_HMEM'
	count 11 out 'B +staged +ok +ok$'
	has out '^PASS'
}

direct() {
	expect 0 "$fi_hmem" check --simulate "$1" --provider simnic --device 1 -b 1000 -e 70000
	has out '^ +70000 B +direct +ok +ok$'
	has out ' 0 staged operations, 2 registrations'
}

between_two_gpus() {
	expect 0 "$fi_hmem" check --simulate cuda --provider tcp --peer --device 0,1 -b 1M
	has out '^GPU +cuda devices 0 and 1, simulated'
	has out '^PASS'
}

# Loopback is the default, and not only the doing of the test harness.
keeps_to_loopback() {
	expect 0 env -u FI_TCP_IFACE "$fi_hmem" info --provider tcp
	has out '^tcp +lo '
	[ "$(awk '/^tcp/ && $2 != "lo"' out)" = "" ] || fail "it left loopback"
}

forced_to_stage() {
	expect 0 "$fi_hmem" check --simulate cuda --provider simnic --mode stage --max-size 1K
	has out '^path +staged: MODE=stage'
}

forbidden_to_stage() {
	expect 1 "$fi_hmem" check --simulate cuda --provider sockets --mode direct
	has err 'MODE=direct forbids'
	lacks out PASS
}

bench_staged() {
	expect 0 "$fi_hmem" bench --simulate cuda --provider shm -b 4K -e 64K --iterations 3
	count 3 out "KiB$figures +staged, simulated\$"
}

bench_direct() {
	expect 0 "$fi_hmem" bench --simulate cuda --provider simnic --min-size 8 --max-size 8
	count 1 out "8 B$figures +direct, simulated\$"
	has out '^PASS'
}

child_of() {
	grep -ls "^PPid:.$1\$" /proc/[0-9]*/status | cut -d / -f 3 || true
}

# loses_peer SIGNAL PATTERN OPTION...: the run ends with a message, and does not hang.
loses_peer() {
	local job status=0
	timeout -k 2 60 "$fi_hmem" bench --simulate cuda --provider simnic --max-size 1 \
		--iterations 2000000000 "${@:3}" >out 2>err &
	job=$!
	while kill -0 "$job"; do
		if grep -q 'latency' out; then
			kill -s "$1" "$(child_of "$(child_of "$job")")" || true
			break
		fi
		sleep 0.05
	done
	wait "$job" || status=$?
	[ "$status" = 1 ] || fail "status $status"
	has err "^fi_hmem: ($2)"
}

for gpu in cuda hip ze; do
	aside staged "$gpu"
	aside direct "$gpu"
done
aside between_two_gpus
aside keeps_to_loopback
aside forced_to_stage
aside forbidden_to_stage
FI_OFI_HOOK_HMEM_RUNTIMES=hip aside refused 1 'host memory' check --simulate cuda --provider simnic
aside bench_staged
aside bench_direct
gather

aside loses_peer KILL 'the other process died|(a transfer|a receive|fi_send) failed'
aside loses_peer STOP 'no progress for 2 s' --timeout 2
gather
