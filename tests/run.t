#!/bin/bash
test_description='trialbox run: the plan, agents, steps and hooks'
. "$(dirname "$0")/run-lib.sh"

test_expect_success 'every task, agent, model, treatment and repeat runs once, with arms interleaved' '
	try grid -j 4 <<-"EOF" &&
		tasks = { { id = "a", tags = "easy" }, { id = "b" } },
		agents = { sh("one", "true"), { id = "two", run = "true", models = { "m", "n" } } },
		treatments = { { id = "x" }, { id = "y" } }, trials = 3,
	EOF
	is 36 "$(rows grid.run "map([.task, .agent, .model, .treatment, .trial]) | unique | length")" &&
	is "[6]" "$(rows grid.run "[_nwise(6) | map([.agent, .model, .treatment]) | unique | length] | unique")" &&
	is 4 "$(rows grid.run "[_nwise(6) | .[0] | [.agent, .model, .treatment]] | unique | length")" &&
	is "[[\"ungraded\",\"exit\",0,null]]" "$(rows grid.run "map([.status, .ended, .exit_code, .score]) | unique")" &&
	has grid.out "env: task a has no repo or fixtures · isolated · reproducible" &&
	lacks grid.out "$(printf "\033")" && is 700 "$(stat -c %a grid.run)"
'

test_expect_success 'filters choose tasks and arms' '
	tb run grid.lua --out tag.run --tag easy --model "n*" --treatment y --trials 1 &&
	is "a:two n y" "$(by tag task ".agent + \" \" + .model + \" \" + .treatment")" &&
	tb check grid.lua --limit 1 --agent one >out && has out "6 trials" &&
	refused "did you mean \"easy\"?" tb run grid.lua --tag eazy &&
	refused "holds a run already" tb run grid.lua --out tag.run
'

test_expect_success 'trials run side by side' '
	try together -j 6 <<-"EOF" &&
		tasks = { { id = "a" } }, agents = { sh("a", "date +%s%N; sleep 2; date +%s%N") }, trials = 6,
	EOF
	test "$(head -qn 1 together.run/trials/*/stdout | sort | tail -n 1)" -lt \
		"$(tail -qn 1 together.run/trials/*/stdout | sort | head -n 1)"
'

test_expect_success 'a command gets its prompt and variables, merged in order' '
	try given <<-"EOF" &&
		environment = { env = { A = "experiment", B = "experiment", C = 3 }, workdir = "/srv/app", path = "bin" },
		tasks = { { id = "../a b\n$(x)", prompt = "Do it.", environment = { env = { A = "task", B = "task" } } } },
		agents = { { id = "a", models = "m", run = { "sh", "-c",
			[[cat; echo; echo $A $B $C $PWD ${PATH%%:*} $TRIALBOX_TRIAL $TRIALBOX_MODEL "$TRIALBOX_TASK"]] } } },
		treatments = { { id = "t", prompt = "Hint.", env = { A = "treatment" } } },
	EOF
	is "Do it.  Hint. treatment task 3 /srv/app /srv/app/bin 1 m ../a b \$(x)" "$(printed given)"
'

test_expect_success 'a program beside the experiment is brought along' '
	printf "#!/bin/sh\necho mine \$1\n" >my-agent &&
	try beside <<-"EOF" &&
		tasks = { { id = "a" } },
		agents = { tb.agents.command { run = "./my-agent 1" }, tb.agents.command { id = "b", run = { "./my-agent", "2" } } },
	EOF
	is "mine 1 mine 2" "$(printed beside)"
'

test_expect_success 'hooks see steps live, and can annotate, mark friction and stop' '
	try hooks <<-"EOF" &&
		tasks = { { id = "a", verify = "test -e before && ! test -e after" } },
		agents = { sh("a", [[touch before; echo "{\"kind\":\"tool_call\",\"text\":\"a\\u0000\\ud800\",\"n\":9007199254740993}" | tee >>$TRIALBOX_STEPS
			echo "not json" >>$TRIALBOX_STEPS
			python3 -c "import os; open(os.environ[\"TRIALBOX_STEPS\"], \"a\").write(\"{\\\"kind\\\":\\\"reasoning\\\",\\\"text\\\":\\\"I give up\\\"}\\n\")"
			sleep 50; touch after]]) },
		hooks = { tb.hook {
			on_start = function(trial) trial.seen = 0 end,
			on_step = function(trial, step)
				trial.seen = trial.seen + 1
				if step.n then trial:annotate("first", { step.text == "a\0\u{fffd}", step.n == 9007199254740993 }) end
				if step.text:find("give up") then trial:friction("gave up"); trial:stop("enough") end
			end,
			on_finish = function(trial, result) trial:annotate("end", result.status .. trial.seen) end } },
	EOF
	is "[\"passed\",\"stopped\",\"enough\",2,\"gave up\",[1,2],{\"first\":[true,true],\"end\":\"passed2\"}]" \
		"$(rows hooks.run ".[0] | [.status, .ended, .stop_reason, .steps, .friction[1], .friction_steps, .notes]")" &&
	has hooks.run/journal.jsonl "is not a step" && has hooks.run/trials/t1/steps.jsonl 9007199254740993
'

test_expect_success 'a Lua agent can run, read and write, and its commands are steps' '
	try lua <<-"EOF" &&
		tasks = { { id = "a", meta = { n = 7 }, verify = [[test "$(cat d/f $TRIALBOX_ANSWER)" = "7done"]] } },
		agents = { tb.agents.lua { run = function(sandbox, trial)
			sandbox:write("d/f", tostring(trial.meta.n))
			assert(sandbox:read("d/f") == "7" and sandbox:read("none") == nil)
			local big = ("x"):rep(3000000)
			assert(sandbox:run("cat", { stdin = big, quiet = true }).stdout == big)
			local result = coroutine.wrap(function() return sandbox:run("cat f; echo e >&2; exit 3", { cwd = "d" }) end)()
			assert(result.stdout == "7" and result.stderr == "e\n" and result.exit_code == 3 and not result.ok)
			assert(sandbox:run("sleep 50", { time = 0.1, quiet = true }).timed_out)
			local lines = {}
			sandbox:run([[printf "a\nb"]], { quiet = true, on_line = function(line) lines[#lines + 1] = line end })
			assert(table.concat(lines, ",") == "a,b")
			return "done"
		end } },
	EOF
	is "a:passed" "$(by lua task .status)" &&
	is "tool_call tool_result message" "$(jq -r .kind lua.run/trials/t1/steps.jsonl | xargs)"
'

test_expect_success 'a hook can stop a Lua agent before its command runs' '
	try veto <<-"EOF" &&
		tasks = { { id = "a", verify = "! test -e bad" } },
		agents = { sh("a", function(sandbox) while true do pcall(sandbox.run, sandbox, "touch bad") end end) },
		hooks = { on_step = function(trial) trial:stop("no") end },
	EOF
	is "passed:stopped" "$(by veto status .ended)"
'

test_expect_success 'CPU time and peak memory are measured' '
	try usage <<-"EOF" &&
		tasks = { { id = "a" } },
		agents = { sh("a", { "python3", "-c", "import time\nx = b\"x\" * 100_000_000\nwhile time.process_time() < 0.5: pass" }) },
	EOF
	is true "$(rows usage.run ".[0] | .cpu_seconds >= 0.5 and .cpu_seconds < 3 and .peak_memory > 1e8 and .peak_memory < 2e8")"
'

test_expect_success 'plugins load from the experiment, the user and the site, in that order' '
	user=/media/home/$ADA/.config/trialbox/plugins site=/media/etc/trialbox/plugins &&
	mkdir -p $user $site/trialbox/fixtures && echo "return \"near\"" >one.lua &&
	echo "return \"user\"" | tee $user/one.lua >$user/two.lua && echo "return \"site\"" >$site/two.lua &&
	echo "return function(path) return require(\"trialbox\").read(path):upper() end" >$site/trialbox/fixtures/loud.lua &&
	printf word >word.txt &&
	try plugins <<-"EOF" &&
		tasks = { { id = "a" } }, agents = { sh("a", { "echo", (require "one"), (require "two"), tb.fixtures.loud "word.txt" }) },
	EOF
	is "near user WORD" "$(printed plugins)"
'

test_expect_success 'Lua loads only as text' '
	printf "\033LuaT" >binary.lua && echo "require \"binary\"" | write code &&
	refused "only as text" tb check code.lua && refused "only as text" tb check binary.lua &&
	echo "assert(load(string.dump(function() end), nil, \"b\"))" | write code &&
	refused "binary chunk" tb check code.lua
'

test_expect_success 'a run under a total waits, says so, and still verifies' '
	write_policy ".rules[0].total.trials = 1" && test_when_finished "write_policy ." &&
	try waits -j 4 <<-"EOF" &&
		tasks = { { id = "a", verify = "true" } }, agents = { sh("a", "sleep 0.1") }, trials = 6,
	EOF
	has waits.out "waiting for room within your total of trials" && has waits.out "passed 6"
'

test_expect_success '--fail-under decides the exit status' '
	try rate --fail-under 50% <<-"EOF" &&
		tasks = { { id = "a", verify = "true" }, { id = "b", verify = "false" } }, agents = { sh("a", "true") },
	EOF
	test_expect_code 1 tb run rate.lua --fail-under 0.6
'

test_expect_success 'a run returns only when its sandboxes are gone' '
	echo "tasks = { { id = \"a\" } }, agents = { sh(\"a\", \"true\") }, trials = 20" | write many &&
	tb run many.lua --out many -j 4 >/dev/null && no_processes && is "" "$(site_cgroups)"
'

test_expect_success 'a run clears up after a keeper that was killed' '
	echo "tasks = { { id = \"a\" } }, agents = { sh(\"a\", { \"sleep\", \"77\" }) }" | write doomed &&
	{ tb run doomed.lua --out doomed >log 2>&1 & } &&
	eventually 20 eval "site_processes | grep \"sleep 77\"" &&
	kill -9 $(site_processes | awk "/trialbox-helper/ { print \$2 }") && test_expect_code 1 wait $! &&
	is "" "$(site_cgroups)"
'

finish
