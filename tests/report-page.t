#!/bin/bash
test_description='the HTML report, in Chromium; tests/slow/report-page.t does the same in Firefox'
. "$(dirname "$0")/lib.sh"
. "$TESTS/page/lib.sh"

# record PAGE TRIAL prints what the page holds of a trial.
record() {
	sed -n "s/.*id=\"record-$2\">\([^<]*\)<.*/\1/p" "$1" | base64 -d |
		python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.decompressobj(-15).decompress(sys.stdin.buffer.read()))'
}

test_expect_success 'a reader can search, filter, open and compare; what agents wrote stays text' '
	"$TESTS/page/make-pages" && in_browser chromium reader.mjs
'

test_expect_success 'a page keeps to the size asked for' '
	size=$(grep "id=\"record-" long.html | wc -c) && test "$size" -gt 30000 && test "$size" -lt 42000 &&
	refused "not a size" tb report long --format html --detail lots
'

test_expect_success 'a large trial stays whole if the small ones leave it room' '
	cp long/trials/t1/steps.jsonl sample/trials/t001 && tb report sample --format html --detail 1M >out &&
	record out t001 | jq -j ".parts[] | select(.name == \"steps.jsonl\").text" | cmp - long/trials/t1/steps.jsonl
'

test_expect_success 'a trial with a damaged file does not take the page with it' '
	echo junk >sample/trials/t288/changes && tb report sample --format html >out &&
	record out t288 | jq .problem | grep damaged && tail -n 1 out | grep "</html>"
'

test_expect_success 'friction is told apart by a number that names it, and not by one that counts' '
	printf "%s\n" "HTTP "{404,500}" after "{1,25}" s" "HTTP/1.1 "{502,503} "exit code: "{1,137} "no python"{2,3} \
		"no file /tmp/tmp"{123456,987}" at line "{7,80} | jq -Rc "{friction: [.]}" | "$TESTS/answers/make-run" rows rough &&
	is "[4,2,2,1,1,1,1,1,1]" "$(tb report rough --format json | jq -c "[.friction[].trials]")"
'

finish
