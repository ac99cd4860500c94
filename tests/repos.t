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
		is "second 2 refs/heads/main 0 0" "$(sees "{ url = \"$url\", ref = \"v1\" }" "cat code; git rev-list --count HEAD;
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

finish
