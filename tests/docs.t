#!/bin/bash
test_description='the examples in the manual run as they stand'
. "$(dirname "$0")/provider/lib.sh"
. "$TESTS/docs-lib.sh"

ONE_TASK='tasks = { { id = "t" } }'

test_expect_success 'the README' '
	commit shop "shop.py=def discount(n): return 0" "tests/test_discount.py=import shop
def test_it(): assert shop.discount(200) == 20" && git -C shop tag v1.2 &&
	mkdir -p readme/docs && echo "n / 10" >readme/docs/hint &&
	printf "#!/bin/sh\nsed -i \"s,0,\$(cat docs/hint),\" shop.py\n" >readme/my-agent &&
	example README.md tb.experiment >readme/e.lua && tb run readme/e.lua --trials 1 --out readme.run &&
	is "baseline:0/1 docs:1/1" "$(outcomes readme.run treatment)" &&
	example README.md "trialbox init" | follow && has report.html careful
'

test_expect_success 'results, and a diff that applies' '
	example docs/page.md "--format html" | sed s/DIR/readme.run/ | follow && has report.html discount &&
	example docs/results.md "--status failed" | sed s/DIR/readme.run/ | follow >out &&
	has out "t1	discount	1 of 1 tests failed" && is 3 "$(wc -l <results.csv)" &&
	tb run readme/e.lua --treatment docs --trials 1 --out one.run && as $ADA cp -R shop copy &&
	example docs/debugging.md "--diff >" | sed "s|runs/first t3|../one.run t1|" | (cd copy && follow && as $ADA git apply t3.diff) &&
	has copy/shop.py "n / 10"
'

test_expect_success 'one command, and a shell' '
	commit made "Makefile=test: ; @echo tested in \$\$PWD" && example docs/sandbox.md "trialbox shell" >made.sh &&
	{ eventually 30 grep -q -e bash- -e @trialbox out && echo "echo \$USER has \$(ls); exit"; } |
		as $ADA env -C made timeout 60 script -qfec "sh -e ../made.sh" /dev/null >out &&
	has out "tested in /workspace" && has out "agent has Makefile"
'

test_expect_success 'a first experiment, and its folder' '
	example docs/experiments.md "Say hello" >hint.lua && tb run hint.lua --out hint.run &&
	is "baseline:0/3 hint:3/3" "$(outcomes hint.run treatment)" &&
	example docs/run-folder.md journal.jsonl | sed s,runs/first,hint.run, | follow >out &&
	has out "t1	greet	baseline	failed" && has out "Write a greeting"
'

test_expect_success 'a repo and a fixture' '
	example docs/inputs.md NOTES.md | try_part inputs "$ONE_TASK, agents = tb.agents.command { run = \"true\" },
		verify = [[test -f shop.py && grep -q cents NOTES.md]]" && is t:1/1 "$(outcomes inputs.run task)"
'

test_expect_success 'tasks from a data file' '
	printf "%s\n" "{\"id\": 1, \"question\": \"6 * 7\\n\", \"answer\": 42}" \
		"{\"id\": 2, \"question\": \"1 / 2\\n\", \"answer\": 0.5}" >questions.jsonl &&
	example docs/inputs.md questions.jsonl >data.lua && tb run data.lua --out data.run &&
	is "1:1/1 2:0/1" "$(outcomes data.run task)"
'

test_expect_success 'the library' '
	example docs/inputs.md "library add" | sed "s|https://git.example.org/shop.git|$WORK/shop|" | follow >out &&
	has out v1.2 && tb library list >out && lacks out v1.2
'

test_expect_success 'the plugin guide' '
	mkdir -p guide/trialbox/{fixtures,hooks} && chown $ADA guide && (cd guide &&
	example docs/plugins.md gmatch >trialbox/fixtures/lines.lua &&
	example docs/plugins.md on_start >trialbox/hooks/forbid.lua &&
	example docs/plugins.md tb.agents.lua >experiment.lua &&
	example docs/plugins.md "trialbox show" | follow >out && has out "wc can count them." &&
	is "passed 1" "$(rows run ".[0] | \"\(.status) \(.notes.commands)\"")" &&
	sed -i s/sudo/wc/ experiment.lua && tb run experiment.lua --out stopped &&
	is "failed stopped used wc" "$(rows stopped ".[0] | [.status, .ended, .friction[0]] | join(\" \")")" &&
	sed -i "s/word =/wrod =/" experiment.lua &&
	refused "experiment.lua:$(grep -n wrod experiment.lua | cut -d: -f1): tb.hooks.forbid: unknown key" tb check experiment.lua &&
	sed -i "s/wrod = \"wc\"//" experiment.lua &&
	refused "experiment.lua:$(grep -n forbid experiment.lua | cut -d: -f1): tb.hooks.forbid needs" tb check experiment.lua)
'

test_expect_success 'tb.pin, tb.glob and tb.load give a rerun what they gave the run' '
	mkdir "a[1]" && printf "\357\273\277one\r\ntwo\r" >"a[1]/x.txt" && echo first >clock && cat >kept.lua <<-"EOF" &&
		local tb = require "trialbox"
		local prompt = tb.load(tb.glob("*.txt", "a[1]")[1], "text") .. tb.pin("c", function() return io.open("clock"):read() end)
		return tb.experiment { tasks = { { id = "t", prompt = prompt } }, agents = { { id = "a", run = "cat" } } }
	EOF
	tb run kept.lua --out kept && rm -r "a[1]" clock && tb rerun kept --out again &&
	is one,two,first "$(paste -sd , again/trials/t1/stdout)"
'

test_expect_success 'built-in hooks' '
	example docs/hooks.md tb.hooks.loops | try_part hooks "$ONE_TASK,
		agents = tb.agents.lua { run = function(sandbox) while true do sandbox:run \"ls /verify\" end end }" &&
	is "[\"stopped\",3]" "$(rows hooks.run ".[0] | [.ended, (.friction | length)]")"
'

test_expect_success 'a treatment with tools, a skill and an MCP server' '
	mkdir -p bin skills/pricing servers/docs && echo "echo linted" >bin/lint &&
	printf -- "---\nname: pricing\ndescription: Prices.\n---\n" >skills/pricing/SKILL.md &&
	echo "import os; print(os.environ[\"LANGUAGE\"])" >servers/docs/server.py &&
	example docs/agents.md equipped | try_part equipped "$ONE_TASK, verify = [[test \$(cat ok) = linted-pricing-en ]],
		agents = tb.agents.command { run = [[true && today && echo \$(lint)-\$(ls \$TRIALBOX_SKILLS)-\$(
			\$(jq -r .mcpServers.docs.command \$TRIALBOX_MCP)) >ok]] }" &&
	is "baseline:0/1 equipped:1/1" "$(outcomes equipped.run treatment)"
'

test_expect_success 'a verifier with hidden files, and the verdicts of three agents' '
	mkdir checks && echo hello >checks/expected.txt &&
	example docs/grading.md greet.sh | try_part greet "agents = { tb.agents.solution(), { id = \"idle\", run = \"true\" } }" &&
	is "idle:0/1 solution:1/1" "$(outcomes greet.run agent)" &&
	echo "def add(a, b): return a - b" >calc.py && echo "import calc; assert calc.add(1, 2) == 3" >test_calc.py &&
	example docs/verdicts.md cheats | try_part verdicts "" &&
	is "breaks:failed:0 cheats:passed:1 fixes:passed:0" \
		"$(rows verdicts.run "map(\"\\(.agent):\\(.status):\\(.suspect | length)\") | sort | join(\" \")")"
'

test_expect_success 'test graders' '
	example docs/grading.md tb.graders.junit >lines && is 2 "$(wc -l <lines)" &&
	sed -n 1p lines | try_part pytest "$ONE_TASK, agents = tb.agents.command { run = \"true\" },
		fixtures = { text = \"def test_it(): pass\", at = \"tests/test_cart.py\" }" && is t:1/1 "$(outcomes pytest.run task)" &&
	sed -n 2p lines | try_part junit "$ONE_TASK, agents = tb.agents.command { run = \"true\" },
		fixtures = { text = [[require(\"node:test\")(\"it\", () => {})]], at = \"cart.test.js\" }" &&
	is t:1/1 "$(outcomes junit.run task)"
'

test_expect_success 'allowed hosts, and secrets' '
	example docs/connections.md pypi.org | try_part hosts "$ONE_TASK,
		agents = tb.agents.command { run = \"curl -s http://example.org/\" }" &&
	rows hosts.run ".[0].friction[0]" >out && has out example.org &&
	echo from-the-file >/media/home/$ADA/.lab-password &&
	example docs/connections.md GITHUB_TOKEN | try_part secrets "$ONE_TASK, agents = tb.agents.command { run = \"true\" },
		verify = [[test \$GITHUB_TOKEN/\$DB_PASSWORD = from-the-variable/from-the-file]]" LAB_TOKEN=from-the-variable &&
	is t:1/1 "$(outcomes secrets.run task)"
'

test_expect_success 'a price, and a judge' '
	script_provider "[{\"text\": \"{\\\"clear\\\": {\\\"score\\\": 1, \\\"reason\\\": \\\"a\\\"}, \\\"minimal\\\": {\\\"score\\\": 0.5, \\\"reason\\\": \\\"b\\\"}}\"}]" &&
	cp "$TESTS/provider/client.py" . &&
	{ example docs/models.md "prices =" && example docs/models.md tb.graders.rubric; } | try_part judged "$ONE_TASK,
		providers = { anthropic = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\" } },
		agents = { id = \"a\", provider = \"anthropic\", models = \"qwen3\", files = \"client.py\",
			run = \"python3 /agent/client.py anthropic stream\" }" LAB_KEY="$PROVIDER_KEY" &&
	is "[\"passed\",0.75,32]" "$(rows judged.run ".[0] | [.status, .score, (.cost * 1e6 | round)]")"
'

# An admin's commands, as root.
test_expect_success 'a new policy, and maintenance' '
	jq ".location = \"new\"" $POLICY >new.json &&
	example docs/policy.md "policy check" | sed "s/^sudo //; s/ ada / root /; s|/etc/trialbox/policy.json|$POLICY|" >admin.sh &&
	example docs/admin.md "drain on" | sed "s/^sudo //" >>admin.sh && lacks admin.sh " /etc" &&
	timeout 60 sh -e admin.sh && has $POLICY new && tb exec -- true
'

finish
