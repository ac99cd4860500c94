#!/bin/bash
test_description='workers: keys, budgets, proofs, takeovers, and a far end that lies'
. "$(dirname "$0")/remote-lib.sh"

SOLVE='[{"tool": {"name": "sh", "input": {"command": "touch done"}}}, {"text": "Done."}]'
CHAT='agents = { client("chat", "whole") }'
SQ=\'

# worker RUN SHARE
worker() {
	exec_as "$ADA" LAB_KEY=$PROVIDER_KEY SLURM_ARRAY_TASK_ID="$2" timeout --foreground 100 trialbox worker share "$1" abc
}

test_expect_success 'keys and secrets get there, only those in use, and lie in no file or argv' '
	script_provider "$SOLVE" && echo "$PROVIDER_KEY" >/media/home/$ADA/key && echo from-a-file >token &&
	model_experiment keyed.lua "agents = { client(\"chat\", \"whole\", { provider = \"filed\" }), client(\"chat\", \"stream\", { provider = \"named\" }),
			client(\"responses\", \"whole\", { provider = \"cloud\" }) },
		providers = { filed = { api = \"openai\", url = \"$PROVIDER_URL\", key_file = \"~/key\" },
			cloud = { api = \"openai\", url = \"$PROVIDER_URL\", credentials = \"aws\", region = \"us-east-1\" },
			named = { api = \"openai\", url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\" } },
		environment = { target = { on = \"ssh://far\", env = \"WORD\" }, secrets = { A = { env = \"PASS\" }, B = { file = \"token\" } } },
		tasks = { { id = \"a\", verify = [[test -e done && test \"\${A##*-} \${B##*-}\" = \"variable file\"]] } },
		hooks = { tb.hook { on_start = function(trial)
			trial:annotate(\"seen\", tostring(os.getenv \"WORD\") .. tostring(os.getenv \"OPENAI_API_KEY\"))
			os.execute \"ps -ww -u $BOB -o netns,args | grep ^$(stat -Lc %i /proc/self/ns/net) >>$FAR_STORE/argv\" end } }" &&
	as $ADA LAB_KEY=$PROVIDER_KEY PASS=from-a-variable WORD=word OPENAI_API_KEY=unused \
		AWS_BEARER_TOKEN_BEDROCK=$PROVIDER_KEY trialbox run keyed.lua --out keyed &&
	is "[[\"passed\",\"wordnil\",\"127.0.0.1\"]]" "$(rows keyed "map([.status, .notes.seen, .provider_host]) | unique")" &&
	has $FAR_STORE/argv "worker share" &&
	for secret in $PROVIDER_KEY from-a-variable from-a-file; do
		lacks keyed $secret && lacks $FAR_STORE/remote $secret && lacks $FAR_STORE/argv $secret || return
	done
'

test_expect_success "the run's budget holds from one machine to the next" '
	script_provider "$SOLVE" && model_experiment x.lua "$CHAT, trials = 4, budget = { run = { calls = 3 } }" &&
	test_expect_code 1 tb_keyed run x.lua --out spend -j1 &&
	test_expect_code 1 tb_keyed resume spend -j1 --on ssh://far --budget calls=6 >out 2>&1 &&
	has out "stopped early: the run${SQ}s budget is spent: budget.run.calls is 6" && has out "spent in all: 6 calls" &&
	test_expect_code 1 tb_keyed resume spend --on local && is 6 "$(requests length)" && has_rows spend 2
'

test_expect_success 'and across workers that share a folder' '
	order spend 4 && jq ".budget = {calls: 5}" spend/work/order.json >new && mv new spend/work/order.json &&
	script_provider "$SOLVE" && for share in 0 1 2 3; do (worker spend $share) || return; done &&
	is 5 "$(requests length)" && has_rows spend 2
'

test_expect_success 'tasks are proved on the far machine, before money is spent' '
	script_provider "$SOLVE" && model_experiment x.lua "$CHAT, environment = { location = \"rack 4\" },
		tasks = { { id = \"a\", verify = \"test -e done\", solution = { run = \"touch \" .. io.open(\"/media/word\"):read() } } }" &&
	echo other >/media/word && refused "task a: its solution failed" tb_keyed run x.lua --out unproved --on ssh://far &&
	refused "task a: its solution failed" tb_keyed resume unproved &&
	is 0 "$(requests length)" && echo done >/media/word && tb_keyed run x.lua --out proved --on ssh://far && has_rows proved 1
'

test_expect_success 'what a plugin first pins during a trial on the far machine is drift' '
	experiment late "agents = { { id = \"a\", run = \"true # \" .. tb.pin(\"early\", os.date) } },
		tasks = { { id = \"a\", verify = function() return tb.pin(\"early\", os.date) and tb.pin(\"late\", os.date) ~= nil end } }" &&
	tb run late.lua --out late --on ssh://far && jq .lock.drift late/run.json >drift &&
	has drift "value:late was first used during a trial" && lacks drift value:early
'

test_expect_success 'a worker that was thought lost stands down, and each trial has one row and its own files' '
	experiment twice "trials = 4, $GATED" && open_gate && tb run twice.lua --out twice && order twice 1 && close_gate &&
	{ worker twice 0 & } && first=$! && eventually 30 has_rows twice 2 &&
	sleeper=$(ps -o pid= --ppid $first | xargs) && kill -STOP $sleeper && test_when_finished "kill -CONT $sleeper 2>/dev/null || true" &&
	open_gate && (worker twice 0) && has_rows twice 4 && is 2 "$(wc -l <twice/work/abc/0.2/journal.jsonl)" &&
	kill -CONT $sleeper && wait $first &&
	tail -n 1 twice/work/abc/0.2/journal.jsonl | sed "s/ungraded/failed/" >>twice/work/abc/0.1/journal.jsonl &&
	printf "\0\0\0\n{\"id\":\"t3\"" >>twice/work/abc/0.1/journal.jsonl &&
	as $ADA mkdir -p twice/work/abc/0.1/trials/t4 && echo late >twice/work/abc/0.1/trials/t4/steps.jsonl &&
	tb results twice >rows && tb show twice t4 >shown && has shown "$(jq -r .text twice/work/abc/0.2/trials/t4/steps.jsonl)" &&
	tb report twice && lacks rows failed && cp -a twice/work work &&
	tb cancel --abandon twice && is_whole twice && tb results twice | cmp - rows && tb show twice t4 | cmp - shown
'

test_expect_success 'taking rows in can be cut off and done again' '
	cp -a work twice/work && sed -i "3,\$d" twice/journal.jsonl && printf "{\"id\":\"t" >>twice/journal.jsonl &&
	rm -r twice/work/abc/0.2/trials/* twice/work/abc/0.1/trials/t1 && tb results twice | cmp - rows &&
	tb cancel --abandon twice && is_whole twice && tb results twice | cmp - rows && tb show twice t4 | cmp - shown
'

# liar ID KIND PATH makes $FAR/liar send a row with that id, and one entry of a tree.
liar() {
	cat >$FAR/liar <<-LIAR && chmod +x $FAR/liar
		#!/usr/bin/python3
		import struct, sys
		out = sys.stdout.buffer
		out.write(b'{"trialbox":"$(trialbox --version | cut -d" " -f2)"}\n'); out.flush(); input()
		out.write(b'{"row":{"id":"$1","status":"passed"}}\n+' + struct.pack("<HHIQQ", ord("$2"), 0o777, ${#3}, 6, 0))
		out.write(b'$3/media.{"ended":"cancelled"}\n'); out.flush(); sys.stdin.read()
	LIAR
}

test_expect_success 'what comes back can only be plain files of a trial of the run' '
	order twice 1 && sed -i "s|ssh://far|&$FAR/liar|" twice/work/order.json &&
	liar t1 f ../../../../escaped && refused "ssh://far" tb watch twice &&
	liar t1 f $WORK/escaped && refused "ssh://far" tb watch twice &&
	liar t1 l stdout && refused "is not a plain file" tb watch twice &&
	liar ../../escaped f stdout && refused "not one of this run" tb watch twice &&
	is "" "$(find $WORK -name escaped)" && has_rows twice 0 &&
	liar t1 f stdout && test_expect_code 1 tb watch twice && has_rows twice 1 &&
	is "644 /media" "$(stat -c %a twice/trials/t1/stdout) $(cat twice/trials/t1/stdout)"
'

finish
