"""A run: one system's predictions for some items, with all that says how they were made."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from textclf_tasks.backends.hosted.budget import Prices
from textclf_tasks.corpora.corpus import Corpus, Example
from textclf_tasks.corpora.splits import COPY_COLUMN, first_copies
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, Blocks
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.estimates import Estimate, numbered_copies
from textclf_tasks.scoring.metrics import AUC_MU, METRICS, measure, total_counts
from textclf_tasks.spec.config import RunConfig
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.signature import Description, Signature

_STEP = re.compile(
    r"(?<![a-z])(?:checkpoint|ckpt|step|iter)s?[-_=]?(\d{1,15})(?!\d)", re.IGNORECASE
)
COLUMNS = {
    **dict.fromkeys(("gold", "pred"), np.int16),
    **dict.fromkeys(("scores", "prior", "adjusted"), np.float32),
}
# The releases whose files can be read. The first two both called themselves 0.1.0.
RELEASES = ("first release", "release 0.1.0", "release 0.3.0", "this release")
THIS_RELEASE = len(RELEASES) - 1
_PACKAGES = ("textclf-tasks", "lm_eval", "transformers", "torch", "numpy", "scikit-learn")


class TrainingStage(NamedTuple):
    series: str  # the training run
    label: str  # what tables call this checkpoint
    step: int | None

    @classmethod
    def of(cls, series: str, checkpoint: str, joint: str = "/") -> "TrainingStage":
        found = _STEP.search(checkpoint)
        return cls(series, f"{series}{joint}{checkpoint}", int(found[1]) if found else None)


def training_stage_of(arguments: Mapping[str, Any]) -> TrainingStage | None:
    """Returns the training stage that the name of a folder or a revision shows, if any."""
    for key in ("peft", "pretrained"):
        if isinstance(place := arguments.get(key), str | Path):
            path = Path(place).expanduser()
            if _STEP.search(path.name) and path.is_dir():
                return TrainingStage.of(path.resolve().parent.name, path.name)
    if _STEP.search(revision := str(arguments.get("revision", ""))):
        return TrainingStage.of(Path(str(arguments.get("pretrained", "model"))).name, revision, "@")
    return None


@cache
def package_versions() -> dict[str, str]:
    found = (next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES)
    return {name: each.version for name, each in zip(_PACKAGES, found, strict=True) if each}


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class RunDetails:
    """What a record keeps of a run that is not signed. A field at its default is not stored."""

    parameters: int | None = None
    seconds_per_item: float | None = None  # on the `device`
    device: str = ""
    prices: Prices | None = None
    served: str = ""  # the model's name in a server's replies
    stage: TrainingStage | None = None
    gen_kwargs: Mapping[str, str] = field(default_factory=dict)  # the user's, less any secret
    hub_names: Mapping[str, str] = field(default_factory=dict)  # a baseline's encoders, in full
    code: Mapping[str, str] = field(default_factory=dict)  # a digest of each plug-in's function
    margins: bool = False  # Imported scores only rank the classes.
    shots_unknown: bool = False  # It was imported with no word of what examples it saw.
    shots_fit: Mapping[str, float] = field(default_factory=dict)  # where prompts were cut
    renamed: str = ""  # when the model last got another name
    was: str = ""  # its name before that

    def __or__(self, other: "RunDetails") -> "RunDetails":
        return replace(self, **other._given())

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def to_json(self) -> dict[str, Any]:
        stored = self._given()
        if self.prices:
            stored["prices"] = self.prices.stored
        if self.stage:
            stored["stage"] = self.stage._asdict()
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunDetails":
        details = replace(
            cls(**stored),
            prices=Prices.parse(stored["prices"]) if "prices" in stored else None,
            stage=TrainingStage(**stored["stage"]) if "stage" in stored else None,
        )
        series, label, step = details.stage or ("", "", None)
        names = details.served, details.renamed, details.was
        texts = series, label, details.device, *names, *details.code.values()
        mappings = details.gen_kwargs, details.hub_names, details.shots_fit
        seconds = details.seconds_per_item or 0
        if not (
            all(isinstance(each, str) for each in texts)
            and all(isinstance(each, Mapping) for each in mappings)
            and all(map(_is_count_or_none, (step, details.parameters)))
            and 0 <= seconds < 1e9
        ):
            raise ValueError("its details are damaged")
        return details


@dataclass(frozen=True, eq=False)
class Run:
    description: Description
    model: Model
    ids: Sequence[str]
    gold: np.ndarray
    pred: np.ndarray
    scores: np.ndarray | None = None
    prior: np.ndarray | None = None
    share_cut: float | None = None  # of the prompts; today such a run is refused
    created: str = field(default_factory=now)
    packages: Mapping[str, str] = field(default_factory=package_versions)
    # All that an lm-eval result without samples has: the value and error of each metric.
    reported: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    path: Path | None = None
    adjusted: np.ndarray | None = None  # the scores after a plugin's calibration
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # any others, a row an item
    details: RunDetails = field(default_factory=RunDetails)
    # These are never stored. The first three are found when its header is upgraded.
    release: int = THIS_RELEASE  # that stored it, counted from the first
    is_outdated: bool = False  # A later correction may have changed its results.
    caveat: str = ""  # what a reader should be told of how it was stored
    # The others are found when it is loaded beside other runs.
    is_disputed: bool = False  # Others give its items other gold labels, and the data is missing.
    wording: str = ""  # what tells it from other wordings of its template
    variant: str = ""  # what tells it from runs of its system that were made in another way

    @property
    def config(self) -> RunConfig:
        return self.description.config

    @property
    def signature(self) -> Signature:
        return self.description.signature

    @property
    def template_name(self) -> str:
        number = self.signature.as_dict().get("prompt_format")
        return (self.signature.template or "") + (f", format {number}" if number else "")

    @property
    def has_items(self) -> bool:
        return len(self.ids) > 0

    def reply_column(self, name: str) -> np.ndarray | None:
        """Returns a numeric column about a prompted model's replies. Other systems have none."""
        values = self.columns.get(name) if self.signature.mode_info.prompted else None
        return values if values is not None and values.dtype.kind in "iuf" else None

    @property
    def blocks(self) -> Blocks | None:
        return Blocks.of(self.description, self.columns.get(BLOCK_COLUMN))

    @cached_property
    def copies(self) -> np.ndarray | None:
        """A number for each item's text, if some are equal."""
        return numbered_copies(self.columns.get(COPY_COLUMN))

    @property
    def decision(self) -> Decision:
        return Decision.of(self.description, self.blocks)

    def estimate(self, metric: str) -> Estimate:
        if metric not in self._estimates:
            answers: Any = self.scores if metric == AUC_MU else self.pred
            labels, units = self.description.labels, (self.blocks, self.copies)
            self._estimates[metric] = measure(metric, self.gold, answers, labels, *units)
        return self._estimates[metric]

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        return {}

    @property
    def auc_mu(self) -> tuple[float, float] | None:
        """The value and the standard error of AUC-mu, if the run has one."""
        has_scores = self.scores is not None and not self.description.labels.multilabel
        found = self.value_and_error(AUC_MU) if has_scores or AUC_MU in self.reported else None
        return found if found and np.isfinite(found[0]) else None

    def value(self, metric: str) -> float:
        """Returns a metric alone, which is quicker than with its error."""
        counts = total_counts(METRICS[metric], self.gold, self.pred, self.description.labels)
        return float(METRICS[metric].value(counts))

    def value_and_error(self, metric: str) -> tuple[float, float]:
        if not self.has_items:
            return self.reported[metric]
        estimate = self.estimate(metric)
        return estimate.value, estimate.stderr

    @cached_property
    def headline(self) -> tuple[float, float]:
        """The value and the standard error of the task's main metric."""
        return self.value_and_error(self.description.metric)

    @property
    def states_probabilities(self) -> bool:
        """Whether the scores are probabilities, and not margins that only rank the classes."""
        return self.signature.scoring_info.is_probability and not self.details.margins

    def probabilities(self) -> np.ndarray | None:
        """Returns each class's probability after calibration. It needs no plugin's code."""
        adjusted = self._calibrated()
        if adjusted is None:
            return None
        # numpy reduces short rows far faster when they are stored by column.
        return self.decision.probabilities_from(np.asfortranarray(adjusted))

    def confidences(self) -> np.ndarray | None:
        if (adjusted := self._calibrated()) is None:
            return None
        return confidence(adjusted, self.pred, self.states_probabilities)

    def _calibrated(self) -> np.ndarray | None:
        if self.adjusted is not None:
            return self.adjusted.astype(float)
        return None if self.scores is None else self.decision.adjusted(self.scores, self.prior)

    @property
    def is_right(self) -> np.ndarray:
        """Whether each item is predicted correctly; in a multi-label task, on every label."""
        return np.asarray((self.pred == self.gold).reshape(len(self.ids), -1).all(axis=1))


def gold_of(examples: Sequence[Example], labels: LabelSpace) -> np.ndarray:
    """Returns the examples' class indices, or in a multi-label task their rows of 0 and 1."""
    index = {name: number for number, name in enumerate(labels.names)}
    if labels.multilabel:
        return np.array([[name in each.labels for name in index] for each in examples], np.int64)
    return np.array([index[each.labels[0]] for each in examples], np.int64)


def with_copies(run: Run, corpus: Corpus) -> Run:
    """Returns the run with the column that says which of its items are copies, if any are."""
    if not (firsts := first_copies(corpus, run.signature.split)):
        return run
    column = np.array([firsts.get(item, -1) for item in run.ids], np.int32)
    return replace(run, columns={**run.columns, COPY_COLUMN: column})


def as_stored(scores: ArrayLike) -> np.ndarray:
    """Returns scores in float32, unless that would tie two of a row, or lose one's size."""
    exact = np.asarray(scores)
    if exact.dtype == np.float32:
        return exact
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32)

    def pattern(values: np.ndarray) -> np.ndarray:
        ordered = np.sort(values, axis=1)
        return np.hstack([ordered[:, 1:] > ordered[:, :-1], values == 0, np.isinf(values)])

    return rounded if np.array_equal(pattern(exact), pattern(rounded)) else exact.astype(float)


def decided(run: Run) -> Run:
    """Returns the run with the predictions that its scores give, if it has any."""
    if run.scores is None:
        return run
    columns: dict[str, Any] = run.decision.columns(run.scores, run.prior)
    return replace(run, **columns)


def validated(run: Run) -> Run:
    """Returns the run, or raises `ValueError` if its parts contradict one another."""
    signature, labels = run.signature, run.description.labels
    if digest(list(run.ids)) != signature.items:
        raise ValueError(f"its {len(run.ids):,} items are not the {signature.n:,} that it signs")
    matrix = (signature.n, len(labels))
    shape, top = (matrix, 1) if labels.multilabel else (matrix[:1], len(labels) - 1)
    for name, values, lowest in (("gold", run.gold, 0), ("pred", run.pred, -1)):
        if values.shape != shape or values.min() < lowest or values.max() > top:
            raise ValueError(f"its {name} column does not fit its classes")
    for scores in (run.scores, run.prior, run.adjusted):
        if scores is not None and (scores.shape != matrix or np.isnan(scores).any()):
            raise ValueError("its scores do not fit its classes")
    blocks = run.columns.get(BLOCK_COLUMN, np.zeros(0))
    if signature.items_per_block and (blocks.shape != matrix[:1] or blocks.dtype.kind != "i"):
        raise ValueError("it lacks its items' blocks")
    copies = run.columns.get(COPY_COLUMN)
    if copies is not None and (copies.shape != matrix[:1] or copies.dtype.kind != "i"):
        raise ValueError(f"its {COPY_COLUMN} column does not fit its items")
    if run.adjusted is None and run.decision.needs_plugin:
        raise ValueError(f"it lacks the scores as {signature.calibration} adjusted them")
    _check_predictions(run)
    if run.description.metric not in labels.metrics:
        raise ValueError(f"its metric {run.description.metric!r} does not fit its classes")
    return run


def _is_count_or_none(value: object) -> bool:
    return value is None or (type(value) is int and 0 <= value < 10**16)


def _check_predictions(run: Run) -> None:
    mode, decision = run.signature.mode_info, run.decision
    if run.scores is None:
        if mode.prompted and not mode.generates:
            raise ValueError("it lacks the scores that its predictions came from")
        return
    if run.adjusted is not None and not decision.needs_plugin:
        raise ValueError("it has adjusted scores, and no plug-in that adjusted them")
    if run.prior is None and not decision.needs_plugin and decision.is_probed:
        raise ValueError("it lacks the prior that its calibration used")
    if wrong := decision.count_mismatches(run.pred, run.scores, run.prior, run.adjusted):
        raise ValueError(f"{wrong:,} of its predictions do not follow from its scores")


def confidence(adjusted: np.ndarray, pred: np.ndarray, is_probability: bool) -> np.ndarray:
    """Returns each prediction's probability, or else its margin; of several labels, the least."""
    from scipy.special import expit, softmax  # which reading a record should not wait for

    if pred.ndim == 2:
        lead = np.where(pred == 1, adjusted, -adjusted).min(axis=1)
        return np.where((pred < 0).any(axis=1), np.nan, expit(lead) if is_probability else lead)
    chosen = np.arange(adjusted.shape[1]) == pred[:, None]
    if is_probability:
        values = np.where(chosen, softmax(adjusted, axis=1), 0).sum(axis=1)
    else:
        chosen_score = np.where(chosen, adjusted, -np.inf).max(axis=1)
        values = chosen_score - np.where(chosen, -np.inf, adjusted).max(axis=1)
    return np.where(pred < 0, np.nan, values)
