#!/bin/bash
test_description='installing from source on a stock system'
. "$(dirname "$0")/lib.sh"
. "$TESTS/docs-lib.sh"

# follow_in FOLDER [USER] runs the commands on standard input there, and stops at one that fails.
follow_in() {
	run_as "${2:-ada}" env -C "$1" bash -e -o pipefail -c "$(grep .)" </dev/null
}

test_expect_success 'the guest is Debian 12 with its own kernel, systemd and cgroup v2' '
	is "12 6.1 systemd cgroup2fs" "$(on ada "cut -d. -f1 /etc/debian_version; uname -r | cut -d. -f1,2;
		cat /proc/1/comm; stat -fc %T /sys/fs/cgroup" | xargs)" &&
	on ada "cat /proc/self/cgroup" >out && has out /user.slice/user-1000.slice/session-
'

test_expect_success 'a staged install leaves the system alone' '
	tar -C "$TRIALBOX_VM" --format posix -c source | on ada "tar -x" &&
	on ada "make -s -C source install DESTDIR=\$HOME/stage" &&
	on ada "test -f stage/usr/local/lib/systemd/system/trialbox.service && test ! -e $TREE"
'

# The starter stands in for the demo's own experiment, which takes minutes under emulation.
test_expect_success 'make demo installs a working sandbox, for the installing user only' '
	on ada "cd source && cp plugins/examples/{starter,shop}/experiment.lua" &&
	example README.md "make demo" | grep -v "^make test" | follow_in source &&
	on ada "trialbox results source/build/demo/run --format jsonl" >out && has out passed &&
	is agent "$(box ada -- id -un)" &&
	is "enabled active" "$(on ada "systemctl is-enabled trialbox; systemctl is-active trialbox" | xargs)" &&
	refused "no rule" box bob -- true
'

test_expect_success 'a new user follows the README' '
	on ada "mkdir first" && example README.md "trialbox init" | follow_in first &&
	on ada "cat first/report.html" >out && has out starter
'

test_expect_success 'make uninstall undoes it, and keeps the policy and the stores' '
	test_when_finished purge && eventually $PATIENCE site_is_clean &&
	on ada "sudo make -s -C source uninstall" >out && has out /var/lib/trialbox &&
	is "" "$(on root "find /usr/local /etc/systemd /sys/fs/cgroup -name \"*trialbox*\"")" &&
	is not-found "$(on root "systemctl show -P LoadState trialbox")" &&
	on root "test -s $POLICY && test -d /var/lib/trialbox/1000"
'

test_expect_success 'the guide'\''s install from source works, also with a cgroup made by hand' '
	example docs/install.md "sudo make install" | follow_in source && box ada -- true &&
	on root "systemctl stop trialbox" && example docs/install.md cgroup.subtree_control | follow_in / root &&
	write_policy ".cgroup = \"/trialbox\"" && box ada -- true && eventually $PATIENCE site_is_clean &&
	on ada "sudo make -s -C source uninstall && sudo rm -r /etc/trialbox"
'

test_expect_success 'the guide'\''s package builds, installs and works' '
	example docs/install.md "make deb" | follow_in source >out && has out "uid=1000(agent)"
'

finish
