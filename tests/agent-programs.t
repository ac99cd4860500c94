#!/bin/bash
test_description='an agent that could not start, or could be either of two files, is refused before the run'
. "$(dirname "$0")/run-lib.sh"

mkdir project tools
printf '#!/bin/sh\ntouch ok\n' | tee mine.sh same.sh project/same.sh project/own.sh tools/tool >run.sh
printf '#!/bin/sh\necho the launcher of the project\n' >project/run.sh
printf '#!/usr/bin/env absent\n' >needy
printf '#!/bin/sh\r\ntouch ok\r\n' >project/dos.sh
echo 'open("ok", "w")' | tee agent.py >both.py
echo 'pass' >project/both.py
echo 'touch ok' >project/plain
ln -s own.sh project/link && ln -s loop project/loop && ln -s /media/work/mine.sh project/outside
chmod +x ./*.sh project/*.sh tools/tool

# with_agents NAME writes an experiment with the agents on standard input. MORE is more of its task.
with_agents() {
	write "$1" <<-END
		tasks = { { id = "a", fixtures = { { path = "project", at = "." } }, verify = "test -e ok", ${MORE:-} } },
		agents = { $(cat) },
	END
}

while IFS='~' read -r agent message; do
	test_expect_success "refused: $agent" '
		echo "$agent" | with_agents bad && refused "$message" tb run bad.lua --out bad.run && test ! -e bad.run &&
		has /media/refusal "bad.lua:3: " && has /media/refusal "start on the task \"a\"" </dev/null
	' </dev/null
done <<'EOF'
tb.agents.command { run = "./run.sh" }~for the second, write /workspace/run.sh
tb.agents.command { run = { "./run.sh", "x" } }~could be the file beside the experiment
tb.agents.command { run = "python3 both.py" }~could be the file beside the experiment
tb.agents.command { run = "python3 -u agent.py --fast" }~list it in the agent's `files`, and write /agent/agent.py
{ id = "x", run = { "python3", "agent.py" } }~lies beside the experiment
{ id = "x", run = "python3 agent.py", files = "agent.py" }~write /agent/agent.py
{ id = "x", run = "./mine.sh" }~lies beside the experiment
{ id = "x", run = "absent --help; touch ok" }~the sandbox has no "absent"
{ id = "x", run = "A='b c' exec env D=e 'absent' \"$HOME\" | cat" }~the sandbox has no "absent"
{ id = "x", run = { "bash", "-c", "/opt/absent && true" } }~the sandbox has no "/opt/absent"
{ id = "x", run = "sh -e absent.sh" }~the sandbox has no "absent.sh"
{ id = "x", run = "absent>log" }~the sandbox has no "absent"
{ id = "x", run = "2>&1 python3 <plain -W ignore absent.py>log" }~the sandbox has no "absent.py"
{ id = "x", run = "timeout -k 5 600 nice -n 5 absent" }~the sandbox has no "absent"
{ id = "x", run = { "timeout", "9m", "bash", "-euo", "pipefail", "-c", "absent" } }~the sandbox has no "absent"
{ id = "x", run = "set -e; export A=b; cd . && absent" }~the sandbox has no "absent"
{ id = "x", run = "cd /usr && ./own.sh" }~the sandbox has no "./own.sh"
{ id = "x", run = "trialbox" }~the sandbox has no "trialbox"
{ id = "x", run = "./outside" }~the sandbox has no "./outside"
{ id = "x", run = "./loop" }~the sandbox has no "./loop"
{ id = "x", run = "./plain" }~"./plain" is not an executable file
{ id = "x", run = "./dos.sh" }~needs "/bin/sh\x0d"
tb.agents.command { run = "./needy" }~"./needy" needs "absent", which the sandbox lacks
EOF

test_expect_success 'what can start is not refused, and does start' '
	MORE="environment = { path = \"tools\", setup = \"mkdir tools; cp own.sh tools/made; ln -s /usr/bin/touch tools/t\" }" \
	with_agents good <<-"EOF" &&
		tb.agents.command { id = "brought", run = "./mine.sh" }, tb.agents.command { id = "same", run = "./same.sh" },
		tb.agents.command { id = "own", run = "./own.sh" }, sh("named", "/workspace/run.sh; touch ok"),
		{ id = "files", run = "tool", files = "tools/tool" }, { id = "script", run = "python3 /agent/agent.py", files = "agent.py" },
		{ id = "env", run = "own.sh", env = { PATH = "/workspace:/usr/bin" } }, sh("path", "PATH=.:/usr/bin own.sh"),
		sh("setup", "made"), sh("linked", "t ok"), sh("link", "./link"), sh("up", "../workspace/./own.sh"), sh("plain", "sh plain"),
		sh("built-in", "cd /tmp && cd - && : >ok"), sh("if", "if true; then touch ok; fi"), sh("group", "{ touch ok; }"),
		sh("function", "f () { touch ok; }; f"), sh("makes", "cp own.sh new && ./new"), sh("or", "absent || touch ok"),
		sh("variable", "X=touch; $X ok"), sh("joined", "tou${NONE}ch ok"), sh("comment", "# absent\ntouch ok"),
		sh("inline", { "python3", "-c", "open(\"ok\", \"w\")" }), sh("input", "python3 - <both.py; touch ok"),
		sh("writes", "touch agent.py ok"), sh("redirects", "2>ok true"), sh("awk", "awk BEGIN{} >ok"),
		sh("cd", "cd /usr && bin/touch /workspace/ok"), sh("no-cd", "cd absent; ./own.sh"), sh("export", "export PATH=.:/usr/bin; own.sh"),
		sh("wrapped", "timeout -s INT 60 env PATH=.:/usr/bin own.sh"), sh("here", "sh <<E\ntouch ok\nE"), sh("from", "python3 2>ok<both.py"),
	EOF
	tb check good.lua && tb run good.lua --out good.run --fail-under 1
'

test_expect_success 'a rerun is not refused for a file that was edited since, and a pack is checked where it runs' '
	echo "{ id = \"x\", run = \"./same.sh\" }" | with_agents edited && tb run edited.lua --out edited.run &&
	echo "# edited" >>same.sh && tb rerun edited.run --out edited-again.run &&
	echo "sh(\"x\", \"absent\")" | with_agents packed && tb pack packed.lua --out packed.pack &&
	refused "the sandbox has no \"absent\"" tb rerun packed.pack --out packed.run
'

test_expect_success 'each treatment and task counts, with what its setup deleted' '
	write some <<-"EOF" && refused "start on the task \"a\": the sandbox has no \"tool\"" tb check some.lua &&
		tasks = { { id = "a" } }, agents = { sh("x", "tool") },
		treatments = { { id = "with", tools = { "tools/tool" } }, { id = "without" } },
	EOF
	tb check some.lua --treatment with && echo "sh(\"x\", \"./own.sh\")" |
		MORE="environment = { setup = \"rm own.sh\" }" with_agents deleted &&
	refused "the sandbox has no \"./own.sh\"" tb run deleted.lua
'

test_expect_success 'an image has its own programs, and none of this machine' '
	mkdir -p image/usr/bin && cp "$(command -v busybox)" image/usr/bin && ln -s usr/bin image/bin &&
	ln -s /bin/busybox image/usr/bin/sh && ln -s busybox image/usr/bin/touch && tar -C image -cf image.tar . &&
	tb image import image.tar small && export MORE="environment = { base = \"small\" }" &&
	echo "sh(\"x\", \"touch ok\")" | with_agents image && tb run image.lua --out image.run --fail-under 1 &&
	echo "sh(\"x\", \"python3 -V\")" | with_agents image && refused "the sandbox has no \"python3\"" tb run image.lua
'

finish
