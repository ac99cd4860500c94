# shellcheck shell=bash
# The Podman in $PARITY/podman, set up to act as Docker does.
# shellcheck disable=SC2034 # for the scripts
PODMAN_OPTIONS=(--pull=never --network=none --security-opt seccomp=/media/podman/seccomp.json
	--ulimit "nofile=$(ulimit -Hn):$(ulimit -Hn)" --ulimit nproc=16384:16384)

# Podman gets namespaces of its own, which last as long as this script. They have no route out, and
# leave it no cgroup to write to. Its crun refuses cgroup v1 with v2 mounted beside it.
start_podman() {
	mkdir -m 700 /media/podman &&
		jq -f "$TESTS/parity/seccomp.jq" "$PARITY/podman/share/containers/seccomp.json" >/media/podman/seccomp.json &&
		cat >/media/podman/containers.conf <<-END || return
			[containers]
			cgroups = "disabled"
			default_capabilities = ["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
				"NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"]
			default_sysctls = ["net.ipv4.ping_group_range=0 2147483647", "net.ipv4.ip_unprivileged_port_start=0"]
			[engine]
			cgroup_manager = "cgroupfs"
			conmon_path = ["$PARITY/podman/bin/conmon"]
			events_logger = "none"
			helper_binaries_dir = ["$PARITY/podman/lib/podman"]
			image_copy_tmp_dir = "/media/podman"
			runtime = "$PARITY/podman/bin/crun"
			[network]
			network_config_dir = "/media/podman/networks"
		END
	coproc NAMESPACES {
		exec unshare --mount --net sh -ec '
			! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
			findmnt -rnt cgroup,cgroup2 -o TARGET | xargs -rn 1 mount -o remount,bind,ro
			for folder in /run /dev/shm /var/lib /var/cache; do mount -t tmpfs tmpfs $folder; done
			echo ready && exec cat'
	}
	BESIDE_PODMAN=(nsenter --target "$NAMESPACES_PID" --mount --net prlimit --stack=$((8 << 20)):
		env -i -C "$PWD" PATH="$PARITY/podman/bin:$PATH" HOME=/media/podman CONTAINERS_CONF=/media/podman/containers.conf
		PODMAN_IGNORE_CGROUPSV1_WARNING=1)
	STORAGE=(--root /media/podman/root --runroot /media/podman/run --storage-driver overlay)
	PODMAN=("${BESIDE_PODMAN[@]}" podman "${STORAGE[@]}")
	read -r <&"${NAMESPACES[0]}"
}

podman() {
	"${PODMAN[@]}" "$@"
}

buildah() {
	"${BESIDE_PODMAN[@]}" buildah "${STORAGE[@]}" "$@"
}
