#!/bin/bash
# A libfabric under another soname, as in a Python wheel, is the one that the hook uses.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need_plain_build
need ldd nm
built=$prefix/../test/cli
wheel=$PWD/wheel

# rename FROM TO: the new name is as long as the old, so nothing else in the file moves.
rename() {
	LC_ALL=C sed 's/libfabric\.so\.1\x00/libfabric-a.so\x00/g' "$1" >"$2"
	chmod +x "$2"
}

# The system's copy counts as absent behind a file of its name that does not load.
mkdir wheel absent
echo 'not a library' >absent/libfabric.so.1
library=$(ldd "$client" | sed -n 's/.*libfabric\.so\.1 => \(.*\) (0x.*/\1/p')
rename "$library" wheel/libfabric-a.so
rename "$client" wheel/client
rename "$built/client-module.so" wheel/module.so

# run_in FOLDERS COMMAND...: the folders go on the program's library path, and not on fi_hmem's.
run_in() {
	# shellcheck disable=SC2016  # for the inner shell
	FI_LOG_LEVEL=info FI_LOG_PROV=ofi_hook_hmem expect 0 "$fi_hmem" run --simulate cuda --stats -- \
		sh -c 'LD_LIBRARY_PATH=$0:$LD_LIBRARY_PATH exec "$@"' "$1:${library%/*}" "${@:2}"
}

# The statistics show that settings are read, and the other line that messages are logged.
moves() {
	run_in "$@" move tcp
	has out '^verified'
	has err '\] staged +2 '
	has err 'ofi_hook_hmem.*hmem-hook .* is active'
}

# The plugin serves the copy that started first, and says so of the other.
two_copies() {
	run_in "$wheel" "$built/loader" local "$wheel/module.so" move tcp \
		"$built/client-module.so" open tcp
	has out '^verified'
	count 1 err '^hmem-hook: not hooking this fabric.*another copy'
}

for folders in "$wheel" "$wheel:$scratch/absent"; do
	aside moves "$folders" "$wheel/client"
	aside moves "$folders" "$built/loader" local "$wheel/module.so"
	aside moves "$folders" "$built/loader" global "$wheel/module.so"
	gather
done
two_copies

# A function called by name would be missing wherever libfabric is not in the global scope.
expect 0 nm -D "$plugin"
lacks out ' U fi_'
count 1 out ' T '
