import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from textclf_tasks import measure
from textclf_tasks.lab.analysis.scores import majority_predictions
from textclf_tasks.scoring.estimates import sum_over_tasks, text_clusters
from textclf_tasks.spec.labels import LabelSpace

FIVE = LabelSpace(tuple("abcde"))
pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 4)), min_size=2, max_size=25)


def error_of_sum(tasks, texts):
    return sum_over_tasks(tasks, text_clusters(texts)).stderr


def macro_f1(gold, pred):
    return metrics.f1_score(gold, pred, labels=sorted(set(gold)), average="macro", zero_division=0)


@given(pairs)
def test_accuracy_and_macro_f1_equal_scikit_learn(items):
    gold, pred = np.array(items).T
    accuracy = measure("acc", gold, pred, FIVE)
    assert accuracy.value == pytest.approx(metrics.accuracy_score(gold, pred))
    assert accuracy.stderr == pytest.approx(stats.sem(gold == pred), abs=1e-12)
    assert measure("macro_f1", gold, pred, FIVE).value == pytest.approx(macro_f1(gold, pred))
    assert measure("invalid_rate", gold, pred, FIVE).value == pytest.approx((pred < 0).mean())


def test_the_error_of_macro_f1_is_the_jackknife_of_scikit_learn():
    gold, pred = np.random.default_rng(0).integers(0, 5, (2, 40))
    without = [macro_f1(np.delete(gold, item), np.delete(pred, item)) for item in range(40)]
    assert measure("macro_f1", gold, pred, FIVE).stderr == pytest.approx(
        np.sqrt(39 * np.var(without))
    )


@given(st.integers(0, 10**6), st.sampled_from([2, 5, 70]))
def test_multi_label_metrics_equal_scikit_learn(seed, classes):
    gold, pred = (np.random.default_rng(seed).random((2, 12, classes)) < 0.4).astype(int)
    pred[:4] = gold[:4]
    labels = LabelSpace(tuple(map(str, range(classes))), multilabel=True)
    present = np.flatnonzero(gold.any(axis=0))
    expected = {
        "micro_f1": metrics.f1_score(gold, pred, average="micro", zero_division=0),
        "macro_f1": metrics.f1_score(gold, pred, labels=present, average="macro", zero_division=0),
        "exact_match": metrics.accuracy_score(gold, pred),
        "hamming_loss": metrics.hamming_loss(gold, pred),
    }
    assert {name: measure(name, gold, pred, labels).value for name in expected} == pytest.approx(
        expected
    )


@given(pairs)
def test_tree_metrics_equal_scikit_learn_over_the_sets_of_ancestors(items):
    gold, pred = np.array(items).T
    tree = LabelSpace(tuple("abcde"), (("x",), ("x",), ("y", "z"), ("y",), ()))
    # Columns: x, y, z, a, b, c, d, e. The last row is an invalid answer.
    paths = np.array([list(map(int, row)) for row in
        ("10010000", "10001000", "01100100", "01000010", "00000001", "00000000")])  # fmt: skip
    expected = metrics.f1_score(paths[gold], paths[pred], average="micro", zero_division=0)
    assert measure("hierarchical_f1", gold, pred, tree).value == pytest.approx(expected)
    top = np.array(["x", "x", "y", "y", "e", "invalid"])
    assert measure("acc_level1", gold, pred, tree).value == pytest.approx(
        (top[gold] == top[pred]).mean()
    )
    assert measure("acc_level3", gold, pred, tree).value == pytest.approx((gold == pred).mean())


def test_tasks_that_share_their_items_do_not_shrink_the_error_of_their_mean():
    gold, pred = np.random.default_rng(0).integers(0, 2, (2, 50))
    task = measure("acc", gold, pred, FIVE)
    first, second = [f"a{item}" for item in range(50)], [f"b{item}" for item in range(50)]
    assert error_of_sum([task * 0.5] * 2, [first, first]) == pytest.approx(task.stderr)
    assert error_of_sum([task * 0.5] * 2, [first, second]) == pytest.approx(task.stderr / 2**0.5)


def test_the_multi_label_floor_may_say_yes_to_everything():
    gold = np.eye(3, dtype=int)
    assert majority_predictions("micro_f1", gold, LabelSpace(tuple("abc"), multilabel=True)).all()
