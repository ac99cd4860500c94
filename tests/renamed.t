#!/bin/bash
test_description='the folder of a run may be renamed while it runs'
. "$(dirname "$0")/provider/lib.sh"

# Each trial waits in a hook until the file `go` is there, and then reads a file for the first time.
echo late >late.txt
model_experiment x.lua 'agents = { client("chat", "plain") }, trials = 3, budget = { run = { calls = 100 } },
	hooks = { on_start = function(trial)
		if trial.trial > 1 then os.execute "touch waiting; until test -e go; do sleep 0.05; done" end
		if trial.trial > 2 then tb.read "late.txt" end
	end }'

# while_waiting COMMAND ARGUMENT... runs trialbox, and the shell's COMMAND once a trial waits.
while_waiting() {
	rm -f waiting go
	tb_keyed "${@:2}" -j 1 >out 2>&1 &
	eventually 30 test -e waiting && eval "$1"
	touch go && wait $!
}

script_provider '[{"text": "Hello."}]'

test_expect_success 'all that the run and its gateway write goes to the new name' '
	install -d -o $ADA other && while_waiting "mv first other/second && mkdir first" run x.lua --out first &&
	is "" "$(ls first)" && has out "trialbox report $WORK/other/second" && has out "spent in all: 3 calls" &&
	is "[\"failed\",\"failed\",\"failed\"]" "$(rows other/second "map(.status)")" &&
	is 3 "$(cat other/second/trials/*/calls.jsonl | wc -l)" && has other/second/sources/late.json late.txt
'

test_expect_success 'so it is with a run that is resumed, and the store learns the new name' '
	sed -i 2,3d other/second/journal.jsonl && while_waiting "mv other/second third" resume other/second &&
	is "" "$(ls other)" && is 3 "$(rows third length)" && tb rm --experiment x && test ! -e third
'

test_expect_success 'a run whose folder is deleted stops, and calls the folder by its name' '
	test_expect_code 1 while_waiting "rm -r gone" run x.lua --out gone && test ! -e gone &&
	has out "of t2 in gone: " && lacks out /proc/
'

finish
