#!/bin/bash
test_description='the Sandbox object: cancellation and snapshots'
. "$(dirname "$0")/lib.sh"
install "$TRIALBOX_STAGE/../sandbox-driver" "$PREFIX/bin"

test_expect_success 'a sandbox is cancelled alone, or with all beneath its token' '
	as "$ADA" timeout 30 sandbox-driver cancel >seen && diff - seen <<-"EOF"
		first: cancelled
		first again: cancelled
		second: 0
		second, with its parent: cancelled
		late: cancelled
		outside: 0
	EOF
'

for user in "" root; do
	test_expect_success "a snapshot starts another sandbox, and the first goes on (${user:-no root})" '
		as "$ADA" sandbox-driver snapshot $user >seen && diff - seen <<-"EOF"
			original: 0
			original goes on: 0
			gone kept / one home 750
			copy: 0
			copy deletes: 0
			kept / one home 750
			copy of the copy: 0
			gone kept later / two home 750
			original: 0
		EOF
	'
done

finish
