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
	tb rerun run --out again --allow-drift && is "$(rows run "$VERDICTS")" "$(rows again "$VERDICTS")"
'

test_expect_success 'the pack gives another user the same trials' '
	cp "$STORED/shop.pack" . && as $BOB trialbox rerun shop.pack --out /media/home/$BOB/run --allow-drift &&
	is "$(rows run "$VERDICTS")" "$(jq -sc "sort_by(.id) | $VERDICTS" /media/home/$BOB/run/journal.jsonl)"
'

test_expect_success 'a later format is refused by its number' '
	cp -a run later && jq ".format = 3" run/run.json >later/run.json && refused "format 3" tb results later &&
	jq ".lock.format = 2" run/run.json >later/run.json && refused "format 2" tb rerun later --out no &&
	sed "1s/1/2/" shop.pack >later.pack && refused "format 2" tb rerun later.pack --out no
'

finish
