# shellcheck shell=bash
# Sourced in place of lib.sh. It also gives the script a network namespace of its own, with no route out.
if [ -z "${TRIALBOX_OFFLINE:-}" ]; then
	TRIALBOX_OFFLINE=1 exec unshare --net "$0" "$@"
fi
# shellcheck source=/dev/null
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
ip link set lo up

# serve PORT COMMAND... starts a server that ends with the script, and waits for its TCP port.
serve() {
	local port=$1
	shift
	setpriv --pdeathsig KILL "$@" </dev/null >>/media/servers.log 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- &
	eventually 30 is_listening "$port"
}

is_listening() {
	[ -n "$(ss -Hltn "sport = $1")" ]
}
