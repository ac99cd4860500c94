#!/bin/bash
test_description='services in a trial'\''s own sandbox, artifacts, and verifiers beside them'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/run-lib.sh"
. "$TESTS/image-lib.sh"

mkdir /media/www && echo fetched >/media/www/hello
serve 8800 env -C /media/www python3 "$TESTS/provider/web.py" 8800 /media/web.log

# kept NAME lists the artifacts of a run's first trial.
kept() {
	find "$1".run/trials/t1 -path '*artifacts/*' ! -type d -printf '%P\n' | sort | xargs
}

test_expect_success 'each service is ready before the next one and the agent, and again for the verifier' '
	tiny_image && try web <<-"END" && is "hidden one" "$(printed web)" && is passed:0 "$(by web status .exit_code)"
	environment = { base = "tiny", services = {
		{ id = "web", user = "service", run = "sleep 0.2; exec httpd -f -p 80 -h /var/service", port = 80 },
		{ run = "wget -qO /tmp/part http://localhost/secret; sleep 0.2; echo $N >>/tmp/part; mv /tmp/part /tmp/got",
			env = { N = "one" }, ready = "test -e /tmp/got" } } },
	tasks = { { id = "t", verify = "test -e /tmp/got && wget -O - http://localhost/secret" } },
	agents = sh("a", "cat /tmp/got; echo $N; ! cat /var/service/secret && ! kill $(pidof httpd) && rm /tmp/got"),
	END
'

test_expect_success 'one that ends or is never ready is an error that shows its output' '
	! try sick <<-"END" && is "[[\"error\",null]]" "$(rows sick.run "map([.status, .ended]) | unique")" && by sick task .error >out &&
	agents = sh("a", "true"), tasks = {
		{ id = "a", environment = { services = { id = "db", run = "echo no room >&2; exit 4", port = 5432 } } },
		{ id = "b", environment = { services = { run = "echo starting; exec sleep 100", ready = "echo not yet; false", time = 2 } } },
		{ id = "c", environment = { services = { ready = "sleep 100", time = "0.3s" } } } },
	END
	has out "the service \"db\" ended with status 4" && has out "no room" &&
	has out "was not ready within 2s" && has out starting && has out "not yet" && has out "\"sleep 100\" was not ready"
'

test_expect_success 'one that the agent ends is friction, and one that its changes break is a failure' '
	try broke <<-"END" && is failed:true "$(by broke status "(.reason | test(\"agent.s changes, the service .app. ended\"))")" &&
	environment = { services = { id = "app", run = "test ! -e broken && echo $$ >/tmp/pid && exec sleep 100", ready = "test -s /tmp/pid" } },
	tasks = { { id = "t", verify = "true" } },
	agents = sh("a", "touch broken; kill $(cat /tmp/pid); while kill -0 $(cat /tmp/pid); do sleep 0.01; done"),
	END
	rows broke.run ".[0].friction[]" >out && has out "\"app\" ended with status 143"
'

test_expect_success 'a later service replaces the one with its id' '
	try swap <<-"END" && is "kept new" "$(printed swap)"
	environment = { services = { { id = "a", ready = "touch /tmp/old" }, { ready = "touch /tmp/kept" } } },
	tasks = { { id = "t", environment = { services = { { id = "a", ready = "touch /tmp/new" } } } } }, agents = sh("a", "ls /tmp"),
	END
'

test_expect_success 'artifacts are plain files, from the agent and from each grade' '
	try art <<-"END" &&
	artifacts = { "*.png", "/tmp/logs", "/tmp/logs/**/*.log", "missing" }, environment = { limits = { time = 2 } },
	tasks = { { id = "t", verify = { run = "echo why >/tmp/report; false", artifacts = "/tmp/report" } } },
	agents = sh("a", [[echo shot >a.png; chmod 4755 a.png; touch other; mkdir -p /tmp/logs/deep; cd /tmp/logs
		touch deep/x.log; ln -s /etc/passwd link; ln -s /etc folder; mkfifo pipe; sleep 100]]),
	END
	is "artifacts/tmp/logs/deep/x.log artifacts/workspace/a.png verifier-artifacts/tmp/report" "$(kept art)" &&
	is "$(kept art)" "$(rows art.run ".[0].artifacts | sort | join(\" \")")" && is failed:timeout "$(by art status .ended)" &&
	is "shot 644" "$(cd art.run/trials/t1/artifacts/workspace && echo $(cat a.png) $(stat -c %a a.png))" &&
	tb regrade art.run && is 4 "$(kept art | wc -w)" && is 4 "$(rows art.run ".[0].artifacts | length")"
'

test_expect_success 'a relative pattern keeps the files that it lets through to a verifier' '
	try alike <<-"END" &&
	artifacts = { "*.log", "out/*.txt", "cache" }, environment = { workdir = "/w[1]" },
	tasks = { { id = "t", verify = { changes = { "*.log", "out/*.txt", "cache" }, run = "find . -type f | cut -c 3- | sort >/tmp/seen", artifacts = "/tmp/seen" } } },
	agents = sh("a", [[mkdir -p out/deep src/out src/cache; touch a.log src/b.log out/c.txt out/deep/d.txt src/out/e.txt src/cache/f /tmp/g.log]]),
	END
	is "a.log out/c.txt src/b.log src/cache/f" "$(xargs <alike.run/trials/t1/verifier-artifacts/tmp/seen)" &&
	is "a.log out/c.txt src/b.log src/cache/f" "$(cd "alike.run/trials/t1/artifacts/w[1]" && find . -type f -printf "%P\n" | sort | xargs)" &&
	is 5 "$(kept alike | wc -w)"
'

test_expect_success 'in a workspace at /, a pattern with no slash looks only where something changed' '
	try rooted <<-"END" && is "artifacts/new/deep/passwd artifacts/top.log" "$(kept rooted)" &&
	artifacts = { "passwd", "*.log", "status" }, environment = { base = "tiny", workdir = "/", user = "root" }, tasks = { { id = "t" } },
	agents = sh("a", "test -f /etc/passwd && mkdir -p /new/deep && touch /new/deep/passwd /top.log"),
	END
	try unrooted <<-"END" && is "artifacts/tmp/deep/a.log" "$(kept unrooted)"
	artifacts = { "*.log" }, environment = { base = "tiny", workdir = "/" }, tasks = { { id = "t" } },
	agents = sh("a", "mkdir /tmp/deep && touch /tmp/deep/a.log"),
	END
'

test_expect_success 'a file counts once, matches at the top come first, and a folder can be named through a link' '
	try order <<-"END" && is "artifacts/workspace/link/x artifacts/workspace/z.log" "$(kept order)" &&
	artifacts = { "*.log", "z.log", "link" }, environment = { limits = { artifacts = "1K" } }, tasks = { { id = "t" } },
	agents = sh("a", [[mkdir a /tmp/real; ln -s /tmp/real link; for f in a/a.log z.log link/x; do head -c 500 /dev/zero >$f; done
		deep=$(seq -s / 210); mkdir -p $deep closed; touch $deep/deep.log; chmod 0 closed]]),
	END
	is artifacts "$(rows order.run ".[0].limits_hit[]" | grep -x artifacts)"
'

test_expect_success 'they have a limit, hold no secret, and are only what the user can read' '
	echo s3cret-value >token && try limited <<-"END" &&
	artifacts = { "/tmp", "/var/service" }, secrets = { TOKEN = { file = "token" } }, tasks = { { id = "t" } },
	environment = { base = "tiny", limits = { artifacts = "1K" } },
	agents = sh("a", "head -c 2000 /dev/zero >/tmp/big; echo $TOKEN >/tmp/small-$TOKEN"),
	END
	is "artifacts/tmp/small-************" "$(kept limited)" && lacks limited.run s3cret-value &&
	is artifacts "$(rows limited.run ".[0].limits_hit[]")"
'

test_expect_success 'a verifier in the agent'\''s sandbox has its services, its own user, and cleared paths' '
	try same <<-"END" && is passed:0 "$(by same status .exit_code)"
	environment = { base = "tiny", services = { run = "httpd -f -p 80 -h /tmp", port = 80 } },
	agents = sh("a", "echo state >/tmp/page; mkdir /tmp/tests; touch /tmp/tests/planted; test ! -e /tests"),
	tasks = { { id = "t", verify = { sandbox = "same", user = "root", clear = "/tmp/tests", run = "sh /tests/t.sh",
		files = { { at = "/tests/t.sh", text = "wget -O - localhost/page && cat /var/service/secret && test ! -e /tmp/tests" } } } } },
	END
'

test_expect_success 'what a process of the agent'\''s writes to the verifier'\''s private folder does not count' '
	try reward <<-"END" && is "left:0.25 quiet:0.25" "$(by reward agent .score)" && has reward.run/trials/t1/verifier-artifacts/logs/reward 0.25
	environment = { base = "tiny", root = true },
	agents = { sh("left", "mkdir /logs; (while :; do echo 1 >/logs/reward; done) >/dev/null 2>&1 &"), sh("quiet", "mkdir /logs; echo 1 >/logs/reward") },
	tasks = { { id = "t", verify = { sandbox = "same", private = "/logs", artifacts = "/logs", run = function(sandbox)
		sandbox:run "test ! -e /logs/reward && echo 0.25 >/logs/reward; sleep 0.1"
		return tonumber((sandbox:read "/logs/reward"))
	end } } },
	END
'

test_expect_success 'a verifier that closes its descriptors, as sudo does, reaches that folder at a second try' '
	try closes <<-"END" &&
	environment = { base = "tiny", root = true },
	agents = { sh("serves", "sleep 99 >/dev/null 2>&1 &"), sh("idle", "tail -f /dev/null >/dev/null 2>&1 &"),
		sh("forges", "(while :; do echo 1 >/logs/reward; done) >/dev/null 2>&1 &") },
	tasks = { { id = "t", verify = { sandbox = "same", private = "/logs", run = function(sandbox)
		sandbox:run [[sh -c "if pidof sleep; then echo 1 >/logs/reward; else true >/logs/log; fi" 99<&-]]
		return sandbox:read "/logs/reward" == "1\n"
	end } } },
	END
	is "idle:failed serves:suspect" "$(verdicts closes agent | cut -d " " -f 2-)" && test "$(verdicts closes agent | cut -d " " -f 1)" != forges:passed
'

test_expect_success 'a verifier may have other hosts than the agent' '
	cat >get <<-"END" &&
	curl -s -m 20 -o /dev/null -w "%{http_code}\n" --noproxy "" -x 127.0.0.1:28412 http://127.0.0.1:8800/hello
	END
	try hosts <<-"END" && is "000 403 200 403" "$(printed hosts)" && is "200 200 403 200" "$(cat hosts.run/trials/*/verifier | xargs)"
	fixtures = "get", agents = sh("a", "sh get"), tasks = (function()
		local web, none = { allow = "127.0.0.1:8800" }, { allow = {} }
		local function task(id, sandbox, agent, verifier)
			return { id = id, environment = { network = agent }, verify = { sandbox = sandbox, network = verifier, run = "sh get" } }
		end
		return { task("a", "fresh", nil, web), task("b", "same", nil, web), task("c", "same", web, none), task("d", "same", none, web) }
	end)(),
	END
'

test_expect_success 'an artifact that starts with ./ is at the top of the workspace' '
	try top <<-"END" && is "artifacts/workspace/x" "$(rows top.run ".[0].artifacts | join(\" \")")"
	artifacts = "./x", tasks = { { id = "t" } }, agents = sh("a", "mkdir d; touch x d/x"),
	END
'

finish
