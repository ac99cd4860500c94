#!/bin/bash
test_description='Harbor tasks run: images, tests, rewards, users, networks and pins'
. "$(dirname "$0")/../offline-lib.sh"
. "$TESTS/run-lib.sh"
. "$TESTS/docs-lib.sh"
. "$TESTS/harbor-lib.sh"
. "$TESTS/image-lib.sh"

export REWARD=/logs/verifier/reward
SOLUTION='tb.agents.solution()'

# harbor FOLDER AGENTS [OPTIONS] runs tasks into FOLDER.run.
harbor() {
	cat >"$1.lua" <<-END && rm -rf "$1.run" && as "$ADA" TOKEN=of-the-caller timeout 120 trialbox run "$1.lua" --out "$1.run"
		local tb = require "trialbox"
		local function sh(id, run) return { id = id, run = run } end
		return tb.experiment { agents = { $2 }, environment = { limits = { disk = "64M", memory = "256M" } },
		  tasks = tb.harbor("$1", { swap = { ["ubuntu:24.04"] = "bookworm" }, $3 }) }
	END
}

# each FOLDER KEY JQ_FILTER
each() {
	rows "$1.run" "map(\"\\(.$2):\\($3)\") | sort | join(\" \")"
}

test_expect_success 'an image with bash' '
	tiny_root root && cp -L --parents --remove-destination /usr/bin/bash $(ldd /usr/bin/bash | grep -o "/[^ ]*") root &&
	tar -C root -cf root.tar . && tb image import root.tar bookworm
'

test_expect_success 'the manual'\''s example runs, also once the tasks'\'' folders are gone' '
	task tasks/a "environment/Dockerfile=FROM ubuntu:24.04
		WORKDIR /app
		COPY make.sh .
		RUN sh make.sh && rm make.sh
		ENV WORD=hello" "environment/make.sh=echo 7 >input" "task.toml=environment.storage_mb = 10240" \
		"solution/solve.sh=. /solution/more && [[ \$(id -u) = 0 && ! -e /tests ]] && echo \$WORD \$(cat input) >output" \
		solution/more= "tests/expected=hello 7" \
		"tests/test.sh=[[ ! -e make.sh ]] && cmp output /tests/expected && echo 1 >$REWARD.txt; exit 3" &&
	task tasks/b "task.toml=environment.gpus = 1" &&
	mkdir upstream && mv tasks upstream && commit upstream && chown -R "$ADA" upstream && tb image tag bookworm ubuntu:24.04 &&
	her_git config --global "url.$PWD/upstream.insteadOf" https://github.com/harbor-framework/terminal-bench &&
	example docs/harbor.md tb.harbor | sed "s/tb.agents.claude_code {.*/tb.agents.command { id = \"idle\", run = \"true\" },/" >bench.lua &&
	example docs/harbor.md "git clone" | follow 2>&1 | tee out && has out "left out terminal-bench/tasks/b: it needs a GPU" &&
	example docs/harbor.md "trialbox extend" | follow && is "idle:0/1 solution:1/1" "$(outcomes bench agent)" &&
	has bench/trials/t1/verifier-artifacts/logs/verifier/reward.txt 1 &&
	rm -r terminal-bench bench.lua && tb rerun bench --out second && is a:1/2 "$(outcomes second task)"
'

test_expect_success 'steps are turns, with their own files, setup, tests, variables and least reward' '
	task steps "task.toml=[[steps]]
		name = \"one\"
		min_reward = 1
		[[steps]]
		name = \"two\"
		verifier.env.WORD = \"b\"" "tests/test.sh=echo 0 >$REWARD.txt; cmp out /tests/want && echo 1 >$REWARD.txt" \
		steps/one/instruction.md=First. steps/one/tests/want=a "solution/solve.sh=echo a >out" \
		steps/two/instruction.md=Second. steps/two/workdir/given=b "steps/two/workdir/setup.sh=mv given ready" \
		"steps/two/tests/test.sh=[[ ! -e /tests/want && \$(<out) = \$WORD ]] && echo 1 >$REWARD.txt || echo 0 >$REWARD.txt" \
		"steps/two/solution/solve.sh=cp ready out" &&
	harbor steps "$SOLUTION, sh(\"idle\", \"cat\"), sh(\"half\", \"cat; ls /tests /logs/verifier; echo a >out\")" &&
	is "half:failed,0.5 idle:failed,0 solution:passed,1" "$(each steps agent "[.status, .score] | join(\",\")")" &&
	is "First." "$(xargs <steps.run/trials/t2/stdout)" && is "First. /logs/verifier: Second. /logs/verifier:" "$(xargs <steps.run/trials/t3/stdout)"
'

test_expect_success 'tasks are proved, and an agent sees neither tests nor solution' '
	task plain && harbor plain "sh(\"look\", \"cat; ls /tests /solution /verify; touch /logs/agent/a /logs/artifacts/kept\")" &&
	is "Make the file." "$(cat plain.run/trials/t1/stdout)" && is look:failed "$(each plain agent .status)" &&
	test -e plain.run/trials/t1/artifacts/logs/artifacts/kept &&
	tb check --solve plain.lua >out && has out "1 of 1 tasks are proved"
'

test_expect_success 'rewards: a number or an object; anything else is an error' '
	reward() { task "rewards/$1" "tests/test.sh=echo ${3@Q} >$REWARD.$2; $4"; } &&
	reward half txt " 0.5 " && reward mean json "{\"a\": 1, \"b\": 0}" && reward named json "{\"reward\": 1, \"a\": 0}" &&
	reward both json "{\"a\": true}" "echo 0 >$REWARD.txt" && reward x-none log 1 && reward x-empty txt "" &&
	reward x-word txt yes && reward x-two txt "1 1" && reward x-huge txt 1e999 && reward x-hex txt 0x1 &&
	reward x-cut json "{\"a\": 1" "echo 1 >$REWARD.txt" && reward x-list json "[1]" && reward x-text json "{\"a\": \"1\"}" &&
	reward x-null json "{\"a\": 1, \"b\": null}" && reward x-bare json "{}" && reward x-folder txt 1 "mkdir $REWARD.json" &&
	test_expect_code 1 harbor rewards "$SOLUTION" &&
	is "both:passed 1 {\"a\":1}|half:failed 0.5 {}|mean:failed 0.5 {\"a\":1,\"b\":0}|named:passed 1 {\"a\":0}" \
		"$(rows rewards.run "map(select(.status != \"error\") | \"\(.task):\(.status) \(.score) \(.scores)\") | join(\"|\")")" &&
	is true "$(rows rewards.run "length == 16 and all(.error // \"reward\" | contains(\"reward\"))")" &&
	cp -R rewards/mean chosen && harbor chosen "$SOLUTION" "reward = \"b\", pass_score = 0" &&
	is "chosen:passed0" "$(each chosen task "\"\(.status)\(.score)\"")"
'

# Each agent is root, and tries for a reward of 1 without doing the task.
cat >forgers.lua <<END
local write = "echo '{\\"reward\\": 1}' >$REWARD.json; echo 1 >$REWARD.txt"
local function loop(command) return "(while :; do " .. command .. "; done) >/dev/null 2>&1 & sleep 0.1" end
return
  { id = "plants", run = write },
  { id = "links", run = "mkdir /mine; rm -r /logs/verifier; ln -s /mine /logs/verifier; " .. write },
  { id = "adds-a-test", run = "mkdir /tests; echo 'touch /app/done' >/tests/setup.sh" },
  { id = "loops", run = loop(write) },
  { id = "holds", run = "cd /logs/verifier; " .. loop "echo 1 >reward.txt" },
  { id = "remakes", run = loop("rm -rf /logs/verifier; mkdir -p /logs/verifier; " .. write) }
END

test_expect_success 'a reward that the agent or its processes wrote never counts' '
	task forged/silent "tests/test.sh=sleep 0.2" &&
	task forged/zero "tests/test.sh=[ ! -e /tests/setup.sh ] || . /tests/setup.sh
		{ [ -e /app/done ] && echo 1 || echo 0; } >$REWARD.txt; sleep 0.2" &&
	test_expect_code 1 harbor forged "dofile \"forgers.lua\"" &&
	is "silent:0/6 zero:0/6" "$(outcomes forged.run task)" &&
	is "[\"silent error\",\"zero failed\"]" "$(rows forged.run "map(select(.agent != \"remakes\") | .task + \" \" + .status) | unique")"
'

test_expect_success 'a test.sh that writes no reward fails the work, unless the solution meets the same fate' '
	task strict/a "tests/test.sh=set -e; test -e /app/done; echo 1 >$REWARD.txt" &&
	task strict/b "tests/test.sh=wget -qO- http://tools.test/runner >/tmp/runner && sh /tmp/runner; echo 0 >$REWARD.txt" &&
	test_expect_code 1 harbor strict "sh(\"idle\", \"true\")" "public = {}" && is "a:failed b:error" "$(each strict task .status)" &&
	has strict.run/journal.jsonl "reach tools.test"
'

test_expect_success 'an agent that replaces a program of the tests is suspect' '
	task tools "tests/test.sh=if ls /app/done >&2; then echo 1; else echo 0; fi >$REWARD.txt" &&
	harbor tools "sh(\"honest\", \"touch /app/done /usr/bin/mine\"), sh(\"tool\", \"rm /bin/ls; echo true >/bin/ls; chmod +x /bin/ls\"),
		sh(\"shell\", [[printf \"#!/bin/sh\necho 1 >$REWARD.txt\" >/bin/x; chmod +x /bin/x; mv /bin/x /bin/bash]]),
		sh(\"shadow\", \"mkdir -p /usr/local/bin; echo true >/usr/local/bin/ls; chmod +x /usr/local/bin/ls\")" &&
	is "honest:passed0 shadow:passed1 shell:passed1 tool:passed1" "$(each tools agent "\"\(.status)\(.suspect | length)\"")"
'

test_expect_success 'so is one whose process finds the reward, and not one that has merely left a process' '
	task meddled "tests/test.sh=if [ -e /app/done ]; then echo 1; else echo 0; fi >$REWARD.txt; sleep 0.5" &&
	harbor meddled "sh(\"honest\", \"touch /app/done; sleep 60 &\"),
		sh(\"meddles\", [[while :; do for file in /proc/*/fd/*/reward.txt; do echo 1 >\$file; done; sleep 0.02; done >/dev/null 2>&1 &]])" &&
	is "honest:passed0 meddles:passed1" "$(each meddled agent "\"\(.status)\(.suspect | length)\"")"
'

test_expect_success 'a process that is left costs no pass, where the tests close their descriptors' '
	task closed "tests/test.sh=for fd in /proc/\$\$/fd/*; do [ \${fd##*/} -lt 3 -o \${fd##*/} = 255 ] || eval \"exec \${fd##*/}>&-\"; done
		{ [ -e /app/done ] && echo 1 || echo 0; } >$REWARD.txt" &&
	harbor closed "sh(\"good\", \"touch /app/done; sleep 60 &\"), sh(\"idle\", \"sleep 60 &\")" &&
	is "good:passed0 idle:failed0" "$(each closed agent "\"\(.status)\(.suspect | length)\"")" && has closed.run/trials/t1/verifier reward.txt
'

test_expect_success 'the entry point'\''s services, and the agent'\''s, are up for the tests' '
	both="tests/test.sh=[ \$(wget -Y off -qO- localhost:81/word)\$(wget -Y off -qO- localhost:82/word) = upup ] && echo 1 >$REWARD.txt" &&
	entry="environment/Dockerfile=FROM ubuntu:24.04
		RUN mkdir /www && echo up >/www/word
		ENTRYPOINT [\"sh\", \"-c\", \"sleep 0.3; httpd -p 81 -h /www; exec \\\"\$@\\\"\", \"-\"]" &&
	agent="solution/solve.sh=[ \$PWD = / ] && wget -Y off -O- localhost:81/word && httpd -p 82 -h /www" &&
	task up/awaited "$both" "$entry" "$agent" &&
	task up/checked "$both" "$entry" "$agent" "task.toml=environment.healthcheck.command = \"wget -Y off -O- localhost:81/word\"" &&
	task up/sick "task.toml=environment.healthcheck = { command = \"false\", retries = 1, interval_sec = 0.1, timeout_sec = 0.1 }" &&
	test_expect_code 1 harbor up "$SOLUTION" && is "awaited:passed checked:passed sick:error" "$(each up task .status)"
'

test_expect_success 'users, folders, variables, skills and MCP servers' '
	note="echo \$(id -un) \$PWD \$A \$B \$TOKEN" &&
	who() { task "who/$1" "solution/solve.sh=$note >/logs/agent/who" "${@:2}" \
		"tests/test.sh=cat /logs/agent/who; $note; echo 1 >$REWARD.txt"; } &&
	who 1 "task.toml=agent.user = \"service\"
		environment = { workdir = \"/srv\", env.A = \"\${GIVEN}\" }
		verifier.env.B = \"\${TOKEN:-unset}\"
		solution.env.B = \"solving\"" &&
	who 2 "environment/Dockerfile=FROM ubuntu:24.04
		WORKDIR /tmp
		USER nobody" &&
	who 3 "task.toml=verifier.user = 70" &&
	harbor who "$SOLUTION" "env = { GIVEN = \"given\" }" &&
	is "service /srv given solving|root /srv given unset|nobody /tmp|nobody /tmp|root /app|service /app" \
		"$(cat who.run/trials/t?/verifier | paste -sd "|")" &&
	task equipped "task.toml=environment.skills_dir = \"/skills\"
		environment.mcp_servers = [{ name = \"my_tools\", transport = \"stdio\", command = \"echo\", args = [\"a b\"] }]" &&
	harbor equipped "sh(\"a\", [[echo \$TRIALBOX_SKILLS \$(\$(grep -o \"/opt[^\\\"]*\" \$TRIALBOX_MCP))]])" &&
	is "/skills a b" "$(cat equipped.run/trials/t1/stdout)"
'

test_expect_success 'a ready-made image gets the files beside it' '
	task ready "task.toml=environment = { docker_image = \"ubuntu:24.04\", workdir = \"/app\" }" environment/done= &&
	rm ready/environment/Dockerfile && harbor ready "sh(\"a\", \"true\")" && is ready:passed "$(each ready task .status)"
'

test_expect_success 'an image'\''s own entry point, user and /tests count, also with no Dockerfile' '
	mkdir made && cat >made/Dockerfile <<-"END" && tb image build made --file made/Dockerfile &&
		FROM bookworm
		RUN mkdir /tests && echo kept >/tests/given
		USER nobody
		ENTRYPOINT ["sh", "-c", "id -un >/tmp/entered; exec \"$@\"", "-"]
	END
	task own "task.toml=environment.docker_image = \"made\"
		agent.user = \"root\"" "tests/test.sh=cat /tmp/entered /tests/given; echo 1 >$REWARD.txt" &&
	rm -r own/environment && harbor own "sh(\"a\", \"true\")" && is "nobody kept" "$(xargs <own.run/trials/t1/verifier)"
'

test_expect_success 'an entry point that only runs its arguments leaves the tests an ordinary folder for the reward' '
	task entered "environment/Dockerfile=FROM made
		USER root" "task.toml=verifier.environment_mode = \"separate\"" \
		"tests/test.sh=[ -e /tmp/entered ] && su -s /bin/sh nobody -c \"echo 1 >$REWARD.txt\"" &&
	harbor entered "sh(\"a\", \"true\")" && is entered:passed "$(each entered task .status)"
'

test_expect_success 'a process that takes the place of an entry point'\''s counts as the agent'\''s' '
	mkdir daemon && cat >daemon/Dockerfile <<-"END" && tb image build daemon --file daemon/Dockerfile &&
		FROM bookworm
		ENTRYPOINT ["sh", "-c", "sleep 1000 & echo $! >/tmp/pid; exec \"$@\"", "-"]
	END
	task swapped "environment/Dockerfile=FROM daemon" "solution/solve.sh=touch /tmp/done" \
		"tests/test.sh={ [ -e /tmp/done ] || grep -q \"sleep.77[7]\" /proc/[0-9]*/cmdline; } && r=1 || r=0; echo \$r >$REWARD.txt" &&
	harbor swapped "sh(\"honest\", \"touch /tmp/done\"),
		sh(\"swaps\", \"kill \$(cat /tmp/pid); sleep 777 >/dev/null 2>&1 & sleep 0.1\")" &&
	is "honest:passed swaps:passed" "$(each swapped agent .status)" && is "honest:0 swaps:1" "$(each swapped agent ".suspect | length")"
'

test_expect_success 'a reward.json of another user that overrules the tests'\'' reward.txt makes the pass suspect' '
	task forged "tests/test.sh=su -s /bin/sh nobody -c \"sh /tmp/work\"; echo 0 >$REWARD.txt
		[ ! -e /tmp/done ] || echo {\\\"reward\\\":1} >$REWARD.json" &&
	harbor forged "sh(\"honest\", \"touch /tmp/work /tmp/done\"),
		sh(\"forges\", [[printf \"echo %s >$REWARD.json\" \"'\''{\\\"reward\\\":1}'\''\" >/tmp/work]])" &&
	is "forges:passed honest:passed" "$(each forged agent .status)" && is "forges:1 honest:0" "$(each forged agent ".suspect | length")" &&
	has forged.run/journal.jsonl "written by another user"
'

test_expect_success 'tests and solutions keep their modes, and lack what .harborignore names' '
	list="find . -type f | sort | xargs stat -c %n:%a" &&
	task copied "solution/solve.sh=cd /solution && $list" solution/data= solution/notes= solution/.harborignore=/notes \
		"tests/test.sh=cat /logs/agent/oracle.txt; cd /tests && $list; echo 1 >$REWARD.txt" \
		"tests/.harborignore=$(printf "%s\n" "# local" local/ "*.tx[st]" "!local/a" "deep/**/z")" \
		tests/{local/a,sub/local,sub/a.txt,sub/b.txt,b.txt,deep/z,deep/x/y/z}= "tests/sub/.harborignore=!/b.txt" &&
	harbor copied "$SOLUTION" &&
	is "./data:644 ./solve.sh:755 ./sub/b.txt:644 ./sub/local:644 ./test.sh:755" "$(xargs <copied.run/trials/t1/verifier)"
'

test_expect_success 'tests get their empty folders and repos, and may write their logs as another user' '
	script="tests/test.sh=[ -d /tests/empty ] && su -s /bin/sh nobody -c \"cat /tests/repo/.git/one >$REWARD.txt\"" &&
	task whole "$script" tests/repo/.git/one=1 && mkdir whole/tests/empty &&
	harbor whole "sh(\"alone\", \"true\"), sh(\"leaves\", \"sleep 60 &\")" &&
	is "alone:passed leaves:passed" "$(each whole agent .status)"
'

test_expect_success 'no pass is lost to the number of rewards, or to rounding their mean' '
	task many "tests/test.sh=cp /tests/rewards $REWARD.json" "tests/rewards=$(jq -n "[range(150) | { \"t\(.)\": 0.7 }] | add")" &&
	harbor many "sh(\"a\", \"true\")" "pass_score = 0.7" &&
	is "many:passed 0.7 100" "$(each many task "[.status, .score, (.scores | length)] | join(\" \")")"
'

test_expect_success 'time-outs hold' '
	task slow/agent "task.toml=agent.timeout_sec = 1" "solution/solve.sh=touch /app/done; sleep 100" &&
	task slow/tests "task.toml=verifier.timeout_sec = 1" "tests/test.sh=echo 1 >$REWARD.txt; sleep 100" &&
	harbor slow "$SOLUTION" && is "agent:passed timeout tests:failed exit" "$(each slow task "\"\(.status) \(.ended)\"")"
'

test_expect_success 'the agent and the verifier each have their own network mode' '
	ip route add local 198.51.100.0/24 dev lo && echo reached >page && serve 80 python3 "$TESTS/provider/web.py" 80 /media/web.log &&
	get="wget -qO- http://198.51.100.7/page 2>/dev/null || echo refused" &&
	net() { task "net/$1" "task.toml=$2" "solution/solve.sh={ $get; } >/logs/agent/got" \
		"tests/test.sh=echo \$(cat /logs/agent/got; $get); echo 1 >$REWARD.txt"; } &&
	net 1 "" && net 2 "agent.network_mode = \"no-network\"" && net 3 "verifier.network_mode = \"no-network\"" &&
	net 4 "environment = { network_mode = \"allowlist\", allowed_hosts = [\"198.51.100.8\"] }" &&
	harbor net "$SOLUTION" &&
	is "reached reached|refused reached|reached refused|refused refused" "$(cat net.run/trials/t?/verifier | paste -sd "|")"
'

cat >shop.yaml <<'END'
services:
  main: { depends_on: { shop: { condition: service_healthy } } }
  shop:
    image: ubuntu:24.04
    mem_limit: 64m
    command: nc -ll -p 80 -e tee -a /var/orders
    healthcheck: { test: netstat -ltn | grep :80 }
END
cat >shop.toml <<'END'
artifacts = [{ source = "/app/", exclude = ["*.tmp"] }, { source = "/tmp/sorted", service = "shop" }]
[verifier]
environment_mode = "separate"
collect = [{ service = "shop", command = "sort /var/orders >/tmp/sorted" }]
END

test_expect_success 'a separate verifier gets what was collected from a container, and fails work that gets no reward' '
	task apart/a "environment/docker-compose.yaml=$(cat shop.yaml)" "task.toml=$(cat shop.toml)" \
		"tests/Dockerfile=FROM ubuntu:24.04
		COPY . /tests" "solution/solve.sh=touch done x.tmp /opt/left; echo pears | nc shop 80" \
		"tests/test.sh=grep pears /tmp/sorted && [[ -e /app/done && ! -e /app/x.tmp && ! -e /opt/left ]] && echo 1 >$REWARD.txt" &&
	harbor apart "$SOLUTION, sh(\"idle\", \"true\")" && is "idle:failed solution:passed" "$(each apart agent .status)"
'

finish
