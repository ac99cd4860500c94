#!/bin/bash
test_description='trialbox results and show: trials as they were recorded'
. "$(dirname "$0")/lib.sh"

# shellcheck disable=SC2034 # for the cases
SQ=\'
make_run=$TESTS/answers/make-run

"$make_run" rows run <<'ROWS'
{"task": "a", "plan": {"tags": ["easy"]}, "own": 12345678901234567890, "scores": {"style": 0.5}}
{"task": "a", "treatment": "docs", "status": "failed", "reason": "=cmd|' /C calc'!A0", "score": -1}
{"task": "b", "model": "m", "status": "error", "error": "one, \"two\"\nthree \u001b[2J", "late": " @x"}
ROWS

# cell ROW COLUMN reads CSV with Python's reader.
cell() {
	python3 -c 'import csv, sys; print(list(csv.DictReader(sys.stdin, strict=True))[int(sys.argv[1])][sys.argv[2]])' "$@"
}

# peak ARGUMENT... prints the most memory that trialbox takes, in KiB.
peak() {
	ASAN_OPTIONS=quarantine_size_mb=0 python3 -c 'import resource, subprocess, sys
subprocess.run(["trialbox", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' "$@"
}

test_expect_success 'rows come in id order, the last of an id wins, and a cut-off line is none' '
	cp -R run live && tac run/journal.jsonl >live/journal.jsonl &&
	head -n 1 run/journal.jsonl | jq -cS ".status = \"failed\"" >>live/journal.jsonl &&
	printf "{\"id\":\"t2\",\"sta" >>live/journal.jsonl &&
	is "t1 failed,t2 failed,t3 error" "$(rows live "map(.id + \" \" + .status) | join(\",\")")"
'

test_expect_success 'every key and digit is kept' '
	tb results run | sed "s/,\"tags\":.*/}/" >out && test_cmp run/journal.jsonl out
'

test_expect_success 'rows carry tags, meta and the answer, from either format of run, in any order' '
	"$make_run" rows more <<-"EOF" && mkdir more/trials/t{1,3} &&
	{"task": "a", "plan": {"tags": ["x", "y"], "meta": {"=k": "@v", "text": "}\"\\", "meta": {"n": [1, {}]}}}}
	{"task": "b", "plan": {"meta": {"n": 12345678901234567890}}}
	{"task": "a"}
	{"task": "meta"}
	{"task": "b"}
	EOF
	printf "=1+1\n\033\377" >more/trials/t1/answer && seq 20000 >more/trials/t3/answer &&
	jq -c ".tasks[] | {id, meta}" more/run.json | sed "s/1234567890123456.000/12345678901234567890/" >tasks &&
	for format in 1 2; do
		tb results more >out && tb results more --format records | cmp - out &&
		is "$(jq -c "[.tasks[0, 1, 0, 2, 1] | [.tags, .meta]]" more/run.json)" "$(jq -sc "map([.tags, .meta])" out)" &&
		is "[\"=1+1\\n\\u001b�\",null,108894]" "$(jq -sc "[.[0, 1].answer, (.[2].answer | length)]" out)" &&
		tb results more --format csv >csv && is "[\"x\",\"y\"]" "$(cell 2 tags <csv)" &&
		is "$SQ@v" "$(cell 2 meta.=k <csv)" && is "" "$(cell 3 meta.n <csv)" &&
		is 12345678901234567890 "$(cell 4 meta.n <csv)" && is "{\"n\":[1,{}]}" "$(cell 0 meta.meta <csv)" &&
		cell 0 answer <csv | grep "^$SQ=1+1" && lacks csv "$(printf "\033")" &&
		cell 2 answer <csv >long && has long "[cut: " && test "$(wc -c <long)" -lt 32767 &&
		tac tasks >more/tasks.jsonl || return
	done &&
	echo oops >more/tasks.jsonl && refused more/tasks.jsonl:1 tb results more
'

test_expect_success 'the meta of all tasks is never in memory at once' '
	"$make_run" random large 400 1 1 0 100000 &&
	for command in report "report --format junit" "results --format csv" results; do
		large=$(peak $command large) && small=$(peak $command run) && test $((large - small)) -lt 20000 || return
	done
'

test_expect_success 'filters combine, and a value that the run lacks is an error' '
	ids() { tb results run "$@" | jq -r .id | xargs; } &&
	is "t1 t2" "$(ids --task a)" && is "t1 t2" "$(ids --tag easy)" && is t3 "$(ids --model m)" &&
	is t2 "$(ids --agent agent --task a --treatment docs)" && is t1 "$(ids --limit 1)" &&
	is "t2 t3" "$(ids --status failed --status error)" && is t3 "$(ids --task b --limit 1)" &&
	refused "no treatment \"doc\"; did you mean \"docs\"?" tb results run --treatment doc &&
	refused "no status \"lost\"" tb results run --status lost
'

test_expect_success 'CSV has a column for every key, and no formula or control' '
	tb results run --format csv >csv && lacks csv "$(printf "\033")" &&
	is 0.5 "$(cell 0 scores.style <csv)" && is 0 "$(cell 0 tokens.input <csv)" &&
	is 12345678901234567890 "$(cell 0 own <csv)" && is "" "$(cell 0 late <csv)" &&
	is -1 "$(cell 1 score <csv)" && cell 1 reason <csv | grep "^$SQ=cmd" &&
	is "$SQ @x" "$(cell 2 late <csv)" &&
	is "$(printf "one, \"two\"\nthree \\\\x1b[2J")" "$(cell 2 error <csv)"
'

test_expect_success 'damage is named with its place, and no row that it had replaced counts' '
	cp -R run bad && echo "{\"id\":\"t2\",oops}" >>bad/journal.jsonl &&
	is "t1 t3" "$(rows bad "map(.id) | join(\" \")" 2>err)" && grep "trial t2 .*bad/journal.jsonl:4 is damaged" err &&
	refused bad/journal.jsonl:4 tb show bad t2 && refused bad/journal.jsonl:4 tb export bad t2 &&
	echo "{\"id\":\"../x\"}" >bad/journal.jsonl && tb results bad 2>err && has err "not the id of a trial" &&
	echo "{\"id\":\"t1\",\"status\":\"ok\"}" >bad/journal.jsonl && tb results bad 2>err && has err "not a status" &&
	seq 1000 >bad/journal.jsonl && tb results bad 2>err && is 11 "$(wc -l <err)" &&
	refused "is not a run" tb results . && refused "trials are t1 to t3" tb show run t4 &&
	: >bad/journal.jsonl && refused "has not finished" tb show bad t1
'

test_expect_success 'show prints each part, escaped, with the latest grade' '
	mkdir run/trials/t3 && tail -n 1 run/journal.jsonl | jq -c ".grade = 2" >row && cat row >>run/journal.jsonl &&
	echo "{\"index\":1,\"kind\":\"tool_call\",\"text\":\"ls\\u001b]0;\",\"time\":2,\"tool\":\"sh\"}" >run/trials/t3/steps.jsonl &&
	printf "said\r\0\377\nVerifier\n" >run/trials/t3/stdout &&
	echo first-grade >run/trials/t3/verifier && echo second-grade >run/trials/t3/verifier.2 &&
	tb show run 3 >out && lacks out "$(printf "\033")" && has out "1. tool_call at 2.0s  tool=\"sh\"" &&
	has out "ls\\x1b]0;" && has out "said\\x0d\\x00\\xff" && has out second-grade &&
	lacks out first-grade && is 1 "$(grep -c ^Verifier out)"
'

test_expect_success 'a link in a run folder is not followed' '
	echo private >secret && ln -s "$PWD/secret" run/trials/t3/stderr &&
	refused t3/stderr tb show run t3 && lacks /media/refusal private && rm run/trials/t3/stderr
'

# Records the changes from old/ to new/ as trial t1's, and checks that git applies them both ways.
round_trip() {
	mkdir -p run/trials/t1 && "$make_run" changes old new >run/trials/t1/changes &&
		tb show run t1 --diff >changes.diff && rm -rf applied && cp -a old applied &&
		git -C applied apply --whitespace=nowarn ../changes.diff &&
		is "" "$("$make_run" changes applied new | head -c 200 | tr -d '\0')"
}

# Puts each file's part of a diff on one line, and sorts them: ours has edits before new files.
by_file() {
	tr '\n' '\1' | sed 's/\x01$//; s/\x01diff --git/\ndiff --git/g' | sort
}

test_expect_success 'the diff is the one that git makes' '
	mkdir -p old/dir && seq 100 >old/edited && seq 200 300 >old/moved && seq 400 500 >old/dir/both &&
	echo x >old/run.sh && echo gone >old/gone && ln -s edited old/link && printf end >"old/a b" &&
	echo file >old/becomes-link && printf "\0old" >old/binary && cp -a old new && (cd new &&
		sed -i "2d; 9s/$/!/; 17d; 50a new" edited && mv moved there && mv dir/both changed && echo 1 >>changed &&
		chmod +x run.sh && rm gone becomes-link && ln -sf nowhere link && ln -s /etc/passwd becomes-link &&
		printf more >>"a b" && : >empty && printf "\0new" >binary && echo hi >"$(printf "q\"\n\033é")") &&
	round_trip && git init -q peer && git -C peer --work-tree=../old add -A && tree=$(git -C peer write-tree) &&
	git -C peer --work-tree=../new add -A && git -C peer -c core.quotePath=false diff --cached -M "$tree" >expected &&
	tb show run t1 | sed "1,/^Diff$/d; s/^  //" >actual && is "$(by_file <expected)" "$(by_file <actual)"
'

test_expect_success 'files and folders that swap places, binaries and raw bytes all apply' '
	rm -rf old new && mkdir -p old/was-folder new/was-file && echo 1 >old/was-folder/x && echo 2 >old/was-file &&
	echo 3 >new/was-folder && echo 4 >new/was-file/y && head -c 200000 /dev/zero >old/big &&
	(printf "\0" && seq 40000) >new/big && printf "a\r\n\033[2J\377\n" >new/raw &&
	echo "* text eol=crlf diff=evil" >new/attributes && printf "\0" >old/deleted && round_trip
'

test_expect_success 'on a terminal the diff is escaped' '
	as $ADA script -qec "trialbox show run t1 --diff" /dev/null >out </dev/null &&
	has out "+\\x1b[2J\\xff" && has out "Binary files a/big and b/big differ"
'

test_expect_success 'seeded random edits apply, and are as short as those of diff --minimal' '
	rm -rf old new && mkdir old new && python3 - <<-EOF &&
	import random
	random.seed(5)
	for n in range(300):
	    for side in ("old", "new"):
	        lines = random.choices("abcde"[:1 + n % 5], k=random.randrange(40))
	        open(f"{side}/{n}", "w").write("\n".join(lines) + random.choice(["", "\n"]))
	EOF
	round_trip && is "$(diff -r --minimal old new | grep -c "^[<>]")" "$(grep -Ec "^[-+].?$" changes.diff)"
'

test_expect_success '.git stays out, and what was too large is named' '
	rm -rf old new && mkdir -p old new/.git new/sub/.GIT && echo evil | tee new/.git/config >new/sub/.GIT/x &&
	echo kept >new/.gitignore && "$make_run" changes old new >run/trials/t1/changes &&
	printf "o\0\0\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0huge" >>run/trials/t1/changes &&
	tb show run t1 --diff >out 2>err && has out +kept && lacks out evil && lacks out huge &&
	has err "left out of the diff for their size" && has err huge && tb show run t1 >out && has out huge
'

test_expect_success 'changes with a path that leads out, or that end early, are refused' '
	printf "f\0\0\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0../x" >run/trials/t1/changes &&
	refused damaged tb show run t1 --diff &&
	printf "f\0\0\0\1\0\0\0\11\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0xshort" >run/trials/t1/changes &&
	refused "end early" tb show run t1 --diff
'

finish
