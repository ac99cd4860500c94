#!/bin/bash
test_description='rm and gc: no trace of what is deleted, and no harm to what is kept or running'
. "$(dirname "$0")/pins/lib.sh"

MARKER=marker-5f3a9c

# As a file's contents, within git's objects, or as a name. It looks through all that the site has.
traces() {
	grep -rlaF $MARKER /media --exclude-dir=trialbox --exclude-dir='trash directory*' --exclude=refusal -D skip
	find /media -name "*$MARKER*"
	find /media -type d -name objects | while read -r objects; do
		git -c safe.directory='*' --git-dir="$objects/.." cat-file --batch-all-objects --batch | grep -aF $MARKER
	done
}

# using NAME FIXTURE [COMMAND] writes an experiment that prints the fixture.
using() {
	echo "$2" >"$2.txt" && write "$1" <<<"tasks = { { id = 'a', fixtures = '$2.txt' } }, agents = { sh('a', '${3:-true}; cat *.txt') },"
}

store_files() {
	find "$STORE/$ADA" -mindepth 2 -not -path "*/drafts/*" -printf "%P\n" | sort
}

test_expect_success 'a marker in a fixture and a repo leaves no trace after rm' '
	mkdir -p in/data && echo $MARKER >in/data/$MARKER.txt && commit in/shop code=$MARKER && chown -R $ADA in &&
	write pricing <<-"EOF" && mkdir runs && chown $ADA runs &&
		tasks = { { id = "a", repos = "file:///media/work/in/shop", fixtures = "in/data",
		            solution = "touch done", verify = "cat code; test -e done" } },
		agents = { sh("a", "cat data/* code | tee copy /tmp/copy") },
	EOF
	tb check pricing.lua --solve && echo "$MARKER again" >in/data/more && tb run pricing.lua --out runs/pricing &&
	forge "$(stored data/more)" x && tb resume runs/pricing && rm -r in &&
	traces >found; mv found /dev/shm/$FIRST_ID.found && test_when_finished "rm /dev/shm/$FIRST_ID.found" &&
	for place in layers/ manifests/ damaged/ /stdout /changes /verifier; do has /dev/shm/$FIRST_ID.found $place || return 1; done &&
	example docs/data.md "rm runs/pricing" | sed 1q | follow && is "" "$(traces)" && is "" "$(store_files)" && test -e pricing.lua
'

test_expect_success 'rm leaves what another run uses, and takes it with the last' '
	using one common && using two common && tb run one.lua --out one && tb run two.lua --out two &&
	store_files >before && tb rm --dry-run one two >out && has out "would remove $WORK/two" && store_files | test_cmp before - &&
	tb rm one && rm common.txt && tb rerun two --out three && tb rm two three/ && is "" "$(store_files)"
'

test_expect_success 'rm --experiment takes all its runs, and no other' '
	using pricing mine && using other theirs && tb run other.lua --out other && tb run pricing.lua --out a &&
	tb run pricing.lua --out a/inner && tb rerun a --out b && mv b renamed && tb rerun a --out c && mv c runs &&
	refused "holds another run, inner" tb rm a && refused "did you mean \"pricing\"" tb rm --experiment pricng &&
	example docs/data.md "rm runs/pricing" | sed 1d | follow >out && has out "no longer at $WORK/c" &&
	test ! -e a && test ! -e renamed && ! stored mine.txt && stored theirs.txt && tb rm runs/c && test ! -e runs/c
'

test_expect_success 'a name that several experiments have is refused, and a file that is gone is not' '
	mkdir elsewhere && (cd elsewhere && using other far) && tb run elsewhere/other.lua --out far &&
	refused "several experiments are called" tb rm --experiment other && rm -r elsewhere &&
	tb rm --experiment elsewhere/other.lua && test ! -e far && test -e other
'

test_expect_success 'rm refuses what is not a run of the caller' '
	mkdir -p docs && echo "{\"format\": 1}" >docs/run.json && chown -R $ADA docs &&
	refused "no sound lock" tb rm docs && refused "is not a run" tb rm . && refused "use --experiment" tb rm other.lua &&
	refused "is not there" tb rm nothing && refused "name a run" tb rm && refused "belongs to another user" trialbox rm other &&
	test -e docs/run.json && test -e other.lua && test -e other/run.json
'

test_expect_success 'rm follows no link out of the folder' '
	tb rerun other --out linked && ln -s ../docs linked/notes && tb rm linked && test -e docs/run.json
'

test_expect_success 'gc takes what no run needs, and keeps that of runs that were moved or copied' '
	using checked unused && seq 9999 >>unused.txt && tb check checked.lua && stored unused.txt && rm theirs.txt && mv other runs/other &&
	tb gc --dry-run && stored unused.txt && tb gc >out && has out "keeping the inputs of $WORK/other" && ! stored unused.txt &&
	tb resume runs/other && cp -a runs/other copy && tb rm copy && tb gc && tb resume runs/other &&
	rm -r runs/other && tb gc && stored theirs.txt && tb rm runs/other && is "" "$(store_files)"
'

test_expect_success 'gc deletes the runs that are past the retention' '
	using old aged && using new fresh && tb run old.lua --out old && tb run new.lua --out new &&
	touch -d "31 days ago" old/journal.jsonl && touch -d "29 days ago" new/journal.jsonl && tb gc && test -e old &&
	write_policy ".retention = \"30d\"" && test_when_finished "write_policy ." &&
	tb gc --dry-run >out && has out "would remove $WORK/old" && test -e old &&
	tb gc --older-than 90d && test ! -e old && ! stored aged.txt && test -e new && stored fresh.txt &&
	example docs/data.md --older-than | follow && test ! -e new && is "" "$(store_files)"
'

test_expect_success 'over the size limit mirrors go too, but never what a run needs' '
	mkdir big && head -c 3M /dev/urandom >big/data && commit big && chown -R $ADA big && try big <<-"EOF" &&
		tasks = { { id = "a", repos = "file:///media/work/big" } }, agents = { sh("a", "true") },
	EOF
	rm -r big && tb gc && test -n "$(ls $STORE/$ADA/mirrors)" && size=$(du -sk $STORE/$ADA | cut -f1) &&
	write_policy ".rules[0].store_size = \"$((size - 1000))K\"" && test_when_finished "write_policy ." &&
	tb gc && is "" "$(ls $STORE/$ADA/mirrors)" && refused "over the limit of 1M" tb gc --max-size 1M &&
	tb resume big.run && tb rm big.run
'

test_expect_success 'a named image stays' '
	using named image && seq 9999 >>image.txt && tb check named.lua && layer=$(stored image.txt | cut -d/ -f6) &&
	as $ADA mkdir -p $STORE/$ADA/images && ln -s ../layers/$layer $STORE/$ADA/images/kept &&
	tb gc && stored image.txt && rm $STORE/$ADA/images/kept && tb gc && ! stored image.txt
'

test_expect_success 'a running run and a running exec keep all that they use' '
	using live needed "$WAIT" && commit lib code=held && chown -R $ADA lib &&
	{ exec_as $ADA timeout 100 trialbox run live.lua --out live >live.out 2>&1 & } && run=$! &&
	{ exec_as $ADA timeout 100 trialbox exec --repo lib -- sh -c "$WAIT; cat code" >exec.out & } && command=$! &&
	eventually 30 is_waiting 2 && refused "is still running" tb rm live && refused "is still running" tb rm --experiment live &&
	tb gc --older-than 1ms >out && has out "other commands are using" && refused "is in use" trialbox gc --user $ADA --clear &&
	release && wait $run && wait $command && is "needed held" "$(cat live/trials/t1/stdout exec.out | xargs)" &&
	tb gc --older-than 1ms && is "" "$(store_files)"
'

test_expect_success 'a command with many layers keeps them all with few locks, and none once it is killed' '
	write many <<-EOF &&
		agents = { sh("a", "$WAIT") }, tasks = (function(tasks)
		  for i = 1, 600 do tasks[i] = { id = i, fixtures = { { text = "task " .. i, at = "/opt/many.txt" } } } end
		  return tasks
		end) {},
	EOF
	{ exec_as $ADA trialbox run many.lua --out many -j 1 >many.out 2>&1 & } && run=$! && eventually 60 is_waiting 1 &&
	test "$(grep -c ":$(stat -c %i $STORE/$ADA/holds) " /proc/locks)" -lt 300 &&
	rm $STORE/$ADA/runs/$(jq -r .lock.id many/run.json) && tb gc && is 600 "$(stored opt/many.txt | wc -l)" &&
	kill -KILL $run && ! wait $run && eventually 30 site_is_clean && tb gc && is "" "$(store_files)"
'

churn() {
	for round in 1 2 3 4; do
		tb run racing.lua --out "race-$1" >/dev/null && tb rerun "race-$1" --out "race-$1-again" >/dev/null &&
			is "contested held" "$({ cat "race-$1-again/trials/t1/stdout" && tb exec --repo lib -- cat code; } | xargs)" &&
			tb rm "race-$1" "race-$1-again" >/dev/null || return
	done
}

test_expect_success 'gc and rm are safe beside runs that share their layers' '
	using racing contested && touch collecting &&
	{ (while [ -e collecting ]; do tb gc >/dev/null || exit 1; done) 2>gc.err & } && collector=$! &&
	test_when_finished "rm -f collecting" && { churn a 2>a.err & } && other=$! &&
	churn b 2>b.err; status=$?; wait $other && rm collecting && wait $collector && is "0 " "$status $(grep -hv "WARNING: ASan" a.err b.err gc.err)" &&
	tb gc && is "" "$(store_files)"
'

test_expect_success 'root applies the retention for everyone, with the rights of each' '
	tb run old.lua --out old && touch -d "31 days ago" old/journal.jsonl && as $BOB trialbox exec -- true &&
	cp -a old /media/roots && chown -R 0 /media/roots && chmod 755 /media/roots &&
	edit_json $STORE/$ADA/runs/* ".folders += [\"/media/roots\"]" &&
	refused "only root" as $BOB trialbox gc --user $ADA && write_policy ".retention = \"30d\" | .rules[0].users = [0]" &&
	sh -ec "$(example docs/data.md --all-users | sed "s/^sudo //; 1q")" && test ! -e old && test -e /media/roots/run.json &&
	is "" "$(store_files; ls $STORE/$BOB/layers)"
'

test_expect_success 'root clears the store of a departed user, whatever it holds' '
	as $BOB python3 -c "if 1:
		import os
		os.chdir(\"$STORE/$BOB\"); os.remove(\"holds\"); os.mkfifo(\"holds\"); os.symlink(\"/media/roots\", \"layers/link\")
		for _ in range(3000): os.mkdir(\"d\"); os.chdir(\"d\"); os.chmod(\"..\", 0o100)" &&
	(ulimit -n 256 && sh -ec "$(example docs/data.md --all-users | sed "s/^sudo //; s/ada/$BOB/; 1d")") &&
	test ! -e $STORE/$BOB && test -e /media/roots/run.json && refused "has no store" trialbox gc --user $BOB --clear
'

finish
