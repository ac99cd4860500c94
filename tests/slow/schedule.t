#!/bin/bash
test_description='tasks are prepared side by side, and trials start as their tasks are ready'
. "$(dirname "$0")/../provider/lib.sh"
. "$TESTS/run-lib.sh"

# A command that ends with GATE waits until `open_gates` ends its sleep. For SECOND_GATE, give 986 to these functions.
GATE='sleep 987 || true'
SECOND_GATE='sleep 986 || true'
# One that ends with FLAKY_GATE fails if `kill -9` ends that sleep.
FLAKY_GATE='sleep 987; test $? = 143'
gated() {
	local pid
	for pid in $(site_processes | awk '{ print $2 }'); do
		[ "$(tr '\0' ' ' <"/proc/$pid/cmdline")" != "sleep ${1:-987} " ] || echo "$pid"
	done 2>/dev/null
}
at_gate() {
	is "$1" "$(gated "${2-}" | wc -l)"
}
open_gates() {
	gated "${1-}" | xargs kill
}
has_rows() {
	is "$2" "$(wc -l <"$1.run/journal.jsonl")"
}
drafts() {
	find "$STORE/$ADA/drafts" -mindepth 1
}
# begin NAME [OPTION...] runs it in the background, and sets $host.
begin() {
	exec_as "$ADA" env --default-signal trialbox run "$1.lua" --out "$1.run" "${@:2}" >"$1.out" 2>&1 &
	host=$!
}
# The process that prepares tasks is a fork of the run's.
has_stopped_preparing() {
	is 0 "$(pgrep -c -x -P "$host" trialbox)"
}
record_of() {
	jq -S '.pins, (.lock | del(.id))' "$1.run/run.json" && jq -S . "$1.run/tasks.jsonl"
}
# A proof that runs first also pins the engine's own modules.
pins_of() {
	jq -S '.lock.layers, (.pins | with_entries(select(.key | startswith("plugin:") | not)))' "$1.run/run.json"
}

test_expect_success 'setups run side by side, a shared one once, and a ready task does not wait for them' '
	write side <<-END && begin side -j 3 &&
		trials = 2, verify = (function(count) return function() count = count + 1 return true end end)(0),
		agents = { sh("a", "cat x"), sh("b", "cat x") },
		tasks = { { id = "slow", environment = { setup = "echo 1 >x; $GATE" } },
		  { id = "same", environment = { setup = "echo 1 >x; $GATE" } },
		  { id = "other", environment = { setup = "echo 2 >x; $GATE" }, fixtures = { { at = "y", text = "y" } } },
		  { id = "quick", environment = { setup = "echo 3 >x" } } },
	END
	eventually 30 has_rows side 4 && eventually 30 at_gate 2 && is "quick null" "$(jq -r .id side.run/tasks.jsonl) $(jq .pins.plan side.run/run.json)" &&
	open_gates && wait $host && is 3 "$(grep -c "running the setup" side.out)" && is "1 1 1 1 2 2 3 3 1 1 1 1 2 2 3 3" "$(printed side)"
'

test_expect_success 'all tasks get one version of a file that is edited while they are prepared' '
	echo old >edited && write edit <<-END && begin edit -j 3 --verbose &&
		agents = { sh("a", "true") }, tasks = { { id = "ready" },
		  { id = "early", environment = { setup = "echo edit; $GATE" },
		    verify = { run = "grep new edited", environment = { fixtures = { "edited" } } } },
		  { id = "late", environment = { setup = "echo edit; $SECOND_GATE" },
		    verify = { run = "grep new copy", environment = { fixtures = { "edited" }, setup = "cp edited copy" } } } },
	END
	eventually 30 has_rows edit 1 && eventually 30 at_gate 1 && eventually 30 at_gate 1 986 &&
	kill -STOP $host && open_gates && eventually 30 grep -q "pinned fixture:edited at" edit.out &&
	echo new >edited && kill -CONT $host && eventually 30 has_rows edit 2 && open_gates 986 && wait $host &&
	is "early:passed late:passed ready:ungraded" "$(by edit task .status)" && tb rerun edit.run --out edit-again.run
'

test_expect_success 'its record is that of a run which had all tasks before it began' '
	tb run side.lua --out whole.run && is "$(record_of whole)" "$(record_of side)"
'

test_expect_success 'a run that is killed as it prepares goes on, and holds its finished tasks to their pins' '
	echo one >data && write killed <<-END && begin killed -j 2 &&
		agents = { sh("a", "cat x") },
		tasks = { { id = "slow", environment = { setup = "echo late >x; $GATE" } },
		  { id = "quick", fixtures = "data", environment = { setup = "echo early >x" } } },
	END
	eventually 30 has_rows killed 1 && eventually 30 at_gate 1 && kill -9 $host && eventually 30 at_gate 0 && echo two >data &&
	{ tb resume killed.run >out 2>&1 & } && eventually 30 at_gate 1 && open_gates && wait $! &&
	is "late early" "$(printed killed)" && lacks out "echo early" && has out "reproducible" && jq -e .pins.plan killed.run/run.json
'

test_expect_success 'until then it gives no pack, and a branch that moves meanwhile is no drift' '
	commit moving a=1 && git -C moving tag v1 && commit still a=0 && chown -R $ADA moving still && write moved <<-END && begin moved -j 3 &&
		agents = { sh("a", "cat a") },
		tasks = { { id = "a", repos = "still" }, { id = "b", repos = "still", environment = { setup = "true" } },
		  { id = "c", repos = "moving", environment = { setup = "$GATE" } } },
	END
	eventually 30 at_gate 1 && eventually 30 has_rows moved 2 && kill -9 $host && eventually 30 at_gate 0 &&
	refused "trialbox resume moved.run" tb pack moved.run -o moved.pack && test ! -e moved.pack &&
	refused "is not finished" tb regrade moved.run && is null "$(jq .pins.plan moved.run/run.json)" &&
	her_git -C moving commit -q --allow-empty -m later && her_git -C moving tag v2 &&
	{ tb resume moved.run >out 2>&1 & } && eventually 30 at_gate 1 && open_gates && wait $! && tb pack moved.run -o moved.pack
'

test_expect_success 'Ctrl-C keeps the finished pieces and leaves no drafts, before the first trial and after it' '
	write stopped <<-END &&
		agents = { sh("a", "true") },
		tasks = { { id = "a", fixtures = { { at = "a", text = "a" } }, environment = { setup = "echo a; $GATE" } },
		  { id = "b", environment = { setup = "echo b; $GATE" } } },
	END
	packs=$STORE/$ADA/mirrors/fetched/objects/pack && test_when_finished "rm -r ${packs%/*/*}" &&
	as "$ADA" sh -c "mkdir -p $packs && touch $packs/tmp_pack_half $packs/whole.pack" &&
	begin stopped -j 2 && eventually 30 at_gate 2 && kill -INT $host && test_expect_code 130 wait $host &&
	is whole.pack "$(ls "$packs")" && is "" "$(drafts)" && test ! -e stopped.run && eventually 30 at_gate 0 &&
	begin stopped -j 2 && eventually 30 at_gate 2 && kill "$(gated | head -1)" && eventually 30 has_rows stopped 1 &&
	kill -INT $host && test_expect_code 130 wait $host && is "" "$(drafts)" &&
	tb check stopped.lua >out && has out "setups to run: 1"
'

test_expect_success 'extend and resume start a ready task too, once the earlier tasks are known not to have drifted' '
	grow() { echo "agents = { sh(\"a\", \"cat x\") }, tasks = { $1
		{ id = \"old\", prompt = os.getenv \"PROMPT\", environment = { setup = \"echo old >x\" } } }" | write grown; } &&
	grow && tb run grown.lua --out grown.run && cp -a grown.run grown-whole.run &&
	grow "{ id = \"lost\", fixtures = \"gone\", environment = { setup = \"echo lost\" } }, { id = \"b\", environment = { setup = \"echo b\" } }," &&
	refused gone tb extend grown.run && is 1 "$(jq .total grown.run/run.json)" &&
	grow "{ id = \"last\", environment = { setup = \"echo last >x; $SECOND_GATE\" } }, { id = \"slow\", environment = { setup = \"echo slow >x; $GATE\" } },
		{ id = \"quick\", environment = { setup = \"echo quick >x\" } }," &&
	{ exec_as "$ADA" trialbox extend grown.run -j 3 & } && eventually 30 has_rows grown 2 && eventually 30 at_gate 1 && kill -9 $! &&
	eventually 30 no_processes && refused "prompt has changed in the task \"old\"" as "$ADA" PROMPT=x timeout 60 trialbox resume grown.run &&
	eventually 30 no_processes && { tb resume grown.run -j 3 & } && eventually 30 at_gate 1 && open_gates && eventually 30 has_rows grown 3 &&
	eventually 30 at_gate 1 986 && open_gates 986 && wait $! && is "old last slow quick" "$(printed grown)" &&
	tb extend grown-whole.run && is "$(pins_of grown-whole)" "$(pins_of grown)" && cmp grown{-whole,}.run/tasks.jsonl
'

test_expect_success 'a missing input of a late task is found before anything is built' '
	write late <<-END && refused "late.lua:4" tb run late.lua --out late.run && lacks /media/refusal "running the setup" && test ! -e late.run
		agents = { sh("a", "true") },
		tasks = { { id = "a", environment = { setup = "echo first" } },
		  { id = "b", environment = { setup = "echo second" }, verify = { run = "true", files = "gone" } } },
	END
'

test_expect_success 'a late task that lacks the program stops the run, but not the trial that is under way' '
	write paid <<-END && echo a-long-secret >data && chown "$ADA" data && chmod 600 data &&
		agents = { sh("a", { "./tool", "-c", "$SECOND_GATE" }) }, environment = { secrets = { KEY = { file = "data" } } }, trials = 2,
		tasks = { { id = "a", environment = { setup = "cp /bin/sh tool" } }, { id = "b", environment = { setup = "echo none; $GATE" } } },
	END
	begin paid -j 1 && eventually 30 at_gate 1 986 && eventually 30 at_gate 1 && open_gates &&
	eventually 30 has_stopped_preparing && open_gates 986 && test_expect_code 1 wait $host && has paid.out "on the task \"b\"" && has_rows paid 1 &&
	refused "on the task \"b\"" tb resume paid.run && refused "on the task \"b\"" tb resume paid.run && has_rows paid 1
'

# paying NAME TASKS writes an experiment whose agent calls a model, and which a task passes by making the file `done`.
paying() {
	script_provider '[{"text": "Hi."}]' &&
		model_experiment "$1.lua" "tasks = { $2 }, agents = { client('chat', 'whole') },
			verify = { run = function(sandbox) return sandbox:read('done') ~= nil end }"
}
begin_keyed() {
	tb_keyed run "$1.lua" --out "$1.run" "${@:2}" >"$1.out" 2>&1 &
	host=$!
}

test_expect_success 'with a model, a task is proved and tried while another is built, and no setup sees the key' '
	paying early "{ id = \"slow\", solution = \"touch done\", environment = { setup = \"echo slow; $GATE; ! env | grep KEY\" } },
		{ id = \"quick\", solution = \"touch done\", environment = { setup = \"! env | grep KEY\" } }" &&
	begin_keyed early -j 2 && eventually 30 has_rows early 1 && eventually 30 at_gate 1 && has early.out "proving 1 of 2" &&
	open_gates && wait $host && has_rows early 2 && is "t1 t2" "$(echo $(ls early.run/trials))" && is 2 "$(requests length)" &&
	tb_keyed run early.lua --out built.run >out && lacks out proving &&
	is "$(pins_of built)" "$(pins_of early)"
'

test_expect_success 'nothing is spent on a late task that proves faulty, and the run goes on once it is mended' '
	paying faulty "{ id = \"late\", solution = \"touch wrong\", environment = { setup = \"echo late; $GATE\" } },
		{ id = \"sound\", solution = \"touch done\" }" &&
	begin_keyed faulty -j 2 && eventually 30 has_rows faulty 1 && eventually 30 at_gate 1 && open_gates &&
	test_expect_code 1 wait $host && has faulty.out "task late: its solution failed" && has faulty.out "trialbox extend" &&
	refused "task late: its solution failed" tb_keyed resume faulty.run && tb pack faulty.run -o faulty.pack &&
	refused "task late: its solution failed" tb_keyed rerun faulty.pack --pass LAB_KEY --out packed.run &&
	is 1 "$(requests length)" && sed -i "s/touch wrong/touch done/" faulty.lua && tb_keyed extend faulty.run &&
	has_rows faulty 2 && is 2 "$(requests length)"
'

test_expect_success 'a task that --retry-errors builds is proved, unless the run was told not to' '
	paying retried "{ id = \"sound\" }, { id = \"late\", solution = \"true\", environment = { setup = \"$FLAKY_GATE\" } }" &&
	begin_keyed retried -j 2 && eventually 30 at_gate 1 && kill -9 "$(gated)" && test_expect_code 1 wait $host &&
	{ refused "task late: its solution failed" tb_keyed resume retried.run --retry-errors & } && eventually 30 at_gate 1 &&
	eventually 30 lacks retried.run/run.json failed:setup && open_gates && wait $! && is 1 "$(requests length)" &&
	refused "task late: its solution failed" tb_keyed resume retried.run --retry-errors && tb_keyed resume retried.run --retry-errors --no-solve &&
	is 2 "$(requests length)" &&
	tb_keyed run retried.lua --out unproved.run --no-solve && : >unproved.run/journal.jsonl && tb_keyed resume unproved.run
'

test_expect_success 'a task whose failed build is tried again is still held to its keys after Ctrl-C' '
	echo "agents = { sh(\"a\", \"true\") },
		tasks = { { id = \"ok\" }, { id = \"late\", prompt = os.getenv \"ASKED\", environment = { setup = \"true again; $FLAKY_GATE\" } } }" | write held &&
	begin held -j 2 && eventually 30 at_gate 1 && kill -9 "$(gated)" && test_expect_code 1 wait $host &&
	{ exec_as $ADA env --default-signal trialbox resume held.run --retry-errors & } && eventually 30 at_gate 1 &&
	eventually 30 lacks held.run/run.json failed:setup && kill -INT $! && test_expect_code 130 wait $! &&
	refused "prompt has changed in the task \"late\"" as $ADA ASKED=other timeout 30 trialbox resume held.run --retry-errors &&
	eventually 30 at_gate 0 && { tb resume held.run --retry-errors & } && eventually 30 at_gate 1 && open_gates && wait $! &&
	is "[0,true]" "$(jq -c -n --argjson errors "$(rows held.run "map(select(.status == \"error\")) | length")" "[\$errors, input.label.reproducible]" held.run/run.json)"
'

test_expect_success 'a regrade proves the new verifiers before it changes the run' '
	cp -a faulty.run before.run && sed -i "s/~= nil/== nil/" faulty.lua && refused "doing nothing passed" tb regrade faulty.run &&
	diff -r before.run faulty.run && tb regrade faulty.run --no-solve
'

test_expect_success 'what can be found without a build is found before anything is spent' '
	slow="{ id = \"slow\", environment = { setup = \"echo unbuilt; $GATE\" } }" &&
	paying ahead "$slow, { id = \"plain\", solution = \"true\" }" &&
	refused "task plain: its solution failed" tb_keyed run ahead.lua --out ahead.run -j 1 &&
	paying ahead "{ id = \"plain\" }, $slow, { id = \"last\", environment = { setup = \"echo last\", scratch = \"disk\", volumes = { { name = \"v\", at = \"/agent\" } } },
		verify = { run = \"true\", sandbox = \"same\" } }" &&
	refused "the volume at /agent" tb_keyed run ahead.lua --out ahead.run && lacks /media/refusal "running the setup" &&
	is 0 "$(requests length)" && test ! -e ahead.run
'

test_expect_success 'a run in which no trial can pass stops, also while its last task is still being built' '
	write hopeless <<-END && refused "no trial can pass" as "$ADA" timeout 60 trialbox run hopeless.lua --out hopeless.run
		verify = "no-such-checker", agents = { sh("a", "true") }, trials = 2,
		tasks = { { id = 1 }, { id = 2 }, { id = 3 }, { id = 4 }, { id = 5 }, { id = 6, environment = { setup = "echo 6; $GATE" } } },
	END
'

test_expect_success "a verifier that can't run twice waits for the build under way, and the next build waits for it" '
	write quiet <<-END && begin quiet -j 1 --verbose &&
		agents = { sh("a", "test -e x || $SECOND_GATE") },
		tasks = { { id = "a", verify = { run = "$SECOND_GATE", sandbox = "same", controls = false } },
		  { id = "b", environment = { setup = "echo b >x; $GATE" } }, { id = "c", environment = { setup = "echo c >x" } } },
	END
	eventually 30 at_gate 1 && eventually 30 at_gate 1 986 && open_gates 986 && eventually 30 has quiet.out "the verifier is queued" &&
	at_gate 0 986 && open_gates && eventually 30 at_gate 1 986 && eventually 30 grep -q "\"b\"" quiet.run/tasks.jsonl &&
	is 1 "$(grep -c "running the setup" quiet.out)" && open_gates 986 && wait $host && has_rows quiet 3
'

# Keeps the file `stat` as /proc/stat would be on an idle machine.
seem_idle() {
	exec perl -e 'for my $tick (1 .. 6000) {
		open my $file, "+<", "stat" or die; print $file "cpu 0\n", map "cpu$_ 0 0 0 $tick 0 0 0 0\n", 0 .. 1023;
		close $file; select undef, undef, undef, 0.02 }'
}

test_expect_success 'with idle CPUs there are more trials than CPUs, as far as the policy allows' '
	write many <<-END && : >stat && { seem_idle & } && test_when_finished "kill $!; umount /proc/stat; write_policy" &&
		environment = { scratch = "memory", limits = { memory = "32M" } }, trials = $(nproc) + 2,
		agents = { sh("a", "touch x; $GATE") }, tasks = { { id = "a", verify = { run = "test -e x", sandbox = "same" } } },
	END
	mount --bind stat /proc/stat && write_policy ".site.trials = $(nproc) + 1" && begin many &&
	eventually 30 at_gate $(($(nproc) + 1)) && lacks many.out waiting && open_gates && eventually 30 grep -q passed many.out &&
	eventually 30 at_gate 1 && open_gates && wait $host && has many.out "failed 0   errors 0"
'

# The first trial ends after one call. All others wait after theirs, and might go on to cost far more.
test_expect_success "a cheap trial that ends first does not let more of them spend the run's budget" '
	script_provider "[{\"text\": \"Hi.\"}]" && : >stat && { seem_idle & } && test_when_finished "kill $!; umount /proc/stat" &&
	model_experiment dear.lua "trials = $(nproc) + 2, budget = { run = { calls = 100000 } }, tasks = { { id = 1, prompt = \"Hi.\" } },
		environment = { scratch = \"memory\", limits = { memory = \"64M\" } }, agents = { client(\"chat\", \"whole\",
		{ run = [[python3 -S /agent/client.py chat whole; test \$TRIALBOX_TRIAL != 1 || exec sleep 1; $GATE]] }) }" &&
	mount --bind stat /proc/stat && { tb_keyed run dear.lua --out dear.run >dear.out 2>&1 & } && host=$! &&
	eventually 30 has_rows dear 1 && eventually 30 at_gate $(nproc) && sleep 2 && is $(($(nproc) + 1)) "$(requests length)" &&
	open_gates && eventually 30 has_rows dear $(($(nproc) + 1)) && eventually 30 at_gate 1 && open_gates && wait $host
'

finish
