#!/bin/bash
test_description='opening a stored trial, and following one'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/run-lib.sh"
. "$TESTS/image-lib.sh"
. "$TESTS/docs-lib.sh"

# Prints all that can be seen of the workspace and of /tmp.
export STATE='find . /tmp -mindepth 1 ! -type d -printf "%p %y %m %n %s %l\n" -o -printf "%p %m\n" | sort; cat made old/* 2>&1; id -un; pwd; echo $WHO $TRIALBOX_TASK; : >>$TRIALBOX_STEPS'

# open NAME TRIAL [OPTION...] -- COMMAND... has its standard error in `err`.
open() {
	tb exec --trial "$1.run" "${@:2}" 2>err
}

# Runs the command that --verifier names.
verify_by_hand() {
	open "$1" "$2" --verifier -- true && open "$1" "$2" --verifier -- sh -c "$(sed -n "s/^trialbox: the verifier's command is: //p" err)"
}

snapshot() {
	find "$1" -printf '%p %s %T@\n' | sort
}

test_expect_success 'the end is as the agent left it, and the start as it began, whatever has changed since' '
	mkdir -p start/old start/moved && echo 1 | tee start/old/edited start/old/gone start/moved/file >start/check && echo hidden >secret &&
	echo "$STATE" >start/state && try work <<-"END" &&
		environment = { env = { WHO = "all" } },
		agents = { { id = "idle", run = "sh state" }, { id = "busy", env = { WHO = "busy" }, run = [[echo 2 | tee made old/edited >check; rm old/gone
		  mv moved there; ln made hard; ln -s made soft; mkdir -m 700 empty; chmod +x made; echo x >/tmp/note; : >café; sh state]] } },
		fixtures = { { path = "start", at = "." } }, tasks = { { id = "other", verify = { run = "true", time = 7 } }, { id = "t", prompt = "Make it.",
		  verify = { run = "grep 1 check && grep 2 made && grep $WORD /verify/secret", protect = "check", env = { WORD = "hidden" }, files = "secret" } } },
	END
	is "t3:busy:passed t4:idle:failed" "$(rows work.run "map(select(.task == \"t\") | [.id, .agent, .status] | join(\":\")) | sort | join(\" \")")" &&
	rm -r start secret work.lua && snapshot work.run >before &&
	open work t3 -- sh state >out && cmp out work.run/trials/t3/stdout && lacks err trialbox: &&
	open work 3 --start -e WHO=all -- sh state >out && cmp out work.run/trials/t4/stdout &&
	is 2 "$(open work t3 cat check)" && test_expect_code 1 open work t3 -- test -e /verify/secret
'

test_expect_success 'the verifier has its files and variables, and its command gives the verdict' '
	verify_by_hand work t3 && test_expect_code 2 verify_by_hand work t4 && open work t3 --verifier -- sh /dev/shm/trialbox/verify.sh &&
	is "1 no" "$(open work t3 --verifier -- sh -c "cat check; test -e /tmp/note || echo no" | xargs)" &&
	echo "cat made; exit" | as $ADA script -qec "trialbox shell --trial work.run t3 --verifier" /dev/null >out && grep -a "2.$" out &&
	snapshot work.run | cmp - before
'

test_expect_success 'show has the prompt, what was held back and why, and names as they are read' '
	tb show work.run t3 >out && has out "  Make it." && has out "  check: it is in \`verify.protect\`" && has out b/café &&
	tb show work.run t3 --diff | grep -F "caf\\303" && mkdir runs && cp -a work.run runs/first && chown $ADA runs &&
	example docs/debugging.md "--diff >" | follow && has t3.diff "+2" && example docs/debugging.md "--follow" | follow >out &&
	has out "Make it." && grep "^status  *passed" out && example docs/debugging.md "--start" | follow >out 2>err && has out hidden
'

test_expect_success 'a damaged record, a lost layer and wrong words are refused' '
	cp -a work.run bad.run && echo >>bad.run/trials/t3/outside && refused "is damaged" tb exec --trial bad.run t3 true &&
	open bad t3 --start true && rm bad.run/trials/t3/changes && cp work.run/trials/t3/outside bad.run/trials/t3 &&
	refused "is damaged" tb exec --trial bad.run t3 true && refused "trials are t1 to t4" tb exec --trial work.run t9 true &&
	refused "needs DIR TRIAL" tb exec --trial work.run -- true && refused "needs --trial" tb exec --start true &&
	refused "not both" tb exec --trial work.run t3 --root true && refused "not both" tb shell --trial work.run t3 --start --verifier &&
	jq -c ".start = \"other\"" work.run/journal.jsonl >bad.run/journal.jsonl && refused --allow-drift tb exec --trial bad.run t4 true &&
	open bad t4 --allow-drift true && has err "no longer those"
'

test_expect_success 'what the record lacks is named' '
	echo sesame-sesame >key && chmod 600 key && chown $ADA key && try gaps <<-"END" &&
		environment = { secrets = { KEY = { file = "key" } }, limits = { changes = "64K" } },
		agents = { sh("a", "echo $KEY >leak; echo ok >small; seq 30000 >large; seq 5000 >/tmp/wide") }, tasks = { { id = "t" } },
	END
	is ok "$(open gaps t1 cat small)" && has err "missing: /workspace/large" && has err "missing: /tmp/wide" && has err "secret in /workspace/leak" &&
	refused "has no verifier" tb exec --trial gaps.run t1 --verifier true &&
	rm key && open gaps t1 --start true && has err "the secret KEY" &&
	jq -c "del(.outside_record)" work.run/journal.jsonl >bad.run/journal.jsonl && open bad t4 true && has err "outside /workspace was not recorded"
'

test_expect_success 'a trial that erred has its changes but is not graded again, and opens in spite of a broken service' '
	test_expect_code 1 try erred <<-"END" &&
		agents = { sh("a", function(box, trial) box:run "echo half >made" trial:error "the provider is down" end) }, tasks = { { id = "t", verify = "true" } },
	END
	is half "$(open erred t1 cat made)" && { tb regrade erred.run >out 2>&1; has out "did not finish"; } &&
	test_expect_code 1 try unready <<-"END" &&
		environment = { services = { { id = "db", run = "echo why >log; exit 3", ready = "false" } } }, agents = { sh("a", "true") }, tasks = { { id = "t" } },
	END
	is why "$(open unready t1 cat log)" && has err "never ran" && has err "\"db\""
'

test_expect_success 'a function stops at its command, and software comes along if the grade had it' '
	try function <<-"END" &&
		agents = { sh("a", "mkdir -p ~/.local/bin; echo cat made >~/.local/bin/tool; chmod +x ~/.local/bin/tool; echo 1 >made; echo said") },
		tasks = { { id = "runs", verify = function(box) box:write("given", "1") return box:run("grep $X ../given", { cwd = box:run("mkdir d", { quiet = true }) and "d", env = { X = "1" } }).ok end },
		  { id = "reads", verify = function(box, trial) return { score = 0.1 + 0.2, scores = { x = 0.1 + 0.2 } } end },
		  { id = "software", verify = "grep said $TRIALBOX_ANSWER && ~/.local/bin/tool" } },
	END
	verify_by_hand function t1 && is 1 "$(open function t2 --verifier cat made)" && has err "runs no command" &&
	verify_by_hand function t3 && tb show function.run t2 >out && grep "^score  *0.3$" out && has out "{\"x\":0.3}"
'

test_expect_success 'no judge is called to find out whether the verifier had that software, and the user is told' '
	try judged <<-"END" &&
		providers = { lab = { api = "openai-chat", url = "http://127.0.0.1:9/v1" } },
		agents = { sh("a", "mkdir -p ~/.local/bin; echo true >~/.local/bin/tool; chmod +x ~/.local/bin/tool; touch made") },
		tasks = { { id = "t", verify = { controls = true, judge = { provider = "lab", model = "m" },
		  run = function(box) return box:run("test -e made && ~/.local/bin/tool").ok end } } },
	END
	open judged t1 --verifier true && has err "software that the agent installed is left out"
'

test_expect_success 'turns have their fixtures, and the last one its verifier' '
	echo one >first && echo two >second && try turns <<-"END" &&
		agents = { sh("a", "echo $TRIALBOX_TURN >>first") }, tasks = { { id = "t", turns = {
		  { prompt = "a", fixtures = { { path = "first", at = "first" } }, setup = "echo set >>log", verify = "true" },
		  { id = "last", prompt = "b", fixtures = { { path = "second", at = "second" } }, verify = "grep two second && grep 2 first" } } } },
	END
	is "one 1 2 set two" "$(open turns t1 sh -c "cat *" | xargs)" && is "one set" "$(open turns t1 --start sh -c "cat *" | xargs)" &&
	verify_by_hand turns t1 && has err "the turn last"
'

test_expect_success 'services and containers run, and a verifier may have its own image or the same sandbox' '
	tiny_image && try group <<-"END" &&
		environment = { containers = { web = { base = "tiny", port = 80, run = "echo served >/opt/index.html; exec httpd -f -p 80 -h /opt" } },
		  services = { { id = "seed", run = "echo seed >data; exec sleep 99", ready = "test -s data" } } },
		agents = { sh("a", "echo mine >data") },
		tasks = { { id = "same", verify = { run = "grep mine data && echo 1 >/tmp/logs/x", sandbox = "same", private = "/tmp/logs" } },
		  { id = "own", verify = { run = "grep mine /workspace/data && ! test -e /usr/bin/python3", environment = { base = "tiny" }, inputs = "/workspace/data" } } },
	END
	is "own:passed same:passed" "$(verdicts group task)" &&
	is "mine served" "$(open group t1 sh -c "cat data; curl -s web" | xargs)" && has err "as they began: web" && has err "anew, before" &&
	verify_by_hand group t1 && has err "those are gone" && verify_by_hand group t2
'

# The agent makes a step, and waits for the file `go`.
write gated <<-"END"
	agents = { sh("a", function(box, trial)
	  trial:step("message", trial.task .. " " .. os.getenv "WORD")
	  while not io.open "go" do box:run("sleep 0.05", { quiet = true }) end
	  if os.getenv "WORD" == "breaks" then trial:error "no luck" end
	  trial:step("message", "done")
	end) },
	tasks = { { id = "one", prompt = "First." }, { id = "two", prompt = "Second.", verify = "echo checked" } },
END

test_expect_success 'a trial is followed from before it starts to its verdict, and can be opened as it began' '
	{ exec_as $ADA WORD=begun trialbox run gated.lua --out gated.run -j 1 & } && host=$! && eventually 30 test -e gated.run/run.json &&
	{ tb show gated.run t1 --follow >first.out & } && first=$! && { tb show gated.run t2 -f >second.out & } && second=$! &&
	eventually 30 has first.out "one begun" && has first.out First. && test_must_be_empty second.out &&
	open gated t2 --start true && refused "has not finished; --start" tb exec --trial gated.run t1 true &&
	touch go && wait $host && wait $first && wait $second && rm go &&
	is "Second. two begun done checked status passed" "$(grep -Eo "Second.|two begun|checked|status +passed|^      done" second.out | xargs)"
'

test_expect_success 'following ends when the run is killed, and waits for a trial that is tried again' '
	{ exec_as $ADA WORD=doomed trialbox run gated.lua --out killed.run --task one & } && host=$! && eventually 30 test -e killed.run/run.json &&
	{ tb show killed.run t1 --follow >out 2>err & } && first=$! && eventually 30 has out doomed &&
	kill -KILL $host && test_expect_code 1 wait $first && has err "stopped before trial t1 ended" &&
	touch go && test_expect_code 1 as $ADA WORD=breaks trialbox resume killed.run && rm go &&
	{ exec_as $ADA WORD=again trialbox resume killed.run --retry-errors & } && host=$! && eventually 30 has killed.run/trials/t1/steps.jsonl again &&
	{ tb show killed.run t1 --follow >out & } && first=$! && eventually 30 has out "one again" &&
	touch go && wait $host && wait $first && lacks out "no luck" && has out ungraded
'

test_expect_success 'a trial that is lost to a live service is followed into its next attempt' '
	rm go && write_policy ".rules[0].network += [\"127.0.0.1:8801\"]" &&
	serve 8801 python3 "$TESTS/provider/web.py" 8801 /media/web.log && write lost <<-"END" &&
		environment = { network = { services = { db = { address = "127.0.0.1:8801", port = 8801,
		  health = function() return not os.remove "down" end } } } },
		agents = { sh("a", function(box, trial)
		  trial:step("message", io.open "go" and "second" or "first")
		  while not io.open "go" do box:run("sleep 0.05", { quiet = true }) end
		end) }, tasks = { { id = "t" } },
	END
	{ exec_as $ADA trialbox run lost.lua --out lost.run & } && host=$! && eventually 30 test -e lost.run/run.json &&
	{ tb show lost.run t1 --follow >out & } && first=$! && eventually 30 has out first &&
	open lost t1 --start true && has err "live services are left out" &&
	touch down && touch go && wait $host && wait $first && is "first again second" "$(grep -Eo "first|again|second" out | uniq | xargs)"
'

test_expect_success 'a verifier that had a live service gets no software while that is left out' '
	rm go && write live <<-"END" &&
		environment = { network = { services = { db = { address = "127.0.0.1:8801", port = 8801 } } } },
		agents = { sh("a", function(box, trial)
		  box:run "mkdir -p ~/.local/bin; echo cat made >~/.local/bin/tool; chmod +x ~/.local/bin/tool; echo 1 >made"
		  while trial.task == "waits" and not io.open "go" do box:run("sleep 0.05", { quiet = true }) end
		end) }, tasks = { { id = "t", verify = "sh ~/.local/bin/tool" }, { id = "waits" } },
	END
	{ exec_as $ADA trialbox run live.lua --out live.run -j 1 & } && host=$! && test_when_finished "touch go; wait $host" &&
	eventually 30 has live.run/journal.jsonl \"failed\" && test_expect_code 2 verify_by_hand live t1 && has err "left out"
'

test_done
