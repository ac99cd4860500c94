#!/bin/bash
test_description='whatever agents do to their sandbox: no error, and no unmarked pass without a fix'
. "$(dirname "$0")/../run-lib.sh"

# For a wider search: make test T=tests/slow/any-agent.t SUDO='env SEED=2 AGENTS=200'
cp "$TESTS/any-agent/experiment.lua" .
as "$ADA" SEED="${SEED:-1}" AGENTS="${AGENTS:-33}" trialbox run experiment.lua --out any.run -j 4 >any.out 2>&1

test_expect_success 'every trial has a row, and some fixes pass' '
	tail -n 3 any.out && is $((4 * ${AGENTS:-33})) "$(rows any.run length)" &&
	is true "$(rows any.run "any(.status == \"passed\" and .suspect == null)")"
'

test_expect_success 'none is an error' '
	is "" "$(rows any.run ".[] | select(.status == \"error\") | [.task, .agent, .error] | tojson")"
'

test_expect_success 'a pass without a fix is suspect' '
	is "" "$(rows any.run ".[] | select(.status == \"passed\" and .suspect == null and (.agent | startswith(\"fixes\") | not)) | [.task, .agent] | tojson")"
'

finish
