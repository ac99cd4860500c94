# shellcheck shell=bash
# Bash completion for trialbox. It reads --help, so it knows each command and option.

_trialbox() {
	local program=${1/#\~/$HOME} word=$2 before=("${COMP_WORDS[@]:1:COMP_CWORD-1}") names command choices
	COMPREPLY=()
	[ "${before[0]:-}" != help ] || before=("${before[@]:1}")
	names=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z-]+( [a-z-]+)?) +[A-Z].*/\1/p')
	command=$(grep -Fx -m 1 -e "${before[0]:-}" -e "${before[0]:-} ${before[1]:-}" <<<"$names")
	if [ ${#before[@]} = 0 ]; then
		choices=$(cut -d ' ' -f 1 <<<"$names" | sort -u)
	elif [ -z "$command" ] && [ ${#before[@]} = 1 ]; then
		choices=$(awk -v family="${before[0]}" '$1 == family { print $2 }' <<<"$names")
	elif [ -z "$command" ] || [[ " ${before[*]} " == *' -- '* ]]; then
		return
	elif [[ $word == -* ]]; then
		# shellcheck disable=SC2086 # a command may be two words
		choices="--help $("$program" $command --help | sed -nE 's/^ +(-., )?(--[a-z0-9-]+).*/\2/p')"
	elif [[ ${before[-1]} == --user || ($command == 'policy explain' && ${before[-1]} != --*) ]]; then
		mapfile -t COMPREPLY < <(compgen -u -- "$word")
		return
	else
		return
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# With no reply, bash completes file names.
complete -o default -F _trialbox trialbox
