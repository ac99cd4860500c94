#!/bin/bash
test_description='trials inside a Slurm job that the user made by hand'
. "$(dirname "$0")/cluster-lib.sh"

export SCOPE=/sys/fs/cgroup/system.slice/guest_slurmstepd.scope

test_expect_success 'one node is up' '
	serve_nfs && join_cluster guest && on root "systemctl start slurmctld" &&
	on ada "srun -w guest true"
'

# job OPTIONS SCRIPT submits the shell code, and prints the job's number.
job() {
	on ada "rm -f out && sbatch --parsable -w guest -o out $1" <<<"#!/bin/bash"$'\n'"$2"
}

job_says() {
	on ada "cat out" >out && has out "$1"
}

no_job_is_left() {
	is "" "$(on root "squeue -h; find $SCOPE -name 'job_*'")" && site_is_clean
}

set_epilog() {
	on root "sed -i 's/^#*Epilog/$1Epilog/' /etc/slurm/slurm.conf && systemctl restart slurmd"
}

test_expect_success 'a trial has the job'\''s CPUs, and counts in its memory and CPU time' '
	set_epilog "#" &&
	id=$(job "-c 1 --mem 400" "TIMEFORMAT=\"took %0U\"; time trialbox exec -- python3 -c \"
import os, time
held = bytes(range(256)) * 800000
while sum(os.times()[:1]) < 4: sum(range(9999))
print(len(os.sched_getaffinity(0)), \\\"cpu\\\", flush=True)
while not os.path.exists(\\\"/dev/shm/go\\\"): time.sleep(1)\"") &&
	eventually $PATIENCE job_says "1 cpu" &&
	is $SCOPE/job_$id/step_batch/user "$(trial_cgroups | xargs dirname)" &&
	test "$(on root "cat $SCOPE/job_$id/memory.current")" -gt 200000000 &&
	on root "touch /proc/\$(head -n 1 $(trial_cgroups)/cgroup.procs)/root/dev/shm/go" &&
	eventually $PATIENCE job_says took && grep -E "took ([4-9]|[1-9][0-9])" out
'

test_expect_success 'a job that ends in order needs no epilog' '
	eventually $PATIENCE no_job_is_left &&
	on ada "srun -w guest trialbox exec -- true" && eventually $PATIENCE no_job_is_left
'

test_expect_success 'a limit that the job does not have is refused, and the default fits the job' '
	refused "over the 236M that this Slurm job" on ada "srun -w guest --mem 300 trialbox exec --memory 1G -- true" &&
	refused "over the 1 that this Slurm job" on ada "srun -w guest -c 1 /usr/bin/env -i /usr/bin/trialbox exec --cpus 2 -- true" &&
	refused "memory limit of 236M" on ada "srun -w guest --mem 300 sh -c \"trialbox exec -- \
		dd if=/dev/zero of=/dev/null bs=400M count=1; exit 1\""
'

# Prints how many trials were alive at once at most, given options for the job and for the run.
most_at_once() {
	on ada "rm -rf wide && srun -w guest $1 trialbox run wide.lua --out wide $2 >&2 &&
		trialbox results wide --format jsonl" | jq -s "map(.notes.alive) | max"
}

test_expect_success 'as many trials run at once as the job has CPUs and memory for' '
	on ada "cat >wide.lua" <"$HERE/wide.lua" &&
	is 2 "$(most_at_once "-c 2 --mem 500")" && is 1 "$(most_at_once "-c 1 --mem 500")" &&
	is 1 "$(most_at_once "-c 2 --mem 300")" && is 1 "$(most_at_once "-c 2 --mem 300" -j2)"
'

test_expect_success 'scancel ends a run in order, so that nothing is left even with no epilog' '
	id=$(job "--mem 500" "rm -rf long; HOLD=1 exec trialbox run wide.lua --out long") &&
	eventually $PATIENCE on root "pgrep -x -f \"sleep 900\"" && on ada "scancel $id" &&
	eventually $PATIENCE no_job_is_left && is "" "$(on ada "trialbox results long --format jsonl")"
'

killed_job() {
	id=$(job "" "trialbox exec -- sh -c \"echo up; exec sleep 900\" & sleep 900") &&
		eventually "$PATIENCE" job_says up && on root "cd $SCOPE/job_$id/step_batch/user && echo 1 >task_0/cgroup.kill" &&
		eventually "$PATIENCE" on ada "! squeue -h | grep ."
}

test_expect_success 'when the keeper is killed the trial ends, and only the epilog removes the cgroups' '
	killed_job && test_must_fail on root "pgrep -x -f \"sleep 900\"" && trial_cgroups | grep job_$id &&
	on root "SLURM_JOB_ID=$id /usr/libexec/trialbox/slurm-epilog" && no_job_is_left &&
	set_epilog "" && killed_job && no_job_is_left
'

test_expect_success 'a trial left in the background does not outlive its job' '
	job "" "trialbox exec -- sh -c \"echo up; exec sleep 900\" & until grep -q up out; do sleep 1; done" &&
	eventually $PATIENCE job_says up && eventually $PATIENCE no_job_is_left &&
	eventually $PATIENCE on ada "sinfo -h -n guest -p main -o %T | grep -x idle"
'

finish
