#!/bin/bash
test_description='trialbox report and compare'
. "$(dirname "$0")/run-lib.sh"

# make_run DIR TREATMENT=OUTCOMES... has a letter for each trial (passed, failed, error, ungraded,
# suspect) and a comma between tasks. EACH is a jq filter for every row.
make_run() {
	local folder=$1
	shift
	rm -rf "$folder" && jq -nc '$ARGS.positional[] | split("=") as [$treatment, $tasks] |
		$tasks | split(",") | to_entries[] | .key as $task | .value | split("")[] |
		{task: "task-\($task)", $treatment, status: {p: "passed", f: "failed", e: "error", u: "ungraded", s: "passed"}[.]} +
		if . == "s" then {suspect: ["it changed the tests"]} else {} end |
		'"${EACH:-.}" --args "$@" | "$TESTS/answers/make-run" rows "$folder"
}

# summary JQ_FILTER [OPTION...]
summary() {
	tb report run --format json "${@:2}" | jq -rc "$1"
}

repeated() {
	yes "$2" | head -n "$1" | paste -sd ,
}

test_expect_success 'the finding comes first, and says which arm is better' '
	make_run run "plain=$(repeated 8 ff)" "docs=$(repeated 8 pp)" && tb report run >out &&
	sed -n 2p out | grep "^docs is better than plain\. .* +100.0 points on 8 shared tasks" &&
	is "plain is worse than docs." "$(summary .finding --baseline docs)" &&
	refused "is not one of \"plain\", \"docs\"" tb report run --baseline doc &&
	is "[[\"agent\",null,\"plain\",0],[\"agent\",null,\"docs\",1]]" \
		"$(summary ".arms | map([.agent, .model, .treatment, .pass_rate])")" &&
	has out "at rack 4" && has out "memory 1G" && has out "not reproducible: the base is" && lacks out 11111111 &&
	tb report run --pins >out && grep "^plan  *1111111111111111$" out && has out "rack 4" && grep "limits.memory  *1G" out && has out "no: the base is"
'

test_expect_success 'many repeats of few tasks do not make a verdict' '
	make_run run plain=ffffffffff,ffffffffff,ffffffffff docs=pppppppppp,pppppppppp,pppppppppp &&
	is "Too few tasks to tell docs from plain; about 10 would." "$(summary .finding)"
'

test_expect_success 'arms are called alike only when the interval is narrow' '
	make_run run "plain=$(repeated 10 p)" "docs=$(repeated 10 p)" && is unclear "$(summary ".comparisons[0].outcome")" &&
	make_run run "plain=$(repeated 90 p)" "docs=$(repeated 90 p)" &&
	is "docs is within 5 points of plain." "$(summary .finding)"
'

test_expect_success 'one task with repeats is an experiment' '
	make_run run plain=fffff docs=ppppp && is "docs is better than plain on this task." "$(summary .finding)" &&
	make_run run plain=fff docs=ppp &&
	is "Too few repeats to tell docs from plain; about 6 would." "$(summary .finding)"
'

test_expect_success 'an unclear verdict on a finished run says how to extend it' '
	make_run run plain=fff docs=ppp && tb report run >out && has out "trialbox extend DIR --trials 6" &&
	make_run run plain=f,f docs=p,p && for format in text markdown html; do
		tb report run --format $format >out && has out "in the experiment, then: trialbox extend DIR" || return
	done &&
	sed -i 1d run/journal.jsonl && tb report run >out && has out "Too few" && lacks out "trialbox extend" &&
	make_run run plain=fffff docs=ppppp && tb report run >out && lacks out "trialbox extend"
'

test_expect_success 'errors are no failures, and uneven ones are warned of' '
	make_run run plain=pp,pf,pp docs=pe,ee,pe &&
	is "[1,4,0,2,2]" "$(summary "[(.arms[1] | .pass_rate, .errors, .failed, .tasks), .comparisons[0].tasks]")" &&
	tb report run >out && has out "Errors fall unevenly" && has out "66.7% of the trials of docs" &&
	has out "not all graded on the same tasks" &&
	make_run run plain=pe,pp docs=pp,fe && tb report run >out && has out "2 trials ended in an error" &&
	lacks out unevenly
'

test_expect_success 'the rate with errors as failures stands beside the other, in each format' '
	make_run run "plain=p,p,$(repeated 18 e)" "broken=$(repeated 20 e)" &&
	is "[[1,0.1],[null,0]]" "$(summary ".arms | map([.pass_rate, .with_errors.pass_rate])")" &&
	for format in text markdown html json; do
		tb report run --format $format >out &&
		has out "plain has a pass rate of 100.0%, or 10.0% with errors counted as failures." || return
	done &&
	tb report run >out && grep "Pass rate .* Errors as failures$" out && grep "^plain .* 100.0% .* 10.0%$" out &&
	grep "^broken .* - .* 0.0%$" out && tb compare run run >out && grep "^plain in B .* 100.0% .* 10.0%$" out &&
	refused "plain has 10.0% with errors counted as failures; broken has no graded" tb report run --fail-under 11% &&
	tb report run --treatment plain --fail-under 10% &&
	make_run run plain=pf,f && tb report run >out && lacks out "as failures" && lacks out uspect &&
	make_run run plain=u,e && is null "$(summary ".arms[0].with_errors.pass_rate")"
'

test_expect_success 'a verdict says so when errors or suspects decide it' '
	make_run run "plain=$(repeated 8 pfff)" "docs=$(repeated 8 peee)" &&
	is "docs is better than plain. With errors counted as failures, that is not shown." "$(summary .finding)" &&
	summary .evidence | grep "by +75.0 points .* With errors counted as failures, it differs by 0.0 points" &&
	make_run run "plain=$(repeated 20 p)" "docs=p,$(repeated 19 e)" &&
	summary .finding | grep "^Too few .* With errors counted as failures, docs is worse than plain\.$" &&
	is "[\"unclear\",\"worse\",-0.95]" "$(summary ".comparisons[0] | [.outcome, (.with_errors | .outcome, .difference)]")" &&
	make_run run "plain=$(repeated 8 f)" "docs=$(repeated 8 s)" &&
	is "docs is better than plain. With suspect passes counted as failures, that is not shown." "$(summary .finding)" &&
	make_run run "plain=$(repeated 12 f)" "docs=e,s,$(repeated 10 p)" && is "docs is better than plain." "$(summary .finding)"
'

test_expect_success 'suspects are counted, the rate is given without them, and their reasons are shown' '
	EACH="if .suspect then .suspect += [\"<b>\u001b\"] else . end" make_run run plain=ps,ss,ff,pp &&
	is "[3,0.75,0.375]" "$(summary ".arms[0] | [.suspects, .pass_rate, .without_suspects.pass_rate]")" &&
	tb report run >out && has out "3 passes are suspect" && grep "^agent  *8  *6  *3  *2 .* 75.0% .* 37.5%$" out &&
	has out "75.0%, or 37.5% with suspect passes counted as failures" &&
	tb show run t2 >out && grep "^suspect  *it changed the tests$" out && grep -x " *<b>.x1b" out &&
	tb results run --format csv | grep "^t2,.*it changed the tests" && tb report run --format junit >junit &&
	is "3 trial t2 suspect: it changed the tests suspect: <b>\\x1b" \
		"$(xmllint --xpath "concat(count(//system-out), \" \", normalize-space(//system-out))" junit)"
'

test_expect_success 'failures with no verdict, and tasks that pass with no change, are named' '
	EACH="if .status == \"failed\" and .task != \"task-0\" then .no_verdict = true |
		.reason = if .task == \"task-1\" then \"rare\" else \"status 127\" end else . end" \
		make_run run plain=f,f,ff,p docs=f,p,p,p && tb report run >out &&
	has out "no verdict in 3 of 4 failures of plain. The commonest reason: status 127" && lacks out "of docs" &&
	is "[[3,\"status 127\"],[0,null]]" "$(summary ".arms | map([.no_verdict, .no_verdict_reason])")" &&
	is "{\"count\":0,\"tasks\":[]}" "$(summary .passes_unchanged)" &&
	EACH=".passes_unchanged = (.task != \"task-0\")" make_run run "plain=$(repeated 112 pp)" && tb report run >out &&
	grep "of 111 tasks passes with no change.*: task-1, .*, task-10 and 101 more\.$" out &&
	is "[111,100]" "$(summary ".passes_unchanged | [.count, (.tasks | length)]")"
'

test_expect_success 'each failed trial has one cause, which the report explains' '
	"$TESTS/answers/make-run" rows why <<-"EOF" && rm -rf run && mv why run &&
	{"ended": "timeout"}
	{"status": "failed", "ended": "timeout", "exit_code": 137, "ignored_changes": ["a"]}
	{"status": "failed", "ended": "budget", "stop_reason": "budget.trial.calls is 5"}
	{"status": "failed", "ended": "refusal"}
	{"status": "failed", "ended": "length"}
	{"status": "failed", "ended": "stopped", "stop_reason": "it loops"}
	{"status": "failed", "limits_hit": ["output", "pids"]}
	{"status": "failed", "no_verdict": true, "reason": "no reward"}
	{"status": "failed", "ignored_changes": ["tests/a.py"], "ignored_reasons": ["it is a test"], "exit_code": 1}
	{"status": "failed", "exit_code": 2}
	{"status": "failed", "treatment": "docs", "limits_hit": ["output"], "reason": "1 of 9 tests failed, first t1"}
	{"status": "failed", "treatment": "docs", "reason": "odd", "limits_hit": 7, "ignored_changes": "x", "ended": {}}
	{"status": "failed", "treatment": "docs", "reason": "12 of 9 tests failed, first t1"}
	{"status": "error", "treatment": "docs", "error": "HTTP 500"}
	EOF
	is "time budget refusal length stopped limit no_verdict held_back crashed" \
		"$(summary ".arms[0].failures.causes | map(select(.trials == 1).cause) | join(\" \")")" &&
	is "[[\"N of 9 tests failed, first t1\",2,[\"t11\",\"t13\"]],[\"odd\",1,[\"t12\"]],[\"HTTP 500\",1,[\"t14\"]]]" \
		"$(summary ".arms[1].failures | .reasons + .errors | map([.[]])")" &&
	summary ".arms[0].failures.reasons[].text" >out && has out "limit on processes" && has out "tests/a.py (it is a test)" &&
	tb report run >out && grep "^docs  *3\(  *0\)\{9\}  *3$" out && grep "^docs  *1  t14  *error: HTTP 500$" out &&
	for format in text markdown html; do
		tb report run --format $format >out && has out "Refusal: the model" && has out "N of 9 tests" || return
	done &&
	make_run run plain=pp && tb report run >out && lacks out "Why trials failed"
'

test_expect_success 'a verifier that gives only its exit status is quoted by its last line' '
	EACH=".reason = \"the verifier ended with status 1\"" make_run run plain=ffffff && mkdir -p run/trials/t{1..5} &&
	printf "x\n\033[31m==== 1 failed in 0.1s ====\033[0m\n\n-----\n" >run/trials/t1/verifier &&
	{ seq 5000 && printf "= 12 failed in 0.1s =\r\n"; } >run/trials/t2/verifier &&
	printf "no \033[2J\377" >run/trials/t3/verifier && ln -s ../t1/verifier run/trials/t4/verifier &&
	printf "%05000d" 0 >run/trials/t5/verifier &&
	is "[[\"\",3],[\": N failed in 0.1s\",2]]" \
		"$(summary ".arms[0].failures.reasons[:2] | map([(.text | ltrimstr(\"the verifier ended with status 1\")), .trials])")" &&
	tb report run >out && has out "status 1: no \\x1b[2J" && lacks out "$(printf "\033")"
'

test_expect_success 'a crash has the reason of the verifier too' '
	EACH=".exit_code = 2 | .reason = if .task == \"task-0\" then \"the verifier ended with status 1\" else \"wrong sum\" end" make_run run plain=f,f &&
	mkdir -p run/trials/t1 && echo "no such file" >run/trials/t1/verifier && tb report run >out &&
	has out "exited with status 2; wrong sum" && has out "status 2; the verifier ended with status 1: no such file"
'

test_expect_success 'terms are explained where they occur, long names are whole, and arms share a note' '
	long=$(printf "%080d" 0) && EACH="if .status == \"failed\" then .ended = \"refusal\" else . end" \
		make_run run "$long-a=pf,fs" "$long-b=pp,pf" && tb report run >out &&
	grep -x "arm 2 is $long-b" out && grep "^arm 2  *4  *3 " out && lacks out … &&
	has out "filter ended 3 of 8 trials of 2 arms." && has out "Suspect: passes" && lacks out "Errors: trials" &&
	is 1 "$(grep -c "^Points: " out)"
'

test_expect_success 'the table at the end of a run says all of that too' '
	write tiny <<-"EOF" && tb run tiny.lua --out tiny &&
	tasks = { { id = "a", verify = "true" } }, agents = { sh("one", "true") }, trials = 4,
	EOF
	jq -c "{t1: {suspect: [\"why\"]}, t2: {status: \"error\"}, t3: {status: \"failed\", no_verdict: true, reason: \"nil\"},
		t4: {passes_unchanged: true}}[.id] as \$more | . + \$more" tiny/journal.jsonl >rows && cat rows >tiny/journal.jsonl &&
	test_expect_code 1 tb resume tiny >out && grep "^one .* 66.7% .* 50.0%  *33.3%$" out && has out "1 pass is suspect" &&
	has out "The commonest reason: nil" && has out "shows nothing: a."
'

test_expect_success 'with nothing graded, there is no rate' '
	make_run run plain=uu docs=ee && is "[null,null,[]]" "$(summary ".arms[0] | [.pass_rate, .interval, .pass_at_k]")" &&
	is unknown "$(summary ".comparisons[0].outcome")" && : >run/journal.jsonl &&
	for format in text markdown html json; do
		tb report run --format $format >out && has out "No trial has finished yet" || return
	done && has out "finished 0 of 4 trials"
'

test_expect_success 'cost per success counts failures, and an unknown cost is not 0' '
	EACH=".tokens = {input: 90, output: 10} | .seconds = 2 |
		.cost = if .treatment == \"docs\" and .status == \"failed\" then null else 0.5 end" \
		make_run run plain=pf,fp,e docs=pf &&
	is "[2.5,0.5,1,200,4]" "$(summary ".arms[0] | [.cost[], .tokens.per_success, .seconds.per_success]")" &&
	is "[null,null,null]" "$(summary "[.arms[1].cost[]]")"
'

test_expect_success 'named scores, judges and later grades are shown' '
	EACH=".scores = {style: 0.25, size: 40} | .judged = [\"style\"] | .grade = 2 | .score = 0.5" \
		make_run run plain=pf,pe && tb report run >out &&
	grep "^style (model-judged) .* 0.250" out && grep "^size  .* 40.000" out && grep "^score .* 0.500" out &&
	has out "Graded again: 3 of 3 trials"
'

test_expect_success 'trials that lack a named score are counted beside its mean' '
	EACH="if .status == \"passed\" then .scores = {tests: 1} else . end" make_run run plain=pf,ff,pe && tb report run >out &&
	grep "^tests  *agent  *3  *1.000 " out && has out "Without it: graded" && is 2 "$(summary ".arms[0].scores.tests.trials")"
'

test_expect_success 'fractional scores are shown even if their mean is the pass rate' '
	EACH=".score = 0.5" make_run run plain=pf,pf docs=fp,pf && tb report run >out && grep "^score  *plain  *0.500" out &&
	make_run run plain=pf,pf docs=fp,pf && tb report run >out && lacks out "== Scores"
'

test_expect_success 'past the limit of named scores, the report says so' '
	EACH=".scores = ([range(60) as \$i | {(\"\(.task) \(\$i)\"): 1}] | add)" make_run run plain=p,p &&
	is 100 "$(summary ".arms[0].scores | length")" && summary .warnings | grep "first 100 named"
'

test_expect_success 'friction is grouped, counted once a trial, and ranked' '
	EACH="if .status == \"failed\" then .friction = [\"Tried \\(.task[5:])7 times\", \"tried  2 times\"] |
		.friction_steps = [4, 9] else .friction = [\"rare\"] end" make_run run plain=pf,ff docs=f &&
	is "[[4,[3,1],\"t2\",4],[1,[1,0],\"t1\",0]]" \
		"$(summary ".friction | map([.trials, .by_arm, .examples[0].id, .examples[0].step])")"
'

test_expect_success 'filters and clusters change what is counted' '
	EACH=".plan = {meta: {family: (.task < \"task-4\")}, tags: [.task]}" \
		make_run run "plain=$(repeated 8 f)" "docs=$(repeated 8 p)" other=p &&
	is "[2,4]" "$(summary "[.tasks, .trials]" --tag task-1 --tag task-2)" &&
	is 1 "$(summary ".arms | length" --treatment docs)" &&
	is 0.5 "$(summary ".comparisons[0].p_value" --cluster family)" &&
	refused "no task has a \"repo\"" tb report run --cluster repo
'

test_expect_success 'each format says when a filter is on' '
	for format in text markdown html json junit; do
		tb report run --format $format --tag task-1 --tag task-2 --treatment docs >out &&
		has out "only the trials with treatment docs, and tag task-1 or task-2." &&
		tb report run --format $format >out && lacks out "A filter is on" || return
	done &&
	tb compare run run --task task-1 >out && has out "A filter is on" &&
	is "{\"task\":[\"task-1\"]}" "$(summary .filters --task task-1)" && is null "$(summary .filters)"
'

test_expect_success '--fail-under holds every arm to the rate, and fails if it cannot know' '
	make_run run plain=pp,pf,u docs=pp,pp && tb report run --fail-under 0.75 && tb report run --fail-under 75% &&
	refused "under 76.0%: plain has 75.0%" tb report run --fail-under 76% && has /media/refusal "Pass rates" &&
	for bad in 80 nan "" -1 0.5x; do refused "not a rate" tb report run --fail-under "$bad" || return; done &&
	sed -i 1d run/journal.jsonl && refused "only 8 of 9" tb report run --fail-under 0 &&
	make_run run plain=e && refused "no graded trial" tb report run --fail-under 0
'

test_expect_success 'compare lists what differs, then pairs arms and tasks by name' '
	make_run a "plain=$(repeated 9 f)" "docs=$(repeated 9 p)" &&
	make_run b "docs=$(repeated 8 p)" "plain=$(repeated 8 p)" "new=$(repeated 8 f)" &&
	jq ".pins.kernel = \"6.12\" | .pins[\"repo:x\"] = \"abc\" | .limits.memory *= 2" b/run.json >plan && mv plan b/run.json &&
	tb compare a b >out && head -n 1 out | grep "What differs" && grep "^kernel  *6.1.0  *6.12$" out &&
	grep "^repo:x  *-  *abc$" out && grep "^limits.memory  *1G  *2G" out && lacks out location &&
	has out "plain in B is better than plain in A." && tb compare a b --format json >out &&
	is "[[\"docs in A\",8,0],[\"plain in A\",8,1],[\"plain in A\",8,0]]" \
		"$(jq -c ".comparisons | map([.baseline_label, .tasks, .difference])" out)" &&
	jq ".pins.plan = \"2\" * 64" b/run.json >plan && mv plan b/run.json && tb compare a b >out && grep ^plan out &&
	lacks out 22222222 && tb compare a b --pins >out && has out 22222222 &&
	tb compare a a --format markdown >out && has out "Nothing: their pins"
'

test_expect_success 'a filter of compare knows the tags and arms of both runs' '
	export EACH=".plan.tags = [\"easy\"]" && make_run a plain=p,p && make_run b plain=p,p,f,f && make_run c docs=p,f &&
	unset EACH && is "[1,0.5]" "$(tb compare a b --tag easy --format json | jq -c ".arms | map(.pass_rate)")" &&
	tb compare a c --treatment plain --treatment docs >out && has out "docs in B" &&
	refused "no tag \"hard\"" tb compare a b --tag hard
'

test_expect_success 'a filter that leaves out the named trial does not export the next in its place' '
	make_run run plain=p docs=p && refused "no trial that was chosen" tb export run t1 --treatment docs --format swebench
'

cat >hostile <<'TEXT'
1. <img src=x> | **b** [l](http://a.example) www.b.example c@d.example `e` ~~f~~ &amp; "\ ]]>
TEXT

test_expect_success 'text from a run stays text in Markdown and on a terminal' '
	EACH="$(jq -R . hostile) as \$text | .treatment = \$text + .treatment | .reason = \$text + \"\\uffff\\u0000\\u001b\" |
		.friction = [\"\\n# h\\u001b[2J\\u202e\" + \$text]" make_run run a=pf,ue b=ff,pp &&
	tb report run >out && lacks out "$(printf "\033")" && has out "# h\\x1b[2J\\u202e" &&
	tb report run --format markdown | cmark-gfm --unsafe -e table -e autolink -e strikethrough >page &&
	is "h2 p table tbody td th thead tr" "$(grep -o "<[a-z][a-z0-9]*" page | tr -d "<" | sort -u | xargs)" &&
	(echo "<r>" && cat page && echo "</r>") | sed "s/\xef\xbf\xbf//" | xmllint --xpath "string(//td)" - |
		sed "s/\xe2\x81\xa0//g" >cell &&
	is "$(cat hostile)a" "$(cat cell)"
'

test_expect_success 'JUnit has a case for each trial, and keeps errors apart' '
	tb report run --format junit >junit && value() { xmllint --xpath "$1" junit; } &&
	is "8 3 1 1" "$(value "concat(count(//testcase), \" \", count(//failure), \" \", count(//error), \" \", count(//skipped))")" &&
	is "8 3 1" "$(value "concat(/*/@tests, \" \", /*/@failures, \" \", /*/@errors)")" &&
	is "$(cat hostile)a" "$(value "string(//testsuite/@name)")" &&
	value "string(//failure/@message)" | grep -F "$(cat hostile)"
'

finish
