#!/bin/bash
test_description='the examples in the manual run as they stand'
. "$(dirname "$0")/run-lib.sh"
. "$TESTS/docs-lib.sh"

test_expect_success 'the README' '
	commit shop "shop.py=def discount(n): return 0" "tests/test_discount.py=import shop
def test_it(): assert shop.discount(200) == 20" && git -C shop tag v1.2 &&
	mkdir -p readme/docs && echo "n / 10" >readme/docs/hint &&
	printf "#!/bin/sh\nsed -i \"s,0,\$(cat docs/hint),\" shop.py\n" >readme/my-agent &&
	example README.md tb.experiment >readme/e.lua && tb run readme/e.lua --trials 1 --out readme.run &&
	is "baseline:failed docs:passed" "$(by readme treatment .status)"
'

test_expect_success 'tasks from a data file' '
	printf "%s\n" "{\"id\": 1, \"question\": \"6 * 7\\n\", \"answer\": 42}" \
		"{\"id\": 2, \"question\": \"1 / 2\\n\", \"answer\": 0.5}" >questions.jsonl &&
	example docs/inputs.md questions.jsonl >data.lua && tb run data.lua --out data.run &&
	is "1:passed 2:failed" "$(by data task .status)"
'

test_expect_success 'a loader of your own' '
	mkdir -p trialbox/fixtures && example docs/plugins.md gmatch >trialbox/fixtures/lines.lua && printf "a\r\nb\n" >words &&
	try lines <<-"EOF" &&
		tasks = { { id = tb.fixtures.lines("words")[2].text } }, agents = { sh("a", "true") },
	EOF
	is b:ungraded "$(by lines task .status)"
'

finish
