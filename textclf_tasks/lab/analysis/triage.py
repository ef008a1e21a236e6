"""Which predictions are sure enough to take without review, and their share of the items."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from textclf_tasks.corpora.corpus import normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import Names, system_key
from textclf_tasks.lab.runs.run import Run

RISK = 0.05  # that the automatic rows' true accuracy is under the target
_FEWEST_MISTAKES = 4  # A test that allows fewer fails too often by chance.


class Triage(NamedTuple):
    """A confidence threshold, above which a row needs no review."""

    threshold: float  # infinite, if the first test failed
    taken: int  # the items above it; or else those of that test
    wrong: int

    @property
    def is_met(self) -> bool:
        return self.threshold < math.inf


def as_target(given: object) -> float:
    """Parses the value of `--target_accuracy`."""
    try:
        target = float(str(given))
    except ValueError:
        target = math.nan
    if not 0 < target < 1:
        raise TextclfError(
            f"--target_accuracy must be above 0 and under 1, such as 0.95, not {given!r}"
        )
    return target


def fewest_items(target: float) -> int:
    """Returns the fewest items that can show the target accuracy, if all are right."""
    return math.ceil(math.log(RISK) / math.log(target))


def triage(confidences: np.ndarray, is_right: np.ndarray, target: float) -> Triage | None:
    """Tests ever larger sets of the surest items, and stops at the first that fails.

    The sets and their order do not depend on the labels, so the risk holds for the whole search
    (Angelopoulos et al. 2021). With too few items it gives None.
    """
    from scipy.stats import binom  # which takes most of a second

    known = np.flatnonzero(~np.isnan(confidences))
    if len(known) < fewest_items(target):
        return None
    order = known[np.argsort(-confidences[known], kind="stable")]
    ranked, wrong = confidences[order], np.cumsum(~is_right[order])
    # The most mistakes in n items that keep the Clopper-Pearson bound at the target.
    allowed = binom.ppf(RISK, np.arange(1, len(order) + 1), 1 - target) - 1
    sizes = np.searchsorted(-ranked, -ranked[_sizes(allowed) - 1], side="right")  # with their ties
    failed = np.flatnonzero(wrong[sizes - 1] > allowed[sizes - 1])
    if len(failed) and not failed[0]:
        return Triage(math.inf, int(sizes[0]), int(wrong[sizes[0] - 1]))
    size = int(sizes[failed[0] - 1 if len(failed) else -1])
    return Triage(float(np.append(ranked, -np.inf)[size]), size, int(wrong[size - 1]))


def _sizes(allowed: np.ndarray) -> np.ndarray:
    """Returns the sizes to test: the smallest that allows each number of mistakes, then all."""
    count = len(allowed)
    sizes = np.append(np.flatnonzero(np.diff(allowed, prepend=-1)) + 1, count)
    start = max(count / 10, min(count / 5, sizes[: _FEWEST_MISTAKES + 1][-1]))
    return sizes[max(int(np.searchsorted(sizes, start, side="right")) - 1, 0) :]


def fair_confidences(run: Run, lookup: TaskLookup) -> tuple[np.ndarray | None, int]:
    """Returns the run's confidences, with NaN for copies, and their number.

    A copy of what the system trained on, or of an earlier item, says nothing of new texts.
    """
    confidences, data = run.confidences(), lookup.of(run)
    if confidences is None or not data:
        return confidences, 0
    items = [data.items[each] for each in run.ids]
    texts = [normalise(item.text) for item in items]
    firsts = dict(zip(reversed(texts), reversed(items), strict=True))
    is_copy = np.array([firsts[text] is not item for text, item in zip(texts, items, strict=True)])
    if run.signature.shots is None:  # No item is ever among its own shots.
        folds = {item.fold for item in items}
        seen = {fold: {normalise(e.text) for e in data.corpus.training(fold)} for fold in folds}
        is_copy |= [text in seen[item.fold] for text, item in zip(texts, items, strict=True)]
    return np.where(is_copy, np.nan, confidences), int(is_copy.sum())


def setup_key(run: Run) -> Hashable:
    """Returns what the runs of one model and setting share, whatever their split and items."""
    signed = run.signature.settings().items()
    return run.model.key, *(pair for pair in signed if pair[0] not in ("split", "n", "items"))


def largest_run(runs: Iterable[Run], split: str) -> Run | None:
    """Returns the run of this split with the most items; of equals, the newest."""
    of_split = (run for run in runs if run.signature.split == split)
    return max(of_split, key=lambda run: (len(run.ids), run.created), default=None)


class Automation(NamedTuple):
    task: str
    name: str
    target: float
    note: str = ""
    dev_share: float | None = None
    test_share: float | None = None
    test_items: int | None = None  # in that share
    test_accuracy: float | None = None


def automation(
    runs: Sequence[Run], names: Names, target: float, lookup: TaskLookup
) -> list[Automation]:
    """Returns the share of items that needs no review, for each system and seed."""
    same_setup = grouped((run for run in runs if run.has_items), setup_key).values()
    return [_of_setup(setup, names, target, lookup) for setup in same_setup]


def _of_setup(
    same_setup: Sequence[Run], names: Names, target: float, lookup: TaskLookup
) -> Automation:
    first, dev, test = (
        same_setup[0],
        largest_run(same_setup, "dev"),
        largest_run(same_setup, "test"),
    )
    shots = "all the data" if first.signature.shots is None else f"{first.signature.shots}-shot"
    name = ", ".join(filter(None, [names[system_key(first)], shots, first.template_name]))
    row = Automation(first.description.title, name, target)
    if first.scores is None:
        return row._replace(note="written answers have no confidence")
    confidences, copies = fair_confidences(dev, lookup) if dev else (None, 0)
    if not dev or confidences is None:
        return row._replace(note="needs a run with --split dev")
    left_out = f"copies of other rows left out of dev: {copies:,}" if copies else ""
    if not (found := triage(confidences, dev.is_right, target)):
        note = f"needs {fewest_items(target):,} dev items or more"
        return row._replace(note=f"{note}; {left_out}" if copies else note)
    share = (confidences > found.threshold).sum() / (len(confidences) - copies)
    row = row._replace(dev_share=float(share), note=left_out)
    if not found.is_met:
        row = row._replace(note="no threshold passes")
    on_test, copies = fair_confidences(test, lookup) if test else (None, 0)
    if not test or on_test is None:
        return row
    taken = on_test > found.threshold
    accuracy = float(test.is_right[taken].mean()) if taken.any() else None
    return row._replace(
        test_share=float(taken.sum() / max(len(taken) - copies, 1)),
        test_items=int(taken.sum()),
        test_accuracy=accuracy,
    )
