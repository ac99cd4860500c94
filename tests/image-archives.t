#!/bin/bash
test_description='images are imported from archives, whatever is in them'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/image-lib.sh"

tiny_image tiny
tiny=$(layer_of tiny)

test_expect_success 'each compression, standard input and a folder give the same image' '
	for program in gzip bzip2 xz zstd; do
		$program -1 </media/tiny.tar >packed && import ./packed $program && is $tiny $layer || return 1
	done &&
	gzip </media/tiny.tar | import - piped && is $tiny $layer &&
	tiny_root folder && chown -R $ADA:$ADA folder && import ./folder folder &&
	is "$(cd folder && find usr etc/passwd | sort)" "$(cd $layer && find usr etc/passwd | sort)" && test ! -s $layer/proc/owners
'

test_expect_success 'owners and modes hold in a sandbox, and the store has no set-id bit or device' '
	cp -a /media/tiny odd && touch odd/{suid,closed,far} && mkdir -m 2775 odd/shared && mkdir -m 500 odd/shut &&
	chmod 4755 odd/suid && chmod 0 odd/closed && chown 100000:7 odd/far && mknod odd/null c 1 3 && mkfifo odd/pipe &&
	tar -C odd -cf odd.tar . && import odd.tar odd &&
	is "" "$(find $layer -perm /6000 -o ! -user $ADA -o ! -type f,d,l)" &&
	printf "FROM odd\nRUN stat -c %%u:%%g:%%a /suid /closed /far /shared /shut /var/service | xargs >/seen\n" | build seen &&
	is "0:0:4755 0:0:0 65534:7:644 0:0:2775 0:0:500 70:70:700" "$(cat $layer/seen)"
'

test_expect_success 'a sparse file keeps its holes'\'' zeros, also at its end' '
	mkdir sparse && echo middle | dd of=sparse/some bs=1M seek=1 && truncate -s 3M sparse/{some,none} &&
	for format in gnu posix; do
		tar -C sparse -H $format -Scf sparse.tar . && import sparse.tar sparse &&
			cmp {sparse,$layer}/some && cmp {sparse,$layer}/none || return 1
	done
'

test_expect_success 'a large file and its hard link stay one file' '
	mkdir -p linked/usr && head -c 1100000 /dev/urandom >linked/usr/a && ln linked/usr/{a,b} &&
	tar -C linked -cf linked.tar . && import linked.tar linked && cmp {linked,$layer}/usr/a && test $layer/usr/a -ef $layer/usr/b
'

# An import waits for the lock on `drafts` before it writes its first file.
test_expect_success 'an archive that is rewritten while it is read is refused, even if it keeps its size and time' '
	touch -d @1 linked.tar && exec 8<$STORE/$ADA/drafts && flock 8 &&
	{ tb image import linked.tar rewritten >said 2>&1 & } && importer=$! &&
	eventually 60 grep -e "-> FLOCK.*:$(stat -c %i $STORE/$ADA/drafts) " /proc/locks &&
	echo other | dd of=linked.tar bs=1k seek=500 conv=notrunc && touch -d @1 linked.tar && flock -u 8 && exec 8<&- &&
	! wait $importer && has said "changed while the image was made" && ! layer_of rewritten
'

# What an entry could reach, if it got out: all of it is the importing user's.
install -d -o "$ADA" /media/outside
as "$ADA" sh -c 'echo mine >/media/outside/file'
untouched() {
	is "file mine 1 644" "$(cd /media/outside && echo * "$(cat file)" "$(stat -c "%h %a" file)")" &&
		is "" "$(find /media -name escaped ! -path "$STORE/$ADA/layers/*/*")"
}

test_expect_success 'a name or a hard link that climbs out is refused' '
	for entry in ../escaped=x a/../../escaped=x $(printf "../%.0s" {1..9})media/outside/file=x "a=>../../../../outside/file"; do
		archives tar "$entry" >bad.tar && refused "would land outside the image" tb image import bad.tar || return 1
	done &&
	archives tar "a=>/media/outside/file" >bad.tar && refused "no file of the image" tb image import bad.tar &&
	archives tar "l->/media/outside" "a=>l/file" >bad.tar && refused "no file of the image" tb image import bad.tar &&
	untouched && is "" "$(image_row bad .name)"
'

test_expect_success 'absolute names, and links to anywhere, lead to places in the image' '
	archives tar /media/outside/absolute=1 "far->/media/outside" far/escaped=2 "up->../../../../../../.." up/escaped=3 \
		"file->/media/outside/file" file=4 "proc->/media/outside" "etc->/media/outside" >links.tar &&
	import links.tar links && untouched &&
	is 1234 "$(cat $layer/{media/outside/{absolute,escaped},escaped,file})" && test ! -L $layer/proc
'

test_expect_success 'so they do from one layer to the next, for whiteouts too, and in a Dockerfile' '
	archives tar "far->/media/outside" "file->/media/outside/file" >1.tar &&
	archives tar far/.wh.file= far/.wh..wh..opq= far/.wh...= .wh...= far/escaped=1 >2.tar &&
	archives oci layered a {} 1.tar 2.tar && import ./layered layered && test -f $layer/media/outside/escaped &&
	mkdir built && cp 1.tar built && echo 1 >built/text &&
	printf "FROM tiny\nADD 1.tar /\nRUN ln -s /media/outside /made\nCOPY text /far/escaped\nCOPY text /file\nWORKDIR /made/more\n" | build built &&
	is "escaped more" "$(tree media/outside)" && untouched
'

test_expect_success 'an archive'\''s list of layers names nothing outside it' '
	archives tar a=1 >/media/other.tar && archives saved listed a {} /media/other.tar &&
	jq ".[0].Layers = [\"../../other.tar\"]" listed/manifest.json >new && mv new listed/manifest.json &&
	refused "../../other.tar is missing" tb image import ./listed &&
	ln -s /media/other.tar listed/link && sed -i "s|../../other.tar|link|" listed/manifest.json &&
	refused "link is missing" tb image import ./listed
'

test_expect_success 'what is damaged, empty, endless or too large is refused, and leaves nothing' '
	before=$(ls $STORE/$ADA/layers) &&
	echo text >bad.tar && refused "bad.tar: it is not a tar archive" tb image import bad.tar &&
	: >bad.tar && refused "it is empty" tb image import bad.tar &&
	refused "none.tar: can'\''t read it" tb image import none.tar &&
	head -c 700000 /media/tiny.tar >bad.tar && refused "runcated" tb image import bad.tar &&
	gzip </media/tiny.tar | head -c -20 >bad.tar && refused "runcated" tb image import bad.tar &&
	archives tar "a->b" "b->a" a/c=1 >bad.tar && refused "more than 40 links" tb image import bad.tar &&
	archives tar a=1 a/b=1 >bad.tar && refused "\"a\" is not a folder" tb image import bad.tar &&
	archives tar "$(printf "a/%.0s" {1..300})" >bad.tar && refused "200 folders" tb image import bad.tar &&
	truncate -s 65G huge && tar -Scf bad.tar huge && refused "64 GiB" tb image import bad.tar &&
	is "$before" "$(ls $STORE/$ADA/layers)" && is "" "$(ls $STORE/$ADA/drafts)"
'

CONFIG='{"config": {"Env": ["A=b c"], "WorkingDir": "/app", "User": "service", "Cmd": ["x"]}}'

test_expect_success 'layers are flattened, and what one deletes is nowhere in the store' '
	archives tar o/ o/gone=marker-1 o/dir/ o/dir/old=marker-2 o/kept=old o/tree/a=marker-3 o/file=1 o/device=marker-4 >1.tar &&
	archives tar o/.wh.gone= o/dir/new=1 o/dir/.wh..wh..opq= o/kept=new o/.wh.tree= o/file/ "o/same=>o/kept" "o/device!" >2.tar &&
	archives oci layout app:1 "$CONFIG" /media/tiny.tar 1.tar 2.tar && tb image import ./layout && layer=$(layer_of app:1) &&
	is "dir dir/new file kept same" "$(tree o)" && is new "$(cat $layer/o/same)" && lacks $STORE marker- &&
	is "[\"service\",\"/app\",[\"A=b c\"]]" "$(image_row app:1 "[.user, .workdir, .env]")" && test -d $layer/app
'

test_expect_success 'the archives that skopeo and docker save write give that image too' '
	for kind in oci-archive docker-archive; do
		skopeo copy -q oci:layout:app:1 $kind:$kind.tar:app:1 && import $kind.tar $kind && is $(layer_of app:1) $layer || return 1
	done &&
	archives saved saved docker.io/library/old:latest "$CONFIG" /media/tiny.tar 1.tar 2.tar &&
	tar -C saved -czf saved.tgz . && tb image import saved.tgz && is $(layer_of app:1) $(layer_of old)
'

test_expect_success 'one of several images has to be chosen' '
	archives oci layout app:2 {} 1.tar && refused "choose one with --choose; it has app:1, app:2" tb image import ./layout &&
	refused "no image app:3" tb image import ./layout --choose app:3 &&
	tb image import ./layout --choose app:2 && is old "$(cat $(layer_of app:2)/o/kept)"
'

test_expect_success 'an image for another machine, or with a layer that is not as its digest says, is refused' '
	archives oci foreign a "{\"architecture\": \"s390x\"}" 1.tar && refused "it is for linux/s390x" tb image import ./foreign &&
	archives saved changed a {} 1.tar && sed -i s/marker-1/marker-9/ changed/*/layer.tar &&
	refused "sha256:" tb image import ./changed &&
	archives oci edited a "$CONFIG" 1.tar && sed -i s/service/someone/ $(grep -l service edited/blobs/*/*) &&
	refused "sha256:" tb image import ./edited &&
	archives oci repacked a {} /media/tiny.tar && gzip </media/tiny.tar >$(find repacked -size +100k) &&
	tar -C repacked -cf repacked.tar . && refused "sha256:" tb image import repacked.tar
'

finish
