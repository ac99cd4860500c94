#!/bin/bash
test_description='the reference has the whole Lua API, and a test runs each example in the manual'
. "$(dirname "$0")/run-lib.sh"

ROOT=$TESTS/..

gaps() {
	python3 "$TESTS/complete.py" "$@" 2>&1
}

test_expect_success 'each block of Lua or shell is run by some test' '
	is "" "$(gaps examples "$ROOT")"
'

test_expect_success 'types.lua has each key that is read' '
	is "" "$(gaps keys "$ROOT")"
'

test_expect_success 'it has what tb exports, and no more' '
	write exports <<-"EOF" && tb check exports.lua | head -n 1 >exported &&
		tasks = { { id = print(tb.json.encode { trialbox = tb.keys(tb), ["trialbox.Json"] = tb.keys(tb.json) }) or "t" } },
		agents = { sh("a", "true") },
	EOF
	is "" "$(gaps exports "$ROOT" <exported)"
'

test_expect_success 'types.lua is what docs/make-lua-types prints' '
	"$ROOT/docs/make-lua-types" "$ROOT/plugins" >types.lua && diff "$ROOT/plugins/trialbox/types.lua" types.lua
'

test_expect_success 'docs/lua.md is what docs/make-lua-reference prints' '
	"$ROOT/docs/make-lua-reference" >lua.md && diff "$ROOT/docs/lua.md" lua.md
'

test_expect_success 'each of these checks finds a gap' '
	mkdir tree && cp -R "$ROOT"/{host,plugins} tree &&
	printf "\`\`\`sh\ntrue\n\`\`\`\n" >tree/NEW.md && is "NEW.md:1: no test runs this example" "$(gaps examples tree)" &&
	sed -i -E "/@field (pids|time_left|task_prompt|repos|quote|python|command_time|skip_unsupported|rubric)\?? /d" tree/plugins/trialbox/types.lua &&
	{ gaps keys tree && gaps exports tree <exported; } >out &&
	for key in pids time_left task_prompt repos quote python command_time skip_unsupported rubric; do
		has out $key || return 1
	done
'

finish
