# shellcheck shell=bash
# A second machine for Ada: `ssh far` is a real sshd on the script's own loopback, where she is Bob.
# What that sshd starts has a policy, a store and a system base of its own.
. "$(dirname "${BASH_SOURCE[0]}")/provider/lib.sh"

# shellcheck disable=SC2034 # for the scripts
FAR_STORE=$STORE/$BOB
SSH_PORT=2222
FAR=/media/far

# write_far_policy JQ_FILTER
write_far_policy() {
	jq ".location = \"eu-central, rack 4\" | $1" "$POLICY" >$FAR/etc/new &&
		mv $FAR/etc/new $FAR/etc/policy.json
}

# Its process id is then in $sshd.
start_sshd() {
	serve $SSH_PORT unshare --mount sh -ec "mount --bind $FAR/etc ${POLICY%/*}
		mount --bind $FAR/services /etc/services; mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd
		exec /usr/sbin/sshd -D -e -f $FAR/sshd_config"
	sshd=$!
}

mkdir -p $FAR/etc "/media/home/$ADA/.ssh"
{ cat /etc/passwd && echo "ada:*:$ADA:$ADA::/media/home/$ADA:/bin/sh
bob:*:$BOB:$BOB::/media/home/$BOB:/bin/sh"; } >$FAR/passwd
mount --bind $FAR/passwd /etc/passwd
echo "far 1/tcp" >$FAR/services
ssh-keygen -q -t ed25519 -N '' -f $FAR/host
ssh-keygen -q -t ed25519 -N '' -f "/media/home/$ADA/.ssh/id_ed25519"
cp "/media/home/$ADA/.ssh/id_ed25519.pub" $FAR/authorized
echo "[127.0.0.1]:$SSH_PORT $(cat $FAR/host.pub)" >"/media/home/$ADA/.ssh/known_hosts"
cat >"/media/home/$ADA/.ssh/config" <<EOF2
Host far
	HostName 127.0.0.1
	Port $SSH_PORT
	User bob
	BatchMode yes
	KexAlgorithms curve25519-sha256
EOF2
chown -R "$ADA" "/media/home/$ADA/.ssh"
cat >$FAR/sshd_config <<EOF2
ListenAddress 127.0.0.1:$SSH_PORT
HostKey $FAR/host
AuthorizedKeysFile $FAR/authorized
PidFile none
SetEnv PATH=$PATH ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99
EOF2
write_far_policy .
start_sshd

# Bob can't read Ada's files, so all that he has of them came over ssh.
chmod 700 "$WORK" "/media/home/$ADA"

# One task, and an agent that holds each trial after the second repeat until open_gate.
# shellcheck disable=SC2034 # for the scripts
GATED='tasks = { { id = "a" } }, agents = { { id = "a", run = function(sandbox, trial)
	while trial.trial > 2 and not os.execute "test -e /media/gate" do sandbox:run { "sleep", "0.1" } end
	trial:step("message", sandbox:run("cat /proc/sys/kernel/random/uuid").stdout)
end } },'

close_gate() {
	rm -f /media/gate
}

open_gate() {
	touch /media/gate
}

# experiment NAME LUA writes NAME.lua, and closes the gate.
experiment() {
	close_gate && echo "local tb = require 'trialbox'; return tb.experiment { $2 }" >"$1.lua"
}

# order RUN SHARES lays out a round for all of a run's trials, as a submitter would.
order() {
	: >"$1/journal.jsonl" && rm -rf "$1/trials" "$1/spent" && as "$ADA" mkdir -p "$1/work/abc" &&
		jq "{trialbox, total, round: \"abc\", shares: $2, left: .total, missing: [0, .total], journal: 0,
			jobs: 1, target: {on: \"ssh://far\"}}" "$1/run.json" >"$1/work/order.json"
}

# has_rows RUN COUNT
has_rows() {
	is "$2" "$(rows "$1" length)"
}

# Each trial is in the journal once, and no work is left.
is_whole() {
	is "$(jq .total "$1/run.json")" "$(wc -l <"$1/journal.jsonl")" &&
		has_rows "$1" "$(jq .total "$1/run.json")" && test ! -e "$1/work"
}

# far_copy RUN is its folder on the far machine.
far_copy() {
	echo "$FAR_STORE/remote/$(jq -r .lock.id "$1/run.json")"
}

# far_worker RUN is the process that its far copy names.
far_worker() {
	od -An -td4 "$(far_copy "$1")/lock" | xargs
}

has_ended() {
	! ps -o stat= -p "$1" | grep -qv Z
}
