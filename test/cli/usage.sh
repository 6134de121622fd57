#!/bin/bash
# fi_hmem: help, version, bad input and exit statuses.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

expect 0 "$fi_hmem" --version
has out '^fi_hmem \(hmem-hook\) [0-9]+\.[0-9]+'
expect 0 "$fi_hmem" --help
count 4 out '^  (run|info|check|bench) '
expect 2 "$fi_hmem"
has err '^Usage: '

for command in run info check bench; do
	expect 0 "$fi_hmem" "$command" --help
	has out "^Usage: fi_hmem $command "
	while read -r option; do
		grep -Fq -- "${option//-/\\-}" "$HMEM_TEST_SRCDIR/docs/man/fi_hmem.1" ||
			fail "the man page lacks $option"
	done < <(grep -Eo -- '--[a-z][a-z-]+' out)
done

refused 2 "unknown command 'chek'" chek
refused 2 "unknown option '--json'" check --json
refused 2 "unexpected argument 'tcp'" check tcp
refused 2 "'--provider' needs a value" check --provider
refused 2 'no program' run --stats --
refused 2 'cuda, hip or ze' run --simulate metal true
refused 2 'auto, direct or stage' run --mode fast true
refused 2 'a file name' run --stats=maybe true
refused 2 'a size' bench --max-size 0
refused 2 'above --max-size' bench --min-size 2K --max-size 1K
refused 2 'a whole number' bench --iterations -3
refused 2 'different GPUs' check --simulate cuda --runtime hip
FI_OFI_HOOK_HMEM_CACHE_MAX_SIZE=lots refused 2 'CACHE_MAX_SIZE="lots"' run true

refused 3 'nonesuch' check --simulate cuda --provider nonesuch
refused 3 'no device 99' check --simulate cuda --provider tcp --device 99
refused 3 'no provider simnic' info --provider simnic
refused 127 'cannot run ./absent' run ./absent
touch plain-file
refused 126 'cannot run ./plain-file' run ./plain-file

timeout 60 "$fi_hmem" --help >/dev/full 2>err && fail "a failed write went unnoticed"
has err 'cannot write'
