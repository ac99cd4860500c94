#!/bin/bash
test_description='providers: URLs, headers, subscription logins, list prices and check --live'
. "$(dirname "$0")/provider/lib.sh"
. "$TESTS/docs-lib.sh"

URL=http://127.0.0.1:8901
LOGINS=/media/logins
AUTH=/media/home/$ADA/.codex/auth.json
mkdir $LOGINS
serve 8901 python3 "$TESTS/provider/logins.py" 8901 $LOGINS

seen() {
	jq -rsc "$1" $LOGINS/log
}

# experiment FILE LUA: in LUA, post(PROVIDER, ROUTE, { ... }) is an agent that prints its variables and one reply.
experiment() {
	: >$LOGINS/log && cat >"$1" <<-END
		local function post(provider, route, more)
		  local agent = { id = provider, provider = provider, models = "m", run = [[env; curl -sf -H "x-team: mine" \
		    -d "{\"model\": \"\$TRIALBOX_MODEL\"}" "\$TRIALBOX_ENDPOINT/v1/]] .. route .. '"' }
		  for key, value in pairs(more or {}) do agent[key] = value end
		  return agent
		end
		return { tasks = { id = "t" }, environment = { scratch = "memory" }, $2 }
	END
}

mistake() {
	experiment mistake.lua "$2" && refused "$1" tb check mistake.lua
}

test_expect_success 'a URL is used as given, with its query, headers and key header' '
	experiment x.lua "$(example docs/providers.md key_header | sed "s|https://llm.example.org|$URL|"),
		agents = post(\"lab\", \"chat/completions\")" && tb_keyed run x.lua --out given &&
	is "[\"/team/chat/completions?api-version=1\",\"$PROVIDER_KEY\",\"nlp\",null]" \
		"$(seen ".[] | [.path, (.headers | .[\"api-key\", \"x-team\", \"authorization\"])]")"
'

test_expect_success 'each API and predefined provider has its path and its header for the key' '
	experiment x.lua "providers = {
		azure = { url = \"$URL\", key_env = \"LAB_KEY\" },
		openrouter = { api = \"anthropic\", url = \"$URL/api/v1\", key_env = \"LAB_KEY\" },
		bare = { api = \"openai\", url = \"$URL/\", key_env = \"LAB_KEY\" },
		nested = { api = \"anthropic\", url = \"$URL/anthropic?a=/v2\", key_env = \"LAB_KEY\" } },
		agents = { post(\"azure\", \"responses\"), post(\"openrouter\", \"messages\"), post(\"bare\", \"responses\"),
			post(\"nested\", \"messages?beta=true\") }" && tb_keyed run x.lua --out paths -j1 &&
	seen ".[] | .path + \" \" + (.headers | to_entries[] | select(.value | endswith(\"$PROVIDER_KEY\")) | .key)" >out &&
	diff - out <<-\END
		/openai/v1/responses api-key
		/api/v1/messages authorization
		/v1/responses authorization
		/anthropic/v1/messages?a=/v2&beta=true x-api-key
	END
'

test_expect_success "Azure's usual key goes to Azure alone" '
	experiment x.lua "$(example docs/providers.md my-resource), agents = post(\"azure\", \"responses\")" &&
	refused "AZURE_OPENAI_API_KEY, which is not set" tb run x.lua --out no &&
	experiment x.lua "providers = { azure = { url = \"$URL\" } }, agents = post(\"azure\", \"responses\")" &&
	as $ADA AZURE_OPENAI_API_KEY=azure-key-1234 trialbox check x.lua --live && lacks $LOGINS/log azure-key &&
	mistake "\"azure\" must be declared" "agents = post(\"azure\", \"responses\")"
'

test_expect_success 'a header that would break a call, or record a key, is refused' '
	wrong() { mistake "$1" "providers = { openai = { $2 } }, agents = post(\"openai\", \"responses\")"; } &&
	wrong "one line of ASCII" "headers = { a = \"1\\r\\nb: 2\" }" && wrong "must name a header" "key_header = \"a: b\"" &&
	wrong "sets the header \"Host\" itself" "headers = { Host = \"a\" }" &&
	wrong "give \`key_env\` and \`key_header\`" "headers = { Authorization = \"Bearer a\" }" &&
	wrong "must be a URL" "url = \"$URL/#a\""
'

test_expect_success 'a subscription serves only its own program' '
	mistake "\"claude-subscription\" is a login for tb.agents.claude_code alone" \
		"agents = post(\"claude-subscription\", \"messages\")" &&
	mistake "tb.agents.codex alone" \
		"agents = require \"trialbox\".agents.shell { provider = \"chatgpt-subscription\", models = \"m\" }" &&
	mistake "tb.agents.codex alone" "agents = post(\"openai\", \"responses\"), verify = require \"trialbox\".graders.rubric {
		provider = \"chatgpt-subscription\", model = \"m\", criteria = { a = \"b\" } }" &&
	mistake "which no sandbox may hold" "secrets = { T = { env = \"CLAUDE_CODE_OAUTH_TOKEN\" } },
		agents = post(\"claude-subscription\", \"messages\", { program = \"claude_code\" })"
'

test_expect_success "Claude's token goes to the provider as a bearer's, and nowhere else" '
	experiment x.lua "providers = { [\"claude-subscription\"] = { url = \"$URL\", key_env = \"LAB_KEY\" } },
		agents = post(\"claude-subscription\", \"messages\", { program = \"claude_code\" })" && tb_keyed run x.lua --out claude &&
	is "[\"Bearer $PROVIDER_KEY\",null]" "$(seen ".[].headers | [.authorization, .[\"x-api-key\"]]")" &&
	has claude/trials/t1/stdout CLAUDE_CODE_OAUTH_TOKEN=trialbox-placeholder && has claude/trials/t1/stdout "Bearer ****" &&
	lacks claude/trials/t1/stdout ANTHROPIC_API_KEY && lacks claude "$PROVIDER_KEY"
'

# log_in ACCESS_TOKEN makes up a login of generation 1, and an experiment that uses it.
log_in() {
	echo 1 >$LOGINS/generation && mkdir -p "${AUTH%/*}" &&
		jq -n --arg token "$1" '{auth_mode: "chatgpt", tokens: {id_token: "identity-token", access_token: $token,
			refresh_token: "refresh-token-1", account_id: "account-1234"}}' >"$AUTH" && chown -R "$ADA" "${AUTH%/*}" &&
		experiment codex.lua "providers = { [\"chatgpt-subscription\"] = { url = \"$URL/codex\", key_file = \"$AUTH\" } },
			agents = post(\"chatgpt-subscription\", \"responses\", { program = \"codex\" })"
}

tb_codex() {
	as "$ADA" CODEX_REFRESH_TOKEN_URL_OVERRIDE=$URL/oauth/token "$@"
}

refreshes() {
	seen 'map(select(.path == "/oauth/token")) | length'
}

EXPIRED=e30.$(printf '{"exp": 1000}' | basenc --base64url | tr -d =).signature

test_expect_success "Codex's login is used as it is while it lasts, and is masked" '
	log_in access-token-1 && cp $AUTH before && tb_codex trialbox run codex.lua --out lasting && cmp before $AUTH &&
	is "[\"/codex/responses\",\"Bearer access-token-1\",\"account-1234\"]" \
		"$(seen ".[] | [.path, .headers[\"authorization\", \"chatgpt-account-id\"]]")" &&
	has lasting/trials/t1/stdout "Bearer ****" && lacks lasting access-token && lacks lasting refresh-token
'

test_expect_success 'a token that is refused is refreshed, and saved for Codex' '
	log_in access-token-0 && tb_codex trialbox run codex.lua --out renewed && is 1 "$(refreshes)" &&
	is "[\"chatgpt\",\"identity-token\",\"access-token-2\",\"refresh-token-2\",\"account-1234\"]" \
		"$(jq -c "[.auth_mode, .tokens[]]" $AUTH)" && is 600 "$(stat -c %a $AUTH)" &&
	has renewed/trials/t1/stdout "Bearer ****" && lacks renewed access-token
'

lock_is_open_twice() {
	test "$(find /proc/[0-9]*/fd -lname "$AUTH.trialbox-lock" 2>/dev/null | wc -l)" -ge 2
}

test_expect_success 'two runs at once refresh an expired login once' '
	log_in $EXPIRED && touch $LOGINS/hold && test_when_finished "rm -f $LOGINS/hold" &&
	{ tb_codex trialbox run codex.lua --out one & } && one=$! && { tb_codex trialbox run codex.lua --out two & } &&
	two=$! && eventually 60 lock_is_open_twice && rm $LOGINS/hold && wait $one && wait $two && is 1 "$(refreshes)" &&
	is refresh-token-2 "$(jq -r .tokens.refresh_token $AUTH)" && lacks $LOGINS/log $EXPIRED
'

test_expect_success 'a login is not refreshed where it could not be saved, nor in a copy' '
	log_in $EXPIRED && rm $AUTH.trialbox-lock && chmod a-w ${AUTH%/*} &&
	refused "refresh the ChatGPT login: $AUTH" tb_codex trialbox run codex.lua --out unsaved && chmod u+w ${AUTH%/*} &&
	sent=TRIALBOX_FILE_$(printf %s $AUTH | b2sum -l 256 | cut -c -32)=$(jq -c . $AUTH) && rm $AUTH &&
	refused "this machine has only a copy" tb_codex "$sent" trialbox run codex.lua --out copied && is 0 "$(refreshes)"
'

test_expect_success 'a login that is missing or has ended says what to do' '
	refused "codex login" tb_codex trialbox run codex.lua --out no && test ! -e no &&
	log_in $EXPIRED && echo 5 >$LOGINS/generation && cp $AUTH before &&
	refused "refused it; run \`codex login\`" tb_codex trialbox run codex.lua --out ended && cmp before $AUTH
'

test_expect_success 'current models have prices, under the names that each provider gives them' '
	experiment x.lua "providers = { lab = { api = \"openai\", url = \"$URL\" } }, agents = {
		post(\"anthropic\", \"\", { models = { \"claude-sonnet-5-6\", \"claude-haiku-4-5-20251001\", \"claude-opus-99\" } }),
		post(\"gemini\", \"\", { models = { \"gemini-4-hydrogen\", \"claude-haiku-4-5@20251001\" } }),
		post(\"openrouter\", \"\", { models = \"anthropic/claude-opus-5.6\" }),
		post(\"lab\", \"\", { models = { \"gpt-6.3-astra\", \"gpt-oss-20b\" } }) }" && tb check x.lua >out &&
	is "claude-opus-99 gpt-oss-20b" "$(sed -n "s/.*price of \(.*\) is unknown/\1/p" out | xargs)"
'

test_expect_success "Vertex's regions ask more for newer models" '
	experiment x.lua "providers = { vertex = { url = \"$URL\", key_env = \"HOME\", region = \"us-east5\" } },
		agents = post(\"vertex\", \"\", { run = \"true\", models = { \"claude-sonnet-4@20250514\", \"claude-sonnet-4-5@20250929\" } })" &&
	tb run x.lua --out regional &&
	is "[3,3.3,6.6,200000]" "$(jq -c ".list_prices.vertex | [.[\"claude-sonnet-4@20250514\"].input,
		(.[\"claude-sonnet-4-5@20250929\"] | .input, .long.input, .long.above)]" regional/run.json)"
'

test_expect_success 'a run keeps its list prices when the lists change' '
	experiment x.lua "providers = { lab = { api = \"openai\", url = \"$URL\" } }, budget = { trial = { cost = 1 } },
		agents = post(\"lab\", \"responses\", { models = \"gpt-6.3-astra\" })" && tb run x.lua --out early &&
	is 272000 "$(jq ".list_prices.lab[].long.above" early/run.json)" && test "$(rows early ".[0].cost")" != null &&
	list=/media/trialbox/share/trialbox/plugins/trialbox/plan/price_lists/openai.lua &&
	echo "return { [\"gpt-6.3-astra\"] = { input = 1000, output = 0 } }" >newer.lua &&
	mount --bind newer.lua $list && test_when_finished "umount $list" &&
	tb run x.lua --out late && is 0.1 "$(rows late ".[0].cost")" &&
	tb extend early --trials 2 && tb rerun early --out kept &&
	is "$(rows early "[.[0].cost]")" "$(rows kept "map(.cost) | unique")"
'

test_expect_success 'check --live calls each model once, and says what came of it' '
	script_provider "{\"broke\": [{\"fault\": 429}], \"\": [{\"reasoning\": \"Hm.\", \"text\": \"391\"}]}" &&
	model_experiment x.lua "agents = { client(\"anthropic\", \"whole\", { models = { \"m\", \"broke\" } }),
		client(\"responses\", \"whole\", { models = \"n\" }) }, treatments = { { id = \"a\" }, { id = \"b\" } },
		prices = { m = { input = 1, output = 5 } }" && tb_keyed check x.lua && is 0 "$(requests length)" &&
	test_expect_code 1 tb_keyed check x.lua --live >out 2>&1 &&
	is "[\"/v1/messages\",\"/v1/messages\",\"/v1/responses\"]" "$(requests "map(.path)")" &&
	has out "anthropic · m: works; 100 tokens in and 20 out, \$0.000200; reasoning came" &&
	has out "anthropic · broke: FAILED: " && has out "scripted status 429" && has out "1 of the live calls failed" &&
	has out "openai · n: works; 100 tokens in and 20 out, its price is unknown" &&
	tb_keyed check x.lua --live --model m && refused "LAB_KEY, which is not set" tb check x.lua --live &&
	log_in access-token-1 && tb_codex trialbox check codex.lua --live >out && has out "no call was made" && is 0 "$(seen length)"
'

finish
