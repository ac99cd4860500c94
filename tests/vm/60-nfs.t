#!/bin/bash
test_description='shared folders and homes on NFS with root_squash'
. "$(dirname "$0")/lib.sh"
start_installed

test_expect_success 'the guest serves itself a folder that only a group may enter' '
	on root "mkdir -p /srv/nfs/{lab/data/set,ada} /mnt/nfs && cd /srv/nfs && echo 1 >lab/data/set/f &&
		chmod 777 lab/data/set && chown :lab lab && chmod 750 lab && chown ada: ada && chmod 700 ada &&
		echo \"/srv/nfs 127.0.0.1(rw,root_squash,no_subtree_check,fsid=0)\" >/etc/exports &&
		printf \"[nfsd]\ngrace-time=10\nlease-time=10\n\" >/etc/nfs.conf.d/quick.conf &&
		systemctl start nfs-server && mount -t nfs4 127.0.0.1:/ /mnt/nfs" &&
	refused "Permission denied" on root "ls /mnt/nfs/lab" &&
	write_policy ".shared = {data: \"/mnt/nfs/lab/data\", auto: \"/mnt/auto/lab/data\"} |
		.rules[0].shared = [\"data\", \"auto\"] | .rules[0].users += [\"eve\"]"
'

test_expect_success 'a member reads it in a trial, whole or in part, and can'\''t write' '
	is "nfs 1" "$(box ada --shared data -- sh -c "stat -fc %T /shared/data; cat /shared/data/set/f" | xargs)" &&
	is 1 "$(box bob --root --shared data/set -- cat /shared/data/set/f)" &&
	refused Read-only box ada --shared data -- touch /shared/data/set/g
'

test_expect_success 'the policy opens it to no one whom the server keeps out' '
	box eve -- true && refused "Permission denied" box eve --shared data -- true
'

test_expect_success 'a folder that is mounted on demand is mounted for a trial' '
	on root "systemd-mount -q --automount=yes -t nfs4 127.0.0.1:/ /mnt/auto" &&
	is autofs "$(on root "findmnt -no fstype /mnt/auto")" &&
	is 1 "$(box ada --shared auto -- cat /shared/auto/set/f)"
'

test_expect_success 'a user can work from a home that root can'\''t enter' '
	is 1 "$(on ada "cd /mnt/nfs/ada && git init -q repo && cd repo && echo 1 >a && git add a &&
		git -c user.name=test -c user.email=test@example.org commit -qm 1 &&
		HOME=/mnt/nfs/ada trialbox exec --repo . -- cat a")"
'

finish
