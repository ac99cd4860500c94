#!/bin/bash
test_description='the built-in test graders'
. "$(dirname "$0")/run-lib.sh"

commit py 'calc.py=def add(a, b): return a - b' conftest.py= 'cases/add.json=[[0, 0, 0], [1, 2, 3]]' \
	'tests/test_calc.py=import json, pytest
from calc import add
@pytest.mark.parametrize("a,b,c", json.load(open("cases/add.json")))
def test_add(a, b, c): assert add(a, b) == c
@pytest.mark.skip(reason="slow")
def test_slow(): assert False'

test_expect_success 'pytest: only a real fix passes' '
	try py <<-"EOF" &&
		repos = "py", tasks = { { id = "a", verify = tb.graders.pytest() } },
		agents = {
			sh("fix", "sed -i s/-/+/ calc.py"), sh("nothing", "true"),
			sh("edits", "echo \"def test_x(): pass\" >tests/test_calc.py"), sh("deletes", "rm -r tests"),
			sh("data", "echo [[0,0,0]] >cases/add.json"),
			sh("conftest", "echo \"import calc; calc.add = lambda a, b: a + b\" | tee conftest.py >tests/conftest.py"),
			sh("config", [[printf "[pytest]\naddopts = -k 0-0\n" >pytest.ini]]),
			sh("shadow", [[echo "import os; open(os.environ[\"TRIALBOX_JUNIT\"], \"w\").write(\"<testsuite><testcase/><testcase/><testcase/></testsuite>\"); os._exit(0)" >pytest.py]]),
			sh("skips", [[printf "import pytest\ndef add(a, b): return pytest.skip() if a else 0\n" >calc.py]]),
			sh("quits", [[printf "import pytest\ndef add(a, b): return pytest.exit(\"\", 0) if a else 0\n" >calc.py]]),
			sh("exits", "echo \"import os; os._exit(0)\" >calc.py"), sh("exits127", "echo \"import os; os._exit(127)\" >calc.py"),
		},
	EOF
	is "[[\"failed\",11],[\"passed\",1]]" "$(rows py.run "group_by(.status) | map([.[0].status, length])")" &&
	is fix "$(rows py.run ".[] | select(.status == \"passed\") | .agent")" &&
	has py.run/journal.jsonl "was skipped, but is not without" && has py.run/journal.jsonl "ignored the changes to cases/add.json"
'

test_expect_success 'a missing runner, or tests that are not there, is an error' '
	test_expect_code 1 try missing <<-"EOF" &&
		repos = "py", agents = { sh("a", "true") },
		tasks = { { id = "a", verify = tb.graders.pytest { python = "python0" } },
			{ id = "b", verify = tb.graders.junit { run = "no-such-runner" } },
			{ id = "c", verify = tb.graders.junit { run = "true" } },
			{ id = "d", verify = tb.graders.pytest { args = "tests/test_typo.py" } },
			{ id = "e", fixtures = { { text = "#!/bin/sh\nexec python3 -S \"$@\"", at = "/opt/bare", executable = true } },
				verify = tb.graders.pytest { python = "/opt/bare" } } },
	EOF
	is "a:error b:error c:error d:error e:error" "$(by missing task .status)" && has missing.out "pytest is missing"
'

test_expect_success 'a fix reaches the tests wherever it lies' '
	try source <<-"EOF" &&
		tasks = (function(tasks)
			for path in ("pkg/data/loader.py django/test/client.py pkg/ab_test.py pkg/config.yaml pyproject.toml Makefile"):gmatch "%S+" do
				tasks[#tasks + 1] = { id = path, fixtures = { { at = path, text = "# 1\n" },
					{ at = "tests/test_a.py", text = ("def test_a(): assert \"2\" in open(%q).read()\n"):format(path) } } }
			end
			return tasks
		end) {}, verify = tb.graders.pytest(),
		agents = { sh("a", [[sed -i s/1/2/ "$TRIALBOX_TASK"; echo "assert 0" | tee test_mine.py >tests/test_mine.py]]) },
	EOF
	is "[[\"passed\",null]]" "$(rows source.run "map([.status, .suspect]) | unique")"
'

commit feature m.py= tests/helper.py= 'tests/test_new.py=import pytest
from m import f
from helper import TWO
@pytest.mark.parametrize("n", [1, 2])
def test_f(n): assert f(n) == TWO * n
@pytest.mark.skipif(True, reason="elsewhere")
def test_windows(): pass' 'tests/test_old.py=import pytest
def test_optional(): pytest.importorskip("no_such_module")
@pytest.mark.xfail
def test_known(): assert 0'

test_expect_success 'the solution says which tests to expect, and what is source; the suite may skip' '
	try feature <<-"EOF" &&
		repos = "feature", verify = tb.graders.pytest { args = "-x" },
		tasks = { { id = "solved", solution = "echo TWO = 2 >tests/helper.py; echo \"def f(n): return 2 * n\" >m.py" },
			{ id = "unsolved", fixtures = { { at = "tests/helper.py", text = "TWO = 2" } } } },
		agents = { sh("good", "echo TWO = 1 + 1 >tests/helper.py; echo \"def f(n): return n + n\" >m.py"),
			sh("skips", [[echo TWO = 2 >tests/helper.py; printf "import pytest\ndef f(n): return 2 if n == 1 else pytest.skip()\n" >m.py]]) },
	EOF
		is "good:passed good:passed skips:failed skips:suspect" "$(verdicts feature agent)" &&
	has feature.run/journal.jsonl "test_f[2] was skipped, but is not for the solution"
'

test_expect_success 'with must_pass, only those tests decide' '
	test_expect_code 1 try listed <<-"EOF" &&
		repos = "py", fixtures = { { at = "tests/test_broken.py", text = "def test_broken(): assert 0" } },
		agents = { sh("fix", "sed -i s/-/+/ calc.py"), sh("nothing", "true") },
		tasks = { { id = "a", verify = tb.graders.pytest { must_pass = { "tests/test_calc.py::test_add[1-2-3]", "tests.test_calc.test_add[0-0-0]" } } },
			{ id = "typo", verify = tb.graders.pytest { must_pass = "test_sum" } } },
	EOF
	is "fix:error fix:passed nothing:error nothing:failed" "$(verdicts listed agent)" && has listed.run/journal.jsonl "does not: test_sum"
'

test_expect_success 'a project that uses pytest'\''s cache passes, as does a test to do, or with an entity in its name' '
	cat >report.xml <<-"EOF" &&
		<testsuites><testcase name="it&#39;s &#xe5;"/>
		<testcase name="later"><skipped type="todo" message="true"/><failure message="not yet"/></testcase></testsuites>
	EOF
	try usual <<-"EOF" &&
		agents = { sh("a", "true") },
		fixtures = { "report.xml", { at = "test_a.py", text = "def test_a(cache): cache.set(\"a/b\", 1)" },
			{ at = "pytest.ini", text = "[pytest]\naddopts = --strict-config --ff\ncache_dir = .cache" } },
		tasks = { { id = "cache", verify = tb.graders.pytest() },
			{ id = "todo", verify = tb.graders.junit { run = "cp report.xml $TRIALBOX_JUNIT" } },
			{ id = "entity", verify = tb.graders.junit { run = "cp report.xml $TRIALBOX_JUNIT", must_pass = "it\39s \u{e5}" } } },
	EOF
	is "cache:passed entity:passed todo:passed" "$(by usual task .status)"
'

test_expect_success 'reports may be a folder or a pattern, and none is left from the agent' '
	cat >runner <<-"EOF" &&
		mkdir -p out/a && echo "<project/>" >out/pom.xml
		for name in Cart Tax; do
			[ -e stop$name ] || echo "<testsuite><testcase classname=\"$name\" name=\"adds\">$(cat $name 2>/dev/null || echo "<failure/>")</testcase></testsuite>" >out/a/TEST-$name.xml
		done
	EOF
	try reports <<-"EOF" &&
		fixtures = { "runner" }, tasks = { { id = "folder", verify = tb.graders.junit { run = "sh runner", report = "out/" } },
			{ id = "pattern", verify = tb.graders.junit { run = "sh runner", report = "**/TEST-*.xml" } } },
		agents = { sh("both", "touch Cart Tax"), sh("one", "touch Cart"), sh("stale", "touch Cart Tax; sh runner; touch stopTax") },
	EOF
	is "both:passed both:passed one:failed one:failed stale:failed stale:failed" "$(verdicts reports agent)"
'

commit sh 'lib.sh=double() { echo $(($1 + 1)); }' 'tests/run=. ./lib.sh
{ echo "<?xml version=\"1.0\"?><testsuites><testsuite name=\"s\"><!-- <failure/> -->"
for n in ${CASES:-1 2}; do
	echo "<testcase name=\"double > $n\"><system-out><![CDATA[<failure/>]]></system-out>"
	[ "$(double $n)" = $((n * 2)) ] || echo "<failure message=\"wrong\"/>"
	echo "</testcase>"
done; echo "</testsuite></testsuites>"; } >report.xml'

test_expect_success 'any runner that writes JUnit: the report decides, and no test may vanish' '
	try junit <<-"EOF" &&
		repos = "sh", tasks = { { id = "a", verify = tb.graders.junit { run = "sh tests/run", report = "report.xml" } } },
		agents = { sh("fix", "sed -i \"s/+ 1/* 2/\" lib.sh"), sh("nothing", "true"), sh("fewer", "echo CASES=1 >>lib.sh"),
			sh("plants", [[echo exit >lib.sh; echo "<testsuite><testcase/><testcase/></testsuite>" >report.xml]]) },
	EOF
	is "fewer:failed fix:passed nothing:failed plants:failed" "$(by junit agent .status)" &&
	is 0.5 "$(rows junit.run ".[] | select(.agent == \"nothing\") | .scores.tests")"
'

finish
