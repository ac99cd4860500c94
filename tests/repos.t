#!/bin/bash
test_description='repos: what a trial sees of them, and what it does not'
. "$(dirname "$0")/run-lib.sh"

# sees REPO_TABLE COMMAND prints what the command prints in a trial that has these repos.
sees() {
	printf 'tasks = { { id = "a", repos = { %s } } }, agents = { sh("a", [[%s]]) },' "$1" "$2" |
		try sees >&2 && printed sees
}

EVERYTHING='git cat-file --batch-all-objects --batch | cat - $(find . -type f) | grep -ac SECRET'

test_expect_success 'set up a repo with answers all around one commit' '
	commit shop code=first answers/fix=HIDDEN && commit shop code=second && git -C shop tag v1 &&
	git -C shop checkout -qb other && commit shop side=SECRET && git -C shop checkout -q main &&
	commit shop code=SECRET && echo SECRET-stray | git -C shop hash-object -w --stdin &&
	git -C shop remote add origin https://user:SECRET@example.org/shop.git &&
	git -C shop gc -q && chown -R $ADA shop
'

for url in shop "file://$WORK/shop"; do
	test_expect_success "a trial sees the commit and its ancestors, and no more ($url)" '
		is "second 2 refs/heads/main refs/tags/v1 0 0" "$(sees "{ url = \"$url\", ref = \"v1\" }" "cat code; git rev-list --count HEAD;
			git for-each-ref --format=\"%(refname)\"; git remote; git reflog; git status -s; git fsck --unreachable;
			$EVERYTHING; grep -rac /media .git | grep -vc :0")"
	'
	test_expect_success "branches, commits and HEAD are refs too ($url)" '
		is "SECRET first SECRET" "$(sees "{ url = \"$url\", ref = \"other\", at = \"a\" },
			{ url = \"$url\", ref = \"$(as $ADA git -C shop rev-parse --short v1~)\", at = \"lib/b\" },
			{ url = \"$url\", at = \"/opt/c\" }" "cat a/side lib/b/code /opt/c/code")"
	'
done

test_expect_success 'history = false gives one commit' '
	is "1 0" "$(sees "{ url = \"shop\", ref = \"v1\", history = false }" \
		"git rev-list --count HEAD; git cat-file --batch-all-objects --batch | grep -ac first")"
'

test_expect_success 'what is excluded is in no file and no object' '
	is "code 1 0" "$(sees "{ url = \"shop\", ref = \"v1\", exclude = \"answers\" }" \
		"ls; git status -s; git rev-list --count HEAD; ${EVERYTHING/SECRET/HIDDEN}")" &&
	is answers "$(sees "{ url = \"shop\", include = \"answers/**\" }" ls)"
'

test_expect_success 'a commit is snapshotted once' '
	ls $STORE/$ADA/layers >before && sees "{ url = \"./shop\", ref = \"main~1\" }" true &&
	ls $STORE/$ADA/layers >after && test_cmp before after && is "" "$(ls $STORE/$ADA/drafts)"
'

test_expect_success 'uncommitted work is mentioned, and not seen' '
	lacks sees.out uncommitted && echo dirty >shop/code &&
	is SECRET "$(sees "\"shop\"" "cat code")" && has sees.out "shop has uncommitted work"
'

# In `wide`, git would wait for ever to read its ignore file, which is a pipe.
test_expect_success 'exec mentions it too, and does not wait for git in a large work tree' '
	tb exec --repo shop -- true 2>err && has err "shop has uncommitted work" &&
	commit wide f=1 && blob=$(git -C wide rev-parse HEAD:f) &&
	seq -f "100644 $blob	%0200g" 2500 | git -C wide update-index --index-info &&
	mkfifo gate && git -C wide config core.excludesFile "$WORK/gate" && chown -R $ADA wide gate &&
	tb exec --repo wide -- true 2>err && lacks err uncommitted
'

test_expect_success 'submodules come at their pinned commits, nested, by path and by URL' '
	add() { git -C $1 -c protocol.file.allow=always submodule -q add ../$2 "$3"; } &&
	commit inner i=inner && commit middle m=middle && add middle inner deep && commit middle &&
	commit outer o=outer && add outer middle "lib/mid dle" && commit outer &&
	commit inner i=SECRET && commit middle m=SECRET && chown -R $ADA inner middle outer &&
	for url in outer "file://$WORK/outer"; do
		is "middle inner 0" "$(sees "\"$url\"" "git status -s; cd lib/mid*; cat m deep/i; $EVERYTHING")" || return
	done
'

test_expect_success 'the library names repos' '
	tb library add mine shop --ref v1 && tb library list >out && has out "$WORK/shop" &&
	is second "$(sees "\"mine\"" "cat code")" && is second "$(cd / && tb exec --repo mine -- cat code)" &&
	refused "already" tb library add mine shop && refused "did you mean \"mine\"" tb exec --repo mien -- true &&
	refused "No such file" tb library add other ./nowhere &&
	tb library remove mine && is "" "$(tb library list)" && refused "not in your library" tb library remove mine
'

test_expect_success 'a snapshot is the same under any umask and git configuration' '
	commit plain "text=a" bin/run=b && chmod +x plain/bin/run && commit plain &&
	printf "[core]\nautocrlf = true\n" >/media/home/$BOB/.gitconfig &&
	probe="git status -s; stat -c \"%n %a %u %Y %s\" text bin bin/run" &&
	is "$(tb exec --repo plain -- sh -c "$probe")" "$(umask 077 && as $BOB trialbox exec --repo plain -- sh -c "$probe")" &&
	is "755 1000" "$(tb exec --repo plain -- stat -c "%a %u" bin/run)"
'

COUNT='git fsck && git rev-list --count HEAD'

test_expect_success 'a shallow clone gives what it has, and never stands in for the whole repo' '
	for n in 1 2 3; do commit deep f=$n || return 1; done && git -C deep config uploadpack.allowFilter true && chown -R $ADA deep &&
	as $ADA git clone -q --depth 2 "file://$WORK/deep" shallow &&
	is 2 "$(sees "\"shallow\"" "$COUNT")" && has sees.out "have the history before $(as $ADA git -C deep rev-parse --short=12 HEAD~)" &&
	mv sees.run shallow.run && is 3 "$(sees "\"deep\"" "$COUNT")" && lacks sees.out "history before" &&
	test "$(jq .pins.plan shallow.run/run.json)" != "$(jq .pins.plan sees.run/run.json)" &&
	is 2 "$(tb exec --repo shallow -- sh -c "$COUNT")" && is 2 "$(sees "\"file://$WORK/shallow\"" "$COUNT")"
'

test_expect_success 'once it is whole, new runs have all of it, and a rerun what its run had' '
	as $ADA git -C shallow fetch -q --unshallow && is 3 "$(sees "\"shallow\"" "$COUNT")" &&
	is 3 "$(sees "\"file://$WORK/shallow\"" "$COUNT")" && tb rerun shallow.run --out again.run && is 2 "$(printed again)"
'

test_expect_success 'nor does a shallow submodule stand in for a whole one' '
	commit parent p=1 && chown -R $ADA parent && her_git -C parent submodule -q add --depth 1 "file://$WORK/deep" sub &&
	her_git -C parent commit -qm sub && is 1 "$(sees "\"parent\"" "cd sub; $COUNT")" &&
	as $ADA git -C parent/sub fetch -q --unshallow && is 3 "$(sees "\"parent\"" "cd sub; $COUNT")"
'

# The key is that of trialbox 0.1, which took a shallow clone and a whole one for the same.
test_expect_success 'what an earlier release left in the store under a commit'\''s key is not used' '
	her_git -C deep commit -q --allow-empty -m fourth &&
	key=$({ printf "repo 1\0%s\0\0\1" "$(as $ADA git -C deep rev-parse HEAD)" && head -c 23 /dev/zero; } | b2sum -l 256 | cut -c-64) &&
	ln -s "../layers/$(cd $STORE/$ADA/layers && ls -d */$TREE/.git/shallow | head -1 | cut -c-64)" $STORE/$ADA/recipes/$key &&
	is 4 "$(sees "\"deep\"" "$COUNT")"
'

for filter in blob:none tree:0; do
	test_expect_success "a partial clone ($filter) has one commit while its remote is away, and then all" '
		rm -rf partial && as $ADA git clone -q -o up --filter=$filter "file://$WORK/deep" partial &&
		her_git -C partial commit -q --allow-empty -m "only in $filter" &&
		find partial/.git/objects -type f >before && mv deep away &&
		is 1 "$(sees "\"partial\"" "$COUNT")" && has sees.out "a partial clone, whose remote" &&
		! sees "{ url = \"partial\", ref = \"HEAD~3\" }" true && has sees.out "partial clone that lacks files" && mv away deep &&
		is "5 1" "$(sees "\"partial\"" "$COUNT; git show HEAD~4:f")" && is "$(cat before)" "$(find partial/.git/objects -type f)"
	'
done

test_expect_success 'set up a repo with LFS files' '
	git init -q -b main large && git -C large lfs install --local && git -C large lfs track "*.bin" &&
	commit large "a b.bin=weights" tests/t.bin=HIDDEN && git -C large show "HEAD:a b.bin" >pointer && has pointer sha256: &&
	chown -R $ADA large && as $ADA GIT_LFS_SKIP_SMUDGE=1 git clone -q "$WORK/large" pointers && test_cmp pointer "pointers/a b.bin"
'

test_expect_success 'an LFS checkout is as clean as a fixture, and has no object of a later commit' '
	cp -r large copy && commit copy "a b.bin=SECRET" && git -C copy reset -q --hard HEAD~ && chown -R $ADA copy &&
	try lfs <<-EOF && is "weights 0" "$(printed lfs)"
		tasks = { { id = "a", fixtures = { { path = "copy", at = "." } } } },
		agents = { sh("a", [[rm a*; git checkout -q .; git status -s; cat a*; $EVERYTHING]]) },
	EOF
'

test_expect_success 'a repo that lies over another replaces its history' '
	commit over/in code=old && chown -R $ADA over && try over <<-EOF && is "1 0" "$(printed over)"
		tasks = { { id = "a", repos = { { url = "shop", at = "in" } }, fixtures = { { path = "over", at = "." } } } },
		agents = { sh("a", [[cd in; $COUNT; $EVERYTHING]]) },
	EOF
'

test_expect_success 'LFS files that cannot be had are named, but not those that are excluded' '
	rm large/{,tests/}*.bin && mv large/.git/lfs away && is version "$(sees "\"large\"" "head -c 7 a*")" && has sees.out "the contents of a b.bin, tests/t.bin" &&
	sees "{ url = \"large\", exclude = \"tests\" }" true && has sees.out "the contents of a b.bin (" && mv -T away large/.git/lfs
'

place=0
for url in large pointers "file://$WORK/large"; do
	place=$((place + 1))
	test_expect_success "LFS files are real, git sees no change in them, and can bring them back ($url)" '
		is "weights M a weights" "$(sees "{ url = \"$url\", at = \"$place\" }" "cd $place; cat a*; git status -s;
			echo x >>a\ b.bin; git status -s | tr -d \\\" | cut -c2-4; git checkout -q .; cat a*")" && lacks sees.out "contents of"
	'
done

test_expect_success 'an excluded LFS file is nowhere, a damaged one is not used, and the user'\''s clone is left alone' '
	is "weights 0" "$(sees "{ url = \"large\", exclude = \"tests\" }" "cat a*; ${EVERYTHING/SECRET/HIDDEN}")" &&
	is "" "$(find pointers/.git -path "*/lfs/objects/*" -type f)" &&
	echo garbage | tee $(find large/.git/lfs/objects -type f) && sees "{ url = \"large\", at = \"x\" }" true && has sees.out "contents of a b.bin"
'

finish
