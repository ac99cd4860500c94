# shellcheck shell=bash
# Sourced in place of ../lib.sh. It also gives the script a network namespace of its own, with no
# route out, and the scripted provider (see provider.py) at $PROVIDER_URL.
#
#   script_provider '[{"text": "Hello."}]' && tb_keyed run x.lua    # the key is in $LAB_KEY there
#   requests 'map(.body.model)'                                     # what the provider was sent
# shellcheck source=/dev/null
. "$(dirname "${BASH_SOURCE[0]}")/../offline-lib.sh"

PROVIDER_PORT=8900
# shellcheck disable=SC2034 # for the scripts
PROVIDER_URL=http://127.0.0.1:$PROVIDER_PORT
PROVIDER_KEY=sk-scripted-4f9a1c77e2b05d38

# script_provider JSON gives the provider a new script, and forgets earlier requests.
script_provider() {
	printf '%s\n' "$1" >/media/provider.json && : >/media/provider.log
}

# requests JQ_FILTER prints the filter's value for the list of requests since script_provider.
requests() {
	jq -rsc "$1" /media/provider.log
}

tb_keyed() {
	as "$ADA" LAB_KEY="$PROVIDER_KEY" trialbox "$@"
}

serve "$PROVIDER_PORT" python3 "$TESTS/provider/provider.py" "$PROVIDER_PORT" /media/provider.json \
	/media/provider.log "$PROVIDER_KEY"

# model_experiment FILE LUA writes an experiment with one task, which passes if the agent makes the
# file `done`. Its keys, which LUA may replace, include a provider for each API, named after it. In
# LUA, client("chat", "stream", { ... }) is an agent that is client.py, with any further keys.
model_experiment() {
	cp "$TESTS/provider/client.py" . &&
		{ sed "s|PROVIDER_URL|$PROVIDER_URL|" "$TESTS/provider/experiment.lua" && echo "return with { $2 }"; } >"$1"
}
