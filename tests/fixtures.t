#!/bin/bash
test_description='fixtures, and loaders of data files'
. "$(dirname "$0")/run-lib.sh"

# holds FIXTURES COMMAND prints what the command prints in a trial that has these fixtures.
holds() {
	printf 'tasks = { { id = "a", fixtures = { %s } } }, agents = { sh("a", [[%s]]) },' "$1" "$2" |
		try holds >&2 && printed holds
}

LIST='find . ! -type d | sort'

test_expect_success 'files, folders and text land where they are told' '
	mkdir -p data/sub && echo 1 >data/a.txt && echo 2 >data/sub/b.log && ln -s a.txt data/link &&
	is "./a.txt ./d/a.txt ./d/link ./data/a.txt ./data/link ./data/sub/b.log ./in/a.txt ./named 1 out home" "$(holds "
		\"data\", \"data/a.txt\", { path = \"data/a.txt\", at = \"in/\" }, { path = \"data/a.txt\", at = \"named\" },
		{ path = \"data\", at = \"d\", exclude = \"*.log\" },
		{ text = \"#!/bin/sh\\necho out\", at = \"/opt/tool\", executable = true }, { text = \"\", at = \"/home/agent/.c/x\" }" \
		"$LIST; cat d/link; /opt/tool; touch ~/.c/y && echo home")"
'

test_expect_success 'a changed fixture is picked up, and later ones cover earlier ones' '
	echo 3 >data/a.txt && is "3 over" "$(holds "\"data\", { text = \"over\", at = \"data/sub/b.log\" }" "cat data/a.txt data/sub/b.log")"
'

test_expect_success 'hundreds of small fixtures fit' '
	is 300 "$(holds "(function() local t = {} for i = 1, 300 do t[i] = { text = \"x\", at = \"f\" .. i } end return table.unpack(t) end)()" "ls | wc -l")"
'

test_expect_success 'archives are unpacked, hard links and all' '
	ln data/a.txt data/hard && tar -czf d.tar.gz -C data . && (cd data && zip -qry ../d.zip .) &&
	is "./d.zip ./t/a.txt ./t/hard ./t/link ./t/sub/b.log ./z/sub/b.log 3 3" "$(holds "{ path = \"d.tar.gz\", at = \"t\" },
		{ path = \"d.zip\", at = \"z\", include = \"sub\" }, { path = \"d.zip\", unpack = false }" "$LIST; cat t/hard t/a.txt")"
'

test_expect_success 'no entry of an archive lands outside' '
	install -d -o $ADA /media/target &&
	python3 - <<-"EOF" &&
		import tarfile
		with tarfile.open("up.tar", "w") as tar: tar.addfile(tarfile.TarInfo("../up"))
		with tarfile.open("link.tar", "w") as tar:
		    link = tarfile.TarInfo("l"); link.type = tarfile.SYMTYPE; link.linkname = "/media/target"
		    tar.addfile(link); tar.addfile(tarfile.TarInfo("l/through"))
	EOF
	! holds "\"up.tar\"" true && has holds.out "would land outside" &&
	is ./l/through "$(holds "\"link.tar\"" "$LIST")" && is "" "$(ls /media/target)" &&
	head -c 100 d.tar.gz >cut.tgz && ! holds "\"cut.tgz\"" true && has holds.out "fixtures[1]"
'

# loads FORMAT CONTENTS [OPTIONS] prints the rows as JSON, or the error.
loads() {
	[ "$2" = - ] || printf '%b' "$2" >table
	echo "print(require('trialbox').json.encode(require('trialbox').fixtures.$1('table', ${3:-nil})))" >load.lua
	tb check load.lua 2>&1 | head -n 1
}

ROWS='[{"id":"007","name":"a, b"},{"id":"2","name":"é"}]'
while IFS='|' read -r how contents options; do
	test_expect_success "CSV reads the same $how" 'is "$ROWS" "$(loads csv "$contents" "$options")"'
done <<'EOF'
when clean|id,name\n007,"a, b"\n2,é\n
with a BOM and CRLF|\xef\xbb\xbfid,name\r\n007,"a, b"\r\n2,é
with CR alone|id,name\r007,"a, b"\r2,é\r
with semicolons|id;name\n007;a, b\n2;é\n
with tabs|id\tname\n007\ta, b\n2\té\n
with a sep line|sep=;\nid;name\n007;a, b\n2;é\n
with blank rows and columns|\nid,name,,\n,,,\n007,"a, b",,\n \n2,é,,\n\n
with a space after each comma|id, name\n007, "a, b"\n2, é\n
under a title that is skipped|Prices\n\nid,name\n007,"a, b"\n2,é\n|{ skip = 1 }
EOF

while IFS='|' read -r format contents message; do
	test_expect_success "$format: $message" 'loads $format "$contents" >out && has out "load.lua:1: table: " && has out "$message"'
done <<'EOF'
csv|Prices\nid,name\n1,a\n|line 2: it has 2 cells, but the header on line 1 names 1
csv|Prices,\nid,name\n1,a\n|pass { skip = N }
csv|Prices\nid;name\n1;a\n|most lines hold ';'
csv|id,name\n1\n|line 2: it has 1 cells
csv|id,id\n1,2\n|two columns are named "id"
csv|a,b;c\n|holds both
csv|id,name\n1,"a\n2,b\n|line 2: a quote is never closed
csv|id\ncaf\xe9\n|line 2 is not UTF-8
csv||it has no header
json|{"a": 1,\n"a": 2}|the key "a" is given twice
json|[1]\n[2]|line 2: not valid JSON
json|{"a": 1,}|no comma after the last item
jsonl|{}\n{"a": NaN}|line 2: not valid JSON at column 7: JSON has no NaN
jsonl|[\n{}]|each line must be a whole value
jsonl|{}\n\n{"a":\n|line 3: not valid JSON
EOF

test_expect_success 'cells keep their spaces and newlines' '
	is "[{\"a\":\"  x \",\"b\":\"1\\n2\"}]" "$(loads csv "a,b\n  x ,\"1\n2\"\n")"
'

test_expect_success 'JSON keeps its types, long numbers and empty lists' '
	is "[{\"e\":[],\"f\":0.1,\"i\":1234567890123456789,\"o\":{}},[1,null,true]]" \
		"$(loads jsonl "\xef\xbb\xbf{\"i\":1234567890123456789,\"f\":0.1,\"e\":[],\"o\":{},\"n\":null}\r\n\r\n[1,null,true]")"
'

test_expect_success 'gzipped files load, and one cut short is an error' '
	seq 5000 | gzip >table && loads jsonl - >out && has out "4999,5000]" &&
	truncate -s 3000 table && loads jsonl - >out && has out "cut short"
'

finish
