#!/bin/sh
# Makes a small project whose history has two fixes. As for a real project, each fix is then split
# into a patch for its tests and a patch for the rest.
set -eu
git init -q -b main project && mkdir -p patches project/tests && cd project

commit() {
	git add -A && git -c user.name=example -c user.email=example@example.org commit -qm "$1" && git tag "$1"
}

fix() {
	commit "fix-$1"
	git diff HEAD^ HEAD -- tests >"../patches/$1.tests.patch"
	git diff HEAD^ HEAD -- . :^tests >"../patches/$1.fix.patch"
}

echo '. /opt/money.sh; cents "$(($1 + $2))"' >total.sh
echo 'test "$(sh total.sh 2 2)" = 4c' >tests/run.sh
commit v1
sed -i 's/+/*/' total.sh && echo 'test "$(sh total.sh 2 3)" = 6c' >>tests/run.sh
fix quantity

# From here on the project needs the second version of its library.
echo '. /opt/money.sh; format_cents "$(($1 * $2))"' >total.sh
commit v2
sed -i 's/$2/${2:-1}/' total.sh && echo 'test "$(sh total.sh 5)" = 5c' >>tests/run.sh
fix default
