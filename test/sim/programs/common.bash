# shellcheck shell=bash
# What the tests of ordinary programs share.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need_plain_build

# shellcheck disable=SC2034  # for the tests
sources=$HMEM_TEST_SRCDIR/test/sim/programs

# runs RUNTIME PROGRAM BUSES: every call is right, a launch is explained, and it sees those devices.
runs() {
	expect 0 "$fi_hmem" run --simulate "$1" -- "$2"
	has out "^buses $3\$"
	has out '^all calls are right$'
	count 1 err ''
	has err 'kernels cannot run here'
}

# finds_no_device RUNTIME PROGRAM VARIABLE
finds_no_device() {
	expect 1 "$fi_hmem" run --simulate "$1" -- "$2"
	has out 'GetDeviceCount'
	has err "$3 leaves none of the devices"
}
