"""Ranks, the marks of who may be the best, and AUC-mu's interval."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from support.runs import make_run

from textclf_tasks.lab.analysis.ranking import rank
from textclf_tasks.lab.analysis.scores import Entry

PLAIN, IN_BLOCKS = make_run("", 1), make_run("", 1, shots=4, items_per_block=10)


def ranking(rng, accuracies, run, spreads=None):
    """Systems that share each item's difficulty, and whose blocks differ by their own spread."""
    hardness, entries = rng.normal(size=100), []
    for number, accuracy in enumerate(accuracies):
        spread = spreads[number] if spreads else 0
        noise = hardness + rng.normal(size=100) + rng.normal(0, spread, 10)[np.arange(100) // 10]
        is_right = noise < special.ndtri(accuracy) * np.sqrt(2 + spread**2)
        pred = np.where(is_right, run.gold, (run.gold + 1) % 4)
        entries.append(Entry(str(number), [replace(run, pred=pred, scores=None)]))
    return rank("", None, None, entries, [])


@pytest.mark.parametrize(
    ("rivals", "run", "spreads"),
    [(1, PLAIN, None), (7, PLAIN, None), (5, IN_BLOCKS, [0.3, 0, 0.3, 0.6, 1, 0.3])],
)
def test_the_truly_best_is_marked_even_among_its_near_equals(rivals, run, spreads):
    rng = np.random.default_rng(rivals)
    trials = (ranking(rng, [0.601, *[0.6] * rivals], run, spreads) for _ in range(300))
    assert np.mean([each.entries["0"].is_top for each in trials]) >= 0.95


def test_the_marks_rule_out_more_rows_than_the_tests_of_all_pairs():
    rng = np.random.default_rng(0)
    trials = [ranking(rng, np.linspace(0.7, 0.45, 12), PLAIN).tested for _ in range(20)]
    marked = sum(entry.is_top for tested in trials for entry in tested)
    assert marked < 0.85 * sum(1 + len(tested[0].tied_with) for tested in trials)


@given(st.lists(st.tuples(st.floats(0.1, 0.9), st.floats(0, 2)), min_size=2, max_size=8))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_no_rank_or_mark_is_out_of_order(systems):
    accuracies, spreads = zip(*systems, strict=True)
    tested = ranking(np.random.default_rng(0), accuracies, IN_BLOCKS, spreads).tested
    right = [int(entry.runs[0].is_right.sum()) for entry in tested]
    assert [entry.rank for entry in tested] == [1 + sum(o > n for o in right) for n in right]
    lowest = min(n for n, entry in zip(right, tested, strict=True) if entry.is_top)
    assert [entry.is_top for entry in tested] == [n >= lowest for n in right]


def test_the_interval_of_auc_mu_covers_with_a_rare_class():
    rng, covered = np.random.default_rng(0), []
    truth = special.ndtr(2.2)  # Two items' leads lie 2 x 2.2 apart, with an SD of 2.
    for _ in range(300):
        gold = rng.choice(4, 100, p=[0.04, 0.32, 0.32, 0.32])
        scores = rng.normal(size=(100, 4)) + 2.2 * np.eye(4)[gold]
        low, high = Entry("", [replace(PLAIN, gold=gold, scores=scores)]).auc.interval
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.95
