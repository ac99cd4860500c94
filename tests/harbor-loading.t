#!/bin/bash
test_description='TOML, and what tb.harbor makes of task folders'
. "$(dirname "$0")/run-lib.sh"
. "$TESTS/harbor-lib.sh"

# value LUA prints an expression's value as JSON, after anything that it printed.
value() {
	write value <<<"tasks = { { id = print(tb.json.encode(($1))) or 't' } }, agents = { sh('a', 'true') }" &&
		as "$ADA" TOKEN=of-the-caller trialbox check value.lua >value.out && sed '/^[[{"]/q' value.out && return
	cat value.out >&2 && false
}

# loaded FOLDER OPTIONS JQ_FILTER prints the filter's value for the first task.
loaded() {
	value "(function(task) task.verify.run = nil; return task end)(tb.harbor('$1', { $2 })[1])" | jq -c "$3"
}

# unsupported TEXT FILE=CONTENTS...
unsupported() {
	local text=$1
	shift
	rm -rf bad && task bad "$@" && refused "bad: $text" value 'tb.harbor "bad"'
}

cat >all.toml <<'END'
title = "a\tb \u00e5 \"q\"" # a comment
'lit.eral' = 'C:\n'
a.b."c d" = [1, -2_000, 0xff, 0o17, 0b11, 1.5, 2e3, true, [], { x.y = false }, # more
  9223372036854775807, ]
text = """
one \
   two ""three"""""
raw = '''
a\
b'''
when = [1979-05-27 07:32:00.5+02:00, 2024-02-29, 07:32:00]
[x.y]
[x]
z = 1
[[row]]
n = 1
[row.more]
m = 2
[[row]]
END

test_expect_success 'TOML is read as Python reads it, also with a BOM and CRLF' '
	python3 -c "import json, tomllib; print(json.dumps(tomllib.load(open(\"all.toml\", \"rb\"))
		| {\"when\": [\"1979-05-27 07:32:00.5+02:00\", \"2024-02-29\", \"07:32:00\"]}))" | jq -Sc . >expected &&
	value "tb.fixtures.toml \"all.toml\"" >out && has out 9223372036854775807 && is "$(cat expected)" "$(jq -Sc . out)" &&
	{ printf "\357\273\277" && sed "s/\$/\r/" all.toml; } >windows.toml &&
	is "$(cat out)" "$(value "tb.fixtures.toml \"windows.toml\"")"
'

cat >faulty <<'END'
a = 1\na = 2|line 2: a is defined twice
[a]\n[a]|line 2: a is defined twice
a = {}\n[a.b]|line 2: a is defined twice
a.b = 1\n[a]|line 2: a is defined twice
a = []\n[[a]]|line 2: a is defined twice
[a.b]\n[a]\nb.c = 1|line 3: b is defined twice
\na = "x|line 2: a string is not closed
a = "C:\\dir"|no known escape
a = "\\ud800"|no known escape
a = yes|yes is not a number
a = 01|01 is not
a = 1__0|1__0 is not
a = 9223372036854775808|up to 64 bits
a = 0x8000000000000000|up to 64 bits
a = 2023-02-29|2023-02-29 is not
a = 1 b = 2|the line should end
a = [1 2]|needs a comma
a = { b = 1,\n}|a key is missing
a = "\xff"|not UTF-8
a = "\a"|control character
END

test_expect_success 'faulty TOML is refused with its line and cause' '
	while IFS="|" read -r text why; do
		printf "%b\n" "$text" >bad.toml && refused "$why" value "tb.fixtures.toml \"bad.toml\"" || return 1
	done <faulty &&
	{ printf "a = " && head -c 100000 /dev/zero | tr "\0" "["; } >bad.toml &&
	refused "value.lua:2: bad.toml: line 1: values nest deeper" value "tb.fixtures.toml \"bad.toml\""
'

test_expect_success 'time-outs and limits, new and old, and those of the options' '
	task new "task.toml=agent.timeout_sec = 90.5
		verifier.timeout_sec = \"30\"
		environment = { cpus = 0.5, memory_mb = 512, storage_mb = 10240, build_timeout_sec = 60, gpus = 0 }" &&
	is "[{\"cpus\":1,\"disk\":\"10240M\",\"memory\":\"512M\",\"time\":90.5},30,60]" \
		"$(loaded new "" "[.environment.limits, .verify.time, .environment.base.time]")" &&
	task old "task.toml=environment = { memory = \"2G\", storage = \"10G\" }" &&
	is "[{\"disk\":\"1G\",\"memory\":\"2G\"},600]" "$(loaded old "limits = { disk = \"1G\" }" "[.environment.limits, .verify.time]")"
'

test_expect_success 'network modes of the agent, the verifier and the build' '
	hosts() {
		task net "task.toml=$1" &&
			loaded net "$2" "[.environment, .verify, .environment.base] | map(.network.allow | join(\"+\")) | join(\",\")"
	} &&
	is \"*,*,*\" "$(hosts "")" && is \"m,m,m\" "$(hosts "" "public = \"m\"")" &&
	is \",,*\" "$(hosts "environment.allow_internet = false")" &&
	is \",*,*\" "$(hosts "agent.network_mode = \"no-network\"")" &&
	is "\"a.org+[::1],,*\"" "$(hosts "environment = { network_mode = \"allowlist\", allowed_hosts = [\"A.org.\", \"::1\"] }
		verifier.network_mode = \"no-network\"")"
'

test_expect_success 'a variable is what the experiment passes, and never the caller'\''s' '
	task vars "task.toml=environment.env = { A = \"\${TOKEN:-none}\", B = \"x \${TOKEN}\" }
		verifier.env.C = \"\${TOKEN}\"" &&
	refused "vars: it needs \${TOKEN}" value "tb.harbor \"vars\"" &&
	is "[{\"A\":\"1\",\"B\":\"x \${TOKEN}\"},{\"C\":\"1\"}]" "$(loaded vars "env = { TOKEN = \"1\" }" "[.env, .verify.env]")" &&
	is "[null,{\"C\":{\"env\":\"MINE\"}}]" "$(loaded vars "secrets = { TOKEN = { env = \"MINE\" } }" "[.env.A, .verify.secrets]")" &&
	sed -i /verifier/d vars/task.toml && is \"none\" "$(loaded vars "" .env.A)"
'

test_expect_success 'the prompt loses its canary, a BOM and CRLF; metadata is kept' '
	task text "instruction.md=$(printf "\357\273\277<!-- a CANARY -->\r\n# canary\r\n\r\n  # Title\r\n# canary\r")" \
		"task.toml=metadata = { tags = [\"a\", 1], since = 2025-01-01 }" &&
	is "[\"text\",\"  # Title\\n# canary\\n\",[\"a\"],\"2025-01-01\"]" "$(loaded text/ "" "[.id, .prompt, .tags, .meta.since]")"
'

test_expect_success 'a ready-made image comes first, unless asked to build' '
	task made "task.toml=environment.docker_image = \"lab/made:1\"" && base=".environment.base | .image // .dockerfile" &&
	is \"lab/made:1\" "$(loaded made "" "$base")" && is \"made/environment/Dockerfile\" "$(loaded made "build = true" "$base")"
'

test_expect_success 'the entry point is that of the last stage' '
	entry() { task entry "environment/Dockerfile=$(printf "%b" "$1")" && loaded entry "" ".environment.services[1].run[:-3]"; } &&
	is "[\"/a\",\"b\"]" "$(entry "FROM x AS one\nentrypoint [\"/a\", \\\\\n# why\n \"b\"]\nFROM --platform=linux/amd64 ONE")" &&
	is "[\"/bin/sh\",\"-c\",\"a b\"]" "$(entry "FROM x\nENTRYPOINT a b\nCOPY <<END /f\nENTRYPOINT no\nEND")" &&
	is "[\"bash\",\"-ec\",\"a b\"]" "$(entry "FROM x\nSHELL [\"bash\", \"-ec\"]\nENTRYPOINT a b")" &&
	is "[]" "$(entry "FROM x\nENTRYPOINT a\nFROM y")" && is null "$(entry "FROM x\nENTRYPOINT a\nENTRYPOINT []")"
'

# Each line is a Dockerfile, and then its entry point and its user.
cat >dockerfiles <<'END'
# escape=`\nFROM x\nENTRYPOINT a `\n b\nUSER c|["a  b","c"]
# escape=`\nFROM x\nWORKDIR C:\\\nENTRYPOINT a|["a","root"]
FROM x\nRUN echo \\\\\nENTRYPOINT a|["a","root"]
FROM x\nRUN echo "a <<b"\nENTRYPOINT a|["a","root"]
FROM x\nRUN echo $((1 <<n))\nENTRYPOINT a|["a","root"]
FROM x\nLABEL a <<b\nENTRYPOINT a|["a","root"]
FROM x\nENTRYPOINT a\nRUN cat << END\nUSER no\nEND|["a","root"]
FROM x\nCOPY <<a.txt /\nUSER no\na.txt\nENTRYPOINT a|["a","root"]
FROM x\nENTRYPOINT a\nRUN <<END\n\tEND\nUSER no\nEND|["a","root"]
ARG U=c\nFROM x\nARG U G=1\nUSER ${U}:$G\nENTRYPOINT a|["a","c:1"]
ARG B=one\nFROM x AS one\nENV U "c"\nENTRYPOINT a\nFROM $B\nUSER ${V:-d}$U|["a","dc"]
FROM x\nENTRYPOINT ["a", 1]|["[\"a\", 1]","root"]
FROM x\nENTRYPOINT a \\|["a","root"]
FROM x\n# caf\351\nENTRYPOINT a|["a","root"]
FROM x\n# one\rUSER no\nENTRYPOINT a|["a","root"]
\357\273\277# escape=`\r\nFROM x\r\nENTRYPOINT a`\r\n # why\r\n\r\n b\r\nUSER c\r|["a b","c"]
END

test_expect_success 'a Dockerfile is read as the builder reads it' '
	while IFS="|" read -r text expected; do
		task read && printf "%b\n" "$text" >read/environment/Dockerfile &&
			is "$expected" "$(loaded read "" ".environment.services[1] | [.run[2], .user]")" || return 1
	done <dockerfiles
'

test_expect_success 'a Dockerfile'\''s health check is awaited' '
	task health "environment/Dockerfile=FROM x
		HEALTHCHECK --interval=2s --timeout=1s CMD up" &&
	is "[[\"/bin/sh\",\"-c\",\"up\"],9]" "$(loaded health "" ".environment.services[-1] | [.ready, .time]")"
'

test_expect_success 'tests that read the logs of Harbor'\''s agents are named' '
	task logs "tests/test_a.py=open(\"/logs/agent/trajectory.json\")" && loaded logs "" . 2>/dev/null
	has value.out "logs: tests/test_a.py reads /logs/agent/trajectory.json, which only"
'

test_expect_success 'a Dockerfile that can'\''t be parsed is refused with its line, or left out' '
	broken() { unsupported "environment/Dockerfile:$1" "environment/Dockerfile=$(printf "%b" "$2")"; } &&
	broken "1: the escape character" "# escape=x\nFROM x" && broken "1: the syntax other" "# syntax=other\nFROM x" &&
	broken "1001: it has more than 1000" "$(yes "FROM x" | head -n 1001)" &&
	broken "3: RUN: no line ends the text" "FROM x\n\nRUN <<END\ntrue" && task good &&
	value "{ #tb.harbor({ \"bad\", \"good\" }, { skip_unsupported = true }) }" >out &&
	has out "left out bad: environment/Dockerfile:3: RUN" && is "[1]" "$(tail -n 1 out)" &&
	printf "FROM x\nRUN \0" >bad/environment/Dockerfile && refused "Dockerfile:2: it has a NUL" value "tb.harbor \"bad\"" &&
	head -c 5M /dev/zero >bad/environment/Dockerfile && refused "Dockerfile is larger than 4 MiB" value "tb.harbor \"bad\""
'

cat >merged.yaml <<'END'
services:
  main:
    environment: { A: compose, B: "$A $CPUS" }
    mem_limit: 1g
    user: service
    volumes: ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}", "${CONTEXT_DIR}/Dockerfile:/seed:ro"]
  db: { image: x, cpus: 8 }
END
cat >merged.toml <<'END'
artifacts = ["/out", { source = "/dump", service = "db", exclude = ["./a", "*.pyc"] }]
agent = { timeout_sec = 28800, user = "nobody" }
[environment]
cpus = 16
memory_mb = 512
env.A = "toml"
mcp_servers = [{ name = "m", url = "http://db/sse" }]
[verifier]
environment = { allow_internet = false, cpus = 4 }
collect = [{ command = "dump", service = "db", timeout_sec = 5 }, { command = "diff" }]
END

test_expect_success 'a Compose file goes over Harbor'\''s main, and a separate verifier has its own settings' '
	task merged "environment/docker-compose.yaml=$(cat merged.yaml)" "task.toml=$(cat merged.toml)" "tests/Dockerfile=FROM y" &&
	loaded merged "max_limits = { cpus = 2, time = \"1h\" }, container_limits = { disk = \"1G\" }" . >task.json &&
	part() { is "$1" "$(jq -c "$2" task.json)"; } &&
	part "[\"toml\",\"toml 16\",\"/seed\",\"sse\"]" "[.env.A, .env.B, .fixtures[0].at, (.fixtures[1].text | fromjson.mcpServers.m.type)]" &&
	part "[{\"cpus\":2,\"memory\":\"1024M\",\"time\":\"1h\"},{\"cpus\":2,\"disk\":\"1G\"},[\"/dump\"]]" \
		".environment | [.limits, .containers.db.limits, .containers.db.artifacts]" &&
	part "[\"merged/tests/Dockerfile\",{\"cpus\":2},{},null]" ".verify | [.environment.base.dockerfile, .environment.limits, .network.allow, .files]" &&
	part "[[\"diff\",\"service\",600],[\"dump\",null,5]]" ".verify.collect | map([.run[2], .user, .time])" &&
	part "{\"container\":\"db\",\"exclude\":[\"/a\",\"*.pyc\"],\"external_links\":false,\"path\":\"/dump\"}" ".verify.inputs[2]"
'

test_expect_success 'all tasks that can'\''t run are named at once' '
	for n in 1 2 3 4 5 6; do task many/$n task.toml=x; done && task many/7 && printf "\351" >many/7/instruction.md &&
	refused "7 of 7 tasks" value "tb.harbor \"many\"" && is 7 "$(grep -c "^can.t run many/" /media/refusal)"
'

test_expect_success 'what can'\''t run is refused by name' '
	unsupported "it needs a GPU, and a sandbox has none" "task.toml=environment.gpus = 1" &&
	unsupported "its verifier needs a GPU" "task.toml=verifier.environment.gpus = 1" &&
	unsupported "environment/docker-compose.yaml:1: services.main.env_file[1]: ../../all.toml leads out of bad" \
		"environment/docker-compose.yaml=services: { main: { env_file: [../../all.toml] } }" &&
	unsupported "environment/docker-compose.yaml:1: services.db.volumes[1]: \"main\" has this too, at /logs/verifier" \
		"environment/docker-compose.yaml=services: { db: { image: x, volumes: [\"\$HOST_VERIFIER_LOGS_PATH:/v\"] } }" &&
	ln -s ../../all.toml bad/environment/.env && refused ".env leads out of bad" value "tb.harbor \"bad\"" &&
	mv bad/environment/{.env,link} && echo "services: { main: { volumes: [./link:/x] } }" >bad/environment/docker-compose.yaml &&
	refused "./link leads out of bad" value "tb.harbor \"bad\"" &&
	unsupported "it needs Windows" "task.toml=environment.os = \"Windows\"" &&
	unsupported "it needs a TPU" "task.toml=environment.tpu.type = \"v4\"" &&
	unsupported "task.toml: a step has no name" "task.toml=[[steps]]" &&
	unsupported "its agent must go on with the conversation in trajectory.json" "trajectory.json={}" &&
	unsupported "it needs several agents" "task.toml=[agents.a]" &&
	unsupported "task.toml: verifier.collect has no command" "task.toml=[[verifier.collect]]" &&
	unsupported "task.toml: artifacts names the service \"db\"" "task.toml=artifacts = [{ source = \"/a\", service = \"db\" }]" &&
	unsupported "it needs a range of addresses" "task.toml=agent = { network_mode = \"allowlist\", allowed_hosts = [\"10.0.0.0/8\"] }" &&
	unsupported "its MCP server \"m\" needs HTTP headers" "task.toml=environment.mcp_servers = [{ name = \"m\", headers.a = \"b\" }]" &&
	unsupported "its task.toml has the schema 3.0" "task.toml=schema_version = \"3.0\"" &&
	unsupported "task.toml: line 1" task.toml=x &&
	unsupported "task.toml: environment.cpus must be a number" "task.toml=environment.cpus = \"two\"" &&
	unsupported "task.toml: agent.network_mode is \"none\"" "task.toml=agent.network_mode = \"none\"" &&
	unsupported "task.toml: allowed_hosts needs" "task.toml=agent.allowed_hosts = [\"a.org\"]" &&
	unsupported "its instruction.md is empty" instruction.md= &&
	unsupported "its tests/test.sh has Windows line ends" "tests/test.sh=$(printf "true\r")" &&
	task bad && printf "caf\351" >bad/instruction.md && refused "instruction.md: line 1 is not UTF-8" value "tb.harbor \"bad\"" &&
	task bad && rm bad/environment/Dockerfile && refused "no environment/Dockerfile" value "tb.harbor \"bad\"" &&
	task bad && rm bad/tests/test.sh && refused "it has no tests/test.sh" value "tb.harbor \"bad\"" &&
	mv bad/task.toml bad/task.yaml && refused "older layout" value "tb.harbor \"bad\""
'

test_expect_success 'a folder of tasks: all run, or the others are named' '
	task "set[1]/a" && task "set[1]/b" "task.toml=environment.gpus = 1" && task "set[1]/c" && mkdir "set[1]/docs" &&
	ids() { value "(function(all) for i, task in ipairs(all) do all[i] = task.id end return all end)(tb.harbor($1))"; } &&
	refused "value.lua:2: tb.harbor: 1 of 3 tasks" ids "\"set[1]\"" &&
	is "left out set[1]/b: it needs a GPU, and a sandbox has none
[\"a\",\"c\"]" "$(ids "\"set[1]\", { skip_unsupported = true }")" &&
	is "[\"a\",\"c\",\"new\"]" "$(ids "{ \"set[1]\", \"new\" }, { except = \"b\" }")" &&
	refused "names \"z\"" ids "\"set[1]\", { except = \"z\" }" && refused "no task.toml in absent" ids "\"absent\"" &&
	task "$(printf "odd/a\nb")" && refused "a line break" ids "\"odd\"" &&
	refused "did you mean \"swap\"" ids "\"new\", { swapp = {} }" && refused "must be a table" ids "\"new\", { swap = \"x\" }"
'

test_expect_success 'a task'\''s MCP servers are not hidden by a treatment'\''s, or lost on an agent' '
	task mcp "task.toml=environment.mcp_servers = [{ name = \"m\", transport = \"stdio\", command = \"c\" }]" &&
	write x <<<"tasks = tb.harbor \"mcp\", agents = { sh(\"a\", \"true\") }, treatments = { { id = \"t\", mcp = { n = { run = \"d\" } } } }" &&
	refused "brings its own" tb check x.lua &&
	write x <<<"tasks = tb.harbor \"mcp\", agents = { tb.agents.shell { models = \"claude-x\" } }" &&
	refused "which the task \"mcp\" needs" tb check x.lua
'

finish
