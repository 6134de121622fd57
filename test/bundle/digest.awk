# Shortens a cmocka program's output to the cases that failed, were skipped, observed something or
# never ended. Any other program's output is left as it is.
function end_case(text) {
	if (name != "" && text != "")
		printf "%s%s\n", name, text
	name = all = observed = reason = ""
}

/^\[ RUN      \]/ { end_case(": did not end" all); name = substr($0, 14); next }
/^\[==========\] Running/ { in_summary = 0; next }
/^\[==========\]/ { end_case(": did not end" all); in_summary = 1; next }
in_summary && /^(\[|$| [0-9]+ [A-Z]+ TEST)/ { next }
name == "" { print; next }
/^\[       OK \]/ { end_case(observed); next }
/^\[  SKIPPED \]/ { end_case(": skipped" reason); next }
/^\[  (FAILED|ERROR )  \] [^-]/ { end_case(": FAILED" all "\n    " $0); next }
/^\[ OBSERVED \]/ { observed = observed "\n    " $0 }
/^Skipped: / { reason = ", as " substr($0, 10) }
{ all = all "\n    " $0 }
END { end_case(": did not end" all) }
