#!/bin/bash
test_description='time that is lost to the host, hooks, neighbours or a provider is given back, and no other'
. "$(dirname "$0")/../provider/lib.sh"
. "$TESTS/run-lib.sh"

TASKS='tasks = { { id = "a", verify = "test -e done" } }'
BURN='python3 -Sc "import time; [0 for _ in iter(lambda: time.process_time() < 0.3, False)]"'
STEP='{"kind": "reasoning", "text": "Hm."}'
ASK='curl -s $OPENAI_BASE_URL/chat/completions -d "{\"model\": \"m\", \"user\": \"$TRIALBOX_TASK\"}"'
TWO_CPUS=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')

limit() {
	echo "environment = { scratch = 'memory', limits = { time = '$1', memory = '128M' } }"
}

# is_running COUNT PROGRAM
is_running() {
	test "$(site_processes | awk -v program="$2" '$4 == program' | wc -l)" -ge "$1"
}

is_gone() {
	! is_running "$@"
}

# start NAME [OPTION...] is `try` in the background, with the run's process in $run.
start() {
	local name=$1
	shift
	write "$name" || return
	exec_as "$ADA" LAB_KEY="$PROVIDER_KEY" trialbox run "$name.lua" --out "$name.run" "$@" >"$name.out" 2>&1 &
	run=$!
}

# stop_for SECONDS PID...
stop_for() {
	kill -STOP "${@:2}" && sleep "$1" && kill -CONT "${@:2}"
}

on_one_cpu() {
	write "$1" && as "$ADA" taskset -c "${TWO_CPUS%,*}" trialbox run "$1.lua" --out "$1.run" "${@:2}"
}

test_expect_success 'stopping the run changes no verdict' '
	start stopped -j 6 <<-EOF &&
		$TASKS, $(limit 3s), agents = {
			sh("quick", function(sandbox) sandbox:run "sleep 1"; sandbox:run "sleep 0.1; touch done" end),
			sh("slow", "sleep 4; touch done"),
			sh("slow-talker", "while echo; do sleep 0.01; done & sleep 4; touch done"),
			sh("slow-lua", function(sandbox) sandbox:run "sleep 4; touch done" end),
			sh("own-time", function(sandbox) sandbox:run("sleep 4; touch done", { time = "2s" }) end),
			sh("full-pipe", "sleep 1; head -c 8M /dev/zero; touch done") },
	EOF
	eventually 20 is_running 6 sleep && stop_for 5 $run && wait $run &&
	is "full-pipe:passed own-time:failed quick:passed slow-lua:failed slow-talker:failed slow:failed" "$(by stopped agent .status)" &&
	is true "$(rows stopped.run "map(select(.status == \"passed\") | .seconds < 3 and .seconds_given_back > 2) | all")"
'

test_expect_success 'nor that of a verifier, a hook or a service' '
	start later -j 3 <<-EOF &&
		$(limit 3s), agents = { sh("a", "true") }, tasks = {
			{ id = "slow", verify = { run = "sleep 3.5", time = "2s" } },
			{ id = "quick", verify = { time = "3s", run = function(sandbox) sandbox:run "sleep 1"; return sandbox:run("true").ok end } },
			{ id = "service", verify = "true", environment = { services = {
				{ run = "sleep 1; touch /tmp/up; sleep 99", ready = "test -e /tmp/up", time = "3s" } } } } },
	EOF
	eventually 20 is_running 3 sleep && stop_for 4 $run && wait $run &&
	is "quick:passed service:passed slow:failed" "$(by later task .status)"
'

test_expect_success 'a run that is stopped past the cap on a sandbox has an error, and a hang there has not' '
	test_when_finished write_policy && write_policy ".rules[0].trial.time = \"2s\"" &&
	try capped <<-EOF && is "a:failed timeout" "$(by capped agent ".status + \" \" + .ended")" &&
		$TASKS, $(limit 2s), agents = { sh("a", "sleep 99") },
	EOF
	start outlived <<-EOF &&
		$TASKS, $(limit 2s), agents = { sh("a", function(sandbox) sandbox:run "sleep 1"; sandbox:run "sleep 0.5; touch done" end) },
	EOF
	eventually 20 is_running 1 sleep && stop_for 3 $run && test_expect_code 1 wait $run && has outlived.out "reached its cap of 2s"
'

# Where the machine's other programs take much of that CPU, the trial is rightly an error.
test_expect_success 'what its own containers take of its CPU does not make a timeout at that cap an error' '
	test_when_finished write_policy && write_policy ".rules[0].trial.time = \"2s\"" && {
		on_one_cpu busy <<-"EOF"
			tasks = { { id = "a", verify = "false" } }, agents = { sh("a", "while :; do :; done") },
			environment = (function()
				local containers = {}
				for name in ("abcdefg"):gmatch "." do
					containers[name] = { run = "sleep 0.2; while :; do :; done", ready = "true", limits = { memory = "32M", disk = "16M" } }
				end
				return { limits = { time = "2s", memory = "128M" }, containers = containers }
			end)(),
		EOF
		is true "$(rows busy.run ".[0] | .ended == \"timeout\" and (.status == \"failed\" or ([., .containers[] | .cpu_seconds] | add < 1.3))")"
	}
'

test_expect_success 'agents, verifiers and services that share one CPU all have their time' '
	on_one_cpu crowd -j 10 <<-EOF &&
		$(limit 1.5s), trials = 2, agents = { sh("a", function(sandbox, trial) sandbox:run(trial.meta.work, { time = "1.4s" }) end) },
		tasks = {
			{ id = "agent", meta = { work = [[$BURN; touch done]] }, verify = "test -e done" },
			{ id = "forks", meta = { work = [[for i in \$(seq 200); do /bin/true; done; touch done]] }, verify = "test -e done" },
			{ id = "threads", meta = { work = [[python3 -Sc "import threading as h, time; h.Thread(target=lambda: [0 for _ in iter(lambda: time.process_time() < 0.3, False)]).start()"; touch done]] }, verify = "test -e done" },
			{ id = "verifier", meta = { work = "touch done" }, verify = { run = [[test -e done && $BURN]], time = "1.5s" } },
			{ id = "service", meta = { work = "true" }, environment = { services = {
				{ run = [[$BURN; touch /tmp/up]], ready = "test -e /tmp/up", time = "1.5s" } } } } },
	EOF
	is "[\"passed\",\"ungraded\"]" "$(rows crowd.run "map(.status) | unique")" &&
	is true "$(rows crowd.run "map(select(.task == \"agent\") | .seconds_given_back > .seconds) | all")"
'

test_expect_success 'an agent that slows itself gets no more CPU time than its limit' '
	try selfish <<-EOF &&
		$TASKS, $(limit 1s), agents = {
			sh("loops", "for i in \$(seq 50); do while :; do :; done & done; wait"),
			sh("nice", "nice -n 19 chrt -i 0 sh -c \"while :; do :; done\""),
			sh("unseen", [[python3 -Sc "import os, signal, time
		signal.signal(signal.SIGCHLD, signal.SIG_IGN)
		while True: os.fork() or os._exit(sum(range(10 ** 5)) * 0); sum(range(10 ** 4)); os.sched_yield()"]]),
			sh("lua", function(sandbox) sandbox:run "for i in 1 2 3 4 5 6 7 8; do while :; do :; done & done"; while true do sandbox:read "x" end end) },
	EOF
	rows selfish.run "map([.agent, .seconds, .seconds_given_back, .cpu_seconds])" &&
	is "[[\"failed\",\"timeout\",true]]" "$(rows selfish.run "map([.status, .ended, .cpu_seconds < 1.6]) | unique")"
'

test_expect_success 'on a crowded CPU, a loop of low priority earns no time for an agent that sleeps' '
	on_one_cpu lowly -j 4 <<-EOF && is "[\"timeout\"]" "$(rows lowly.run "map(.ended) | unique")"
		$TASKS, $(limit 2s), trials = 2, agents = {
			sh("nice", "nice -n 19 sh -c \"while :; do :; done\" & sleep 4"),
			sh("idle", "chrt -i 0 sh -c \"while :; do :; done\" & sleep 4") },
	EOF
'

test_expect_success 'slow hooks cost an agent nothing, and its flood of steps or output gains it nothing' '
	try hooks -j 4 <<-EOF &&
		$TASKS, $(limit 2s), agents = {
			sh("lua", function(sandbox, trial) for _ = 1, 3 do trial:step("message", "Wait.") end sandbox:run "touch done" end),
			sh("command", [[{ yes "{\"kind\": \"message\"}" | head -3; yes "" | head -c 4M; } >\$TRIALBOX_STEPS; touch done]]),
			sh("steps", [[{ yes "{\"kind\": \"message\"}" | head -4; yes "" | head -c 4M; } >\$TRIALBOX_STEPS & sleep 4; touch done]]),
			sh("output", "while head -c 1M /dev/zero; do sleep 0.1; done & sleep 4; touch done") },
		hooks = { on_step = function(_, step) if step.kind == "message" then os.execute "sleep 1.2" end end },
	EOF
	is "command:passed lua:passed output:failed steps:failed" "$(by hooks agent .status)" &&
	is true "$(rows hooks.run "map(select(.agent == \"lua\") | .seconds < 2 and .seconds_given_back > 3) | all")"
'

test_expect_success 'steps without end are a timeout, however slow their hooks' '
	try endless -j 2 <<-EOF &&
		$TASKS, $(limit 1s), agents = {
			sh("lua", function(sandbox) while true do sandbox:run "true" end end),
			sh("command", [[yes '"'"'$STEP'"'"' | head -5000 >\$TRIALBOX_STEPS; touch done; sleep 99]]) },
		hooks = { on_step = function() os.execute "sleep 0.5" end },
	EOF
	is "command:passed timeout lua:failed timeout" "$(by endless agent ".status + \" \" + .ended")" &&
	has endless.run/journal.jsonl "a hook did not see every step"
'

test_expect_success 'time in the queue of a provider is given back, and neither it nor a slow reply excuses a hang' '
	script_provider "{\"slow\": [{\"text\": \"Hi.\", \"gate\": \"/media/gate\"}], \"\": [{\"text\": \"Hi.\", \"faults\": [429, 429, 429], \"delay\": 3}]}" &&
	start queue -j 3 <<-EOF &&
		$(limit 2s), verify = "test -e done", tasks = { { id = "waits" }, { id = "hangs" }, { id = "judged",
			verify = { time = "2s", run = function(_, trial) return trial:ask { provider = "p", model = "m", prompt = "Well?" } == "Hi." end } } },
		providers = { p = { api = "openai-chat", url = "$PROVIDER_URL", key_env = "LAB_KEY" } },
		agents = { { id = "a", provider = "p", models = "m",
			run = [[case \$TRIALBOX_TASK in waits) $ASK; touch done ;; hangs) $ASK; sleep 99 ;; esac]] } },
	EOF
	wait $run && is "hangs:failed judged:passed waits:passed" "$(by queue task .status)" &&
	is true "$(rows queue.run "map(select(.task == \"waits\") | .seconds < 2 and .seconds_given_back > 2) | all")" &&
	start long <<-EOF &&
		$(limit 2s), verify = "test -e done", tasks = { { id = "slow" } },
		providers = { p = { api = "openai-chat", url = "$PROVIDER_URL", key_env = "LAB_KEY" } },
		agents = { { id = "a", provider = "p", models = "m", run = [[curl -s \$OPENAI_BASE_URL/chat/completions -d "{\"model\": \"m\", \"stream\": true, \"user\": \"slow\"}"]] } },
	EOF
	eventually 20 is_running 1 curl && eventually 20 is_gone 1 curl && touch /media/gate && wait $run &&
	is "a:failed timeout" "$(by long agent ".status + \" \" + .ended")"
'

test_expect_success 'so is the time for which the gateway is stopped, to an agent that waits for it' '
	script_provider "[{\"text\": \"Hi.\"}]" && start gateway -j 2 <<-EOF &&
		$(limit 3s), verify = "test -e done", tasks = { { id = "asks" }, { id = "sleeps" } },
		providers = { p = { api = "openai-chat", url = "$PROVIDER_URL", key_env = "LAB_KEY" } },
		agents = { { id = "a", provider = "p", models = "m",
			run = [[case \$TRIALBOX_TASK in asks) sleep 1; $ASK ;; sleeps) sleep 4 ;; esac; touch done]] } },
	EOF
	eventually 20 is_running 2 sleep && stop_for 5 $run "$(pgrep -P $run trialbox-gatewa)" && wait $run &&
	is "asks:passed sleeps:failed" "$(by gateway task .status)"
'

[ "$(nproc)" -lt 2 ] || test_set_prereq TWO_CPUS

# The script has a network namespace of its own, so it sees no other script's sandboxes.
test_expect_success TWO_CPUS 'separate runs use separate CPUs, whichever of them ended last' '
	holders=() && for name in first second third; do
		exec_as "$ADA" taskset -c "$TWO_CPUS" trialbox exec -- sh -c "grep Cpus_allowed: /proc/self/status; exec sleep 99" >$name </dev/null &
		holders+=($!) && eventually 20 test -s $name || return
	done &&
	! cmp -s first second && cmp -s first third && kill "${holders[@]:0:2}" && eventually 20 is_gone 2 sleep &&
	as "$ADA" taskset -c "$TWO_CPUS" trialbox exec -- grep Cpus_allowed: /proc/self/status >fourth </dev/null &&
	kill "${holders[2]}" && test_cmp second fourth
'

finish
