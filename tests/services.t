#!/bin/bash
test_description='live services: a real PostgreSQL on the loopback of each trial'
. "$(dirname "$0")/provider/lib.sh"

# Its package adds an account and starts a server, so `make test` leaves installing it to you.
if [ ! -d /usr/lib/postgresql ] && [ -z "${CI:-}" ]; then
	skip_all='PostgreSQL is not installed'
	test_done
fi

POSTGRES=$(find /usr/lib/postgresql -name initdb -printf '%h\n' | sort -V | tail -n 1)
install -d -o "$BOB" /media/db /media/socket
echo "bob:x:$BOB:$BOB::/:/bin/false" | cat /etc/passwd - >/media/passwd
mount --bind /media/passwd /etc/passwd
as "$BOB" "$POSTGRES/initdb" -A trust -U lab --no-sync /media/db >/dev/null
serve 5433 setpriv --reuid="$BOB" --regid="$BOB" --clear-groups --pdeathsig QUIT \
	"$POSTGRES/postgres" -D /media/db -p 5433 -k /media/socket -c fsync=off -c dynamic_shared_memory_type=mmap
eventually 30 "$POSTGRES/pg_isready" -h 127.0.0.1 -p 5433

sql() {
	"$POSTGRES/psql" -h 127.0.0.1 -p 5433 -U lab -d postgres -Atc "$1"
}

# database_experiment ADDRESS MORE_OF_THE_SERVICE MORE_OF_THE_EXPERIMENT
database_experiment() {
	cat >database.lua <<-END
		local function sql(text)
		  return os.execute("$POSTGRES/psql -q -h 127.0.0.1 -p 5433 -U lab -d postgres -c '" .. text .. "'")
		end
		local function log(text) assert(os.execute("echo " .. text .. " >>log")) end
		local service = { address = "$1", port = 5432,
		  before = function(trial)
		    log("before")
		    assert(sql("create schema " .. trial.id))
		    return { PGHOST = "127.0.0.1", PGUSER = "lab", PGDATABASE = "postgres", PGOPTIONS = "-c search_path=" .. trial.id }
		  end,
		  after = function(trial)
		    for _ = 1, 100000 do end
		    log("after")
		    assert(sql("drop schema " .. trial.id .. " cascade"))
		  end }
		for key, value in pairs { $2 } do service[key] = value end
		return service
	END
	: >log && chown "$ADA" log && rm -rf run &&
		model_experiment x.lua "environment = { scratch = 'memory', path = '$POSTGRES',
			network = { services = { db = (require 'database') } } },
		tasks = { { id = 'table', verify = [[psql -c 'select * from made']] } },
		agents = { { id = 'works', run = [[psql -c 'create table made ()']] }, { id = 'idles', run = 'true' } }, ${3:-}"
}

no_schemas() {
	is 0 "$(sql "select count(*) from pg_namespace where nspname ~ '^t[0-9]'")"
}

for address in 127.0.0.1:5433 /media/socket/.s.PGSQL.5433; do
	test_expect_success "one trial's work does not pass the next, and they take turns ($address)" '
		database_experiment $address "" "trials = 2" && tb run x.lua --out run -j4 >out &&
		is "[[\"idles\",\"failed\"],[\"works\",\"passed\"]]" "$(rows run "map([.agent, .status]) | unique")" &&
		is "before after before after before after before after" "$(xargs <log)" && no_schemas &&
		has out "trials share the live service db" && lacks out isolated
	'
done

test_expect_success 'a regrade leaves such trials alone, as their state is gone' '
	tb regrade run 2>err && has err "4 trials keep their grade" && is "[1]" "$(rows run "map(.grade) | unique")"
'

test_expect_success 'concurrency lets so many in at once, and `after` runs on cancel' '
	database_experiment 127.0.0.1:5433 "concurrency = 2" "trials = 3,
		agents = { { id = 1, run = [[psql -c \"select pg_sleep(0)\" && echo {\\\"kind\\\":\\\"message\\\"} >>\$TRIALBOX_STEPS; sleep 600]] } }" &&
	{ exec_as $ADA trialbox run x.lua --out run -j3 & } && run=$! &&
	eventually 30 test -s run/trials/t1/steps.jsonl -a -s run/trials/t2/steps.jsonl &&
	kill $run && ! wait $run && is "before before after after" "$(xargs <log)" && no_schemas
'

test_expect_success 'a service that is down is an error, not a failure' '
	database_experiment 127.0.0.1:5434 "" && test_expect_code 1 tb run x.lua --out run >out &&
	has out "the service \"db\" is down: 127.0.0.1:5434: Connection refused" &&
	is "[\"error\",\"error\"]" "$(rows run "map(.status)")" && no_schemas
'

test_expect_success 'so is one whose health check fails after the trial' '
	database_experiment 127.0.0.1:5433 "health = function(trial) trial.checks = (trial.checks or 0) + 1; return trial.checks == 1 end" &&
	test_expect_code 1 tb run x.lua --out run >out && has out "the service \"db\": health: it is down" &&
	is "[\"error\",\"error\"]" "$(rows run "map(.status)")" && no_schemas
'

test_expect_success 'once an `after` has failed, no further trial uses the service' '
	database_experiment 127.0.0.1:5433 "before = function() end, after = function() return os.execute \"false\" end" &&
	test_expect_code 1 tb run x.lua --out run >out && has out "after: it returned a failure" && has out "may still hold the work of t1"
'

finish
