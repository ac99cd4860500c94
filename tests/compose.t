#!/bin/bash
test_description='YAML, and what tb.compose makes of Compose files'
. "$(dirname "$0")/run-lib.sh"
. "$TESTS/docs-lib.sh"
. "$TESTS/image-lib.sh"

# file PATH writes standard input there.
file() {
	mkdir -p "$(dirname "$1")" && cat >"$1"
}

# value LUA prints an expression's value as JSON. All that was printed is in value.out.
value() {
	write value <<<"tasks = { { id = print(tb.json.encode(($1))) or 't' } }, agents = { sh('a', 'true') }" &&
		as "$ADA" TOKEN=of-the-caller trialbox check value.lua >value.out 2>&1
	grep -m 1 '^[[{]' value.out || { cat value.out >&2 && false; }
}

# gives EXPECTED JQ_FILTER applies the filter to the last value.
gives() {
	is "$1" "$(grep -m 1 '^[[{]' value.out | jq -c "$2")"
}

file yaml/c.yaml <<'END'
x-a: &a { A: first, B: first }
x-b: &b { B: second, C: second }
services:
  main:
    image: &name tiny
    environment:
      A: own
      <<: [*a, *b]
      NAME: *name
      OCTAL: 0755
      FLOAT: 1.10
      QUOTED: "1.10"
      TAGGED: !!str 010
      FLAG: True
      WORD: no
      TIME: 22:22
      TEXT: |
        one
        two
END

test_expect_success 'YAML has anchors, merge keys and the scalars of Docker'\''s parser' '
	value "tb.compose \"yaml/c.yaml\"" &&
	gives "[\"own\",\"first\",\"second\",\"tiny\",\"493\",\"1.1\",\"1.10\",\"010\",\"true\",\"no\",\"22:22\",\"one\\ntwo\\n\"]" \
		".env | [.A, .B, .C, .NAME, .OCTAL, .FLOAT, .QUOTED, .TAGGED, .FLAG, .WORD, .TIME, .TEXT]"
'

file vars/c.yaml <<'END'
services:
  main:
    image: tiny
    env_file: [one.env, { path: raw.env, format: raw }, { path: absent.env, required: false }]
    environment:
      - FORMS=${EMPTY:-a} ${EMPTY-b} ${NONE-c} ${GIVEN:+d} ${EMPTY:+e} ${NONE:-${GIVEN}} $GIVEN $$GIVEN $1 $
      - CALLER=${TOKEN}
      - TOKEN
      - FROM_DOT
      - OVER=later
  db:
    image: tiny
    environment: { KEY: "${KEY:-}" }
END
printf '%s\n' 'GIVEN=not this' 'export FROM_DOT=${GIVEN}!' EMPTY= >vars/.env
file vars/one.env <<'END'
# a comment
OVER=earlier
PLAIN=a#b  # c
SINGLE='$GIVEN\t\''
DOUBLE="$GIVEN\t\$GIVEN
more" # c
END
echo 'RAW="$GIVEN" # c' >vars/raw.env

test_expect_success 'variables come from the options and env files, and never from the caller' '
	value "tb.compose(\"vars/c.yaml\", { env = { GIVEN = \"g\" }, secrets = { KEY = { env = \"MINE\" } } })" &&
	gives "[\"a  c d  g g \$GIVEN \$1 \$\",\"\",null,\"g!\",\"later\"]" ".env | [.FORMS, .CALLER, .TOKEN, .FROM_DOT, .OVER]" &&
	gives "[\"a#b\",\"\$GIVEN\\\\t'\''\",\"g\\t\$GIVEN\\nmore\",\"\\\"\$GIVEN\\\" # c\"]" ".env | [.PLAIN, .SINGLE, .DOUBLE, .RAW]" &&
	gives "[{},{\"KEY\":{\"env\":\"MINE\"}},null]" "[.containers.db.env, .containers.db.secrets, .secrets]" &&
	has value.out "vars/c.yaml: not passed, and so empty: TOKEN"
'

file parts/c.yaml <<'END'
include: [other/c.yaml]
services:
  main: { image: tiny, depends_on: [cache, db] }
  db:
    extends: { file: common/c.yaml, service: server }
    command: run "a b" 'c\' d\ e "" 2>/dev/null && more
    environment: [B=own]
    volumes: [./c.yaml:/one]
  debug: { image: tiny, profiles: [debug], privileged: true }
  extra: { image: tiny, profiles: [more] }
END
file parts/common/c.yaml <<'END'
services:
  base: { build: ., environment: { A: base, B: base, C: base }, user: nobody }
  server: { extends: base, command: [old], volumes: ["./Dockerfile:/one", "./Dockerfile:/two"] }
END
echo 'FROM tiny' >parts/common/Dockerfile
file parts/other/c.yaml <<<'services: { cache: { image: "${NAME}" } }'
echo NAME=cache:1 >parts/other/.env
file parts/over.yaml <<'END'
services:
  db: { user: !reset null, volumes: null, environment: { C: !reset null } }
  cache: { environment: !override { D: 1 } }
END

test_expect_success 'include, extends, profiles, and one file over another' '
	value "tb.compose({ \"parts/c.yaml\", \"parts/over.yaml\" }, { profiles = \"more\" })" &&
	gives "[[\"cache\",\"db\",\"extra\"],\"cache:1\",{\"D\":\"1\"}]" ".containers | [keys, .cache.base.image, .cache.env]" &&
	gives "[\"parts/common/Dockerfile\",{\"A\":\"base\",\"B\":\"own\"},null]" ".containers.db | [.base.dockerfile, .env, .user]" &&
	gives "[\"run\",\"a b\",\"c\\\\\",\"d e\",\"\"]" .containers.db.run &&
	gives "[\"parts/c.yaml /one\",\"parts/common/Dockerfile /two\"]" ".containers.db.fixtures | map(.path + \" \" + .at)"
'

file keys/c.yaml <<'END'
services:
  agent:
    image: tiny
    command: serve
    healthcheck: { test: [CMD, up] }
    depends_on: { seed: { condition: service_completed_successfully }, absent: { required: false } }
  seed: { image: tiny, links: ["db:sql"], networks: [back], entrypoint: "", deploy: { resources: { limits: { cpus: "0.5", memory: 1.5g } } } }
  db: { build: ., container_name: shop, networks: { back: { aliases: [pg] }, default: }, healthcheck: { retries: 2 } }
  load: { image: tiny, depends_on: [agent], network_mode: none, healthcheck: { disable: true } }
networks: { back: { internal: true } }
END
printf 'FROM tiny\nHEALTHCHECK --interval=1m30s --timeout=10s CMD ["is", "up"]\n' >keys/Dockerfile

test_expect_success 'order, health checks, limits, names and networks' '
	value "tb.compose(\"keys/c.yaml\", { main = \"agent\", network = { allow = \"a.org\" } })" &&
	gives "[[\"agent\"],[\"serve\"],[\"up\"],\"a.org\"]" "[.aliases, .services[0].run, .services[0].ready, .network.allow]" &&
	gives "[true,[\"db\"],[\"back\"],{},{\"cpus\":1,\"memory\":\"1536M\"},0]" \
		".containers.seed | [.once, .after, .networks, .network.allow, .limits, (.entrypoint | length)]" &&
	gives "[[\"is\",\"up\"],200,10,[\"shop\",\"pg\",\"sql\"],[\"back\",\"default\"],\"a.org\"]" \
		".containers.db | [.ready, .time, .timeout, .aliases, .networks, .network.allow]" &&
	gives "[[\"main\"],false,{},{}]" ".containers.load | [.after, .ready, .networks, .network.allow]"
'

# Each line is a file, and what is said of it. One that starts with a space is the keys of the service db.
cat >faulty <<'END'
a: [1|:2: did not find expected
a: 1\na: 2|:2: the key "a" is there twice
a: *b|:1: *b names no earlier value
a: &b [*b]|:1: *b names no earlier value
a: 1\n---\nb: 2|:3: a second document
\n\na: \xff|:3: invalid leading UTF-8
<<: 1|:1: << takes a mapping
[a]: 1|:1: a key must be text
- a|:1: must be a mapping
|there is no service "main"
jobs: { a: 1 }|:1: jobs: this is not supported
include: [NAME]|they include each other
include: [absent]|there is no bad/absent
include: [/etc/passwd]|/etc/passwd is not a relative path
 imag: x|:4: services.db.imag: this is not supported; did you mean "image"?
 user: !shell x|!shell is no known tag
 user: "\\0"|it has a NUL
 user: "${A"|a ${ is not closed
 user: "${A/b/c}"|not a form that Compose has
 user: "${A:?say who}"|it needs ${A} in `env` or `secrets`: say who
 command: "run $KEY"|the secret KEY can only be the whole value
 command: run "a|it ends within quotes
 extends: db|it goes in a circle
 extends: other|there is no service "other"
 privileged: true|can't be given more privilege
 cap_add: [CHOWN, SYS_ADMIN]|cap_add[2]: a sandbox can't be given SYS_ADMIN
 cap_drop: [ALL]|cap_drop: this is not supported
 read_only: true|can't be made read-only
 gpus: all|it needs a GPU
 deploy: { resources: { reservations: { devices: [{ capabilities: [gpu] }] } } }|it needs a GPU
 deploy: { replicas: 2 }|a service has one container
 platform: linux/s390x|not linux/s390x
 mem_limit: much|must be a size
 mem_limit: 1g, shm_size: 1g|at most half of the memory
 healthcheck: { test: x, interval: 5 }|must be a time
 healthcheck: { test: [x] }|a list must be NONE
 depends_on: [other]|there is no such service
 depends_on: [db]|goes in a circle
 depends_on: { main: { condition: service_completed_successfully } }|lasts as long as the trial
 container_name: MAIN|"MAIN" is a name of "main" too
 network_mode: host|"host" is not supported
 network_mode: "service:main"|only ports in `expose`, `ports` or EXPOSE are shared
 restart: "on-failure:3"|"on-failure:3" is not supported
 networks: [other]|not among the file's `networks`
 networks: [outer]|a network from outside the trial
 networks: { default: { ipv4_address: 10.0.0.2 } }|ipv4_address: this is not supported
 volumes: ["data:/in:ro", "./faulty.env:/in/x:ro"]|nothing can be mounted within the shared volume at /in
 volumes: ["./faulty.env:/a", "./faulty.env:/b"]|"db" has this too, at /a, and only a folder can be shared
 volumes: [".:/all"]|"db" has this too, at /all, and a part of a folder can't be shared
 volumes: ["other:/x"]|there is no volume "other"
 volumes: ["/var/run/docker.sock:/x"]|is not a relative path
 volumes: ["~/.ssh:/x"]|is not a relative path
 env_file: faulty.env|faulty.env:2: a quote is not closed
 build: https://example.org/x.git|is not a relative path
 runtime: runsc|the only runtime is "runc"
 extra_hosts: ["a.test:host-gateway"]|in a service with no way out
END
mkdir bad && printf 'A=1\nB="x\n' >bad/faulty.env
count=0
while IFS='|' read -r text why; do
	count=$((count + 1))
	case $text in ' '*)
		text="services:\n  main: { image: x, volumes: ['data:/data', './seed:/seed:ro'] }\n  db: { image: x,\n   $text }"
		text="$text\nvolumes: { data: }\nnetworks: { outer: { external: true } }"
		;;
	esac
	printf '%b\n' "${text/NAME/$count.yaml}" >"bad/$count.yaml" && printf '%s\n' "$why" >"bad/$count.yaml.why"
done <faulty
# large NAME WHY PYTHON
large() {
	python3 -c "print($3)" >"bad/$1.yaml" && echo "$2" >"bad/$1.yaml.why"
}
large size 'larger than 256 KiB' '"#" * 300000'
large depth 'nest deeper than 64' '"[" * 200000'
large aliases 'with its aliases' '"a0: &a0 x\n" + "".join(f"a{i+1}: &a{i+1} [*a{i}, *a{i}]\n" for i in range(40))'
large chain 'with its aliases' '"a0: &a0 x\n" + "".join(f"a{i+1}: &a{i+1} [*a{i}]\n" for i in range(99))'
large nested 'nests deeper than 16' '"name: " + "${A:-" * 9999 + "}" * 9999'
large many 'more than 16' '"services:\n" + "".join(f" s{i}: {{ image: x }}\n" for i in range(18))'
cat >faults.lua <<'END'
local tb = require "trialbox"
local wrong = {}
for _, path in ipairs(tb.glob "bad/*.yaml") do
  local why = tb.read(path .. ".why"):sub(1, -2)
  local ok, said = pcall(tb.compose, path, { secrets = { KEY = { env = "KEY" } } })
  if ok or not said:find(why, 1, true) then wrong[#wrong + 1] = ("%s lacks %s: %s"):format(path, why, said) end
end
return { checked = #tb.glob "bad/*.yaml", wrong = table.concat(wrong, "; ") }
END

test_expect_success 'what is faulty, too large or can'\''t be honoured is refused by name' '
	value "require \"faults\"" && gives "[$((count + 6)),\"\"]" "[.checked, .wrong]"
'

test_expect_success 'a key may be gone without' '
	echo "services: { main: { image: x, privileged: true, read_only: false, runtime: runc," \
		"network_mode: none, extra_hosts: [a.test=host-gateway] } }" >ignored.yaml &&
	value "tb.compose(\"ignored.yaml\", { ignore = \"privileged\" })" && gives \"x\" .base.image
'

test_expect_success 'the manual'\''s example runs, also once its files are gone' '
	tiny_image shop-tools && file pages/index.html <<<hello &&
	sed -n "/^# compose.yaml/,/^\`/p" "$TESTS/../docs/compose.md" | sed \$d >compose.yaml &&
	example docs/compose.md tb.compose | try_part manual "tasks = { { id = 1, verify = \"grep hello page.html\" } }" &&
	rm -r pages compose.yaml && tb rerun manual.run --out again.run && is 1:passed "$(by again task .status)"
'

# `api` ends after each request, and counts its starts. `vault` is on a network that `main` is not on.
file live/c.yaml <<'END'
x-small: &small { image: shop-tools, mem_limit: 64m }
services:
  main:
    <<: *small
    network_mode: service:api
    volumes: [./c.yaml:/seed/file:ro, /made/here]
  api:
    <<: *small
    restart: always
    expose: [81, 82]
    volumes: [state:/var/service]
    user: service
    command: sh -c 'echo >>/var/service/starts; nc -ll -p 82 -e cat & nc -l -p 81 -e wc -l /var/service/starts'
  vault: { <<: *small, networks: [back], command: httpd -f }
volumes: { state: }
networks: { back: }
END
file live/agent.sh <<'END'
ask() { for _ in $(seq 100); do nc 127.0.0.1 81 </dev/null | grep . && return; sleep 0.05; done; }
set -e
ask
ask
until echo up | nc 127.0.0.1 82 | grep -q up; do sleep 0.05; done
head -c 3000000 /dev/urandom >/tmp/sent
nc 127.0.0.1 82 </tmp/sent | cmp - /tmp/sent
test -f /seed/file -a -d /made/here && ! nslookup vault >/dev/null 2>&1 && echo apart
END

test_expect_success 'shared ports, restarts, volumes and networks that are apart' '
	try live <<<"environment = tb.compose \"live/c.yaml\", tasks = { { id = 1, environment = { limits = { time = 30 } } } },
		agents = { sh(\"a\", tb.read \"live/agent.sh\") }" &&
	is "1 /var/service/starts 2 /var/service/starts apart" "$(printed live)" &&
	has live.run/trials/t1/containers/api/log "it ended with status 0, and is started again"
'

test_expect_success 'a port is forwarded only to a sandbox that is there, and on one of its networks' '
	forward() { write x <<<"environment = { forward = $2, containers = { db = { run = \"x\", networks = $3 } } },
		tasks = { { id = 1 } }, agents = { sh(\"a\", \"true\") }" && refused "$1" tb check x.lua; } &&
	forward "no other sandbox \"d\"" "{ d = 1 }" nil && forward "on none of its networks" "{ db = 1 }" "{}" &&
	forward "is there twice" "{ db = { 1, 1 } }" nil
'

finish
