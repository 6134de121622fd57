#!/bin/bash
# The example that scripts/demo runs, on both paths.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

lacks "$HMEM_TEST_SRCDIR/src/example/exchange.c" 'FI_HMEM|fi_mr_reg'

expect 0 "$fi_hmem" run --simulate cuda --stats -- "$example" tcp
count 2 out 'verified all 8388607 bytes'
count 2 err '\] staged +46 '

expect 0 "$fi_hmem" run --simulate cuda --stats -- "$example" simnic
count 2 out 'verified all 8388607 bytes'
count 2 err '\] direct +46 '
count 2 err ' 2 registrations$'
