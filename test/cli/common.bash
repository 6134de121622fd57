# shellcheck shell=bash
# What the shell tests share. Each runs in a scratch folder and stops at its first failure.
set -euo pipefail

prefix=${HMEM_TEST_PREFIX:?run this with make check}
fi_hmem=$prefix/bin/fi_hmem
plugin=$prefix/lib/libfabric/libhook_hmem-fi.so
# shellcheck disable=SC2034  # for the tests
preload=$prefix/lib/hmem-hook/libhmem-preload.so example=$prefix/../src/example/exchange \
	client=$prefix/../test/cli/client

unset FI_HOOK FI_PROVIDER FI_PROVIDER_PATH FI_LOG_LEVEL "${!FI_OFI_HOOK_HMEM_@}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
touch out err

fail() {
	printf 'FAIL: %s\n--- stdout\n%s\n--- stderr\n%s\n' "$*" "$(cat out)" "$(cat err)"
	exit 1
}

skip() {
	echo "SKIP: $*"
	exit 77
}

need() {
	local program
	for program; do
		command -v "$program" >/dev/null || skip "$program is not installed"
	done
}

# A sanitized library works only in a program that was built with the same sanitizer.
need_plain_build() {
	if grep -Eqa '__(a|t|m|ub)san_' "$plugin"; then
		skip "this loads our libraries into system programs, and the build is sanitized"
	fi
}

# expect STATUS COMMAND...: leaves the command's output in the files out and err.
expect() {
	local wanted=$1 status=0
	shift
	echo "+ $*"
	timeout -k 2 60 "$@" >out 2>err || status=$?
	[ "$status" = "$wanted" ] || fail "status $status, not $wanted"
}

# has FILE PATTERN, lacks FILE PATTERN and count N FILE PATTERN take extended regular expressions.
has() {
	grep -Eq -- "$2" "$1" || fail "no line of $1 matches: $2"
}

count() {
	[ "$(grep -Ec -- "$3" "$2")" = "$1" ] || fail "not exactly $1 lines of $2 match: $3"
}

lacks() {
	count 0 "$@"
}

# json FILE EXPRESSION: the jq expression must be true.
json() {
	jq -e "$2" "$1" >/dev/null || fail "not true of $1: $2"
}

# refused STATUS PATTERN ARGUMENT...: fi_hmem fails with one line that matches.
refused() {
	expect "$1" "$fi_hmem" "${@:3}"
	count 1 err ''
	has err "^fi_hmem: .*$2"
}

# aside COMMAND...: runs a case in the background, in a folder of its own; gather waits for all.
# Loading libfabric is mostly waiting, so this saves much time.
cases=()
aside() {
	(
		cd "$(mktemp -d -p "$scratch")"
		touch out err
		"$@" >log 2>&1
	) &
	cases+=($!)
}

gather() {
	local pid status=0
	for pid in "${cases[@]}"; do
		wait "$pid" || status=1
	done
	cases=()
	cat "$scratch"/*/log && rm "$scratch"/*/log
	[ "$status" = 0 ] || exit 1
}
