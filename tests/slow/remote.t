#!/bin/bash
test_description='a run over ssh, with a real sshd'
. "$(dirname "$0")/../remote-lib.sh"
. "$TESTS/docs-lib.sh"
. "$TESTS/image-lib.sh"

SHOP='repos = "shop", fixtures = "prices",
	tasks = { { id = "fix", prompt = require "word", verify = "grep -qx fixed bug && test -s prices" } },
	agents = { { id = "good", run = "cat; echo fixed >bug" }, { id = "idle", run = "echo no >&2" } },'
HELD="trials = 5, $GATED"
VERDICTS='map([.id, .status, .start, .changed_files])'

# in_background NAME ARGUMENT... starts trialbox, with its output in NAME.out and its id in $host.
in_background() {
	{ exec_as "$ADA" timeout --foreground 100 trialbox "${@:2}" >"$1.out" 2>&1 & } && host=$!
}

ssh_of() {
	ps -o pid=,comm= --ppid "$(ps -o pid= --ppid "$1" | xargs)" | awk '$2 == "ssh" { print $1 }'
}

test_expect_success 'it gives the verdicts, starting digests and files of a local run' '
	commit shop bug=broken && echo 5 >prices && echo "return \"Fix it.\"" >word.lua &&
	experiment shop "$SHOP" && tb run shop.lua --out here &&
	tb run shop.lua --out there --on ssh://far >out 2>&1 && has out "passed 1   failed 1" &&
	is "$(rows here "$VERDICTS")" "$(rows there "$VERDICTS")" && is_whole there &&
	diff -r -x changes -x outside here/trials there/trials && is "$(tb show here t1 --diff)" "$(tb show there t1 --diff)" &&
	is "$(tb exec --trial here t1 -- grep -r . --exclude-dir=.git)" "$(tb exec --trial there t1 -- grep -r . --exclude-dir=.git || echo no)" &&
	is "$(ls here; echo remote.json)" "$(ls -I remote.json there; ls there | grep remote)" &&
	is "[[\"$(hostname)\",\"eu-central, rack 4\",null]]" "$(rows there "map([.node, .location, .provider_host]) | unique")" &&
	is "[null]" "$(rows here "map(.location) | unique")"
'

test_expect_success 'another system base is said, recorded, and costs the label' '
	has out "base is not the submitter" && has out "trials used what is not pinned" &&
	is "$(jq -r .pins.system here/run.json)" "$(rows here ".[0].system")" &&
	test "$(rows here ".[0].system")" != "$(rows there ".[0].system")" &&
	is "true 1" "$(jq .label.reproducible here/run.json) $(jq ".lock.drift | length" there/run.json)"
'

test_expect_success 'only what the far store lacks is sent' '
	has out "sending 3 of 3 layers" && commit shop bug=still && tb run shop.lua --out again --on ssh://far >out &&
	has out "sending 1 of 3 layers" && test "$(rows again ".[0].start")" != "$(rows there ".[0].start")"
'

test_expect_success '--clean removes the far copy, and the inputs that only it used' '
	test -e "$(far_copy again)/run.json" && layers=$(ls $FAR_STORE/layers | wc -l) &&
	tb watch again --clean >out && has out "trials 2 / 2" && test ! -e "$(far_copy again)" &&
	is $((layers - 1)) "$(ls $FAR_STORE/layers | wc -l)" &&
	test -e "$(far_copy there)"
'

test_expect_success 'a run grows there, and its earlier and lost attempts come home' '
	cat >grown.lua <<-END && tb run grown.lua --out grown --on ssh://far --trials 9 -j 1 &&
		local asked = 0
		local db = { address = "127.0.0.1:$SSH_PORT", health = function() asked = asked + 1 return asked > 1 end }
		return { environment = { network = { services = { db = db } } }, tasks = { id = "a" }, agents = { id = "a", run = "echo old" } }
	END
	is error "$(jq -r .status grown/attempts/t1/*/row.json)" && sed -i s/old/new/ grown.lua &&
	tb extend grown --trials 10 --redo -j 1 && is "t1 t10 [1]" "$(rows grown "\"\(.[0].id) \(.[-1].id) \(map(.extension) | unique)\"")" &&
	is "10 9" "$(cat grown/trials/*/stdout | grep -c new) $(cat grown/attempts/*/*/stdout | grep -c old)" &&
	is "error ungraded error" "$(jq -r .status grown/attempts/t1/*/row.json | xargs)" && tb rm grown
'

test_expect_success 'a cut link loses nothing, and the trials go on meanwhile' '
	experiment held "environment = { target = \"ssh://far\" }, $HELD" && in_background cut run held.lua --out cut &&
	eventually 30 has_rows cut 2 && has cut/trials/t1/steps.jsonl message &&
	refused "is still running on ssh://far" tb resume cut &&
	kill $sshd && { wait $sshd || true; } && kill -KILL "$(ssh_of $host)" && eventually 30 has cut.out "Connection refused" &&
	worker=$(far_worker cut) && open_gate && eventually 30 has_ended $worker && has_rows cut 2 &&
	start_sshd && wait $host && is_whole cut
'

test_expect_success 'after logging out it goes on, and watch shows its sandboxes and brings it back' '
	close_gate && in_background left run held.lua --out left && eventually 30 has_rows left 2 &&
	kill -HUP $host && test_expect_code 129 wait $host && has left.out "trialbox watch left" &&
	refused "is still running on ssh://far" tb resume left &&
	{ as $ADA TERM=xterm script -qec "timeout --foreground 100 trialbox watch left" /dev/null >screen & } && host=$! &&
	eventually 30 has screen "trial 3   running   a · a" && open_gate && wait $host && is_whole left
'

test_expect_success 'the trials of a worker that died run again' '
	close_gate && tb run held.lua --out died --detach && worker=$(far_worker died) &&
	eventually 30 grep -q t2 "$(far_copy died)"/work/*/*/journal.jsonl && kill -KILL $worker &&
	open_gate && tb watch died && is_whole died
'

test_expect_success 'cancel ends the worker, also under a watcher; resume goes on where the run was' '
	close_gate && experiment plain "$HELD" && in_background ended run plain.lua --out ended --on ssh://far &&
	eventually 30 has_rows ended 2 && worker=$(far_worker ended) && tb cancel ended >out &&
	has out "2 of 5 trials are recorded" && has_ended $worker && test_expect_code 1 wait $host &&
	has ended.out "it was cancelled" && has ended.out "unfinished: trialbox resume" &&
	open_gate && tb resume ended --clean && is_whole ended && test ! -e "$(far_copy ended)" &&
	is 1 "$(rows ended "map(.location) | unique | length")"
'

test_expect_success 'Ctrl-C in watch ends only the view, and in resume the run' '
	close_gate && tb run held.lua --out keys --detach && in_background keys watch keys && worker=$(far_worker keys) &&
	eventually 30 has keys.out "trials 2 / 5" && kill -INT $host && test_expect_code 130 wait $host &&
	! has_ended $worker && tb cancel keys && in_background keys resume keys && eventually 30 has keys.out "goes on" &&
	worker=$(far_worker keys) && kill -INT "$(ssh_of $host)" $host && test_expect_code 130 wait $host &&
	has_ended $worker && has keys.out "unfinished: trialbox resume" && test ! -e keys/work && has_rows keys 2
'

test_expect_success 'a machine that is gone can be given up' '
	close_gate && tb run held.lua --out lost --detach && worker=$(far_worker lost) &&
	mv $FAR/authorized $FAR/gone && refused "Permission denied" tb watch lost && refused --abandon tb cancel lost &&
	tb cancel --abandon lost && open_gate && tb resume lost --on local && eventually 30 has_ended $worker &&
	mv $FAR/gone $FAR/authorized && tb watch lost && is_whole lost && is "[null]" "$(rows lost "map(.location) | unique")"
'

test_expect_success 'a required location is refused elsewhere, before anything is sent' '
	ls -R $FAR_STORE >before && echo secret >patients &&
	experiment us "fixtures = \"patients\", environment = { location = { \"us-*\", \"ca\" } }, $HELD" &&
	refused "requires the location \"us-*\" or \"ca\", and that machine is in \"eu-central, rack 4\"" \
		tb run us.lua --out us --on ssh://far &&
	refused "the policy of this machine states none" tb run us.lua --out us &&
	test ! -e us && ls -R $FAR_STORE | cmp - before &&
	experiment eu "$(example docs/remote.md "on premises") $HELD" && tb run eu.lua --out eu --on ssh://far --trials 1 &&
	refused "states none" tb rerun eu --out eu-here &&
	experiment both "environment = { location = \"us\" }, agents = { { id = \"a\", run = \"true\" } },
		tasks = { { id = \"a\", environment = { location = \"eu-central\" } } }" &&
	refused "requires the location \"us\"" tb run both.lua --on ssh://far
'

test_expect_success 'another version, no trialbox, and what the far policy forbids are clear errors' '
	printf "#!/bin/sh\necho Welcome\ntrialbox \"\$@\" | sed -u \"1s/:.[^,]*,/:\\\\\"0.0.9\\\\\",/\"\n" >$FAR/old && chmod +x $FAR/old &&
	refused "it has trialbox 0.0.9, and this is $(trialbox --version | cut -d" " -f2)" tb run shop.lua --on ssh://far$FAR/old &&
	refused "installed there?" tb run shop.lua --on ssh://far/nowhere/trialbox && test ! -e runs &&
	write_far_policy ".rules[0].root = false" && test_when_finished "write_far_policy ." &&
	experiment root "environment = { root = true }, $HELD" && refused "does not" tb run root.lua --out root --on ssh://far &&
	has /media/refusal "stopped early" && has_rows root 0 && test ! -e root/work
'

MARKED='fixtures = "marked", tasks = { { id = "a" } }, agents = { { id = "a", run = "cat marked" } }'

far_has() {
	grep -rq "$1" "$FAR_STORE"
}

test_expect_success 'rm and the retention leave no trace on the far machine' '
	echo mark-one >marked && experiment marked "$MARKED" && tb run marked.lua --out one --on ssh://far &&
	echo mark-two >marked && tb run marked.lua --out two --on ssh://far && tb rm --dry-run one && far_has mark-one &&
	tb rm one && ! far_has mark-one && far_has mark-two &&
	touch -d "2 days ago" two/journal.jsonl && tb gc --older-than 1d && test ! -e two && ! far_has mark-two
'

test_expect_success 'inline text is written on the far machine, and goes with its run' '
	for word in one two; do
		experiment inline "${MARKED/\"marked\"/"{ { text = \"in\" .. \"line-$word\", at = \"marked\" } }"}" &&
			tb run inline.lua --out inline-$word --on ssh://far && is inline-$word "$(cat inline-$word/trials/*/stdout)" || return
	done && tb rm inline-one && ! far_has "^inline-one$" && far_has "^inline-two$" && tb rm inline-two
'

test_expect_success 'a run that is at work there is neither removed nor old' '
	close_gate && tb run held.lua --out busy --detach && touch -d "2 days ago" busy/journal.jsonl &&
	refused "still running on ssh://far" tb rm busy && refused "still running on ssh://far" tb rm --only-here busy &&
	touch -d "2 days ago" busy/journal.jsonl && tb gc --older-than 1d && as $BOB trialbox gc &&
	open_gate && tb watch busy && is_whole busy
'

test_expect_success 'a machine that can not be reached keeps the folder, and its own gc takes the rest' '
	tb run marked.lua --out kept --on ssh://far && mv $FAR/authorized $FAR/gone &&
	refused "can'\''t remove its copy on ssh://far" tb rm kept && is_whole kept && tb rm --only-here kept &&
	mv $FAR/gone $FAR/authorized && test ! -e kept && as $BOB trialbox gc && far_has mark-two &&
	sleep 2 && as $BOB trialbox gc --older-than 1ms && ! far_has mark-two && is "" "$(ls $FAR_STORE/remote)"
'

test_expect_success 'a machine that holds the run itself keeps its pins when it is told to forget it' '
	tb run marked.lua --out own && rm marked && tb worker forget "$(jq -r .lock.id own/run.json)" && tb gc &&
	tb rerun own --out own-again && has own-again/trials/t1/stdout mark-two
'

test_expect_success 'mistakes in targets are named' '
	for on in moon ssh:// ssh://-oProxyCommand=x "ssh://a b" ssh://me@-x; do
		refused "is not local, slurm or ssh://" tb run shop.lua --on "$on" || return
	done &&
	refused "--partition goes with --on slurm" tb run shop.lua --partition big &&
	refused "--detach goes with" tb run shop.lua --detach &&
	refused "--export can" tb run shop.lua --on slurm --sbatch=--export=ALL,KEY &&
	refused "must be a long option" tb run shop.lua --on slurm --sbatch=script.sh &&
	experiment bad "environment = { target = { on = \"slurm\", partiton = \"a\" } }, $HELD" &&
	refused "did you mean \"partition\"" tb check bad.lua &&
	experiment bad "tasks = { { id = \"a\", environment = { target = \"slurm\" } } }, agents = { { id = \"a\", run = \"true\" } }" &&
	refused "a run has one target" tb check bad.lua
'

test_expect_success 'containers go along with their images, and their logs come back' '
	tiny_image && printf "FROM tiny\nCMD echo up; echo far >/opt/index.html; exec httpd -f -h /opt\n" | build web &&
	experiment several "tasks = { { id = \"t\", verify = \"curl -s web | cmp - got\" } },
		agents = { id = \"a\", run = \"curl -so got web\" }, environment = { containers = { web = { base = \"web\", port = 80 } } }" &&
	tb run several.lua --out several --on ssh://far >out && has out "passed 1" &&
	is up "$(cat several/trials/t1/containers/web/log)" && is_whole several
'

finish
