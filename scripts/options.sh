# shellcheck shell=bash
# What the scripts' parsers of options share. The bundle carries this file too.

# refuse MESSAGE: exits as for a mistake on the command line.
refuse() {
	echo "$0: $1; try '$0 --help'" >&2
	exit 2
}

# split_options ARGUMENT...: sets `arguments` to these, with each --name=value as two words.
split_options() {
	local word
	arguments=()
	for word; do
		if [[ $word == --?*=* ]]; then
			arguments+=("${word%%=*}" "${word#*=}")
		else
			arguments+=("$word")
		fi
	done
}

# need_value OPTION [WORD]...: refuses an option that nothing follows.
need_value() {
	[ -n "${2:-}" ] || refuse "$1 needs a value"
}

# need_libfabric_in FOLDER
need_libfabric_in() {
	[ -e "$1/libfabric.so.1" ] || refuse "there is no libfabric.so.1 in $1"
}
