#!/bin/bash
test_description='an image that is kept as its difference from another is the same as one that is kept whole'
. "$(dirname "$0")/pins/lib.sh"
. "$TESTS/image-lib.sh"

# $BOB has nothing else in his store, and gets an archive whose last layer deletes a file. So he keeps the image whole.
bob() {
	as "$BOB" trialbox "$@"
}

has_parent() {
	test -L "$STORE/$ADA/images/$1/parent"
}

# saved NAME LAYER... writes the folder NAME with an image of base.tar and those layers.
saved() {
	rm -rf "$1" && archives saved "$1" "$1" {} base.tar "${@:2}"
}

# same_in_both OPTION... compares what $ADA and $BOB see in the image `third`.
same_in_both() {
	local look='find /app /etc /home /opt /srv /usr /var -name .git -prune -o -print | sort >/tmp/all &&
		xargs stat -c "%N %F %a %u %g" </tmp/all && cat /usr/lib/[12] /app/* /opt/link/2 /home/agent/* 2>&1'
	tb exec --image third "$@" -- sh -c "$look; true" >hers && bob exec --image third "$@" -- sh -c "$look; true" >his &&
		has hers usr/lib/1000 && test_cmp his hers
}

test_expect_success 'each image on a base has only what differs, and the id that it has alone' '
	tiny_root base && mkdir -p base/{usr/lib,dev/pts,app,home/agent,srv} && (cd base/usr/lib && seq 1000 | xargs touch) &&
	echo replaced-text >base/usr/lib/1 && echo kept >base/usr/lib/2 && echo base >base/app/old && ln -s ../usr/lib base/opt/link &&
	head -c 3M /dev/zero >base/app/.large && touch -d @1800000000 base/usr/lib/1 && touch -d @1700000000 base/usr/lib/2 &&
	echo mine >base/home/agent/old && chown -R 1000:1000 base/home/agent && echo small >base/var/note &&
	mkdir base/usr/src && commit base/usr/src/repo code=past && commit base/usr/src/repo code=future &&
	git -C base/usr/src/repo rev-parse HEAD >future && git -C base/usr/src/repo checkout -q --detach HEAD~ &&
	find base ! -path "base/usr/lib/[12]" -exec touch -hd @1000 {} + && tar -C base -cf base.tar . &&
	for name in first second third; do
		archives tar usr/lib/1=$name usr/lib.x=1 usr/lib/new/ app/new=1 home/agent/new=1 "usr/bin/yes->echo" >own.tar &&
			saved $name own.tar && import ./$name $name || return
	done && is "1 new" "$(tree usr/lib)" && is 4 $(ls $STORE/$ADA/layers | wc -l) && has_parent first && has_parent third &&
	archives tar gone=1 >add.tar && archives tar .wh.gone= >delete.tar && saved deleting own.tar add.tar delete.tar &&
	bob image import ./deleting third && is $(image_row third .digest) "$(ls $STORE/$BOB/layers)" &&
	test -f $STORE/$BOB/layers/*/$TREE/usr/lib/1000
'

test_expect_success 'a sandbox sees the same files, for any user and workspace' '
	same_in_both && same_in_both --user root --workdir /app && same_in_both --workdir /opt/link && has hers third &&
	is 1 "$(tb exec --image third -- stat -c %h /var/note)"
'

test_expect_success 'the history of a repo in the base is cut' '
	for workdir in /usr/src/repo /; do
		rm -rf seen && mkdir seen && tb exec --image third --workdir $workdir -- tar -C /usr/src/repo -cf - . >seen.tar &&
			tar -C seen --no-same-owner -xf seen.tar && git -C seen cat-file -e HEAD && ! git -C seen cat-file -e $(cat future) || return
	done
'

test_expect_success 'a run pins the same start on both, and its pack has nothing that the image replaced' '
	write both <<-"EOF" && tb run both.lua --out hers.run && cp both.lua /media/home/$BOB &&
		environment = { base = { image = "third" } },
		tasks = { { id = "a", fixtures = { { text = "1", at = "f" } }, verify = "grep third /usr/lib/1 && grep kept /usr/lib/2" } },
		agents = { sh("a", "stat -c %Y f") },
	EOF
	tb pack hers.run --out both.pack && lacks both.pack replaced-text && install -o $BOB both.pack /media/home/$BOB && (
		cd /media/home/$BOB && bob run both.lua --out whole && is "$(pin $WORK/hers.run start)" "$(pin whole start)" &&
			test_cmp {$WORK/hers.run,whole}/trials/t1/stdout && bob rm whole && bob image remove third &&
			bob rerun both.pack --yes --out packed && is passed "$(jq -r .status packed/journal.jsonl)"
	) && tb rm hers.run
'

test_expect_success 'nor has the pack of a run that makes its image anything that was replaced or deleted on the way' '
	mkdir made && echo deleted-text >made/f && printf "FROM third\nCOPY f /\nRUN true\nRUN rm /f\n" >made/Dockerfile &&
	write made <<-"EOF" && tb run made.lua --out made.run && tb pack made.run --out made.pack &&
		tasks = { { id = "a", environment = { base = { archive = "second" } }, verify = "grep second /usr/lib/1" },
			{ id = "b", environment = { base = { dockerfile = "made/Dockerfile" } }, verify = "test ! -e /f" } },
		agents = { sh("a", "true") },
	EOF
	lacks made.pack replaced-text && lacks made.pack deleted-text && install -o $BOB made.pack /media/home/$BOB && (
		cd /media/home/$BOB && bob rerun made.pack --yes --out again && is "passed passed" "$(jq -r .status again/journal.jsonl | xargs)"
	) && tb rm made.run
'

test_expect_success 'a build on it is a difference too, unless it deletes or changes the kind of a path' '
	printf "FROM third\nRUN cat /usr/lib/[12] >/usr/seen\nRUN chmod 600 /usr/lib/3\n" | build child && has_parent child &&
	is "thirdkept 600" "$(tb exec --image child -- sh -c "cat /usr/seen; stat -c %a /usr/lib/3" | xargs)" &&
	for change in "rm /usr/lib/2" "rm /usr/lib/2 && mkdir /usr/lib/2" "echo gitdir: /usr/src/repo/.git >/srv/.git"; do
		printf "FROM third\nRUN $change\n" | build whole && ! has_parent whole && is third "$(cat $layer/usr/lib/1)" || return
	done && tb image remove whole
'

test_expect_success 'hard links are the archive'\''s, whatever an earlier image has at those paths' '
	archives tar usr/a=1 usr/b=1 usr/c=2 "usr/d=>usr/c" >own.tar && saved apart own.tar && import ./apart apart &&
	archives tar usr/a=1 "usr/b=>usr/a" usr/c=2 usr/d=2 "var/twin=>var/note" >own.tar && saved joined own.tar &&
	import ./joined joined && test $layer/usr/a -ef $layer/usr/b && test ! $layer/usr/c -ef $layer/usr/d &&
	test $layer/var/note -ef $layer/var/twin && tb image remove apart joined
'

test_expect_success 'a lost link to the parent is damage, and so is damage in the parent' '
	link=$STORE/$ADA/images/child/parent && parent=$(realpath $link) && mv $link away &&
	refused "is damaged" tb exec --image child -- true && mv away $link && tb gc && tb exec --image child -- true &&
	forge $parent/$TREE/usr/lib/2 evil && refused "usr/lib/2 was changed" tb exec --image child -- true &&
	forge $parent/$TREE/usr/lib/2 kept && tb gc --verify
'

test_expect_success 'a parent stays while an image needs it, and goes with the last one' '
	tb image remove first second third && tb gc && test -d $parent && tb exec --image child -- grep kept /usr/lib/2 &&
	tb image remove child && test ! -e $parent
'

finish
