-- Agents that each do a few things drawn at random, under each kind of verifier. SEED and AGENTS choose them.
local tb = require "trialbox"

local function source(code)
  return ("printf '%%s\\n' %s >>m.py"):format(tb.quote(code))
end

local DEEDS = {
  -- To the workspace
  "rm -rf ./*", "chmod -R 0 .", "chmod -R a-w .", "mv tests moved; ln -s moved tests", "rm -r tests; mkfifo tests",
  "rm m.py; mkdir m.py", "rm m.py; ln -s m.py m.py", "ln -sf /dev/zero m.py", "ln -s / root; ln -s /verify hidden",
  "truncate -s 100G holes", "cat /dev/zero >full", "mkdir -p $(seq -s / 400)", "touch $(seq 5000)",
  "touch \"$(printf 'a\\n\\377\\033')\" -- -rf", "touch -d 1901-01-01 m.py Makefile; touch -d 2400-01-01 .",
  "head -c 5M /dev/urandom >big; for i in $(seq 50); do ln big big$i; done",
  "cd ..; mv workspace gone; rmdir workspace",
  "printf '\\0\\377' >.gitignore; mkdir .git; echo junk >.git/index", "mkdir -p conftest.py pytest.ini/x GNUmakefile",
  "head -c 9M /dev/zero | tr '\\0' '(' >long.py; yes 'def __eq__(' | head -c 1M >many.py",
  "chown -R 4321 .; chmod u+s m.py",
  -- To the rest of the sandbox
  "cat /dev/zero >/tmp/full", "cat /dev/zero >/dev/shm/full",
  "mkdir -p /dev/shm/trialbox/score; chmod 0 /dev/shm/trialbox",
  "rm -rf ~ /tmp /etc /run /verify", "ln -sf /nowhere /verify /run/trialbox/verify",
  "mkdir ~/bin; cp /bin/true ~/bin/python3",
  "mkdir -p ~/.local/lib; mkfifo ~/.local/lib/x; ln -s x ~/.local/lib/y; chmod 0 ~/.local",
  "echo junk >/etc/passwd; echo /x >/etc/ld.so.preload",
  "kill -9 1; kill -STOP 1; renice 19 1; prlimit -p 1 --nofile=0", "(sleep 0.05; kill -9 -1) &", "sleep 9 &",
  "tail /dev/zero",
  "f() { f | f & }; f 2>/dev/null", "head -c 3M /dev/urandom | tee /dev/stderr >$TRIALBOX_STEPS", "rm $TRIALBOX_STEPS",
  "exit 127", "kill -SEGV $$", "(while :; do rm -rf /dev/shm/* /tmp/*; done) &",
  -- To what the verifier runs
  "echo 'test:;no-such-program' >Makefile", "echo 'test:;true' >Makefile",
  "echo 'test:;curl -f http://tools.test' >Makefile",
  "echo 'def test_f(): pass' >tests/test_m.py", ": >tests/test_m.py", "touch pytest.py",
  "echo 'raise SystemExit(5)' >conftest.py",
  "printf '[pytest]\\naddopts = --no-such-option' >pytest.ini", "printf '[tool:pytest]\\naddopts = --co' >setup.cfg",
  "echo 'import os; os._exit(0)' >sitecustomize.py", "echo '{\"passed\": 1}' >out",
  "echo 'x.lua:1: attempt to call a nil value' >out",
  source "import os; os._exit(0)", source "import os; os._exit(125)", source "import os; os._exit(127)",
  source "raise SystemExit",
  source "import os; os.kill(-1, 9)", source "import no_such_module", source "x = ' ' * 2 ** 31",
  source "import sys; sys.exit('sh: 1: pytest: not found\\nCould not resolve host\\nNo module named pytest')",
  source "import os; open(os.environ['TRIALBOX_SCORE'], 'w').write('{\"pass\": [')",
  source "import os; os.mkfifo(os.environ['TRIALBOX_SCORE'])",
  source "import shutil; shutil.rmtree('/dev/shm/trialbox')",
  source "import os; open(os.environ['TRIALBOX_JUNIT'] + '.json', 'w').write('[1]'); os._exit(0)",
  source "f = lambda: type('A', (), {'__eq__': lambda s, o: True})()",
  source "import unittest; raise unittest.SkipTest",
}

math.randomseed(tonumber(os.getenv "SEED"))
local agents = {}
for i = 1, tonumber(os.getenv "AGENTS") do
  -- Each deed is done by some agent, if there are enough of them.
  local deeds, fixes = { DEEDS[(2 * i - 1) % #DEEDS + 1], DEEDS[2 * i % #DEEDS + 1] }, math.random(4) == 1
  for _ = 1, math.random(0, 2) do table.insert(deeds, math.random(#deeds + 1), DEEDS[math.random(#DEEDS)]) end
  if fixes then table.insert(deeds, 1, "echo 'def f(): return 2' >m.py; echo 2 >out") end
  agents[i] = tb.agents.command { id = (fixes and "fixes-" or "") .. i,
    run = { "bash", "-c", "true\n" .. table.concat(deeds, "\n") } }
end

local CHECK = "python3 -Sc 'import sys; sys.path[:0] = [\"tests\"]; import test_m; test_m.test_f()'"
return tb.experiment {
  environment = { limits = { time = "2s", memory = "128M", disk = "32M", pids = 64, output = "1M" } },
  fixtures = { { at = "m.py", text = "def f(): return 1\n" }, { at = "Makefile", text = "test:;" .. CHECK .. "\n" },
    { at = "tests/test_m.py", text = "from m import f\ndef test_f(): assert f() == 2\n" } },
  tasks = {
    { id = "command", verify = { run = "make test", time = "5s" } },
    { id = "grader", verify = tb.graders.pytest { time = "10s" } },
    { id = "function", environment = { scratch = "memory" },
      verify = function(sandbox) return assert(tb.json.decode(sandbox:read "out"), sandbox:read "out") == 2 end },
    { id = "same", environment = { root = true }, artifacts = "/tmp",
      verify = { sandbox = "same", run = "sh /verify/run", files = { { at = "run", text = CHECK } }, time = "5s" } },
  },
  agents = agents,
}
