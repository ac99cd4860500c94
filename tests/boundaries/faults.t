#!/bin/bash
test_description='A fault at any system call of the helper starts nothing unprotected, and leaks nothing'
. "$(dirname "$0")/lib.sh"
export FIRST_ID

test_expect_success 'each user may have one trial' '
	share_data ".rules[0].total.trials = 1" && make_layer $ADA a && make_layer $ADA b && make_layer $BOB a
'

for part in ${PARTS:-parent child}; do
	for fault in ${FAULTS:-fail kill stop}; do
		test_expect_success "$fault at each call of the $part" '
			"$TESTS/boundaries/inject" '"$fault $part"' >counts && eventually 10 site_is_clean
		'
		sed 's/^/# /' counts
	done
done

test_expect_success 'the keeper ends a trial at its deadline, though the host does nothing' '
	call $ADA time=1000 --meanwhile "eventually 30 test ! -e /proc/\$INIT"
'

finish
