#!/bin/bash
test_description='commits of one repo share layers, and each sandbox still shows its own commit alone'
. "$(dirname "$0")/../run-lib.sh"

# noise BYTES SEED is text that does not compress away, and is the same each time.
noise() {
	python3 -c 'import random, sys; print(random.Random(sys.argv[2]).randbytes(int(sys.argv[1]) // 2).hex())' "$@"
}

# save NAME commits all that is in `shop`, and gives the commit a branch.
save() {
	git -C shop add -A && git -C shop -c user.name=a -c user.email=a@example.org commit -qm "$1" && git -C shop branch "$1"
}

# at NAME COMMAND REF... runs the command in a task for each ref. $MORE goes into each task.
at() {
	local name=$1 command=$2 ref
	shift 2
	{
		echo "agents = { sh('a', [[$command]]) }, tasks = {"
		for ref; do echo "{ id = '$ref', repos = { { url = '${URL:-shop}', ref = '$ref' } }, ${MORE:-} },"; done
		echo '}'
	} | try "$name" >&2
}

# shown NAME TASK is what that task's trial printed.
shown() {
	cat "$1.run/trials/$(rows "$1.run" ".[] | select(.task == \"$2\").id")/stdout"
}

# The bytes in the layers of repos. Not in all layers: the system base is made anew when the machine's software changes.
repos_size() {
	du -cb "$STORE/$ADA"/layers/*/"$TREE"/.git/.. | tail -1 | cut -f1
}

REFS='import grown moved swapped back small attributes last'
FILES='find . -name .git -prune -o -printf "%p %y\n" -type f -exec cksum {} + | sort'
OBJECTS='git cat-file --batch-all-objects --batch-check="%(objectname)" | sort'

# The sizes fall, so that several commits become anchors and each kind of change crosses layers.
test_expect_success 'set up a history in which files, folders and links come, go and change places' '
	git init -q -b main shop && echo hello >shop/README && save root &&
	mkdir -p shop/{dir/deep,gone,kept} && noise 5000000 1 | split -b 100000 - shop/kept/ &&
	for file in dir/deep/a dir/b gone/c file old text.txt; do echo $file >shop/$file || return 1; done && ln -s kept shop/link && save import &&
	noise 2400000 2 >shop/second && rm -r shop/{gone,old} && save grown && git -C shop -c user.name=a -c user.email=a@example.org tag -m one v1 &&
	noise 1100000 3 >shop/third && rm -r shop/{dir,file,link} && ln -s kept shop/dir && mkdir shop/{file,link} &&
	echo in | tee shop/file/in >shop/link/in && save moved &&
	rm shop/dir && mkdir shop/{dir,gone} && echo new | tee shop/dir/new >shop/gone/new && chmod +x shop/README && save swapped &&
	echo again >shop/old && rm shop/kept/aa && save back && printf "\nmore" >>shop/file/in && save small &&
	echo "*.txt eol=crlf" >shop/.gitattributes && save attributes && echo SECRET >shop/fix && save last &&
	git -C shop gc -q && cp -a shop mine && chown -R $ADA shop && git config --global --add safe.directory "$WORK/shop"
'

test_expect_success 'several commits take little more room than one' '
	at one true small && one=$(repos_size) && test $one -gt 7000000 &&
	at several true grown moved swapped back && test $(repos_size) -lt $((one * 5 / 4))
'

test_expect_success 'each sandbox has the files that git checks out, and just the objects that its commit reaches' '
	at all "$FILES; $OBJECTS; git status -s; git diff-files --name-only; git fsck 2>&1; find . -type f -links +1" $REFS &&
	for ref in $REFS; do
		git clone -q --no-local --single-branch -b $ref mine $ref && (cd $ref && eval "$FILES; $OBJECTS") >expected &&
		shown all $ref >actual && test_cmp expected actual || return 1
	done
'

test_expect_success 'log, blame, describe, checkout and gc work across the layers' '
	at git "git log --format=%s -- old; git blame -s file/in | cut -c-6 | uniq | wc -l; git describe | cut -d- -f1,2; git checkout -q v1;
		cat dir/deep/a; git checkout -q main; git gc -q --prune=now; git fsck; git status -s; ls dir" small &&
	is "back grown import 2 v1-4 dir/deep/a new" "$(printed git)"
'

test_expect_success 'nothing that a sandbox shows depends on later commits, or on what else was pinned' '
	probe="find . -printf \"%p %n %s %T@\n\" | sort; cksum .git/objects/pack/*" &&
	tb exec --repo shop --ref back -- sh -c "$probe" >expected &&
	git -C back -c pack.compression=0 repack -qadF && chown -R $BOB back &&
	as $BOB trialbox exec --repo back -- sh -c "$probe" >actual && test_cmp expected actual
'

test_expect_success 'a pack has shared files once, nothing of a later commit, and runs for another user' '
	tb pack one.run -o one.pack && tb pack several.run -o several.pack && lacks several.pack SECRET &&
	test $(stat -c %s several.pack) -lt $(($(stat -c %s one.pack) * 5 / 4)) &&
	at packed "$FILES" swapped && tb pack packed.run -o packed.pack && chmod a+r packed.pack &&
	as $BOB trialbox rerun packed.pack --out /media/home/$BOB/again.run && is "$(printed packed)" "$(printed /media/home/$BOB/again)"
'

test_expect_success 'a file that the repo once had does not hide one that lies beneath it' '
	commit under d=beneath && chown -R $ADA under &&
	try under <<-EOF && is beneath "$(printed under)"
		tasks = { { id = "a", repos = { { url = "under", at = "gone" }, { url = "shop", ref = "moved" } } } }, agents = { sh("a", "cat gone/*") },
	EOF
'

test_expect_success 'what a setup deletes goes from every layer, and what the repo deleted stays away' '
	MORE="environment = { setup = { \"rm -r .git kept/ac third\" } }" at setup "ls -A . dir; ls kept | head -2; find . -type f -links +1" moved &&
	is ".: README dir file kept link second text.txt" "$(printed setup | cut -d" " -f-8)" && is "aa ab" "$(shown setup moved | tail -2 | xargs)" &&
	is 0 "$(shown setup moved | grep -cx ac)"
'

# A folder that is in several layers has one link, and a layer's files are made after those beneath it.
test_expect_success 'once history is taken away, nothing shows which files the last commits changed' '
	probe="$FILES; find . -mindepth 1 -name .git -prune -o -type d -links 1 -print; find dir kept -type f -newercc text.txt" &&
	commit other text.txt=text.txt && chown -R $ADA other && (cd small && eval "$FILES") >expected &&
	for more in "environment = { setup = { \"rm -r .git\" } }" \
		"environment = { setup = { \"rm -r .git && git init -q\" } }" "fixtures = { { path = \"other\", at = \".\" } }"; do
		MORE=$more at hidden "$probe" small && shown hidden small >actual && test_cmp expected actual || return 1
	done
'

test_expect_success 'a small repo is one layer' '
	commit tiny a=1 && commit tiny a=2 && chown -R $ADA tiny &&
	is 2 "$(tb exec --repo tiny -- git rev-list --count HEAD)" && is 2 "$(cat $STORE/$ADA/layers/*/$TREE/a)" &&
	is 2 "$(tb exec --repo tiny -- ls .git/objects/pack | wc -l)"
'

test_expect_success 'a sandbox with no layers to spare has the same repo in one' '
	mkdir folders && for n in $(seq 54); do mkdir folders/$n && echo $n >folders/$n/f || return 1; done &&
	MORE="fixtures = { $(printf "\"%s\", " folders/*) }" at full "rm -r [0-9]*; $FILES" swapped && is "$(printed packed)" "$(printed full)"
'

test_expect_success 'a damaged shared layer is made again' '
	for file in $STORE/$ADA/layers/*/$TREE/kept/ad; do echo rot >$file; done &&
	at mended "$FILES" swapped && has mended.out "is damaged" && is "$(printed packed)" "$(printed mended)"
'

test_expect_success 'deleting a run removes what only it held, and leaves what another shares' '
	later() { grep -rlx SECRET $STORE/$ADA/layers; } && later && tb rm all.run && ! later &&
	mv shop away && tb gc && tb rerun mended.run --out again.run && is "$(printed packed)" "$(printed again)"
'

finish
