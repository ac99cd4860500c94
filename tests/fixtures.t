#!/bin/bash
test_description='fixtures, and loaders of data files'
. "$(dirname "$0")/run-lib.sh"

# holds FIXTURES COMMAND prints what the command prints in a trial that has these fixtures.
holds() {
	printf 'tasks = { { id = "a", fixtures = { %s } } }, agents = { sh("a", [[%s]]) },' "$1" "$2" |
		try holds >&2 && printed holds
}

LIST='find . ! -type d | sort'

test_expect_success 'files, folders and text land where they are told' '
	mkdir -p data/sub && echo 1 >data/a.txt && echo 2 >data/sub/b.log && ln -s a.txt data/link &&
	is "./a.txt ./d/a.txt ./d/link ./data/a.txt ./data/link ./data/sub/b.log ./in/a.txt ./named 1 out home" "$(holds "
		\"data\", \"data/a.txt\", { path = \"data/a.txt\", at = \"in/\" }, { path = \"data/a.txt\", at = \"named\" },
		{ path = \"data\", at = \"d\", exclude = \"*.log\" },
		{ text = \"#!/bin/sh\\necho out\", at = \"/opt/tool\", executable = true }, { text = \"\", at = \"/home/agent/.c/x\" }" \
		"$LIST; cat d/link; /opt/tool; touch ~/.c/y && echo home")"
'

test_expect_success 'a changed fixture is picked up, and later ones cover earlier ones' '
	echo 3 >data/a.txt && is "3 over" "$(holds "\"data\", { text = \"over\", at = \"data/sub/b.log\" }" "cat data/a.txt data/sub/b.log")"
'

test_expect_success 'hundreds of small fixtures fit' '
	is 300 "$(holds "(function() local t = {} for i = 1, 300 do t[i] = { text = \"x\", at = \"f\" .. i } end return table.unpack(t) end)()" "ls | wc -l")"
'

inline_files() {
	find "$STORE/$ADA/layers" -name "inline*" -type f
}

test_expect_success 'inline text reaches the store only with its trial, under the name that it would have had' '
	write texts <<-"EOF" && tb check texts.lua >out && has out "inline fixtures: " && is "" "$(inline_files)" &&
		agents = { sh("a", "cat a/inline; a/b/run") }, tasks = { { id = "a", fixtures = {
		  { text = "", at = "a.b" }, { text = "sound\n", at = "a/inline" }, { text = "\0\xff", at = "a-/é" },
		  { text = "echo ran", at = "a/b/run", executable = true }, { text = "x", at = "ab" } },
		  verify = { run = "test -s /verify/inline", files = { { text = "hidden", at = "inline" } } } } },
	EOF
	tb run texts.lua --out texts.run && is "sound ran passed" "$(printed texts) $(rows texts.run ".[0].status")" &&
	is 2 "$(inline_files | wc -l)" && tb rm texts.run && is "" "$(inline_files)" && tb run texts.lua --out texts.run &&
	test_when_finished write_policy && write_policy ".rules[0].store_size = \"10G\"" && tb run texts.lua --out capped.run &&
	is "$(jq .pins.plan texts.run/run.json)" "$(jq .pins.plan capped.run/run.json)"
'

test_expect_success 'damage to inline text is found and mended' '
	file=$(inline_files | grep a/inline) && touch -r "$file" time && echo rotte >"$file" && touch -r time "$file" &&
	tb rerun texts.run --out mended.run 2>said && has said "a/inline was changed" && is "sound ran" "$(printed mended)"
'

test_expect_success 'check stores no tiny file, and still knows the layer that a run makes of it' '
	echo "echo one" >tiny-a && chmod 700 tiny-a && chown $ADA tiny-a && : >tiny-b && write tiny <<-"EOF" &&
		agents = { sh("a", "true") }, tasks = { { id = "a", environment = { setup = "./tiny-a" },
		  fixtures = { "tiny-a", { text = "x", at = "x" }, { path = "tiny-b", at = "in/" } } } },
	EOF
	tb check tiny.lua >out && has out "setups to run: 1" && is "" "$(find "$STORE/$ADA" -name "tiny-*")" &&
	tb run tiny.lua --out tiny.run && tb check tiny.lua >out && lacks out "setups to run"
'

test_expect_success 'a run that is stopped early still keeps the small files of all its tasks' '
	mkdir small && seq 1001 | awk "{ file = \"small/\" \$0; print >file; close(file) }" && write small <<-"EOF" &&
		agents = { sh("a", "true") }, tasks = (function(tasks)
		  for i = 1, 1001 do tasks[i] = { id = i, fixtures = { { path = "small/" .. i, at = "small-file" } } } end
		  return tasks
		end) {},
	EOF
	{ exec_as $ADA trialbox run small.lua --out small.run -j 1 >out 2>&1 & } && host=$! &&
	eventually 30 grep -qs status small.run/journal.jsonl && kill -TERM $host && ! wait $host && rm -r small &&
	is 1001 "$(find "$STORE/$ADA/layers" -name small-file | wc -l)" &&
	is 1001 "$(tb exec --trial small.run t1001 --start cat small-file)" && tb rm small.run &&
	is "" "$(find "$STORE/$ADA/layers" -name small-file)"
'

test_expect_success 'names that would print alike leave the plan and the row readable' '
	echo 1 >$(printf "caf\351") && echo 2 >$(printf "caf\350") && try alike <<-"EOF" &&
		agents = { sh("a", "true") }, tasks = { { id = "a", fixtures = { "caf\xe9", "caf\xe8" }, verify = function()
		  return { score = 0, scores = { ["\xff"] = 1, ["\xfe"] = 2, ["\u{fffd}"] = 3, ["a\0b"] = 4, ["a\0c"] = 5 } }
		end } },
	EOF
	is "1 2 3 4 5" "$(rows alike.run ".[0].scores | map(tostring) | sort | join(\" \")")" &&
	tb extend alike.run --trials 2 && tb report alike.run >out && has out "2 graded trials"
'

test_expect_success 'archives are unpacked, hard links and all' '
	ln data/a.txt data/hard && tar -czf d.tar.gz -C data . && (cd data && zip -qry ../d.zip .) &&
	is "./d.zip ./t/a.txt ./t/hard ./t/link ./t/sub/b.log ./z/sub/b.log 3 3" "$(holds "{ path = \"d.tar.gz\", at = \"t\" },
		{ path = \"d.zip\", at = \"z\", include = \"sub\" }, { path = \"d.zip\", unpack = false }" "$LIST; cat t/hard t/a.txt")"
'

test_expect_success 'a hard link is a copy of what its file held at that point of the archive' '
	mkdir later && echo 1 >later/a && tar -C later -cf later.tar a && echo 2 >later/a && ln later/{a,b} &&
	tar -C later -rf later.tar a a b && rm later/a && echo 3 >later/a && tar -C later -rf later.tar a &&
	is "3 2 1 1" "$(holds "\"later.tar\"" "cat a b; stat -c %h a b")"
'

test_expect_success 'no entry of an archive lands outside' '
	install -d -o $ADA /media/target &&
	python3 - <<-"EOF" &&
		import tarfile
		with tarfile.open("up.tar", "w") as tar: tar.addfile(tarfile.TarInfo("../up"))
		with tarfile.open("link.tar", "w") as tar:
		    link = tarfile.TarInfo("l"); link.type = tarfile.SYMTYPE; link.linkname = "/media/target"
		    tar.addfile(link); tar.addfile(tarfile.TarInfo("l/through"))
	EOF
	! holds "\"up.tar\"" true && has holds.out "would land outside" &&
	is ./l/through "$(holds "\"link.tar\"" "$LIST")" && is "" "$(ls /media/target)" &&
	head -c 100 d.tar.gz >cut.tgz && ! holds "\"cut.tgz\"" true && has holds.out "fixtures[1]"
'

test_expect_success 'an archive'\''s files can be made runnable' '
	is "755 755" "$(holds "{ path = \"d.zip\", executable = true }" "stat -c %a a.txt sub/b.log")"
'

# objects WORD is a command that counts the word in the objects of the repo here, and in all files.
objects() {
	echo "git cat-file --batch-all-objects --batch | cat - \$(find . -type f) | grep -ac $1"
}

LOG='git rev-list --count --all'

test_expect_success 'set up a clone with a later commit, a stash and uncommitted work' '
	commit shop code=first tests/t=HIDDEN && commit shop code=second && git -C shop branch start &&
	commit shop code=SECRET && git -C shop checkout -q start && echo SECRET >shop/code &&
	git -C shop -c user.name=a -c user.email=a@example.org stash -q && echo new >shop/untracked &&
	git -C shop remote add origin https://ada:SECRET@example.org/shop.git &&
	mkdir nest && cp -a shop nest/inner && tar -czf nest.tgz -C nest . && (cd shop && zip -qrD ../shop.zip .) &&
	git -C shop worktree add -q --detach ../tree start && git clone -q --shared shop borrower &&
	git clone -q --mirror shop bare.git && mkdir beside && cp -a bare.git beside/remote && chown -R $ADA .
'

while IFS='|' read -r what fixture; do
	test_expect_success "$what is cut at its HEAD" 'is "2 0" "$(holds "{ $fixture }" "cd in* && $LOG; $(objects SECRET)")"'
	test_expect_success "what is excluded from $what is in no object" '
		is "1 second 0" "$(holds "{ $fixture, exclude = \"tests\" }" \
			"cd in* && $LOG; git show HEAD:code; git status -suno; $(objects HIDDEN)")"
	'
done <<'END'
a folder's repo|path = "shop", at = "in"
a nested repo|path = "nest", at = "."
a repo in a tar archive|path = "nest.tgz"
a repo in a zip archive|path = "shop.zip", at = "in"
a worktree|path = "tree", at = "in"
a clone that borrows its objects|path = "borrower", at = "in"
a bare repo|path = "bare.git", at = "in.git"
END

test_expect_success 'keep_history leaves a repo whole' '
	is SECRET "$(holds "{ path = \"shop\", at = \".\", keep_history = true }" "git show main:code")"
'

test_expect_success 'a cut repo keeps its branch and its uncommitted work' '
	is "## start ?? untracked" "$(holds "{ path = \"shop\", at = \".\" }" "git status -sb")"
'

test_expect_success 'an exclusion from the top also holds in a bare repo further down, and .git can be left out' '
	is "code 0" "$(holds "{ path = \"beside\", at = \".\", exclude = \"tests/t\" }" "cd remote; git ls-tree --name-only HEAD; $(objects HIDDEN)")" &&
	is "code tests untracked" "$(holds "{ path = \"shop\", at = \".\", exclude = \".git\" }" "ls -A")" &&
	is code "$(holds "{ path = \"shop\", at = \".\", include = \"code\" }" "ls -A")"
'

test_expect_success 'submodules are cut, with their parent or alone' '
	commit outer o=1 && chown -R $ADA outer && her_git -C outer submodule -q add ../bare.git sub && her_git -C outer commit -qm sub &&
	is "2 0" "$(holds "{ path = \"outer\", at = \".\" }" "git status -s; git -C sub rev-list --count --all; ls .git/modules; cd sub; $(objects SECRET)")" &&
	is "2 0" "$(holds "{ path = \"outer/sub\", at = \".\" }" "$LOG; $(objects SECRET)")" &&
	is "1 0" "$(holds "{ path = \"outer\", at = \".\", exclude = \"sub/tests\" }" "git status -s; cd sub; $LOG; $(objects HIDDEN)")"
'

test_expect_success 'so are the repos among an agent'\''s and a verifier'\''s files' '
	try roles <<-END && is "2 0 passed" "$(printed roles) $(rows roles.run ".[0].status")"
		agents = { { id = "a", files = "shop", run = [[cd /agent; $LOG; $(objects SECRET)]] } },
		tasks = { { id = "a", verify = { files = "shop", run = [[test "\$(git -c safe.directory="*" -C /verify rev-list --count --all)" = 2]] } } },
	END
'

test_expect_success 'the same repo gives the same layer when it is cut again, and a new commit gives another' '
	layer() { holds "\"borrower\"" true && jq -r ".pins.start" holds.run/run.json; } &&
	first=$(layer) && touch borrower/code && is "$first" "$(layer)" &&
	her_git -C borrower commit -q --allow-empty -m more && test "$first" != "$(layer)"
'

test_expect_success 'a gitfile brings no other repo of the user'\''s, from a folder or an archive' '
	mkdir lure && echo "gitdir: $WORK/shop/.git" >lure/.git && tar -cf lure.tar lure &&
	! holds "\"lure\"" true && has holds.out "of which it is no worktree or submodule" &&
	is ./lure/.git "$(holds "\"lure.tar\"" "$LIST")"
'

test_expect_success 'a repo that cannot be cut is refused, and a .git with no history is copied' '
	cp -a shop headless && rm headless/.git/HEAD && ! holds "\"headless\"" true && has holds.out ".git is no valid repo" &&
	cp -a bare.git lost.git && echo "ref: refs/heads/master" >lost.git/HEAD &&
	! holds "\"lost.git\"" true && has holds.out "names the branch master, which it lacks" &&
	mkdir -p hooked/.git/hooks && touch hooked/.git/hooks/pre-commit && is ./hooked/.git/hooks/pre-commit "$(holds "\"hooked\"" "$LIST")"
'

test_expect_success 'a shallow or partial clone keeps the history that it has' '
	as $ADA sh -ec "git -C bare.git config uploadpack.allowFilter true; git clone -q --depth 2 -b main file://$WORK/bare.git shallow
		git clone -q --filter=blob:none file://$WORK/bare.git partial" &&
	is "2 1" "$(holds "\"shallow\", \"partial\"" "for d in shallow partial; do git -C \$d fsck && git -C \$d rev-list --count HEAD; done")"
'

test_expect_success 'an LFS pointer is named each time' '
	mkdir lfs && git lfs pointer --file=d.zip >lfs/model.bin && tar -cf lfs.tar lfs && touch -d 2020-01-01 lfs.tar && sleep 2 &&
	for fixture in lfs lfs.tar lfs.tar; do holds "\"$fixture\"" true && has holds.out "the contents of lfs/model.bin" || return 1; done
'

# loads FORMAT CONTENTS [OPTIONS] prints the rows as JSON, or the error.
loads() {
	[ "$2" = - ] || printf '%b' "$2" >table
	echo "print(require('trialbox').json.encode(require('trialbox').fixtures.$1('table', ${3:-nil})))" >load.lua
	tb check load.lua 2>&1 | head -n 1
}

ROWS='[{"id":"007","name":"a, b"},{"id":"2","name":"é"}]'
while IFS='|' read -r how contents options; do
	test_expect_success "CSV reads the same $how" 'is "$ROWS" "$(loads csv "$contents" "$options")"'
done <<'EOF'
when clean|id,name\n007,"a, b"\n2,é\n
with a BOM and CRLF|\xef\xbb\xbfid,name\r\n007,"a, b"\r\n2,é
with CR alone|id,name\r007,"a, b"\r2,é\r
with semicolons|id;name\n007;a, b\n2;é\n
with tabs|id\tname\n007\ta, b\n2\té\n
with a sep line|sep=;\nid;name\n007;a, b\n2;é\n
with blank rows and columns|\nid,name,,\n,,,\n007,"a, b",,\n \n2,é,,\n\n
with a space after each comma|id, name\n007, "a, b"\n2, é\n
under a title that is skipped|Prices\n\nid,name\n007,"a, b"\n2,é\n|{ skip = 1 }
EOF

while IFS='|' read -r format contents message; do
	test_expect_success "$format: $message" 'loads $format "$contents" >out && has out "load.lua:1: table: " && has out "$message"'
done <<'EOF'
csv|Prices\nid,name\n1,a\n|line 2: it has 2 cells, but the header on line 1 names 1
csv|Prices,\nid,name\n1,a\n|pass { skip = N }
csv|Prices\nid;name\n1;a\n|most lines hold ';'
csv|id,name\n1\n|line 2: it has 1 cells
csv|id,id\n1,2\n|two columns are named "id"
csv|a,b;c\n|holds both
csv|id,name\n1,"a\n2,b\n|line 2: a quote is never closed
csv|id,name\n1,"5" nail\n|line 2: a cell has text outside its quotes
csv|id,name\n1, "a"\n|quote the whole cell
csv|id\ncaf\xe9\n|line 2 is not UTF-8
csv||it has no header
json|{"a": 1,\n"a": 2}|the key "a" is given twice
json|[1]\n[2]|line 2: not valid JSON
json|{"a": 1,}|no comma after the last item
jsonl|{}\n{"a": NaN}|line 2: not valid JSON at column 7: JSON has no NaN
jsonl|[\n{}]|each line must be a whole value
jsonl|{}\n\n{"a":\n|line 3: not valid JSON
EOF

test_expect_success 'cells keep their spaces and newlines' '
	is "[{\"a\":\"  x \",\"b\":\"1\\n2\"}]" "$(loads csv "a,b\n  x ,\"1\n2\"\n")"
'

test_expect_success 'a cell or a name may hold a bare quote' '
	is "[{\"at\":\"37.8\\\"N 1\\\"W\",\"in\\\"\":\"5\\\"\",\"z\":\"a;\\\"b\\\"\"}]" \
		"$(loads csv "in\";at;z\n5\";37.8\"N 1\"W;\"a;\"\"b\"\"\"\n")"
'

test_expect_success 'JSON'\''s 3.0 stays 3.0: in a prompt, in meta and in the record' '
	is "[3.0,3,-0.0,1000.0,2.5]" "$(loads json "[3.0, 3, -0.0, 1e3, 2.5]")" && echo "{\"answer\": 3.0}" >row.json &&
	try float <<-"EOF" && is "3.0 passed" "$(printed float) $(rows float.run ".[0].status")" && has float.run/tasks.jsonl "\"answer\":3.0"
		tasks = { { id = "a", prompt = "" .. tb.fixtures.json("row.json").answer, meta = tb.fixtures.json "row.json" } },
		agents = { sh("a", "cat") }, verify = function(_, trial) return tostring(trial.meta.answer) == "3.0" end,
	EOF
'

test_expect_success 'JSON keeps its types, long numbers and empty lists' '
	is "[{\"e\":[],\"f\":0.1,\"i\":1234567890123456789,\"o\":{}},[1,null,true]]" \
		"$(loads jsonl "\xef\xbb\xbf{\"i\":1234567890123456789,\"f\":0.1,\"e\":[],\"o\":{},\"n\":null}\r\n\r\n[1,null,true]")"
'

test_expect_success 'gzipped files load, and one cut short is an error' '
	seq 5000 | gzip >table && loads jsonl - >out && has out "4999,5000]" &&
	truncate -s 3000 table && loads jsonl - >out && has out "cut short"
'

finish
