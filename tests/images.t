#!/bin/bash
test_description='images are named, listed, shared and removed'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/image-lib.sh"

names() {
	tb image list --format jsonl "$@" | jq -r .name | xargs
}

test_expect_success 'a tarball keeps its modes and times' '
	tiny_image && layer=$(layer_of tiny) &&
	is "600 $(stat -c %Y /media/tiny/var/service/secret)" "$(stat -c "%a %Y" $layer/var/service/secret)" &&
	tb image list >out && has out tiny
'

test_expect_success 'an archive gives the same image to each user, who sees only their own' '
	as $BOB trialbox image list --format jsonl >out && is "" "$(cat out)" && tiny_image his $BOB &&
	is "$(image_row tiny .digest)" "$(as $BOB trialbox image list --format jsonl | jq -r .digest)" && is tiny "$(names)"
'

test_expect_success 'an image is named after its source, and found by its names and its id' '
	archives tar a=1 | gzip >one.tar.gz && tb image import one.tar.gz && tb image tag one docker.io/lab/one:latest &&
	tb image tag $(image_row one .id) one:2 && is "lab/one one one:2 tiny" "$(names)" &&
	refused "did you mean \"tiny\"" tb image tag tinny other &&
	for name in ../up "" system "a b" a%b; do refused "name an image" tb image tag one "$name" || return 1; done
'

test_expect_success 'its files go with its last name, and a slip removes nothing' '
	layer=$(layer_of one) && refused "no image \"none\"" tb image remove one none && is "lab/one one one:2 tiny" "$(names)" &&
	tb image remove one >out && has out "its files stay" && test -f $layer/a &&
	tb image remove $(image_row one:2 .id) >out && lacks out stay && is tiny "$(names --all)" && test ! -e $layer
'

test_expect_success 'gc takes cached steps, with what a later step deleted, and leaves named images' '
	printf "FROM tiny\nRUN echo mark\$((1))er >/a\nRUN rm /a\n" | build steps && grep -rq mark1er $STORE/$ADA &&
	tb gc && is "steps tiny" "$(names --all)" && lacks $STORE/$ADA mark1er && tb image remove steps
'

test_expect_success 'each step sees what those before it replaced, and only the last is written whole' '
	build stacked <<-"EOF" &&
		FROM tiny
		RUN mkdir -p /opt/d/e /opt/f && echo 1 >/opt/d/e/old && echo 1 >/opt/g && rm -r /var/service /usr/bin/yes
		RUN rm -r /opt/d /opt/f /opt/g && mkdir /opt/g /var/service && echo 2 >/opt/f && chown 70 /opt/f
		RUN mkdir -p /opt/d/e && chmod 700 /opt/g
		RUN echo $(find /opt/* /var/service /usr/bin/ye* | sort) $(stat -c "%u %a" /opt/f /opt/g) >/seen
	EOF
	is "/opt/d /opt/d/e /opt/f /opt/g /var/service 70 644 0 700" "$(cat $layer/seen)" &&
	is "d d/e f g" "$(tree opt)" && test ! -L $layer/usr/bin/yes && is "stacked tiny" "$(names --all)" &&
	sed "\$s/>/>>/" stacked/Dockerfile >changed && build stacked <changed && is 3 "$(grep -c cached stacked.log)" &&
	is "d d/e f g" "$(tree opt)" && tb image remove stacked && tb gc
'

test_expect_success 'images that share layers have the ids that they would have alone' '
	archives tar opt/a=1 opt/b=1 opt/c=0 >middle.tar && for n in 1 2 3; do
		archives tar own=$n opt/.wh.a= $([ $n != 1 ] || echo opt/c=1) >own.tar && archives saved shares$n a {} /media/tiny.tar middle.tar own.tar &&
			import ./shares$n shares$n && echo $layer >>together || return
	done && for n in 3 2 1; do tb image remove shares$n; done && for n in 1 2 3; do
		tb gc && import ./shares$n shares$n && echo $layer >>alone && tb image remove shares$n || return
	done && test_cmp together alone
'

test_expect_success 'the hard links among small files are the archive'\''s, whatever an earlier image made of them' '
	archives tar app/a=same app/b=same app/c=one "app/d=>app/c" >lower.tar && archives tar own=1 >plain.tar &&
	archives tar app/a=same "app/b=>app/a" app/d=two >relinks.tar && for top in relinks plain; do
		archives saved $top a {} /media/tiny.tar lower.tar $top.tar && import ./$top $top || return
	done && is "1 1 2 2" "$(stat -c %h $layer/app/{a,b,c,d} | xargs)" && tb image remove relinks plain
'

test_expect_success 'a damaged image is not built on, and importing it again mends it' '
	echo more >>$(layer_of tiny)/etc/group && echo "FROM tiny" | refused "etc/group was changed" build on &&
	tiny_image && echo "FROM tiny" | build on && cmp {$layer,/media/tiny}/etc/group
'

test_expect_success 'fifty images on one base take less room than two bases' '
	tiny_root base && head -c 16M /dev/urandom >base/large && tar -C base -cf base.tar . && import base.tar base &&
	before=$(du -sm $STORE/$ADA | cut -f 1) &&
	for n in $(seq 16); do
		printf "FROM base\nRUN echo $n >/own\n" | build built$n && archives tar own=$n >own.tar &&
			archives saved saved$n a {} base.tar own.tar && import ./saved$n saved$n && rm -r saved$n &&
			cat base.tar >flat.tar && tar -Af flat.tar own.tar && touch -d @$n $n && tar -rf flat.tar $n &&
			import flat.tar flat$n || return 1
	done &&
	echo "FROM built1" | build child && printf "FROM scratch\nCOPY --from=base / /\n" | build copied &&
	is 50 "$(names | grep -oE "(built|saved|flat)[0-9]+|child|copied" | wc -l)" &&
	test $(($(du -sm $STORE/$ADA | cut -f 1) - before)) -lt 16 && is 16 "$(cat $(layer_of saved16)/own)"
'

test_expect_success 'a program runs in an image that has musl and no other library' '
	mkdir -p musl/lib && cp -L /lib/ld-musl-*.so.1 musl/lib &&
	echo "#include <stdio.h>
		int main(void) { return fputs(\"ran\", fopen(\"/said\", \"w\")) < 0; }" | musl-gcc -xc - -o musl/program &&
	has musl/program ld-musl && printf "FROM scratch\nCOPY . /\nRUN [\"/program\"]\n" | build musl && is ran "$(cat $layer/said)"
'

# on_small_server ARGUMENT... is `tb` on a machine whose /usr is the folder small/usr.
on_small_server() {
	unshare --mount sh -c 'mount --bind small/usr /usr && exec "$@"' sh \
		/usr/bin/setpriv --reuid="$ADA" --regid="$ADA" --clear-groups "$PREFIX/bin/trialbox" "$@"
}

test_expect_success 'freeze keeps the public part of the system base as it is' '
	tiny_root small && rm small/usr/bin/setpriv && mkdir -p small/usr/{share/doc,private} &&
	ldd $PREFIX/bin/trialbox /usr/bin/setpriv | grep -o "/lib[^ ]*" | sed "s|^|/usr|" | sort -u |
		xargs cp -L --parents -t small /usr/bin/setpriv &&
	echo 1 | tee small/usr/share/{version,doc/page,own} >small/usr/private/file &&
	chown $ADA small/usr/{private,share/own} && chmod go= small/usr/{private,share/own} &&
	on_small_server image freeze frozen --exclude /usr/share/doc && echo 2 >small/usr/share/version &&
	printf "FROM frozen\nUSER agent\nRUN echo \$(id -un) \$(cat /usr/share/version) >/tmp/seen\n" | build thawed &&
	is "agent 1" "$(cat $layer/tmp/seen)" && is version "$(tree usr/share)" && test ! -e $layer/usr/private &&
	on_small_server image freeze >out && later=$(layer_of "$(grep -o "^system-[0-9-]*" out)") &&
	is 2 "$(cat $later/usr/share/version)" && test $later/usr/bin/busybox -ef $layer/usr/bin/busybox
'

finish
