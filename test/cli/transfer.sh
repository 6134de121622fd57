#!/bin/bash
# fi_hmem check and bench, on both paths and with each simulated GPU.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

for gpu in cuda hip ze; do
	expect 0 "$fi_hmem" check --simulate "$gpu" --provider tcp --max-size 1M
	has out '^provider +tcp.*, domain lo, between two processes'
	has out "^GPU +$gpu device 0, simulated"
	has out '^path +staged: the provider does not offer FI_HMEM'
	count 11 out 'B +staged +ok +ok$'
	has out '^PASS'

	expect 0 "$fi_hmem" check --simulate "$gpu" --provider simnic --device 1 -b 1000 -e 70000
	has out '^ +70000 B +direct +ok +ok$'
	has out ' 0 staged operations, 2 registrations'
done

# Loopback is the default, and not only the doing of the test harness.
expect 0 env -u FI_TCP_IFACE "$fi_hmem" info --provider tcp
has out '^tcp +lo '
[ "$(awk '/^tcp/ && $2 != "lo"' out)" = "" ] || fail "it left loopback"

expect 0 "$fi_hmem" check --simulate cuda --provider simnic --mode stage --max-size 1K
has out '^path +staged: MODE=stage'
expect 1 "$fi_hmem" check --simulate cuda --provider tcp --mode direct
has err 'MODE=direct forbids'
lacks out PASS
FI_OFI_HOOK_HMEM_RUNTIMES=hip refused 1 'host memory' check --simulate cuda --provider tcp

figures='( +[0-9]+\.[0-9]+){4}'
expect 0 "$fi_hmem" bench --simulate cuda --provider tcp --min-size 4K --max-size 64K --iterations 3
count 3 out "KiB$figures +staged, simulated\$"
expect 0 "$fi_hmem" bench --simulate cuda --provider simnic --min-size 8 --max-size 8
count 1 out "8 B$figures +direct, simulated\$"
has out '^PASS'
