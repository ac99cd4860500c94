#!/bin/bash
test_description='a run can grow, keeps every attempt, and follows its latest grade'
. "$(dirname "$0")/pins/lib.sh"

TRIALS='map("\(.id) \(.task) \(.agent) \(.treatment) \(.trial)")'

# grown TASKS AGENTS [TREATMENTS] writes grown.lua, with those ids. An agent prints which trial it is.
# shellcheck disable=SC2086 # lists of words
grown() {
	write grown <<-END
		tasks = { $(printf '{ id = "%s", verify = function() return true end, meta = { n = 1 } }, ' $1) },
		agents = { $(printf 'sh("%s", "echo $TRIALBOX_TASK $TRIALBOX_TRIAL"), ' $2) }, treatments = { { id = "baseline" }, ${3:-} },
	END
}

# is_whole RUN TOTAL: each trial of the plan has one row and its own files.
is_whole() {
	is "$2 $2 $2" "$(rows "$1" 'map([.task, .agent, .treatment, .trial]) | unique | length') $(wc -l <"$1/journal.jsonl") $(jq .total "$1/run.json")" &&
		rows "$1" '.[] | "\(.id) \(.task) \(.trial)"' | while read -r id what; do is "$what" "$(cat "$1/trials/$id/stdout")" || return 1; done
}

test_expect_success 'tasks, arms and repeats are added, and earlier trials keep their ids' '
	grown "b c" x && tb run grown.lua --out run --trials 2 && rows run "$TRIALS" >before &&
	grown "a b c" "w x" && tb extend run >out && has out "8 trials are added" && is_whole run 12 &&
	is "$(cat before)" "$(rows run ".[:4] | $TRIALS")" && is "x w" "$(jq -r "[.arms[].agent] | join(\" \")" run/run.json)" &&
	rows run "$TRIALS" >before && grown "a b c d" "w x" "{ id = \"tool\", tools = { t = { text = \"\" } } }" &&
	tb extend run --trials 3 && is_whole run 48 && is "$(cat before)" "$(rows run ".[:12] | $TRIALS")" &&
	is "t1 t48" "$(rows run "\"\(.[0].id) \(.[-1].id)\"")" && tb show run t48 >out && has out "d 3" &&
	is "[[null,4],[1,8],[2,36]]" "$(rows run "group_by(.extension) | map([.[0].extension, length])")" && is true "$(label run)"
'

test_expect_success 'a treatment with tools can follow another' '
	grown "a b c d" "w x" "{ id = \"tool\", tools = { t = { text = \"\" } } }, { id = \"more\", tools = { u = { text = \"\" } } }" &&
	tb extend run && is_whole run 72 && tb report run --cluster n
'

test_expect_success 'its rerun and its pack give the same trials the same ids, and know their parent' '
	tb rerun run --out again && is "$(rows run "$TRIALS")" "$(rows again "$TRIALS")" &&
	is "$(jq -c "[.lock.id, \"$WORK/run\"]" run/run.json)" "$(jq -c "[.parent.id, .parent.path]" again/run.json)" &&
	tb pack run --out run.pack && tb rerun run.pack --out packed && is "$(rows run "$TRIALS")" "$(rows packed "$TRIALS")"
'

test_expect_success 'filters choose what is added, and nothing can be taken away' '
	grown "a b c" "x y" && tb run grown.lua --out part --task a --agent x && tb extend part --task b --agent x && is_whole part 2 &&
	tb extend part --limit 2 --trials 2 && is_whole part 8 && refused "the run has 2 already" tb extend part --trials 1 &&
	grown "b c" "x y" && refused "no longer has the task \"a\"" tb extend part &&
	grown "a b c" y && refused "no longer has an arm of the agent \"x\"" tb extend part && is_whole part 8
'

test_expect_success 'resume says that the file has changed, and keeps to its own copy' '
	grown "a b c" "x y" && tb resume part 2>said && lacks said "has changed" &&
	grown "a b c d" "x y" && tb resume part 2>said && has said "grown.lua has changed since" && has said "trialbox extend part" &&
	is_whole part 8
'

test_expect_success 'the manual' '
	grown a x && mkdir -p runs && chown $ADA runs && tb run grown.lua --out runs/pricing && grown "a b" x &&
	example docs/extend.md "--trials 10" | follow && is_whole runs/pricing 20
'

test_expect_success 'a change to a finished trial is refused by its key, and nothing is written' '
	echo one >data && echo yes >key && try changed <<-"END" && cp -a changed.run before.run &&
		tasks = { { id = "a", fixtures = "data", prompt = "p" }, { id = "b", verify = function() return tb.read "key" == "yes\n" end } },
		agents = { sh("x", "cat data || true"), sh("y", "true") },
	END
	echo two >data && refused "fixtures has changed in the task \"a\"" tb extend changed.run && has /media/refusal --redo &&
	echo one >data && echo no >key && refused "key, which trials have read, has changed" tb extend changed.run &&
	echo yes >key && sed -i "s/\"y\", \"true\"/\"y\", \"false\"/" changed.lua &&
	refused "agent.run has changed in the task \"a\" and 1 more" tb extend changed.run --trials 2 && diff -r before.run changed.run
'

test_expect_success '--redo runs just those again, and keeps both' '
	sed -i "s/\"y\", \"false\"/\"y\", \"true\"/" changed.lua && echo two >data &&
	tb extend changed.run --redo >out && has out "2 of 4 finished ones run again" &&
	is "two one" "$(printed changed) $(cat changed.run/attempts/t1/1/stdout)" && is "t1 t2" "$(ls changed.run/attempts | xargs)" &&
	is 6 "$(wc -l <changed.run/journal.jsonl)" && has changed.run/journal.jsonl "$(cat changed.run/attempts/t1/1/row.json)" &&
	tb rerun changed.run --out redone.run && is "two true" "$(printed redone) $(label changed.run)" &&
	echo no >key && tb extend changed.run --redo >out && has out "4 of 4" && is "[\"failed\"]" "$(rows changed.run "map(select(.task == \"b\").status) | unique")" &&
	tb extend changed.run && tb rerun changed.run --out no.run && is "$(by changed id .status)" "$(by no id .status)"
'

test_expect_success 'a redo that is cut short counts no old trial, and resume finishes it' '
	try cut <<-"END" &&
		tasks = { { id = "a" } }, trials = 3, agents = { sh("x", "echo old") },
	END
	sed -i "s/echo old/echo new; $WAIT/" cut.lua && { exec_as $ADA trialbox extend cut.run --redo -j 1 & } && host=$! &&
	eventually 30 is_waiting && eventually 10 test -e cut.run/trials/t1 -o -d cut.run/attempts/t3/1 && kill -KILL $host && ! wait $host &&
	is 0 "$(rows cut.run length)" && eventually 10 no_processes &&
	{ exec_as $ADA trialbox resume cut.run -j 3 & } && host=$! && eventually 30 is_waiting 3 && release && wait $host &&
	is "new new new old old old" "$(printed cut) $(cat cut.run/attempts/*/1/stdout | xargs)"
'

test_expect_success 'a change to trials that have not run is no reason to refuse' '
	grown "a b" x && tb run grown.lua --out half && sed -i /\"b\"/d half/journal.jsonl &&
	sed -i "s/id = \"b\",/& prompt = \"new\",/" grown.lua && tb extend half && is new "$(cat half/trials/t2/prompt)" &&
	is "b 1" "$(cat half/attempts/t2/1/stdout)" && test ! -e half/attempts/t2/1/row.json
'

test_expect_success 'an error that is tried again is kept, and is shown until another row counts' '
	test_expect_code 1 try flaky <<-"END" &&
		tasks = { { id = "a" } }, agents = { sh("x", function(box, trial)
		  trial:step("message", os.getenv "WORD" or "alpha") box:run(os.getenv "RUN" or "true") if not os.getenv "WORD" then trial:error "no word" end end) },
	END
	{ exec_as $ADA WORD=beta RUN="$WAIT" trialbox resume flaky.run --retry-errors & } && host=$! &&
	eventually 30 is_waiting && kill -INT $host && ! wait $host && tb show flaky.run t1 >out && has out alpha && lacks out beta &&
	as $ADA WORD=gamma trialbox resume flaky.run --retry-errors && tb show flaky.run t1 >out && has out gamma &&
	is "alpha beta error" "$(jq -r .text flaky.run/attempts/t1/*/steps.jsonl | grep -x "alpha\|beta" | sort | xargs) $(jq -r .status flaky.run/attempts/t1/*/row.json)"
'

for signal in INT KILL; do
	test_expect_success "a retry that SIG$signal cut short leaves a regrade the files of each row" '
		test_expect_code 1 try retried <<-"END" &&
			trials = 3, agents = { sh("x", "echo 42 | tee made") },
			tasks = { { id = "a", verify = function(box, trial) box:run(os.getenv "RUN" or trial:error "no power") end } },
		END
		{ exec_as $ADA RUN="$WAIT" trialbox resume retried.run --retry-errors -j 1 & } && host=$! &&
		eventually 30 is_waiting && kill -$signal $host && ! wait $host &&
		sed -i "s/box:run.*power.)/return box:read \"made\" == trial.answer/" retried.lua && tb regrade retried.run &&
		is "a:passed a:passed a:passed" "$(by retried task .status)" && tb show retried.run t3 --diff >out && has out made &&
		test ! -e retried.run/attempts
	'
done

test_expect_success 'a regrade that is cut short must be finished first' '
	try halfway <<-"END" &&
		trials = 2, tasks = { { id = "a", fixtures = { text = "", at = "f" }, verify = { controls = false, run = function(box) return true end } } },
		agents = { sh("x", "true") },
	END
	sed -i "s/return true/box:run \"$WAIT\" return false/" halfway.lua && { exec_as $ADA trialbox regrade halfway.run -j 1 & } && host=$! &&
	eventually 30 is_waiting && release && eventually 30 has halfway.run/journal.jsonl failed && kill -KILL $host && ! wait $host &&
	is "its regrade is not finished" "$(label halfway.run)" &&
	for command in resume extend pack "rerun --out no"; do refused "regrade was cut short" tb $command halfway.run || return 1; done &&
	sed -i "s/$WAIT/true/" halfway.lua && tb regrade halfway.run >out && has out "isolated · reproducible" &&
	tb extend halfway.run --trials 3 && is "a:failed a:failed a:failed true" "$(by halfway task .status) $(label halfway.run)"
'

test_expect_success 'a regrade may change the solution and meta, unless an agent had them' '
	while IFS="|" read -r agent key; do
		try had <<-END && sed -i s/one/two/g had.lua && tb regrade had.run || return 1
			tasks = { { id = "a", solution = "echo one", meta = { word = "one" }, verify = function(_, t) return t.meta.word ~= nil end } }, agents = { $agent },
		END
		if test -n "$key"; then refused "$key has changed" tb extend had.run; else tb extend had.run && is true "$(label had.run)"; fi || return 1
	done <<-"END"
	sh("x", function() return "" end)|
	tb.agents.solution()|solution.run
	sh("x", function(_, trial) return trial.meta.word end)|meta.word
	END
'

test_expect_success 'a built-in agent can be given another model' '
	write models <<-"END" && test_might_fail as $ADA KEY=made-up trialbox run models.lua --out models.run &&
		providers = { lab = { api = "anthropic", url = "http://127.0.0.1:9", key_env = "KEY", retries = 0 } },
		tasks = { { id = "a" } }, agents = { tb.agents.shell { provider = "lab", models = { "m" } } },
	END
	sed -i "s/\"m\"/&, \"n\"/" models.lua && test_might_fail as $ADA KEY=made-up trialbox extend models.run &&
	is "m n" "$(rows models.run "map(.model) | join(\" \")")"
'

test_expect_success 'run.json does not grow with the tasks meta, which tasks.jsonl has' '
	try large <<-"END" && test "$(wc -c <large.run/run.json)" -lt 20000 &&
		agents = { sh("x", "true") }, tasks = { { id = "a", prompt = ("p"):rep(1e6), meta = { text = ("m"):rep(1e6), kind = "k" } }, { id = "b", meta = { kind = "k" } } },
	END
	is "a 1000000" "$(jq -r "select(.meta.text) | \"\(.id) \(.meta.text | length)\"" large.run/tasks.jsonl)" && tb report large.run --cluster kind
'

test_expect_success 'a run whose tasks are not all pinned yet keeps those that are, and pins the rest' '
	echo one | tee first second && try staged <<-"END" &&
		agents = { sh("x", "cat f") }, tasks = { { id = "a", fixtures = { path = "first", at = "f" } }, { id = "b", fixtures = { path = "second", at = "f" } } },
	END
	edit_json staged.run/run.json ".pins |= with_entries(select(.key | test(\"^(plan|start|fixture:)\") | not))" &&
	sed -i 2d staged.run/tasks.jsonl && : >staged.run/journal.jsonl && echo two | tee first second &&
	tb resume staged.run && is "one two 2" "$(printed staged) $(wc -l <staged.run/tasks.jsonl)" && pin staged.run plan
'

test_expect_success 'after a regrade, rerun, pack and compare go by the latest verifiers' '
	echo wrong >expected && try graded <<-"END" && cp -a graded.run first-grade.run &&
		tasks = { { id = "a", prompt = "p", verify = { run = "cmp out /verify/expected", files = { "expected" } } } }, agents = { sh("x", "echo right >out") },
	END
	echo right >expected && tb regrade graded.run && rm expected && is "true a:passed" "$(label graded.run) $(by graded task .status)" &&
	tb rerun graded.run --out regraded.run && is "true a:passed" "$(label regraded.run) $(by regraded task .status)" &&
	tb compare graded.run regraded.run >out && has out "Nothing: their pins" && tb compare first-grade.run graded.run >out && has out verify-fixture &&
	tb pack graded.run && chmod 644 graded.pack &&
	as $BOB trialbox rerun graded.pack --out /media/home/$BOB/run && is passed "$(jq -r .status /media/home/$BOB/run/journal.jsonl)"
'

test_expect_success 'a regrade does not pass off a new prompt as the one that the agents had' '
	echo right >expected && sed -i "s/prompt = \"p\"/prompt = \"q\"/" graded.lua && tb regrade graded.run 2>said &&
	has said "prompt has changed" && test "$(label graded.run)" != true &&
	refused "prompt has changed" tb rerun graded.run --out no && refused "prompt has changed" tb extend graded.run
'

test_expect_success 'nor a verifier that could not run again as the one that graded' '
	try same <<-"END" && sed -i s/true/false/ same.lua && tb regrade same.run && is a:passed "$(by same task .status)" &&
		tasks = { { id = "a", verify = { run = "true", sandbox = "same" } } }, agents = { sh("x", "echo") },
	END
	refused "verify.run has changed" tb rerun same.run --out no
'

finish
