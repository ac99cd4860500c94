# shellcheck shell=bash
# The manual's examples, for the scripts that run them. tests/docs.t fails for a block of Lua or
# shell that no script asks for, so give `example` literal words on one line.

# example PAGE TEXT prints the one block of Lua or shell on the page that holds TEXT.
example() {
	TEXT=$2 awk -v page="$1" '
		inside && /^ *```/ {
			if (runnable && index(block, ENVIRON["TEXT"])) { found++; chosen = block }
			inside = 0
			next
		}
		inside { block = block $0 "\n" }
		/^ *```/ { inside = 1; runnable = /```(lua|sh|bash|shell|console)$/; block = "" }
		END {
			if (found == 1) { printf "%s", chosen; exit }
			printf "%s has %d examples with \"%s\"\n", page, found, ENVIRON["TEXT"] >"/dev/stderr"
			exit 1
		}' "$TESTS/../$1"
}
