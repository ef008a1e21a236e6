"""Declares what each sampler, mode, scoring, calibration and decoding needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.plugins import Function, Plugin, Registry

MakeProbes = Callable[[Sequence[str], Any], Sequence[str]]


@dataclass(frozen=True)
class Sampler(Plugin):
    kind = "sampler"
    shared: bool
    seeded: bool
    balanced: bool
    embeds: bool
    needs_model: bool

    def hint(self, error: BaseException) -> str:
        if isinstance(error, TypeError) and "positional argument" in str(error):
            return "; a sampler takes (pool, item, k, rng), and `score` too with needs_model=True"
        lacks_item = self.shared and "'NoneType'" in str(error)
        return "; with shared=True, `item` is None" if lacks_item else ""


@dataclass(frozen=True)
class Calibration(Plugin):
    kind = "calibration"
    probes: tuple[str, ...] | MakeProbes
    probes_cue: bool
    combine: Callable[[Any], Any] | None
    per_item: bool
    freeze: Callable[[Any, Any], Any] | None

    @property
    def is_probed(self) -> bool:
        return bool(self.probes) or self.probes_cue


SAMPLERS = Registry(Sampler, ours="textclf_tasks.prompting.samplers")
CALIBRATIONS = Registry(Calibration, ours="textclf_tasks.scoring.calibrations", later=["log_batch"])


def register_sampler(
    name: str,
    version: int = 1,
    *,
    shared: bool = False,
    seeded: bool = True,
    balanced: bool = False,
    embeds: bool = False,
    needs_model: bool = False,
) -> Callable[[Function], Function]:
    """Registers `function(pool, item, k, rng)`, which returns k examples of the pool, in order.

    A `shared` sampler gets None for the item, and runs once instead of for every item.
    `seeded=False` promises that it ignores `rng`, so that a sweep runs one seed.
    `balanced` promises that it takes from each class alike, which `per_class` needs.
    One that `embeds` may call `pool.by_meaning(text)`, and its runs sign the `shot_encoder`.
    One that `needs_model` gets a fifth argument, `score(shots, texts)`, which returns the model's
    log-probabilities after those shots: a row for each text, and a column for each class.
    """
    return SAMPLERS.decorator(name, version, shared, seeded, balanced, embeds, needs_model)


def register_calibration(
    name: str,
    version: int = 1,
    *,
    probes: Sequence[str] | MakeProbes = (),
    probes_cue: bool = False,
    combine: Callable[[Any], Any] | None = None,
    per_item: bool = False,
    freeze: Callable[[Any, Any], Any] | None = None,
) -> Callable[[Function], Function]:
    """Registers `function(scores, prior)`, which returns adjusted scores of the same shape.

    `probes` are texts that the model scores in an item's place, or `function(texts, rng)` that
    makes them from the training texts. `probes_cue` adds the template's `probe`, or its cue alone.
    `combine` makes an item's row of `prior` from the probes' rows of scores; by default that is
    the log of their mean distribution. With no probe, `prior` is None.
    `per_item` promises that each row is adjusted without the others. Failing that, `predict` needs
    `freeze(scores, prior)`, which makes such a function from the rows of a run.
    """
    if not callable(probes):
        probes = as_probes(name, probes)
    return CALIBRATIONS.decorator(name, version, probes, probes_cue, combine, per_item, freeze)


def as_probes(name: str, texts: Any) -> tuple[str, ...]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise TextclfError(f"the probes of the calibration {name!r} must be a list of texts")
    return tuple(texts)


class Mode(NamedTuple):
    """How a model gives its label. Here and below, `meaning` is a sentence for a report."""

    meaning: str = ""
    prompted: bool = True
    generates: bool = False  # The model writes an answer, so there are no scores.
    lists_tokens: bool = False  # Scores come from a server's list of likely first tokens.
    decides: bool = False  # A decision API gives each option a probability.

    @property
    def model_writes(self) -> bool:
        """Whether the model is asked for an answer, and so may give no label."""
        return self.generates or self.lists_tokens or self.decides


class Scoring(NamedTuple):
    meaning: str = ""
    label_first: bool = False  # The text is scored after the label.
    per_char: bool = False
    reuses: str | None = None  # the scoring whose saved scores this one only decides anew
    is_probability: bool = True
    per_token: bool = False

    @property
    def is_plain(self) -> bool:
        return not (self.label_first or self.per_char or self.per_token)


class Decoding(NamedTuple):
    meaning: str = ""
    by_level: bool = False


class ShotLabels(NamedTuple):
    meaning: str = ""
    drawn: bool = False
    shifted: bool = False


MODES = {
    "logprob": Mode(),
    "generate": Mode(
        "The model wrote its answer, and an answer with no label in it counts as wrong.",
        generates=True,
    ),
    "top_logprobs": Mode(
        "The labels were read from a server's list of its likeliest first tokens.",
        lists_tokens=True,
    ),
    "decision": Mode(
        "A decision API gave each label a probability, with the labels in changing order.",
        decides=True,
    ),
}
SCORINGS = {
    "direct": Scoring(),
    "per_char": Scoring(
        "Each label's score was divided by its length.", per_char=True, reuses="direct"
    ),
    "per_token": Scoring("Each label's score was divided by its number of tokens.", per_token=True),
    "channel": Scoring(
        "The text was scored after each label, and not the label after the text.", label_first=True
    ),
}
DECODINGS = {
    "flat": Decoding(),
    "top_down": Decoding("The class was found level by level in the class tree.", by_level=True),
}
SHOT_LABELS = {
    "gold": ShotLabels(),
    "random": ShotLabels("The examples in the prompt had random labels.", drawn=True),
    "flipped": ShotLabels("The examples in the prompt had wrong labels.", shifted=True),
}
WORDS, LETTERS = "words", "letters"
IN_TURN = "in_turn"  # in place of a template's name, where they take turns by block
OWN_WORDS, UNRELATED, SHUFFLED = "own", "unrelated", "shuffled"
NUMBERED = "numbered"  # in place of a template's name, where shuffled numbers are the labels
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

# What a system that reads no prompt signs. No option can ask for these.
TRAINED, IMPORTED, MARGIN = "trained", "imported", "margin"
SIGNED_MODES = MODES | {
    TRAINED: Mode(prompted=False),
    IMPORTED: Mode("The predictions were made elsewhere, and imported from a file.", False),
}
SIGNED_SCORINGS = SCORINGS | {MARGIN: Scoring(is_probability=False)}
