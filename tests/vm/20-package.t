#!/bin/bash
test_description='the Debian package: install, upgrade, removal and purge'
. "$(dirname "$0")/lib.sh"

traces() {
	on root 'find /etc /usr /var/lib /run /sys/fs/cgroup -xdev -name "*trialbox*" -prune | sort'
}

test_expect_success 'a first install admits root and the installing user, and starts the unit' '
	install_package 1 &&
	is "[[\"root\",\"ada\"],true,[\"*\"],[\"*\"]]" \
		"$(on ada "cat $POLICY" | jq -c ".rules[] | [.users, .root, .network, .providers]")" &&
	is enabled "$(on ada "systemctl is-enabled trialbox")" &&
	box ada -- true && box root -- true && refused "no rule" box bob -- true
'

test_expect_success 'the files are whole, and only the helper is setuid' '
	is "" "$(on root "dpkg --verify trialbox; systemd-analyze verify --man=no trialbox.service" 2>&1)" &&
	is /usr/libexec/trialbox/trialbox-helper \
		"$(on root "find \$(dpkg -L trialbox) -maxdepth 0 ! -type l \( -perm /6022 -o ! -user root \)")"
'

test_expect_success 'the man pages and the completion are where a login finds them' '
	on ada "zcat /usr/share/man/man1/trialbox.1.gz /usr/share/man/man5/trialbox-policy.5.gz" >out &&
	has out /etc/trialbox/policy.json &&
	on ada ". /usr/share/bash-completion/completions/trialbox && complete -p trialbox"
'

test_expect_success 'doctor has nothing to say against a new install' '
	on ada "trialbox doctor" >out && has out "ok    a trial" && lacks out FAIL && lacks out note
'

test_expect_success 'an upgrade keeps the policy, and the trials that run' '
	write_policy && on root "cat $POLICY" >before &&
	hold old bob trialbox exec -- && is_up old && install_package 2 &&
	on root "dpkg-query -W trialbox" | grep -e "-2$" &&
	on root "cat $POLICY" >after && test_cmp before after &&
	release old && is "" "$(cat old.err)" && box bob -- true
'

test_expect_success 'removal stops the unit and keeps the policy, which a new install then uses' '
	on root "dpkg --remove trialbox && test ! -e $TREE && test ! -e /usr/libexec/trialbox" &&
	install_package 2 && on root "cat $POLICY" >after && test_cmp before after && box bob -- true
'

test_expect_success 'a purge ends trials, and leaves only the stores, which it names' '
	hold last bob trialbox exec -- && is_up last &&
	on root "dpkg --purge trialbox" >out 2>err && is "" "$(cat err)" && ! release last &&
	has out "stores in /var/lib/trialbox" && is /var/lib/trialbox "$(traces)" &&
	on bob "ls /var/lib/trialbox/1001/layers" | grep .
'

test_expect_success 'a purge names a store that the policy put elsewhere' '
	purge && install_package 1 && write_policy ".store = \"/srv/boxes\"" && box ada -- true &&
	on root "dpkg --purge trialbox" >out && has out "stores in /srv/boxes" &&
	is "" "$(traces)" && on root "rm -r /srv/boxes/1000 /srv/boxes"
'

finish
