#!/bin/bash
test_description='trials and commands on an image'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/run-lib.sh"
. "$TESTS/image-lib.sh"

# inside IMAGE [OPTION...] SCRIPT prints what the script does, on one line.
inside() {
	tb exec --scratch memory --image "${@:1:$#-1}" -- sh -c "${*: -1}" | xargs
}

test_expect_success 'exec runs on an image, as uid 1000 or as asked, and sees nothing of the server' '
	tiny_image &&
	is "agent /workspace /home/agent 1" "$(inside tiny "id -un; pwd; touch x ~/x; echo \$HOME; ls /usr | wc -l")" &&
	is "root /root hidden service 700" "$(inside tiny --root "id -un; echo \$HOME; cat /var/service/secret; stat -c \"%U %a\" /var/service")" &&
	is "service staff /var/service hidden /srv/a" \
		"$(inside tiny --user service --workdir /srv/a "id -Gn; echo \$HOME; cat ~/secret; touch x && pwd")" &&
	refused "Permission denied" tb exec --image tiny -- cat /var/service/secret &&
	is /bin/sh "$(echo "echo \$SHELL" | tb shell --image tiny)"
'

test_expect_success 'an image has its own locale and time zone' '
	is HOSTNAME=trialbox "$(inside tiny "env | grep -e ^HOSTNAME= -e ^LANG= -e ^TZ=")"
'

test_expect_success 'a task'\''s own files have one link each, whoever has used the image' '
	build own <<-"END" &&
	FROM tiny
	WORKDIR /app
	RUN mkdir -p /var/log /home/s && seq 500000 | tee large >/var/large && touch /var/log/a /home/s/a /opt/a
	RUN touch pair && ln pair other && chown -R service /home/s
	END
	for user in service root 1000; do
		is "1 2 1 1 1" "$(inside own --user $user "stat -c %h large pair /var/log/a /home/s/a /opt/a")" || return
	done &&
	test "$(inside own "stat -c %h /var/large")" -gt 1
'

test_expect_success 'a wrong image, user or folder is named' '
	refused "did you mean \"tiny\"" tb exec --image tyni -- true &&
	refused "\"nemo\"" tb exec --image tiny --user nemo -- true &&
	refused "not both" tb exec --image tiny --user service --root -- true &&
	refused "absolute path" tb exec --image tiny --workdir app -- true &&
	refused "/etc/passwd is not a folder" tb exec --image tiny --workdir /etc/passwd -- true &&
	refused "/proc/x is the sandbox" tb exec --image tiny --workdir /proc/x -- true
'

test_expect_success 'a trial has its ENV, WORKDIR and USER, and the diff is of that folder' '
	build app <<-"END" &&
	FROM tiny
	ENV COLOR=red PATH=/opt/bin:/bin
	WORKDIR /app
	RUN echo old >edited && echo 1 >gone && echo key >key && chmod 600 key
	USER service
	END
	try app <<-"END" &&
	environment = { base = "app", path = "tools" }, fixtures = { { text = "fixed", at = "fixture" } },
	tasks = { { id = "t", verify = "grep -q new edited && test ! -e gone && test $(id -un) = service" } },
	agents = sh("a", "echo $COLOR $PATH; pwd; id -un; cat key fixture; echo new >edited; rm gone; touch /tmp/x"),
	END
	is "red /app/tools:/opt/bin:/bin /app service fixed" "$(printed app)" && is passed:2 "$(by app status .changed_files)" &&
	tb show app.run t1 >shown && has shown -old && has shown "key'\'': Permission denied"
'

test_expect_success 'a task or a treatment may choose another base, user or folder' '
	try mixed <<-"END" &&
	environment = { base = "app" }, agents = sh("a", "echo $TRIALBOX_TASK:$(id -u):$PWD:$COLOR"),
	tasks = { { id = "a", environment = { root = true } }, { id = "b", environment = { base = "system" } },
		{ id = "c", environment = { user = 1234, workdir = "/var/service" } }, { id = "d", env = { COLOR = "blue" } } },
	END
	is "a:0:/app:red b:1000:/workspace: c:1234:/var/service:red d:70:/app:blue" "$(printed mixed)"
'

test_expect_success 'an image that runs as root needs the policy to allow that' '
	build boss <<-"END" &&
	FROM tiny
	ENV HOME=/root
	USER root
	END
	test_when_finished "write_policy ." && write_policy ".rules[0].root = false" &&
	refused "its user is root" tb exec --image boss -- true &&
	refused "to give /app/key its owner" tb exec --image app -- true &&
	is hidden "$(inside tiny --user service "cat ~/secret")" &&
	try plain <<-"END" && is "agent /home/agent" "$(printed plain)" && is passed:0 "$(by plain status .exit_code)"
	environment = { base = "boss", root = false }, agents = sh("a", "id -un; echo $HOME"),
	tasks = { { id = "t", verify = { sandbox = "same", files = { { text = "true", at = "t.sh" } }, run = "sh /verify/t.sh" } } },
	END
'

test_expect_success 'the history of a repo in the image is cut at its HEAD' '
	mkdir -p frozen && commit frozen/repo a=first && commit frozen/repo a=second && commit frozen/repo a=the-answer &&
	git -C frozen/repo tag future && git -C frozen/repo rev-parse HEAD >future && git -C frozen/repo reset -q --hard HEAD~ &&
	git -C frozen/repo tag past HEAD~ &&
	git -C frozen/repo remote add origin https://origin.invalid/x && chown -R $ADA frozen &&
	build frozen <<-"END" &&
	FROM tiny
	COPY repo /testbed
	RUN echo built >/testbed/untracked
	END
	tb exec --image frozen --workdir /testbed -- tar -cf - . >seen.tar && mkdir seen && tar -C seen --no-same-owner -xf seen.tar &&
	is "Change a=second Change a=first" "$(git -C seen log --all --reflog --format=%s | xargs)" &&
	is "?? untracked" "$(git -C seen status --short)" && is "" "$(git -C seen remote; git -C seen fsck --unreachable)" &&
	! git -C seen cat-file -e $(cat future) && is past "$(git -C seen tag)"
'

test_expect_success 'so is one above the workspace, or one below / if that is the workspace, unless it is kept' '
	try cut <<-"END" && is "a:0 b:0 c:1" "$(printed cut)"
	agents = sh("a", "echo $TRIALBOX_TASK:$(find /testbed/.git -type f | grep -c future); test -e /testbed/.git/HEAD || echo lost"),
	environment = { base = "frozen", root = true },
	tasks = { { id = "a", environment = { workdir = "/testbed/sub" } }, { id = "b", environment = { workdir = "/" } },
		{ id = "c", environment = { base = { image = "frozen", keep_history = true, default_workdir = "/testbed" } } } },
	END
'

test_expect_success 'with / as the workspace, a repo at any depth is cut, and stays its user'\''s with no need of root' '
	mkdir deep && cp -a frozen/repo deep && build deep <<-"END" &&
	FROM tiny
	COPY --chown=1000:1000 repo /home/agent/src/repo
	USER 1000
	END
	write_policy ".rules[].root = false" && test_when_finished write_policy &&
	tb exec --image deep --workdir / -- sh -c "cd /home/agent/src/repo && touch .git/objects/pack/* && tar -cf - ." >seen.tar &&
	rm -r seen && mkdir seen && tar -C seen --no-same-owner -xf seen.tar &&
	is past "$(git -C seen tag)" && ! git -C seen cat-file -e $(cat future)
'

test_expect_success 'a history that is not in .git itself is removed too, or the image is refused' '
	tiny_root apart && for name in moved linked inside; do cp -a frozen/repo apart/$name; done &&
	mv apart/moved/.{git,bare} && echo "gitdir: .bare" >apart/moved/.git &&
	mv apart/linked/{.git/objects,store} && ln -s ../store apart/linked/.git/objects &&
	mkdir apart/inside/.git/tree && echo "gitdir: .." >apart/inside/.git/tree/.git && mv apart/{inside/.git,bare} &&
	tar -C apart -cf apart.tar . && import apart.tar apart &&
	tb exec --image apart --workdir /moved -- tar -cf - . >seen.tar && rm -r seen && mkdir seen && tar -C seen --no-same-owner -xf seen.tar &&
	is ".git a" "$(ls -A seen | xargs)" && is past "$(git -C seen tag)" &&
	refused "symbolic link" tb exec --image apart --workdir /linked -- true &&
	refused "/bare holds both" tb exec --image apart --workdir /bare -- true
'

test_expect_success 'no chain of links in an image leads to a repo of the user'\''s' '
	tiny_root chain && mkdir -p chain/app/.git && cp frozen/repo/.git/HEAD chain/app/.git && echo /1/.git >chain/app/.git/commondir &&
	for n in $(seq 40); do ln -s $((n + 1)) chain/$n; done && ln -s $PWD/frozen/repo chain/41 &&
	tar -C chain -cf chain.tar . && import chain.tar chain && is "HEAD commondir" "$(inside chain --workdir /app "ls .git")"
'

test_expect_success 'a repo covers the image'\''s folder, and replaces its history' '
	commit other a=other && chown -R $ADA other &&
	tb exec --image frozen --workdir /testbed --repo other -- tar -cf - . >seen.tar && rm -r seen && mkdir seen &&
	tar -C seen --no-same-owner -xf seen.tar && is "other built" "$(cat seen/a seen/untracked | xargs)" &&
	is 3 "$(git -C seen cat-file --batch-all-objects --batch-check | wc -l)"
'

test_expect_success 'so does the repo in a fixture' '
	try covered <<-"END" && is 1 "$(printed covered)"
	environment = { base = "frozen", workdir = "/testbed" }, agents = sh("a", "ls .git/objects/pack/*.pack | wc -l"),
	tasks = { { id = "a", fixtures = { { path = "other", at = "." } } } },
	END
'

test_expect_success 'with / as the workspace all changes carry over, but not onto the verifier'\''s files' '
	try whole <<-"END" && is passed:2 "$(by whole status .changed_files)"
	environment = { base = "boss", workdir = "/" }, agents = sh("a", "echo 1 >/etc/made; mkdir /verify; echo false >/verify/t.sh"),
	tasks = { { id = "t", verify = { files = { { text = "test -e /etc/made", at = "t.sh" } }, run = "sh /verify/t.sh" } } },
	END
'

test_expect_success 'fixtures follow the image'\''s links, and its folders keep their modes' '
	try placed <<-"END" && is "tool 700 service 1777" "$(printed placed)"
	environment = { base = "tiny", root = true }, tasks = { { id = "t" } },
	fixtures = { { text = "echo tool", at = "/bin/tool", executable = true }, { text = "", at = "/var/service/x" }, { text = "", at = "/tmp/x" } },
	agents = sh("a", "tool; stat -c \"%a %U\" /var/service; stat -c %a /tmp"),
	END
'

test_expect_success 'check estimates the space, and builds nothing' '
	mkdir source && head -c 3M /dev/urandom >source/data &&
	printf "FROM tiny\nARG WORD\nCOPY data /data\nRUN echo \$WORD >/word\n" >source/Dockerfile && write sources <<-"END" &&
	agents = sh("a", "cat /word 2>/dev/null || id -un"), environment = { setup = "true", limits = { disk = "64M" } },
	tasks = { { id = "a", environment = { base = { dockerfile = "source/Dockerfile", args = { WORD = "built" } } } },
		{ id = "b", environment = { base = { archive = "/media/tiny.tar", default_user = "service" } } },
		{ id = "c", environment = { base = { image = "registry.invalid/x:1", swap = { ["*"] = "boss" } } } } },
	END
	images() { tb image list --format jsonl | jq -c "del(.seconds)"; } &&
	images >before && tb check sources.lua >out && cat out && images | cmp - before &&
	grep -E "images to make: 2, .* [45](\.[0-9]+)?M$" out && has out "setups to run: 3" && has out "scratch: up to 64M"
'

# An archive that was written within the last two seconds is read again by each command.
sleep 2

test_expect_success 'a base may be a Dockerfile, an archive or a swapped reference' '
	tb run sources.lua --out sources.run && is "built service root" "$(printed sources)" &&
	tb check sources.lua >out && cat out && lacks out "setups to run" && grep -E "in your store: [5-9](\.[0-9]+)?M" out
'

test_expect_success 'a rerun has the same images after their names and sources are gone' '
	rm -r source && tb image remove app boss && tb gc && tb rerun sources.run --out again.run && is "built service root" "$(printed again)" &&
	tb rerun app.run --out app2.run && is "$(printed app)" "$(printed app2)"
'

test_expect_success 'mistakes are named with their places, before anything is built' '
	mkdir bad && printf "FROM tiny\nRUN --mount=type=secret,id=x,required true\n" >bad/Dockerfile &&
	while IFS="|" read -r environment message; do
		printf "%s\n" "agents = sh(\"a\", \"true\"), tasks = {" "{ id = \"t\", environment = { $environment } } }" | write wrong &&
		refused "$message" tb check wrong.lua && grep -q "wrong.lua:[0-9]: tasks" /media/refusal || return 1
	done <<-"END"
	base = "tyni"|did you mean "tiny"
	base = 7|name or a table
	base = {}|needs one of
	base = { image = "a", archive = "b" }|only one of
	base = { image = "tiny", target = "b" }|only for a `dockerfile`
	base = { dockerfile = "nowhere" }|No such file
	base = { dockerfile = "bad/Dockerfile" }|secret
	base = "tiny", user = "nemo"|"nemo"
	user = "nemo"|the system base has no user
	user = "agent", root = true|not both
	workdir = "/"|would hide
	setup = { run = {} }|may not be empty
	setup = { run = "true", network = { allow = "http://x/" } }|is not a host
	services = { { id = "a" } }|needs `run` or `ready`
	services = { { run = "a", port = 70000 } }|1 to 65535
	services = { { id = "a", run = "a" }, { id = "a", run = "b" } }|twice
	services = { { run = "a", user = "nemo" } }|"nemo"
	artifacts = "../x"|may not hold
	venv = "bad"|has no pyvenv.cfg
	conda = "nowhere"|No such file
	END
'

test_expect_success 'an image keeps git'\''s own first branch, which tasks from elsewhere count on' '
	tiny_image plain && tb exec --image plain -- cat /etc/gitconfig >out && has out "name = agent" &&
	lacks out defaultBranch && is main "$(tb exec -- git config init.defaultBranch)"
'

finish
