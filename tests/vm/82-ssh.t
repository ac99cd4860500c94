#!/bin/bash
test_description='runs on a fresh machine, over ssh'
. "$(dirname "$0")/remote-lib.sh"

# cable up|down. Neither end is told, as when a network fails.
cable() {
	on root@node2 "ip link set \$(ip -o link | awk -F ': ' '/52:54:00:00:00:02/ { print \$2 }') $1"
}

# Follows the manual. The guests have no mirrors, and the package's dependencies are there already.
set_up_cloud() {
	on root@node2 ': >/etc/apt/sources.list' && example docs/remote.md "apt-get install" >steps &&
		lab "set -e; $(cat steps)" </dev/null
}

test_expect_success 'Ada has a machine of her own, and a fresh one that her ssh configuration names' '
	{ "$HERE/boot" node2 & } && serve_nfs && install_package 1 && write_node_policy guest &&
	on root "mkdir /nfs && mount -t nfs4 guest:/ /nfs" && fill_lab && wait $! &&
	printf "Host cloud\nHostName node2\nConnectTimeout 20\nServerAliveCountMax 1\n" | on ada "cat >.ssh/config" &&
	refused "installed there?" lab "trialbox run shop.lua --on ssh://cloud"
'

test_expect_success 'the manual leads to a first run, with the verdicts and starting digests of a local one' '
	lab "mkdir build && cp /tmp/trialbox.deb build/trialbox_1.deb && cp shop.lua experiment.lua" && set_up_cloud &&
	example docs/remote.md "--out first" >steps && lab "$(cat steps)" >out && has out "passed 2   failed 2" &&
	has out "isolated · reproducible" && lab "trialbox run shop.lua --out here" &&
	is "$(rows here "$VERDICTS")" "$(rows first "$VERDICTS")" && is "[\"node2\"]" "$(rows first "map(.node) | unique")"
'

test_expect_success 'rm reaches its store' '
	test_must_fail holds_nothing node2 && lab "trialbox rm first" && holds_nothing node2
'

test_expect_success 'a link that goes silent is made anew, and the trials go on meanwhile' '
	{ lab "trialbox run gated.lua --out cut --on ssh://cloud --clean" >out 2>&1 & } && watcher=$! &&
	patiently is_held node2 && patiently has out "trials 1 / 4" && cable down && gate open node2 &&
	patiently on ada@node2 "! pgrep -f \"trialbox worker [s]hare\"" && patiently has out "waiting for ssh://cloud" &&
	lacks out "trials 4 / 4" && cable up && wait $watcher && is_whole cut && holds_nothing node2
'

test_expect_success 'when the machine is lost, a new one of that name finishes the run' '
	: >out && gate close node2 && { lab "echo \$\$ >pid && exec trialbox run gated.lua --out lost --on ssh://cloud -j1" >out 2>&1 & } &&
	watcher=$! && patiently has out "trials 1 / 4" && kill_node2 && lab "kill -KILL \$(cat pid)" && ! wait $watcher &&
	first=$(rows lost ".") && "$HERE/boot" node2 && set_up_cloud && gate open node2 &&
	lab "trialbox watch lost" && is_whole lost && is "$first" "$(rows lost ".[:1]")"
'

finish
