#!/bin/bash
test_description='a stalled pipe, terminal or file holds up no other trial'
. "$(dirname "$0")/run-lib.sh"

# An agent that passes only if the event loop keeps turning.
BRISK='sh("brisk", function(sandbox) for _ = 1, 5 do sandbox:run("sleep 0.05") end sandbox:run("touch done") end)'
TASKS='tasks = { { id = "a", verify = "test -e done" } }, environment = { limits = { time = "5s" } }'

recorded() {
	is "$2" "$(grep -c '"status":"passed"' "$1.run/journal.jsonl")"
}

fifo() {
	rm -f "$@" && as "$ADA" mkfifo "$@"
}

test_expect_success 'trials pass while nothing reads the output, and it all comes in the end' '
	write full <<-EOF &&
		$TASKS, trials = 4, agents = { $BRISK },
		hooks = { on_start = function() print(("x"):rep(1e5)); io.write("written\n"); io.stderr:write("warned\n") end },
	EOF
	{ tb run full.lua --out full.run -j 2 2>&1 | { eventually 20 recorded full 4 && cat >full.out; }; } &&
	is "4 4 4 4" "$(for text in ^xxx ^written ^warned "^trials . / 4   sandbox"; do grep -c "$text" full.out; done | xargs)" &&
	has full.out "Pass rate" && lacks full.out "left out"
'

test_expect_success 'what waits to be read is bounded, and the totals are still printed' '
	write flood <<-EOF &&
		$TASKS, agents = { $BRISK },
		hooks = { on_start = function() for _ = 1, 40 do io.write(("x"):rep(1e6), "\n") end end },
	EOF
	{ tb run flood.lua --out flood.run 2>&1 | { eventually 20 recorded flood 1 && cat >flood.out; }; } &&
	test "$(wc -c <flood.out)" -lt 20000000 && tail -c 3000 flood.out >end &&
	has end "bytes of output were left out" && has end "passed 1"
'

test_expect_success 'trials pass while their terminal is stopped with Ctrl-S' '
	write held <<-EOF &&
		$TASKS, trials = 4, agents = { $BRISK },
		hooks = { on_start = function() io.open("started", "w"):close(); os.execute("until test -e go; do sleep 0.05; done") end },
	EOF
	{ eventually 20 test -e started && printf "\023" && sleep 0.3 && touch go && eventually 20 recorded held 4 && touch seen; printf "\021"; } |
		as "$ADA" TERM=xterm script -qec "trialbox run held.lua --out held.run -j 2" /dev/null >held.out &&
	test -e seen && has held.out "Pass rate"
'

test_expect_success 'hooks that wait on pipes and on standard input let other trials go on' '
	fifo read lines write input && write pipes <<-EOF &&
		$TASKS, agents = { sh("read", "touch done"), sh("lines", "touch done"), sh("write", "touch done"), sh("stdin", "touch done"), $BRISK },
		hooks = { on_start = function(trial)
			if trial.agent == "read" then trial:annotate("got", io.open("read"):read("a")) end
			if trial.agent == "lines" then for line in io.lines("lines") do trial:annotate("got", line) end end
			if trial.agent == "write" then local file <close> = io.open("write", "r+"); trial:annotate("got", file:write(("x"):rep(1e6)) and "sent") end
			if trial.agent == "stdin" then trial:annotate("got", io.read()) end
		end },
	EOF
	{ tb run pipes.lua --out pipes.run -j 5 <>input & } && eventually 20 recorded pipes 1 &&
	printf one >read && echo two >lines && head -c 1000000 write >/dev/null && echo three >input && wait $! &&
	is "brisk:null lines:two read:one stdin:three write:sent" "$(by pipes agent .notes.got)" && recorded pipes 5
'

test_expect_success 'such a wait ends with the time limit' '
	fifo never && test_expect_code 1 try late -j 3 <<-"EOF" &&
		tasks = { { id = "a" } }, environment = { limits = { time = "1s" } },
		agents = { sh("open", function() pcall(io.open, "never") end),
			sh("read", function() os.execute("mkfifo own"); while true do io.open("own", "r+"):read(1) end end),
			sh("loop", function() while true do io.open("late.lua"):close() end end) },
	EOF
	is "loop:error open:error read:error" "$(by late agent .status)" && is 2 "$(grep -c "^trials.*ran out of time" late.out)"
'

test_expect_success 'and with a signal, as does a wait for a program' '
	write ended <<-"EOF" &&
		tasks = { { id = "a" } }, agents = { sh("a", "true") }, trials = 2,
		hooks = { on_start = function(trial)
			if trial.trial == 1 then io.open("never") else os.execute("touch waiting; sleep 100") end
		end },
	EOF
	{ exec_as "$ADA" timeout -s KILL 20 trialbox run ended.lua --out ended.run -j 2 & } &&
	eventually 10 test -e waiting && sleep 0.3 && kill "$(pgrep -P $!)" && test_expect_code 143 wait $!
'

test_expect_success 'trials that share a file write whole lines to it, and io works as in Lua' '
	try shared -j 4 <<-"EOF" &&
		tasks = { { id = "a" } }, trials = 4,
		agents = { sh("a", (function(log) return function(_, trial)
			for _ = 1, 200 do log:write(trial.trial, (" "):rep(5000), trial.trial, "\n"):flush() end
			local name = "own" .. trial.trial
			local file = assert(io.open(name, "w+b"))
			assert(file:write("12 ab\ncd\n"):seek("set") == 0 and file:read("n") == 12 and file:seek() == 2)
			assert(file:lines(1, "l")() == " " and file:close() and not pcall(file.read, file))
			io.open(name, "a"):write("ef\n"); collectgarbage()
			local next_line, _, _, opened = io.lines(name, "L")
			assert(next_line() .. next_line() .. next_line() == "12 ab\ncd\nef\n" and not next_line())
			assert(io.type(opened) == "closed file" and select(3, io.open("absent")) == 2)
			assert(not pcall(io.lines, "absent") and not pcall(io.open, name, "x") and not io.open(name):write("x"))
		end end)((function()
			io.output("default"); io.write("a\n", 1.5); io.close(); io.output(io.stdout)
			io.input("default"); assert(io.lines()() == "a" and io.read("n") == 1.5)
			return io.open("log", "w")
		end)())) },
	EOF
	is "200 1 1 200 2 2 200 3 3 200 4 4" "$(sort log | uniq -c | xargs)"
'

test_expect_success 'a trial whose own file stalls holds up no other' '
	write disk <<-EOF &&
		$TASKS, agents = { sh("stalls", "echo said; touch done"), $BRISK },
		hooks = { on_start = function(trial)
			if trial.agent == "stalls" then os.execute("mkdir -p disk.run/trials/t1 && mkfifo disk.run/trials/t1/stdout") end
		end, on_finish = function(trial)
			if trial.agent == "brisk" then os.execute("sleep 0.5") end
		end },
	EOF
	{ tb run disk.lua --out disk.run -j 2 & } && eventually 20 recorded disk 1 &&
	mv disk.run/trials/t1/stdout stalled && touch disk.run/trials/t1/stdout && is said "$(cat stalled)" && wait $! && recorded disk 2
'

# The record is checked before any trial begins, so the first verifiers put the pipe in its place.
test_expect_success 'nor does an answer that a regrade has to wait for' '
	try again <<-"EOF" &&
		tasks = { { id = "a", verify = function(_, trial)
			os.execute "test ! -p pipe || mv pipe again.run/trials/t3/answer"
			return trial.answer == "said\n" end } },
		agents = { sh("a", "echo said") }, trials = 4,
	EOF
	fifo pipe && { tb regrade again.run -j 2 & } && eventually 20 recorded again 7 &&
	echo said >again.run/trials/t3/answer && wait $! && recorded again 8
'

test_expect_success 'nor the status file of a worker' '
	try status <<-EOF &&
		$TASKS, agents = { $BRISK }, trials = 3,
		hooks = { on_start = function() os.execute("cd status.run/work/abc/0.1 && until mkfifo status.new || test -p status.new; do :; done; true") end },
	EOF
	as "$ADA" mkdir -p status.run/work/abc &&
	jq "{trialbox, total, round: \"abc\", shares: 1, left: .total, missing: [0, .total], jobs: 1}" status.run/run.json >status.run/work/order.json &&
	{ tb worker share "$PWD/status.run" abc & } && shard=status.run/work/abc/0.1 &&
	{ eventually 20 awk "/passed/ { n++ } END { exit n != 3 }" $shard/journal.jsonl; passed=$?; } &&
	mv $shard/status.new held-up && touch $shard/status.new && chmod 666 $shard/status.new && cat held-up >seen && wait $! &&
	is 0 $passed && has seen "\"lines\""
'

test_expect_success 'os.rename and os.remove answer as in Lua' '
	try moves -j 2 <<-"EOF" &&
		tasks = { { id = "a" } }, trials = 2,
		agents = { sh("a", function(_, trial)
			local name = "moved" .. trial.trial
			io.open(name, "w"):close()
			assert(os.rename(name, name .. "b") == true and os.remove(name .. "b") == true)
			assert(table.concat({ select(2, os.remove(name)) }, " ") == name .. ": No such file or directory 2")
			assert(table.concat({ select(2, os.rename(name, "x")) }, " ") == "No such file or directory 2")
			assert(not pcall(os.rename, name) and not pcall(os.remove))
		end) },
	EOF
	is "1:ungraded 2:ungraded" "$(by moves trial .status)"
'

test_expect_success 'a flood of steps is written in batches, and none is lost' '
	try steps <<-"EOF" &&
		tasks = { { id = "a" } },
		agents = { sh("a", function(_, trial)
			local function writes() return tonumber(io.open("/proc/self/io"):read("a"):match("syscw: (%d+)")) end
			local before = writes()
			for i = 1, 20000 do trial:step("reasoning", tostring(i)) end
			trial:annotate("batched", writes() - before < 20000)
		end) },
	EOF
	is a:true "$(by steps agent .notes.batched)" && is "$(seq 20000)" "$(jq -r .text steps.run/trials/t1/steps.jsonl)"
'

finish
