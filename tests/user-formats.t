#!/bin/bash
test_description='output formats that a user or a site adds'
. "$(dirname "$0")/run-lib.sh"
. "$TESTS/docs-lib.sh"

MINE=/media/home/$ADA/.config/trialbox/plugins/trialbox/formats
SITE=/media/etc/trialbox/plugins/trialbox/formats
mkdir -p "$MINE" "$SITE"

"$TESTS/answers/make-run" rows run <<'ROWS'
{"task": "a", "plan": {"meta": {"level": 3}}, "own": {"z": null, "a": [12345678901234567890, 1e15, []]}}
{"task": "b", "status": "failed", "plan": {"meta": {"level": 4}}}
{"task": "b", "treatment": "docs"}
ROWS

cat >"$MINE/all.lua" <<'LUA'
local function write(...)
  for _, run in ipairs { ... } do
    local rows = {}
    for row in run.rows() do rows[#rows + 1] = row end
    io.write(run.folder, " ", run.summary().trials)
    for _, row in ipairs(rows) do io.write(" ", row.id, ":", row.status) end
    run.tasks(function(task) io.write(" ", task.id, "=", task.meta.level) end)
    io.write ";"
  end
end
return { report = write, compare = write, results = write, export = write }
LUA

# format NAME writes a format for `export`. Standard input is its function's body, from line 2 on.
format() {
	{
		echo 'local json = require "trialbox.formats.lib.json"; return { export = function(run)'
		cat
		echo 'end }'
	} >"$MINE/$1.lua"
}

test_expect_success 'each command gives a format the summary, rows and tasks that its filters keep' '
	for command in report results export; do
		is "run 3 t1:passed t2:failed t3:passed a=3 b=4;" "$(tb $command run --format all)" &&
		is "run 2 t2:failed t3:passed b=4;" "$(tb $command run --format all --task b)" || return
	done &&
	is "run 3 t2:failed a=3 b=4;" "$(tb export run t2 --format all)" &&
	cp -R run other && sed -i 1s/passed/error/ other/journal.jsonl &&
	is "run 2 t1:passed a=3;other 2 t1:error a=3;" "$(tb compare run other --format all --task a)"
'

test_expect_success 'the manual'\''s format exports a real run with its diffs' '
	try real <<-\EOF &&
		tasks = { { id = "one" }, { id = "two" } }, agents = { sh("a", "echo said; echo new >file") },
	EOF
	example docs/formats.md "run.diff" >"$MINE/patches.lua" &&
	example docs/formats.md "--format patches" | sed s/DIR/real.run/ | follow &&
	is "one two" "$(jq -r .task patches.jsonl | xargs)" &&
	is "$(tb show real.run t2 --diff)" "$(tail -n 1 patches.jsonl | jq -r .patch)" && has patches.jsonl +new
'

test_expect_success 'a format reads a trial'\''s files, but none outside its folder' '
	format file <<-\EOF &&
		local file = run.open(run.trial, os.getenv "NAME")
		io.write(file and file:read "a" or "none")
	EOF
	file() { as $ADA NAME="$1" trialbox export real.run t1 --format file; } &&
	is said "$(file stdout)" && is none "$(file missing)" &&
	refused "file.lua:2: bad argument" file ../../run.json && refused "bad argument" file .. &&
	mkdir real.run/trials/t1/folder && refused "not a plain file" file folder &&
	ln -s ../.. real.run/trials/t1/up && refused t1/up file up/run.json &&
	ln -s ../../run.json real.run/trials/t1/link && refused t1/link file link
'

test_expect_success 'JSON from a run keeps its order, nulls and digits' '
	format own <<-\EOF &&
		io.write(json.encode({ b = run.trial.own, c = json.list {}, a = {} }, { order = { "c" } }))
	EOF
	is "{\"c\":[],\"a\":{},\"b\":{\"z\":null,\"a\":[12345678901234567890,1e+15,[]]}}" "$(tb export run t1 --format own)"
'

test_expect_success 'a site'\''s format replaces a built-in one, and a user'\''s replaces that' '
	test_when_finished "rm $SITE/text.lua $MINE/text.lua" &&
	echo "return { report = function() io.write [[site]] end }" >"$SITE/text.lua" && is site "$(tb report run)" &&
	echo "return { report = function() io.write [[mine]] end }" >"$MINE/text.lua" && is mine "$(tb report run)"
'

test_expect_success 'a user replaces one file of the page, and its policy admits that' '
	test_when_finished "rm -r $MINE/html" && mkdir "$MINE/html" && printf "h1 { color: plum }" >"$MINE/html/page.css" &&
	tb report run --format html >page && has page "<style>h1 { color: plum }</style>" && has page "const byId" &&
	has page "sha256-$(sha256sum <"$MINE/html/page.css" | cut -c -64 | tr a-f A-F | basenc -d --base16 | base64)" &&
	echo "<p>{{sumary}}" >"$MINE/html/page.html" && refused "nothing to put in {{sumary}}" tb report run --format html
'

test_expect_success 'the statistics refuse an arm or a metric that there is not' '
	for call in "estimate(5, 1)" "estimate(1, 0)" "estimate(1, 3)" "test_proportions(1, 1, 0, 0)" "compare(1, { 3 })" "interval(2, 1)" \
		"compare(1, { { pairs = { { before = 1, after = 3 } } } })"; do
		echo "require([[trialbox.formats.statistics]]).$call" | format bad &&
		refused "bad.lua:2: bad argument" tb export run --format bad || return
	done
'

test_expect_success 'an unknown name lists the formats of that command' '
	refused "\"xml\" is not one of all, html, json, junit, markdown, text" tb report run --format xml &&
	refused "\"html\" is not one of all, json, markdown, text" tb compare run run --format html &&
	for name in lib lib.json ../init ""; do
		refused "is not one of all, csv, jsonl" tb results run --format "$name" || return
	done &&
	refused "atif is a format for one trial" tb export run
'

test_expect_success 'no Lua comes from the run'\''s folder or the current one' '
	for folder in {run,.}{,/plugins}/trialbox/formats; do
		mkdir -p $folder/lib && echo "error [[loaded]]" |
			tee $folder/{text,planted}.lua $folder/lib/{brief,section,choose,show,listing,fail_under}.lua || return
	done &&
	tb report run && (cd run && tb report . && tb show . t1 && refused "is not one of" tb report . --format planted)
'

test_expect_success 'no plugin changes the table that ends a run, and the run pins no format' '
	test_when_finished "rm -r $MINE/lib" && cp -R trialbox/formats/lib "$MINE/lib" &&
	try closing <<-\EOF &&
		tasks = { { id = "a" } }, agents = { sh("a", "true") }, name = (function() io.write, string.rep = nil end)(),
	EOF
	grep "^Arm  *Trials" closing.out && lacks closing.run/run.json formats/ &&
	tb ps | grep "^ID  *USER"
'

test_expect_success 'a mistake gives its file and line' '
	echo "local x = = 1" | format bad && refused "bad.lua:2:" tb export run --format bad &&
	printf "\nreturn run.trial.task\n" | format bad && refused "bad.lua:3: attempt to index" tb export run --format bad &&
	echo "local t = {}; t.t = t; json.encode(t)" | format bad &&
	refused "bad.lua:2: a table is nested too deeply" tb export run --format bad &&
	echo "error {}" | format bad && refused "bad.lua:2: a format raised a table" tb export run --format bad &&
	printf "run.tasks(function(task)\nreturn task.x.y end)\n" | format bad &&
	refused "bad.lua:3: attempt to index" tb export run --format bad &&
	echo "run.trials(3)" | format bad && refused "bad.lua:2: bad argument" tb export run --format bad &&
	echo "run.cells(run.trial, { own = 1 }, {}, [[,]], function() io.write(run.trials(2)().task) end)" |
		format bad &&
	refused "bad.lua:2: no other row" tb export run t1 --format bad &&
	echo "return 1" >"$MINE/bad.lua" && refused "bad.lua: a format returns a table" tb export run --format bad
'

test_expect_success 'a format cannot hide a damaged run' '
	cp -R run damaged && echo "{\"id\":\"t2\",oops}" >>damaged/journal.jsonl &&
	echo "pcall(run.summary); io.write [[fine]]" | format hiding &&
	tb export damaged --format hiding 2>err && has err "damaged/journal.jsonl:4 is damaged" &&
	echo "{\"id\":\"t2\",\"status\":\"passed\"}" >>damaged/journal.jsonl &&
	refused "that run.json does not list" tb export damaged --format hiding && lacks /media/refusal fine
'

test_expect_success 'a format may take longer than an experiment'\''s plugin' '
	echo "io.read(); for _ = 1, 1e6 do end; io.write [[done]]" | format slow &&
	is done "$(sleep 11 | tb export run --format slow)"
'

test_expect_success 'CSV fills in the columns that later rows add, up to its limit' '
	jq -nc "range(600) | {task: \"t\(.)\", reason: \"a\nb\"} + if . % 280 == 279 then {\"k\(.)\": 1} else {} end" |
		"$TESTS/answers/make-run" rows wide && tb results wide --format csv >csv &&
	is "601 1" "$(python3 -c "import csv, sys; r = list(csv.reader(sys.stdin)); print(len(r), len(set(map(len, r))))" <csv)" &&
	jq -nc "[range(1000) | {\"k\(.)\": 1}] | add" | "$TESTS/answers/make-run" rows wider &&
	refused "over 1000 columns" tb results wider --format csv
'

finish
