# shellcheck shell=bash

# forecast_holds INFO CHECK: the JSON of `fi_hmem info` gives each path that the statistics of the
# real transfers in the JSON of `fi_hmem check` have shown. It prints the rows for which it does not.
forecast_holds() {
	jq -en --slurpfile info "$1" --slurpfile check "$2" '
		{"untagged, one way": ["mpi", "untagged"], "tagged, one way": ["mpi", "tagged"],
		 "tagged, inject": ["mpi", "inject"], "write, device to host": ["mpi", "rma"],
		 "read, host to device": ["mpi", "rma"], "write, device to device": ["mpi", "target"],
		 "own MRs, message": ["registering", "tagged"],
		 "own MRs, write to host": ["registering", "rma"],
		 "own MRs, write to device": ["registering", "target"]} as $kinds |
		$check[0] as $run |
		first($info[0].providers[] | select(.name == $run.provider and .domain == $run.sides[0].domain)) as $provider |
		def stretches($row): $kinds[$row.test] as [$program, $operation] |
			$provider.programs[$program].operations[] |
			select(.operation == $operation and .scope != "between nodes");
		def holds($row):
			if $row.verdict == "skipped" then all(stretches($row); .path == "unavailable")
			else ($row.path | split(" ")) as $words |
				(if $kinds[$row.test][1] == "target" and $words[1] == "to" then $words[2] else $words[0] end) as $path |
				any(stretches($row); .path == $path and .min_size <= $row.min_size and (.max_size // infinite) >= $row.max_size)
			end;
		[$run.rows[] | select($kinds[.test])] |
		length >= 9 and (map(select(holds(.) | not) | debug) | length) == 0' >/dev/null
}
