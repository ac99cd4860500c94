#!/bin/bash
test_description='a provider that fails, and a trial that abuses the gateway, cost at most that trial'
. "$(dirname "$0")/../provider/lib.sh"

TURNS='[{"text": "On it.", "tool": {"name": "sh", "input": {"command": "touch done"}}}, {"text": "Done."}]'

# tasks_for FAULT... prints Lua for a task named after each, which its prompt gives to the provider.
tasks_for() {
	local fault
	echo "verify = 'test -e done', tasks = {"
	for fault; do echo "{ id = '$fault', prompt = '<$fault>' },"; done
	echo "}"
}

# script_faults JQ FAULT... has each task's turns changed by JQ, in which $fault is its fault.
script_faults() {
	local change=$1
	shift
	script_provider "$(jq -n --argjson turns "$TURNS" '$ARGS.positional | map((tonumber? // .) as $fault |
		{key: "<\(.)>", value: ($turns | '"$change"')}) | from_entries + {"": $turns}' --args "$@")"
}

for mode in stream whole; do
	test_expect_success "a passing fault is retried, unseen by the agent ($mode)" '
		faults="429 500 529 cut malformed" && script_faults ".[0].faults = [\$fault]" $faults &&
		model_experiment x.lua "$(tasks_for $faults), agents = { client(\"anthropic\", \"$mode\") }" &&
		tb_keyed run x.lua --out passing-$mode &&
		is "[[\"passed\",2,null]]" "$(rows passing-$mode "map([.status, .calls, .lost_attempts]) | unique")" &&
		is 200 "$(sort -u passing-$mode/trials/*/stdout)" && is 15 "$(requests length)" &&
		has passing-$mode/trials/t1/calls.jsonl "\"retried\":[\"HTTP 429: scripted status 429\"]"
	'
done

test_expect_success 'after a 429 it waits as told, and then makes one call at a time until some succeed' '
	script_provider "{\"first\": [{\"text\": \"Hello.\", \"faults\": [429, 400], \"delay\": 1}],
		\"held\": [{\"text\": \"Hello.\", \"gate\": \"/media/gate\"}], \"\": [{\"text\": \"Hello.\"}]}" &&
	cat >limited.sh <<-\END &&
		ask() { curl -sN "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"stream\": true, \"user\": \"$1\"}"; }
		ask first; ask held >held &
		until test -s held; do sleep 0.05; done
		ask queued & sleep 0.5; echo "{\"kind\": \"message\"}" >>"$TRIALBOX_STEPS"; wait
	END
	model_experiment x.lua "agents = { { id = 1, provider = \"openai\", models = \"m\", run = tb.read \"limited.sh\" } }" &&
	{ tb_keyed run x.lua --out limited & } && run=$! && eventually 60 test -s limited/trials/t1/steps.jsonl &&
	before=$(requests "map(.body.user)") && touch /media/gate && wait $run &&
	is "[\"first\",\"first\",\"held\"]" "$before" && is "[true,\"queued\"]" "$(requests "[.[1].time - .[0].time > 0.99, .[3].body.user]")"
'

test_expect_success 'a lasting fault makes that trial an error, after a second try, and no other' '
	faults="429 500 cut cut-late malformed oversized error-event 404" &&
	script_faults ".[1].fault = \$fault | if \$fault == 429 then .[1].delay = 7200 else . end" $faults &&
	script_provider "$(jq "{\"test of the connection\": [{fault: 500}]} + ." /media/provider.json)" &&
	model_experiment x.lua "$(tasks_for $faults sound), agents = { client(\"anthropic\", \"stream\") }" &&
	test_expect_code 1 tb_keyed run x.lua --out lasting -j4 &&
	is "[[\"error\",null,1]]" "$(rows lasting ".[:8] | map([.status, .score, (.lost_attempts | length)]) | unique")" &&
	is passed "$(rows lasting ".[8].status")" && rows lasting ".[].error" >errors &&
	has errors "its rate limit lasts over 30m: HTTP 429" && has errors "HTTP 500" && has errors "not valid JSON" && has errors "over 64 MiB" &&
	has errors Overloaded && has errors "HTTP 404"
'

test_expect_success 'a cut stream is noticed in each API, and an agent that tries again goes on' '
	for dialect in anthropic responses chat gemini; do
		script_provider "$(echo "$TURNS" | jq ".[0].faults = [\"cut-late\"]")" &&
		model_experiment x.lua "agents = { client(\"$dialect\", \"stream\") }" && tb_keyed run x.lua --out $dialect &&
		is "cut 200 200" "$(xargs <$dialect/trials/t1/stdout)" && is passed "$(rows $dialect ".[0].status")" || return 1
	done
'

test_expect_success 'a trial that is lost to an outage is run again, from the start' '
	script_provider "$(echo "$TURNS" | jq ".[1].faults = [503, 503]")" &&
	model_experiment x.lua "agents = { client(\"chat\", \"whole\") }" && tb_keyed run x.lua --out outage &&
	is "[\"passed\",200,100]" "$(rows outage ".[0] | [.status, .tokens.input, .lost_attempts[0].tokens.input]")" &&
	is 2 "$(wc -l <outage/trials/t1/calls.jsonl)" &&
	test -s outage/attempts/t1/1/calls.jsonl && is error "$(jq -r .status outage/attempts/t1/1/row.json)"
'

test_expect_success 'a request that the provider refuses is friction, unless no call ever worked' '
	script_provider "{\"<late>\": $(echo "$TURNS" | jq ".[1].fault = 400"), \"\": [{\"fault\": 400}]}" &&
	model_experiment x.lua "$(tasks_for late first), agents = { client(\"chat\", \"whole\") }" &&
	test_expect_code 1 tb_keyed run x.lua --out refused &&
	is "[[\"passed\",1],[\"error\",0]]" "$(rows refused "map([.status, (.friction | length)])")"
'

test_expect_success 'a provider that is not there, never answers, or only keeps the call alive, is an error, unless it answers controls' '
	script_provider "$(jq -n "{pings: [{fault: {headers: {\"content-type\": \"text/event-stream\"},
		body: [{gate: \"/media/never\", beat: \"data: \({type: \"ping\"})\n\n\"}]}}], \"<silent>\": [{fault: \"stall\"}], picky: [{text: \"Hi.\"}],
		\"\": [{fault: \"stall\"}]}")" &&
	cat >picky.sh <<-\END &&
		for user in first silent; do curl -s "$OPENAI_BASE_URL/responses" -d "{\"model\": \"picky\", \"user\": \"<$user>\"}"; done
	END
	model_experiment x.lua "environment = { limits = { time = \"2s\" } },
		providers = { openai = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\" },
			gone = { api = \"openai\", url = \"http://127.0.0.1:1\", retries = 0 } },
		agents = (function()
			local run = [[curl -sN \$OPENAI_BASE_URL/responses -d {\\\"model\\\":\\\"\$TRIALBOX_MODEL\\\"}]]
			return { { id = 1, provider = \"openai\", models = \"m\", run = run }, { id = 2, provider = \"gone\", models = \"m\", run = run },
				{ id = 3, provider = \"openai\", models = \"pings\", run = run },
				{ id = 4, provider = \"openai\", models = \"picky\", run = tb.read \"picky.sh\" } }
		end)()" &&
	test_expect_code 1 tb_keyed run x.lua --out silent -j4 >out && has out "kept it waiting" && has out "Failed to connect" &&
	is "[\"error\",\"error\",\"error\",\"failed\"]" "$(rows silent "map(.status)")" && has silent/trials/t3/stdout ping
'

test_expect_success 'one fault in a call that the agent did without gives it no second try' '
	script_provider "{\"<side>\": [{\"text\": \"Hi.\", \"faults\": [500], \"delay\": 30}],
		\"<stall>\": [{\"text\": \"Hi.\", \"faults\": [\"stall\"]}], \"\": [{\"text\": \"Hi.\"}]}" &&
	cat >without.sh <<-\END &&
		ask() { curl -s "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"user\": \"<$1>\"}" $2; }
		case $TRIALBOX_TASK in
		side) ask first; ask side & sleep 1 ;;
		stall) ask stall -m1; ask stall; sleep 99 ;;
		esac
	END
	model_experiment x.lua "$(tasks_for side stall), environment = { limits = { time = \"4s\" } },
		agents = { { id = 1, provider = \"openai\", models = \"m\", run = tb.read \"without.sh\" } }" &&
	tb_keyed run x.lua --out without -j2 &&
	is "[[\"failed\",\"exit\",null],[\"failed\",\"timeout\",null]]" "$(rows without "map([.status, .ended, .lost_attempts])")"
'

test_expect_success 'a trial that floods or stalls the gateway holds up no other' '
	script_provider "$TURNS" && cat >abuse.py <<-\END &&
		import os, socket, sys
		address = "127.0.0.1", int(os.environ["TRIALBOX_ENDPOINT"].split(":")[2])
		def send(data):
		    connection = socket.create_connection(address)
		    connection.sendall(data)
		    return connection
		def post(body, length=None):
		    return send(b"POST /v1/responses HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (length or len(body), body))
		for each in (post(b"", 1 << 40), post(b"[" + b"0," * 1000000 + b"0]"), post(b"[" * 100000),
		             send(b"x" * 70000), send(b"\0\xff\r\n\r\n"),
		             send(b"POST /v1/responses HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n")):
		    print(each.recv(12).decode()[9:], end=" ", flush=True)
		held = [post(b"{", 1000) for _ in range(200)]
		print("{\"kind\": \"message\", \"text\": \"holding\"}", file=open(os.environ["TRIALBOX_STEPS"], "a"), flush=True)
		held[0].recv(1)
	END
	cat >hooks.lua <<-\END &&
		local abuser
		return {
		  on_start = function(trial)
		    while trial.agent ~= "abuser" and not abuser do os.execute("sleep 0.05") end
		  end,
		  on_step = function(trial, step) if step.text == "holding" then abuser = trial end end,
		  on_finish = function(trial) if trial ~= abuser then abuser:stop("the other is done") end end,
		}
	END
	model_experiment x.lua "hooks = { (require \"hooks\") }, agents = { client(\"chat\", \"stream\"),
		{ id = \"abuser\", provider = \"openai\", models = \"m\", run = { \"python3\", \"-c\", tb.read \"abuse.py\" } } }" &&
	tb_keyed run x.lua --out abused -j2 && is "413 400 400 400 400 400 " "$(cat abused/trials/t2/stdout)" &&
	is "[[\"passed\",\"exit\"],[\"failed\",\"stopped\"]]" "$(rows abused "map([.status, .ended])")"
'

test_expect_success "an agent that does not read its reply does not keep the provider's only turn" '
	script_provider "{\"deaf\": [{\"text\": \"0123456789\", \"repeat\": 1200000}], \"\": [{\"text\": \"Hello.\"}]}" &&
	cat >deaf.sh <<-\END &&
		ask() { curl -s "$OPENAI_BASE_URL/chat/completions" -d "{\"model\": \"m\", \"stream\": true, \"user\": \"$1\"}"; }
		ask deaf | { head -c 1 >started; sleep 600; } &
		until test -s started; do sleep 0.05; done
		ask other | grep -q DONE && touch done
	END
	model_experiment x.lua "providers = { openai = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\", concurrency = 1 } },
		environment = { limits = { time = 100 } },
		agents = { { id = 1, provider = \"openai\", models = \"m\", run = tb.read \"deaf.sh\" } }" &&
	tb_keyed run x.lua --out deaf && is "[\"passed\",\"exit\"]" "$(rows deaf ".[0] | [.status, .ended]")"
'

test_expect_success 'a flood of calls gets no more of them than the budget has' '
	script_provider "$TURNS" && model_experiment x.lua "budget = { trial = { calls = 20 } },
		agents = { { id = 1, provider = \"openai\", models = \"m\",
			run = [[curl -sZ \"\$OPENAI_BASE_URL/responses?[1-500]\" -d {\\\"model\\\":\\\"m\\\"}]] } }" &&
	tb_keyed run x.lua --out flood && is "[\"budget\",20]" "$(rows flood ".[0] | [.ended, .calls]")" &&
	test "$(requests length)" -le 20
'

gateway_of() {
	ps -o pid=,comm= --ppid "$1" | awk '/trialbox-gatewa/ { print $1 }'
}

test_expect_success 'a gateway that dies is started again, and its trial runs again' '
	script_provider "$(echo "$TURNS" | jq ".[0].faults = [\"stall\"]")" &&
	model_experiment x.lua "agents = { client(\"chat\", \"whole\") }" &&
	{ exec_as $ADA LAB_KEY=$PROVIDER_KEY trialbox run x.lua --out died & } && run=$! &&
	eventually 30 test -s /media/provider.log && gateway=$(gateway_of $run) &&
	lacks /proc/$gateway/cmdline "$PROVIDER_KEY" && kill -9 $gateway && wait $run &&
	is "[\"passed\",\"the gateway ended unexpectedly\"]" "$(rows died ".[0] | [.status, .lost_attempts[0].error]")"
'

test_expect_success 'the gateway ends with its run, however that ends' '
	for signal in TERM KILL; do
		script_provider "[{\"fault\": \"stall\"}]" &&
		{ exec_as $ADA LAB_KEY=$PROVIDER_KEY trialbox run x.lua --out $signal & } && run=$! &&
		eventually 30 test -s /media/provider.log && gateway=$(gateway_of $run) && test -n "$gateway" &&
		kill -$signal $run && ! wait $run && eventually 20 test ! -e /proc/$gateway/fd/0 &&
		is 0 "$(rows $signal length)" || return 1
	done
'

finish
