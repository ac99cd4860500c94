#!/bin/bash
test_description='the HTML report, in Chromium'
. "$(dirname "$0")/lib.sh"

make_run=$TESTS/answers/make-run
"$make_run" random sample 24 4 3 288

text=$(printf '</script><img src=x onerror=alert(1)><!--<script>\342\200\256')
jq -nc --arg text "$text" '{task: $text, agent: $text, friction: [$text], suspect: [$text], notes: {($text): $text}}' |
	"$make_run" rows hostile
jq --arg text "$text" '.name = $text' hostile/run.json >plan && mv plan hostile/run.json
mkdir hostile/trials/t1 old new
jq -nc --arg text "$text" '{index: 1, kind: $text, $text, input: [$text]}, 7' >hostile/trials/t1/steps.jsonl
printf '%s\0\377' "$text" | tee new/file.txt >hostile/trials/t1/verifier
echo "$text" >new/file
"$make_run" changes old new >hostile/trials/t1/changes

echo '{"steps": 500, "friction": ["stuck"], "friction_steps": [250]}' | "$make_run" rows long
mkdir long/trials/t1
jq -nc 'range(1; 501) | {index: ., kind: "message", text: ("step \(.) " * 300)}' >long/trials/t1/steps.jsonl
(echo first line && seq 100000 && echo last line) >long/trials/t1/verifier

test_expect_success 'a page keeps to the size asked for' '
	tb report long --format html --detail 20K >long.html && test "$(wc -c <long.html)" -lt 80000 &&
	refused "not a size" tb report long --format html --detail lots
'

test_expect_success 'a trial with a damaged file does not take the page with it' '
	echo junk >sample/trials/t288/changes && tb report sample --format html >out &&
	grep data-t288 out | grep "\"problem\":.*damaged" && tail -n 1 out | grep "</html>"
'

test_expect_success 'a reader can search, filter, open and compare; what agents wrote stays text' '
	tb report sample --format html >sample.html && tb report hostile --format html >hostile.html &&
	mkdir home && HOME=$PWD/home python3 -B "$TESTS/answers/use_page.py" sample.html hostile.html long.html
'

finish
