"""How much of a score's variation comes from items, shots, their order and templates."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from textclf_tasks.scoring.metrics import measure
from textclf_tasks.spec.labels import LabelSpace


def majority_predictions(metric: str, gold: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """The commonest class of these items, for each of them.

    In a multi-label task, the best of a few constant answers: F1 rewards saying yes.
    """
    predictions = [np.bincount(gold.ravel()).argmax()]
    if labels.multilabel:
        predictions = [gold.mean(axis=0) > floor for floor in (0.5, 0.25, 0.1, 0)]
    constants = (np.broadcast_to(answer, gold.shape).astype(gold.dtype) for answer in predictions)
    return max(constants, key=lambda pred: measure(metric, gold, pred, labels).value)


def variance_components(
    scores: Mapping[tuple[Hashable, Hashable, Hashable], float], errors: Sequence[float]
) -> dict[str, float]:
    """The variance due to each source that was varied, by the method of moments.

    `scores` is keyed by template, seed and order, and `errors` holds the runs' standard errors.
    A seed's effect within one template counts as due to the shots.
    """
    nested: dict[Hashable, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (template, seed, _), score in scores.items():
        nested[template][seed].append(score)
    components = {"items": float(np.mean(np.square(errors)))}
    reordered = [each for seeds in nested.values() for each in seeds.values() if len(each) > 1]
    order_noise = 0.0
    if reordered:
        components["order"] = float(np.mean([np.var(each, ddof=1) for each in reordered]))
        order_noise = components["order"] / float(np.mean(list(map(len, reordered))))
    means = [{seed: np.mean(each) for seed, each in seeds.items()} for seeds in nested.values()]
    rows = [[row[seed] for seed in sorted(row, key=str)] for row in means]
    spreads = [np.var(row, ddof=1) for row in rows if len(row) > 1]
    if spreads:
        components["shots"] = max(0.0, float(np.mean(spreads)) - order_noise)
    if len(rows) > 1:
        seed_noise = 0.0
        if spreads and all(row.keys() == means[0].keys() for row in means):
            # The templates share their seeds, so only the interaction blurs their means.
            table = np.array(rows)
            rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
            seed_noise = np.square(rest).sum() / np.prod(np.array(table.shape) - 1) / len(rows[0])
        elif spreads:
            seed_noise = float(np.mean(spreads) * np.mean([1 / len(row) for row in rows]))
        between = float(np.var(list(map(np.mean, rows)), ddof=1))
        components["templates"] = max(0.0, between - seed_noise)
    return components
