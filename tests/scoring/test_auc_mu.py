"""AUC-mu, against scikit-learn and a loop over pairs of items."""

from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from textclf_tasks import measure
from textclf_tasks.prompting.blocks import Blocks
from textclf_tasks.spec.labels import LabelSpace

SEEDS = st.integers(0, 10**6)


def drawn(seed, count=48):
    """Gold classes, of which some are rare, and scores with ties."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, 6)
    gold = np.r_[0, 1, rng.choice(classes, count - 2, p=rng.dirichlet(np.ones(classes)))]
    return gold, rng.integers(-3, 3, (count, classes)) + np.eye(classes)[gold]


def auc_mu(gold, scores, blocks=None):
    return measure("auc_mu", gold, scores, LabelSpace(tuple("abcde")[: scores.shape[1]]), blocks)


def by_pairs(gold, scores, prompts):
    outcomes = defaultdict(list)
    for a, b in product(range(len(gold)), repeat=2):
        i, j = gold[a], gold[b]
        if i < j and prompts[a] == prompts[b]:
            gap = (scores[a, i] - scores[a, j]) - (scores[b, i] - scores[b, j])
            outcomes[i, j].append((np.sign(gap) + 1) / 2)
    return np.mean([np.mean(each) for each in outcomes.values()]) if outcomes else None


def jackknife(gold, scores, prompts, units):
    kept = (units != unit for unit in np.unique(units))
    values = [by_pairs(gold[rows], scores[rows], prompts[rows]) for rows in kept]
    values = [by_pairs(gold, scores, prompts) if each is None else each for each in values]
    return np.sqrt((len(values) - 1) * np.var(values))


@given(SEEDS)
def test_on_a_plain_task_it_is_the_mean_auc_over_pairs_of_classes(seed):
    gold, scores = drawn(seed)
    aucs = []
    for i, j in combinations(np.unique(gold), 2):
        rows = np.isin(gold, (i, j))
        aucs.append(roc_auc_score(gold[rows] == i, scores[rows, i] - scores[rows, j]))
    assert auc_mu(gold, scores).value == pytest.approx(np.mean(aucs))


@pytest.mark.parametrize("seed", range(8))
def test_its_error_is_the_jackknife_over_items_or_over_blocks(seed):
    gold, scores = drawn(seed)
    place, one = np.arange(48), np.zeros(48)
    assert auc_mu(gold, scores).stderr == pytest.approx(jackknife(gold, scores, one, place))
    estimate = auc_mu(gold, scores, Blocks(place // 8, have_own_shots=True))
    assert estimate.stderr == pytest.approx(jackknife(gold, scores, place // 8, place // 8))


@given(SEEDS, st.booleans())
def test_in_blocks_it_pairs_the_items_of_one_prompt_and_ignores_that_prompts_bias(seed, has_shots):
    gold, scores = drawn(seed)
    blocks = Blocks(np.arange(48) // 7, 3, has_shots)
    prompts = blocks.numbers if has_shots else blocks.numbers % 3
    value = auc_mu(gold, scores, blocks).value
    assert value == pytest.approx(by_pairs(gold, scores, prompts))
    scores[prompts == 1, 0] += 9
    assert auc_mu(gold, scores, blocks).value == pytest.approx(value)


def test_an_invalid_answer_loses_its_pairs_and_one_class_has_no_value():
    gold, scores = np.array([0, 0, 1, 1]), np.array([[0, -np.inf], [0, -1], [-1, 0], [-2, 0]])
    assert auc_mu(gold, scores).value == 1
    scores[0] = scores[3] = -np.inf
    assert auc_mu(gold, scores).value == 0.25
    assert np.isnan(auc_mu(gold[:2], scores[:2]).value)
