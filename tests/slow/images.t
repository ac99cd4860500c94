#!/bin/bash
test_description='the manual'\''s images: a Debian suite, and a Dockerfile on it'
. "$(dirname "$0")/../lib.sh"
. "$TESTS/image-lib.sh"
. "$TESTS/docs-lib.sh"

test_expect_success 'a Debian suite is built by an ordinary user' '
	example docs/images.md "--debian bookworm" | follow >out && grep "^12\." out && has out debian:bookworm && debian_tar
'

test_expect_success 'a Dockerfile installs a package with apt' '
	example docs/images.md "image build greeter" | follow >out && is "Hello, world!" "$(tail -n 1 out)" &&
	is "builder /home/builder root:shadow 640" \
		"$(tb exec --image greeter -- sh -c "id -un; pwd; stat -c \"%U:%G %a\" /etc/shadow" | xargs)"
'

finish
