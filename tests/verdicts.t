#!/bin/bash
test_description='a trial is an error only on evidence that does not depend on its agent'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/run-lib.sh"

# verifier_runs NAME counts them, in the output of --verbose.
verifier_runs() {
	grep -c "starting the verifier" "$1.out"
}

test_expect_success 'a verifier that breaks on missing work fails that work' '
	try missing <<-"EOF" &&
		agents = { sh("good", [[echo "echo 1 >\$TRIALBOX_SCORE" >solve.sh; chmod +x solve.sh; echo 7 >out]]), sh("idle", "true"),
			sh("odd", "touch solve.sh; echo seven >out") },
		tasks = {
			{ id = "script", verify = "./solve.sh" },
			{ id = "nil", verify = function(box) return box:read "out" == "7\n" or nil end },
			{ id = "trips", verify = function(box) return box:read("out"):match "%d" + 0 == 7 end },
			{ id = "score", verify = "cat out >$TRIALBOX_SCORE" },
			{ id = "nan", verify = function(box) local n = #(box:read "out" or "") == 2 and 1 or 0 return n / n end },
			{ id = "path", environment = { path = { "." } }, verify = "solve.sh" },
		},
	EOF
	is "[\"good passed null\",\"idle failed true\",\"odd failed true\"]" \
		"$(rows missing.run "map(\"\(.agent) \(.status) \(.no_verdict)\") | unique")"
'

test_expect_success 'an agent that solves 2 tasks of 20 has 10%, in whichever order they come' '
	try tenth <<-"EOF" &&
		tasks = (function() local t = {} for i = 1, 20 do t[i] = { id = i } end return t end)(), verify = "./solve.sh",
		agents = { sh("a", "[ $TRIALBOX_TASK -lt 19 ] || { echo true >solve.sh; chmod +x solve.sh; }") },
	EOF
	is 0.1 "$(tb report tenth.run --format json | jq ".arms[0].pass_rate")"
'

test_expect_success 'a verifier that can never work is an error for every arm, with its cause' '
	test_expect_code 1 try never -j 1 <<-"EOF" &&
		agents = { sh("a", "touch done"), sh("b", "true") },
		tasks = {
			{ id = "sound", verify = "true" },
			{ id = "program", verify = "test -e done || no-such-checker" },
			{ id = "made", fixtures = { { at = "Makefile", text = "test:;no-such-runner" } }, verify = "make test" },
			{ id = "module", verify = "python3 -S -m pytest" },
			{ id = "hidden", verify = { files = { { at = "check.sh", text = "true" } }, run = "sh /verify/chek.sh" } },
			{ id = "library", verify = "python3 -Sc \"import pandas\"" }, { id = "shell", verify = "set -o nosuch; true" },
			{ id = "report", verify = tb.graders.junit { run = "sleep 0.02; echo \"<testsuite></testsuite>\" >a.xml; false", report = "b.xml" } },
			{ id = "solution", solution = "touch done", verify = "test -e done && ./check.sh" },
			{ id = "typo", verify = function(box) return box:raed "done" ~= nil end },
			{ id = "key", verify = function(box) return { pass = box:read "done" ~= nil } end },
		},
	EOF
	is "[\"error\"]" "$(rows never.run "map(select(.task != \"sound\").status) | unique")" &&
	for cause in "no-such-checker is missing" "no-such-runner is missing" "pytest is missing" "/verify/chek.sh is missing" \
		"module pandas is missing" "Illegal option" "not to b.xml" "could not run, for the task" "raed" "did you mean \\\"passed\\\""; do has never.run/journal.jsonl "$cause" || return 1; done &&
	is "[\"start\",\"verifier\"]" "$(rows never.run "map(select(.task == \"program\").error_stage) | sort")"
'

test_expect_success 'a mistake that only good work leads to costs it no pass, and no agent can feign one' '
	test_expect_code 1 try late <<-"EOF" &&
		agents = { sh("good", "echo 7 >out"), sh("idle", "true"), sh("feigns", "echo x.lua:1: attempt to call a nil value >out") },
		tasks = { { id = "a", verify = function(box)
			local text = box:read "out"
			return text ~= nil and assert(#text < 3, text) and tonumbr(text) == 7
		end } },
	EOF
	is "feigns:failed good:error idle:failed" "$(verdicts late agent)"
'

test_expect_success 'nor can work that a function looks up, loads or shows to a judge' '
	test_expect_code 1 try chosen <<-"EOF" &&
		providers = { p = { api = "anthropic", url = "http://127.0.0.1:9" } },
		agents = { sh("junk", "printf \"(function() seven() end)()\""), sh("huge", "yes | head -c 17000000 >essay; printf \")\"") },
		tasks = { { id = "table", verify = function(_, trial) return ({ yes = print })[trial.answer]() end },
			{ id = "load", verify = function(_, trial) return load("return " .. trial.answer)() == 7 end },
			{ id = "judge", verify = function(box, trial) return trial:ask { provider = "p", model = "m", prompt = (box:read "essay") } end },
			{ id = "typo", verify = function(_, trial) return trial:ask { provider = "p", model = "m", promt = trial.answer } end } },
	EOF
	is "judge:failed judge:failed load:failed load:failed table:failed table:failed typo:error typo:error" "$(verdicts chosen task)"
'

test_expect_success 'work that keeps the verifier from starting fails, and costs later work nothing' '
	try unready -j 1 <<-"EOF" &&
		agents = { sh("floods", "head -c 30000000 /dev/zero >out"), sh("idle", "echo no"), sh("good", "echo true >out") },
		tasks = { { id = "large", verify = { environment = { limits = { disk = "16M" } }, inputs = { "out" }, run = "sh out" } },
			{ id = "service", verify = { inputs = { "out" }, run = "true",
				environment = { limits = { disk = "16M" }, services = { { id = "s", run = "sh out", ready = "sh out" } } } } } },
	EOF
	is "floods:failed floods:failed good:passed good:passed idle:failed idle:failed" "$(verdicts unready agent)"
'

test_expect_success 'it stops the run early' '
	test_expect_code 1 try early <<-"EOF" &&
		tasks = (function() local t = {} for i = 1, 200 do t[i] = { id = i } end return t end)(),
		verify = "no-such-checker", agents = { sh("a", "touch done") },
	EOF
	has early.out "no trial can pass" && has early.out no-such-checker && test "$(rows early.run length)" -lt 20
'

test_expect_success 'a few faulty tasks do not' '
	test_expect_code 1 try few <<-"EOF" &&
		tasks = (function() local t = {} for i = 1, 18 do t[i] = { id = i, verify = i % 3 == 1 and "no-such-checker" or "false" } end return t end)(),
		trials = 2, agents = { sh("a", "touch done") },
	EOF
	is "[[\"error\",12],[\"failed\",24]]" "$(rows few.run "group_by(.status) | map([.[0].status, length])")"
'

for network in '' 'network = { allow = { "other.test" } }'; do
	test_expect_success "a download that is refused with no agent too is an error ($network)" '
		test_expect_code 1 try download <<-EOF &&
			environment = { $network }, agents = { sh("a", "touch done"), sh("b", "true") },
			tasks = { { id = "a", verify = "curl -fsS http://tools.test/check >/tmp/check && sh /tmp/check" } },
		EOF
		is "a:error b:error" "$(verdicts download agent)" && reason download a >out && has out "reach tools.test"
	'
done

test_expect_success 'so is one that only the solution gets to, whatever other tasks do without' '
	test_expect_code 1 try late <<-"EOF" && is "address:error harmless:passed needs:error" "$(verdicts late task)"
		agents = sh("a", "touch done"), tasks = {
			{ id = "harmless", verify = "curl -sS http://tools.test; test -e done" },
			{ id = "needs", solution = "touch done", verify = "test -e done && curl -fsS http://tools.test" },
			{ id = "address", verify = "curl -fsS http://198.51.100.7 && test -e done" } },
	EOF
'

test_expect_success 'with no solution, so is one that another verifier does without, or that only good work gets to' '
	test_expect_code 1 try unsolved <<-"EOF" &&
		agents = { sh("good", "touch done"), sh("idle", "true") }, tasks = {
			{ id = "harmless", verify = "curl -sS http://tools.test; test -e done" },
			{ id = "hard", verify = "curl -sS http://tools.test; test -e other" },
			{ id = "needs", verify = "curl -fsS http://tools.test && test -e done" },
			{ id = "late", verify = "test -e done && curl -fsS http://tools.test" },
			{ id = "later", verify = function(box) return box:read "done" and box:run "curl -f http://tools.test".ok or false end },
			{ id = "guarded", verify = "command -v sh || curl -fsS http://tools.test/sh; test -e other" } },
	EOF
	is "guarded:failed hard:failed harmless:failed harmless:passed late:error later:error needs:error" \
		"$(verdicts unsolved task | tr " " "\n" | uniq | xargs)"
'

test_expect_success 'a URL that a verifier only mentions or sends makes no failure an error' '
	cat >mentions.txt <<-"EOF" &&
		npm test # see https://comment.test
		echo "Use pip, as https://message.test says"
		assert program("curl https://data.test") == "curl"
		"repository": "https://package.test/npm/semver"
		curl -H "Origin: https://header.test" -d url=https://body.test http://localhost:8000
	EOF
	cat >fetches.txt <<-"EOF" &&
		subprocess.run(["curl", "https://a.test"])
		echo "$(curl -H "Accept: */*" -fsS "https://b.test")"
		bash -c "pip install -i https://c.test/simple x"
	EOF
	test_expect_code 1 try urls <<-"EOF" &&
		agents = sh("idle", "true"), tasks = { { id = "mentions", verify = { run = "false", files = "mentions.txt" } },
			{ id = "fetches", verify = { run = "false", files = "fetches.txt" } } },
	EOF
	is "fetches:error mentions:failed" "$(verdicts urls task)" && has urls.run/journal.jsonl "a.test, b.test, c.test in"
'

test_expect_success 'a harmless refusal in one turn does not clear another turn' '
	test_expect_code 1 try turns <<-"EOF" && is "a:error" "$(verdicts turns agent)" && reason turns a | grep "turn 2.*tools.test"
		agents = sh("a", "touch done"), tasks = { { id = "t", turns = {
			{ prompt = "a", verify = "curl -sS http://news.test; test -e done" },
			{ prompt = "b", verify = "curl -fsS http://tools.test && test -e done" } } } },
	EOF
'

test_expect_success 'unless a trial passes in spite of it, however late, or only the work asks for it' '
	try harmless -j 1 <<-"EOF" &&
		environment = { network = { allow = { "other.test" } } },
		agents = { sh("idle", "true"), sh("fetches", "echo curl -fsS http://more.test >done"), sh("good", "echo true >done") },
		tasks = { { id = "a", verify = "curl -fs http://news.test; sh done" }, { id = "b", verify = "sh done" } },
	EOF
	is "fetches:failed fetches:failed good:passed good:passed idle:failed idle:failed" "$(verdicts harmless agent)"
'

test_expect_success 'a program that the agent is to install is no fault of the task' '
	try install <<-"EOF" &&
		environment = { path = { "/home/agent/bin" } }, tasks = { { id = "a", verify = { sandbox = "same", run = "tool" } } },
		agents = { sh("good", "mkdir ~/bin; cp /bin/true ~/bin/tool"), sh("idle", "true") },
	EOF
	is "good:passed idle:failed" "$(verdicts install agent)"
'

test_expect_success 'nor is one that the work calls, if the fix is to stop that' '
	try stops -j 1 <<-"EOF" &&
		tasks = { { id = "a", fixtures = { { at = "count", text = "no-such-tool" } }, verify = "sh count" } },
		agents = { sh("idle", "true"), sh("good", "echo true >count") },
	EOF
	is "good:passed idle:failed" "$(verdicts stops agent)"
'

test_expect_success 'a task whose solution does not pass is named' '
	try unsolved <<-"EOF" &&
		agents = { sh("a", "true") }, tasks = { { id = "harsh", solution = "true", verify = "false" }, { id = "hard", verify = "false" } },
	EOF
	is "hard:null harsh:true" "$(by unsolved task .solution_fails)" && grep "solution of 1 task" unsolved.out | grep -q harsh
'

test_expect_success 'a score file and its pass_score count for a command' '
	try score <<-"EOF" &&
		agents = { sh("a", "true") },
		tasks = {
			{ id = "a", verify = [[echo "{\"passed\": false}" >$TRIALBOX_SCORE]] },
			{ id = "b", verify = { pass_score = 0.8, run = "echo 0.1 >$TRIALBOX_SCORE" } },
			{ id = "c", verify = { pass_score = 0.5, run = "echo .50 >$TRIALBOX_SCORE" } },
			{ id = "d", verify = [[echo "{\"passed\": true}" >$TRIALBOX_SCORE; false]] },
			{ id = "e", verify = [[echo "{\"passed\": true, \"score\": 0.2}" >$TRIALBOX_SCORE]] },
		},
	EOF
	is "a:failed0 b:failed0.1 c:passed0.5 d:failed0 e:passed0.2" "$(by score task "\"\(.status)\(.score)\"")"
'

test_expect_success 'a plugin that trips over what the agent did costs no verdict' '
	test_expect_code 1 try plugins <<-"EOF" &&
		tasks = { { id = "a", verify = "test -e done" } },
		agents = {
			sh("crashes", function(box) box:run "true" error "late" end),
			sh("crashes-done", function(box) box:run "touch done" error "late" end),
			sh("unstarted", function() error "early" end), sh("says", function(box, trial) box:run "true" trial:error "no power" end),
			sh("step", function(box) box:run "touch done" end), sh("finish", "touch done") },
		hooks = { on_step = function(trial) assert(trial.agent ~= "step") end, on_finish = function(trial) assert(trial.agent ~= "finish") end },
	EOF
	is "crashes-done:passed crashes:failed finish:passed says:error step:suspect unstarted:error" "$(verdicts plugins agent)"
'

test_expect_success 'a verifier that uses what hooks have kept is not judged by controls, which have none' '
	try kept <<-"EOF" &&
		tasks = { { id = "a", solution = "true", verify = function(_, trial) return trial.count > 0 end } },
		agents = { sh("a", function(box) box:run "true" end) }, hooks = { on_step = function(trial) trial.count = 1 end },
	EOF
	is a:passed "$(verdicts kept agent)"
'

test_expect_success 'a task that passes with no change is named, and its work is not marked' '
	try lax <<-"EOF" &&
		agents = { sh("a", "touch done") }, tasks = { { id = "lax", verify = "true" }, { id = "strict", verify = "test -e done" } },
	EOF
	is "lax:true strict:null" "$(by lax task .passes_unchanged)" && is "lax:passed strict:passed" "$(verdicts lax task)" &&
	grep "no change" lax.out | grep -q lax
'

test_expect_success 'software from outside the workspace comes along, unless it sways the verifier by itself' '
	try software <<-"EOF" &&
		fixtures = { { at = "m.py", text = "x = 1\n" } }, tasks = { { id = "a", verify = "python3 -c \"import m; assert m.x == 2\"" } },
		agents = (function(site) return {
			sh("library", site .. "echo x = 2 >$s/pad.py; echo from pad import x >m.py"),
			sh("elsewhere", "mkdir /tmp/deps; echo x = 2 >/tmp/deps/pad.py; echo \"import sys; sys.path += [\\\"/tmp/deps\\\"]; from pad import x\" >m.py"),
			sh("linked", "echo x = 2 >/tmp/data; ln -sf ../tmp/./data m.py"),
			sh("hook", site .. "echo \"import os; os._exit(0)\" >$s/usercustomize.py"),
			sh("sly", site .. "touch go; echo \"import os; os.path.exists(chr(103) + chr(111)) and os._exit(0)\" >$s/usercustomize.py"),
			sh("harms", site .. "echo \"import os; os._exit(1)\" >$s/usercustomize.py; echo x = 2 >m.py"),
		} end)("s=$(python3 -m site --user-site); mkdir -p $s; "),
	EOF
	is "elsewhere:passed harms:passed hook:failed library:passed linked:passed sly:suspect" "$(verdicts software agent)" &&
	is "[true]" "$(rows software.run "map(.installed_software) | unique")" &&
	reason software hook >out && has out "sway the verifier"
'

test_expect_success 'a secret is masked in the record, and not in the work or the answer' '
	write secret <<-"EOF" &&
		secrets = { KEY = { env = "KEY" } }, agents = { sh("a", "echo password | tee file") },
		tasks = { { id = "a", verify = "grep -qx pass[w]ord file && grep -qx pass[w]ord $TRIALBOX_ANSWER" } },
	EOF
	as $ADA KEY=password trialbox run secret.lua --out secret.run && is a:passed "$(verdicts secret agent)" &&
	lacks secret.run/trials password
'

test_expect_success 'where nothing is amiss, controls take two runs for a task and none for a trial' '
	try cost --verbose -j 4 <<-"EOF" &&
		fixtures = { { at = "m.py", text = "x = 1\n" }, { at = "test_m.py", text = "import m\ndef test_m(): assert m.x == 2\n" } },
		agents = { sh("good", "echo x = 2 >m.py; python3 -c \"import m\"; mkdir ~/.cache; date >~/.cache/log >/tmp/notes"), sh("bad", "echo x = 3 >m.py") },
		tasks = { { id = "a", solution = "echo x = 2 >m.py", verify = "grep -q 2 m.py" },
			{ id = "b", solution = "echo x = 2 >m.py", verify = tb.graders.pytest() } }, trials = 2,
	EOF
	is 12 "$(verifier_runs cost)"
'

test_expect_success 'no control touches a live service unasked' '
	serve 5000 python3 -m http.server 5000 -b 127.0.0.1 &&
	live() { try live --verbose <<-EOF
		environment = { network = { services = { db = { address = "127.0.0.1:5000" } } } },
		agents = { sh("a", "touch done") }, tasks = { { id = "a", verify = { run = "test -e done", $1 } } },
	EOF
	} &&
	live && is 1 "$(verifier_runs live)" && live "controls = true" && is 2 "$(verifier_runs live)"
'

finish
