#!/bin/bash
test_description='the lock, drift, and damage in the store'
. "$(dirname "$0")/pins/lib.sh"

PLUGINS=/media/home/$ADA/.config/trialbox/plugins
BUILT_IN=$PREFIX/share/trialbox/plugins/trialbox

test_expect_success 'a run records its lock' '
	commit shop code=pinned && chown -R $ADA shop && tb library add store ./shop &&
	mkdir data && echo pinned >data/a && echo pinned >tool && echo pinned >late.txt &&
	mkdir -p $PLUGINS && echo "return \"pinned\"" >$PLUGINS/word.lua &&
	write_policy ".location = \"rack 4\"" && try first <<-"EOF" &&
		tasks = { { id = "a", repos = "store", fixtures = "data", prompt = require "word", verify = "true" } },
		agents = { { id = "a", files = "tool", run = "cat code data/a /agent/tool -" } },
		hooks = { tb.hook { on_finish = function(trial) trial:annotate("late", tb.read "late.txt") end } },
	EOF
	is "$(as $ADA git -C shop rev-parse HEAD)" "$(pin first.run repo:store@)" &&
	is "$(b2sum -l 256 <first.lua | cut -c-64)" "$(pin first.run source:$WORK/first.lua)" &&
	is "$(b2sum -l 256 <$BUILT_IN/init.lua | cut -c-64)" "$(pin first.run plugin:trialbox/init.lua)" &&
	is "$(uname -r) rack 4 2G" "$(pin first.run kernel) $(pin first.run location) $(pin first.run limit:memory)" &&
	pin first.run system && pin first.run policy && pin first.run source:$PLUGINS/word.lua &&
	is "2 1 true" "$(jq -r "\"\(.format) \(.lock.format) \(.label.reproducible)\"" first.run/run.json)" &&
	jq -r ".lock.layers[]" first.run/run.json >layers &&
	for file in code data/a agent/tool; do has layers "$(stored $file | cut -d/ -f6)" || return 1; done
'

test_expect_success 'rerun starts from it when everything has moved or is gone' '
	rm -r shop first.lua /media/home/$ADA/.config $STORE/$ADA/recipes/* &&
	echo edited | tee data/a tool late.txt && echo "return \"shadow\"" >word.lua &&
	mv first.run moved.run && write_policy ".location = \"rack 5\"" &&
	tb rerun moved.run --out second.run && is "pinned pinned pinned pinned" "$(printed second)" &&
	is pinned "$(rows second.run ".[0].notes.late")" && is true "$(label second.run)" &&
	is "$(pin moved.run start) rack 5" "$(pin second.run start) $(pin second.run location)" &&
	test "$(jq .lock.id moved.run/run.json)" != "$(jq .lock.id second.run/run.json)" &&
	mv moved.run first.run && tb rerun second.run --out third.run && is pinned "$(rows third.run ".[0].notes.late")"
'

test_expect_success 'a crash leaves the pins that trials took in a log, whose torn line is dropped' '
	cp -a first.run crashed.run && late=crashed.run/sources/late.json && test ! -e ${late}l &&
	jq -c . $late >${late}l && rm $late && chown $ADA ${late}l && printf "{\"value:" >>${late}l &&
	tb rerun crashed.run --out logged.run && is pinned "$(rows logged.run ".[0].notes.late")" &&
	echo >>${late}l && refused late.jsonl tb resume crashed.run && sed -i "\$d" ${late}l &&
	: >crashed.run/journal.jsonl && tb resume crashed.run && is pinned "$(rows crashed.run ".[0].notes.late")" &&
	test ! -e ${late}l && cmp $late first.run/sources/late.json && tb rm logged.run && rm -r crashed.run
'

test_expect_success 'a run and its rerun each keep copies of many data files' '
	mkdir many && for i in $(seq 10 49); do echo $((i / 2)) >many/$i; done && try many <<-"EOF" &&
		agents = { sh("a", "cat") }, tasks = { { id = "a", prompt = (function(text)
		  for _, path in ipairs(tb.glob "many/*") do text = text .. tb.read(path) end
		  return text
		end) "" } },
	EOF
	want=$(cat many/* | xargs) && rm -r many && tb rerun many.run --out more.run && tb rm many.run &&
	tb rerun more.run --out most.run && is "$want" "$(printed most)"
'

test_expect_success 'two fetches of one commit give the same start' '
	commit lib code=1 && chown -R $ADA lib && try fetched <<-"EOF" &&
		tasks = { { id = "a", repos = "lib" } }, agents = { sh("a", "cat code") },
	EOF
	rm -r "$(dirname "$(grep -l 1 $(stored code))")" && as $ADA git -C lib gc -q &&
	tb rerun fetched.run --out again.run && is "1 $(pin fetched.run start)" "$(printed again) $(pin again.run start)"
'

# drifts TEXT expects rerun and resume to stop with TEXT.
drifts() {
	refused "$1" tb rerun first.run --out drifted.run && test ! -e drifted.run && refused "$1" tb resume first.run
}

test_expect_success 'software that is installed on the server is drift, and so is an upgrade' '
	mount -t tmpfs -o mode=755 none /usr/local/bin && test_when_finished "umount /usr/local/bin" &&
	echo 1 >/usr/local/bin/tool && drifts "the \`system\` base, has changed" &&
	tb rerun first.run --out system.run --allow-drift && forge /usr/local/bin/tool 2 && touch -d 2021-01-01 /usr/local/bin/tool &&
	refused "the \`system\` base" tb resume system.run && tb resume system.run --allow-drift &&
	cp /var/lib/dpkg/status /media/status && mount --bind /media/status /var/lib/dpkg/status &&
	test_when_finished "umount /var/lib/dpkg/status" && tb resume system.run &&
	echo "Package: newer" >>/media/status && refused "the \`system\` base" tb resume system.run
'

test_expect_success '--allow-drift goes on and drops the label, on the record' '
	cp $BUILT_IN/init.lua init.lua && test_when_finished "cp init.lua $BUILT_IN" && echo "-- newer" >>$BUILT_IN/init.lua &&
	drifts "the built-in plugin trialbox/init.lua has changed" &&
	example docs/pins.md --allow-drift | sed "s|runs/pricing|first.run|; s|runs/again|allowed.run|" | follow >out 2>&1 &&
	has out "going on after drift" && lacks out reproducible &&
	is "it went on after drift" "$(label allowed.run)" &&
	jq -e ".lock.drift[0] | test(\"trialbox/init.lua\")" allowed.run/run.json &&
	tb resume third.run --allow-drift && tb resume third.run >out && lacks out reproducible &&
	tb report third.run --format json | grep -F "it went on after drift"
'

test_expect_success 'a default limit is held where the site allows it, and is drift where not' '
	test_when_finished "write_policy ." && write_policy ".rules[0].trial.memory = \"1G\"" &&
	drifts "the memory limit has changed (was 2G, is 1G)" &&
	tb rerun first.run --out small.run --allow-drift && write_policy . &&
	tb rerun small.run --out held.run && is "1G true" "$(pin held.run limit:memory) $(label held.run)"
'

test_expect_success 'a shared folder that has changed is drift' '
	mkdir /media/corpus && echo 1 >/media/corpus/f && test_when_finished "write_policy ." &&
	write_policy ".shared.corpus = \"/media/corpus\" | .rules[0].shared = [\"corpus\"]" &&
	try shared <<-"EOF" &&
		environment = { shared = "corpus" }, tasks = { { id = "a" } }, agents = { sh("a", "true") },
	EOF
	echo 2 >/media/corpus/g && refused "the shared folder corpus has changed" tb resume shared.run
'

test_expect_success 'a later format is refused by name' '
	cp -a first.run later.run && edit_json later.run/run.json ".lock.format = 2" &&
	refused "lock has format 2, which needs a newer trialbox" tb rerun later.run --out no &&
	refused "needs a newer trialbox" tb rm later.run && edit_json later.run/run.json ".format = 3" &&
	refused "has format 3, which needs a newer trialbox" tb resume later.run
'

test_expect_success 'set up a run whose inputs are still there' '
	mkdir -p set/sub && echo good >set/sub/f && ln -s sub/f set/link && try sound <<-"EOF"
		tasks = { { id = "a", fixtures = "set" } }, agents = { sh("a", "cat set/link; ls -A set/sub") },
	EOF
'

while IFS='|' read -r said damage; do
	test_expect_success "damage is found and mended: $said ($damage)" '
		(cd "$(stored set)" && eval "$damage") && rm -rf mended.run && tb rerun sound.run --out mended.run 2>said &&
		has said "is damaged, and is not used: set/$said" && is "good f true" "$(printed mended) $(label mended.run)"
	'
done <<-"EOF"
	sub/f was changed|forge sub/f evil
	sub/f was changed|truncate -s 2 sub/f
	sub/f was changed|chmod u+s sub/f
	sub/f was deleted|rm sub/f
	sub/g was added|touch -r sub ../time && touch sub/g && touch -r ../time sub && rm ../time
	sub/g is a special file|mkfifo sub/g
	link was changed|ln -sfn sub/g link
	sub: Permission denied|chmod 0 sub
EOF

test_expect_success 'a hard link or a lost manifest is no damage, and hides none' '
	ln "$(stored set/sub/f)" /media/link && tb resume sound.run 2>said && lacks said damaged &&
	for manifest in $STORE/$ADA/manifests/*; do truncate -s -1 $manifest; done &&
	tb resume sound.run 2>said && lacks said damaged &&
	forge /media/link evil && rm $STORE/$ADA/manifests/* && tb run sound.lua --out new.run 2>said &&
	has said "is damaged" && is "good f" "$(printed new)"
'

test_expect_success 'damage is also named when the layer is made anew for another reason' '
	forge "$(stored set/sub/f)" evil && touch set/sub/f && tb run sound.lua --out touched.run 2>said &&
	has said "set/sub/f was changed" && is "good f" "$(printed touched)"
'

test_expect_success 'what can not be made again is an error that names it' '
	forge "$(stored set/sub/f)" evil && echo newer >set/sub/f &&
	refused "fixture set at /workspace/set has changed" tb rerun sound.run --out no &&
	tb rerun sound.run --out newer.run --allow-drift && is "newer f" "$(printed newer)" &&
	rm -r set && refused "no sound copy of this fixture" tb rerun sound.run --out no && has /media/refusal set/sub/f &&
	forge "$(grep -l pinned $(stored code))" evil &&
	refused "no sound copy of the commit $(pin first.run repo:store@ | cut -c-12)" tb rerun first.run --out no
'

test_expect_success 'a damaged copy of a source gives way only to the same file' '
	copy=fetched.run/sources/$(pin fetched.run source:$WORK/fetched.lua) &&
	echo "-- x" >>$copy && tb resume fetched.run && test_cmp fetched.lua $copy &&
	echo "-- x" | tee -a $copy >>fetched.lua && refused "fetched.lua has changed, and the run'\''s copy is lost" tb resume fetched.run
'

test_expect_success 'exec checks a repo and the system base each time' '
	for file in $(grep -l 1 $(stored code)); do forge $file 9; done &&
	is 1 "$(tb exec --repo lib -- cat code 2>said)" && has said "code was changed" &&
	for file in $(stored etc/hostname); do forge $file evil; done &&
	is trialbox "$(tb exec -- cat /etc/hostname 2>said)" && has said "etc/hostname was changed"
'

test_expect_success 'gc --verify reads every file' '
	tb gc && refused "set/sub/f was changed" tb gc --verify && has /media/refusal "are damaged"
'

test_expect_success 'a run whose trials or verifiers may reach a host is not labelled isolated' '
	try reach <<-"END" && has reach.out "trials can meet at the hosts" && lacks reach.out isolated &&
		tasks = { { id = "a" } }, agents = { sh("a", "true") },
		treatments = { { id = "none" }, { id = "web", environment = { network = { allow = "board.test" } } } },
	END
	try reach <<-"END" && has reach.out "verifiers can meet at the hosts" && lacks reach.out isolated
		tasks = { { id = "a", verify = { run = "true", network = { allow = "board.test" } } } }, agents = { sh("a", "true") },
	END
'

finish
