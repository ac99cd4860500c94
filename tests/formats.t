#!/bin/bash
test_description='what was stored in format 1 opens whole: a run, its store and its pack'
. "$(dirname "$0")/pins/lib.sh"

STORED=$TESTS/pins/format-1
VERDICTS='map([.id, .agent, .status, .start, .steps, .changed_files])'

test_expect_success 'the run is read' '
	tar -xzf "$STORED/shop.tar.gz" && is "good:1/1 idle:0/1" "$(outcomes run agent)" &&
	tb show run t1 >out && has out "One word." && has out fixed &&
	is "1 0" "$(tb report run --format json | jq ".arms[].pass_rate" | xargs)"
'

# The drift is that of the system base, and of built-in plugins.
test_expect_success 'the store is sound, and has all that the run needs' '
	tb exec -- true && cp -a store/. $STORE/$ADA && tb gc --verify >out && has out "0 are damaged" &&
	is small "$(tb image list --format jsonl | jq -r "select(.owned_size == 2).name")" &&
	tb rerun run --out again --allow-drift && is "$(rows run "$VERDICTS")" "$(rows again "$VERDICTS")" &&
	tb exec --trial run t1 --verifier -- sh /dev/shm/trialbox/verify.sh 2>err && has err "was not recorded" &&
	test_expect_code 1 tb exec --trial run t2 --verifier -- sh /dev/shm/trialbox/verify.sh
'

test_expect_success 'the pack gives another user the same trials' '
	cp "$STORED/shop.pack" . && as $BOB trialbox rerun shop.pack --out /media/home/$BOB/run --allow-drift &&
	is "$(rows run "$VERDICTS")" "$(jq -sc "sort_by(.id) | $VERDICTS" /media/home/$BOB/run/journal.jsonl)" &&
	as $BOB trialbox exec --trial /media/home/$BOB/run t1 --verifier -- sh /dev/shm/trialbox/verify.sh
'

# wide.tar.gz has a run with setups, services and treatments, and a copy that was graded again. The
# system base is this machine's, so its pin is taken out.
test_expect_success 'a run that is only read is left as it is' '
	tar -xzf "$STORED/wide.tar.gz" && cp -a store/. $STORE/$ADA &&
	for run in first regraded; do edit_json $run/run.json "del(.pins.system, .regrades[]?.pins.system)" || return 1; done &&
	cp -a first untouched && tb report first --cluster kind --format json && tb pack first && tb rerun first --out rerun &&
	diff -r untouched first && is "true $(rows first "$VERDICTS")" "$(label rerun) $(rows rerun "$VERDICTS")"
'

test_expect_success 'it is still held to its plan, and so is its pack' '
	refused "now gives other trials" as $ADA WORD=two trialbox resume first && diff -r untouched first &&
	refused "now gives other trials" as $ADA WORD=two trialbox rerun wide.pack --out no
'

test_expect_success 'resume makes it format 2, with its label and its meta' '
	sed -i "\$d" first/journal.jsonl && tb resume first && is "$(rows untouched "$VERDICTS")" "$(rows first "$VERDICTS")" &&
	is "2 true v w" "$(jq .format first/run.json) $(label first) $(jq -r .meta.kind first/tasks.jsonl | xargs)" &&
	refused "prompt has changed" as $ADA WORD=two trialbox resume first
'

test_expect_success 'it can be graded again' '
	cp -a untouched graded && sed "s/return true/return false/" wide.lua >stricter.lua && tb regrade graded --file stricter.lua &&
	is "a:8/8 b:0/8 true" "$(outcomes graded task) $(label graded)"
'

test_expect_success 'one that was graded again has the pins of that grade' '
	tb rerun regraded --out regraded-again && is "a:0/8 b:8/8 true" "$(outcomes regraded-again task) $(label regraded-again)" &&
	tb pack regraded --out regraded.pack && chmod 644 regraded.pack &&
	as $BOB trialbox rerun regraded.pack --out /media/home/$BOB/regraded &&
	is 8 "$(grep -c "\"status\":\"failed\"" /media/home/$BOB/regraded/journal.jsonl)"
'

test_expect_success 'it can grow' '
	cp -a untouched grown && tb extend grown --trials 3 &&
	is "$(rows untouched "$VERDICTS") 24" "$(rows grown ".[:16] | $VERDICTS") $(rows grown length)"
'

test_expect_success 'the rewritten plugins that stand for those of format 1 are the ones that are installed' '
	sed -n "s/^ *\"\([0-9a-f]\{64\}\)\"},$/\1/p" "$TESTS/../host/results/format_1.c" >rewritten && test -s rewritten &&
	find $PREFIX/share/trialbox/plugins -name "*.lua" -exec b2sum -l 256 {} + | cut -c-64 >installed &&
	is "" "$(grep -vxFf installed rewritten)"
'

# Its image is empty, so it is only loaded.
test_expect_success 'the pack of a Harbor task finds its files, though their folder is gone' '
	cp "$STORED/harbor.pack" . && refused "harbor/task.lua has changed" tb rerun harbor.pack --out no
'

test_expect_success 'a later format is refused by its number' '
	cp -a run later && jq ".format = 3" run/run.json >later/run.json && refused "format 3" tb results later &&
	jq ".lock.format = 2" run/run.json >later/run.json && refused "format 2" tb rerun later --out no &&
	sed "1s/1/2/" shop.pack >later.pack && refused "format 2" tb rerun later.pack --out no
'

finish
