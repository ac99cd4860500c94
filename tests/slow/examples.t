#!/bin/bash
test_description='the examples that trialbox init writes'
. "$(dirname "$0")/../provider/lib.sh"
. "$TESTS/docs-lib.sh"
. "$TESTS/image-lib.sh"

test_expect_success 'the starter runs from any folder, and its agents differ' '
	tb init && tb check experiment.lua --solve >out && has out "1 of 1 tasks are proved" &&
	tb run experiment.lua >out && has out "trials 6 / 6" &&
	is "env: production-like · isolated · reproducible" "$(tail -n 1 out)" &&
	is "careful:passed hasty:failed" "$(rows runs/starter-* "map(.agent + \":\" + .status) | unique | join(\" \")")"
'

test_expect_success 'init overwrites nothing' '
	echo mine >experiment.lua && refused "exists already" tb init && is mine "$(cat experiment.lua)"
'

test_expect_success 'the shop gives 36 trials that show the docs to help, and its tasks are proved' '
	tb init --example shop shop && tb check --solve shop/experiment.lua >out && has out "9 of 9 tasks" &&
	tb run shop/experiment.lua --out shop/run >out && cat out &&
	is "36 [\"failed\",\"passed\"]" "$(rows shop/run "length, (map(.status) | unique)" | xargs -d "\n")" &&
	is true "$(rows shop/run "all(.steps > 3) and any(.friction == [\"gave up\"])")" &&
	tb report shop/run --format json | jq -r .finding | grep "docs is better than .*baseline"
'

test_expect_success 'a benchmark from a JSON Lines file' '
	example docs/examples.md "example jsonl" | follow >out && has out "3 of 3 tasks are proved" &&
	is "one-trick:1/3 solution:3/3" "$(outcomes jsonl/run agent)" && is leap-year:1/2 "$(outcomes jsonl/dates task)"
'

# Busybox stands in for Debian here, whose build is in slow/images.t.
test_expect_success 'tasks with their own commit, image and hidden test patch' '
	tiny_image debian:bookworm && example docs/examples.md "example commits" | sed "/image build --debian/d" | follow >out &&
	has out "2 of 2 tasks are proved" && is "cheat:0/2 solution:2/2" "$(outcomes commits/run agent)" &&
	sed -i "s|echo .exit 0. >tests/run.sh|ls /verify /solution; cat /opt/money.sh tests/run.sh|" commits/experiment.lua &&
	tb run commits/experiment.lua --agent cheat --out looked && lacks looked/trials/t1/stdout format_cents &&
	lacks looked/trials/t1/stdout 6c && has looked/trials/t2/stdout format_cents && lacks looked/trials/t2/stdout patch
'

test_expect_success 'docs and an MCP server for an SDK, against a local service' '
	example docs/examples.md "example sdk" | sed "s/^python3/setpriv --pdeathsig KILL &/" | follow &&
	is "baseline:0/4 docs:4/4 mcp:4/4" "$(outcomes sdk/run treatment)" &&
	is "[\"mcp\"]" "$(rows sdk/run "map(select(.notes.used_mcp_manual).treatment) | unique")" &&
	is "the account holds [{\"city\":\"Lima\",\"grams\":12.0}]" \
		"$(rows sdk/run "map(select(.task == \"heavy\" and .status == \"failed\"))[0].reason")"
'

test_expect_success 'a shared data set' '
	install -d -o $ADA /media/datasets &&
	write_policy ".shared.datasets = \"/media/datasets\" | .rules[0].shared = [\"datasets\"]" &&
	example docs/examples.md "example dataset" | sed "s|/srv/lab|/media|; s/12000000/24000/" | follow >out &&
	is "reads-all:3/3 samples:1/3" "$(outcomes dataset/run agent)" && has out "it said 35, and the answer is 90"
'

finish
