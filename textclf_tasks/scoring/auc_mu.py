"""AUC-mu (Kleiman and Page 2019): how well scores separate the classes, whatever their bias."""

import numpy as np

from textclf_tasks.prompting.blocks import Blocks
from textclf_tasks.scoring.estimates import Estimate

_LIMIT = 1e300  # stands for infinity, which cannot be subtracted from itself


def auc_mu(gold: np.ndarray, scores: np.ndarray, blocks: Blocks | None = None) -> Estimate:
    """Returns the mean, over classes i and j, of the AUC of score i minus score j on their items.

    Bias differs by prompt, so only items with the same one are paired. With no pair it is NaN.
    """
    count, classes = scores.shape
    prompts = np.unique(blocks.prompts if blocks else np.zeros(count), return_inverse=True)[1]
    by_block = bool(blocks and blocks.have_own_shots and prompts.any())
    units = prompts if by_block else np.arange(count)  # what the jackknife leaves out
    sizes = np.bincount(units)
    scores = scores.astype(float, order="F").clip(-_LIMIT, _LIMIT)
    is_invalid = scores.max(axis=1) == -_LIMIT
    total, occurring = 0.0, 0
    lower, vanishing = np.zeros((2, len(sizes)))  # without each unit: the AUCs' sum, and number
    for low in np.unique(gold)[:-1]:
        # An item of this class meets every higher class, and a higher item meets this class.
        members, others = np.flatnonzero(gold == low), np.flatnonzero(gold > low)
        higher = np.unique(gold[others])
        rows = np.concatenate([np.repeat(members, len(higher)), others])
        high = np.concatenate([np.tile(higher, len(members)), gold[others]]).astype(np.int64)
        is_own = gold[rows] == low
        lead = scores[rows, low] - scores[rows, high]
        lead = np.where(is_invalid[rows], np.where(is_own, -3, 3) * _LIMIT, lead)  # It loses.
        wins, pairs = _wins_and_pairs(high * count + prompts[rows], lead, is_own)
        all_wins, all_pairs = (np.bincount(high, each) / 2 for each in (wins, pairs))
        aucs = all_wins / np.maximum(all_pairs, 1)
        total, occurring = total + aucs.sum(), occurring + int((all_pairs > 0).sum())

        cells, cell = np.unique(units[rows] * classes + high, return_inverse=True)
        unit, met = np.divmod(cells, classes)
        counted = 2 if by_block else 1  # A block holds both items of each of its pairs.
        wins_left = all_wins[met] - np.bincount(cell, wins) / counted
        pairs_left = all_pairs[met] - np.bincount(cell, pairs) / counted
        lower += np.bincount(unit, aucs[met] - wins_left / np.maximum(pairs_left, 1), len(sizes))
        vanishing += np.bincount(unit, (all_pairs[met] > 0) & (pairs_left == 0), len(sizes))
    if not occurring:
        return Estimate(np.nan, np.full(count, np.nan), blocks)
    value, left = total / occurring, occurring - vanishing
    without = np.where(left > 0, (total - lower) / np.maximum(left, 1), value)
    influence = (without.mean() - without) * (len(sizes) - 1) / len(sizes)
    return Estimate(float(value), (influence / sizes)[units], blocks)


def _wins_and_pairs(groups: np.ndarray, lead: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """Counts each entry's pairs with its group's other side, and those that are in right order."""
    order = np.argsort(lead)
    order = order[np.argsort(groups[order], kind="stable")]
    groups, lead, is_own = groups[order], lead[order], is_own[order]
    starts_group = np.concatenate([[True], groups[1:] != groups[:-1], [True]])
    starts_tie = starts_group | np.concatenate([[True], lead[1:] != lead[:-1], [True]])
    owns_before = np.concatenate([[0], np.cumsum(is_own)])

    def opponents(starts: np.ndarray) -> list[np.ndarray]:
        """Counts the other side's entries before each entry's stretch, and up to its end."""
        edges, stretch = np.flatnonzero(starts), np.cumsum(starts[:-1])
        ends = edges[stretch - 1], edges[stretch]
        return [np.where(is_own, at - owns_before[at], owns_before[at]) for at in ends]

    start, end = opponents(starts_group)
    middle = np.add(*opponents(starts_tie)) / 2  # A tie counts as half.
    counts = np.empty((2, len(order)))
    counts[:, order] = np.where(is_own, middle - start, end - middle), end - start
    return counts
