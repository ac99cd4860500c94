#!/bin/bash
test_description='images are pulled from a real registry on loopback'
. "$(dirname "$0")/offline-lib.sh"
. "$TESTS/image-lib.sh"

if [ -n "${CI:-}" ] || command -v docker-registry >/dev/null; then test_set_prereq REGISTRY; fi
REGISTRY=127.0.0.1:5000

# publish TAG TEXT pushes the tiny image, with that text in /version.
publish() {
	rm -rf layout && archives tar "version=$2" >version.tar &&
		archives oci layout image '{"config": {"Env": ["A=1"]}}' /media/tiny.tar version.tar &&
		skopeo copy -q --dest-tls-verify=false --digestfile digest oci:layout:image "docker://$REGISTRY/$1"
}

test_expect_success 'a registry that is not there, and what is no reference, are named' '
	refused "can'\''t pull $REGISTRY/lab/app:1" tb image import $REGISTRY/lab/app:1 && has /media/refusal "connection refused" &&
	refused "is not a reference" tb image import "a b" name
'

test_expect_success REGISTRY 'a reference is pulled, by tag or by digest' '
	echo "{version: 0.1, storage: {filesystem: {rootdirectory: /media/registry}}, http: {addr: \"$REGISTRY\"}}" >registry.yml &&
	serve 5000 docker-registry serve registry.yml && tiny_image && publish lab/app:1 one &&
	tb image import $REGISTRY/lab/app:1 && first=$(layer_of $REGISTRY/lab/app:1) && is one "$(cat $first/version)" &&
	is A=1 "$(image_row $REGISTRY/lab/app:1 ".env[]")" && pinned=$(cat digest) && publish lab/app:1 two &&
	import docker://$REGISTRY/lab/app:1@$pinned pinned && is $first $layer &&
	import $REGISTRY/lab/app:1 moved && is two "$(cat $layer/version)" && test $layer/usr/bin/busybox -ef $first/usr/bin/busybox &&
	refused "manifest unknown" tb image import $REGISTRY/lab/app:none
'

test_expect_success REGISTRY 'FROM pulls once, and again with --no-cache' '
	publish base one && printf "FROM $REGISTRY/base\nRUN echo \$A \$(cat /version) >/seen\n" >steps &&
	build app <steps && is "1 one" "$(cat $layer/seen)" &&
	publish base two && build app <steps && is "1 one" "$(cat $layer/seen)" && lacks app.log pulling &&
	build app --no-cache <steps && is "1 two" "$(cat $layer/seen)"
'

finish
