#!/bin/bash
test_description='the digest of a trial covers each key of the schema, and all that its functions hold'
. "$(dirname "$0")/../pins/lib.sh"
. "$TESTS/image-lib.sh"

# digest FILE [NAME=VALUE...] prints the experiment's `plan` pin.
digest() {
	local file=$1
	shift
	as "$ADA" "$@" trialbox pack "$file" --out digest.pack --no-guess >&2 &&
		grep -aoP '^\s*"plan":\s*"\K[0-9a-f]{64}' digest.pack
}

test_expect_success 'set up two of each input, and list the keys' '
	for name in one two; do
		commit $name file=earlier && commit $name file=$name "SKILL.md=$(printf -- "---\nname: s\ndescription: $name\n---")" \
			"Dockerfile=$(printf "FROM tiny AS first\nARG A\nFROM first AS second\nCOPY file /$name")" &&
		mkdir -p /media/shared-$name conda-$name/conda-meta venv-$name && echo "home = /usr/bin" >venv-$name/pyvenv.cfg &&
		printf "#!/bin/sh\necho $WORK/$name\n" | tee python | install -D /dev/stdin venv-$name/bin/python &&
		install -D python conda-$name/bin/python || return 1
	done &&
	tiny_image && tar -C /media/tiny -cf one.tar . && chown -R $ADA . &&
	write_policy ".shared = {one: \"/media/shared-one\", two: \"/media/shared-two\"} | .rules[0].shared = [\"one\", \"two\"]" &&
	sleep 2 && cp "$TESTS/digest/cases.lua" . && tb check cases.lua | grep -E "^\w+\.\w+ (same|differs)$" >cases &&
	test "$(wc -l <cases)" -gt 150
'

while read -r key outcome; do
	test_expect_success "another $key: the digest ${outcome/same/is the same}" '
		first=$(digest cases.lua CASE=$key SIDE=1) && second=$(digest cases.lua CASE=$key SIDE=2) &&
		is "$first" "$(digest cases.lua CASE=$key SIDE=1)" &&
		if test $outcome = same; then is "$first" "$second"; else test "$first" != "$second"; fi
	'
done <cases

test_expect_success 'the keys that are left out are few' '
	is "Budgets.run Environment.location Environment.target Experiment.name Experiment.trials Provider.concurrency Provider.credentials Provider.key_env Provider.key_file Secret.file Task.tags" \
		"$(grep -v ^Target cases | sed -n "s/ same//p" | sort | xargs)"
'

test_expect_success 'the same files under another path or ref give the same digest' '
	mkdir there && cp one/file there && write moved <<-"END" &&
		tasks = { { id = "t", fixtures = { path = os.getenv "FILE", at = "f" }, repos = { url = "one", ref = os.getenv "REF" } } },
		agents = { sh("a", "true") },
	END
	is "$(digest moved.lua FILE=one/file REF=HEAD)" "$(digest moved.lua FILE=there/file REF=main)"
'

# verifier LUA writes an experiment whose verifier is the value of `verify` after that code. `K` is $K there.
verifier() {
	printf '%s\n' 'local K = os.getenv "K"' "$1" 'return { tasks = { id = "t", verify = verify }, agents = { id = "a", run = "true" } }' >f.lua
}

while IFS='|' read -r what code; do
	test_expect_success "a function's digest is steady, and covers $what" '
		echo "return { key = os.getenv \"K\" }" >answers.lua && verifier "$code" &&
		first=$(digest f.lua K=1) && second=$(digest f.lua K=2) && test $first != $second &&
		sed -i "1i local unused, other = 1, 2\n-- moved down" f.lua && is $first "$(digest f.lua K=1)"
	'
done <<'END'
a local variable|verify = function() return K end
a global variable|G = K verify = function() return G end
a global that an inner function uses|G = K verify = function() return (function() return G end)() end
a global that is found by its name|G = K verify = function(_, trial) return _G[trial.task] end
a table within a table|local t = { a = { b = { K } } } verify = function() return t end
a key that is a table|local t = { [{ K }] = true, [{}] = true } verify = function() return t end
a metatable|local t = setmetatable({}, { __index = { K } }) verify = function() return t[1] end
a function that it calls|local function f() return K end verify = function() return f() end
functions that call each other|local m = { K } function m.a() return m.b() end function m.b() return m.a(), m end verify = m.a
which of them is which|local m = {} local a, b = function() return m, 1 end, function() return m, 2 end m[K] = a m[3 - K .. ""] = b verify = function() return m end
a module that it requires as it runs|require "answers" verify = function() return require("answers").key end
a global whose name it makes up|G = K verify = function() return _ENV["" .. "G"] end
a global that it loads code for|G = K verify = function() return load("return G")() end
a module whose name it makes up|require "answers" local name = "answers" verify = function() return require(name).key end
a method that it added to Lua's strings|function string.good(s) return s == K end verify = function(_, trial) return trial.answer:good() end
what it put into tb|local tb = require "trialbox" tb.want = K verify = function() return tb.want end
an iterator|local words = K:gmatch "." verify = function() return words() end
its code|verify = load("return " .. K)
a long text in its code|verify = load("return '" .. K:rep(300) .. "'")
the order of its variables|verify = load("local a, b = 1, 2 return function() return " .. (K == "1" and "a - b" or "b - a") .. " end")()
a global past 255 constants|G = K local t = {} for i = 1, 300 do t[i] = "_ = 'c" .. i .. "'" end verify = load("local _ " .. table.concat(t, " ") .. " return G")
which function of Lua's it holds|local f = K == "1" and math.min or math.max verify = function() return f(0, 1) end
END

while IFS='|' read -r way code; do
	test_expect_success "a verifier that reads from $way as it runs costs the label: $code" '
		verifier "$code" && tb check f.lua | tail -n 1 >out && has out "the verifier of task t gets from $way can change"
	'
done <<'END'
io.open|verify = function(_, trial) return trial.answer == io.open("key"):read("a") end
an open file|local file = io.open("f.lua") verify = function() return file:read "a" end
os.getenv|local get = os.getenv local function bar() return get "BAR" end verify = function() return bar() end
io.popen|local m = { by_task = {} } function m.by_task.t() return io.popen("date"), m end verify = function(_, t) return m.by_task[t.task]() end
END

test_expect_success 'and its proof is made each time, while one that read its key beforehand keeps both' '
	echo 1 >key && write keyed <<-"END" && tb check keyed.lua --solve --task before >out && has out " · reproducible" &&
		agents = { sh("a", "true") }, tasks = { { id = "while", solution = "echo 1", verify = function(_, t) return t.answer == io.open("key"):read("a") end },
		  { id = "before", solution = "echo 1", verify = (function(key) return function(_, t) return t.answer == key end end)(io.open("key"):read("a")) } },
	END
	tb check keyed.lua --solve >out && has out "proving 1 of 2" && tb check keyed.lua --solve >out && has out "proving 1 of 2" &&
	echo 2 >key && refused "2 of 2 tasks can" tb check keyed.lua --solve
'

test_expect_success 'drift names the key, in a run and in its pack' '
	write named <<-"END" && tb run named.lua --out named.run && tb pack named.run &&
		environment = { path = os.getenv "FOLDER" or "bin" }, agents = { sh("a", "true") },
		tasks = { { id = "a", meta = { answer = os.getenv "ANSWER" or "1", same = 1 }, verify = { run = "true", protect = os.getenv "KEPT" } },
		  { id = "b", verify = (function(key) return function() return key end end)(not os.getenv "WRONG") } },
	END
	for from in named.run named.pack; do
		while IFS="|" read -r variable said; do
			refused "$said" as $ADA $variable=x trialbox rerun $from --out no && is 1 "$(grep -c "has changed" /media/refusal)" || return 1
		done <<-"END"
		FOLDER|path has changed in the task "a" and 1 more
		ANSWER|meta.answer has changed in the task "a"
		KEPT|verify.protect has changed in the task "a"
		WRONG|verify.run.key has changed in the task "b"
		END
	done && test ! -e no
'

test_expect_success 'a provider that only trial:ask would use is pinned too' '
	write asked <<-"END" && tb run asked.lua --out asked.run &&
		providers = { judge = { api = "anthropic", url = os.getenv "URL" or "http://127.0.0.1:9" } },
		tasks = { { id = "a" } }, agents = { sh("a", "true") },
	END
	refused "providers.judge has changed" as $ADA URL=http://127.0.0.1:8 trialbox rerun asked.run --out no
'

test_expect_success 'a proof goes by the same digest' '
	write proved <<-"END" && tb check proved.lua --solve >out && has out "proving 2 of 2" &&
		agents = { sh("a", os.getenv "AGENT" or "true") }, tasks = { { id = "a", solution = "touch x", verify = "test -e x" },
		  { id = "b", solution = "echo", verify = { run = function(_, t) return #t.answer end, pass_score = tonumber(os.getenv "BAR") } } },
	END
	as $ADA AGENT=false trialbox check proved.lua --solve >out && lacks out proving &&
	refused "1 of 2 tasks can" as $ADA BAR=2 trialbox check proved.lua --solve && has /media/refusal "proving 1 of 2"
'

test_expect_success 'what a verifier takes from tb.read, tb.glob and tb.pin as it runs is held' '
	mkdir g && touch g/1 && echo 1 >late && write late <<-"END" && tb run late.lua --out late.run && tb check late.lua --solve &&
		agents = { sh("a", "echo 1") }, tasks = { { id = "a", solution = "echo 1", verify = function(_, trial)
		  return trial.answer == tb.read "late" and #tb.glob "g/*" == 1 end } },
		hooks = { on_finish = function(trial) trial:annotate("w", tb.pin("w", function() return os.getenv "W" or "none" end)) end },
	END
	touch g/2 && as $ADA W=x trialbox rerun late.run --out later.run && as $ADA W=x trialbox extend late.run --trials 2 &&
	is "a:passed,none a:passed,none a:passed,none" "$(for run in later late; do by $run task ".status + \",\" + .notes.w"; done | xargs)" &&
	refused "its solution failed" tb check late.lua --solve && rm g/2 && echo 2 >late && refused "its solution failed" tb check late.lua --solve
'

test_expect_success 'a new key in the schema is no drift' '
	SCHEMA=$PREFIX/share/trialbox/plugins/trialbox/schema.lua && cp $SCHEMA schema && test_when_finished "cp schema $SCHEMA" &&
	sed -i "s/^  { \"venv?\"/  { \"timezone?\", name, \"\" },\n&/" $SCHEMA && tb rerun named.run --out newer.run &&
	write zone <<-"END" && tb run zone.lua --out zone.run &&
		environment = { timezone = os.getenv "ZONE" or "UTC" }, tasks = { { id = "a" } }, agents = { sh("a", "true") },
	END
	refused "timezone has changed" as $ADA ZONE=CET trialbox rerun zone.run --out no
'

test_expect_success 'no trial sees what a plugin did to meta in another, and numbers keep their kind' '
	try meta -j 1 <<-"END" && is "a:passed a:passed a:passed" "$(by meta task .status)"
		trials = 3, agents = { sh("a", "true") }, tasks = (function(meta) return { { id = "a", meta = meta, verify = function(_, trial)
		  meta.list[2] = 9
		  return table.remove(trial.meta.list) == 2 and table.remove(trial.meta.usual) == 1 and math.type(trial.meta.x) == "float"
		end } } end)(setmetatable({ list = { 1, 2 }, x = 3.0 }, { __index = { usual = { 1 } } })),
	END
'

test_expect_success 'any bytes reach a trial as they are, whatever globals the experiment sets' '
	try bytes <<-"END" && is "c0 80 00 c0 81 c0 c0 80 00 c0 81 c0" "$(printed bytes | xargs)"
		tasks = { { id = "a", prompt = "\xc0\x80\0\xc0\x81\xc0", fixtures = { text = "\xc0\x80\0\xc0\x81\xc0", at = "f" } } },
		agents = { sh("a", "cat - f | od -An -tx1") }, name = (function() type, next, table, pairs = 1, 2, 3, 4 end)(),
	END
'

finish
