#!/bin/bash
test_description='Five users, many trials and random kills: totals hold, and nothing is left'
. "$(dirname "$0")/lib.sh"

test_expect_success "totals hold through ${TRIALS:=10000} trials" '
	write_policy ".site = {trials: 6, memory: \"288M\"} |
		.rules[0] += {users: [range($ADA; $ADA + 5)], total: {trials: 2, memory: \"96M\"}}" &&
	cat /proc/self/mountinfo >mounts && "$TESTS/boundaries/crowd" $TRIALS $POLICY >counts
'
sed 's/^/# /' counts

test_expect_success 'no slot is left: the next call finds room on a site for one' '
	eventually 30 no_processes && eventually 30 sh -c "! pgrep trialbox" &&
	write_policy ".site.trials = 1" && make_layer $ADA a && call $ADA --run true
'

test_expect_success 'no mount is left' 'cat /proc/self/mountinfo >after && test_cmp mounts after'

finish
