#!/bin/bash
test_description='runaway agents and plugins cost only their own trial'
. "$(dirname "$0")/run-lib.sh"

for scratch in disk memory; do
	test_expect_success "each runaway ends within its limit, is named and is still verified ($scratch scratch)" '
		try runaway -j 7 <<-EOF &&
			environment = { scratch = "$scratch", limits = { memory = "64M", pids = 32, disk = "16M", time = "3s", output = "1M" } },
			tasks = { { id = "a", verify = "test -e first" } },
			agents = {
				sh("calm", "touch first; sleep 0.5"), sh("disk", "touch first; cat /dev/zero >big"),
				sh("forks", { "bash", "-c", "touch first; f() { f | f & }; f 2>/dev/null; while :; do :; done" }),
				sh("hog", "touch first; tail /dev/zero"), sh("loop", "touch first; while :; do :; done"),
				sh("noise", "touch first; head -c 50M /dev/zero; echo the-end; yes >&2"),
				sh("steps", [[touch first; yes "{\"kind\":\"message\",\"text\":\"x\"}" >\$TRIALBOX_STEPS]]),
			},
		EOF
		is "calm:exit disk:disk forks:timeout hog:memory loop:timeout noise:timeout steps:timeout" "$(by runaway agent .ended)" &&
		is "calm: disk:changes,disk forks:pids,time hog:memory loop:time noise:output,time steps:steps,time" \
			"$(by runaway agent ".limits_hit | sort | join(\",\")")" &&
		has runaway.out "passed 7" && test "$(du -sm runaway.run | cut -f 1)" -lt 10 &&
		is the-end "$(tail -c 8 runaway.run/trials/t6/stdout)"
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
			sh("slow", function(sandbox) while true do sandbox:run("sleep 0.1") end end),
		},
		hooks = { on_start = function(trial) while trial.agent == "hook" do end end },
	EOF
	is "calm:passed catches:error exits:error hook:error loops:error recurses:error slow:passed throws:error verifier:error" \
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

test_expect_success 'a plugin can not use a trial that is over' '
	test_expect_code 1 try stale -j 1 <<-"EOF" &&
		tasks = { { id = "a" } }, trials = 2,
		agents = { sh("a", function(sandbox) KEPT = KEPT or sandbox; KEPT:run("true") end) },
	EOF
	is "1:ungraded 2:error" "$(by stale trial .status)" && has stale.out "that trial is over"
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
