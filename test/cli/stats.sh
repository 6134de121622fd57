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

aside table move '$'
aside table move-and-exit 2
aside json_at_close
aside json_at_exit
aside json_per_process
aside unwritable_file
gather
