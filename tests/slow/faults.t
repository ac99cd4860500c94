#!/bin/bash
test_description='runaway agents and plugins cost only their own trial'
. "$(dirname "$0")/../run-lib.sh"

for scratch in disk memory; do
	test_expect_success "each runaway ends within its limit, is named and is still verified ($scratch scratch)" '
		try runaway -j 8 <<-EOF &&
			environment = { scratch = "$scratch", limits = { memory = "64M", pids = 32, disk = "16M", output = "1M", changes = "1M" } },
			verify = "test -e first", agents = { sh("a", { "bash", "-c", [[touch first; eval "\$(cat)"]] }) },
			tasks = {
				{ id = "calm", prompt = "sleep 0.5" }, { id = "disk", prompt = "cat /dev/zero >big" },
				{ id = "hog", prompt = "tail /dev/zero" }, { id = "noise", prompt = "head -c 50M /dev/zero; echo the-end" },
				{ id = "steps", prompt = [[yes "{\"kind\":\"message\"}" | head -c 5M >\$TRIALBOX_STEPS]] },
				{ id = "forks", prompt = "f() { f | f & }; f 2>/dev/null; while :; do :; done", environment = { limits = { time = 4 } } },
				{ id = "loop", prompt = "while :; do :; done", environment = { limits = { time = 4 } } },
				{ id = "yes", prompt = "yes", environment = { limits = { time = 4, output = "1K" } } },
			},
		EOF
		is "calm:exit disk:disk forks:timeout hog:memory loop:timeout noise:exit steps:exit yes:timeout" "$(by runaway task .ended)" &&
		is "calm: disk:changes,disk forks:pids,time hog:memory loop:time noise:output steps:steps yes:output,time" \
			"$(by runaway task ".limits_hit | sort | join(\",\")")" &&
		has runaway.out "passed 8" && test "$(du -sm runaway.run | cut -f 1)" -lt 10 &&
		is the-end "$(tail -c 8 runaway.run/trials/t4/stdout)"
	'
done

test_expect_success 'a plugin that throws or loops is an error of its own trial alone' '
	test_expect_code 1 try plugins -j 9 <<-"EOF" &&
		environment = { limits = { time = "1s" } },
		tasks = { { id = "a", verify = function(_, trial) while trial.agent == "verifier" do end return true end } },
		agents = {
			sh("calm", "true"), sh("hook", "true"), sh("verifier", "true"),
			sh("throws", function() error({}) end), sh("loops", function() while true do end end),
			sh("catches", function() while true do pcall(coroutine.wrap(function() while true do end end)) end end),
			sh("exits", function() os.exit(0) end), sh("recurses", function() local function f() return 1 + f() end f() end),
			sh("handles", function() local function f() while true do end end xpcall(f, f) end),
			sh("gc", function() setmetatable({}, { __gc = function() while true do end end }) collectgarbage() end),
			sh("slow", function(sandbox) while true do sandbox:run("sleep 0.1") end end),
		},
		hooks = { on_start = function(trial) while trial.agent == "hook" do end end },
	EOF
	is "calm:passed catches:error exits:error gc:error handles:error hook:error loops:error recurses:error slow:passed throws:error verifier:failed" \
		"$(by plugins agent .status)" &&
	has plugins.out "plugins.lua:6: the plugin computed for too long" &&
	is timeout "$(rows plugins.run ".[] | select(.agent == \"slow\") | .ended")"
'

test_expect_success 'so is a pattern that backtracks without end, or a program that hangs' '
	test_expect_code 1 try pattern -j 1 <<-"EOF" &&
		environment = { limits = { time = "1s" } }, tasks = { { id = "a" } },
		agents = { sh("pattern", function() ("a"):rep(5000):find(".-.-.-.-.-b") end),
			sh("hangs", function() os.execute("sleep 60") end),
			sh("later", function() assert(io.popen("echo hi"):read("a") == "hi\n") end) },
	EOF
	is "hangs:error later:ungraded pattern:error" "$(by pattern agent .status)" && has pattern.out "pattern took too long"
'

test_expect_success 'other trials go on while a pattern backtracks, in any function or coroutine' '
	test_expect_code 1 try turns -j 5 <<-"EOF" &&
		environment = { limits = { time = "3s" } }, tasks = { { id = "a", verify = "test -e done" } },
		agents = { sh("calm", function(sandbox) sandbox:run("sleep 0.2"); sandbox:run("touch done") end),
			sh("gsub", function() while true do pcall(string.gsub, ("a"):rep(5000), "a*a*a*a*a*b", "") end end),
			sh("gmatch", function() for _ in ("("):rep(1e6):gmatch("%b()") do end end),
			sh("match", function() coroutine.wrap(string.match)(("a"):rep(99), ("a?"):rep(99) .. "b") end) },
	EOF
	is "calm:passed gmatch:error gsub:error match:error" "$(by turns agent .status)" &&
	is 3 "$(grep -c "^trials.*pattern took too long" turns.out)"
'

test_expect_success 'a plugin can not use a trial that is over' '
	test_expect_code 1 try stale -j 1 <<-"EOF" &&
		tasks = { { id = "a" } }, trials = 2,
		agents = { sh("a", function(sandbox) KEPT = KEPT or sandbox; KEPT:run("true") end) },
	EOF
	is "1:ungraded 2:error" "$(by stale trial .status)" && has stale.out "that trial is over"
'

test_expect_success 'a failed read has a code, which a name that looks like a message does not change' '
	try codes <<-"EOF" &&
		tasks = { { id = "a" } },
		agents = { sh("a", function(sandbox)
			sandbox:run("mkdir \"No such file or directory\"; touch file")
			local function code(path) return tostring(select(3, sandbox:read(path))) end
			return code "absent" .. " " .. code "file/below" .. " " .. code "No such file or directory"
		end) },
	EOF
	is "ENOENT ENOTDIR EISDIR" "$(cat codes.run/trials/t1/answer)"
'

test_expect_success 'a full run folder stops the run, and resume finishes it' '
	mkdir small && mount -t tmpfs -o size=1m,uid=$ADA tmpfs small && test_when_finished "umount small" &&
	write full <<-"EOF" &&
		tasks = { { id = "a", verify = "test $(wc -c <f) = 300000" } }, trials = 6,
		agents = { sh("a", "head -c 300000 /dev/urandom >f") },
	EOF
	refused "No space left" tb run full.lua --out small/run && mount -o remount,size=10m small &&
	tb resume small/run && is "[6,[\"passed\"]]" "$(rows small/run "[length, (map(.status) | unique)]")"
'

finish
