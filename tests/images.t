#!/bin/bash
test_description='images are imported, named and removed'
. "$(dirname "$0")/lib.sh"
. "$TESTS/image-lib.sh"

test_expect_success 'a tarball keeps its modes and times' '
	tiny_image && layer=$(layer_of tiny) &&
	is "600 $(stat -c %Y /media/tiny/var/service/secret)" "$(stat -c "%a %Y" $layer/var/service/secret)" &&
	tb image list >out && has out tiny
'

finish
