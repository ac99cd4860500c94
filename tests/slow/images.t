#!/bin/bash
test_description='images of a Debian suite and of the system base'
. "$(dirname "$0")/../lib.sh"
. "$TESTS/image-lib.sh"

test_expect_success 'a Debian suite is built by an ordinary user' '
	tb image build --debian bookworm && debian_image
'

test_expect_success 'a Dockerfile installs a package with apt' '
	build apt <<-"END" &&
	FROM debian:12
	RUN apt-get update && apt-get install -y hello && useradd -m builder
	USER builder
	RUN hello >~/said && stat -c "%U:%G %a" /etc/shadow >>~/said
	END
	is "Hello, world! root:shadow 640" "$(xargs <$layer/home/builder/said)"
'

finish
