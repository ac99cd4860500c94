# shellcheck shell=bash
# For tests of the HTML report. Source it after tests/lib.sh.

# in_browser chromium|firefox SCRIPT [ARGUMENT...] runs a script of this folder, with no route out.
in_browser() {
	local home
	home=$(mktemp -d "$WORK/browser.XXXXXX") &&
		BROWSER=$1 HOME=$home TMPDIR=$home unshare --net sh -c 'ip link set lo up && exec "$@"' - \
			"$TESTS/../build/browser/node" "$TESTS/page/$2" "${@:3}"
}
