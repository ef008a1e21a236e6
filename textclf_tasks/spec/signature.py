"""What a score depends on, apart from the model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from textclf_tasks.spec.config import RunConfig
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.seams import SIGNED_MODES, SIGNED_SCORINGS, Mode, Scoring

# Of the `Description` that results files and run records store.
DESCRIPTION_FORMAT = 4
PER_BLOCK, PER_ITEM, PER_RUN = "block", "item", "run"  # what has its own shots, in a run of blocks
# The fields that are derived, and no user's setting, as a message names them.
DERIVED_FIELDS = {
    "task": "the task",
    "version": "the task's version",
    "data": "the task's labelled data",
    "overlap": "whether items that copy training rows are scored",
    "n": "the number of items",
    "items": "the items",
    "prompt": "the task's wording",
    "chat": "the chat template",
    "system": "the --system_instruction",
    "generation": "the --gen_kwargs",
    "head": "the precision of the output head",
    "bos": "whether the backend adds a BOS token",
    "parser": "the parser of answers",
    "shots_per": "what has its own shots",
    "reads": "the texts that the baseline reads",
    "classes": "how the baseline weighs the classes of its shots",
    "epoch": "which of Inspect's repeats it is",
}
MODEL_FIELDS = ("chat", "head", "bos")  # the fields that are known only once it has loaded
IMPLIED_FIELDS = ("bos", "overlap")  # by the model or the data, so they tell no runs apart


@dataclass(frozen=True)
class Signature:
    """A run's settings. One that cannot change the score is None, so equal runs sign alike."""

    task: str
    version: int
    data: str
    split: str
    n: int
    items: str
    mode: str
    shots: int | None = None  # in all, unless `per_class`; None for all the training data
    sampler: str | None = None
    seed: int | None = None
    order: int | None = None
    shot_labels: str | None = None
    template: str | None = None
    prompt: str | None = None  # digest of the wording, the label words and the cut
    scoring: str | None = None
    calibration: str | None = None
    decoding: str | None = None
    thresholds: tuple[float, ...] | None = None
    chat: str | None = None
    multiturn: bool | None = None
    system: str | None = None
    generation: str | None = None
    # Any other option or field, so that a new one needs no field here.
    more: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, signed: Mapping[str, Any]) -> "Signature":
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in signed.items()
            if value is not None
        }
        more = tuple((key, values.pop(key)) for key in sorted(values.keys() - set(FIELDS)))
        return cls(**values, more=more)

    def as_dict(self) -> dict[str, Any]:
        pairs = [*((key, getattr(self, key)) for key in FIELDS), *self.more]
        return {key: value for key, value in pairs if value is not None}

    def settings(self) -> dict[str, Any]:
        """Returns the fields in which runs of one model can differ."""
        return {key: value for key, value in self.as_dict().items() if key not in IMPLIED_FIELDS}

    @property
    def items_per_block(self) -> int:
        return dict(self.more).get("items_per_block", 0)

    @property
    def per_class(self) -> bool:
        """Whether `shots` counts those of each class, as it does under shuffled numbers."""
        return bool(dict(self.more).get("per_class"))

    @property
    def shots_per(self) -> str | None:
        return dict(self.more).get("shots_per")

    @property
    def mode_info(self) -> Mode:
        return SIGNED_MODES[self.mode]

    @property
    def scoring_info(self) -> Scoring:
        return SIGNED_SCORINGS[self.scoring] if self.scoring else Scoring()

    def __str__(self) -> str:
        shown = self.as_dict()
        if self.thresholds:
            shown["thresholds"] = digest(self.thresholds)
        return "|".join(f"{key}:{value}" for key, value in shown.items())


FIELDS = tuple(each.name for each in fields(Signature) if each.name != "more")


@dataclass(frozen=True)
class Description:
    """A run's configuration and signature, with all that a reader needs to score its items."""

    config: RunConfig
    signature: Signature
    title: str
    metric: str
    labels: LabelSpace
    words: tuple[str, ...]
    task_file: str | None = None  # where a user's task was, to look its texts up
    # Where templates take turns: each one's name and words.
    templates: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def varies_by_block(self) -> bool:
        """Whether its items' prompts depend on their blocks."""
        return len(self.templates) > 1 or self.signature.shots_per == PER_BLOCK

    @property
    def words_by_template(self) -> list[tuple[str, ...]]:
        return [words for _, words in self.templates] or [self.words]

    def to_json(self) -> dict[str, Any]:
        signature = self.signature.as_dict()
        return {"format": DESCRIPTION_FORMAT, **asdict(self), "signature": signature}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Description":
        signature = Signature.of(stored["signature"])
        if signature.mode not in SIGNED_MODES or signature.scoring not in (None, *SIGNED_SCORINGS):
            raise ValueError("its mode or scoring is unknown; upgrade textclf-tasks to read it")
        title, metric = stored["title"], stored["metric"]
        labels, words = LabelSpace.from_json(stored["labels"]), tuple(stored["words"])
        templates = tuple((str(name), tuple(scored)) for name, scored in stored["templates"])
        config = RunConfig.from_json(stored["config"])
        return cls(config, signature, title, metric, labels, words, stored["task_file"], templates)
