#!/bin/bash
test_description='verifiers, and the changes that reach them'
. "$(dirname "$0")/run-lib.sh"

mkdir checks && echo expected >checks/hidden
commit repo src/a=1 src/deep/b=2 other/a=3 other/deep/b=4 file=5 gone=6 tests/t=7 same=8

test_expect_success 'exit statuses, time-outs and return values decide the status' '
	test_expect_code 1 try status -j 4 <<-"EOF" &&
		agents = { sh("a", "echo 42") },
		tasks = {
			{ id = "a", verify = [[test "$(cat $TRIALBOX_ANSWER)" = 42]] }, { id = "b", verify = "exit 3" },
			{ id = "c", verify = { "no-such-program" } }, { id = "d", verify = { run = "sleep 50", time = "0.3s" } },
			{ id = "e", verify = [[echo "{\"score\": 0.25, \"scores\": {\"style\": 2}}" >$TRIALBOX_SCORE; false]] },
			{ id = "f", verify = function(_, trial) return trial.answer == "42\n" end },
			{ id = "g", verify = function() return 0.5, "half" end },
			{ id = "h", verify = { pass_score = 0.4, run = function() return { score = 0.5, scores = { x = true } } end } },
			{ id = "i", verify = function() end }, { id = "j", verify = function() error("broken") end },
			{ id = "k", verify = { time = 0.3, run = function(sandbox) sandbox:run("sleep 50"); return true end } },
			{ id = "l", verify = "echo junk >$TRIALBOX_SCORE" }, { id = "m", verify = function() return 0 / 0 end },
		},
	EOF
	is "a:passed b:failed c:error d:failed e:failed f:passed g:failed h:passed i:error j:error k:failed l:error m:error" \
		"$(by status task .status)" &&
	is "[1,0,null,0,0.25,1,0.5,0.5,null,null,0,null,null]" "$(rows status.run "map(.score)")" &&
	is "[{\"style\":2},\"half\",{\"x\":1}]" "$(rows status.run "[.[4].scores, .[6].reason, .[7].scores]")"
'

test_expect_success 'the verifier has its files and the changes, and nothing else of the agent' '
	try fresh <<-"EOF" &&
		agents = { sh("a", "test -e /verify && touch saw; touch made /tmp/left; sleep 60 &") },
		tasks = { { id = "a", verify = { files = "checks",
			run = "grep expected /verify/hidden && test -e made -a ! -e saw -a ! -e /tmp/left && ! pgrep -x sleep" } } },
	EOF
	is a:passed "$(by fresh task .status)"
'

for root in false true; do
	test_expect_success "in the same sandbox services live on, and planted files do not (root = $root)" '
		try same <<-EOF &&
			environment = { root = $root },
			agents = { sh("a", [[cat /verify/hidden && touch saw; mkdir -p /run/trialbox/verify /verify; touch /verify/planted
				(while echo; do sleep 0.05; done) & sleep 60 &]]) },
			tasks = { { id = "a", verify = { files = "checks", sandbox = "same",
				run = "grep expected /verify/hidden && test ! -e saw -a ! -e /verify/planted && pgrep -f \"sleep 6[0]\"" } } },
		EOF
		is a:passed "$(by same task .status)"
	'
done

test_expect_success 'only matching changes carry over, and hidden files lie over them' '
	try filter <<-"EOF" &&
		repos = "repo",
		agents = { sh("a", "echo new >src/a; echo cheat >file; rm -r tests; ln -s src tests; rm -r other; ln -s /tmp other") },
		tasks = { { id = "a", verify = { changes = { "src/**", "other" },
			files = { { text = "mine\n", at = "/workspace/other/a" }, { url = "repo", include = "gone", at = "r" } },
			run = [[test "$(cat src/a file tests/t other/a /verify/r/gone | xargs)" = "new 5 7 mine 6" -a ! -e /tmp/a]] } } },
	EOF
	is "passed:[\"file\",\"tests/t\",\"tests\"]" "$(by filter status .ignored_changes)"
'

# Lists every path with its kind, mode, target and contents.
LISTING='find . -mindepth 1 -path ./.git -prune -o -printf "%p %y %m %l\n" | sort; find . -path ./.git -prune -o -type f -exec cksum {} + | sort'

while IFS='|' read -r how command; do
	test_expect_success "the verifier gets the exact workspace after $how" '
		try exact <<-EOF &&
			repos = "repo", fixtures = { { text = "f", at = "src/deep/fixture" } },
			agents = { sh("a", [[set -e; $command; $LISTING]]) },
			tasks = { { id = "a", verify = [[$LISTING]] } },
		EOF
		is 0 "$(rows exact.run ".[0].exit_code")" && test_cmp exact.run/trials/t1/{stdout,verifier}
	'
done <<'EOF'
edits, modes, links and binaries|echo x >>file; rm gone; chmod 700 src/a other; ln -s ../x src/l; head -c 400000 /dev/urandom >bin; ln bin hard; mkdir empty; touch same "$(printf 'a\nb')"
renaming a folder|mv src lib; echo y >lib/deep/c
swapping two folders|mv src t; mv other src; mv t other
swapping two inner folders|mv src/deep t; mv other/deep src; mv t other/deep
replacing a folder|rm -r src; mkdir -p src/deep; echo 1 >src/a
trading files and folders|rm -r src file; echo f >src; mkdir file; echo g >file/g
making folders read-only|echo z >src/deep/z; chmod -R a-w src
EOF

test_expect_success 'what the agent closed to itself is still collected, and untouched files are not' '
	try closed <<-"EOF" &&
		repos = "repo", agents = { sh("a", "git status; touch same; mkdir d; echo x >d/f; chmod 0 d/f d .") },
		tasks = { { id = "a", verify = "chmod 700 d d/f && grep x d/f" } },
	EOF
	is passed:1 "$(by closed status .changed_files)"
'

test_expect_success 'an agent that moves the workspace away is still verified' '
	try moved <<-"EOF" &&
		environment = { workdir = "/srv/a/b" }, agents = { sh("a", "touch made && mv /srv/a /srv/z") },
		tasks = { { id = "a", verify = "test -e made" } },
	EOF
	is passed:0 "$(by moved status .exit_code)"
'

test_expect_success 'the limit on changes is for the record, and the verifier gets them all' '
	try large <<-"EOF" &&
		environment = { limits = { changes = "1M" } },
		agents = { sh("a", "head -c 5M /dev/zero >a; head -c 600K /dev/zero >b; echo x >z") },
		tasks = { { id = "a", verify = "test -s a -a -s b -a -s z" } },
	EOF
	is "passed:[\"changes\"]" "$(by large status .limits_hit)"
'

test_expect_success 'check --solve names each task that proves nothing, and remembers the others' '
	write proof <<-"EOF" &&
		agents = { sh("a", "test -e /solution || touch x") },
		tasks = {
			{ id = "good", verify = "test -e hidden", solution = { files = "checks", run = "cp /solution/hidden ." } },
			{ id = "lax", verify = "true", solution = "true" }, { id = "harsh", verify = "false", solution = "true" } },
	EOF
	test_expect_code 1 tb check --solve proof.lua >out 2>&1 && has out "lax: doing nothing passed" &&
	has out "harsh: its solution failed" && lacks out "task good:" && has out "proving 3 of 3" &&
	tb check --solve --task good proof.lua >out && lacks out proving && has out "1 of 1 tasks are proved" &&
	echo more >>checks/hidden && tb check --solve --task good proof.lua >out && has out "proving 1"
'

test_expect_success 'regrade applies new verifiers to the recorded changes, and keeps the old grades' '
	commit moving f=old && echo "grep -q wrong made" >checks/run &&
	try again <<-"EOF" &&
		repos = "moving", agents = { sh("a", "date +%N; echo right >made") }, trials = 2,
		tasks = { { id = "a", verify = { files = "checks", run = "sh /verify/run" } } },
	EOF
	before=$(printed again) && commit moving f=new &&
	echo "grep old f && grep -q right made && test -s \$TRIALBOX_ANSWER" >checks/run &&
	tb regrade again.run && is "$before" "$(printed again)" && has again.run/trials/t1/verifier.2 old &&
	is "[[\"passed\",2,\"failed\"]]" "$(rows again.run "map([.status, .grade, .earlier_grades[0].status]) | unique")" &&
	sed -i "s/repos = \"moving\"/repos = \"repo\"/" again.lua && refused "only verifiers may change" tb regrade again.run
'

finish
