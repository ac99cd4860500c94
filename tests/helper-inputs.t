#!/bin/bash
test_description='The helper trusts nothing that its caller controls'
. "$(dirname "$0")/boundaries/lib.sh"

# spoiled TEXT CHANGE UNDO [WORD...] expects a refusal while the change is in force.
spoiled() {
	local status=0
	eval "$2" || return
	refused "$1" call "$ADA" "${@:4}" || status=1
	eval "$3" && return $status
}

test_expect_success 'a layer made by hand is enough to start a trial' '
	share_data && make_layer $ADA a && make_layer $BOB a && A=$(layer_path $ADA a) &&
	call $ADA >plain && shows ".init.Seccomp == \"2\"" plain
'

test_expect_success 'prologue: descriptors, signals, umask, folder and limits are not inherited' '
	call $ADA --spoil >spoiled && test_cmp plain spoiled &&
	shows ".keeper.own_session and .keeper.folder == \"/\" and .environment == \"\"" spoiled &&
	shows ".init.limits | test(\"Max core file size +0 +0 \")" spoiled
'

test_expect_success 'prologue: nor are variables, timers and the session keyring' '
	call $ADA --spoil --strace "" >/dev/null && lacks trace Tokyo &&
	sed /openat2/q trace >start && has start KEYCTL_JOIN_SESSION_KEYRING &&
	is 3 "$(grep -c "setitimer(.*it_value={tv_sec=0, tv_usec=0}" start)"
'

test_expect_success 'prologue: before it opens a file, it has closed the others and is wholly root' '
	has start "close_range(3, 4294967295, 0)" && has start "setresuid(0, 0, 0)"
'

test_expect_success 'prologue: a keeper that leads a process group does not stop for the terminal' '
	call $ADA --leader --meanwhile "kill -TSTP \$KEEPER && kill -TTIN \$KEEPER && kill -TTOU \$KEEPER &&
		kill \$KEEPER && eventually 10 test ! -e /proc/\$INIT"
'

test_expect_success 'prologue: missing arguments and closed descriptors are refused' '
	refused "run by trialbox" as $ADA $HELPER &&
	refused "run by trialbox" as $ADA $HELPER start &&
	test_expect_code 125 as $ADA sh -c "exec $HELPER start memory=1 cpus=1 pids=1 disk=1 time=1 \
		workdir=/w <&- >&- 2>&-" &&
	# The C library fills them only for a caller who is not root.
	refused "must be open" sh -c "exec $HELPER sweep <&-"
'

test_expect_success 'policy: only root may own or write it, and each folder above it' '
	for path in $POLICY /media/etc/trialbox /media/etc; do
		spoiled "must belong to root" "chown $ADA $path" "chown 0 $path" &&
		spoiled "must belong to root" "chmod g+w $path" "chmod g-w $path" &&
		spoiled "must belong to root" "chmod o+w $path" "chmod o-w $path" || return 1
	done
'

test_expect_success 'policy: no link leads to it, and no variable names it' '
	spoiled "policy.json" "mv $POLICY $POLICY.real && ln -s policy.json.real $POLICY" \
		"mv $POLICY.real $POLICY" &&
	nm -D $HELPER >symbols && has symbols clearenv && lacks symbols getenv
'

test_expect_success 'policy: the helper itself refuses a key that is unknown or given twice' '
	spoiled "not valid" "share_data .rules[0].totl={}" share_data &&
	spoiled "not valid" "sed -i \"s/.root.: true,/& &/\" $POLICY" share_data
'

test_expect_success 'request: it holds only known names and numbers' '
	for word in uid=0 command=sh policy=/tmp/p base=../../$BOB/layers/$(layer_name a | cut -c 20-) \
		base=/etc workdir=/a/../b workdir=a shared=data/../.. shared=/etc memory=-1 pids=0 time=1e3; do
		refused "bad request" call $ADA $word || return 1
	done &&
	for word in uid=65535 gid=65536 uid=-1 gid=x uid= network=0 network=1 network=255 network=65538; do
		refused "bad request" call $ADA root=1 $word || return 1
	done &&
	for words in "cpus=1 cpus=2" "uid=1 uid=1" "gid=0 gid=0" "network=2 network=3"; do
		refused "bad request" call $ADA $words || return 1
	done &&
	refused "bad request" call $ADA $(for i in $(seq 65); do echo base=$(layer_name a); done) &&
	refused "a limit is missing" as $ADA $HELPER start memory=1 cpus=1 pids=1 disk=1 &&
	refused "bad request" call $ADA workdir=/$(printf "%01100d" 0)
'

test_expect_success 'request: the helper itself holds the policy against it' '
	refused "no rule" call $EVE --spoil &&
	refused "trial.memory" call $ADA memory=$((5 << 30)) &&
	refused "trial.time" call $ADA time=3600001 &&
	spoiled "does not grant root" "share_data .rules[0].root=false" share_data root=1 &&
	spoiled "does not grant that shared" "share_data .rules[0].shared=[]" share_data shared=data &&
	spoiled "does not grant that shared" "share_data .shared.other=.shared.data" share_data shared=other
'

test_expect_success 'request: its words make no line of their own in an error' '
	refused "a?b" call $ADA "workdir=/a${LF}b"
'

test_expect_success 'names: no link and no mount leads to a layer' '
	b=$(dirname $(layer_path $ADA b)) &&
	for word in {base,work}=$(layer_name b); do
		spoiled "symbolic links" "ln -s $(layer_name a) $b" "rm $b" $word &&
		spoiled "symbolic links" "ln -s $(dirname $(layer_path $BOB a)) $b" "rm $b" $word &&
		spoiled "cross-device" "mkdir $b && mount --bind $A/.. $b" "umount $b && rmdir $b" $word || return 1
	done &&
	spoiled "symbolic links" "mkdir $b && ln -s $(layer_path $BOB a) $b/$TREE" "rm -r $b" base=$(layer_name b)
'

test_expect_success 'names: a link in the place of the files of a work layer is not followed' '
	mkdir $b && ln -s /etc $b/$TREE && test_when_finished "rm -r $b" &&
	is "" "$(call $ADA work=$(layer_name b) --run "ls -A /workspace/")"
'

test_expect_success 'names: no mount leads to the store' '
	spoiled "cross-device" "mount --bind $STORE/$ADA $STORE/$ADA" "umount $STORE/$ADA"
'

test_expect_success 'names: no mount point is reached through a link in a layer' '
	mkdir $A/sys && for point in workspace usr proc dev sys shared/data; do
		spoiled "symbolic links" "mv $A/$point $A/$point.real && ln -s ${point#*/}.real $A/$point" \
			"rm $A/$point && mv $A/$point.real $A/$point" shared=data || return 1
	done &&
	spoiled "symbolic links" "ln -s shared $A/link" "rm $A/link" workdir=/link/data
'

test_expect_success 'names: a shared folder is opened with the rights of the caller, and by no link' '
	set=/media/data/set &&
	spoiled "Permission denied" "chmod 700 /media/data" "chmod 755 /media/data" shared=data/set &&
	spoiled "Permission denied" "chmod 711 $set" "chmod 755 $set" shared=data/set &&
	spoiled "symbolic links" "mv $set $set.real && ln -s set.real $set" "rm $set && mv $set.real $set" \
		shared=data/set &&
	spoiled "symbolic links" "mv /media/data /media/real && ln -s real /media/data" \
		"rm /media/data && mv /media/real /media/data" shared=data &&
	spoiled "cross-device" "mount -t tmpfs none $set" "umount $set" shared=data/set
'

test_expect_success 'names: what is mounted beneath a layer or a shared folder stays out' '
	for folder in $A/tmp /media/data/set; do
		mount -t tmpfs none $folder && test_when_finished "umount $folder" && touch $folder/f || return 1
	done &&
	call $ADA shared=data --run "find /tmp /shared/data/set -mindepth 1" >out && is "" "$(cat out)"
'

test_expect_success 'names: layers and shared folders take no write' '
	mkdir -m 777 /media/data/open && test_when_finished "rm -r /media/data/open" &&
	call $ADA root=1 shared=data --run "touch /tmp/new && ! touch /shared/data/open/new" >out &&
	has out "Read-only" && ! test -e $A/tmp/new
'

test_expect_success 'layers: they are used through overlay, which can rename their folders' '
	make_layer $ADA c &&
	call $ADA work=$(layer_name c) --run "perl -e \"rename qw(/workspace/tmp), qw(/workspace/t) or die\"" &&
	shows "[.mounts[] | select(.at == \"/\" or .at == \"/workspace\") | .type == \"overlay\" and
		(.options | test(\"(metacopy|index|nfs_export)=on\") | not)] == [true]" plain
'

test_expect_success 'layers: what the workspace covers is out of reach' '
	echo covered >$A/workspace/old && test_when_finished "rm $A/workspace/old" &&
	is "" "$(call $ADA root=1 --run "rmdir /workspace && find / -xdev -name old -o -name $TREE")"
'

test_expect_success 'layers: a socket or device in one leads nowhere' '
	cat >$A/tmp/socket.py <<-\EOF &&
	import os, sys, _socket
	os.chdir(os.path.dirname(__file__))
	end = _socket.socket(_socket.AF_UNIX)
	if sys.argv[1:]:
	    end.bind("socket"), end.listen(), os.chmod("socket", 0o777)
	    sys.exit(os.system(sys.argv[1]) != 0)
	end.connect("socket")
	EOF
	mknod -m 666 $A/tmp/zero c 1 5 && chown $ADA:$ADA $A/tmp/zero && test_when_finished "rm $A/tmp/*" &&
	python3 $A/tmp/socket.py "python3 socket.py && chown $ADA:$ADA socket && $TESTS/boundaries/call $ADA \
		root=1 --run \"! python3 /tmp/socket.py && ! head -c 1 /tmp/zero\"" >out &&
	has out "Connection refused" && has out "Permission denied"
'

test_expect_success 'layers: only the files of the owner of the store become those of the trial' '
	for owner in 0 $ADA $BOB; do
		for folder in $A/tmp /media/data/set; do
			echo "of-$owner" >$folder/$owner && chown $owner:$owner $folder/$owner &&
			chmod 660 $folder/$owner || return 1
		done
	done && test_when_finished "rm $A/tmp/* /media/data/set/*" &&
	call $ADA root=1 shared=data --run "cat /tmp/* /shared/data/set/* 2>/dev/null; stat -c %u /usr/bin" >out &&
	is "of-$ADA 65534" "$(xargs <out)"
'

test_expect_success 'order: look-ups, the log and init come first, and no path follows the pivot' '
	share_data ".rules = [{users: [\"no-such-user\"]}] + .rules" && test_when_finished share_data &&
	call $ADA shared=data --strace "" >/dev/null &&
	init=$(awk "/pivot_root/ { print \$1 }" trace) &&
	sed "/layers\//q" trace >before && grep "^$init " trace >own &&
	has before nsswitch.conf && has before /dev/log && has before "\"trialbox-init\"" &&
	sed -n "/layers\//,/execveat/p" own >after && has after pivot_root &&
	! grep -E "/etc/|/dev/log|\.so|connect\(|\"trialbox-init\", \{" after &&
	sed -n "/umount2/,/execve/p" own | grep -E "open|stat|access|exec" >last &&
	is 1 "$(wc -l <last)" && has last "\"\", [\"trialbox-init\"]"
'

test_expect_success 'trees: it lists, removes and gives away nothing of a user' '
	list() { find $STORE/$ADA -printf "%p %U %G %m %C@\n"; } && list >before &&
	call $ADA --strace=-y >/dev/null && list >after && test_cmp before after &&
	sed "/execveat(.*trialbox-init.*= 0/q" trace >start && has start fchownat &&
	! grep -E "(getdents64|unlink|unlinkat|rename|copy_file_range|sendfile)\(" start &&
	is "2 2" "$(grep -c "renameat2\?(" start) $(grep -c "renameat2\?([0-9]*</media/state/root>, \"$TREE\"" start)" &&
	! grep -E "ch(own|mod).*$STORE/$ADA" start
'

test_expect_success 'trees: a store is closed to others, and serves only its owner' '
	refused denied as $BOB ls $STORE/$ADA &&
	spoiled "another user" "chown $BOB $STORE/$ADA" "chown $ADA $STORE/$ADA"
'

test_expect_success 'trees: only root may own the folder of the stores' '
	spoiled "must belong to root" "chown $ADA $STORE" "chown 0 $STORE"
'

test_expect_success 'scratch: it mounts no image that a user could write' '
	for path in $PREFIX/libexec/trialbox/{scratch/24,scratch}; do
		spoiled "must belong to root" "chown $ADA $path" "chown 0 $path" || return 1
	done &&
	call $ADA --meanwhile "grep -h ${STORE##*/}/ /sys/block/loop*/loop/backing_file; ls -A $STORE" >out &&
	cat out && has out "(deleted)" && is "$ADA $BOB" "$(grep -v deleted out | xargs)"
'

test_expect_success 'scratch: a device has no superblock until it is filled' '
	for template in $PREFIX/libexec/trialbox/scratch/*; do
		is 0 $(($(tail -c 4104 "$template" | od -An -N8 -td8))) || return 1
	done
'

test_expect_success 'scratch: the one line of a failure says why' '
	template=$PREFIX/libexec/trialbox/scratch/24 && cp $template whole && test_when_finished "cp whole $template" &&
	truncate -s -1 $template &&
	for round in $(seq 10); do
		refused "can'\''t copy $template" call $ADA disk=$((16 << 20)) && lacks /media/refusal keeper || return 1
	done
'

test_expect_success 'scratch: it has the size that was asked for' '
	for word in system=1 scratch=memory; do
		call $ADA disk=$((20 << 20)) $word >sized &&
		shows ".space | . > $((19 << 20)) and . <= $((20 << 20))" sized || return 1
	done
'

test_expect_success 'scratch: its image takes no page cache outside the limit on memory' '
	call $ADA --meanwhile "loop=\$(grep -sl ${STORE##*/}/ /sys/block/loop*/loop/backing_file | tail -n 1) &&
		is 1 \$(cat \${loop%/*}/dio)"
'

# beside COMMAND MEANWHILE runs the first in a trial with a volume. $LOOP is that trial's loop device.
beside() {
	call "$ADA" root=1 uid=0 gid=0 volume=rw/v/tmp --run "$1" --meanwhile "
		LOOP=\$(realpath /sys/dev/block/\$(awk '\$5 == \"/tmp\" { print \$3 }' /proc/\$INIT/mountinfo)) &&
		LOOP=\${LOOP##*/loop} && $2"
}

test_expect_success 'volumes: a caller'\''s trials share one, each with ids of its own' '
	beside "echo hello >/tmp/file && chown 7:8 /tmp/file" "call $ADA loop=\$LOOP volume=rw/v/tmp volume=ro/v/shared \
		--run \"stat -c %u:%g /tmp/file; cat /shared/file; touch /tmp/new /shared/newer 2>&1; ls /tmp
			grep \\\" /tmp \\\" /proc/self/mounts | grep -c nosuid,nodev\"" >out &&
	cat out && has out "/shared/newer'\'': Read-only file system" && is "7:8 hello file new 1" "$(grep -v Read-only out | xargs)"
'

test_expect_success 'volumes: those of another user are refused, and so is a scratch that offers none' '
	beside true "refused \"is not a scratch of yours\" call $BOB loop=\$LOOP volume=ro/v/tmp" &&
	refused "is not a scratch of yours" call $ADA loop=99999 volume=ro/v/tmp &&
	call $ADA --meanwhile "loop=\$(grep -sl ${STORE##*/}/ /sys/block/loop*/loop/backing_file | tail -n 1 | tr -dc 0-9) &&
		refused \"volumes/v: No such file\" call $ADA loop=\$loop volume=rw/v/tmp"
'

test_expect_success 'volumes: the device of another user is let go of before the refusal is written' '
	beside true "! call $BOB loop=\$LOOP volume=ro/v/tmp --strace \"-e trace=ioctl,close_range,write\"" &&
	child=$(awk "/LOOP_GET_STATUS64/ { pid = \$1 } END { print pid }" trace) &&
	is "LOOP_GET_STATUS64 close_range refusal" "$(grep "^$child " trace | grep -v resumed | grep -A2 LOOP_GET_STATUS64 |
		sed -E "s/.*(LOOP_GET_STATUS64|close_range).*/\1/; s/.*write\(2, .trialbox-helper.*/refusal/" | xargs)"
'

test_expect_success 'volumes: a name or a path leads nowhere else' '
	for word in volume=rw/../tmp volume=rw/v/../x volume=rw/v volume=xx/v/tmp volume=rw//tmp loop=0/../null loop= loop=0 \
		"volume=rw/v/tmp scratch=memory"; do
		refused "bad request" call $ADA $word || return 1
	done &&
	refused "bad request" call $ADA $(seq -f volume=rw/v%g/tmp 17) &&
	for path in bin proc/1 dev; do refused "$path: " call $ADA volume=rw/v/$path || return 1; done
'

finish
