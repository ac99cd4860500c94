#!/bin/bash
test_description='damage in a large layer, which exec and serve check beside the sandbox'
. "$(dirname "$0")/pins/lib.sh"
. "$TESTS/image-lib.sh"

# Damages the image, after mending it and removing any mark of earlier damage.
damage() {
	import large.tar large >/dev/null 2>&1 && tb exec --image large -- true && rm -rf "$STORE/$ADA/damaged" &&
		forge "$layer/opt/note" evil
}

is_marked() {
	compgen -G "$STORE/$ADA/damaged/*"
}

# ask JSON prints the server's last line for that request.
ask() {
	echo "$1" >&"${SERVER[1]}"
	local line
	while read -rt 60 line <&"${SERVER[0]}"; do
		[[ $line != *'"result"'* && $line != *'"error":{'* ]] || break
	done
	echo "$line" >answer
}

test_expect_success 'set up an image of 6,000 files' '
	tiny_root large && echo good >large/opt/note && mkdir large/usr/lib &&
	(cd large/usr/lib && seq -f "one-of-many-%g" 6000 | xargs touch) && tar -C large -cf large.tar . &&
	write graded <<-"EOF"
		environment = { base = { image = "large" } }, tasks = { { id = "a", verify = "true" } }, agents = { sh("a", "true") },
	EOF
'

test_expect_success 'a run checks it before any trial' '
	damage && refused "opt/note was changed" tb run graded.lua --out no
'

test_expect_success 'exec fails if it finds damage while its command runs, and refuses the layer from then on' '
	damage && { exec_as $ADA trialbox exec --image large -- sh -c "$WAIT; true" 2>said & } && command=$! &&
	eventually 30 is_waiting && eventually 30 is_marked && release && test_expect_code 125 wait $command &&
	has said "opt/note was changed" && refused "make it again" tb exec --image large -- true
'

test_expect_success 'exec checks it first if a day has passed, or a layer is to be made from it' '
	damage && touch -d "25 hours ago" $STORE/$ADA/manifests/* &&
	refused "make it again" tb exec --image large -- true &&
	damage && refused "make it again" tb exec --image large --workdir /opt -- true
'

test_expect_success 'serve gives no grade on it' '
	import large.tar large && tb check graded.lua && { coproc SERVER { exec_as $ADA trialbox serve; }; } &&
	start="{\"id\": 1, \"op\": \"start\", \"experiment\": \"graded.lua\", \"task\": \"a\"}" &&
	damage && ask "$start" && has answer workdir && ask "{\"id\": 2, \"op\": \"verify\", \"sandbox\": 1}" &&
	has answer "opt/note was changed" && is lost "$(jq -r .error.code answer)" &&
	ask "$start" && has answer "make it again" && server=$SERVER_PID && exec {SERVER[1]}>&- && wait $server
'

finish
