"""against_scipy.py CASE makes seeded runs, and checks their reports against SciPy and NumPy."""
import collections
import json
import math
import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, stats

random = np.random.default_rng(7)


def report(*arms, options=(), repos=None, named=False, agents=1):
    """Each arm is a list of tasks, and each task a list of its trials' values."""
    rows = [
        {"task": f"task-{task}", "agent": f"agent-{arm * agents // len(arms)}",
         "treatment": f"treatment-{arm % (len(arms) // agents)}", "plan": {"repo": repos and repos[task]},
         **({"scores": {"x": float(value)}} if named else {"status": "passed" if value else "failed"})}
        for arm, tasks in enumerate(arms) for task, values in enumerate(tasks) for value in values
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([pathlib.Path(__file__).with_name("make-run"), "rows", f"{folder}/run"],
                       input="\n".join(map(json.dumps, rows)), text=True, check=True)
        return json.loads(subprocess.check_output(
            ["trialbox", "report", f"{folder}/run", "--format", "json", *options]))


def passes(tasks, repeats, chance):
    return random.random((tasks, repeats)) < chance


def clopper_pearson(hits, total):
    return stats.binomtest(int(hits), total).proportion_ci(method="exact")


def gaffke(values, low, high):
    weights = random.dirichlet(np.ones(len(values) + 1), 200000)
    return [np.quantile(weights @ [*values, end], tail) for end, tail in ((low, 0.025), (high, 0.975))]


def sign_flips(differences):
    return stats.permutation_test((differences,), np.mean, permutation_type="samples", vectorized=True,
                                  n_resamples=40000, random_state=1).pvalue


def tango(wins, losses, total, level):
    """The score interval for paired proportions, from the closed form of its variance."""
    def statistic(difference):
        b = -wins - losses + (2 * total - wins + losses) * difference
        lost = (math.sqrt(b * b + 8 * total * losses * difference * (1 - difference)) - b) / (4 * total)
        return (wins - losses - total * difference) / math.sqrt(total * (2 * lost + difference * (1 - difference)))
    z = stats.norm.isf(level / 2)
    return [optimize.brentq(lambda difference: statistic(difference) - end, -0.999, 0.999) for end in (z, -z)]


def student(values, level=0.05):
    return stats.t.interval(1 - level, len(values) - 1, values.mean(), stats.sem(values))


def assert_near_student(interval, values):
    low, high = student(values)
    assert interval[0] <= low + 1e-9 and high - 1e-9 <= interval[1] <= interval[0] + 1.2 * (high - low)


def assert_agrees(change):
    assert (change["p_holm"] < 0.05) == (np.prod(change["interval"]) > 0)


def case_single_trials():
    for total, tolerance in ((2, 1e-8), (7, 1e-8), (100, 1e-8), (101, 3e-4), (400, 1e-4)):
        counts = (0, 1, total // 2, total)
        arms = report(*([[task < hits] for task in range(total)] for hits in counts))["arms"]
        for arm, hits in zip(arms, counts):
            assert_allclose(arm["interval"], clopper_pearson(hits, total), atol=tolerance)


def case_repeats():
    before, after = passes(12, 5, random.random((12, 1))), passes(12, 5, 0.7)
    summary = report(before, after)
    arm, comparison = summary["arms"][0], summary["comparisons"][0]
    differences = after.mean(1) - before.mean(1)
    assert_allclose([arm["pass_rate"], arm["stderr"]], [before.mean(), stats.sem(before.mean(1))])
    assert_allclose(arm["interval"], gaffke(before.mean(1), 0, 1), atol=0.003)
    assert_near_student(comparison["interval"], differences)
    assert_allclose([comparison[key] for key in ("difference", "stderr", "p_value")],
                    [differences.mean(), stats.sem(differences), sign_flips(differences)])


def case_small_steady_gain():
    before = np.tile(np.arange(5) < 2, (20, 1))
    after = np.arange(5) < 2 + (np.arange(20) < 15)[:, None]
    comparison = report(before, after)["comparisons"][0]
    assert comparison["outcome"] == "better"
    assert_near_student(comparison["interval"], after.mean(1) - before.mean(1))


def case_pass_at_k():
    tasks = [passes(1, repeats, 0.5)[0] for repeats in (6, 6, 6, 4, 2)]
    arm = report(tasks)["arms"][0]
    assert_allclose(arm["pass_rate"], np.mean([task.mean() for task in tasks]))
    assert arm["tasks_at_k"] == [5, 5, 4, 4, 3, 3]
    for k in range(1, 7):
        draws = [stats.hypergeom(len(task), task.sum(), k) for task in tasks if len(task) >= k]
        assert_allclose([arm["pass_at_k"][k - 1], arm["pass_all_k"][k - 1]],
                        np.mean([(draw.sf(0), draw.pmf(k)) for draw in draws], 0), atol=1e-12)


def case_mcnemar_and_holm():
    arms = [passes(60, 1, chance) for chance in (0.4, 0.7, 0.45, 0.6)]
    comparisons = report(*arms)["comparisons"]
    for comparison, arm in zip(comparisons, arms[1:]):
        wins, losses = int((arm > arms[0]).sum()), int((arm < arms[0]).sum())
        assert (comparison["wins"], comparison["losses"]) == (wins, losses)
        assert_allclose(comparison["p_value"], stats.binomtest(wins, wins + losses).pvalue)
        assert_agrees(comparison)
        level = 1 - comparison["confidence"]
        ends = np.array([tango(wins, losses, 60, level), student(arm[:, 0] * 1.0 - arms[0][:, 0], level)])
        assert_allclose(comparison["interval"], [ends.min(), ends.max()], atol=1e-7)
    ranked = sorted((comparison["p_value"], comparison["p_holm"]) for comparison in comparisons)
    raw, corrected = np.transpose(ranked)
    assert_allclose(corrected, np.minimum(np.maximum.accumulate(raw * [3, 2, 1]), 1))


def case_one_task():
    for a, a_total, b, b_total in ((2, 10, 9, 10), (0, 4, 4, 4), (3, 7, 11, 15), (5, 5, 5, 5)):
        summary = report([np.arange(a_total) < a], [np.arange(b_total) < b])
        assert_allclose(summary["arms"][0]["interval"], clopper_pearson(a, a_total), atol=1e-8)
        comparison, fisher = summary["comparisons"][0], stats.fisher_exact([[a, a_total - a], [b, b_total - b]])[1]
        assert fisher - 1e-9 <= comparison["p_value"] <= max(fisher * 1.3, 0.02)
        assert_agrees(comparison)
    for repeats in (6, 150):
        before, after = random.random((1, repeats)), random.random((1, repeats)) ** 0.8
        expected = stats.permutation_test((before[0], after[0]), lambda a, b, axis: b.mean(axis) - a.mean(axis),
                                          vectorized=True, n_resamples=20000, random_state=1).pvalue
        score = report(before, after, named=True)["comparisons"][0]["scores"]["x"]
        assert expected - 0.02 <= score["p_value"] <= expected + 0.1


def case_unbounded_scores():
    for tasks in (2, 8, 14, 40, 1100):
        before, after = random.normal(50, 9, (tasks, 1)), random.normal(50.5, 9, (tasks, 1))
        summary = report(before, after, named=True)
        change, differences = summary["comparisons"][0]["scores"]["x"], (after - before)[:, 0]
        assert_allclose(summary["arms"][0]["scores"]["x"]["interval"], student(before[:, 0]))
        assert_near_student(change["interval"], differences)
        expected = max(stats.ttest_1samp(differences, 0).pvalue, sign_flips(differences) if tasks < 100 else 0)
        assert_allclose(change["p_value"], expected, atol=0.015)


def case_pooled():
    cells = np.array([passes(40, 3, chance) for chance in (0.3, 0.3, 0.4, 0.8)])
    summary = report(*cells, agents=2)
    small, small_docs, large, large_docs = cells.mean(2)
    treatment, agent = summary["effects"]
    for change, differences in ((treatment, (small_docs - small + large_docs - large) / 2),
                                (agent, (large - small + large_docs - small_docs) / 2),
                                (treatment["interaction"], large_docs - large - small_docs + small)):
        assert_allclose(change["difference"], differences.mean())
        assert_near_student(change["interval"], differences)
        assert change["p_value"] >= stats.ttest_1samp(differences, 0).pvalue * (1 - 1e-6)
        assert_agrees(change)


def case_clusters():
    repos = random.integers(0, 7, 30)
    before, after = passes(30, 2, 0.4), passes(30, 2, 0.6)
    summary = report(before, after, repos=[f"repo-{repo}" for repo in repos], options=["--cluster", "repo"])
    clusters, rates = np.unique(repos), before.mean(1)
    residuals = np.bincount(repos, rates - rates.mean())
    assert_allclose(summary["arms"][0]["stderr"],
                    math.sqrt((residuals ** 2).sum() * len(clusters) / (len(clusters) - 1)) / 30)
    comparison = summary["comparisons"][0]
    assert comparison["p_value"] >= sign_flips(np.bincount(repos, after.mean(1) - rates)[clusters]) - 1e-9
    assert_agrees(comparison)


def case_false_findings():
    """Three agents and two treatments, on 20 tasks with 5 repeats. EXPERIMENTS says how many to simulate."""
    experiments, found = int(os.environ.get("EXPERIMENTS", 15)), collections.Counter()
    for _ in range(experiments):
        ease = 0.1 + 0.6 * random.beta(0.5, 0.5, (20, 1))
        alike = report(*(passes(20, 5, ease) for _ in range(6)), agents=3)
        helped = report(*(passes(20, 5, ease + 0.2 * (arm % 2)) for arm in range(6)), agents=3)
        findings = {
            "effect of the treatment": alike["effects"][0]["p_holm"] < 0.05,
            "effect of some agent": any(effect["p_holm"] < 0.05 for effect in alike["effects"][1:]),
            "some pair of treatments": any(pair["p_holm"] < 0.05 for pair in alike["comparisons"][:3]),
            "interaction": helped["effects"][0]["interaction"]["differs"],
            "best of six equal arms": alike["best"]["outcome"] == "better",
            "best of three equal arms": helped["best"]["outcome"] == "better",
        }
        found.update({name: int(is_found) for name, is_found in findings.items()})
    for name, count in found.items():
        print(f"{name}: {count / experiments:.1%}")
        assert count <= stats.binom.isf(0.001, experiments, 0.05)


globals()[f"case_{sys.argv[1]}"]()
