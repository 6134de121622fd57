#!/bin/bash
# Statistics as a table and as JSON, when the domain closes and at exit.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

run=("$fi_hmem" run --simulate cuda)
label='^hmem-hook\[[^ ]+:[0-9]+ rank 7 tcp[^ ]*/lo\] '

expect 0 "${run[@]}" -- "$client" move tcp
lacks err .

# The client's last words show whether the report came before or after them.
for action in move move-and-exit; do
	PMI_RANK=7 FI_OFI_HOOK_HMEM_STATS=' Yes ' expect 0 "${run[@]}" -- "$client" "$action" tcp
	count 1 err "${label}staged +2 +131072\$"
	count 1 err "${label}direct +0 +0\$"
	count 1 err "${label}bounce +[1-9][0-9]* bytes pinned at peak"
	count 1 err "${label}fallback 2 x no_fi_hmem: "
	count "$(wc -l <err)" err "$label"
done

# shellcheck disable=SC2016  # for the inner shell
merged=(sh -c 'exec "$@" 2>&1' sh "${run[@]}" --stats -- "$client")
expect 0 "${merged[@]}" move tcp
[ "$(tail -n 1 out)" = leaving ] || fail "the table did not come at close"
expect 0 "${merged[@]}" move-and-exit tcp
[ "$(sed -n 2p out)" = leaving ] || fail "the table did not come at exit"

expect 0 "${run[@]}" --stats=absent/stats.json -- "$client" move tcp
has err 'cannot write statistics to absent/'
has err '\] staged +2 '

need jq
PMI_RANK=7 expect 0 "${run[@]}" --stats=closed-%p.json -- "$client" move simnic
lacks err .
json closed-[0-9]*.json '.rank == 7 and (.domains | length) == 1 and (.domains[0] |
	.direct == {operations: 2, bytes: 131072} and .registrations == 1 and .fallbacks == {})'

expect 0 "${run[@]}" --stats=open.json -- "$client" move-and-exit tcp
json open.*.json '.domains[0] | .staged.operations == 2 and .fallbacks.no_fi_hmem == 2'

expect 0 "${run[@]}" --stats=pair.json -- "$example" tcp
jq -s . pair.*.json >both
json both '(map(.pid) | unique | length) == 2 and all(.domains[0].staged.operations == 46)'
