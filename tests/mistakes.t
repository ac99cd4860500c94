#!/bin/bash
test_description='a mistake in an experiment is reported before any trial starts'
. "$(dirname "$0")/run-lib.sh"

# says MESSAGE: the experiment on standard input is refused so, and no run is begun.
says() {
	write e && refused "$1" tb run e.lua --out e.run && test ! -e e.run
}

# task_says MESSAGE KEYS: the same for a task, on line 5, that has these keys on line 6.
task_says() {
	printf 'agents = { sh("a", "true") },\ntasks = {\n{ id = "fine" },\n{ id = "t",\n%s },\n},\n' "$2" | says "$1"
}

commit repo a=1
mkdir data

while IFS='|' read -r keys message; do
	test_expect_success "$keys" 'task_says "$message" "$keys"'
done <<'EOF'
promt = "x"|e.lua:6: tasks[2]: unknown key "promt"; did you mean "prompt"?
environment = { limits = { memory = "64G" } }|e.lua:6: tasks[2].environment.limits.memory: 64G is over this site's cap of 4G
environment = { limits = { time = "soon" } }|e.lua:6: tasks[2].environment.limits.time: "soon" is not a time
environment = { limits = { memory = 512 } }|"512" is not a size
environment = { limits = { cpus = 0.5 } }|"0.5" is not a whole number
environment = { scratch = "memroy" }|did you mean "memory"?
environment = { workdir = "app" }|must be an absolute path
prompt = {}|e.lua:6: tasks[2].prompt: must be text, not a table
fixtures = { "dta" }|tasks[2].fixtures[1]: dta: No such file or directory; did you mean "data"?
fixtures = { { text = "x" } }|e.lua:6: tasks[2].fixtures[1]: a text needs "at"
fixtures = { { text = "x", at = "../x" } }|may not hold ".."
fixtures = { { text = "x", at = "/usr/bin/x" } }|/usr is the sandbox's own
repos = { { url = "repo", ref = "mian" } }|e.lua:6: tasks[2].repos[1]: repo: it has no branch, tag or commit "mian"; did you mean "main"?
repos = { "repo", "./repo" }|another repo is at "." already
repos = { { url = "repo", include = "nothing" } }|leave no file
repos = { "data" }|not a git repository
verify = { files = "data" }|tasks[2].verify: "run" is missing
verify = { run = "true", sandbox = "same", changes = "a" }|no change can be held back
verify = { run = "true", sandbox = "same", time = "1h" }|time in one sandbox
verify = tb.graders.pytets {}|e.lua:6: there is no tb.graders.pytets; did you mean "pytest"?
verify = tb.graders.pytest { arg = "x" }|e.lua:6: tb.graders.pytest: unknown key "arg"; did you mean "args"?
prompt = tb.fixture.csv|e.lua:6: there is no tb.fixture; did you mean "fixtures"?
prompt = = 1|e.lua:6: unexpected symbol
id = "fine"|e.lua:5: tasks[2]: tasks[1] has the id "fine" too
id = nil|e.lua:5: tasks[2]: "id" is missing
meta = { f = print }|a function can't be kept as JSON
EOF

test_expect_success 'mistakes in the whole' '
	echo "tasks = { { id = 1 } }" | says "\"agents\" is missing" &&
	echo "tasks = {}, agents = {}" | says "tasks: may not be empty" &&
	echo "tasks = { { id = 1 } }, agents = { undefined, sh(\"a\", \"true\") }" | says "agents[1]: is nil" &&
	echo "tasks = { { id = 1 } }, agents = { sh(\"a\", \"true\") }, trials = 1e9" | says "100,000,000" &&
	echo "local x = 1" >e.lua && refused "it must end with" tb check e.lua &&
	refused "none.lua: No such file" tb check none.lua
'

test_expect_success 'an experiment saved on Windows loads, and its lines are counted right' '
	printf "\357\273\277return {\r\n tasks = { { id = 1 } },\r\n agents = { { id = 1, run = \"true\" } },\r\n trails = 2 }\r\n" >e.lua &&
	refused "e.lua:4: unknown key \"trails\"; did you mean \"trials\"?" tb check e.lua
'

test_expect_success 'each command has --help' '
	tb --help >all && sed -n "s/^  \([a-z]*\( [a-z]*\)\?\)  .*/\1/p" all >names && test "$(wc -l <names)" -gt 10 &&
	xargs -L 1 sh -c "trialbox \"\$@\" --help | grep -q \"^usage: trialbox \$1\"" sh <names
'

finish
