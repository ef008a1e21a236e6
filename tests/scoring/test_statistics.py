import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from textclf_tasks import Decision, measure
from textclf_tasks.scoring import breakdown, intervals, paired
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
    assert paired.mcnemar(first, second) == pytest.approx(reference.pvalue)
    expected = reference.proportion_ci(method="wilson")
    assert intervals.wilson(reference.statistic, wins + losses) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_permutation_test_equals_scipys_exact_one(seed):
    generator = np.random.default_rng(seed)
    gold = np.arange(12) % 4
    first, second = guesses(generator, gold, 0.8), guesses(generator, gold, 0.2)

    def gap(a, b):
        return measure("macro_f1", gold, a, FOUR).value - measure("macro_f1", gold, b, FOUR).value

    differ = np.flatnonzero(first != second)

    def on_differing(a, b):
        one, other = first.copy(), second.copy()
        one[differ], other[differ] = a, b
        return gap(one, other)

    exact = stats.permutation_test(
        (first[differ], second[differ]), on_differing, permutation_type="samples"
    )
    assert paired.permutation("macro_f1", gold, first, second, FOUR) == pytest.approx(
        exact.pvalue, rel=0.3
    )


def test_a_plain_gap_survives_any_correction():
    generator = np.random.default_rng(0)
    gold = generator.integers(0, 4, 1000)
    pair = guesses(generator, gold, 0.8), guesses(generator, gold, 0.4)
    assert paired.permutation("macro_f1", gold, *pair, FOUR) < 1e-9


@given(seeds)
def test_with_one_seed_the_t_test_is_scipys_paired_one(seed):
    generator = np.random.default_rng(seed)
    gold = generator.integers(0, 4, 40)
    preds = guesses(generator, gold, 0.6), guesses(generator, gold, 0.4)
    gap = intervals.difference(
        *(intervals.replicate([("t", 1, measure("acc", gold, p, FOUR))]) for p in preds)
    )
    expected = stats.ttest_rel(*((pred == gold).astype(float) for pred in preds))
    assert (gap.p, gap.low, gap.high) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_holm_on_a_worked_example():
    assert paired.holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx(
        [0.04, 0.09, 0.09, 0.025, 0.6]
    )


@given(seeds, st.integers(1, 7))
def test_two_rows_share_a_letter_exactly_when_they_are_tied(seed, size):
    tied = np.random.default_rng(seed).random((size, size)) < 0.3
    tied = tied | tied.T | np.eye(size, dtype=bool)
    letters = paired.tie_letters(tied)
    assert [[bool(set(a) & set(b)) for b in letters] for a in letters] == tied.tolist()


@given(seeds)
def test_the_breakdown_of_a_run_equals_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    gold = np.append(generator.integers(0, 3, 30), [0, 1, 2])
    scores = generator.normal(size=(33, 4)).round(1) + np.eye(4)[gold]
    pred, probabilities = Decision(FOUR).predict(scores), Decision(FOUR).probabilities(scores)
    assert (
        breakdown.confusion(gold, pred, FOUR)[:, :4]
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


@pytest.mark.parametrize(
    ("metric", "count", "spread"), [("acc", 5, 0.08), ("macro_f1", 1, 0), ("macro_f1", 3, 0.03)]
)
def test_intervals_cover_and_equal_models_are_rarely_separated(metric, count, spread):
    """A quick form of benchmarks/interval_coverage.py."""
    generator = np.random.default_rng(1)
    trials, covered, separated = 500, 0, 0
    for _ in range(trials):
        gold = generator.integers(0, 4, 200)
        first, second = (
            intervals.replicate(
                [("t", seed, measure(metric, gold, guesses(generator, gold, skill), FOUR))
                 for seed, skill in enumerate(generator.normal(0.6, spread, count))]
            )
            for _ in range(2)
        )  # fmt: skip
        low, high = intervals.interval(first)
        covered += low < 0.7 < high
        separated += intervals.difference(first, second).p < 0.05
    assert 0.92 < covered / trials < 0.985
    assert separated / trials < 0.07
