#!/bin/bash
test_description='a repo keeps the tags of its past, and no others'
. "$(dirname "$0")/pins/lib.sh"

# sees INPUTS COMMAND prints what the command prints in a trial of a task with these keys.
sees() {
	printf 'tasks = { { id = "a", %s } }, agents = { sh("a", [[%s]]) },' "$1" "$2" |
		try sees >&2 && printed sees
}

# The tags, the version, what is damaged or stray, and how many secrets there are.
LOOK='git tag; git describe --match v1 --always | cut -d- -f-2; git fsck --unreachable;
	git cat-file --batch-all-objects --batch | cat - $(find . -type f) | grep -ac SECRET'
PAST='here light/one nested v1 v1-1 0'

test_expect_success 'set up a repo with tags of each kind, before, at, after and beside a commit' '
	tag() { her_git -C shop -c advice.nestedTag=false tag "$@"; } &&
	commit shop code=first && commit shop code=second && git -C shop branch start && commit shop code=SECRET &&
	git -C shop checkout -qb side start~ && commit shop side=SECRET && git -C shop checkout -q start && chown -R $ADA shop &&
	tag -am one v1 start~ && tag light/one start~ && tag -am inner inner v1 && tag -am outer nested inner && tag -d inner &&
	tag -am here here start && tag -am SECRET v2 main && tag -am SECRET SECRET-nested v2 && tag SECRET-side side &&
	tag SECRET-tree main^{tree} && tag -am SECRET SECRET-blob main:code && START=$(her_git -C shop rev-parse start) &&
	as $ADA git clone -q --bare shop bare.git && tar -cf shop.tar -C shop .
'

while IFS='|' read -r what input; do
	test_expect_success "$what keeps them" 'is "$PAST" "$(sees "$input" "$LOOK")"'
done <<EOF
a local repo|repos = { "shop" }
a remote repo|repos = { { url = "file://$WORK/shop", ref = "start", at = "remote" } }, environment = { env = { GIT_DIR = "remote/.git" } }
a fixture's repo|fixtures = { { path = "shop", at = "." } }
an archive's repo|fixtures = { "shop.tar" }
a bare repo|fixtures = { { path = "bare.git", at = "." } }
EOF

test_expect_success 'a single commit keeps its own, and a filtered repo none' '
	is here "$(sees "repos = { { url = \"shop\", history = false } }" "git tag; git fsck --unreachable")" &&
	is none "$(sees "repos = { { url = \"shop\", exclude = \"x\" } }, fixtures = { { path = \"shop\", exclude = \"x\" } }" \
		"git tag; git -C shop tag && echo none")"
'

test_expect_success 'a shallow or partial clone keeps those of the history that it has' '
	her_git -C bare.git config uploadpack.allowFilter true &&
	as $ADA sh -ec "git clone -q --depth 1 file://$WORK/bare.git shallow; git -C shallow fetch -q --no-tags --depth 1 origin tag v1
		git clone -q --filter=blob:none file://$WORK/bare.git partial" &&
	is "here v1 here" "$(her_git -C shallow tag | xargs) $(tb exec --repo shallow -- sh -c "git tag; git fsck --unreachable")" &&
	is "$PAST" "$(tb exec --repo partial --workdir /partial -- sh -c "$LOOK" | xargs)"
'

test_expect_success 'a replacement does not make a later commit an ancestor' '
	as $ADA cp -r shop replaced && her_git -C replaced config core.useReplaceRefs true &&
	her_git -C replaced replace --graft start start~ side &&
	is "$PAST" "$(tb exec --repo replaced --workdir /replaced -- sh -c "$LOOK" | xargs)"
'

# From a repo's second input on, git walks a commit graph of ours.
test_expect_success 'nor does it in a repo that several inputs name, which is left as it was' '
	find replaced -printf "%p %s\n" >expected &&
	is "$PAST" "$(sees "repos = { { url = \"replaced\", at = \"x\", ref = \"v1\" }, { url = \"replaced\", at = \"y\" } }" "cd y; $LOOK")" &&
	find replaced -printf "%p %s\n" >actual && test_cmp expected actual
'

# Each repo is given by its commit's id, which a mirror knows without asking.
test_expect_success 'a new run sees a tag that was added to a repo or its submodule' '
	commit outer o=1 && chown -R $ADA outer && her_git -C outer submodule -q add ../shop sub && her_git -C outer commit -qm sub &&
	BOTH="repos = { { url = \"outer\", at = \"a\" }, { url = \"file://$WORK/outer\", ref = \"$(her_git -C outer rev-parse HEAD)\", at = \"b\" } }" &&
	NEW="for repo in a a/sub b b/sub; do echo \$(git -C \$repo tag | wc -l); done" &&
	is "0 4 0 4 $PAST" "$(sees "$BOTH" "$NEW; cd b/sub; $LOOK")" && mv sees.run first.run &&
	her_git -C outer/sub tag new && her_git -C shop tag new && is "0 5 0 5" "$(sees "$BOTH" "$NEW")" &&
	test "$(pin first.run start)" != "$(pin sees.run start)" &&
	her_git -C outer tag new && is "1 5 1 5" "$(sees "$BOTH" "$NEW")"
'

test_expect_success 'a mirror serves its tags while the origin is away' '
	mv shop away && test_when_finished "mv away shop" && is "1 5 1 5" "$(sees "$BOTH" "$NEW")"
'

test_expect_success 'a rerun and a pack have the tags that their run had' '
	tb rerun first.run --out again.run && is "true 0 4 0 4 $PAST" "$(label again.run) $(printed again)" &&
	tb pack first.run --out first.pack && chmod 644 first.pack &&
	as $BOB trialbox rerun first.pack --out /media/home/$BOB/packed.run && is "0 4 0 4 $PAST" "$(printed /media/home/$BOB/packed)"
'

test_expect_success 'other tags are drift, once the store has lost the snapshot' '
	for file in $(stored a/o); do forge $file x || return 1; done &&
	refused "repo outer@ tags" tb rerun first.run --out no
'

test_expect_success 'a run that began when repos kept no tags goes on without them' '
	sees "repos = { \"shop\" }, fixtures = { \"shop\" }" "git tag; git -C shop tag && echo none" &&
	edit_json sees.run/run.json ".pins |= (.inputs = \"2\" | with_entries(select(.key | test(\"^fixture:| tags #\") | not)))" &&
	tb rerun sees.run --out earlier.run --allow-drift && is "2 none" "$(pin earlier.run inputs) $(printed earlier)"
'

finish
