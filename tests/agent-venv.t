#!/bin/bash
test_description='an agent'\''s own venv runs on any image, and leaves the task its Python'
. "$(dirname "$0")/run-lib.sh"
. "$TESTS/image-lib.sh"
. "$TESTS/docs-lib.sh"

cat >agent.py <<'END'
import ctypes, sqlite3, ssl, subprocess, sys
import own
again = subprocess.check_output([sys.executable, "-c", "import own; print(own.WORD)"], text=True).strip()
task = subprocess.getoutput("command -v python3 || echo none; echo $VIRTUAL_ENV$LD_LIBRARY_PATH$PYTHONPATH")
print(own.WORD, again, *task.split(), *sys.argv[1:])
END

# agents NAME AGENTS writes an experiment with a task on this machine's programs, and one on busybox alone.
agents() {
	write "$1" <<-END
		tasks = { { id = "system", env = { PYTHONPATH = "lib" }, fixtures = { { at = "lib/own.py", text = "WORD = 'task'" } } },
		          { id = "tiny", environment = { base = "tiny" } } },
		agents = { $2 },
	END
}

said() {
	cat "$1"/trials/t*/stdout | sort | paste -sd "|"
}

test_expect_success 'the agent has its packages, and its commands find the task'\''s Python' '
	tiny_image && /usr/bin/python3 -m venv --without-pip venv && packages=$(echo venv/lib/*/site-packages) &&
	echo "WORD = \"mine\"" >$packages/own.py && { echo "#!$WORK/venv/bin/python" && cat agent.py; } >venv/bin/my-agent &&
	mkdir /media/home/$ADA/envs && ln -s "$WORK/venv" /media/home/$ADA/envs/agent &&
	agents own "$(example docs/agents.md envs/agent | sed "s/^agents = { //; s/ },$/,/")
		{ id = \"script\", venv = \"venv\", run = { \"my-agent\", \"b\" } }" && tb run own.lua --out own &&
	is "mine mine /usr/bin/python3 lib|mine mine /usr/bin/python3 lib b|mine mine none|mine mine none b" \
		"$(said own | sed s,/usr/local/,/usr/,g)"
'

test_expect_success 'a run keeps its copy' '
	mv venv gone && rm -r /media/home/$ADA/.cache && tb rerun own --out again && is "$(said own)" "$(said again)" && mv gone venv
'

test_expect_success 'the folders above a venv do not depend on the caller'\''s umask' '
	mkdir -p /media/tools/deep && cp -a venv /media/tools/deep && write strict <<-"END" &&
		environment = { venv = "/media/tools/deep/venv" }, tasks = { { id = "a" } },
		agents = { sh("a", "stat -c %a /media /media/tools /media/tools/deep") },
	END
	(umask 077 && tb run strict.lua --out strict) && is "755 755 755" "$(xargs <strict/trials/t1/stdout)"
'

test_expect_success 'mistakes are refused' '
	rejects() { agents bad "{ id = \"a\", $2 }" && refused "$1" tb check bad.lua && has /media/refusal bad.lua:; } &&
	rejects "has no pyvenv.cfg" "venv = \".\", run = \"python\"" &&
	rejects "has no conda-meta" "conda = \"venv\", run = \"python\"" &&
	rejects "one \`venv\` or one" "conda = \"a\", venv = \"b\", run = \"python\"" &&
	rejects "starts with python" "venv = \"venv\", run = \"cd /agent && python agent.py\"" &&
	mkdir $packages/draft-1.dist-info && echo "{\"dir_info\": {\"editable\": true}}" >$packages/draft-1.dist-info/direct_url.json &&
	rejects "draft is editable" "venv = \"venv\", run = \"python\""
'

finish
