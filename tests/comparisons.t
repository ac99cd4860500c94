#!/bin/bash
test_description='which arms a report compares, and what it concludes'
. "$(dirname "$0")/run-lib.sh"

# make_run TASKS AGENT/MODEL/TREATMENT=PASSES... has one trial for each task. An arm passes the first
# PASSES tasks, or with "error" is never graded. EACH is a jq filter for every row, which has `number`.
make_run() {
	rm -rf run && jq -nc '$ARGS.positional[] | split("=") as [$arm, $passes] |
		($arm | split("/")) as [$agent, $model, $treatment] | range($tasks) |
		{number: ., task: "task-\(.)", $agent, model: (if $model == "" then null else $model end), $treatment,
			status: (if $passes == "error" then $passes elif . < ($passes | tonumber) then "passed" else "failed" end)} |
		'"${EACH:-.}" --argjson tasks "$1" --args "${@:2}" | "$TESTS/answers/make-run" rows run
}

# summary JQ_FILTER [OPTION...] also fails if any interval, p-value and outcome disagree.
summary() {
	tb report run --format json "${@:2}" >summary.json && jq -e '[.. | objects | select(.p_holm and .interval) |
		(.p_holm < 0.05) as $shown | $shown == (.interval[0] > 0 or .interval[1] < 0) and
		(.outcome == null or $shown == (.outcome | IN("better", "worse")))] | all' summary.json >/dev/null &&
		jq -rc "$1" summary.json
}

pairs() {
	summary '.comparisons | map("\(.factor): \(.label) - \(.baseline_label)") | join("; ")' "$@"
}

# extended JSON gives the run that list of extensions.
extended() {
	jq --argjson list "$1" '.extensions = $list' run/run.json >plan && mv plan run/run.json
}

test_expect_success 'a treatment that harms both agents is the finding, although the agents differ more' '
	make_run 40 small//plain=10 small//docs=6 large//plain=38 large//docs=28 &&
	is "docs is worse than plain, on average over 2 agents." "$(summary .finding)" &&
	is "[[\"treatment\",-175,[0,1]],[\"agent\",625,[2,3]]]" \
		"$(summary ".effects | map([.factor, (.difference * 1000 | round), .comparisons])")" &&
	is "treatment: small / docs - small / plain; treatment: large / docs - large / plain; agent: large / plain - small / plain; agent: large / docs - small / docs" "$(pairs)" &&
	is "plain is better than docs, on average over 2 agents." "$(summary .finding --baseline "large / docs")" &&
	is "[\"docs is worse than plain.\",[]]" "$(summary "[.finding, .effects]" --agent large)" &&
	for format in text markdown html; do
		tb report run --format $format >out && has out "docs is worse than plain, on" &&
		has out "large is better than small, on average over 2 treatments." &&
		has out "large / plain has the highest pass rate, 95.0%. It beats the runner-up, large / docs." || return
	done
'

test_expect_success 'an effect that differs between agents is said to, once' '
	make_run 40 a//plain=10 a//docs=30 b//plain=30 b//docs=10 && tb report run >out &&
	sed -n 3p out | grep "^The effect of docs depends on the agent: for b it is -50.0 points, which differs by -100.0 from the +50.0 for a" &&
	is 1 "$(summary "[.findings[] | select(test(\"depends\"))] | length")" &&
	make_run 40 a//plain=10 a//docs=10 b//plain=10 b//docs=35 c//plain=20 c//docs=20 &&
	is "[true,1]" "$(summary ".effects[0].interaction | [.differs, .comparison]")" &&
	make_run 40 a//plain=10 a//docs=20 b//plain=20 b//docs=30 &&
	is "[false,null]" "$(summary ".effects[0].interaction | [.differs, .verdict]")"
'

test_expect_success 'an average does not hide effects in opposite directions' '
	make_run 40 a//plain=10 a//docs=30 b//plain=30 b//docs=10 &&
	is "docs is better than plain for a, but worse than plain for b. No difference is shown, on average over 2 agents." \
		"$(summary .finding)" &&
	make_run 40 {a,b}//plain=0 {a,b}//docs=40 c//plain=30 c//docs=10 &&
	summary .finding | grep "for a, b, but worse than plain for c. docs is better than plain, on average over 3 agents.$"
'

test_expect_success 'an effect pools only what is paired, so a missing arm or task does not tilt it' '
	make_run 40 a//plain=10 a//docs=10 b//plain=error b//docs=40 &&
	is "[0,null,\"unknown\"]" "$(summary "[(.effects[0] | .difference, .interaction), .comparisons[1].outcome]")" &&
	summary .finding | grep "docs from plain for a;" &&
	EACH="select(.agent == \"a\" or .treatment == \"docs\" or .number < 5)" \
		make_run 40 a//plain=10 a//docs=10 b//plain=40 b//docs=40 &&
	is "[0,40]" "$(summary ".effects[0] | [.difference, .tasks]")"
'

test_expect_success 'every arm is compared, also where agents have no model in common' '
	make_run 9 a/m/t=1 a/n/t=2 b/n/t=3 c/o/t=4 c/p/t=5 &&
	is "model: a / n - a / m; model: c / p - c / o; agent: b / n - a / n; agent and model: c / o - a / m" "$(pairs)" &&
	make_run 9 a/m/plain=0 a/m/docs=0 b/n/plain=9 b/n/docs=9 &&
	is "b / n is better than a / m, on average over 2 treatments." "$(summary ".effects[1].verdict")" &&
	make_run 9 a//plain=0 b//docs=9 && is "arm: b / docs - a / plain" "$(pairs)"
'

test_expect_success 'a correction widens the interval as it raises p, and stays within a factor' '
	make_run 30 a//plain=10 a//docs=16 && is "[\"better\",0.95]" "$(summary ".comparisons[0] | [.outcome, .confidence]")" &&
	make_run 30 a//plain=10 a//docs=16 a//hint=10 &&
	is "[\"unclear\",0.975]" "$(summary ".comparisons[0] | [.outcome, .confidence]")" &&
	make_run 30 {a,b,c,d}//plain=10 {a,b,c,d}//docs=16 && is better "$(summary ".effects[0].outcome")"
'

test_expect_success 'the best arm pays for having been picked, but no planned verdict is taken back' '
	make_run 30 a//t=0 b//t=20 c//t=26 d//t=3 &&
	is "[\"c\",\"b\",\"unclear\",[1],3]" \
		"$(summary ".best | [.label, .baseline_label, .outcome, .contenders, (.p_holm / .p_value | round)]")" &&
	is "[\"better\",[]]" "$(summary ".best | [.outcome, .contenders]" --baseline b)" &&
	make_run 30 a//t=5 b//t=9 c//t=9 && summary .best.verdict | grep "^b shares the highest pass rate" &&
	make_run 30 a//t=5 b//t=error && is null "$(summary .best)"
'

test_expect_success 'the sentence on the best arm claims no more than was shown' '
	make_run 30 a//t=20 b//t=26 c//t=0 d//t=3 e//t=1 && summary ".findings[-1]" --baseline b >out &&
	has out "It beats the runner-up, a." && has out "allow for 4 comparisons" && lacks out picking &&
	make_run 30 a//plain=19 a//docs=26 b//plain=19 b//docs=0 {c,d}//{plain,docs}=0 &&
	is "[\"b / plain\",\"unclear\"]" "$(summary ".best | [.baseline_label, .outcome]")" &&
	EACH="if .number >= 20 and .agent == \"a\" then .status = \"error\" elif .agent == \"b\" then
		.status = if .number % 2 == 0 then \"passed\" else \"failed\" end else . end" make_run 40 a//t=11 b//t=0 c//t=19 &&
	summary ".findings[-1]" >out && has out "It does worse than c on the tasks" && has out "The best could also be c."
'

test_expect_success 'compare leads with the arms that both runs have' '
	make_run 20 a//plain=5 && rm -rf before && mv run before && make_run 20 a//plain=5 a//docs=20 &&
	tb compare before run --format json | jq -r ".finding, .findings[0]" >out &&
	head -n 1 out | grep "plain in B from .*plain in A" && tail -n 1 out | grep "docs in B is better"
'

test_expect_success 'a few tasks that differ make no verdict, and tasks that all agree no empty interval' '
	make_run 200 a//plain=50 a//docs=55 && is unclear "$(summary ".comparisons[0].outcome")" &&
	make_run 20 a//plain=5 a//docs=5 && is true "$(summary ".comparisons[0].interval | .[0] < -0.15 and .[1] > 0.15")" &&
	EACH="range(5) as \$i | .status = if \$i < 2 or \$i == 2 and .treatment == \"docs\" then \"passed\" else \"failed\" end" \
		make_run 20 a//plain=0 a//docs=0 &&
	is true "$(summary ".comparisons[0] | .outcome == \"better\" and .interval[0] < 0.18 and .interval[1] > 0.22")"
'

test_expect_success 'on one task, effects pool the trials of each pair of arms' '
	EACH=".task = \"only\"" make_run 5 a//plain=0 a//docs=3 b//plain=2 b//docs=5 &&
	is "docs is better than plain on this task, on average over 2 agents." "$(summary .finding)" &&
	EACH=".task = \"only\"" make_run 1 a//plain=0 a//docs=1 b//plain=0 b//docs=1 &&
	is unclear "$(summary ".effects[0].outcome")"
'

test_expect_success 'scores are pooled too, and can differ where pass rates do not' '
	EACH=".score = 0.3 + .number / 100 + if .treatment == \"docs\" then 0.2 else 0 end | .scores = {size: (.score * 50)}" \
		make_run 20 {a,b}//{plain,docs}=0 &&
	summary ".findings[-1]" | grep "^The score of docs is higher than that of plain, on average over 2 agents: +0.200" &&
	tb report run >out && grep "^size  *docs  *plain  *+10.000 .* <0.001$" out
'

test_expect_success 'a score that differs by a factor that does not lead is told, and a named score is not taken for it' '
	EACH=".score = 0.3 + .number / 100 + if .agent == \"b\" then 0.2 else 0 end | .scores = {score: 5}" make_run 20 {a,b}//{plain,docs}=0 &&
	summary ".findings[]" | grep "^The score" >out && is 2 "$(wc -l <out)" && has out "docs is not shown to differ" &&
	has out "The score of b is higher than that of a, on average over 2 treatments: +0.200" &&
	tb report run >out && is "6 6" "$(grep -c "^score " out) $(grep -c "^scores.score " out)"
'

test_expect_success 'scores of any size, and arms with a single value, give figures or nulls' '
	for task in .task "\"only\""; do
		for tasks in 1 2 30; do
			EACH=".task = $task | (.treatment == \"docs\") as \$docs | .scores = {huge: (if \$docs then 1e308 else -1e308 end),
				tiny: (if \$docs then 1e-300 else 0 end), flat: 7, step: (if \$docs then 9 else 7 end)} +
				if \$docs then {alone: 1} else {} end" make_run $tasks {a,b}//{plain,docs}=1 && tb report run >out &&
			is "[1,null,$((tasks == 30))]" \
				"$(summary ".effects[0].scores | [.flat.p_holm, .alone.p_holm, if .step.p_holm < 0.05 then 1 else 0 end]")" || return
		done
	done
'

test_expect_success 'an extended run says so, and the comparisons that gained trials pay for the look' '
	EACH=".extension = if .number < 15 then 0 else 1 end" make_run 30 a//plain=10 a//docs=17 &&
	extended "[{\"finished\": 30, \"added\": 30, \"redo\": []}]" && summary .warnings | grep "was extended once" &&
	is "[\"unclear\",2,0.995,10]" "$(summary ".comparisons[0] | [.outcome, .looks, .confidence, .p_holm / .p_value]")" &&
	summary .evidence | grep "both allow for 2 looks" &&
	EACH=".extension = if .agent == \"b\" then 1 else 0 end" make_run 30 {a,b}//plain=10 {a,b}//docs=17 &&
	is "[[1,1,1,1],[2,1]]" "$(summary "[.comparisons, .effects] | map(map(.looks))")" &&
	EACH=".extension = 1" make_run 30 a//plain=10 a//docs=17 && extended "[{\"finished\": 0, \"redo\": []}]" &&
	is "[1,[]]" "$(summary "[.comparisons[0].looks, .warnings]")" &&
	extended "[{\"finished\": 60, \"redo\": [0, 60]}]" && is 2 "$(summary ".comparisons[0].looks")"
'

test_expect_success 'trialbox extend leaves what a report needs to count the looks' '
	write grow <<-"EOF" && tb run grow.lua --out grown &&
	tasks = { { id = "a" }, { id = "b" } }, verify = "test -e ok", agents = { sh("idle", "true"), sh("busy", "touch ok") },
	EOF
	tb extend grown --trials 2 && tb extend grown --trials 3 >out && has out "extended 2 times" &&
	has out "both allow for 3 looks"
'

test_expect_success 'with dozens of arms, the finding stays a few lines' '
	make_run 12 a{1..20}//plain=2 a{1..20}//docs=9 && is 5 "$(summary ".findings | length")" &&
	summary ".findings[3]" | grep "^16 more comparisons of agents: 16 unclear" && tb report run >out &&
	test "$(grep -c "Too few" out)" -le 3
'

finish
