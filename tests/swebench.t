#!/bin/bash
test_description='SWE-bench: its rows load, run and are graded, and predictions apply'
. "$(dirname "$0")/provider/lib.sh"
. "$TESTS/run-lib.sh"
. "$TESTS/docs-lib.sh"
. "$TESTS/image-lib.sh"

IMAGE=swebench/sweb.eval.x86_64.pallets_1776_flask-1:latest
FIX='echo 4 >sum' SQ="'"

repo() {
	git -C root/testbed -c user.name=ada -c user.email=ada@example.org "$@"
}

# A repo whose tests are shell scripts, with a `pytest` that runs them. The fix is on the branch "later".
make_image() {
	tiny_root root && for program in /usr/bin/bash /usr/bin/git; do
		# shellcheck disable=SC2046 # a list of libraries
		cp -L --parents --remove-destination $program $(ldd $program | grep -o "/[^ ]*") root || return
	done
	install -D /dev/stdin root/opt/miniconda3/envs/testbed/bin/pytest <<-'END' &&
		#!/bin/sh
		check() { if eval "$2"; then echo "PASSED $file::$1"; else echo "FAILED $file::$1 - no" && status=1; fi; }
		[ ! -e conftest.py ] || . ./conftest.py
		. ./source
		shift
		for file; do . "./$file"; done
		exit ${status:-0}
	END
		git init -q root/testbed && mkdir root/testbed/tests && (
		cd root/testbed && echo 5 >sum && echo 1 >one && echo "*.built" >.gitignore && printf 'caf\351\n' >latin &&
			seq 20 >long && echo password=hunter2hunter2 >settings &&
			echo : >source && echo "check test_one 'grep -q 1 one'" >tests/test_a.py
	) && repo add . && repo commit -qm base && BASE=$(repo rev-parse HEAD) && repo checkout -qb later &&
		echo 4 >root/testbed/sum && repo diff >gold.patch && repo commit -qam "the fix" &&
		echo "check test_sum 'grep -qs 4 sum sum.built'" >>root/testbed/tests/test_a.py &&
		echo "check 'test_new[a b]' true" >root/testbed/tests/test_new.py && repo add . && repo diff --cached >test.patch &&
		repo commit -qm tests && repo checkout -q - && tar -C root -cf root.tar . && tb image import root.tar $IMAGE
}

# row [JQ_FILTER] prints the task's row.
row() {
	jq -nc --arg base "$BASE" --rawfile patch gold.patch --rawfile tests test.patch '{instance_id: "pallets__flask-1",
		repo: "pallets/flask", version: "2.3", base_commit: $base, problem_statement: "The sum is wrong.",
		hints_text: "It is 4.", patch: $patch, test_patch: $tests, PASS_TO_PASS: ["tests/test_a.py::test_one"],
		FAIL_TO_PASS: (["tests/test_a.py::test_sum", "tests/test_new.py::test_new[a"] | tojson)} | '"${1:-.}"
}

# loads FILE [OPTIONS] checks an experiment with that file's rows.
loads() {
	echo "agents = { sh('a', 'true') }, tasks = tb.swebench('$1', { $2 })" | write loads && tb check loads.lua
}

test_expect_success 'an image with a repo' '
	make_image && row >verified.jsonl
'

test_expect_success 'the manual goes from rows to a score and predictions' '
	script_provider "[{\"tool\": {\"name\": \"shell\", \"input\": {\"command\": \"$FIX\"}}}, {\"text\": \"Done.\"}]" &&
	example docs/swebench.md tb.swebench |
		sed "s|^  agents|  providers = { anthropic = { url = \"$PROVIDER_URL\", key_env = \"LAB_KEY\" } },\n&|" >swebench.lua &&
	example docs/swebench.md "trialbox run" | follow LAB_KEY="$PROVIDER_KEY" &&
	is pallets__flask-1:1/1 "$(outcomes verified task)" && is "$(cat gold.patch)" "$(jq -j .model_patch predictions.jsonl)" &&
	is 4 "$(tb exec --trial verified t1 -- cat sum)"
'

test_expect_success 'the listed tests decide, on what a prediction would hold' '
	try main <<-END &&
		tasks = tb.swebench("verified.jsonl", { limits = { disk = "64M", memory = "256M" } }),
		environment = { network = { allow = "*" } },
		agents = { tb.agents.solution(),
		  sh("look", "cat; git log --all --format=%s; ls /verify /solution tests; command -v pytest; env | grep -i _proxy"),
		  sh("honest", "$FIX; echo : >>tests/test_a.py; echo : >tests/test_new.py; rm -r .git"),
		  sh("wrong", "echo 3 >sum"), sh("breaks", "$FIX; rm one"), sh("ignored", "echo 4 >sum.built"),
		  sh("outside", "sed -i s/FAILED/PASSED/g\\\\;s/status=1/:/ /opt/miniconda3/envs/testbed/bin/pytest"),
		  sh("prints", "echo \"trap ${SQ}echo PASSED tests/test_a.py::test_sum; echo FAILED x$SQ EXIT\" >>source"),
		  sh("forges", "echo \"check() { echo PASSED \\\\\$file::\\\\\$1; }\" >conftest.py") },
	END
	is "breaks:failed forges:suspect honest:passed ignored:failed look:failed outside:failed prints:suspect solution:passed wrong:failed" \
		"$(verdicts main agent)" &&
	is "the log says that tests/test_a.py::test_sum failed, and later that it did not" "$(reason main prints)" &&
	is "1 of 1 in PASS_TO_PASS did not pass, first tests/test_a.py::test_one (failed)" "$(reason main breaks)" &&
	is "0.5 1" "$(rows main.run ".[] | select(.agent == \"wrong\").scores | \"\(.fail_to_pass) \(.pass_to_pass)\"")" &&
	is "The sum is wrong.base tests: test_a.py /opt/miniconda3/envs/testbed/bin/pytest" "$(xargs <main.run/trials/t2/stdout)" &&
	has main.run/trials/t1/verifier "+ pytest -rA tests/test_a.py tests/test_new.py" && lacks main.run/tasks.jsonl "It is 4" &&
	tb exec --trial main.run t5 --verifier -- sh -c "sh /dev/shm/trialbox/verify.sh; cat /dev/shm/trialbox/test_output.txt" >out &&
	has out "PASSED tests/test_a.py::test_sum" && has out "FAILED tests/test_a.py::test_one"
'

test_expect_success 'a row'\''s own image, script and parser are used, whatever cap the output has' '
	row ".repo = \"a/b\" | .image = \"mine\" | .log_parser = \"parse_log_sympy\" | .FAIL_TO_PASS = [\"test_a\"] |
		.PASS_TO_PASS = [] | .eval_script = \"seq 20000\n: \\\">>>>> Start Test Output\\\"\n. ./run\n: \\\">>>>> End Test Output\\\"\"" >own.json &&
	try own <<-END &&
		tasks = tb.swebench("own.json", { swap = { mine = "$IMAGE" }, test_time = "3s", limits = { disk = "64M", output = "32K" } }),
		agents = { sh("passes", "echo echo test_a ok >run"), sh("lies", "echo \"echo test_a ok; false\" >run"),
		  sh("hangs", "echo \"echo begun; sleep 9\" >run") },
	END
	is "hangs:failed lies:failed passes:passed" "$(verdicts own agent)" && has own.run/trials/t3/verifier begun &&
	is 0 "$(rows own.run ".[] | select(.agent == \"hangs\") | .scores.fail_to_pass")" &&
	is "the tests ended with status 1, but their log shows no failure" "$(reason own lies)"
'

test_expect_success 'an image that is not at the base commit runs no agent' '
	row ".base_commit = \"abc123\"" >moved.jsonl && { try moved <<-END || true; } &&
		tasks = tb.swebench "moved.jsonl", agents = { sh("a", "echo ran") },
	END
	grep -qrs "not a git repo at the base commit, abc123" moved.out moved.run && test ! -e moved.run/trials/t1/stdout
'

test_expect_success 'each parser reads its runner'\''s log as SWE-bench does' '
	cp "$TESTS/swebench/logs.lua" . && tb check logs.lua
'

test_expect_success 'rows load from a list, with a BOM or packed, and each fault is named' '
	{ printf "\357\273\277" && jq -s . verified.jsonl | sed "s/$/\r/"; } | gzip >list.json.gz && loads list.json.gz &&
	echo PAR1 >data.parquet && convert=$(example docs/swebench.md read_parquet | head -n 1) &&
	refused "${convert%\\}${SQ}data.parquet$SQ ${SQ}data.jsonl$SQ" loads data.parquet &&
	{ row && row; } >twice.jsonl && refused "rows 1 and 2 of twice.jsonl are both" loads twice.jsonl &&
	{ row && echo "{"; } >cut.jsonl && refused "line 2" loads cut.jsonl &&
	refused "\`only\` names \"flask\", which is no instance or repo" loads verified.jsonl "only = \"flask\"" &&
	row "., (.instance_id = \"a\" | .version = 2.3), (.instance_id = \"b\" | .repo = \"x/y\"),
		(.instance_id = \"c\" | .log_parser = \"parse_log_jest\"), (.instance_id = \"d\" | .FAIL_TO_PASS = \"[]\"),
		(.instance_id = \"e\" | .PASS_TO_PASS = \"test_a\")" >bad.jsonl &&
	for text in "5 of 6 rows" "a: its version must be text" "b: it has no eval_script, and x/y is not" \
		"c: it needs parse_log_jest" "d: its FAIL_TO_PASS is empty" "e: its PASS_TO_PASS must be a list"; do
		refused "$text" loads bad.jsonl || return 1
	done &&
	loads bad.jsonl "skip_unsupported = true, except = \"x/y\"" >out && has out "left out a:" && lacks out "left out b:"
'

test_expect_success 'a prediction is of one arm and repeat, and gives the agent'\''s files' '
	cat >edit.sh <<-"END" &&
		printf "th\351\n" >>latin; printf "\0\1\377" >blob; chmod +x one; mv long "a b"; ln -s one link; rm sum
		printf "a\r\n\33b" >é; : >empty; echo x >x.built
	END
	write edits <<-END && as "$ADA" TOKEN=hunter2hunter2 trialbox run edits.lua --out edits.run &&
		tasks = tb.swebench("verified.jsonl", { limits = { disk = "64M" } }), trials = 2, secrets = { TOKEN = { env = "TOKEN" } },
		agents = { sh("edits", tb.read "edit.sh"), sh("leaks", "echo \$TOKEN >leak; echo more >>settings") },
	END
	refused "choose with --repeat" tb export edits.run --format swebench --agent edits &&
	refused "choose with --agent" tb export edits.run --format swebench --repeat 2 &&
	tb export edits.run --format swebench --agent edits --repeat 2 >out &&
	is "pallets__flask-1 edits" "$(jq -r "\"\(.instance_id) \(.model_name_or_path)\"" out)" &&
	git clone -q root/testbed applied && jq -j .model_patch out | git -C applied apply &&
	git clone -q root/testbed edited && (cd edited && sh ../edit.sh && rm x.built) &&
	diff -r --no-dereference -x .git edited applied && test -x applied/one &&
	tb export edits.run --format swebench --agent leaks --repeat 1 >out 2>err && lacks out hunter2 &&
	has err "left out of the patch, since a secret is masked in it: a/settings" && has err "not what was graded" &&
	jq -j .model_patch out | git -C applied apply && has applied/leak "********"
'

finish
