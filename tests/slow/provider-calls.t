#!/bin/bash
test_description='a call passes through the gateway unchanged, and the row says why it ended'
. "$(dirname "$0")/../provider/lib.sh"

# script_with_jq <FILTER scripts the provider. The filter has these, each of which makes a list of one turn.
script_with_jq() {
	script_provider "$(jq -n --arg key "$PROVIDER_KEY" '
		def stream(pieces): [{fault: {headers: {"content-type": "text/event-stream"}, body: pieces}}];
		def whole(status; json): [{fault: {status: status, body: [json]}}];
		def event: "data: \(tojson)\n\n";
		def says(reason): {choices: [{message: {content: "Hi."}, finish_reason: reason}]};
		def delta(reason): {choices: [{delta: {content: "Hi."}, finish_reason: reason}]} | event;
		def first_time: [{faults: [.[0].fault], text: "Hi."}];
		'"$(cat)")"
}

# caller LUA TASK... <SCRIPT writes x.lua, whose agent is that script. In it, `ask [KEYS]` calls the model.
caller() {
	local more=$1 task tasks=
	shift
	for task; do tasks+="{ id = '$task' }, "; done
	{
		cat <<-'END'
			ask() { curl -isN "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"user\": \"<$TRIALBOX_TASK>\" $1}"; }
		END
		cat
	} >caller.sh &&
		model_experiment x.lua "tasks = { $tasks }, verify = 'test -e done',
			agents = { { id = 'a', provider = 'openai', models = 'm', extra_models = 'small', run = tb.read 'caller.sh' } }, $more"
}

test_expect_success "the provider gets the agent's bytes and headers, and the agent the provider's" '
	script_with_jq <<-"END" &&
		[{fault: {body: [says("stop")], headers: {"X-Request-Id": "r1", "x-echo": "key=\($key)", "set-cookie": "a=b"}}}]
	END
	caller "" plain zipped <<-"END" &&
		printf %s "{ \"model\":\"m\",  \"seed\": 1.50, \"user\": \"\\u0041\" }" | tee body | gzip >body.gz
		post() { curl -is "$OPENAI_BASE_URL/chat/completions" "$@"; }
		case $TRIALBOX_TASK in
		plain) post -d @body -H "Session-Id: s1" -H "x-empty;" -H "x-api-key: mine" -H "authorization: Bearer mine" \
			-H "openai-project: other" -H "connection: x-hop" -H "x-hop: 1" -H "accept-encoding: br" ;;
		zipped) post --data-binary @body.gz -H "content-encoding: gzip"
			post -d @body -H "content-encoding: gzip"; post -d @body -H "content-encoding: zstd"
			post -d @body -H "x-long: $(seq -s , 5000)"
			head -c 40M /dev/zero | gzip -1 | post --data-binary @- -H "content-encoding: gzip" ;;
		esac
	END
	tb_keyed run x.lua --out same -j1 && is "[true,true]" "$(requests "map(.text | startswith(\"{ \\\"model\") and contains(\"1.50\") and contains(\"u0041\"))")" &&
	is "accept authorization content-length content-type host session-id user-agent x-empty" "$(requests ".[0].headers | keys | join(\" \")")" &&
	is "s1 Bearer $PROVIDER_KEY" "$(requests ".[0].headers | .[\"session-id\"] + \" \" + .authorization")" &&
	has same/trials/t1/calls.jsonl "session-id: s1" && has same/trials/t1/stdout "x-request-id: r1" &&
	lacks same x-echo && lacks same set-cookie &&
	is "200 400 415 431 413" "$(grep -ao "HTTP/1.1 [2-5].." same/trials/t2/stdout | cut -c 10- | xargs)" &&
	tb rerun same --out same-again --replay && test_cmp same{,-again}/trials/t1/stdout
'

test_expect_success 'what the gateway adds is in the record, and a refused request is not tried in another form' '
	script_provider "[{\"text\": \"Hi.\", \"faults\": [null, 400]}]" && caller "" a <<-"END" &&
		ask ", \"stream\": true"; ask ", \"stream\": true, \"seed\": 1"
	END
	tb_keyed run x.lua --out added && is "[true,true,null]" "$(requests "map(.body.stream_options.include_usage)")" &&
	is "[[\"usage\"],true]" "$(jq -sc ".[0] | [.added, .request.stream_options.include_usage]" added/trials/t1/calls.jsonl)"
'

test_expect_success "the list of models has only the trial's, and embeddings are metered" '
	script_with_jq <<-"END" &&
		{"/models": whole(200; {data: [{id: "big"}, {id: "m"}, {id: "small"}, {id: "other"}], has_more: true, last_id: "other"}),
		 "<none>": [{fault: {status: 501, headers: {"retry-after-ms": "1"}, body: ["This server has no embeddings."]}}],
		 "/embeddings": whole(200; {data: [{embedding: [0.5]}], usage: {prompt_tokens: 8}})}
	END
	caller "" some none <<-"END" &&
		curl -s "$OPENAI_BASE_URL/models"
		curl -s "$OPENAI_BASE_URL/embeddings" -d "{\"model\": \"small\", \"input\": \"<$TRIALBOX_TASK>\"}"
	END
	tb_keyed run x.lua --out listed &&
	is "[[\"m\",\"small\"],false,0.5]" "$(jq -sc "[(.[0] | [.data[].id], .has_more), .[1].data[0].embedding[0]]" listed/trials/t1/stdout)" &&
	is "[[\"failed\",1,8,0],[\"failed\",1,0,1]]" "$(rows listed "map([.status, .calls, .tokens.input, (.friction | length)])")" &&
	lacks listed/trials other && tb rerun listed --out listed-again --replay && test_cmp listed{,-again}/trials/t1/stdout
'

test_expect_success 'keep-alives reach the agent as they come, and a call is retried behind them' '
	script_with_jq <<-"END" &&
		{"<stream>": (stream([{gate: "/media/beat-stream", beat: ": beat\n\n"}]) | first_time),
		 "<whole>": [{fault: {body: ["\t", {gate: "/media/beat-whole", beat: "\t"}, says("stop")]}}],
		 "<refused>": [{faults: [stream([": beat\n\n"])[0].fault, whole(400; {error: {code: "content_filter"}})[0].fault]}]}
	END
	caller "" stream whole refused <<-"END" &&
		if test $TRIALBOX_TASK = whole; then ask; else ask ", \"stream\": true"; fi >reply &
		until grep -qsP "beat|\t" reply; do sleep 0.05; done
		echo "{\"kind\": \"message\"}" >>"$TRIALBOX_STEPS"; wait $! && cat reply && grep -q finish_reason reply && touch done
	END
	{ tb_keyed run x.lua --out alive -j3 & } && run=$! &&
	eventually 60 test -s alive/trials/t1/steps.jsonl -a -s alive/trials/t2/steps.jsonl &&
	touch /media/beat-{stream,whole} && wait $run &&
	is "[\"passed exit\",\"passed exit\",\"failed refusal\"]" "$(rows alive "map(.status + \" \" + .ended)")" &&
	has alive/trials/t1/calls.jsonl "\"retried\":[\"its reply was cut off\"]" && has alive/trials/t3/stdout "event: error"
'

test_expect_success "a refusal, a limit of length and a malformed tool call are the trial's own, even in its first call" '
	script_with_jq <<-"END" &&
		{"<filter>": whole(200; says("content_filter")), "<cut>": stream([delta("length")]),
		 "<policy>": stream([{error: {code: "cyber_policy", message: "No."}} | event]),
		 "<azure>": whole(400; {error: {code: "content_filter", message: "No."}}),
		 "<full>": whole(400; {error: {code: "context_length_exceeded", message: "Too long."}}),
		 "<ollama>": whole(500; {error: {message: "error parsing tool call: raw={"}}),
		 "<mended>": (whole(200; says("length")) | first_time), "": [{text: "A title."}]}
	END
	caller "" filter cut policy azure full ollama mended <<-"END" &&
		ask; test $TRIALBOX_TASK != mended || ask
		curl -s "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"small\"}"
	END
	tb_keyed run x.lua --out own && is 15 "$(requests length)" && is "[[\"failed\",1]]" "$(rows own "map([.status, (.friction | length)]) | unique")" &&
	is "refusal length refusal refusal length exit exit" "$(rows own "map(.ended) | join(\" \")")" &&
	tb report own >out && has out "filter ended 3 of 7 trials" && has out "full context ended 2 of 7 trials" &&
	has own/trials/t3/stdout cyber_policy && has own/trials/t6/stdout "HTTP/1.1 500" &&
	is true "$(jq -s ".[0] | .ending == \"malformed_call\" and .tokens.input > 0" own/trials/t6/calls.jsonl)" &&
	tb rerun own --out own-again --replay && is "$(rows own "map([.ended, .friction])")" "$(rows own-again "map([.ended, .friction])")"
'

test_expect_success "an outage within a 200 is the provider's, and each try is metered" '
	script_with_jq <<-"END" &&
		whole(200; says("error") + {usage: {prompt_tokens: 7, completion_tokens: 1, cost: 0.25}})
	END
	caller "" a <<<ask && test_expect_code 1 tb_keyed run x.lua --out outage &&
	is "[\"error\",14,0.5]" "$(rows outage ".[0] | [.status, .tokens.input, .cost]")"
'

test_expect_success 'a rate limit is waited out past the number of retries' '
	script_provider "[{\"text\": \"Hi.\", \"faults\": [429, 429, 429]}]" && caller "" a <<<"ask | grep -q Hi && touch done" &&
	tb_keyed run x.lua --out limited && is "[\"passed\",1,null]" "$(rows limited ".[0] | [.status, .calls, .lost_attempts]")"
'

test_expect_success 'a judge on the Anthropic API has room to think, and a reply that is cut off is named' '
	script_with_jq <<-"END" &&
		{text: ({rubric: {reason: "Good.", score: 1}} | tojson)} as $verdict |
		{"<small>": [$verdict + {faults: [400]}],
		 "<cut>": [{raw: {body: {content: [], stop_reason: "max_tokens"}}}], "": [$verdict]}
	END
	model_experiment room.lua "agents = { { id = 1, run = [[echo \"<\$TRIALBOX_TASK>\"]] } },
		verify = tb.graders.rubric { provider = \"anthropic\", model = \"claude-x\", criteria = \"Is good.\" },
		tasks = { { id = \"small\" }, { id = \"cut\" } }" &&
	tb_keyed run room.lua --out room -j1 && is "passed failed" "$(rows room "map(.status) | join(\" \")")" &&
	rows room ".[1].reason" | grep "cut off" &&
	is "[128000,4096,128000,128000,128000]" "$(requests "map(.body.max_tokens)")" &&
	tb rerun room --out room-again --replay && is "$(rows room "map(.reason)")" "$(rows room-again "map(.reason)")"
'

test_expect_success 'a judge that fails only for one answer fails that trial' '
	script_with_jq <<-"END" &&
		{text: ({rubric: {reason: "Good.", score: 1}} | tojson)} as $verdict |
		{"<crash>": [{fault: 500}], "<filter>": whole(200; says("content_filter")), "<ramble>": [{text: "Well."}],
		 "<blip>": [$verdict + {faults: [500, 500]}], "": [$verdict]}
	END
	model_experiment x.lua "agents = { { id = 1, run = [[echo \"<\$TRIALBOX_TASK>\"]] } },
		verify = tb.graders.rubric { provider = \"openai\", model = \"judge\", criteria = \"Is good.\" },
		tasks = { { id = \"crash\" }, { id = \"filter\" }, { id = \"ramble\" }, { id = \"blip\" } }" &&
	tb_keyed run x.lua --out judged && is "failed failed failed passed" "$(rows judged "map(.status) | join(\" \")")" &&
	is 1 "$(grep -c "<filter>" /media/provider.log)" &&
	tb rerun judged --out judged-again --replay && is "$(rows judged "map(.status)")" "$(rows judged-again "map(.status)")"
'

test_expect_success 'so does a simulated user end the talk, and a judge that once stays silent costs no pass' '
	script_provider "{\"<crash>\": [{\"fault\": 500}], \"<silent>\": [{\"text\": \"Yes.\", \"faults\": [\"stall\"]}], \"\": [{\"text\": \"OK\"}]}" &&
	model_experiment x.lua "agents = { { id = 1, run = [[echo \"<\$TRIALBOX_TASK>\"]] } }, tasks = {
		{ id = \"crash\", prompt = \"Go.\", verify = \"false\", simulated_user = { provider = \"openai\", model = \"user\", prompt = \"Be brief.\" } },
		{ id = \"silent\", verify = { time = 3, run = function(_, trial)
			return trial:ask { provider = \"openai\", model = \"judge\", prompt = trial.answer } == \"Yes.\" end } } }" &&
	tb_keyed run x.lua --out asked -j2 &&
	is "[\"failed\",\"failure\",\"passed\",3]" "$(rows asked "[.[0].status, .[0].simulated_user.ended, .[1].status, .[1].judge.calls]")"
'

test_expect_success "a judge's rate limit, overload or lack of credit is an error, though a control would be answered" '
	script_with_jq <<-"END" &&
		{"<quota>": [{fault: 429, delay: 7200}], "<credit>": [{fault: 402}], "<firewall>": [{fault: 403}],
		 "<busy>": [{fault: 529}], "": [{text: "OK"}]}
	END
	model_experiment x.lua "agents = { { id = 1, run = [[echo \"<\$TRIALBOX_TASK>\"]] } },
		verify = tb.graders.rubric { provider = \"openai\", model = \"judge\", criteria = \"Is good.\" },
		tasks = { { id = \"quota\" }, { id = \"credit\" }, { id = \"firewall\" }, { id = \"busy\" } }" &&
	test_expect_code 1 tb_keyed run x.lua --out unpaid && is "error error failed error" "$(rows unpaid "map(.status) | join(\" \")")"
'

has_exits() {
	test "$(grep -c "the agent has exited" log)" -ge "$1"
}

# The provider ends each silence only once the agent has exited. Controls of `solved` and `dead` are answered.
test_expect_success 'an agent that gives up on a silent call is an error, unless a reply comes or it passes' '
	script_with_jq <<-"END" &&
		def silence(gate): {gate: "/media/\(gate)", beat: ": beat\n\n"};
		{"<slow>": stream([silence("left"), delta("stop")]), "<solved>": (stream([silence("left")]) | first_time),
		 "<dead>": [{faults: [stream([silence("left")])[0].fault, null, stream([silence("left-again")])[0].fault], text: "Hi."}],
		 "": [{text: "Hi."}]}
	END
	caller "" slow solved dead <<-"END" &&
		for user in first $TRIALBOX_TASK; do
			curl -sN "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"user\": \"<$user>\"}" >$user &
			until test -s $user; do sleep 0.05; done
			grep -q Hi $user || { sleep 1.1; kill $!; }; wait
		done
		test $TRIALBOX_TASK != solved || touch done
	END
	{ tb_keyed run x.lua --out left -j3 --verbose >log 2>&1 & } && run=$! &&
	eventually 60 has_exits 3 && touch /media/left && eventually 60 has_exits 4 && touch /media/left-again && ! wait $run &&
	is "[[\"failed\",1],[\"passed\",1],[\"error\",1]]" "$(rows left "map([.status, (.friction | length)])")" &&
	rows left ".[2].error" >error && has error "never answered"
'

test_expect_success 'or its request is never answered, while controls are' '
	script_with_jq <<-"END" &&
		{"<gone>": [{faults: [stream([{gate: "/media/gone", beat: ": beat\n\n"}])[0].fault, "stall"], fault: "cut"}], "": [{text: "Hi."}]}
	END
	caller "providers = { openai = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\", retries = 0 } }" gone <<-"END" &&
		TRIALBOX_TASK=first ask; ask >reply &
		until grep -qs beat reply || ! kill -0 $!; do sleep 0.05; done; sleep 1.1
	END
	{ tb_keyed run x.lua --out unanswered --verbose >log 2>&1 & } && run=$! &&
	eventually 60 has_exits 1 && touch /media/gone && wait $run &&
	is "[\"failed\",null]" "$(rows unanswered ".[0] | [.status, .lost_attempts]")" &&
	rows unanswered ".[0].friction[-1]" >said && has said "and answers others"
'

# Each reply begins. That of `broken` then fails and waits for a retry, and the others stop until the agent has exited.
test_expect_success 'a reply that had begun is checked too, and a replay gives an agent no more than it had waited for' '
	script_with_jq <<-"END" &&
		def begins(first; gate; last): stream([first, {gate: "/media/\(gate)", beat: ": beat\n\n"}, last])[0].fault;
		({choices: [{delta: {role: "assistant"}}]} | event) as $role |
		{"<broken>": [{faults: [(begins($role; "begun"; {error: {code: 500}} | event) | .headers["retry-after-ms"] = "1"), 500],
			fault: 402, delay: 100}],
		 "<stalled>": [{faults: [begins(delta(null); "over"; "\n")], fault: 402}],
		 "<late>": [{fault: begins("\n"; "over"; delta("stop"))}], "": [{text: "Hi."}]}
	END
	caller "" broken stalled late <<-"END" &&
		for user in first $TRIALBOX_TASK; do
			curl -sm 1.5 "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"user\": \"<$user>\"}" >reply
		done
		grep -q stop reply && touch done
	END
	{ tb_keyed run x.lua --out begun -j3 --verbose >log 2>&1 & } && run=$! &&
	eventually 60 has /media/provider.log "<broken>" && eventually 60 has /media/provider.log "<late>" && touch /media/begun &&
	eventually 60 has log "t2: the agent has exited" && eventually 60 has log "t3: the agent has exited" && touch /media/over &&
	! wait $run && is "error error failed" "$(rows begun "map(.status) | join(\" \")")" &&
	test_expect_code 1 tb rerun begun --out begun-again --replay -j3 &&
	is "$(rows begun "map([.status, .error])")" "$(rows begun-again "map([.status, .error])")"
'

test_expect_success 'an agent that had sat through a longer wait before has quit by choice' '
	script_provider "{\"<first>\": [{\"text\": \"Hi.\", \"faults\": [429], \"delay\": 3}], \"\": [{\"fault\": 429, \"delay\": 100}]}" &&
	caller "" first <<-"END" &&
		ask; curl -sm 1.1 "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\"}"
	END
	tb_keyed run x.lua --out quitter && is "[\"failed\",null]" "$(rows quitter ".[0] | [.status, .lost_attempts]")"
'

# `limited` has one time limit for all of its calls. The others would have waited, had they not chosen to quit.
test_expect_success 'one that gives up on a rate limit is an error, unless its program waits longer in a control' '
	script_with_jq <<-"END" &&
		{"<first>": [{text: "Hi."}], "<retried>": [{faults: [429, 429], fault: "stall"}],
		 "": [{fault: 429, delay: 100}]}
	END
	caller "environment = { limits = { time = \"20s\" } }, providers = (function() local all = {}
			for _, id in ipairs { \"quits\", \"retried\", \"limited\" } do all[id] = { api = \"openai\", url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\" } end
			return all end)(),
		agents = (function() local all = {}
			for i, id in ipairs { \"quits\", \"retried\", \"limited\" } do
				all[i] = { id = id, provider = id, models = \"m\", env = { KIND = id }, run = tb.read \"caller.sh\" }
			end
			return all end)()" a <<-"END" &&
		brief() { curl -sm 1.5 "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"user\": \"<$1>\"}"; }
		if test $KIND = limited; then brief first; else TRIALBOX_TASK=first ask; fi
		brief $KIND
	END
	test_expect_code 1 tb_keyed run x.lua --out queued -j3 >out && has out "held up by the provider" &&
	is "[[\"failed\",0],[\"failed\",0],[\"error\",1]]" "$(rows queued "map([.status, (.lost_attempts | length)])")" &&
	test_expect_code 1 tb rerun queued --out queued-again --replay -j3 &&
	is "$(rows queued "map([.status, .error])")" "$(rows queued-again "map([.status, .error])")"
'

test_expect_success "controls and retries stop at the run's budget, and leave the trial to resume" '
	script_with_jq <<-"END" &&
		{"<costly>": whole(200; says("error") + {usage: {prompt_tokens: 1000, completion_tokens: 0}}),
		 "<crash>": [{fault: 500}], "": [{text: "Hi."}]}
	END
	caller "budget = { run = { calls = 4 } }" crash <<<"TRIALBOX_TASK=first ask; ask" &&
	{ tb_keyed run x.lua --out capped >out; has out "budget.run.calls"; } && is 5 "$(requests length)" && is 0 "$(rows capped length)" &&
	tb_keyed resume capped --budget calls=20 && is failed "$(rows capped ".[0].status")" &&
	caller "budget = { run = { tokens = 500 } }" costly <<<ask && : >/media/provider.log &&
	{ tb_keyed run x.lua --out costly >out; has out "budget.run.tokens"; } && is 1 "$(requests length)" && is 0 "$(rows costly length)"
'

test_expect_success 'tries that the provider failed spend nothing of the budget, so that a replay agrees' '
	script_with_jq <<-"END" &&
		[{text: "Hi.", faults: [stream([{error: {code: 429, message: "Slow down."}} | event])[0].fault,
			whole(200; says("error") + {usage: {prompt_tokens: 1000, completion_tokens: 0}})[0].fault]}]
	END
	caller "budget = { trial = { tokens = 500 } }" a <<<"ask; ask | grep -q Hi && touch done" && tb_keyed run x.lua --out spared &&
	is "[\"passed\",\"exit\",1200]" "$(rows spared ".[0] | [.status, .ended, .tokens.input]")" &&
	tb rerun spared --out spared-again --replay && is "[\"passed\",null]" "$(rows spared-again ".[0] | [.status, .diverged]")"
'

test_expect_success "a control shows whether a 400 is the request's or the account's" '
	script_with_jq <<-"END" &&
		{"<bad>": [{fault: 400}], "<picky>": [{text: "Hi."}], "<spent>": [{text: "Hi.", faults: [null, 400, null, 400]}],
		 "<own>": [{text: "Hi."}], "": [{text: "OK", faults: [null], fault: 400}]}
	END
	caller "" own picky spent <<-"END" &&
		ask; TRIALBOX_TASK=bad; ask; ask
	END
	tb_keyed run x.lua --out checked -j1 >out; is "failed failed error" "$(rows checked "map(.status) | join(\" \")")" &&
	is "[[3,100,1],[3,100,1]]" "$(rows checked ".[:2] | map([.calls, .tokens.input, (.friction | length)])")" &&
	is "[200] [400,200] [400,400]" "$(for t in t1 t2 t3; do jq -sc "map(select(.control).status)" checked/trials/$t/calls.jsonl; done | xargs)" &&
	test_expect_code 1 tb rerun checked --out checked-again --replay &&
	is "$(rows checked "map([.status, .error, null])")" "$(rows checked-again "map([.status, .error, .diverged])")"
'

# `passing` works when it is sent for the fourth time, and `overload` spares only small requests.
test_expect_success 'a request that always fails is friction, if the provider answers controls' '
	script_with_jq <<-"END" &&
		{"<crash>": [{fault: 500}], "<missing>": [{fault: 404}], "<key>": whole(401; {error: {type: "authentication_error"}}),
		 "<broken>": stream([delta(null)]), "<overload>": [{fault: 529}],
		 "<passing>": [{text: "Hi.", faults: [500, 500, 500, null, 500, 500, 500]}], "": [{text: "Hi."}]}
	END
	caller "" crash missing key broken passing overload <<-"END" &&
		TRIALBOX_TASK=first ask; ask; ask
	END
	test_expect_code 1 tb_keyed run x.lua --out blamed -j6 &&
	is "failed failed failed failed error error" "$(rows blamed "map(.status) | join(\" \")")" &&
	is "[[3,1,null]]" "$(rows blamed ".[:4] | map([.calls, (.friction | length), .lost_attempts]) | unique")" &&
	has blamed/trials/t1/stdout "HTTP/1.1 500" && is 8 "$(jq -s "map(select(.control)) | length" blamed/trials/t1/calls.jsonl)" &&
	test_expect_code 1 tb rerun blamed --out blamed-again --replay &&
	is "$(rows blamed "map([.status, .friction, null])")" "$(rows blamed-again "map([.status, .friction, .diverged])")"
'

test_expect_success 'so is one that the agent leaves behind, while it waits for a retry' '
	script_with_jq <<-"END" &&
		{"<left>": [{faults: [500, 500, stream([{gate: "/media/never", beat: ": beat\n\n"}])[0].fault], fault: 500}], "": [{text: "Hi."}]}
	END
	caller "providers = { openai = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\", retries = 2 } }" left <<-"END" &&
		TRIALBOX_TASK=first ask; ask >reply &
		until grep -qs beat reply; do sleep 0.05; done
	END
	tb_keyed run x.lua --out left-behind && is "[\"failed\",null]" "$(rows left-behind ".[0] | [.status, .lost_attempts]")" &&
	rows left-behind ".[0].friction[]" >said && has said "and answers others" &&
	tb rerun left-behind --out left-behind-again --replay && is "[\"failed\",null]" "$(rows left-behind-again ".[0] | [.status, .diverged]")"
'

test_expect_success 'an outage that spares only the tiny question is an error' '
	script_with_jq <<-"END" &&
		{"test of the connection": [{text: "OK"}], "<first>": [{faults: [null], fault: 500, text: "Hi."}], "": [{fault: 500}]}
	END
	caller "" degraded <<-"END" &&
		TRIALBOX_TASK=first ask; ask
	END
	test_expect_code 1 tb_keyed run x.lua --out degraded && is error "$(rows degraded ".[0].status")"
'

test_expect_success 'an agent that keeps sending requests that always fail runs out of time' '
	script_with_jq <<-"END" &&
		{"<loop>": [{fault: 500, delay: 0.5}], "": [{text: "Hi."}]}
	END
	caller "providers = { openai = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\", retries = 1 } }, environment = { limits = { time = \"1s\" } }" loop <<-"END" &&
		TRIALBOX_TASK=first ask; for seed in 1 2 3 4 5 6 7 8; do ask ", \"seed\": $seed"; done; touch done
	END
	tb_keyed run x.lua --out looping && is "[\"failed\",null]" "$(rows looping ".[0] | [.status, .lost_attempts]")"
'

test_expect_success 'and if its time runs out during a control, the controls still decide' '
	script_with_jq <<-"END" &&
		{"test of the connection": (stream([{gate: "/media/never", beat: delta(null)}]) | first_time),
		 "<midway>": [{fault: 404}], "": [{text: "Hi."}]}
	END
	caller "environment = { limits = { time = \"1s\" } }" midway <<-"END" &&
		TRIALBOX_TASK=first ask; ask
	END
	tb_keyed run x.lua --out midway && is "[\"failed\",null]" "$(rows midway ".[0] | [.status, .lost_attempts]")"
'

test_expect_success 'a key that comes in pieces is masked, and a text that only starts like it is passed on' '
	script_with_jq <<-"END" &&
		def chat(index; text): {choices: [{delta: {content: text}, index: index}]} | event;
		{"<two>": stream([chat(0; "It is " + $key[:12]), chat(1; "Other."), chat(0; $key[12:] + "!"), chat(0; $key[:9]), delta("stop"),
			({choices: [{index: 1, finish_reason: "stop"}]} | event)]),
		 "<letters>": stream([($key | split("")[] | {type: "response.output_text.delta", delta: .} | event),
			({type: "response.completed", response: {output: []}} | event)]),
		 "<list>": whole(200; [$key[:12], $key[12:]] | map({candidates: [{content: {parts: [{text: .}]}, finishReason: "STOP"}]}) | tojson)}
	END
	cat >echoed.sh <<-\END &&
		curl -s "$TRIALBOX_ENDPOINT/$1" -d "{\"model\": \"m\", \"user\": \"<$2>\"}" |
			grep -oE "\"(content|delta|text)\": ?\"[^\"]*" | cut -d\" -f4 | tr -d "\n" | tr a-z A-Z
	END
	model_experiment x.lua "agents = (function()
		local function agent(id, provider, path)
			return { id = id, provider = provider, models = \"m\", steps = \"gateway\", run = { \"sh\", \"-c\", tb.read \"echoed.sh\", \"-\", path, id } }
		end
		return { agent(\"two\", \"openai\", \"v1/chat/completions\"), agent(\"letters\", \"openai\", \"v1/responses\"),
			agent(\"list\", \"gemini\", \"v1beta/models/m:streamGenerateContent\") }
	end)()" && tb_keyed run x.lua --out echoed && stars=${PROVIDER_KEY//?/*} &&
	is "IT IS ${stars:0:12}OTHER.${stars:12}!SK-SCRIPTHI." "$(cat echoed/trials/t1/stdout)" &&
	grep -qx "\(SK-\|\*\*\*\)\*\{${#PROVIDER_KEY}\}" <<<"$(cat echoed/trials/t2/stdout)***" &&
	is "$stars" "$(cat echoed/trials/t3/stdout)" && lacks echoed "${PROVIDER_KEY:0:12}" && lacks echoed "${PROVIDER_KEY:12}"
'

# The stream goes on once the agent has had a blank line in place of the provider's keep-alives.
test_expect_success 'so is a key within which the stream pauses' '
	script_with_jq <<-"END" &&
		def chat(text): {choices: [{delta: {content: text}}]} | event;
		stream([chat("It is "), chat($key[:20]), {gate: "/media/paused", beat: ": beat\n\n"}, chat($key[20:]), delta("stop")])
	END
	caller "" paused <<-"END" &&
		ask >reply &
		until test "$(grep -cx "" reply)" -ge 2; do sleep 0.05; done
		echo "{\"kind\": \"message\"}" >>"$TRIALBOX_STEPS"; wait; cat reply
	END
	{ tb_keyed run x.lua --out paused & } && run=$! &&
	eventually 60 test -s paused/trials/t1/steps.jsonl && touch /media/paused && wait $run &&
	grep -F "\"********************\"" paused/trials/t1/stdout && lacks paused "${PROVIDER_KEY:0:4}"
'

test_expect_success 'a text that ends as the key starts does not hold back the rest of its stream' '
	script_with_jq <<-"END" &&
		stream([({choices: [{delta: {reasoning: ("ta" + $key[:4])}}]} | event), delta(null), {gate: "/media/never", beat: ": beat\n\n"}])
	END
	caller "environment = { limits = { time = \"20s\" } }" held <<-"END" &&
		ask >reply &
		until grep -qs beat reply; do sleep 0.05; done; grep task-s reply && touch done
	END
	tb_keyed run x.lua --out unheld && is passed "$(rows unheld ".[0].status")"
'

test_expect_success 'a route that the provider lacks and a huge reply are friction; an empty reply is retried' '
	script_with_jq <<-"END" &&
		{"/compact": whole(404; {detail: "Not Found"}),
		 "<huge>": whole(200; says("stop") + {logprobs: [range(500001) | 0], usage: {prompt_tokens: 7, completion_tokens: 1}}),
		 "<empty>": (whole(200; {choices: [{message: {content: ""}, finish_reason: null}], usage: {prompt_tokens: 0}}) | first_time),
		 "": [{text: "Hi."}]} | .["<huge>"][0].fault.body[0] |= tojson
	END
	caller "" compact huge empty <<-"END" &&
		ask | grep -q Hi && touch done
		test $TRIALBOX_TASK != compact || curl -s "$OPENAI_BASE_URL/responses/compact" -d "{\"model\": \"m\"}"
	END
	tb_keyed run x.lua --out odd && is "[[\"passed\",1,100],[\"passed\",1,7],[\"passed\",0,100]]" \
		"$(rows odd "map([.status, (.friction | length), (.tokens.input | if . > 100 then 100 else . end)])")" &&
	has odd/trials/t3/calls.jsonl "its reply is empty" && is 5 "$(requests length)"
'

test_expect_success 'tool results that are too many to become steps are friction' '
	script_provider "[{\"text\": \"Hi.\"}]" &&
	jq -nc "{model: \"m\", messages: [range(260) | {role: \"tool\", tool_call_id: \"c\(.)\", content: \"ok\"}]}" >many.json &&
	model_experiment x.lua "agents = { { id = 1, provider = \"openai\", models = \"m\", steps = \"gateway\", files = \"many.json\",
		run = [[curl -s \$OPENAI_BASE_URL/chat/completions -d @/agent/many.json]] } }" &&
	tb_keyed run x.lua --out many && rows many ".[0].friction[]" >said && has said "over 256 new tool results"
'

finish
