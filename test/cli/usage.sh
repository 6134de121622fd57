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

help_is_in_man_page() {
	local command=$1 option
	expect 0 "$fi_hmem" "$command" --help
	has out "^Usage: fi_hmem $command "
	while read -r option; do
		grep -Fq -- "${option//-/\\-}" "$HMEM_TEST_SRCDIR/docs/man/fi_hmem.1" ||
			fail "the man page lacks $option"
	done < <(grep -Eo -- '--[a-z][a-z-]+' out)
}

for command in run info check bench; do
	aside help_is_in_man_page "$command"
done

aside refused 2 "unknown command 'chek'" chek
aside refused 2 "unknown option '--json'" run --json true
aside refused 2 "unexpected argument 'tcp'" check tcp
aside refused 2 "'--provider' needs a value" check --provider
aside refused 2 'no program' run --stats --
aside refused 2 'cuda, hip or ze' run --simulate metal true
aside refused 2 'auto, direct or stage' run --mode fast true
aside refused 2 'a file name' run --stats=maybe true
aside refused 2 'a size' bench --max-size 0
aside refused 2 'above --max-size' bench --min-size 2K --max-size 1K
aside refused 2 'a whole number' bench --iterations -3
aside refused 2 'different GPUs' check --simulate cuda --runtime hip
FI_OFI_HOOK_HMEM_CACHE_MAX_SIZE=lots aside refused 2 'CACHE_MAX_SIZE="lots"' run true

aside refused 3 'nonesuch' check --simulate cuda --provider nonesuch
aside refused 3 'no device 99' check --simulate cuda --provider tcp --device 99
aside refused 3 'no device 99' check --simulate cuda --provider tcp --device 0,99
aside refused 2 'one number or two' check --device 0,1,2
aside refused 2 'one number or two' check --device 1,
aside refused 3 'no provider simnic' info --provider simnic
FI_PROVIDER=shm aside refused 3 'FI_PROVIDER=shm hides' check --simulate cuda --provider tcp
aside refused 2 'ADDRESS:PORT' check --listen 4000
aside refused 2 'ADDRESS:PORT' check --connect ::1:4000
aside refused 2 'ADDRESS:PORT' bench --connect localhost:65536
aside refused 2 'only one of' check --listen localhost:1 --connect localhost:1
aside refused 2 'message, write and read' bench --operation write,atomic
aside refused 2 '/dev/fd/63 is not open' run --stats=/dev/fd/63 true
aside refused 127 'write --stats=on' run --stats on true
aside refused 127 'cannot run ./absent' run ./absent
aside refused 126 'cannot run ./out' run ./out
gather

timeout 60 "$fi_hmem" --help >/dev/full 2>err && fail "a failed write went unnoticed"
has err 'cannot write'
