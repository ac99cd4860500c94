#!/bin/bash
test_description='the manual'\''s live service, with a real PostgreSQL'
. "$(dirname "$0")/../provider/lib.sh"
. "$TESTS/docs-lib.sh"

if [ ! -d /usr/lib/postgresql ] && [ -z "${CI:-}" ]; then
	skip_all='PostgreSQL is not installed'
	test_done
fi

POSTGRES=$(dirname "$(find /usr/lib/postgresql -name initdb | sort -V | tail -n 1)")
export PGHOST=127.0.0.1 PGUSER=lab

test_expect_success 'each trial has a database of its own, which is dropped after it' '
	echo "bob:x:$BOB:$BOB::/:/bin/false" | cat /etc/passwd - >/media/passwd && mount --bind /media/passwd /etc/passwd &&
	as $BOB $POSTGRES/initdb -A trust -U lab --no-sync /media/home/$BOB/db &&
	serve 5432 setpriv --reuid=$BOB --regid=$BOB --clear-groups --pdeathsig QUIT \
		$POSTGRES/postgres -D /media/home/$BOB/db -k "" -c fsync=off -c dynamic_shared_memory_type=mmap &&
	eventually 30 createdb lab && createdb shop && psql shop -c "create table orders (n int)" &&
	example docs/connections.md "create database" | try_part db "trials = 3, tasks = { { id = \"t\" } },
		env = { PGUSER = \"lab\", PATH = \"$POSTGRES:/usr/bin\" },
		agents = tb.agents.command { run = [[psql -c \"insert into orders values (1)\"]] },
		verify = [[test \$(psql -Atc \"select count(*) from orders\") = 1]]" PGHOST=$PGHOST PGUSER=$PGUSER &&
	is t:3/3 "$(outcomes db.run task)" && is 0 "$(psql lab -Atc "select count(*) from pg_database where datname ~ \$\$^t.\$\$ and not datistemplate")"
'

finish
