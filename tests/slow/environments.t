#!/bin/bash
test_description='the manual'\''s environments: apt, PostgreSQL, Chromium and a venv'
. "$(dirname "$0")/../run-lib.sh"
. "$TESTS/image-lib.sh"
. "$TESTS/docs-lib.sh"

test_expect_success 'exec and shell run on Debian' '
	debian_image && commit list packages.txt=hello && chown -R $ADA list &&
	MIRROR=$(tb exec --image debian:12 -- sh -c "cat /etc/apt/sources.list /etc/apt/sources.list.d/*" | grep -om 1 "://[^/]*" | cut -c 4-) &&
	test -n "$MIRROR" &&
	example docs/environments.md "dpkg --list" | sed "\$s|\$| <<<\"cat /srv/packages.txt\"|" | (cd list && follow) >out && has out coreutils &&
	is hello "$(tail -n 1 out)"
'

test_expect_success 'an agent installs a package with apt, as the sandbox'\''s root' '
	try apt <<-END && is passed:0 "$(by apt status .exit_code)"
	environment = { base = "debian:12", root = true, network = { allow = "$MIRROR" } },
	tasks = { { id = "t", verify = { sandbox = "same", run = "hello && dpkg --verify hello" } } },
	agents = sh("a", "! hello && apt-get update && apt-get install -y hello"),
	END
'

test_expect_success 'a setup installs what the repo lists, for trials that have neither root nor a network' '
	example docs/environments.md "packages.txt" | sed "s/mirror.example.org/$MIRROR/" |
	try_part setup "trials = 2, repos = \"list\", tasks = { { id = \"t\", verify = \"hello\" } },
		agents = tb.agents.command { run = \"hello; id -un\" }" &&
	is "Hello, world! agent Hello, world! agent" "$(printed setup)" && is "passed:0 passed:0" "$(by setup status .changed_files)"
'

test_expect_success 'PostgreSQL is installed in an image, and each trial has its own, run by its own user' '
	build shop-db <<-"END" &&
	FROM debian:12
	RUN apt-get update && apt-get install -y --no-install-recommends postgresql
	RUN pg_ctlcluster 15 main start && su postgres -c "createuser agent && createdb -O agent agent" && pg_ctlcluster 15 main stop
	END
	example docs/environments.md pg_isready | try_part db "trials = 2,
		agents = tb.agents.command { run = [[psql -qc \"create table orders as select 1\" &&
			stat -c %U /proc/\$(cat /run/postgresql/*.pid) && ! ls /var/lib/postgresql/15/main]] },
		tasks = { { id = \"same\", verify = { sandbox = \"same\", run = [[psql -c \"table orders\"]] } },
			{ id = \"fresh\", verify = [[psql -c \"create table orders ()\"]] } }" &&
	is "fresh:2/2 same:2/2" "$(outcomes db.run task)" && is "postgres postgres postgres postgres" "$(printed db)" &&
	is "[0]" "$(rows db.run "map(.exit_code) | unique")"
'

test_expect_success 'Chromium takes a screenshot of an app in the same trial, which is kept' '
	example docs/environments.md --screenshot | try_part shot "tasks = { { id = \"t\" } },
		fixtures = { { at = \"site/index.html\", text = \"<body style=background:#123456>\" } }" &&
	is artifacts/tmp/home.png "$(rows shot.run ".[0].artifacts[]")" &&
	is "(800, 600) (18, 52, 86)" "$(python3 -c "import sys, PIL.Image
shot = PIL.Image.open(sys.argv[1]).convert(\"RGB\")
print(shot.size, shot.getpixel((400, 200)))" shot.run/trials/t1/artifacts/tmp/home.png)"
'

test_expect_success 'a venv is at its own path' '
	as $ADA python3 -m venv --without-pip /media/home/$ADA/analysis &&
	example docs/environments.md "~/analysis" | try_part venv "tasks = { { id = \"t\" } },
		agents = tb.agents.command { run = { \"python\", \"-c\", \"import sys; print(sys.prefix)\" } }" &&
	is /media/home/$ADA/analysis "$(printed venv)"
'

finish
