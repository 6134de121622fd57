# shellcheck shell=bash disable=SC2154  # `run` sets the options
# Running the bundle's steps against the clock, and keeping their report.

# How long a step has to end after it is told to.
GRACE_SECONDS=3

passed=0 failed=0 skipped=0 step_pid='' step_seconds=0

# note LABEL TEXT: a fact for the head of the report.
note() {
	printf '%-10s %s\n' "$1" "${2//$'\n'/$'\n'           }" >>"$work/head"
}

# A report gets published, so of the environment it takes only what bears on the result.
describe_machine() {
	local name relevant='^(FI_|HMEM_TEST_|ZE_AFFINITY_MASK$|LD_LIBRARY_PATH$)|_VISIBLE_DEVICES$'
	cat "$BUNDLE/BUILD" >"$work/head"
	note command "run $*"
	note date "$(date -u '+%F %T UTC')"
	note kernel "$(uname -srm), $(nproc) CPUs"
	[ ! -r /etc/os-release ] || note system "$(sed -n 's/^PRETTY_NAME=//p' /etc/os-release)"
	! command -v nvidia-smi >/dev/null || note nvidia-smi "$(timeout -k 1 $((time_limit / 10)) \
		nvidia-smi --query-gpu=name,driver_version,compute_mode --format=csv,noheader 2>&1)"
	for name in $(compgen -e); do
		[[ ! $name =~ $relevant ]] || note variable "$name=${!name}"
	done
}

# write_report VERDICT: after each step, so that a job that is killed leaves all that it learnt.
write_report() {
	printf 'hmem-hook hardware report\n\n%s\n\n' "$1" |
		cat - "$work"/{head,table,details} >"$report"
}

# finish STATUS VERDICT
finish() {
	write_report "$2" || exit 1
	printf '\n%s\nThe report is in %s\n' "$2" "$report"
	exit "$1"
}

interrupt() {
	[ -z "$step_pid" ] || { kill "$step_pid" && wait "$step_pid"; }
	[ -z "$step_pid" ] || record_step "$step" 1
	finish 1 "INTERRUPTED after $SECONDS s"
}

# open_report ARGUMENT...
open_report() {
	[ ! -d "$report" ] || report=${report%/}/hmem-hook-report.txt
	(: >"$report") 2>/dev/null || refuse "cannot write $report; --report names another file"
	work=$(mktemp -d) || refuse "TMPDIR must name a folder that can be written"
	trap 'rm -rf "$work"' EXIT
	trap interrupt INT TERM HUP
	echo >"$work/table"
	: >"$work/details"
	describe_machine "$@"
}

# give_up VERDICT EVIDENCE
give_up() {
	printf '%s\n' "$2" | tee -a "$work/details" >&2
	finish 3 "$1"
}

add_row() {
	printf '%-7s %-30s %s\n' "$@" | tee -a "$work/table"
	write_report "UNFINISHED: the run was killed after $2"
}

# skip_step STEP REASON
skip_step() {
	skipped=$((skipped + 1))
	add_row SKIP "$1" "$2"
}

# run_step STEP DEADLINE COMMAND...: leaves the output in $work/log, and gives 124 if out of time.
run_step() {
	local started=$SECONDS allowed=$(($2 - GRACE_SECONDS - SECONDS)) status=124
	[ "$allowed" -le $((time_limit / 5)) ] || allowed=$((time_limit / 5))
	echo "No time was left for $1." >"$work/log"
	if [ "$allowed" -gt 0 ]; then
		# In the background, as the shell takes a signal at once only while it is in `wait`.
		timeout -k "$GRACE_SECONDS" "$allowed" "${@:3}" </dev/null >"$work/log" 2>&1 &
		step_pid=$!
		wait "$step_pid" 2>/dev/null
		status=$? step_pid=''
	fi
	step_seconds=$((SECONDS - started))
	[ "$status" != 137 ] || [ "$step_seconds" -lt "$allowed" ] || status=124
	return "$status"
}

# record_step STEP STATUS: a cmocka program counts by its cases, and anything else as one test.
record_step() {
	local ok bad skip verdict=FAIL
	read -r ok bad skip < <(awk -f "$BUNDLE/scripts/count_cases.awk" "$work/log")
	[[ $2 != 0 || $1 == test/* ]] || ok=1
	case $2/$bad/$ok in
	0/0/0 | 77/0/0) verdict=SKIP skip=$((skip > 0 ? skip : 1)) ;;
	0/0/*) verdict=PASS ;;
	124/*) verdict=TIMEOUT bad=$((bad + 1)) ;;
	*) bad=$((bad > 0 ? bad : 1)) ;;
	esac
	passed=$((passed + ok)) failed=$((failed + bad)) skipped=$((skipped + skip))
	printf '\n== %s: exit status %s\n' "$1" "$2" >>"$work/details"
	awk -f "$BUNDLE/test/bundle/digest.awk" "$work/log" >>"$work/details"
	add_row "$verdict" "$1" "$ok passed, $bad failed, $skip skipped, $step_seconds s"
}

close_report() {
	local totals="$passed passed, $failed failed, $skipped skipped, in $SECONDS s"
	[ "$failed" = 0 ] || finish 1 "FAILED: $totals"
	[ "$passed" -gt 0 ] || finish 1 "NOTHING RAN: $totals"
	finish 0 "PASSED: $totals"
}
