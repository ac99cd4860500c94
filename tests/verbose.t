#!/bin/bash
test_description='--verbose shows each step, and no secret'
. "$(dirname "$0")/run-lib.sh"

# in_order FILE TEXT... expects a line of the log with each text, in that order.
in_order() {
	local file=$1
	shift
	grep -E '^\[ *[0-9]+\.[0-9]{3}\] ' "$file" | tr '\n' ' ' | grep -q "$(printf '%s.*' "$@")" || { cat "$file" >&2 && false; }
}

test_expect_success 'a run shows the steps of its setup and its trial, on standard error' '
	write steps <<-"EOF" &&
		environment = { setup = "touch made", env = { PLAIN = "plain-value" }, secrets = { TOKEN = { env = "TOKEN" } },
			network = { allow = { "example.invalid" } }, services = { { id = "idle", run = "sleep 60" } } },
		tasks = { { id = "a", verify = "test -e done" } }, hooks = { on_start = function() end },
		agents = { sh("a", function(sandbox) sandbox:run { "touch", "done", "/tmp/" .. os.getenv "TOKEN" } end) },
	EOF
	as "$ADA" TOKEN=secret-value trialbox run steps.lua --verbose --out steps.run >out 2>log &&
	in_order log "build: starting a sandbox" "build: running" "build: collecting all changes" "build: closing" \
		"t1: beginning a" "t1: the sandbox is up" "t1: opening port 28412" "t1: starting the service .idle" \
		"t1: calling hooks.1..on_start" "t1: starting the agent" "t1: running touch" "t1: it ended with status 0" \
		"t1: the agent has ended (exit)" "t1: collecting" "t1: preparing the verifier" "t1: copying files into /workspace" \
		"t1: starting the verifier" "t1: recorded as passed" &&
	lacks log secret-value && lacks log plain-value && lacks out "t1: "
'

test_expect_success 'so do regrade and exec, and nothing does without the option' '
	as "$ADA" TOKEN=secret-value trialbox regrade steps.run --verbose 2>log && in_order log "t1: starting the verifier" &&
	is said "$(tb exec --verbose -e A=plain-value -- echo said 2>log)" && lacks log plain-value &&
	in_order log "exec: starting a sandbox" "exec: running echo" "exec: it ended with status 0" &&
	is --verbose "$(tb exec -- echo --verbose 2>&1)"
'

test_expect_success 'each command that starts sandboxes has it, and others refuse it' '
	for command in run check resume regrade rerun extend branch exec shell "image build" "image freeze" "image import"; do
		tb $command --help >help && has help --verbose || return 1
	done &&
	refused "unknown option" tb results steps.run --verbose && refused "did you mean --verbose" tb run --verbos steps.lua
'

finish
