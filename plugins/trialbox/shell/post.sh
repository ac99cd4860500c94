#!/bin/bash
# post.sh PATH LENGTH sends standard input to the trial's model endpoint, and prints the response.
set -eu
address=${TRIALBOX_ENDPOINT#http://}
exec 3<>"/dev/tcp/${address/://}"
printf '%s\r\n' "POST $1 HTTP/1.1" "Host: $address" "Content-Type: application/json" \
	"Content-Length: $2" "Connection: close" "" >&3
cat >&3
cat <&3
