#!/bin/bash
test_description='several users, each in an ssh login'
. "$(dirname "$0")/lib.sh"
start_installed

test_expect_success 'a group admits its members, and the journal has each decision' '
	box bob --pids 77 -- true && refused "no rule" box eve -- true &&
	refused "no rule" on eve "/usr/libexec/trialbox/trialbox-helper store" &&
	eventually $PATIENCE on root "journalctl -t trialbox | grep \"uid=1001 .*pids=77 .*granted\" &&
		journalctl -t trialbox | grep \"uid=1002 .*refused\""
'

test_expect_success 'users have separate ids, and none can see into or stop a trial' '
	eventually $PATIENCE site_is_clean &&
	hold a ada trialbox exec -- && hold b bob trialbox exec -- && is_up a && is_up b &&
	eventually $PATIENCE on root "test \$(pgrep -cx cat) = 2" &&
	on root "ps -C cat -o uid:12=,pid=" >trials && is 2 "$(awk "{ print \$1 }" trials | sort -u | wc -l)" &&
	for pid in $(awk "{ print \$2 }" trials); do
		refused "not permitted" on bob "kill $pid" &&
		refused "Permission denied" on bob "ls /proc/$pid/root/" || return 1
	done &&
	refused "Permission denied" on bob "ls /var/lib/trialbox/1000" &&
	refused "Permission denied" on bob "echo 1 | tee $TREE/trialbox-*/cgroup.kill" &&
	is 0 "$(box bob -- sh -c "ps -eo comm= | grep -cx cat")" && release a && release b
'

test_expect_success 'ps and kill reach a user'\''s own trials, and for root everyone'\''s' '
	eventually $PATIENCE site_is_clean &&
	hold a ada trialbox exec -- && hold b bob trialbox exec -- && is_up a && is_up b &&
	on root "trialbox ps --format jsonl" >all && is "ada bob" "$(jq -r .user all | sort | xargs)" &&
	is bob "$(on bob "trialbox ps --format jsonl" | jq -r .user)" &&
	refused "no trial" on bob "trialbox kill $(jq "select(.user == \"ada\").id" all)" &&
	on bob "trialbox kill --all" && ! release b && release a
'

test_expect_success 'a total binds one user, and the site binds all' '
	eventually $PATIENCE site_is_clean &&
	write_policy ".rules[0].total.trials = 1 | .site.trials = 2" && test_when_finished write_policy &&
	hold a ada trialbox exec -- && is_up a &&
	hold second ada trialbox exec -- && has second.err "your total of trials" &&
	hold b bob trialbox exec -- && is_up b &&
	hold third root trialbox exec -- && has third.err "site'\''s total of trials" &&
	is "" "$(cat second.out third.out)" && is 2 "$(trial_cgroups | wc -l)" &&
	release b && is_up third && release a && is_up second && release second && release third
'

test_expect_success 'many trials of two users at once all run' '
	many="seq 8 | xargs -P 4 -I{} trialbox exec -- echo {}" &&
	{ on ada "$many" >a & } && first=$! && on bob "$many" >b && wait $first &&
	is "$(seq 8)" "$(sort -n a)" && is "$(seq 8)" "$(sort -n b)"
'

test_expect_success 'the end of a login ends its trials, and the next start sweeps up' '
	hold a ada trialbox exec -- && is_up a && on root "loginctl kill-user --signal KILL ada" &&
	! release a && eventually $PATIENCE on root "! losetup -l | grep ." && box bob -- true
'

finish
