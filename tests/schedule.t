#!/bin/bash
test_description='tasks are prepared side by side, and trials start as their tasks are ready'
. "$(dirname "$0")/provider/lib.sh"
. "$TESTS/run-lib.sh"

# A setup that ends with GATE waits until `open_gates` ends its sleep.
GATE='sleep 987 || true'
gated() {
	local pid
	for pid in $(site_processes | awk '{ print $2 }'); do
		[ "$(tr '\0' ' ' <"/proc/$pid/cmdline")" != 'sleep 987 ' ] || echo "$pid"
	done 2>/dev/null
}
at_gate() {
	is "$1" "$(gated | wc -l)"
}
open_gates() {
	gated | xargs kill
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
record_of() {
	jq -S '.pins, (.lock | del(.id))' "$1.run/run.json" && jq -S . "$1.run/tasks.jsonl"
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

test_expect_success 'a missing input of a late task is found before anything is built' '
	write late <<-END && refused "late.lua:4" tb run late.lua --out late.run && lacks /media/refusal "running the setup" && test ! -e late.run
		agents = { sh("a", "true") },
		tasks = { { id = "a", environment = { setup = "echo first" } },
		  { id = "b", environment = { setup = "echo second" }, verify = { run = "true", files = "gone" } } },
	END
'

test_expect_success 'a run that may spend money begins only when every task is sound' '
	write paid <<-END &&
		agents = { sh("a", { "./tool" }) }, environment = { secrets = { KEY = { file = "data" } } },
		tasks = { { id = "a", environment = { setup = "cp /bin/true tool" } }, { id = "b", environment = { setup = "echo none; $GATE" } } },
	END
	chown "$ADA" data && chmod 600 data && begin paid -j 2 && eventually 30 at_gate 1 && sleep 1 && open_gates && test_expect_code 1 wait $host &&
	has paid.out "on the task \"b\"" && test ! -e paid.run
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
