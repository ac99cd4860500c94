# shellcheck shell=bash
# For scripts that make Harbor tasks. Source it after run-lib.sh.

# task FOLDER [NAME=TEXT...] writes a task whose tests give 1 if /app/done exists, and then these files.
task() {
	local folder=$1 file
	shift
	for file in "instruction.md=Make the file." task.toml= $'environment/Dockerfile=FROM ubuntu:24.04\nWORKDIR /app' \
		'tests/test.sh=if [ -e /app/done ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt' \
		'solution/solve.sh=touch /app/done' "$@"; do
		mkdir -p "$(dirname "$folder/${file%%=*}")" && printf '%s\n' "${file#*=}" >"$folder/${file%%=*}" || return
	done
}
