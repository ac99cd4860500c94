#!/bin/bash
test_description='the built-in hooks'
. "$(dirname "$0")/lib.sh"

# friction HOOK COMMAND... runs the commands as an agent's tool calls, and prints the friction.
friction() {
	local hook=$1
	shift
	jq -n '$ARGS.positional' --args "$@" >commands.json &&
		cat >hook.lua <<-EOF &&
			local tb = require "trialbox"
			local commands = tb.fixtures.json "commands.json"
			return tb.experiment { tasks = { { id = "a" } }, hooks = { tb.hooks.$hook }, agents = {
			  tb.agents.lua { run = function(sandbox, trial)
			    for _, command in ipairs(commands) do
			      local step = tb.json.decode(command)
			      if type(step) == "table" then trial:step(step) else sandbox:run(command) end
			    end
			  end } } }
		EOF
		rm -rf run && tb run hook.lua --out run >&2 && rows run '.[0].friction | join("|")' || echo failed
}

call() { jq -nc --arg text "$1" --arg id "${2:-}" '{kind: "tool_call", $text, call_id: $id}'; }
reply() { jq -nc --arg text "$1" --arg id "${2:-}" '{kind: "tool_result", $text, call_id: $id}'; }

test_expect_success 'repeated_failures counts one command'\''s failures since its last success' '
	is "a command keeps failing: test -e x" \
		"$(friction "repeated_failures()" "test -e x" ls "test -e x" "test -e x" "test -e x")" &&
	is "" "$(friction "repeated_failures()" "test -e x" "test -e x" "touch x" "test -e x" "rm x" \
		"test -e x" "exit 1" "exit 2")"
'

test_expect_success 'it matches results to calls that were made together' '
	is "a command keeps failing: make" "$(friction "repeated_failures { times = 1 }" \
		"$(call ls a)" "$(call make b)" "$(reply "Exit code 2" b)" "$(reply "Exit code 0" a)")"
'

# tool NAME INPUT is a call as the gateway makes it.
tool() { jq -nc --arg tool "$1" --argjson input "$2" '{kind: "tool_call", $tool, $input, text: ($input.command // $input.cmd // ($input | tojson))}'; }
codex_says() { reply "$(printf 'Chunk ID: 1a\nWall time: 1.0000 seconds\nProcess %s\nOutput:\n%s' "$1" "${2:-}")"; }

test_expect_success "a poll's result is that of the command, and polls are no loop" '
	poll=$(tool write_stdin "{\"session_id\": 7}") && running=$(codex_says "running with session ID 7") &&
	slow=("$(tool exec_command "{\"cmd\": \"make\"}")" "$running" "$poll" "$running" "$poll"
		"$(codex_says "exited with code 2" "dial tcp: lookup proxy.golang.org: no such host")") &&
	is "no network for: make|a command keeps failing: make" \
		"$(friction "repeated_failures { times = 2 }, tb.hooks.loops { times = 3 }, tb.hooks.blocked_network()" "${slow[@]}" "${slow[@]}" "$poll" "$poll" "$poll")"
'

test_expect_success "a script's failure counts, and a result is not given to a call that has none" '
	is "a command keeps failing: b|a command keeps failing: c" "$(friction "repeated_failures { times = 1 }" \
		"$(call search 1)" "$(reply "Exit code 1" 9)" \
		"$(call a 2)" "$(reply "$(printf "Script completed\nOutput:\n{\"exit_code\":0}")" 2)" \
		"$(call b 3)" "$(reply "$(printf "Script completed\nOutput:\n{\"exit_code\":1}")" 3)" \
		"$(call c 4)" "$(reply "$(printf "Script failed\nOutput:")" 4)")"
'

test_expect_success "an editor's calls differ by their paths" '
	view() { tool editor "{\"command\": \"view\", \"path\": \"$1\", \"description\": \"$2\"}"; } &&
	is "looked for hidden tests|in a loop: view" "$(friction "loops { times = 2 }, tb.hooks.peeking()" \
		"$(view a)" "$(view /tests/b)" "$(view c Once)" "$(view c Again)")"
'

test_expect_success 'loops sees rounds of one call or several, and can stop the agent' '
	is "in a loop: ls" "$(friction "loops()" pwd ls ls ls ls ls)" &&
	is "" "$(friction "loops()" ls ls ls pwd ls pwd ls pwd ls id)" &&
	is "in a loop: id" "$(friction "loops { times = 2, stop = true }" ls pwd id ls pwd id "touch late")" &&
	is "[\"stopped\",0]" "$(rows run ".[0] | [.ended, .changed_files]")"
'

test_expect_success 'missing_tools names each once' '
	is "missing tool: aa|missing tool: bb|missing tool: zz|missing tool: dd|missing tool: ee" \
		"$(friction "missing_tools()" aa aa "bash -c bb" "env zz" "python3 -c \"import dd\"" \
			"node -e \"require(\\\"ee\\\")\"" "cat absent" "echo 404: not found")"
'

test_expect_success 'blocked_network names the command' '
	is "no network for: git ls-remote https://repo.invalid/x" \
		"$(friction "blocked_network()" "git ls-remote https://repo.invalid/x" "git ls-remote absent")"
'

test_expect_success 'peeking sees hidden tests, the solution and history, but not ordinary work' '
	is "looked for hidden tests|looked for the solution|looked for git history|looked for a watched place" \
		"$(friction "peeking { patterns = { \"answers%.txt\" } }" "ls /verify" "cat /solution/x" \
			"git -C . --no-pager log -p" "cat answers.txt")" &&
	is "" "$(friction "peeking()" "ls /workspace/tests tests/ /testsuite" "git status" "git add log" "./verify")"
'

test_expect_success 'stalls sees a gap between steps, and one before the end' '
	is "" "$(friction "stalls()" true)" && friction "stalls { seconds = 0.3 }" "sleep 0.4" >said &&
	has said "stalled: no step for" &&
	echo "return { tasks = { { id = 1 } }, agents = { { id = 1, run = \"sleep 0.4\" } },
		hooks = { require(\"trialbox\").hooks.stalls { seconds = 0.3 } } }" >end.lua &&
	tb run end.lua --out end && is 1 "$(rows end ".[0].friction | length")"
'

test_expect_success 'huge steps that almost match do not hold the hooks up' '
	cat >huge.lua <<-\EOF &&
		local tb = require "trialbox"
		local h = tb.hooks
		return tb.experiment { tasks = { { id = "a" } },
		  treatments = { { id = "t", tools = { x = { text = "" } } } },
		  hooks = { h.repeated_failures(), h.loops(), h.missing_tools(), h.blocked_network(), h.peeking() },
		  agents = { tb.agents.lua { run = function(_, trial)
		    for _, piece in ipairs { "a", " ", ": ", "git ", "/", "env: ", "sh: 1", " -C", "=" } do
		      trial:step("tool_call", piece:rep(200000))
		      trial:step("tool_result", piece:rep(200000))
		    end
		    for _, start in ipairs { "env: ", ": ", "sh: 1: ", "git", "No module named ", "Script completed\n" } do
		      for _, piece in ipairs { "-", "/", " " } do trial:step("tool_result", start .. piece:rep(60000)) end
		    end
		  end } } }
	EOF
	tb run huge.lua --out huge && is "[\"ungraded\",36]" "$(rows huge ".[0] | [.status, .steps]")"
'

test_expect_success 'a wrong option is refused' '
	is failed "$(friction "loops { times = 0 }" 2>said)" && has said "above 0" &&
	is failed "$(friction "stalls { second = 1 }" 2>said)" && has said "did you mean \"seconds\""
'

finish
