#!/bin/bash
test_description='a store on XFS'
. "$(dirname "$0")/lib.sh"
start_installed

STORE=/srv/xfs/store

cat >edit.lua <<'END'
return require("trialbox").experiment {
  repos = "repo", fixtures = { { text = "good", at = "note" } },
  tasks = { { id = "a", verify = "grep -q 2 code && test ! -e gone && grep -q good note" } },
  agents = { { id = "a", run = "echo 2 >code && rm gone" } },
}
END

cat >Dockerfile <<'END'
FROM tiny
RUN busybox rm /opt/old && echo 1 >/opt/new
RUN test ! -e /opt/old && echo 2 >>/opt/new
END

# passes RUN: its one trial has passed.
passes() {
	is passed "$(on ada "jq -r 'select(.status).status' $1/journal.jsonl")"
}

test_expect_success 'the store is put on XFS' '
	on root "truncate -s 12G /srv/xfs.image && mkfs.xfs -q /srv/xfs.image && mkdir /srv/xfs &&
		mount -o loop /srv/xfs.image /srv/xfs && mkdir $STORE" &&
	write_policy ".store = \"$STORE\"" && box ada -- true && is xfs "$(on ada "stat -fc %T $STORE/\$(id -u)/layers")"
'

test_expect_success 'a trial changes a repo there, and is verified' '
	on ada "git init -q repo && cd repo && echo 1 | tee code >gone && git add . &&
		git -c user.name=test -c user.email=test@example.org commit -qm 1" &&
	on ada "cat >edit.lua && trialbox run edit.lua --out first" <edit.lua && passes first
'

test_expect_success 'a change that keeps size and time is found and mended' '
	on ada "note=\$(find $STORE/\$(id -u)/layers -name note) && touch -r \$note time &&
		printf evil >\$note && touch -r time \$note" &&
	on ada "trialbox rerun first --out second" 2>said && has said "note was changed" && passes second
'

test_expect_success 'an image is built with whiteouts and hard links' '
	on ada "mkdir -p tiny/{bin,opt} steps && cp /bin/busybox tiny/bin && ln -s busybox tiny/bin/sh && touch tiny/opt/old &&
		cat >steps/Dockerfile && trialbox image import ./tiny tiny && trialbox image build built steps" <Dockerfile &&
	is "1 2" "$(box ada --image built -- busybox cat /opt/new | xargs)"
'

test_expect_success 'rm and gc leave no layer, and the file system is sound' '
	on ada "trialbox gc --verify && trialbox rm first second && trialbox image remove built tiny && trialbox gc" &&
	is "" "$(on ada "ls $STORE/\$(id -u)/layers")" &&
	eventually $PATIENCE on root "umount /srv/xfs" && on root "xfs_repair -n -f /srv/xfs.image"
'

finish
