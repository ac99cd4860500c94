#!/bin/bash
test_description='policy check and explain, the schema and the examples'
. "$(dirname "$0")/site-lib.sh"
make_accounts
POLICIES=$PREFIX/share/trialbox/policies

cat >sample.json <<'JSON'
{
  "version": 1, "comment": ["a, \"[\" {", {}, []],
  "shared": { "data": "/usr" },
  "rules": [
    { "users": ["ada"] },
    { "groups": ["lab"],
      "trial": {
        "memory": "4G"
      },
      "shared": ["data"], "network": ["/run/db.sock", "[fd00::5]:80"]
    }
  ]
}
JSON

test_expect_success 'a sound policy passes with no warning, for anyone' '
	as $EVE trialbox policy check --strict sample.json >out 2>err && has out "valid: 2 rules" && is "" "$(cat err)"
'

# A line is a sed script that spoils the sample, and what check then says.
while IFS='|' read -r edit message; do
	test_expect_success "error: $message" '
		sed "$edit" sample.json >p.json && refused "p.json:$message" tb policy check p.json
	'
done <<'TABLE'
s/memory/memroy/|8: rules[2].trial.memroy: unknown key; did you mean "memory"?
s/"users"/"Users"/|5: rules[1].Users: unknown key; did you mean "users"?
s/memory/gpus_wanted/|8: rules[2].trial.gpus_wanted: unknown key; the keys here are memory, cpus, pids, disk, time
s/"4G"/4096/|8: rules[2].trial.memory: must be a size such as "4G"; found 4096
s/\["ada"\]/"ada"/|5: rules[1].users: must be a list; found "ada"
s/\["ada"\]/["ada",\n-1]/|6: rules[1].users[2]: must be a name or a number
s/"users": \["ada"\]//|5: rules[1]: names no users and no groups
s/\["data"\]/["date"]/|10: rules[2].shared[1]: is not one of the policy's shared folders; did you mean "data"?
s/"memory": "4G"/&, &/|8: rules[2].trial.memory: given twice
s/"version": 1,//|1: "version" must be 1
s/"4G"/&,/|8: JSON takes no comma after the last item
s/"4G"/& \/\/ enough/|8: JSON has no comments
s/"4G"/“4G”/|8: JSON takes only straight double quotes
s/: "4G"/:\xc2\xa0"4G"/|8: a character outside quotes that is not ASCII
s/"4G"/"4G/|8: a control character or an unclosed string, in or just before: "memory": "4G
9s/,//|10: not valid JSON, in or just before: "shared": ["data"]
$d|13: not valid JSON: it ends before all is closed
d| the file is empty
TABLE

test_expect_success 'a policy saved on Windows works, and its lines are counted right' '
	test_when_finished write_policy && sed -i "1s/^/\xef\xbb\xbf/; s/\$/\r/" "$POLICY" &&
	tb policy check && tb exec "${SMALL[@]}" -- true &&
	sed "1s/^/\xef\xbb\xbf/; s/\$/\r/; s/memory/memroy/" sample.json >p.json &&
	refused "p.json:8: rules[2]" tb policy check p.json &&
	iconv -t UTF-16 sample.json >p.json && refused "save it as UTF-8" tb policy check p.json
'

test_expect_success 'every command says where the installed policy is wrong' '
	test_when_finished write_policy && sed s/memory/memroy/ sample.json >"$POLICY" &&
	refused "policy.json:8: rules[2].trial.memroy: unknown key; did you mean" tb exec -- true
'

test_expect_success 'a policy past the limits is refused' '
	jq ".comment = \"x\" * 1048576" sample.json >p.json && refused "larger than" tb policy check p.json &&
	jq ".rules = [range(257) | {users: [.]}]" sample.json >p.json &&
	refused "rules[257]: more than 256 rules" tb policy check p.json
'

mkdir -m 750 closed && ln -s /usr link

# A line is a jq filter for the sample, and a warning that check then gives.
while IFS='~' read -r edit message; do
	test_expect_success "warning: $message" '
		jq "$edit" sample.json >p.json && tb policy check p.json 2>err && has err "$message" &&
		test_expect_code 1 tb policy check --strict p.json
	'
done <<TABLE
.rules += [{users: [$ADA]}]~rules[3]: never applies: earlier rules shadow it
.rules += [{groups: [$LAB]}]~rules[3].groups[1]: rule 2 comes first for $LAB
.rules += [{users: ["eve", "bob"]}]~rules[3].users[2]: rule 2 comes first for "bob"
.rules[0] = {groups: ["staff"], users: ["bob"]}~an earlier rule comes first for each listed member of "lab"
.rules[0].users = ["adda"]~there is no user "adda"
.rules[0].users = []~rules[1]: never applies: it names nobody
.rules[1].trial.memory = "4M"~rules[2].trial.memory: no trial fits in less than 8M
.rules[0].providers = ["https://llm.example.org"]~providers[1]: allows nothing; write one host
.rules[0].network = ["*.example.org:443", "*example.org"]~network[2]: allows nothing
.site.trials = 2000~room for only 1750 trials
.retention = "6m"~"m" stands for minutes
.shared.data = "/nowhere"~shared.data: /nowhere: No such file
.shared.data = "$WORK/link"~no link is followed to a shared folder; write /usr
.shared.data = "$WORK/closed"~trials can read only what everyone may
TABLE

test_expect_success 'a rule that is only partly shadowed still applies' '
	jq ".rules += [{users: [\"eve\", \"bob\"]}]" sample.json >p.json &&
	tb policy check p.json 2>err && lacks err "never applies"
'

cat >expected <<TEXT
user        bob (uid $BOB)
rule        2, which names "lab" at lab.json:LINE: rules[2].groups[1]
trial       memory 16G, cpus 8, pids 4096, disk 32G, time 8h
by default  memory 2G, cpus 1, pids 1024, disk 2G, time 30m
total       trials 32, memory 128G
pool        no cap
site        trials 64, memory 200G, cpus 56, disk 1T
root        allowed inside a trial
network     *.example.org, pypi.org, files.pythonhosted.org
providers   llm.example.org, api.anthropic.com, api.openai.com
shared      datasets (/srv/lab/datasets)
store       /srv/trialbox/$BOB, up to 200G (advisory without a file system quota)
retention   180d
location    eu-central, rack 4
TEXT

test_expect_success 'explain shows the rule that applies and all that it grants' '
	cp "$POLICIES/examples/lab-server.json" lab.json &&
	sed -i "s/lab.json:LINE/lab.json:$(grep -n "\[\"lab\"\]" lab.json | cut -d: -f1)/" expected &&
	tb policy explain bob --policy lab.json >out && test_cmp expected out &&
	test_expect_code 1 tb policy explain eve --policy lab.json >out && has out "refused     no rule" &&
	refused "there is no user \"bobb\"" tb policy explain bobb &&
	tb policy explain >out && has out "ada (uid $ADA)" && has out "rule        1"
'

test_expect_success 'the examples pass the parser and the schema, and none has a shadowed rule' '
	is "classroom.json cluster-node.json lab-server.json workstation.json" "$(ls "$POLICIES/examples" | xargs)" &&
	for example in "$POLICIES"/examples/*; do
		tb policy check "$example" 2>err && is "" "$(grep -v "there is no group\|No such file" err)" &&
			python3 -m jsonschema -i "$example" "$POLICIES/policy.schema.json" || return 1
	done
'

test_expect_success 'the schema and the parser agree' '
	python3 "$TESTS/schema-agrees.py" "$POLICIES/policy.schema.json"
'

finish
