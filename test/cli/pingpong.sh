#!/bin/bash
# libfabric's own fi_pingpong under the hook. Only our hook prints statistics.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
need fi_pingpong
need_plain_build

pingpong=("$fi_hmem" run --stats -- fi_pingpong -p tcp -e rdm -I 20 -S 4096 -c)

# Whether the process has a listening socket on the port, so that we never dial another's.
listens_on() {
	local inode
	inode=$(awk -v port="$(printf ':%04X$' "$2")" '$2 ~ port && $4 == "0A" { print $10 }' \
		/proc/net/tcp)
	[ -n "$inode" ] && [ -n "$(find "/proc/$1/fd" -lname "socket:\[$inode\]" 2>/dev/null)" ]
}

# fi_pingpong cannot be given port 0, so try random ones until the server gets one.
start_server() {
	local pid
	port=$((20000 + RANDOM % 10000))
	rm -f pid
	# shellcheck disable=SC2016  # for the inner shell
	timeout -k 2 60 sh -c 'echo $$ >pid; exec "$@"' sh "${pingpong[@]}" -B "$port" >server 2>&1 &
	server=$!
	while kill -0 "$server" 2>/dev/null; do
		pid=$(cat pid 2>/dev/null) && listens_on "$pid" "$port" && return
		sleep 0.05
	done
	return 1
}

start_server || start_server || start_server || fail "the server did not start: $(cat server)"
trap 'kill "$server" 2>/dev/null || true; rm -rf "$scratch"' EXIT
expect 0 "${pingpong[@]}" -P "$port" 127.0.0.1
wait "$server" || fail "the server failed: $(cat server)"

has out '^4k +20 '
for side in err server; do
	has "$side" '^hmem-hook\[.*\] host +[4-9][0-9] '
	has "$side" '^hmem-hook\[.*\] staged +0 '
done
