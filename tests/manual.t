#!/bin/bash
test_description='man pages and bash completion keep up with the commands'
. "$(dirname "$0")/lib.sh"
# shellcheck source=../docs/completion.sh
. "$PREFIX/share/bash-completion/completions/trialbox"
MAN=$PREFIX/share/man

# offers WORD... prints the completions of the last word.
offers() {
	COMP_WORDS=(trialbox "$@") COMP_CWORD=$#
	_trialbox trialbox "${!#}"
	echo "${COMPREPLY[*]}"
}

all_commands() {
	local first second rest
	for first in $(offers ""); do
		rest=$(offers "$first" "")
		for second in ${rest:-""}; do echo "$first${second:+ $second}"; done
	done
}

test_expect_success 'completion offers commands, their second words, options and users' '
	is policy "$(offers pol)" && is "check explain" "$(offers policy "")" &&
	is --memory "$(offers exec --root --mem)" && is --strict "$(offers policy check --s)" &&
	is doctor "$(offers help doc)" && is root "$(offers policy explain roo)" &&
	is "" "$(offers policy check "")" && is "" "$(offers exec -- ls --m)" && is "" "$(offers nonsense --)"
'

test_expect_success 'completion and the man page have each command and option of --help' '
	all_commands >commands && is "$(trialbox --help | grep -c "^  ")" "$(wc -l <commands)" &&
	mandoc -T ascii -O width=1000 "$MAN/man1/trialbox.1" | sed "s/.\x08//g" >page &&
	while read -r command; do
		trialbox $command --help >help && has page "$(sed -n "1s/usage: //p" help)" &&
			is "$(grep -cE "^ +(-., )?--" help)" "$(($(offers $command -- | wc -w) - 1))" || return 1
		for option in $(offers $command --); do has page "$option" || return 1; done
	done <commands
'

test_expect_success 'the man pages are sound, and name this install'\''s paths' '
	is "" "$(mandoc -T lint -W warning "$MAN"/man?/* 2>&1 | grep -v "date in the future")" &&
	! grep "@[A-Z_]*@" "$MAN"/man?/* &&
	has "$MAN/man5/trialbox-policy.5" "$POLICY"
'

test_expect_success 'the policies in the man page and the manual are valid' '
	sed -n "/^{/,/^}/p" "$MAN/man5/trialbox-policy.5" >man.json && tb policy check man.json &&
	awk "/^\`\`\`/ { file = /json/ ? \"manual\" ++n \".json\" : \"\"; next } file { print >file }" \
		"$TESTS/../docs/policy.md" &&
	tb policy check manual1.json && tb policy check manual2.json
'

finish
