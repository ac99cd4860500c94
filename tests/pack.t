#!/bin/bash
test_description='packs: the same start on another account, with no secret and no trust in the file'
. "$(dirname "$0")/pins/lib.sh"

HIS=/media/home/$BOB
KEY=k3y-of-the-lab-0123456789
LOOK='git log --format=%H; git status -s; find . /agent -name .git -prune -o -printf "%p %m %T@ %l\n" | sort; cat code data/f -'

bob() {
	(cd "$HIS" && as "$BOB" "${BOBS_VARIABLES[@]}" trialbox "$@")
}

test_expect_success 'set up a run in a folder that only its author can read' '
	mkdir -p own/data && as $ADA mkdir -p /media/home/$ADA/.config/trialbox/plugins && cd own &&
	commit shop code=first && commit shop code=second && chown -R $ADA . && chmod 700 . /media/home/$ADA &&
	echo fixture >data/f && ln -s f data/link && printf "#!/bin/sh\n$(echo "$LOOK" | sed s/%/%%/g)\n" >agent && chmod +x agent &&
	echo "return \"word\"" >/media/home/$ADA/.config/trialbox/plugins/word.lua && tb library add store ./shop &&
	write pricing <<-"EOF" && sed -i "1s/^/print \"the Lua runs\"; /" pricing.lua &&
		tasks = { { id = "a", repos = "store", fixtures = "data", prompt = require "word",
		            verify = { files = { { text = "true", at = "check" } }, run = "sh /verify/check" } } },
		agents = { { id = "a", files = "agent", run = "/agent/agent; echo $((6 * 7))-result" } },
	EOF
	tb run pricing.lua --out runs/pricing && rm -r shop data agent && cd .. &&
	has own/runs/pricing/trials/t1/stdout word42-result
'

test_expect_success 'a teammate gets the same start with one command, and is told of the Lua first' '
	(cd own && example docs/pins.md "trialbox pack" | follow) && is 600 "$(stat -c %a own/pricing.pack)" &&
	chmod 644 own/pricing.pack && cp own/pricing.pack $HIS && cp own/pricing.pack . && lacks pricing.pack 42-result && is "trialbox pack 1" "$(head -1 pricing.pack)" &&
	(cd $HIS && as $BOB sh -ec "$(example docs/pins.md "rerun pricing.pack")") >out 2>&1 &&
	head -1 out | grep "will run the Lua of the pack.s author" && has out "the Lua runs" &&
	for name in start plan; do is "$(pin own/runs/pricing $name)" "$(pin $HIS/runs/mine $name)" || return 1; done &&
	test_cmp own/runs/pricing/trials/t1/stdout $HIS/runs/mine/trials/t1/stdout &&
	is "true passed" "$(label $HIS/runs/mine) $(jq -r .status $HIS/runs/mine/journal.jsonl)" &&
	rm $HIS/pricing.pack && bob gc && bob rerun runs/mine --out runs/again
'

test_expect_success 'what came from a pack never stands for a commit in another run' '
	is "" "$(readlink $STORE/$BOB/recipes/* | grep -F "$(stored code $BOB | cut -d/ -f6)")"
'

at_terminal() {
	(cd "$HIS" && echo "$1" | as "$BOB" timeout 60 script -qec "trialbox rerun $WORK/pricing.pack --out asked" /dev/null)
}

test_expect_success 'at a terminal it asks' '
	refused "nothing was run" at_terminal n && lacks /media/refusal "the Lua runs" && at_terminal y >out && has out "the Lua runs"
'

test_expect_success 'an experiment can be packed without a run' '
	write plain <<-"EOF" && tb pack plain.lua && chmod 644 plain.pack && bob rerun $WORK/plain.pack --out plain &&
		tasks = { { id = "a", fixtures = { { text = "hello", at = "f" } } } }, agents = { sh("a", "cat f") },
	EOF
	is hello "$(cat $HIS/plain/trials/t1/stdout)" && refused "start it with \`trialbox rerun" tb run plain.pack &&
	refused "is not a pack" tb pack plain.lua --out plain.lua && refused "no replies" tb rerun plain.pack --replay --out no
'

test_expect_success 'credentials leave the URLs of repos' '
	commit private.git code=private && chown -R $ADA private.git &&
	for url in https://ada:hunter2hunter2@git.example.org/ ssh://ada:hunter3hunter3@git.example.org/; do
		as $ADA git config --file gitconfig --add url.file://$WORK/.insteadOf $url || return 1
	done && cp gitconfig /media/home/$ADA/.gitconfig && try cloned <<-"EOF" &&
		tasks = { { id = "a", repos = { "https://ada:hunter2hunter2@git.example.org/private.git",
		                                { url = "ssh://ada:hunter3hunter3@git.example.org/" .. "private.git", at = "b" } } } },
		agents = { sh("a", "cat code b/code") },
	EOF
	lacks cloned.run/run.json hunter && tb pack cloned.run && lacks cloned.pack hunter &&
	chmod 644 cloned.pack && bob rerun $WORK/cloned.pack --out cloned &&
	is "$(pin cloned.run start)" "$(pin $HIS/cloned start)" && is "private private" "$(xargs <$HIS/cloned/trials/t1/stdout)"
'

# packing LUA packs an experiment that has a key, a secret, and that in its task.
packing() {
	write keyed <<-EOF && rm -f keyed.pack && shift && as "$ADA" LAB_KEY=$KEY MY_TOKEN=t0ken-0123456789 trialbox pack keyed.lua "$@"
		providers = { lab = { api = "anthropic", url = "http://127.0.0.1:8900", key_env = "LAB_KEY" } },
		environment = { secrets = { DB = { file = "~/db" } } },
		tasks = { { id = "a", $1 } }, agents = { sh("a", "true") },
	EOF
}

test_expect_success 'a secret in a source or a fixture stops the pack, and is named' '
	echo passw0rd-of-db >/media/home/$ADA/db &&
	refused "keyed.lua: it holds the key of the provider lab" packing "prompt = \"$KEY\"" --no-guess &&
	lacks /media/refusal $KEY && is "" "$(compgen -G "keyed.pack*")" &&
	{ head -c $((128 * 1024 - 5)) /dev/zero && echo passw0rd-of-db; } >seam &&
	refused "seam: it holds the value of the secret DB" packing "fixtures = \"seam\"" &&
	mkdir named linked && touch named/$KEY && ln -s /srv/$KEY linked/pointer &&
	refused "the name of a file in" packing "fixtures = \"named\"" && lacks /media/refusal $KEY &&
	refused "pointer: it holds the key" packing "fixtures = \"linked\"" && lacks /media/refusal $KEY &&
	echo "[\"$KEY\"]" | gzip >rows.json.gz && refused "rows.json.gz: it holds the key" packing "tags = { #tb.fixtures.json \"rows.json.gz\" .. \"\" }"
'

test_expect_success 'so does what looks like one, unless it is let through' '
	refused "your variable MY_TOKEN" packing "prompt = \"t0ken-0123456789\"" &&
	refused "keyed.lua: it has what looks like an API key (sk-ant-…)" packing "prompt = \"sk-ant-$(printf %020d 1)\"" &&
	commit clone f=1 && git -C clone remote add origin https://ada:pw@git.example.org/x.git &&
	packing "fixtures = \"clone\"" && lacks keyed.pack ada:pw && cp clone/.git/config config &&
	refused "config: line 7 has a URL with a password" packing "fixtures = \"config\"" &&
	packing "fixtures = \"config\"" --no-guess && packing "prompt = \"postgres://app:app@localhost/app\"" &&
	lacks keyed.pack $KEY && lacks keyed.pack passw0rd
'

MADE_UP=ghp_$(printf %036d 7)

test_expect_success 'a key of a well-known form is found in any layer, and in a data file' '
	{ head -c $((128 * 1024 - 20)) /dev/zero && echo "$MADE_UP"; } >astride && gzip -k astride && echo "[\"$MADE_UP\"]" >rows.json &&
	refused "astride: it has what looks like an API key (ghp_…)" packing "fixtures = \"astride\"" && lacks /media/refusal $MADE_UP &&
	refused "astride.gz: when gunzipped: it has what" packing "verify = { run = \"true\", files = \"astride.gz\" }" &&
	refused "made: it has what" packing "environment = { setup = \"printf ghp_%036d 7 >/tmp/made\" }" &&
	refused "rows.json: it has what" packing "tags = { #tb.fixtures.json \"rows.json\" .. \"\" }" &&
	packing "fixtures = \"astride\"" --no-guess
'

test_expect_success 'a key or a secret that a later commit removed is found in the history' '
	for n in $(seq 20); do commit leaky "f=$(seq 9000) $([ $n != 9 ] || echo "$MADE_UP") $n" "g=$(seq $n 9000)" || return 1; done &&
	chown -R $ADA leaky && refused "history: it has what" packing "repos = \"leaky\"" &&
	packing "repos = { { url = \"leaky\", history = false } }" &&
	commit worse f=$KEY && commit worse f=gone && refused "history: it holds the key" packing "fixtures = \"worse\"" --no-guess
'

test_expect_success 'what only resembles a key is let through' '
	echo "AKIAIOSFODNN7EXAMPLE x$MADE_UP ${MADE_UP}0 sk-ant-api03-... task-$(printf %048d 1)" >manual && packing "fixtures = \"manual\""
'

test_expect_success 'a run'\''s folder is private also if it was made beforehand, and under any umask' '
	as $ADA mkdir -m 777 made remade && (umask 0 && tb run plain.lua --out made && tb rerun made --out remade && tb pack made --out made.pack) &&
	is "700 700 600" "$(stat -c %a made remade made.pack | xargs)" &&
	mkdir -m 777 roots && refused "to other users" tb run plain.lua --out roots && ! test -e roots/run.json
'

test_expect_success 'a pack gets only the variables and files that its runner passes' '
	chmod 644 keyed.pack &&
	echo his-own-passw0rd >$HIS/db && BOBS_VARIABLES=(LAB_KEY=his-own-key) && test_when_finished "BOBS_VARIABLES=()" &&
	refused "your variable LAB_KEY, as the key that is sent to http://127.0.0.1:8900" bob rerun $WORK/keyed.pack --out keyed &&
	has /media/refusal "your file $HIS/db, for its trials to see as DB" &&
	refused "your file" bob rerun $WORK/keyed.pack --out keyed --pass LAB_KEY &&
	bob rerun $WORK/keyed.pack --out keyed --pass LAB_KEY --pass $HIS/db
'

test_expect_success 'a pack of a later format, or one that is cut or changed, is refused' '
	bob gc --clear && sed "1s/1/2/" pricing.pack >bad.pack && refused "format 2, which needs a newer trialbox" bob rerun $WORK/bad.pack --out no &&
	for size in 0 40 300 -2000 -1; do
		head -c $size pricing.pack >bad.pack && refused bad.pack: bob rerun $WORK/bad.pack --out no || return 1
	done &&
	sed "s/the Lua runs/the Lua bugs/" pricing.pack >bad.pack && refused "does not give its digest" bob rerun $WORK/bad.pack --out no &&
	sed "s/^fixture$/fixturf/; s/data\/ffixture/data\/ffixturf/" pricing.pack >bad.pack &&
	refused "do not give its digest" bob rerun $WORK/bad.pack --out no && is "" "$(ls $STORE/$BOB/layers)"
'

forged() {
	python3 "$TESTS/pins/forge.py" plain.pack "$1" >forged.pack && bob rerun "$WORK/forged.pack" --out "forged-$1"
}

while read -r kind said; do
	test_expect_success "a hostile stream plants nothing: $kind" '
		install -d -o $BOB /media/outside && install -o $BOB /dev/null /media/outside/private &&
		refused "$said" forged $kind && is "" "$(find $STORE/$BOB/{layers,drafts} -mindepth 1)" &&
		is "private 1" "$(find /media/outside -mindepth 1 -printf "%f %n")"
	'
done <<-"EOF"
	planted do not give its digest
	up File exists
	absolute is in no folder of its layer
	through is in no folder of its layer
	over File exists
	steal a link to no file of a layer
	climb a link to no file of a layer
	setuid do not give its digest
	huge cut short
	deep folders deep
	rootless is in no folder of its layer
	empty lacks a layer
EOF

test_expect_success 'random changes to the layers are refused, or change nothing' '
	for seed in $(seq 12); do
		status=0 && rm -rf $STORE/$BOB/layers/* && { forged $seed >out 2>&1 || status=$?; }
		case $status in 0) is hello "$(cat $HIS/forged-$seed/trials/t1/stdout)" ;; *) is 1 $status ;; esac || return 1
	done
'

odd_files() {
	(cd "$STORE/$1/layers" && find ./*/"$TREE"/{odd,again} "$(dirname ./*/"$TREE"/odd)/tmp" -printf "%f %y %m %T@ %n\n" | sort | xargs)
}

test_expect_success 'modes, times, whiteouts and hard links survive two journeys, and a shared file travels once' '
	bob gc --clear && forged honest && time=1500000000.1234567890 &&
	is "again f 440 $time 2 big f 440 $time 2 link l 777 $time 1 odd d 500 $time 2 out c 0 $time 1 tmp d 1777 $time 2" "$(odd_files $BOB)" &&
	bob pack forged-honest --out back.pack && chmod 644 $HIS/back.pack && test "$(wc -c <$HIS/back.pack)" -lt 400000 &&
	tb rerun $HIS/back.pack --out back && is "$(odd_files $BOB)" "$(odd_files $ADA)"
'

finish
