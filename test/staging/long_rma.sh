#!/bin/bash
# Long reads and writes go in chunks, unless the program has asked to count them at the target.
# Some providers offer FI_RMA_EVENT unasked, and only the preload library sees what was asked for.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"

# transfer ARGUMENT...: false if this libfabric has no such provider.
transfer() {
	local status=0
	timeout -k 2 60 "$fi_hmem" run --simulate cuda -- "$prefix/../test/staging/long_rma" "$@" \
		>out 2>err || status=$?
	if [ "$status" = 77 ]; then
		echo "SKIP: $*: this libfabric offers no such RDM endpoint"
		return 1
	fi
	[ "$status" = 0 ] || fail "$*: status $status"
}

# The buffer has 20 MiB, and the chunks in flight may take 16.
goes_in_chunks() {
	transfer "$1" || return 0
	has out '^bounce_mib=([1-9]|1[0-6])$'
}

counts_once() {
	transfer "$1" events || return 0
	if grep -q '^remote_writes=0$' out; then
		HMEM_TEST_CONTROL=1 transfer "$1" events
		has out '^remote_writes=0$'
		echo "SKIP: $1 counts no remote access, with no hook either"
		return
	fi
	has out '^remote_writes=1$'
	has out '^remote_reads=1$'
}

for provider in shm tcp; do
	aside goes_in_chunks "$provider"
	aside counts_once "$provider"
done
gather
