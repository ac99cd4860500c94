# shellcheck shell=bash
# Sourced by a benchmark, after the test library that gives it a site. trialbox is the installed
# command, called by an ordinary user with every protection on.
set -eu

BWRAP='bwrap --unshare-all --die-with-parent --new-session --ro-bind /usr /usr --symlink usr/lib /lib
	--symlink usr/lib64 /lib64 --symlink usr/bin /bin --proc /proc --dev /dev --tmpfs /tmp'
BWRAP=${BWRAP//[$'\n\t']/ }

# samples UID RUNS [HYPERFINE_OPTION...] COMMAND prints each run's milliseconds.
samples() {
	local uid=$1 runs=$2
	shift 2
	rm -f times.json
	as "$uid" hyperfine -N --runs "$runs" --export-json times.json "$@" >log 2>&1 ||
		{ cat log >&2 && false; }
	jq '.results[0].times[] * 1000' times.json
}

middle() {
	jq -s 'sort | (.[length / 2 | floor] + .[(length - 1) / 2 | floor]) / 2'
}

# As `samples`, after one run to warm up, and of their median.
median() {
	samples "$1" "$2" --warmup 1 "${@:3}" | middle
}

# row WORK OURS [PEER THEIRS]
row() {
	printf '%-56s %9.2f' "$1" "$2"
	[ $# = 2 ] || printf '   %-28s %9.2f   ratio %.3f' "$3" "$4" "$(jq -n "$2 / $4")"
	echo
}

# race ROUNDS WORK OURS PEER THEIRS prints a row. OURS and THEIRS are shell code that prints
# samples. They take turns, so that a slow spell of the machine falls on both.
race() {
	local round
	rm -f ours.samples theirs.samples
	for ((round = 0; round < $1; round++)); do
		eval "$3" >>ours.samples
		eval "$5" >>theirs.samples
	done
	row "$2" "$(middle <ours.samples)" "$4" "$(middle <theirs.samples)"
}

# run_samples NAME RUNS [OPTION...]. A run ends only when its teardown has drained.
run_samples() {
	samples "$ADA" "$2" -p "rm -rf $1.run" "trialbox run $1.lua --out $1.run ${*:3}"
}

# make_repo NAME FILES
make_repo() {
	git init -q -b main "$1"
	awk -v count="$2" 'BEGIN {
		print "commit refs/heads/main\ncommitter a <a@example.org> 0 +0000\ndata 0"
		for (i = 0; i < count; i++) {
			text = sprintf("%d %1000s", i, "")
			printf "M 644 inline d%d/e%d/f%d\ndata %d\n%s\n", i / 1000, i / 50, i, length(text), text
		} }' | git -C "$1" fast-import --quiet
	chown -R "$ADA" "$1"
	git -C "$1" -c safe.directory='*' config core.bare true && mv "$1/.git" "$1.git" && chown -R "$ADA" "$1.git"
}

# Runs the functions bench_SECTION that $SECTIONS names, or else all of these.
run_sections() {
	local section
	for section in ${SECTIONS:-$*}; do "bench_$section"; done
	eventually 30 site_is_clean
}
