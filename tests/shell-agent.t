#!/bin/bash
test_description='the shell agent, agents'\'' options, and a treatment'\''s tools and skills'
. "$(dirname "$0")/provider/lib.sh"

# experiment FILE AGENTS [MORE]
experiment() {
	cat >"$1" <<-EOF
		local tb = require "trialbox"
		local function lab(api) return { api = api, url = "$PROVIDER_URL", key_env = "LAB_KEY" } end
		local function shell(provider, effort)
		  return tb.agents.shell { id = provider, provider = provider, models = "m", effort = effort }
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
	is "[[\"passed\",300,60,\"1\"]]" \
		"$(rows four "map([.status, .tokens.input, .tokens.output, .notes.agent_version]) | unique")" &&
	is "[[\"anthropic\",\"low\"],[\"chat\",\"medium\"],[\"gemini\",512],[\"responses\",\"high\"]]" \
		"$(requests "map([.api, (.body | .output_config.effort // .reasoning.effort // .reasoning_effort //
			.generationConfig.thinkingConfig.thinkingBudget)]) | unique")" &&
	is "\"Next.|echo é >&2; exit 3|Exit code 3\\né\\n|Next.|echo hello >greeting|Exit code 0\\n|Done.\"" \
		"$(for t in four/trials/*; do jq -s "map(.text) | join(\"|\")" $t/steps.jsonl; done | sort -u)" &&
	is 2 "$(requests "map(select(.turn == 2 and (.body | tostring | contains(\"c2lnbmVk\")))) | length")"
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
	is "[\"passed\",\"budget\"]" "$(rows spent ".[0] | [.status, .ended]")"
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
	rejects "has only version" "tb.agents.shell { models = \"gpt-5\", version = \"2\" }" &&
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
