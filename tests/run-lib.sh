# shellcheck shell=bash
# For scripts that run experiments. One may source offline-lib.sh first.
[ -n "${HELPER:-}" ] || . "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# write NAME writes NAME.lua. Standard input is the inside of its experiment, from line 2 on.
write() {
	{
		echo 'local tb = require "trialbox"; local function sh(id, run) return { id = id, run = run } end; return tb.experiment {'
		cat
		echo '}'
	} >"$1.lua"
}

# try NAME [OPTION...] also runs it, into the folder NAME.run, with its output in NAME.out.
try() {
	local name=$1 status=0
	shift
	write "$name" && rm -rf "$name.run" || return
	tb run "$name.lua" --out "$name.run" "$@" >"$name.out" 2>&1 || status=$?
	cat "$name.out"
	return $status
}

# by NAME KEY JQ_FILTER prints "VALUE_OF_KEY:VALUE_OF_FILTER" for each row, sorted, on one line.
by() {
	rows "$1.run" "map(\"\\(.$2):\\($3)\") | sort | join(\" \")"
}

# her_git is git as $ADA, for a repo that is hers already.
her_git() {
	as "$ADA" git -c user.name=ada -c user.email=ada@example.org -c protocol.file.allow=always "$@"
}

# printed NAME is all that the trials wrote to standard output, on one line.
printed() {
	cat "$1".run/trials/*/stdout | tr '\n' ' ' | sed 's/ *$//'
}

# verdicts NAME KEY is as `by` with the status, in which a pass with doubts is "suspect".
verdicts() {
	by "$1" "$2" 'if .suspect then "suspect" else .status end'
}

# reason NAME AGENT prints all that its row gives as the cause of its verdict.
reason() {
	rows "$1.run" ".[] | select(.agent == \"$2\") | .reason, .error, .suspect[]? | values"
}
