# shellcheck shell=bash
# For scripts in which Ada, at `guest`, sends runs elsewhere. She works in $LAB, which is on NFS.
. "$(dirname "${BASH_SOURCE[0]}")/cluster-lib.sh"
. "$TESTS/docs-lib.sh"

LAB=/nfs/ada
# shellcheck disable=SC2034 # for the scripts
VERDICTS='map([.id, .task, .agent, .status, .start, .system, .changed_files])'

lab() {
	on ada "cd $LAB && $1"
}

# The experiments of this folder, and the repo and fixture that they name.
fill_lab() {
	tar -C "$HERE" -c shop.lua gated.lua asking.lua | lab 'tar -x && echo 5 >prices && git init -q -b main shop &&
		cd shop && echo broken >bug && git add . && git -c user.name=test -c user.email=test@example.org commit -qm 1'
}

# rows RUN JQ_FILTER prints the filter's value for the list of a run's results.
rows() {
	lab "trialbox results $1 --format jsonl" | jq -rsc "$2"
}

# Each trial is in the journal once, has passed, and has the files of that very row. No work is left.
is_whole() {
	patiently lab "! ls $1 | grep -x work" &&
		lab "cat $1/run.json $1/journal.jsonl $1/trials/*/steps.jsonl" >whole &&
		is true "$(jq -s '.[0].total as $total | (.[1:$total + 1] | sort_by(.id)) as $rows |
			($rows | map(select(.status == "passed").id) | unique | length) == $total and
			($rows | map(.notes.mark)) == (.[$total + 1:] | map(select(.kind == "message").text))' whole)"
}

# gate open|close MACHINE...; see gated.lua.
gate() {
	local machine command=touch
	[ "$1" = open ] || command="rm -f"
	for machine in "${@:2}"; do on "ada@$machine" "$command /tmp/gate" || return; done
}

# Whether a trial of gated.lua waits on that machine.
is_held() {
	on "root@$1" 'pgrep -f "^sh -c held"'
}

# eventually, without keeping an emulated machine busy with questions.
patiently() {
	eventually "$((2 * PATIENCE))" ask_once "$@"
}

ask_once() {
	"$@" || { sleep 1 && false; }
}

# holds_nothing MACHINE: Ada's store there has no run, and none of the shop's files.
holds_nothing() {
	is "" "$(on "ada@$1" 'find /var/lib/trialbox/$UID -name prices -o -name bug -o -path "*/runs/*" -o -path "*/remote/*"')"
}
