#!/bin/bash
test_description='the HTML report, in Firefox'
. "$(dirname "$0")/../lib.sh"
. "$TESTS/page/lib.sh"

test_expect_success 'a reader can search, filter, open and compare; what agents wrote stays text' '
	"$TESTS/page/make-pages" && in_browser firefox reader.mjs
'

test_expect_success 'a search of 9,000 trials is complete' '
	"$TESTS/answers/make-run" random large 450 4 5 9000 &&
	sed -i "6s/\"}/ xyzzy&/" large/trials/t4321/steps.jsonl &&
	tb report large --format html >large.html && in_browser chromium large.mjs && in_browser firefox large.mjs
'

finish
