#!/bin/bash
test_description='the shell agent, agents'\'' options, and a treatment'\''s tools and skills'
. "$(dirname "$0")/provider/lib.sh"

# experiment FILE AGENTS [MORE]
experiment() {
	cat >"$1" <<-EOF
		local tb = require "trialbox"
		local function lab(api) return { api = api, url = "$PROVIDER_URL", key_env = "LAB_KEY" } end
		local function shell(provider, effort, params)
		  return tb.agents.shell { id = provider, provider = provider, models = "m", effort = effort, params = params }
		end
		return tb.experiment {
		  providers = { anthropic = lab "anthropic", openai = lab "openai", gemini = lab "gemini",
		                vllm = lab "openai" },
		  tasks = { { id = "greet", prompt = "Write the greeting.", verify = "grep -x hello greeting" } },
		  agents = { $2 },
		  ${3:-}
		}
	EOF
}

# commands COMMAND... has the model run each, and then say that it is done.
commands() {
	script_provider "$(jq -n '[$ARGS.positional[] | {reasoning: "Next.", shy: true,
		tool: {name: "shell", input: {command: .}}}] + [{text: "Done."}]' --args "$@")"
}

result() {
	jq -rs "map(select(.kind == \"tool_result\"))[$2].text" "$1/trials/t1/steps.jsonl"
}

# rejects TEXT AGENTS [MORE]
rejects() {
	experiment bad.lua "$2" "${3:-}" && refused "$1" tb_keyed check bad.lua && has /media/refusal bad.lua:
}

test_expect_success 'it solves a task over each of the four APIs, at the effort given' '
	experiment four.lua "shell(\"anthropic\", \"low\"), shell(\"openai\", \"high\"),
		shell(\"vllm\", \"medium\"), shell(\"gemini\", 512)" &&
	commands "echo é >&2; exit 3" "echo hello >greeting" && tb_keyed run four.lua --out four &&
	is "[[\"passed\",300,60,\"2\"]]" \
		"$(rows four "map([.status, .tokens.input, .tokens.output, .notes.agent_version]) | unique")" &&
	is "[[\"anthropic\",\"low\"],[\"chat\",\"medium\"],[\"gemini\",512],[\"responses\",\"high\"]]" \
		"$(requests "map([.api, (.body | .output_config.effort // .reasoning.effort // .reasoning_effort //
			.generationConfig.thinkingConfig.thinkingBudget)]) | unique")" &&
	is "\"Next.|echo é >&2; exit 3|Exit code 3\\né\\n|Next.|echo hello >greeting|Exit code 0\\n|Done.\"" \
		"$(for t in four/trials/*; do jq -s "map(.text) | join(\"|\")" $t/steps.jsonl; done | sort -u)" &&
	is 2 "$(requests "map(select(.turn == 2 and (.body | tostring | contains(\"c2lnbmVk\")))) | length")" &&
	is true "$(requests "all(.body.stream or (.path | endswith(\"alt=sse\")))")"
'

test_expect_success 'params reach each API in its own words' '
	experiment params.lua "shell(\"anthropic\", nil, { temperature = 0.5, top_k = 3 }),
		shell(\"openai\", \"low\", { max_tokens = 99, reasoning = { summary = \"detailed\" } }),
		shell(\"vllm\", nil, { temperature = 0, seed = 7, max_tokens = 99, stream = false }),
		shell(\"gemini\", 512, { seed = 7, max_tokens = 99, generationConfig = { topP = 0.5 } })" &&
	commands "echo hello >greeting" && tb_keyed run params.lua --out params --fail-under 1 &&
	requests "map(select(.turn == 0)) | sort_by(.api)[].body |
		del(.model, .messages, .input, .contents, .tools, .system, .instructions, .systemInstruction)" >sent &&
	is "7 32000" "$(rows params ".[2].notes.params.seed") $(rows params ".[0].notes.max_tokens")" &&
	diff - sent <<-END
		{"cache_control":{"type":"ephemeral"},"max_tokens":32000,"stream":true,"temperature":0.5,"top_k":3}
		{"max_tokens":99,"seed":7,"temperature":0}
		{"generationConfig":{"maxOutputTokens":99,"seed":7,"thinkingConfig":{"includeThoughts":true,"thinkingBudget":512},"topP":0.5}}
		{"include":["reasoning.encrypted_content"],"max_output_tokens":99,"reasoning":{"effort":"low","summary":"detailed"},"store":false,"stream":true}
	END
'

test_expect_success 'Claude may use its whole length, whatever the cap on output, and thinks only if asked' '
	experiment long.lua "tb.agents.shell { models = { \"claude-opus-5-6\", \"claude-haiku-4-5\", \"claude-opus-4-20250514\" } },
		tb.agents.shell { id = \"old\", models = \"claude-x\", version = \"1\" }" \
		"environment = { limits = { output = \"64K\" } }" &&
	script_provider "[{\"text\": \"word \", \"repeat\": 40000,
		\"tool\": {\"name\": \"shell\", \"input\": {\"command\": \"echo hello >greeting\"}}}, {\"text\": \"Done.\"}]" &&
	tb_keyed run long.lua --out long-reply --fail-under 1 &&
	is "[[\"claude-haiku-4-5\",64000,null],[\"claude-opus-4-20250514\",32000,null],[\"claude-opus-5-6\",128000,null],[\"claude-x\",16000,null]]" \
		"$(requests "map(.body | [.model, .max_tokens, .thinking]) | unique")"
'

# Each model of replies.jq gives a first reply of an odd shape. What the agent sends next is checked there too.
test_expect_success 'it copes with replies that are refused, cut off, malformed or of an odd shape' '
	jq -nf "$TESTS/shell-agent/replies.jq" >cases.json &&
	experiment odd.lua "$(jq -r "to_entries[] |
		\"tb.agents.shell { id = \(.key | @json), models = \(.key | @json), provider = \(.value.provider | @json) },\"" cases.json)" &&
	script_provider "$(jq "{\"so nothing was run\": .mended.script, \"was cut off\": .mended.script} + map_values(.script)" cases.json)" &&
	tb_keyed run odd.lua --out odd &&
	is "$(jq -Sc "map_values([.status, .calls])" cases.json)" "$(rows odd "map({(.agent): [.status, .calls]}) | add" | jq -Sc .)" &&
	for model in $(jq -r "map_values(select(.sends)) | keys[]" cases.json); do
		is "$(jq -Sc ".[\"$model\"].sends" cases.json)" "$(requests "map(select(.path + .body.model | contains(\"$model\")))[1].body |
			(.contents // .input // .messages | map(select(.role != \"system\")))[1]" | jq -Sc .)" || return 1
	done
'

test_expect_success 'it gives up after five malformed calls, and a refused request after one is not another' '
	experiment stuck.lua "shell \"vllm\"" &&
	malformed="{\"status\": 500, \"body\": {\"error\": \"error parsing tool call\"}}" &&
	script_provider "[{\"raw\": $malformed}]" && tb_keyed run stuck.lua --out stuck &&
	is "[\"failed\",5]" "$(rows stuck ".[0] | [.status, .calls]")" &&
	script_provider "{\"so nothing was run\": [{\"fault\": 400}], \"\": [{\"raw\": $malformed}]}" &&
	tb_keyed run stuck.lua --out refused && is "[\"failed\",2]" "$(rows refused ".[0] | [.status, .calls]")"
'

test_expect_success 'a stream that breaks is asked for again; one that always does is an error' '
	script_provider "[{\"faults\": [\"cut-late\"], \"text\": \"So.\",
		\"tool\": {\"name\": \"shell\", \"input\": {\"command\": \"echo hello >greeting\"}}}, {\"text\": \"Done.\"}]" &&
	experiment broken.lua "shell \"anthropic\"" && tb_keyed run broken.lua --out mended --fail-under 1 &&
	is null "$(rows mended ".[0].lost_attempts")" &&
	script_provider "[{\"fault\": \"cut-late\", \"text\": \"So.\"}]" && test_must_fail tb_keyed run broken.lua --out broken &&
	is "[\"error\"]" "$(rows broken "map(.status)")"
'

test_expect_success 'long, binary and slow output, and a server left running, do not end it' '
	experiment rough.lua "tb.agents.shell { models = \"claude-x\", command_time = \"3s\" }" &&
	commands "seq 100000" "printf \"a\\\\0\\\\377b\"" "sleep 600" "sleep 600 & echo hello >greeting" &&
	tb_keyed run rough.lua --out rough && is "[\"passed\"]" "$(rows rough "map(.status)")" &&
	result rough 0 >long && has long "bytes left out" && has long 100000 && test $(wc -c <long) -lt 17000 &&
	result rough 2 >slow && has slow "taking too long" && is "Exit code 0" "$(result rough 3)"
'

test_expect_success 'a call of an unknown tool is answered; a refused request is an error' '
	experiment one.lua "shell \"vllm\"" &&
	script_provider "[{\"tool\": {\"name\": \"edit\", \"input\": {}}}, {\"text\": \"Oh.\"}]" &&
	tb_keyed run one.lua --out unknown && result unknown 0 >said && has said "The only tool is" &&
	script_provider "[{\"fault\": 400}]" && test_must_fail tb_keyed run one.lua --out bad &&
	is "[\"error\"]" "$(rows bad "map(.status)")"
'

test_expect_success 'a conversation that outgrows the model ends, and is still verified' '
	script_provider "[{\"tool\": {\"name\": \"shell\", \"input\": {\"command\": \"echo hello >greeting\"}}},
		{\"fault\": 400}]" && tb_keyed run one.lua --out outgrown &&
	is "[\"passed\",1]" "$(rows outgrown ".[0] | [.status, (.friction | length)]")"
'

test_expect_success 'it stops at the budget, and is still verified' '
	experiment spent.lua "shell \"gemini\"" "budget = { trial = { calls = 2 } }" &&
	commands "echo hello >greeting" true true && tb_keyed run spent.lua --out spent &&
	is "[\"passed\",\"budget\"]" "$(rows spent ".[0] | [.status, .ended]")" &&
	tb report spent >report && has report "The limit \`budget.trial.calls\` = 2 ended 1 of 1 trial"
'

test_expect_success 'the report names a default budget that ends trials' '
	experiment default.lua "shell \"gemini\"" &&
	script_provider "[{\"tool\": {\"name\": \"shell\", \"input\": {\"command\": \"true\"}}, \"usage\": {\"input\": 50000000}}]" &&
	tb_keyed run default.lua --out default >said && has said "The default \`budget.trial.tokens\` = 50000000 ended 1 of 1 trial"
'

test_expect_success 'a treatment adds tools and skills, and the result says which were used' '
	mkdir greet && printf "%s\n" "#!/bin/sh" "echo hello >greeting" >hail &&
	printf "%s\n" --- "name: manners" "description: How one greets." --- "Use hail." >greet/SKILL.md &&
	experiment more.lua "shell \"anthropic\"" "treatments = { { id = \"plain\" },
		{ id = \"more\", tools = { \"hail\", idle = { text = \"\" } }, skills = { \"greet\" } } }" &&
	commands "cat \$TRIALBOX_SKILLS/manners/SKILL.md" "echo idle; A=1 timeout 50 hail" &&
	tb_keyed run more.lua --out more &&
	is "[[\"failed\",null,null,null],[\"passed\",true,false,true]]" \
		"$(rows more "map([.status, (.notes | .used_tool_hail, .used_tool_idle, .used_skill_manners)])")" &&
	is 3 "$(requests "map(select(.body.system | contains(\"How one greets.\"))) | length")"
'

test_expect_success 'check shows what an arm adds; any agent finds the MCP servers' '
	experiment mcp.lua "{ id = \"mine\", run = \"cat \$TRIALBOX_MCP; /opt/treatment/mcp/echo\" }" "
		treatments = { { id = \"plain\" }, { id = \"more\", tools = \"hail\", skills = \"greet\", mcp = {
			echo = { run = { \"sh\", \"-c\", \"ls; printenv A\" }, files = \"greet\", env = { A = \"a  b\" } },
			web = { url = \"http://localhost:9/mcp\" } } } }" &&
	tb check mcp.lua | grep "mine · more" >arm && has arm "fixture hail" && has arm "fixture greet" &&
	has arm mcp/echo && tb run mcp.lua --out mcp && has mcp/trials/t2/stdout "}SKILL.md" &&
	has mcp/trials/t2/stdout "a  b" &&
	has mcp/trials/t2/stdout "\"web\":{\"type\":\"http\",\"url\":\"http://localhost:9/mcp\"}"
'

test_expect_success 'mistakes in an agent are refused' '
	rejects "needs a model" "tb.agents.codex {}" &&
	rejects "did you mean \"effort\"" "tb.agents.gemini_cli { models = \"m\", efort = 1 }" &&
	rejects "must be an exact one" "tb.agents.codex { models = \"m\", version = \"latest\" }" &&
	rejects "must be an exact one" "tb.agents.codex { models = \"m\", version = \"1.0.0/../x\" }" &&
	rejects "must be one of low" "tb.agents.claude_code { models = \"m\", effort = \"hi\" }" &&
	rejects "for the model \"m\"" "tb.agents.shell { models = \"m\" }" &&
	rejects "has only version" "tb.agents.shell { models = \"gpt-5\", version = \"3\" }" &&
	rejects "the anthropic API has no \`seed\`" "shell(\"anthropic\", nil, { seed = 1 })" &&
	rejects "but \"openai-chat\" has" "shell(\"openai\", nil, { seed = 1 })" &&
	rejects "must be a whole number above 0" "shell(\"vllm\", nil, { max_tokens = 0 })" &&
	rejects "use the option \`models\`" "shell(\"vllm\", nil, { model = \"n\" })" &&
	rejects "must be JSON" "shell(\"vllm\", nil, { stop = print })" &&
	rejects "not a number" "shell(\"vllm\", 100)"
'

test_expect_success 'mistakes in a treatment are refused' '
	treatment() { rejects "$1" "${3:-{ id = \"a\", run = \"true\" \}}" "treatments = { { id = \"t\", $2 } }"; } &&
	treatment "name of a tool" "tools = { [\"../x\"] = \"hail\" }" &&
	treatment "two tools are called \"hail\" (in treatments[1])" "tools = { \"hail\", \"greet/../hail\" }" &&
	treatment "No such file" "tools = { \"absent\" }" &&
	treatment "No such file" "skills = { \"absent\" }" &&
	mkdir bare && echo text >bare/SKILL.md && treatment "front matter" "skills = \"bare\"" &&
	printf "\357\273\277---\n" >bare/SKILL.md && treatment "a BOM" "skills = \"bare\"" &&
	treatment "needs either" "mcp = { x = {} }" &&
	treatment "name of an MCP server" "mcp = { { run = \"x\" } }" &&
	treatment "use MCP servers" "mcp = { x = { run = \"x\" } }" "shell \"vllm\""
'

finish
