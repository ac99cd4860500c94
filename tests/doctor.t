#!/bin/bash
test_description='trialbox doctor names each fault, and how to mend it'
. "$(dirname "$0")/lib.sh"

# finds PROBE TEXT MEND COMMAND... expects that probe to fail.
finds() {
	refused "FAIL  $1" "${@:4}" && has /media/refusal "$2" && has /media/refusal "to mend: $3"
}

# cover PATH MOUNT_ARGUMENT... mounts over a path in this script's namespace, for one case.
cover() {
	mount "${@:2}" "$1" && test_when_finished "umount -l $1"
}

test_expect_success 'a sound site passes, with real trials' '
	tb doctor >out && lacks out FAIL &&
	for probe in kernel namespaces cgroups "loop devices" tun helper policy "a trial"; do
		has out "ok    $probe" || return 1
	done &&
	test -d "$STORE/$ADA/layers"
'

test_expect_success 'a user whom the policy refuses learns that' '
	as $EVE trialbox doctor >out && has out "not tried: no rule"
'

test_expect_success 'a missing system call' '
	finds kernel "mount_setattr is missing" "run a stock kernel" as $EVE ASAN_OPTIONS=detect_leaks=0 \
		strace -o /dev/null -e inject=mount_setattr:error=ENOSYS trialbox doctor
'

test_expect_success 'user namespaces that are switched off' '
	echo 0 >zero && cover /proc/sys/user/max_user_namespaces --bind zero &&
	finds namespaces "user namespaces are switched off" "sysctl user.max_user_namespaces" as $EVE trialbox doctor
'

test_expect_success 'no cgroup controllers' '
	cover /sys/fs/cgroup -t tmpfs none &&
	finds cgroups "memory controller is not mounted" "mount it" as $EVE trialbox doctor
'

findmnt -t cgroup2 >/dev/null && test_set_prereq CGROUP2

test_expect_success CGROUP2 'cgroup v2 without the unit'\''s tree' '
	write_policy ".cgroup = \"/no-such.service\"" && test_when_finished write_policy &&
	cover /sys/fs/cgroup --bind "$(findmnt -nt cgroup2 -o TARGET | head -n 1)" &&
	finds cgroups "no-such.service does not exist" "systemctl enable --now trialbox" as $EVE trialbox doctor
'

test_expect_success 'no tun device: a trial with no network still works' '
	touch empty && cover /dev/net/tun --bind empty && finds tun /dev/net/tun "modprobe tun" tb doctor && tb exec -- true
'

test_expect_success 'no loop devices: memory scratch still works' '
	touch empty && cover /dev/loop-control --bind empty &&
	finds "loop devices" "with disk scratch, status 125" "modprobe loop" tb doctor &&
	lacks /media/refusal "with memory scratch"
'

test_expect_success 'a nosuid mount' '
	cover "$PREFIX/libexec" --bind -o nosuid "$PREFIX/libexec" &&
	finds helper nosuid remount tb doctor && has /media/refusal "FAIL  a trial"
'

test_expect_success 'a helper that is not setuid, or a caller with no_new_privs' '
	finds helper no_new_privs "run from a plain login" as $ADA setpriv --no-new-privs trialbox doctor &&
	chmod u-s "$HELPER" && test_when_finished "chmod u+s $HELPER" &&
	finds helper "not setuid" "chmod 4755 $HELPER" tb doctor
'

test_expect_success 'a policy that others can change, can'\''t read, or that is not valid' '
	test_when_finished "chmod 755 /media/etc && write_policy" && chmod g+w /media/etc &&
	finds policy "/media/etc can be changed" "chown root /media/etc && chmod go-w /media/etc" tb doctor &&
	chmod g-w /media/etc && chmod 600 "$POLICY" && finds policy "users can" "chmod 644" trialbox doctor &&
	write_policy ".rules[0].rooot = true" && finds policy "did you mean \"root\"" "edit it" tb doctor
'

test_expect_success 'a store behind a link, or on a file system that can'\''t hold it' '
	mkdir /media/ram && ln -s ram /media/link && test_when_finished write_policy &&
	write_policy ".store = \"/media/link/store\"" &&
	finds store "/media/link is a link" "use the real path" tb doctor &&
	cover /media/ram -t ramfs none && write_policy ".store = \"/media/ram/store\"" &&
	finds store "is on ramfs" "set \"store\"" as $EVE trialbox doctor
'

test_expect_success 'a drained site is noted, and no trial waits' '
	trialbox drain on && test_when_finished "trialbox drain off" &&
	tb doctor >out && has out "to mend: trialbox drain off"
'

test_expect_success 'built-in plugins that are missing' '
	cover "$PREFIX/share/trialbox/plugins" -t tmpfs none &&
	finds plugins "trialbox.site" "install trialbox again" tb doctor
'

test_expect_success 'no plugin of the user'\''s or the site'\''s takes the place of a check' '
	test_when_finished "rm -r /media/etc/trialbox/plugins" &&
	for folder in config/trialbox/plugins /media/etc/trialbox/plugins; do
		mkdir -p $folder/trialbox && echo "error \"replaced\"" >$folder/trialbox/site.lua || return 1
	done &&
	as $EVE XDG_CONFIG_HOME="$PWD/config" trialbox doctor >out && has out "ok    kernel"
'

finish
