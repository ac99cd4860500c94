#!/bin/bash
test_description='the figures of a report agree with SciPy'
. "$(dirname "$0")/lib.sh"

while read -r name sentence; do
	test_expect_success "$sentence" "python3 '$TESTS/answers/against_scipy.py' $name </dev/null"
done <<'CASES'
single_trials with one trial a task, intervals are those of Clopper and Pearson
repeats repeats are averaged first, in rates, intervals and the paired test
small_steady_gain a small gain on most tasks has nearly Student's interval
pooled effects and interactions are paired by task
pass_at_k pass@k and pass^k are unbiased, also when tasks have unequal repeats
mcnemar_and_holm with one trial a task the test is McNemar's, the interval Tango's or Student's, and Holm's correction follows
one_task one task is compared by its trials
unbounded_scores scores beyond 0 to 1 get Student's intervals and a permutation test
clusters clusters are the units of errors and tests
false_findings effects, interactions and a best arm are seldom found where there are none
CASES

finish
