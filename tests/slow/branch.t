#!/bin/bash
test_description='trialbox branch: replaying a trial up to a step, and going on live'
. "$(dirname "$0")/../provider/lib.sh"
. "$TESTS/page/lib.sh"

# turns COMMAND... prints a script in which the model runs each command in turn, and then ends.
turns() {
	jq -nc '$ARGS.positional | map({tool: {name: (env.TOOL // "sh"), input: {command: .}}}) + [{text: "Done."}]' \
		--args "$@"
}

# original NAME LUA COMMAND... makes a run of that name.
original() {
	script_provider "$(turns "${@:3}")" && model_experiment "$1.lua" "$2" && tb_keyed run "$1.lua" --out "$1" >log
}

CHAT='agents = { client("chat", "stream") }'
PRICED='prices = { m = { input = 1000, output = 0 }, big = { input = 10000, output = 0 } }'

# The index of each message that holds the text, in each request.
places() {
	requests "map(.body | .messages // .input // .contents | map(tostring | contains(\"$1\")) | indices(true)) | unique"
}

test_expect_success 'a branch replays up to the step for free, with the files and processes that there were' '
	original first "$CHAT, $PRICED, trials = 2" "echo \$TRIALBOX_TRIAL >a; sleep 99 >/dev/null 2>&1 & echo \$! >/tmp/pid" \
		"cat a" "echo lost" &&
	script_provider "$(turns false false "kill -0 \$(cat /tmp/pid) && grep 2 a && touch done")" &&
	tb_keyed branch first t2 --at 5 --trials 2 --out second >out && has out "about 4 calls and \$0.40" &&
	is "[2,2,3,3]" "$(requests "map(.turn) | sort")" && has out "spent in all: 4 calls" &&
	is "[[\"passed\",5,7,2,200,0.2]]" \
		"$(rows second "map([.status, .branched_at, .steps, .calls, .tokens.input, .cost]) | unique")" &&
	is "[true,true,null,null]" "$(jq -sc "map(.replayed)" second/trials/t1/calls.jsonl)"
'

test_expect_success 'its report names the origin' '
	tb report second >out && has out "not fresh trials, but branches of trial t2 (failed) of $PWD/first" &&
	tb report second --format json >json && is "[5,2,2]" "$(jq -c ".branch.curve[0] | [.step, .trials, .passed]" json)" &&
	tb compare first second >out && has out "not fresh trials" && tb report second --format html >page &&
	has page "echo lost" && tb show second t1
'

test_expect_success 'mistakes are refused with their cause' '
	refused "neither all nor a step of t1, which has 7" tb_keyed branch first t1 --at 8 --out no &&
	refused "--at STEP" tb_keyed branch first t1 --out no &&
	refused "no name of a model" tb_keyed branch first t1 --at 1 --model "../x" --out no &&
	refused "needs the price" tb_keyed branch first t1 --at 1 --model other --budget cost=1 --out no &&
	refused "LAB_KEY" tb branch first t1 --at 1 --out no &&
	original makers "agents = { client(\"anthropic\", \"whole\", { models = { \"claude-x\" } }) }" true &&
	refused "keeps its provider and API" tb_keyed branch makers t1 --at 1 --model gpt-6 --out no && test ! -e no
'

test_expect_success 'in each dialect, another model gets the live calls, and a message stays at its place' '
	original all "$PRICED, agents = { client(\"anthropic\", \"stream\"), client(\"responses\", \"stream\"),
		client(\"gemini\", \"whole\"), client(\"chat\", \"whole\") }" "echo one" "echo two" &&
	script_provider "$(turns false "echo live" "touch done")" &&
	for id in t1 t2 t3 t4; do
		tb_keyed branch all $id --at 4 --model big --say "Try harder." --out all-$id >log &&
		is "[\"passed\",\"big\",3,3]" "$(rows all-$id ".[0] | [.status, .model, .branched_at, .cost]")" &&
		is "prompt Try harder." "$(jq -rs ".[2] | .kind + \" \" + .text" all-$id/trials/t1/steps.jsonl)" &&
		jq -se ".[1].request | tostring | contains(\"Try harder.\")" all-$id/trials/t1/calls.jsonl || return 1
	done &&
	is "[[3]]" "$(places "Try harder.")" && is "[\"/v1beta/models/big:generateContent\",\"big\"]" \
		"$(requests "map(.body.model // .path) | unique")"
'

test_expect_success 'a branch of that keeps both, also when the original is gone' '
	tb rm all && script_provider "$(turns false false "touch done")" &&
	tb_keyed branch all-t3 t1 --at 6 --say "Hurry." --out twice >log && is passed "$(rows twice ".[0].status")" &&
	is "[[3]] [[6]]" "$(places "Try harder.") $(places Hurry.)" && is true "$(requests "all(.path | contains(\"big\"))")" &&
	tb rerun twice --replay --out replayed >out && has out "0 trials diverged" &&
	is "$(rows twice ".[0] | [.status, .steps]")" "$(rows replayed ".[0] | [.status, .steps]")"
'

test_expect_success 'resume, extend, regrade, rerun and pack keep it a branch' '
	: >twice/journal.jsonl && script_provider "$(turns false false "touch done")" && tb_keyed resume twice >log &&
	tb_keyed extend twice --trials 2 >log && tb regrade twice >log && tb_keyed rerun twice --out again >log &&
	tb pack twice --out twice.pack && tb_keyed rerun twice.pack --pass LAB_KEY --yes --out unpacked >log &&
	is "[2,3]" "$(requests "map(.turn) | unique")" && is "[[6]]" "$(places Hurry.)" &&
	for run in twice again unpacked; do
		is "[[\"passed\",6],[\"passed\",6]]" "$(rows $run "map([.status, .branched_at])")" || return 1
	done &&
	refused "takes no --task" tb_keyed extend twice --task make
'

test_expect_success 'reasoning that the other model refuses is left out; any other refusal is no failure' '
	script_provider "$(TOOL=shell turns true true | jq -c "map(.reasoning = \"Hm.\")")" &&
	model_experiment x.lua "agents = { tb.agents.shell { provider = \"anthropic\", models = \"m\", effort = \"low\" } }" &&
	tb_keyed run x.lua --out signed >log &&
	script_provider "{\"signature\": [{\"fault\": 400}], \"\": $(TOOL=shell turns true "touch done")}" &&
	tb_keyed branch signed t1 --at 4 --model big --out unsigned >log && is passed "$(rows unsigned ".[0].status")" &&
	is "[true,false,false]" "$(requests "map(.text | contains(\"signature\"))")" &&
	script_provider "[{\"fault\": 400}]" && test_expect_code 1 tb_keyed branch signed t1 --at 4 --say x --out refused >log &&
	is "[\"error\",null]" "$(rows refused ".[0] | [.status, .diverged]")"
'

test_expect_success 'a branch gets past a request that the provider always failed on' '
	script_provider "{\"<crash>\": [{\"fault\": 500}], \"\": $(turns "sh /agent/crash.sh" true)}" && cat >crash.sh <<-\END &&
		curl -s "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"user\": \"<crash>\"}"
	END
	model_experiment x.lua "agents = { client(\"chat\", \"stream\", { files = { \"client.py\", \"crash.sh\" } }) }" &&
	tb_keyed run x.lua --out crashed >log && tb_keyed branch crashed t1 --at 3 --trials 1 --out past >log &&
	is "[\"failed\",null,null]" "$(rows past ".[0] | [.status, .diverged, .lost_attempts]")"
'

# diverges NAME STEP TEXT: a branch there is not counted, calls nobody, and says why.
diverges() {
	script_provider "[]" && test_expect_code 1 tb_keyed branch "$1" t1 --at "$2" --out "$1-$2" >out &&
		has out "1 replay diverged before the step, and is not counted" && has out "$3" && is 0 "$(requests length)"
}

test_expect_success 'times and random ids do not count, nor does anything after the step; a result or a file does' '
	original noisy "$CHAT" "date; date +%s%N | tee log; echo took 0.\$(date +%N)s; ls -l --full-time log; seq 9 | shuf;
			echo request \$(cat /proc/sys/kernel/random/uuid); echo 1 >a; gzip -k a" \
		"od -N8 /dev/urandom >secret; mv log moved; sleep 0.1" "od -N8 /dev/urandom" true &&
	tb_keyed branch noisy t1 --at 3 --out calm >log && is "[\"failed\",null]" "$(rows calm ".[0] | [.status, .diverged]")" &&
	diverges noisy 5 "t1 diverged at step 4: the file secret has \"0000000 " &&
	diverges noisy 7 "t1 diverged at step 6: call 4 tells the model something else" &&
	script_provider "$(turns true)" &&
	test_expect_code 1 tb_keyed branch noisy t1 --at all --points 2 --trials 1 --out partly >out &&
	has out "where it is known. No branch counts from step 9."
'

test_expect_success 'a word that only looks random is found by a control, and an id counts once the model uses it' '
	original digest "$CHAT" "echo sum of data: \$(echo 1 | md5sum)" "echo 0123456789abcdef0123456789abcdef" true &&
	sed -i "s/b026324c6904b2a9cb4b88d6d61c81d1/0123456789abcdef0123456789abcdef/" digest/trials/t1/calls.jsonl &&
	diverges digest 3 "every replay has \"b026324c" && diverges digest 5 "the reply to call 2 uses \"0123456789"
'

test_expect_success 'a duration that is a setting is found by controls, and one that was measured does not count' '
	original setting "$CHAT" "echo timeout = \$((30 * 2))s" true &&
	sed -i "s/timeout = 60s/timeout = 30s/" setting/trials/t1/calls.jsonl &&
	diverges setting 3 "every replay has \"60s\" in place of \"30s\"" &&
	original measured "$CHAT" "echo built in \$((1 + 1))s, ok \$((2 + 2))ms; echo due 2027-02-0\$((0 + 1)); echo test 1\$(date +%N)ms" true &&
	sed -i "s/built in 2s, ok 4ms/built in 15s, ok 3ms/; s/2027-02-01/2027-01-31/" measured/trials/t1/calls.jsonl &&
	tb_keyed branch measured t1 --at 3 --out timed >log && is "[\"failed\",null]" "$(rows timed ".[0] | [.status, .diverged]")"
'

test_expect_success 'a date that has changed is in the row and the report' '
	is "\"due 2027-02-01\" in place of \"due 2027-01-31\"" "$(rows timed ".[0].changed_times[]")" &&
	tb report timed >out && has out "had other dates or times than the original" && has out "t1 had \"due 2027-02-01"
'

test_expect_success 'a file that the original made executable or packed after the step has not diverged' '
	original later "$CHAT" "echo true >script; echo 1 >data" "chmod +x script; gzip data" &&
	tb_keyed branch later t1 --at 3 --out earlier >log && is "[\"failed\",null]" "$(rows earlier ".[0] | [.status, .diverged]")"
'

test_expect_success 'files may have been moved or copied after the step, but no empty file stands in for another' '
	original moves "$CHAT" "mkdir a; touch a/empty a/kept mark; for i in \$(seq 300); do echo \$i >a/n\$i; echo \$i \$(date +%s%N) >a/t\$i; done" \
		"mv mark moved; cp -a a copy; mkdir b; mv a/[nt]* b" &&
	tb_keyed branch moves t1 --at 3 --out unmoved >log && is "[\"failed\",null]" "$(rows unmoved ".[0] | [.status, .diverged]")" &&
	sed -i "s|a/empty|a/kept|g" moves/trials/t1/calls.jsonl && diverges moves 3 "was not written"
'

test_expect_success 'a message stays out of another conversation that has the same ids' '
	script_provider "$(jq -nc "[{raw: {body: {choices: [{finish_reason: \"tool_calls\", message: {tool_calls: [{id: \"call_0a\",
		function: {name: \"sh\", arguments: ({command: \"echo \$NAME\"} | tojson)}}]}}]}}}, {text: \"Done.\"}]")" &&
	model_experiment x.lua "agents = { client(\"chat\", \"whole\", { run = [[
		for name in a b; do echo \$name | NAME=\$name python3 -S /agent/client.py chat; done]] }) }" &&
	tb_keyed run x.lua --out two >log && : >/media/provider.log && tb_keyed branch two t1 --at 3 --say Hint --out one >log &&
	is "[true,false,false]" "$(requests "map(.text | contains(\"Hint\"))")"
'

test_expect_success 'an agent that reports its steps only at its end is branched at the right reply' '
	script_provider "$(turns true true)" && model_experiment x.lua "agents = { client(\"chat\", \"whole\", { steps = \"agent\",
		run = function(sandbox, trial)
			sandbox:run \"echo Go. | python3 -S /agent/client.py chat\"
			for _, kind in ipairs { \"tool_call\", \"tool_result\", \"tool_call\", \"tool_result\", \"message\" } do trial:step(kind, \"x\") end
		end }) }" && tb_keyed run x.lua --out own >log &&
	script_provider "$(turns true true)" && tb_keyed branch own t1 --at 5 --out own-5 >log && is "[1,2]" "$(requests "map(.turn)")"
'

# reported KIND... gives the trial in "own" those steps. $ARRIVALS has the next step's number as each reply came.
reported() {
	jq -nc '$ARGS.positional[] | {kind: ., text: "x", time: 0}' --args "$@" >own/trials/t1/steps.jsonl &&
		jq -c ".step = [0, $ARRIVALS][.call]" own/trials/t1/replies.jsonl >lines && cat lines >own/trials/t1/replies.jsonl
}

test_expect_success 'so is one that reports only some late; where that leaves a doubt, the step is refused' '
	ARRIVALS=1,2,3 reported reasoning reasoning tool_call tool_result tool_call tool_result message &&
	script_provider "$(turns true true)" && tb_keyed branch own t1 --at 4 --out own-4 >log && is "[0,1,2]" "$(requests "map(.turn)")" &&
	ARRIVALS=1,2,5 reported message tool_call tool_result tool_call tool_result message &&
	script_provider "$(turns true true)" && tb_keyed branch own t1 --at 2 --out own-2 >log && is "[0,1,2]" "$(requests "map(.turn)")" &&
	ARRIVALS=1,1,7 reported tool_call tool_result tool_call tool_result tool_call tool_result message &&
	refused "which reply made which step around step 3" tb_keyed branch own t1 --at 3 --out no &&
	script_provider "$(turns true true)" && tb_keyed branch own t1 --at 7 --out own-7 >log && is "[2]" "$(requests "map(.turn)")"
'

test_expect_success 'a branch has the time and the budget that the original had left' '
	original slow "agents = { client(\"chat\", \"whole\") }, environment = { limits = { time = \"60s\" } },
		budget = { trial = { calls = 4 } }" true true true &&
	jq -c ".seconds = [0, 0, 30, 59.5, 60][.call]" slow/trials/t1/replies.jsonl >lines && cat lines >slow/trials/t1/replies.jsonl &&
	script_provider "$(turns true true true true true)" && tb_keyed branch slow t1 --at 3 --out spent >log &&
	is "[\"budget\",3,true]" "$(rows spent ".[0] | [.ended, .calls, .seconds >= 20]")" &&
	script_provider "$(turns true true "sleep 20; touch done")" && tb_keyed branch slow t1 --at 5 --out late >log &&
	is "[\"failed\",\"timeout\"]" "$(rows late ".[0] | [.status, .ended]")"
'

test_expect_success 'parallel conversations, retries and long streams are replayed' '
	script_provider "$(turns "echo same" "echo same" | jq -c ".[0] += {text: \"word \", repeat: 3000, faults: [\"cut-late\"]}")" &&
	model_experiment x.lua "agents = { client(\"chat\", \"stream\", { run = [[
		for name in a b; do echo \$name | python3 -S /agent/client.py chat stream & done; wait
		echo c | python3 -S /agent/client.py chat stream]] }) }" && tb_keyed run x.lua --out parallel >log &&
	zcat parallel/trials/t1/calls.gz | grep -q "word word" && script_provider "$(turns true true)" &&
	tb_keyed branch parallel t1 --at "$(rows parallel ".[0].steps")" --out joined >log &&
	is "[[2,\"c\\n\"]]" "$(requests "map([.turn, .body.messages[0].content])")" &&
	rm parallel/trials/t1/calls.gz && test_expect_code 1 tb rerun parallel --replay --out lost >log &&
	rows lost ".[0].error" | grep "is damaged or missing"
'

with_secret() {
	as "$ADA" S=chat.complet LAB_KEY="$PROVIDER_KEY" trialbox "$@"
}

test_expect_success 'a long stream is masked before it is gzipped, and pack looks for secrets inside it' '
	script_provider "$(turns true | jq -c ".[0] += {text: \"word \", repeat: 3000}")" &&
	model_experiment x.lua "$CHAT, environment = { secrets = { S = { env = \"S\" } } }" &&
	with_secret run x.lua --out wordy >log && zcat wordy/trials/t1/calls.gz >stream && has stream "ion.chunk" &&
	lacks stream chat.completion && script_provider "$(turns true)" && with_secret branch wordy t1 --at 4 --out wordier >log &&
	refused "origin/calls.gz" as "$ADA" MY_TOKEN="$(grep -om1 "tool_calls.: ..\+" stream | head -c 30)" \
		trialbox pack wordier --out no.pack
'

test_expect_success 'no branch replays a reply whose secret was masked, or keeps one that it is to say' '
	script_provider "$(turns true "echo chat.complet >key" true | jq -c "map(.text = \"Hm.\")")" &&
	model_experiment x.lua "agents = { client(\"chat\", \"whole\") }, environment = { secrets = { S = { env = \"S\" } } }" &&
	with_secret run x.lua --out masked >log && refused "held a secret" with_secret branch masked t1 --at 7 --out no &&
	refused "holds a secret" with_secret branch masked t1 --at 1 --say "Use chat.complet" --out no &&
	with_secret branch masked t1 --at all --trials 1 --out unmasked >out && has out "at steps 1, 4, with"
'

test_expect_success 'what a simulated user said before the step is replayed too' '
	script_provider "{\"user-model\": [{\"text\": \"Make it.\"}], \"\": [{\"text\": \"Which?\"}]}" &&
	model_experiment x.lua "agents = { tb.agents.shell { provider = \"anthropic\", models = \"m\" } },
		tasks = { { id = \"talk\", prompt = \"Hello.\", verify = \"test -e done\", simulated_user = {
			provider = \"anthropic\", model = \"user-model\", prompt = \"You want a file.\", replies = 1 } } }" &&
	tb_keyed run x.lua --out talk >log && script_provider "$(TOOL=shell turns false "touch done")" &&
	tb_keyed branch talk t1 --at 4 --out talked >log && is passed "$(rows talked ".[0].status")" &&
	is "[\"m\",\"m\"]" "$(requests "map(.body.model)")"
'

test_expect_success '--at all shows where a failed trial was lost' '
	original lost-at "$CHAT" "echo a" "touch broken" "echo c" &&
	script_provider "$(turns "echo a" "echo b" "test -e broken || touch done")" &&
	tb_keyed branch lost-at t1 --at all --points 3 --out curve >out && has out "at steps 1, 3, 7, with 5 trials" &&
	has out "about 40 calls" && has out "falls most between step 3 and step 7" && tb report curve --format json >json &&
	is "[[1,5,48],[3,5,48],[7,0,0]]" "$(jq -c ".branch.curve | map([.step, .passed, (.low * 100 | round)])" json)" &&
	is "[]" "$(jq -c .comparisons json)"
'

test_expect_success 'no report pools those steps, and each names the origin' '
	is "[null,null,null,[]]" "$(jq -c ".arms[0] | [.pass_rate, .with_errors.pass_rate, .score.mean, .pass_at_k]" json)" &&
	refused "under 50.0%: step 7 has 0.0%" tb report curve --fail-under 50% &&
	tb compare lost-at curve >out && has out "Chance of passing in B" && lacks out 66.7 &&
	is "[[],null,3]" "$(tb compare lost-at curve --format json | jq -c "[.comparisons, .branches[0], .branches[1].lost.after]")" &&
	tb report curve --format junit >out && has out "branches of trial t1 (failed)" && has out "make #3 from step 7"
'

test_expect_success 'the page draws that along the transcript' '
	tb report curve --format html >curve.html && tb report talked --format html >one-step.html &&
	in_browser chromium branch.mjs
'

test_expect_success 'a trial with no replies.jsonl is branched by its steps' '
	rm lost-at/trials/t1/replies.jsonl && tb_keyed branch lost-at t1 --at 3 --out inferred >log &&
	is passed "$(rows inferred ".[0].status")"
'

# calls.tar.gz has a run of format 1 with two agents. The drift is that of the system base, and of built-in plugins.
test_expect_success 'calls that were recorded in format 1 are replayed and branched' '
	tar -xzf "$TESTS/pins/format-1/calls.tar.gz" && cp -a store/. $STORE/$ADA &&
	tb rerun recorded --replay --allow-drift --out recorded-again >out && has out "0 trials diverged" &&
	is "$(rows recorded "map([.status, .steps, .tokens.input])")" "$(rows recorded-again "map([.status, .steps, .tokens.input])")" &&
	refused "resume" tb_keyed branch recorded t1 --at 4 --out no && tb_keyed resume recorded --allow-drift >log &&
	script_provider "$(turns false true)" && tb_keyed branch recorded t1 --at 4 --allow-drift --out recorded-4 >log &&
	is "[1,2] failed" "$(requests "map(.turn)") $(rows recorded-4 ".[0].status")"
'

finish
