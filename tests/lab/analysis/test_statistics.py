from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from support.runs import make_run

from textclf_tasks import Decision, measure
from textclf_tasks.lab.analysis import breakdown, intervals
from textclf_tasks.lab.analysis.intervals import mean_over_runs, mean_over_tasks
from textclf_tasks.lab.analysis.ranking import paired_test
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.runs.formatting import points
from textclf_tasks.scoring.estimates import standard_error
from textclf_tasks.spec.labels import LabelSpace

FOUR = LabelSpace(tuple("abcd"))
seeds = st.integers(0, 10**6)


def guesses(generator, gold, skill):
    return np.where(generator.random(len(gold)) < skill, gold, generator.integers(0, 4, len(gold)))


@given(st.integers(0, 60), st.integers(1, 60))
def test_mcnemar_and_wilson_equal_scipy(wins, losses):
    first = np.array([True] * wins + [False] * losses + [True] * 5)
    second = np.array([False] * wins + [True] * losses + [True] * 5)
    reference = stats.binomtest(wins, wins + losses)
    assert intervals.mcnemar(first, second) == pytest.approx(reference.pvalue)
    expected = reference.proportion_ci(method="wilson")
    assert intervals.wilson(reference.statistic, wins + losses) == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("size", [30, 100, 500])
def test_two_equally_good_runs_are_rarely_told_apart_by_macro_f1(size):
    generator, separated = np.random.default_rng(size), 0
    for _ in range(600):
        gold = generator.choice(4, size, p=[0.35, 0.29, 0.19, 0.17])
        pair = (measure("macro_f1", gold, guesses(generator, gold, 0.5), FOUR) for _ in "ab")
        scores = (mean_over_runs([("t", None, each)]) for each in pair)
        separated += intervals.difference(*scores).p < 0.05
    assert separated / 600 < 0.07


@given(seeds)
def test_with_one_seed_the_t_test_is_scipys_paired_one(seed):
    generator = np.random.default_rng(seed)
    gold = generator.integers(0, 4, 40)
    preds = guesses(generator, gold, 0.6), guesses(generator, gold, 0.4)
    gap = intervals.difference(
        *(mean_over_runs([("t", 1, measure("acc", gold, p, FOUR))]) for p in preds)
    )
    expected = stats.ttest_rel(*((pred == gold).astype(float) for pred in preds))
    assert (gap.p, gap.low, gap.high) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_holm_on_a_worked_example():
    assert intervals.holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx(
        [0.04, 0.09, 0.09, 0.025, 0.6]
    )


@given(seeds)
def test_the_breakdown_of_a_run_equals_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    gold = np.append(generator.integers(0, 3, 30), [0, 1, 2])
    scores = generator.normal(size=(33, 4)).round(1) + np.eye(4)[gold]
    pred, probabilities = Decision(FOUR).predict(scores), Decision(FOUR).probabilities(scores)
    assert (
        breakdown.confusion_matrix(gold, pred, FOUR)[:, :4]
        == metrics.confusion_matrix(gold, pred, labels=range(4))
    ).all()
    classes, averages = breakdown.class_scores(gold, pred, FOUR)
    scored = metrics.precision_recall_fscore_support
    np.testing.assert_allclose(
        np.array(classes).T, scored(gold, pred, labels=range(4), zero_division=0)
    )
    for name, labels in (("macro", [0, 1, 2]), ("micro", None), ("weighted", None)):
        assert averages[name][:3] == pytest.approx(
            scored(gold, pred, labels=labels, average=name, zero_division=0)[:3]
        )
    areas = {
        index: curve.auc for index, curve in breakdown.roc_curves(gold, probabilities, FOUR).items()
    }
    assert areas == pytest.approx(
        {c: metrics.roc_auc_score(gold == c, probabilities[:, c]) for c in range(3)}
    )
    confidence = breakdown.confidence_in(pred, probabilities)
    bins = breakdown.reliability(gold == pred, confidence)
    seen, stated = calibration_curve(gold == pred, probabilities.max(axis=1), n_bins=10)
    np.testing.assert_allclose([bins.accuracy, bins.confidence], [seen, stated])
    sizes = np.histogram(confidence, np.linspace(0, 1, 11))[0]
    assert bins.error == pytest.approx(np.average(abs(seen - stated), weights=sizes[sizes > 0]))


def test_top_down_decoding_follows_the_likelier_branch():
    tree = LabelSpace(tuple("abc"), (("x",), ("y",), ("y",)))
    scores = np.log([[0.4, 0.25, 0.35], [0.6, 0.3, 0.1]])
    assert Decision(tree).predict(scores).tolist() == [0, 0]
    assert Decision(tree, decoding="top_down").predict(scores).tolist() == [2, 0]


def favouring(generator, gold, ease, strength=1.5):
    """A seed's predictions. As real shots do, it favours some classes."""
    scores = ease + strength * generator.normal(size=4) + generator.normal(size=ease.shape) / 2
    return (scores + np.eye(4)[gold]).argmax(axis=1)


def over_seeds(generator, gold, ease, counts, metric="acc", first_seed=0):
    return mean_over_runs(
        [
            (
                template,
                first_seed + seed,
                measure(metric, gold, favouring(generator, gold, ease), FOUR),
            )
            for template, count in enumerate(counts)
            for seed in range(count)
        ]
    )


def items(generator, count):
    return generator.choice(4, count, p=[0.4, 0.3, 0.2, 0.1]), generator.normal(size=(count, 4))


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(2,), (5,), (5, 1)])
def test_intervals_cover_and_a_model_is_rarely_told_from_itself(counts):
    """A quick form of benchmarks/interval_coverage.py."""
    generator = np.random.default_rng(1)
    truth = np.mean([over_seeds(generator, *items(generator, 400), [1]).value for _ in range(2000)])
    trials, covered, separated = 300, 0, 0
    for _ in range(trials):
        drawn = items(generator, 400)
        first = over_seeds(generator, *drawn, counts)
        low, high = intervals.interval(first)
        covered += low < truth < high
        second = over_seeds(generator, *drawn, counts[-1:], first_seed=9)
        separated += intervals.difference(first, second).p < 0.05
    assert covered / trials > 0.92
    assert separated / trials < 0.07


@given(seeds, st.integers(2, 4))
def test_no_interval_is_narrower_than_the_items_alone_allow(seed, count):
    generator = np.random.default_rng(seed)
    tasks = [over_seeds(generator, *items(generator, 40), [count]) for _ in range(2)]
    mean = mean_over_tasks(tasks, [np.arange(40), 40 + np.arange(40)])
    for score in (*tasks, mean):
        alone = standard_error(score.mean.influence)
        low, high = intervals.interval(score)
        least = intervals.interval_from_error(score.value, alone, len(score.mean.influence))
        assert low <= least[0] and high >= least[1]


def test_two_seeds_that_agree_on_a_gap_of_one_item_prove_nothing():
    gold = np.zeros(20, dtype=int)

    def right_on(*spans):
        preds = (np.where(np.isin(np.arange(20), span), 0, 1) for span in spans)
        return mean_over_runs(
            [("t", n, measure("acc", gold, p, FOUR)) for n, p in enumerate(preds)]
        )

    gap = intervals.difference(
        right_on(range(11), range(9, 20)), right_on(range(10, 20), range(10))
    )
    assert gap.value == pytest.approx(0.05)
    assert gap.p > 0.1 and gap.low < 0


@given(seeds, st.integers(1, 25), st.integers(1, 3), st.sampled_from(["acc", "macro_f1"]))
@settings(max_examples=300)
def test_a_p_value_never_contradicts_its_interval(seed, size, count, metric):
    generator = np.random.default_rng(seed)
    base = make_run("a", 1, shots=1, limit=size)
    base = replace(base, description=replace(base.description, metric=metric))

    def entry(skill):
        signed = (replace(base.signature, seed=each) for each in range(count))
        runs = [
            replace(
                base,
                description=replace(base.description, signature=each),
                pred=guesses(generator, base.gold, skill),
            )
            for each in signed
        ]
        return Entry("a", runs)

    gap, _ = paired_test(entry(1), entry(generator.random()))
    assert (gap.p < 0.05) == (gap.low > 0 or gap.high < 0)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0.6125, "61.3"), (0.61249999999999, "61.3"), (-0.6125, "-61.3"), (-1e-5, "0.0")],
)
def test_a_half_is_rounded_one_way(value, shown):
    assert points(value) == shown
