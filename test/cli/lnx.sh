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

# It has tagged messages only, and offers what the first query has asked for.
LD_LIBRARY_PATH=$HMEM_TEST_LNX_LIBFABRIC FI_LNX_PROV_LINKS=shm expect 0 \
	"$fi_hmem" check --simulate cuda --provider lnx --max-size 4K
has out '^tagged, one way +1 B to 4 KiB +(staged|direct) +ok$'
has out '^untagged, one way .* skipped'
