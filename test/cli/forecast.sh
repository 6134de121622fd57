#!/bin/bash
# What fi_hmem info forecasts is what the statistics of real transfers show, on every provider here.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
# shellcheck source=test/cli/forecast.bash
. "$HMEM_TEST_SRCDIR/test/cli/forecast.bash"
need jq

# is_true LARGEST OPTION...
is_true() {
	expect 0 "$fi_hmem" info --simulate cuda --json "${@:2}"
	mv out info
	expect 0 "$fi_hmem" check --simulate cuda --json --max-size "$1" "${@:2}"
	forecast_holds info out || fail "the forecast was wrong"
}

expect 0 "$fi_hmem" info --peer --json
while read -r provider cooperates; do
	aside is_true 100 --provider "$provider"
	[ "$cooperates" = false ] || aside is_true 257K --provider "$provider" --peer
	gather
done < <(jq -r '.providers[] | select(.peer.why_not // "" | test("RDM") | not) |
	select(.domain == "lo" or .name == "shm") | "\(.name) \(.peer.cooperates)"' out)

aside is_true 300 --provider simnic
aside is_true 257K --provider simnic --peer --mode stage
SIMNIC_PROFILE=cxi aside is_true 300 --provider cxi
SIMNIC_PROFILE=opx aside is_true 300 --provider opx
gather
