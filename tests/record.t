#!/bin/bash
test_description='what reaches the verifier and the record, and what is graded again from that'
. "$(dirname "$0")/remote-lib.sh"
. "$TESTS/run-lib.sh"

# The paths in a trial's diff, in its order.
diffed() {
	tb show "$1.run" "${2:-t1}" --diff 2>diff.err | sed -n 's|^diff --git a/.* b/||p' | paste -sd ' '
}

# Lists every path with its kind, mode, time, size and contents.
LISTING='find . -mindepth 1 -path ./.git -prune -o -type l -printf "%p %l\n" -o -type d -printf "%p %m %T@\n" -o -printf "%p %m %T@ %s\n" | sort;
	find . -path ./.git -prune -o -type f -size -20M -exec cksum {} + | sort'

mkdir -p start/{big/deep,small/deep} && head -c 12M /dev/urandom >start/big/one && head -c 12M /dev/urandom >start/big/deep/two &&
	for file in top big/note small/a small/deep/b; do echo $file >start/$file; done

for scratch in disk memory; do
	test_expect_success "work that fitted a 16M scratch on $scratch reaches the verifier whole, also from the record" '
		try whole <<-EOF &&
			environment = { scratch = "$scratch", limits = { disk = "16M" } }, fixtures = { { path = "start", at = "." } },
			agents = { sh("a", { "bash", "-ec", [[eval "\$(cat)"; $LISTING]] }) }, verify = [[$LISTING]],
			tasks = {
				{ id = "links", prompt = "head -c 9M /dev/urandom >a; for i in 1 2 3 4 5; do mkdir d\$i; ln a d\$i/a; done; ln -f a top" },
				{ id = "sparse", prompt = "truncate -s 300G holes; echo x | dd of=some bs=1M seek=18; truncate -s 19M some; ln some more" },
				{ id = "renamed", prompt = "mkdir new; mv big new/name; rm new/name/note; echo x >new/name/deep/x" },
				{ id = "swapped", prompt = "mv big t; mv small big; mv t small; mv small/deep t; mv big/deep small; mv t big/deep" },
				{ id = "nested", prompt = "mv big/deep t; mv big t/big; mv t big" },
				{ id = "backup", prompt = "mv small old; cp -a old small; mv big t; mkdir -m 750 big; mv t/deep big" },
				{ id = "full", prompt = "cat /dev/urandom >all || true" },
				{ id = "touched", prompt = "touch -d 2040-01-01 top; cp small/a t; echo x >small/a; mv t small/a" },
				{ id = "set-gid", prompt = "mkdir -m 2775 k; mkdir k/in k/plain; chmod g-s k/plain; chmod g+s small; mkdir -m 2555 shut" },
				{ id = "1969", prompt = "mkdir d; touch -d 1969-07-20 d k top" },
				{ id = "holes", prompt = "seq 600 | xargs truncate -s 60000; echo fix >z" },
			},
		EOF
		is "[[0,\"passed\",false]]" "$(rows whole.run "map([.exit_code, .status, any(.limits_hit[]; . == \"changes\")]) | unique")" &&
		tb regrade whole.run && is 0 "$(rows whole.run ".[7].changed_files")" &&
		for trial in whole.run/trials/*; do test_cmp $trial/{stdout,verifier} && test_cmp $trial/{stdout,verifier.2} || return; done &&
		test "$(du -sm whole.run | cut -f 1)" -lt 30
	'
done

test_expect_success 'the diffs of those changes have the renames, and each name of a file' '
	try shown <<-"EOF" &&
		fixtures = { { path = "start", at = "." } }, tasks = { { id = "a" } },
		agents = { sh("a", "mv big large; mv small t; mkdir small; mv t/deep small/new; echo same >x; ln x y; echo new >small/a") },
	EOF
	tb show shown.run t1 --diff >diff 2>err && test_must_be_empty err && has diff "rename to large/deep/two" &&
	cp -a start applied && git -C applied init -q && git -C applied apply ../diff && cmp start/big/one applied/large/one &&
	is "small/a new small/deep/b same same" "$(cd applied && cat t/a small/a small/new/b x y | xargs)" && test ! -e applied/big
'

test_expect_success 'a rename or a hard link carries no change past protect' '
	try held <<-"EOF" && is "passed" "$(rows held.run ".[0].status")"
		fixtures = { { path = "start", at = "." } },
		agents = { sh("a", "mv small moved; mv big/deep small; echo x >a; ln a b; ln a c; touch -d 2040-01-01 top") },
		tasks = { { id = "a", verify = { protect = { "/small", "/a", "/moved/deep", "top" }, run = [[set -ex
			test "$(find small moved big -type f | sort | xargs)" = "big/note big/one moved/a small/a small/deep/b"
			test ! -e a -a b -ef c -a -s b -a top -ot b -a "$(ls -A | xargs)" = "b big c moved small top"]] } } },
	EOF
'

test_expect_success 'a verifier in the same sandbox finds modes that bar their owner' '
	try barred <<-"EOF" && is passed "$(rows barred.run ".[0].status")"
		agents = { sh("a", "mkdir d; echo x | tee f d/f /tmp/f; chmod 0 f d/f /tmp/f; chmod 333 d") },
		tasks = { { id = "a", verify = { sandbox = "same", run = [[test "$(stat -c %a f d/f /tmp/f d | xargs)" = "0 0 0 333"]] } } },
	EOF
'

test_expect_success 'make builds again from a source that was edited and put back' '
	commit made source=right "Makefile=out: source; cp source out" &&
	try make <<-"EOF" && is "passed 1" "$(rows make.run ".[0] | \"\(.status) \(.changed_files)\"")"
		repos = "made", tasks = { { id = "a", verify = "make && grep right out" } },
		agents = { sh("a", "echo wrong >source; make; sleep 0.02; git checkout source") },
	EOF
'

test_expect_success 'past its limit the record loses what git ignores, then new files, the largest first' '
	commit ranks .gitignore=build/ z-edited=old && write ranked <<-"EOF" &&
		repos = "ranks", verify = "test -s a-large -a -s build/z && grep -q new z-edited",
		agents = { sh("a", [[f() { yes new | head -c $2 >$1; }; mkdir build; f z-edited 500K; f a-large 400K; f b-small 300K
			for i in 1 2 3 4 5 6 7 8 9 z; do f build/$i 100K; done]]) },
		tasks = { { id = "a", environment = { limits = { changes = "1M" } } }, { id = "b", environment = { limits = { changes = "600K" } } }, { id = "c" } },
	EOF
	tb run ranked.lua --out ranked.run && is "a:passed b:passed c:passed" "$(by ranked task .status)" &&
	is "a:[\"changes\"] b:[\"changes\"] c:[]" "$(by ranked task .limits_hit)" &&
	test "$(wc -c <ranked.run/trials/t1/changes)" -le $((1 << 20)) &&
	is "z-edited b-small" "$(diffed ranked)" && has diff.err a-large && has diff.err "git ignores, left out of the diff: 10" &&
	is "z-edited" "$(diffed ranked t2)" && is "z-edited a-large b-small" "$(diffed ranked t3)"
'

mkdir rules && cat >rules/.gitignore <<'END'
# comment
*.o
!keep.o
/only-top
folder/
a/**/deep
b/**
!b/back
**/any/name
c/*.txt
\#hash
\!bang
space\ 
trimmed  
[x-z]?.log
closed/
!closed/in
./dot
e//f
END

for options in "" "--index-version 4"; do
	test_expect_success "the diff leaves out just what git ignores ${options:+with $options}" '
		rm -rf ignoring && cp -a rules ignoring && commit ignoring "sub/.gitignore=!*.o
/here" && mkdir ignoring/closed && echo old | tee ignoring/{tracked.o,gone.o,closed/tracked} &&
		git -C ignoring add -f . && commit ignoring &&
		try ignore <<-EOF &&
			repos = "ignoring", environment = { setup = "echo old >built.o" }, tasks = { { id = "a" } },
			agents = { sh("a", [=[set -e; mkdir -p .git/info; echo excluded >>.git/info/exclude
				for f in x.o keep.o sub/x.o only-top sub/only-top folder/f sub/folder a/deep a/1/2/deep/f a/deeper b/f b/back b/in/back sub/b/f \
					any/name 1/any/name/f c/f.txt c/d/f.txt "#hash" "!bang" "space " space trimmed y1.log a1.log closed/in dot e/f here sub/here \
					sub/1/here excluded tracked.o closed/tracked built.o forced.o; do mkdir -p "\$(dirname "\$f")"; echo "\$f" >"\$f"; done
				git rm -q gone.o; git add -f forced.o; git update-index $options; git status --porcelain -uall --no-renames | cut -c 4-]=]) },
		EOF
		is 0 "$(rows ignore.run ".[0].exit_code")" && has ignore.run/trials/t1/stdout forced.o &&
		is "$(sort ignore.run/trials/t1/stdout | xargs)" "$(diffed ignore | xargs -n 1 | sort | xargs)"
	'
done

# The second secret is the bytes that the header of an entry has for this time.
test_expect_success 'a secret is masked in the record alone, and the record stays sound' '
	write masked <<-"EOF" &&
		environment = { secrets = { A = { env = "A" }, B = { env = "B" } } },
		agents = { sh("a", { "bash", "-ec", [[eval "$(cat)"]] }) },
		tasks = {
			{ id = "a", prompt = "mkdir pass; echo $A >$A; ln $A z; { head -c 262140 /dev/zero; echo $A; } >edge", verify = "grep -a pass/word z edge pass/word" },
			{ id = "b", prompt = "echo $A", verify = "grep pass/word $TRIALBOX_ANSWER" },
			{ id = "c", prompt = "echo x >f; touch -d @4702111234.474983745 f", verify = "test -s f" },
			{ id = "d", prompt = "echo $A | dd of=holes bs=1M seek=1", verify = "grep -a pass/word holes" } },
	EOF
	as $ADA A=pass/word B=AAAAAAAA trialbox run masked.lua --out masked.run && lacks masked.run/trials pass/word &&
	is "a:passed b:passed c:passed d:passed" "$(by masked task .status)" && is "a:true b:true c:null d:true" "$(by masked task .record_masked)" &&
	is "********* edge z" "$(diffed masked)" && has masked.run/trials/t3/changes AAAAAAAA &&
	as $ADA A=pass/word B=AAAAAAAA trialbox regrade masked.run 2>err && has err "masked in their changes or answer: t1 t2 t4" &&
	is "a:1 b:1 c:2 d:1 true" "$(by masked task .grade) $(jq .label.reproducible masked.run/run.json)"
'

test_expect_success 'an answer that comes from the gateway reaches the verifier unmasked' '
	script_provider "[{\"text\": \"It is password.\"}]" &&
	model_experiment told.lua "agents = { client(\"chat\", \"stream\") }, environment = { secrets = { A = { env = \"A\" } } },
		tasks = { { id = \"a\", prompt = \"p\", verify = [[grep -q \"It is pass.ord\" \$TRIALBOX_ANSWER]] } }" &&
	as $ADA A=password LAB_KEY=$PROVIDER_KEY trialbox run told.lua --out told.run &&
	is a:passed "$(by told task .status)" && lacks told.run/trials password
'

test_expect_success 'regrade leaves alone, and names, each trial whose record is not what was graded' '
	try hurt <<-"EOF" &&
		environment = { limits = { changes = "1K" } }, agents = { sh("a", "echo answer; echo one >a; echo two >b; sh") }, verify = "test -s a",
		tasks = { { id = "whole" }, { id = "cut", prompt = "seq 1000 >c" }, { id = "short" }, { id = "edited" }, { id = "missing" },
			{ id = "answer" }, { id = "software", prompt = "rm a; mkdir ~/bin; cp /bin/true ~/bin/tool" } },
	EOF
	truncate -s 29 hurt.run/trials/t3/changes && sed -i s/one/ONE/ hurt.run/trials/t4/changes &&
	rm hurt.run/trials/t5/changes hurt.run/trials/t6/answer && cp -a hurt.run old.run &&
	sed -i "s/test -s a/false/" hurt.lua && tb regrade hurt.run 2>err &&
	has err "what is recorded: t2" && has err "has been edited: t3 t4 t5 t6" && has err "not recorded: t7" &&
	is "failed2 passed1 passed1 passed1 passed1 passed1 failed1" "$(rows hurt.run "map(\"\(.status)\(.grade)\") | join(\" \")")" &&
	test "$(jq .label.reproducible hurt.run/run.json)" != true &&
	refused "verify.run has changed in the task \"cut\" and 5 more" tb extend hurt.run
'

test_expect_success 'without a digest, it still finds a record that is cut, short or missing' '
	sed -i "s/,\"record_digest\":\"[0-9a-f]*\"//" old.run/journal.jsonl && lacks old.run/journal.jsonl record_digest &&
	tb regrade old.run 2>err && has err "what is recorded: t2" && has err "has been edited: t3 t5"
'

test_expect_success 'over ssh too, a retry runs the agent again only if it had not finished' '
	write far <<-"EOF" &&
		agents = { sh("a", function(box, trial)
			assert(trial.task ~= "agent" or os.execute "test -e /media/gate")
			return box:run("cat /proc/sys/kernel/random/uuid | tee made").stdout
		end) },
		verify = function(box, trial)
			if not os.execute "test -e /media/gate" then error "out of order" end
			return box:read "made" == trial.answer
		end,
		tasks = { { id = "verifier" }, { id = "agent" } },
	EOF
	close_gate && test_expect_code 1 tb run far.lua --out far.run --on ssh://far && before=$(cat far.run/trials/t1/answer) &&
	is "agent:agent verifier:verifier" "$(by far task .error_stage)" && open_gate && tb resume far.run --retry-errors &&
	is "agent:passed verifier:passed $before" "$(by far task .status) $(cat far.run/trials/t1/answer)" &&
	is "eu-central, rack 4" "$(rows far.run ".[1].location")" && is t2/1 "$(cd far.run/attempts && echo */*)"
'

finish
