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
