#!/bin/bash
test_description='a run that is cut short loses nothing, and can be resumed'
. "$(dirname "$0")/run-lib.sh"

has_rows() {
	[ "$(wc -l <"$1/journal.jsonl")" -ge "$2" ]
}

for signal in INT KILL; do
	test_expect_success "after SIG$signal, resume runs exactly what is missing, from the pinned inputs" '
		rm -rf repo && commit repo f=pinned && echo pinned >fixture && echo "return \"pinned\"" >word.lua &&
		write long <<-"EOF" &&
			repos = "repo", fixtures = "fixture", trials = 12,
			tasks = { { id = "a", prompt = require "word", verify = [[test "$(xargs <out)" = "pinned pinned pinned"]] } },
			agents = { sh("a", "cat f fixture - >out; echo $$ started; setsid sleep 60 & sleep 0.3") },
		EOF
		{ exec_as $ADA trialbox run long.lua --out $signal -j 3 >out 2>&1 & } && host=$! &&
		eventually 30 has_rows $signal 1 && kill -STOP $host &&
		refused "is still running" tb resume $signal && kill -CONT $host &&
		kill -$signal $host && test_expect_code $((128 + $(kill -l $signal))) wait $host &&
		{ test $signal = KILL || has out "unfinished: trialbox resume INT"; } &&
		eventually 2 no_processes && eventually 10 site_is_clean &&
		cp $signal/journal.jsonl before && ! has_rows $signal 12 && lacks before "\"status\":\"error\"" &&
		printf "{\"id\":\"t12\",\"ta" >>$signal/journal.jsonl &&
		rm -rf repo fixture long.lua && echo "return \"edited\"" >word.lua &&
		(cd / && tb resume $WORK/$signal) >out && has out "trials 12 / 12   passed 12" &&
		is 12 "$(wc -l <$signal/journal.jsonl)" && cmp -n "$(wc -c <before)" before $signal/journal.jsonl &&
		is 12 "$(cat $signal/trials/*/stdout | wc -l)" &&
		tb resume $signal && is 12 "$(wc -l <$signal/journal.jsonl)"
	'
done

test_expect_success 'a damaged line of the journal costs one trial, however it is damaged' '
	try whole -j 1 <<-"EOF" &&
		tasks = { { id = "a", verify = "true" } }, agents = { sh("a", "echo $$") }, trials = 3,
	EOF
	for damage in "s/status.*//" "s/.*/\x00\x00\xff/" "s/passed/pazzed/" "s/^{/[/" "s/.*//"; do
		rm -rf hurt && cp -a whole.run hurt && sed -i "2$damage" hurt/journal.jsonl &&
		for format in text html junit; do
			tb report hurt --format $format >out 2>err && is 1 "$(grep -c "journal.jsonl:2 is damaged" err)" || return
		done &&
		tb report hurt | grep "finished 2 of 3" && refused "only 2 of 3" tb report hurt --fail-under 0 &&
		is 2 "$(tb results hurt --format csv | grep -c "^t[0-9],")" && tb show hurt t3 >out && tb compare hurt whole.run >out &&
		tb resume hurt >out 2>err && is 1 "$(grep -c "is damaged" err)" && has out "passed 3" &&
		is 4 "$(wc -l <hurt/journal.jsonl)" && test -s hurt/attempts/t2/1/stdout &&
		is "t1 t2 t3" "$(rows hurt "map(.id) | join(\" \")")" || return
	done
'

test_expect_success 'errors are run again only on request' '
	test_expect_code 1 try flaky <<-"EOF" &&
		tasks = { { id = "a" } }, agents = { sh("a", function() assert(io.open("/media/work/mended")):close() end) },
	EOF
	touch mended && test_expect_code 1 tb resume flaky.run && tb resume --retry-errors flaky.run &&
	is a:ungraded "$(by flaky task .status)"
'

for rows in "of today" "that name no stage"; do
	test_expect_success "in rows $rows, an agent that has finished gets no second try, and its verifier does" '
		rm -f mended && test_expect_code 1 try rolled <<-"EOF" &&
			agents = { sh("a", "cat /proc/sys/kernel/random/uuid; sh") },
			hooks = { on_start = function(trial) assert(trial.task ~= "early" or os.execute "test -e mended") end },
			verify = function(box)
				if not os.execute "test -e mended" then box:run "echo broken" out_of_order() end
				return box:run("test -e done").exit_code == 0
			end,
			tasks = { { id = "right", prompt = "touch done" }, { id = "wrong" }, { id = "early", prompt = "touch done" },
				{ id = "cut", prompt = "seq 1000 >done", environment = { limits = { changes = "1K" } } },
				{ id = "same", verify = { sandbox = "same", run = function() error "out of order" end } } },
		EOF
		{ test "$rows" = "of today" || sed -i "s/,\"\(error_stage\|record_digest\)\":\"[^\"]*\"//g" rolled.run/journal.jsonl; } &&
		cat rolled.run/trials/t[1245]/stdout >before && touch mended && test_expect_code 1 tb resume --retry-errors rolled.run 2>err &&
		is "cut:error early:passed right:passed same:error wrong:failed" "$(by rolled task .status)" &&
		cat rolled.run/trials/t[1245]/stdout | test_cmp before - && has err "what is recorded: t4" && has err "a live service: t5" &&
		has rolled.run/trials/t1/verifier broken && rows rolled.run ".[0].earlier_grades[0].error" | grep out_of_order &&
		is t3/1 "$(cd rolled.run/attempts && echo */*)"
	'
done

test_expect_success 'an experiment that now gives other trials is not resumed' '
	try drift <<-"EOF" &&
		tasks = { { id = "a", prompt = os.getenv("WORD") or "" } }, agents = { sh("a", "true") },
	EOF
	refused "now gives other trials" as $ADA WORD=x trialbox resume drift.run &&
	refused "is not a run" tb resume .
'

finish
