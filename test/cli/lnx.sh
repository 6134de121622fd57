#!/bin/bash
# lnx cuts up its variable in a query that fails, and the preload library's retry must not notice.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
[ -n "${HMEM_TEST_LNX_LIBFABRIC:-}" ] ||
	skip "set HMEM_TEST_LNX_LIBFABRIC to the folder of a libfabric.so.1 that has lnx"
need_plain_build

LD_LIBRARY_PATH=$HMEM_TEST_LNX_LIBFABRIC FI_LNX_PROV_LINKS=shm+tcp:lo expect 0 \
	"$fi_hmem" run -- "$prefix/../test/cli/queries" hmem lnx
has out '^offer domain=[^ ]*shm[^ ]*\+[^ ]*lo'
