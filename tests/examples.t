#!/bin/bash
test_description='the examples that trialbox init writes'
. "$(dirname "$0")/lib.sh"

test_expect_success 'the starter runs from any folder, and its agents differ' '
	tb init && tb check experiment.lua --solve >out && has out "1 of 1 tasks are proved" &&
	tb run experiment.lua >out && has out "trials 6 / 6" &&
	is "env: production-like · isolated · reproducible" "$(tail -n 1 out)" &&
	is "careful:passed hasty:failed" "$(rows runs/starter-* "map(.agent + \":\" + .status) | unique | join(\" \")")"
'

test_expect_success 'init overwrites nothing' '
	echo mine >experiment.lua && refused "exists already" tb init && is mine "$(cat experiment.lua)"
'

test_expect_success 'the shop gives 36 trials with mixed outcomes, and its tasks are proved' '
	tb init --example shop shop && tb check --solve shop/experiment.lua >out && has out "3 of 3 tasks" &&
	tb run shop/experiment.lua --out shop/run >out && cat out &&
	is "36 [\"failed\",\"passed\"]" "$(rows shop/run "length, (map(.status) | unique)" | xargs -d "\n")" &&
	is true "$(rows shop/run "all(.steps > 3) and any(.friction == [\"gave up\"])")"
'

finish
