import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from textclf_tasks.lab.analysis.triage import fewest_items, triage
from textclf_tasks.lab.runs.run import confidence


def lower_bound(right, count):
    return binomtest(right, count, alternative="greater").proportion_ci(0.95, "exact").low


@given(
    st.integers(0, 10**6), st.integers(60, 900), st.sampled_from([0.8, 0.9, 0.95]), st.booleans()
)
def test_the_threshold_meets_scipys_clopper_pearson_bound(seed, count, target, has_ties):
    generator = np.random.default_rng(seed)
    sure = generator.uniform(0.5, 1, count) ** 0.5
    sure = sure.round(1) if has_ties else sure
    is_right = generator.random(count) < sure
    found = triage(sure, is_right, target)
    if found.is_met:
        taken = is_right[sure > found.threshold]
        assert (found.taken, found.wrong) == (len(taken), (~taken).sum())
    assert (lower_bound(found.taken - found.wrong, found.taken) >= target) == found.is_met


def test_searching_thresholds_keeps_the_risk():
    """Every threshold is just under the target, so any that passes is an error."""
    generator = np.random.default_rng(0)
    passed = [
        triage(generator.random(1000), generator.random(1000) < 0.899, 0.9).is_met
        for _ in range(400)
    ]
    assert 0 < np.mean(passed) < 0.07


def test_it_stops_at_the_first_set_that_fails_though_a_later_one_would_pass():
    is_right = np.ones(2000, bool)
    is_right[300:330] = False
    assert lower_bound(1970, 2000) > 0.95
    assert 250 < triage(-np.arange(2000.0), is_right, 0.95).taken <= 330


def test_too_few_items_give_no_threshold_and_invalid_answers_do_not_count():
    assert lower_bound(58, 58) < 0.95 < lower_bound(59, 59)
    assert fewest_items(0.95) == 59
    sure, right = np.linspace(0, 1, 59), np.ones(59, bool)
    assert triage(sure, right, 0.95) == (-np.inf, 59, 0)
    sure[0] = np.nan
    assert triage(sure, right, 0.95) is None


def test_confidence_is_the_predictions_own():
    scores, pred = np.log([[0.2, 0.5, 0.3]] * 3), np.array([1, 2, -1])
    assert confidence(scores, pred, True) == pytest.approx([0.5, 0.3, np.nan], nan_ok=True)
    assert confidence(scores, pred, False)[0] == pytest.approx(np.log(0.5 / 0.3))
    odds = np.log([[9, 1 / 4]])
    assert confidence(odds, np.array([[1, 0]]), True) == pytest.approx([0.8])
