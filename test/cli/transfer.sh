#!/bin/bash
# fi_hmem check and bench on one node, on both paths and with each simulated GPU.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need jq

figures='( +[0-9]+\.[0-9]+){3}'

staged() {
	expect 0 "$fi_hmem" check --simulate "$1" --provider tcp --max-size 5K
	has out '^provider +tcp.*, domain lo, between two processes'
	has out "^GPU +$1 device 0, simulated"
	has out '^path +staged: the provider does not offer FI_HMEM'
	has out '^host to host +1 B to 5 KiB +host +ok$'
	count 6 out '^((un)?tagged, (one way|both ways)|to self|blocking CQ reads) +1 B to 5 KiB +staged +ok$'
	has out '^write, device to device .* skipped: device memory cannot be the target'
	has out '^RMA .*add --peer'
	has out '^PASS'
}

direct() {
	expect 0 "$fi_hmem" check --simulate "$1" --provider simnic --device 1 -b 200 -e 700
	has out '^tagged, one way +200 B to 700 B +direct +ok$'
	has out '^tagged, inject +200 B to 256 B +staged to direct +ok$'
	count 3 out '^(write, device to device|read, device to device|own MRs, write to device) .* direct +ok$'
}

as_json() {
	expect 0 "$fi_hmem" check --simulate cuda --provider tcp --peer --device 0,1 -b 255K -e 257K --json
	json out '.passed and .error == null and .peer and (.sides | map(.gpu[:13])) == ["cuda device 0", "cuda device 1"]'
	json out '[.rows[] | select(.test == "tagged, one way") | [.min_size, .max_size, .path, .verdict]] ==
		[[261120, 262143, "staged", "ok"], [262144, 263168, "rendezvous by ipc", "ok"]]'
	json out '.rows[] | select(.test == "tagged, inject") | .verdict == "skipped" and .path == null'
}

failure_as_json() {
	expect 3 "$fi_hmem" check --simulate cuda --json --provider $'no"such\n\xff'
	iconv -f UTF-8 -t UTF-8 out >/dev/null || fail "it is not UTF-8"
	json out '(.passed | not) and (.error | contains("no\"such"))'
	count 1 err ''
}

# Loopback is the default, and not only the doing of the test harness.
keeps_to_loopback() {
	expect 0 env -u FI_TCP_IFACE "$fi_hmem" info --provider tcp --json
	json out '.providers | length > 0 and all(.domain == "lo")'
}

forced_to_stage() {
	expect 0 "$fi_hmem" check --simulate cuda --provider simnic --mode stage --max-size 1
	has out '^path +staged: MODE=stage'
	has out '^  better +use --mode auto'
}

direct_only() {
	expect 0 "$fi_hmem" check --simulate cuda --provider simnic --mode direct --max-size 1
	has out '^stream-ordered pool memory .* skipped: .*MODE=direct'
	has out '^write, device to device +1 B +direct +ok$'
}

initiator_only() {
	local -x FI_OFI_HOOK_HMEM_INITIATOR_ONLY=1
	expect 0 "$fi_hmem" bench -s cuda -p shm -e 1 -i 2 -O write -k device
	has out 'skipped: .*INITIATOR_ONLY'
	expect 0 "$fi_hmem" check -s cuda -p simnic -e 1
	has out '^write, device to device +1 B +direct +ok$'
}

loses_its_output() {
	local status=0
	timeout 60 "$fi_hmem" check -s cuda -p simnic -e 1 >&- 2>err || status=$?
	[ "$status" = 1 ] || fail "status $status"
	count 1 err '^fi_hmem: cannot write the output$'
}

leaves_no_shm_file() {
	"$fi_hmem" check -s cuda -p shm -m direct >out 2>err &
	wait $! && fail "it passed"
	! compgen -G "/dev/shm/$!:*" || fail "a file is left"
}

forbidden_to_stage() {
	expect 1 "$fi_hmem" check --simulate cuda --provider sockets --mode direct
	has err 'MODE=direct forbids'
	lacks out PASS
}

bench_staged() {
	expect 0 "$fi_hmem" bench --simulate cuda --provider shm -b 4K -e 64K --iterations 3
	count 3 out "^message +host +[0-9]+ KiB$figures +host\$"
	count 6 out "^message +(device|mixed) +[0-9]+ KiB$figures +staged, simulated\$"
	lacks err .
}

bench_rma() {
	expect 0 "$fi_hmem" bench --simulate cuda --provider "$1" -b 8 -e 8 -i 200 -O Writes,read --json
	json out '.passed and (.rows | length) == 6 and
		all(.rows[]; .skipped or (.size == 8 and 0 < .median_us and .median_us <= .p99_us and .megabytes_per_second > 0))'
	json out "[.rows[] | .path] == $2 + $2"
}

bench_on_a_terminal() {
	expect 0 script -qec "$fi_hmem bench -s cuda -p simnic -k device -b 8 -e 32 -i 2" /dev/null </dev/null
	has out 'measuring 2 of 2: message, device memory, 32 B'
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
		if grep -q 'median' out; then
			kill -s "$1" "$(child_of "$(child_of "$job")")" || true
			break
		fi
		sleep 0.05
	done
	wait "$job" || status=$?
	[ "$status" = 1 ] || fail "status $status"
	count 1 err "^fi_hmem: .*($2)"
}

for gpu in cuda hip ze; do
	aside staged "$gpu"
	aside direct "$gpu"
done
gather

aside direct_only
aside initiator_only
aside loses_its_output
aside leaves_no_shm_file
gather

aside as_json
aside failure_as_json
aside keeps_to_loopback
aside forced_to_stage
aside forbidden_to_stage
FI_OFI_HOOK_HMEM_RUNTIMES=hip aside refused 1 'host memory' check --simulate cuda --provider simnic
aside bench_staged
aside bench_rma simnic '["host", "direct", "direct"]'
aside bench_rma tcp '["host", null, "staged"]'
! command -v script >/dev/null || aside bench_on_a_terminal
gather

aside loses_peer KILL 'the other process died|failed'
aside loses_peer STOP 'no progress for 2 s' --timeout 2
gather
