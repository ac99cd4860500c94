#!/bin/bash
test_description='results, show, report and compare on real runs'
. "$(dirname "$0")/lib.sh"

commit repo "src/keep.txt=$(seq 50)" "src/old.txt=$(seq 100 150)" gone.txt=bye run.sh=true
truncate -s 3M repo/large && commit repo 2>/dev/null && chown -R "$ADA:$ADA" repo

cat >edit.sh <<'SCRIPT'
mv src lib && sed -i 7d lib/keep.txt && rm gone.txt && chmod +x run.sh && ln -s /etc/passwd link
printf '\0\1\2' >blob && printf '\033[2Jx\n' >"$(printf 'odd\nname')" && echo '* -diff' >.gitattributes
SCRIPT

cat >edits.lua <<'LUA'
local tb = require "trialbox"
return tb.experiment {
  tasks = { { id = "edit", repos = { { url = "./repo" } }, fixtures = { { path = "edit.sh", at = "/opt/edit.sh" } },
    verify = { run = "echo checked; test -L link" } } },
  agents = { tb.agents.command { id = "editor", run = [[
    echo '{"kind":"reasoning","text":"I will move things"}' >>"$TRIALBOX_STEPS"
    git config core.fsmonitor 'touch /media/work/ran'; sh /opt/edit.sh; echo more >>large; echo done ]] } },
}
LUA

cat >arms.lua <<'LUA'
local tb = require "trialbox"
local tasks = {}
for i = 1, 7 do tasks[i] = { id = "task " .. i, verify = { run = "test -e fixed" } } end
return tb.experiment {
  tasks = tasks,
  agents = { tb.agents.command { id = "mine", run = 'test -z "$HINT" || touch fixed' } },
  treatments = { { id = "plain" }, { id = "hint", env = { HINT = "1" } } },
}
LUA

cat >slow.lua <<'LUA'
local tb = require "trialbox"
return tb.experiment {
  tasks = { { id = "wait", verify = { run = "true" } } },
  agents = { tb.agents.command { id = "mine", run = 'test "$TRIALBOX_TRIAL" = 1 || sleep 600' } },
  trials = 2,
}
LUA

test_expect_success 'show has what the agent thought, said and changed' '
	tb run edits.lua --out edits && tb show edits t1 >out && grep "^status  *passed" out &&
	has out "I will move things" && has out checked && has out "rename to lib/keep.txt" &&
	lacks out fsmonitor && lacks out "$(printf "\033")" && ! test -e ran
'

test_expect_success 'the diff repeats the changes, but for a file that it names as too large' '
	cp -R repo expected && (cd expected && sh ../edit.sh) && cp -R repo actual &&
	tb show edits t1 --diff 2>err | git -C actual apply && is "  large" "$(tail -n +2 err)" &&
	diff -r --no-dereference -x .git expected actual && test -x actual/run.sh
'

test_expect_success 'a run ends with its verdict, and each format of the report has it' '
	tb run arms.lua --out first >out && has out "hint is better than plain." &&
	for format in text markdown json html; do
		tb report first --format $format >out && has out "hint is better than plain." || return
	done &&
	is 7 "$(tb report first --format junit | xmllint --xpath "count(//failure)" -)"
'

test_expect_success 'a run that is too small to tell ends by saying how to extend it' '
	sed "s/1, 7/1, 2/" arms.lua >few.lua && tb run few.lua --out few >out && has out "trialbox extend DIR"
'

test_expect_success 'compare names the source that changed, and what came of it' '
	sed -i "s/HINT = \"1\"/HINT = \"\"/" arms.lua && tb run arms.lua --out second &&
	tb compare first second >out && grep "^source:.*arms.lua " out && lacks out kernel &&
	has out "hint in B is worse than hint in A."
'

test_expect_success 'a run that is still going can be read' '
	{ exec_as $ADA trialbox run slow.lua --out slow >/dev/null 2>&1 & } && runner=$! &&
	test_when_finished "kill $runner; wait $runner; true" && eventually 60 test -s slow/journal.jsonl &&
	is t1 "$(rows slow ".[].id")" && tb report slow >out && has out "finished 1 of 2 trials"
'

finish
