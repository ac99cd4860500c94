#!/bin/bash
test_description='where a trial goes on cgroup v2'
. "$(dirname "$0")/lib.sh"
start_installed

export JOBS=/sys/fs/cgroup/system.slice/batch.service/jobs

# in_cgroup FOLDER COMMAND... prints a script by which root, like a scheduler, runs Ada's command.
in_cgroup() {
	echo "echo \$\$ >$1/cgroup.procs && exec runuser -u ada -- ${*:2}"
}

test_expect_success 'stopping the unit ends trials, and a start then says what is missing' '
	hold trial ada trialbox exec -- && is_up trial && on root "systemctl stop trialbox" &&
	! release trial && refused "systemctl start trialbox" box ada -- true &&
	refused "systemctl enable --now trialbox" on ada "trialbox doctor" &&
	on root "systemctl start trialbox" && box ada -- true
'

test_expect_success 'the process of the unit has no capability' '
	on root "grep CapPrm /proc/\$(systemctl show -P MainPID trialbox)/status" >out &&
	has out 0000000000000000
'

test_expect_success 'a user who freezes a cgroup of their own does not hold off the deadline' '
	hold trial ada systemd-run -q --user --scope -u mine trialbox exec --time 15s -- && is_up trial &&
	on ada "systemctl --user freeze mine.scope" && eventually $PATIENCE site_is_clean &&
	on ada "systemctl --user thaw mine.scope" && { release trial || true; }
'

test_expect_success 'a cgroup that lacks a controller is refused' '
	on root "mkdir $TREE/bare" && test_when_finished "write_policy && on root \"rmdir $TREE/bare\"" &&
	write_policy ".cgroup = \"${TREE#/sys/fs/cgroup}/bare\"" &&
	refused "has no memory.max" box ada -- true && on root "/usr/libexec/trialbox/trialbox-helper sweep"
'

test_expect_success 'a job like a scheduler'\''s: a memory limit, and no pids controller' '
	on root "systemd-run -q -u batch -p Delegate=yes -p Type=exec sleep infinity && cd ${JOBS%/*} &&
		mkdir -p own jobs/1/task jobs/flat && cat cgroup.procs >own/cgroup.procs &&
		echo +memory +cpu | tee {.,jobs,jobs/1}/cgroup.subtree_control &&
		echo 128M >jobs/1/memory.max"
'

test_expect_success 'a job that the policy does not name is no job' '
	hold trial root sh -c "$(in_cgroup $JOBS/1/task "\"\$@\"")" sh trialbox exec -- && is_up trial &&
	is "$TREE" "$(trial_cgroups | xargs dirname)" && release trial
'

test_expect_success 'a trial stays in its job, and within both their limits' '
	write_policy ".jobs = [\"${JOBS#/sys/fs/cgroup}\", \"/user.slice\"]" &&
	eventually $PATIENCE site_is_clean &&
	hold trial root sh -c "$(in_cgroup $JOBS/1/task "\"\$@\"")" sh trialbox exec -- && is_up trial &&
	is "$JOBS/1" "$(trial_cgroups | xargs dirname)" && release trial &&
	test_expect_code 137 on root "$(in_cgroup $JOBS/1/task trialbox exec --memory 1G -- \
		dd if=/dev/zero of=/dev/null bs=256M count=1)"
'

test_expect_success 'with no pids controller, processes are still capped' '
	refused "Cannot fork" on root "$(in_cgroup $JOBS/1/task trialbox exec --pids 8 -- \
		sh -c "'\''for i in \$(seq 20); do sleep 300 & done'\''")"
'

test_expect_success 'a job with no room inside it is refused, not escaped' '
	refused "no cgroup below it" on root "$(in_cgroup $JOBS/flat trialbox exec -- true)"
'

test_expect_success 'a trial nests only where every ancestor is root'\''s' '
	refused "must belong to root" on ada "systemd-run -q --user --scope trialbox exec -- true" &&
	on root "chown ada $JOBS" &&
	refused "must belong to root" on root "$(in_cgroup $JOBS/1/task trialbox exec -- true)" &&
	on root "systemctl stop batch" && write_policy && box ada -- true
'

finish
