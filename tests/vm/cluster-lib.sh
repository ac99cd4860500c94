# shellcheck shell=bash
# A Slurm cluster of two machines. `guest` is the login, the controller, the NFS server and a node;
# `node2` is the other node. Each has its own store, and mounts /nfs as a client. Ada can ssh from
# one to the other.
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# write_node_policy MACHINE [JQ_FILTER]
write_node_policy() {
	write_policy ".location = \"rack of $1\" | .rules[0].providers = [\"127.0.0.1\"] | ${2:-.}" "$1"
}

# join_cluster MACHINE makes a node of a machine that has just booted.
join_cluster() {
	install_package 1 "$1" && write_node_policy "$1" &&
		tar -C "$HERE/slurm" -c . | on "root@$1" "tar -C /etc/slurm -x --no-same-owner --no-overwrite-dir &&
			mkdir -p /nfs && mount -t nfs4 guest:/ /nfs && systemctl start munge slurmd"
}

serve_nfs() {
	on root 'install -d -o ada -g ada /srv/nfs/ada &&
		echo "/srv/nfs 10.0.3.0/24(rw,root_squash,no_subtree_check,fsid=0)" >/etc/exports &&
		printf "[nfsd]\ngrace-time=10\nlease-time=10\n" >/etc/nfs.conf.d/quick.conf &&
		systemctl start nfs-server'
}

# As when it loses power.
kill_node2() {
	kill -KILL "$(cat "$GUEST/node2.pid")" && rm "$GUEST/node2.pid"
}

nodes_are_idle() {
	is "2 idle" "$(on ada "sinfo -h -p main -o '%D %T'")"
}

start_cluster() {
	test_expect_success 'two nodes are up, with a folder on NFS' '
		{ "$HERE/boot" node2 & } &&
		serve_nfs &&
		join_cluster guest && on root "systemctl start slurmctld" &&
		wait $! && join_cluster node2 && eventually $PATIENCE nodes_are_idle
	'
}
