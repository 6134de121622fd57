#!/bin/bash
# Statistics as a table and as JSON, when the domain closes and at exit.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need jq

run=("$fi_hmem" run --simulate cuda)
label='^hmem-hook\[[^ ]+:[0-9]+ rank 7 sockets/lo\] '

# table ACTION LINE: where the client's last word falls shows when the table was printed.
# Not on shm, where an exit with nothing closed leaves a file that fails a later process.
table() {
	# shellcheck disable=SC2016  # for the inner shell
	PMI_RANK=7 FI_OFI_HOOK_HMEM_STATS=' Yes ' expect 0 sh -c 'exec "$@" 2>&1' sh \
		"${run[@]}" --mode stage -- "$client" "$1" sockets
	[ "$(sed -n "$2p" out)" = leaving ] || fail "the table came at the wrong time"
	count 1 out "${label}staged +2 +131072\$"
	count 1 out "${label}direct +0 +0\$"
	count 1 out "${label}bounce +[1-9][0-9]* bytes pinned at peak"
	count 1 out "${label}fallback 2 x mode_stage: "
	count "$(($(wc -l <out) - 2))" out "$label"
}

json_at_close() {
	PMI_RANK=7 expect 0 "${run[@]}" --stats=closed-%p.json -- "$client" move simnic
	lacks err .
	json closed-[0-9]*.json '.rank == 7 and (.domains | length) == 1 and (.domains[0] |
		.direct == {operations: 2, bytes: 131072} and .registrations == 1 and .fallbacks == {})'
}

json_at_exit() {
	expect 0 "${run[@]}" --stats=open.json -- "$client" move-and-exit sockets
	json open.*.json '.domains[0] | .staged.operations == 2 and .fallbacks.no_fi_hmem == 2'
}

json_per_process() {
	expect 0 "${run[@]}" --stats=pair.json -- "$example" simnic
	jq -s . pair.*.json >both
	json both '(map(.pid) | unique | length) == 2 and all(.domains[0].direct.operations == 46)'
}

unwritable_file() {
	expect 0 "${run[@]}" --stats=absent/stats.json -- "$client" move simnic
	has err 'cannot write statistics to absent/'
	has err '\] direct +2 '
}

json_after_a_space() {
	expect 0 "${run[@]}" --stats a-%p-%p.json "$client" move simnic
	# shellcheck disable=SC2016  # for jq
	json a-*.json '.pid as $pid | input_filename == "a-\($pid)-\($pid).json"'
	expect 0 "${run[@]}" --stats ./figures -- "$client" move simnic
	json figures.* '.domains | length == 1'
}

# Here standard output is a file, whose other lines must stay.
json_to_stdout() {
	expect 0 "${run[@]}" --stats=/dev/stdout -- "$example" simnic
	count 2 out '^side [01]: verified'
	grep -v ^side out | jq -s . >both
	json both 'length == 2 and all(.domains[0].direct.operations == 46)'
}

json_to_a_device_or_pipe() {
	expect 0 "${run[@]}" --stats=/dev/null -- "$client" move simnic
	lacks err .
	mkfifo pipe.json
	expect 0 "${run[@]}" --stats=pipe.json -- "$client" move simnic
	has err 'cannot write statistics to pipe.json:'
	exec 3<>pipe.json
	expect 0 "${run[@]}" --stats=pipe.json -- "$client" move simnic
	timeout 10 head -n 3 <&3 >piped
	json piped '.domains[0].direct.operations == 2'
}

no_domain() {
	expect 0 "${run[@]}" --stats -- "$fi_hmem" --version
	count 1 err 'fi_hmem opened no libfabric domain'
}

aside json_after_a_space
aside json_to_stdout
aside json_to_a_device_or_pipe
aside no_domain
aside table move '$'
aside table move-and-exit 2
aside json_at_close
aside json_at_exit
aside json_per_process
aside unwritable_file
gather
