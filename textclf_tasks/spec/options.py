"""A run's options, each declared once. Signatures, flags, axes and row names follow from here."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from enum import Enum, auto
from string import ascii_uppercase
from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.labels import one_starts_another
from textclf_tasks.spec.plugins import Plugin, Registry
from textclf_tasks.spec.seams import (
    CALIBRATIONS,
    DECODINGS,
    IN_TURN,
    LETTERS,
    MODES,
    NUMBERED,
    OWN_WORDS,
    SAMPLERS,
    SCORINGS,
    SENTENCE_ENCODER,
    SHOT_LABELS,
    SHUFFLED,
    UNRELATED,
    WORDS,
    Mode,
)
from textclf_tasks.spec.task import ALL, NO_CUT, Limits, TaskSpec, as_limit
from textclf_tasks.spec.template import (
    Template,
    formats_of,
    numbered_template,
    with_unrelated_words,
)

DEFAULT_SEED = 1234  # lm-eval's own few-shot seed
MAX_ORDER = 10_000
SHOTS_TO_LEARN, BLOCK_TO_LEARN = 4, 20  # the defaults under shuffled numbers
PLUGIN_KEY = "plugin"  # in lm-eval's --metadata
UNSET = "none"  # undoes a task file's value, for an option that has no value by default
_CROSS_VALIDATED = ("mr", "subj")


class Affects(Enum):
    """The part of a run that an option changes."""

    ITEMS = auto()
    SHOTS = auto()
    TEXTS = auto()  # A baseline that learns from shots reads them as the prompt cuts them.
    LABELS = auto()  # A baseline follows it only in so far as it hides the classes' names.
    PROMPT = auto()
    DECISION = auto()  # Saved scores serve every value.


class Form(Enum):
    """How a sweep takes an option."""

    LIST = auto()
    COUNT = auto()  # how many, counted from 0; or a list
    SWITCH = auto()
    BLOCK = auto()  # one value, which has no flag


@dataclass(frozen=True)
class Option:
    """All that is declared of one option."""

    affects: Affects
    help: str
    # The choices, each with its meaning or a declaration that has one; or a function that parses.
    values: Mapping[str, Any] | Registry[Any] | Callable[[TaskSpec, Any], Any]
    axis: str = ""  # its name in a sweep, if that is another
    form: Form = Form.LIST
    per_model: bool = False  # A study may set it for one model, since backends differ in it.
    rewords: bool = False  # It changes the wording, though the template has not been edited.
    # How a row's name shows another value than the default. Without it, values share a row.
    row: str = ""
    meaning: str = ""  # of that name, where the values have none
    applies: Callable[["Options", TaskSpec], bool] = lambda *_: True  # Otherwise it is not signed.
    min_shots: int = 0  # With fewer it changes nothing, and is not signed.
    signs_default: bool = True  # A later option does not, so that earlier signatures stand.
    # What is signed, if that is not the value as given. None leaves the signature as it was.
    sign: Callable[["Options", TaskSpec], Any] | None = None

    def choices(self) -> list[str]:
        """Returns the built-in values, if they are a fixed set."""
        if isinstance(self.values, Registry):
            return list(self.values.builtins())
        return [] if callable(self.values) else list(self.values)

    def parse(self, name: str, task: TaskSpec, given: Any) -> Any:
        if isinstance(self.values, Registry):
            return self.values.get(given, f"for {task.name}").name
        if callable(self.values):
            return self.values(task, given)
        return choose(name, given, self.values, f"for {task.name}")

    def signed(self, name: str, options: "Options", task: TaskSpec) -> Any:
        return self.sign(options, task) if self.sign else getattr(options, name)

    def meaning_of(self, value: Any) -> str:
        """Returns a sentence on a value, if one is declared. It loads no user's plugin."""
        known = self.values.builtins() if isinstance(self.values, Registry) else self.values
        declared = known.get(value, "") if isinstance(known, Mapping) else self.meaning
        return declared if isinstance(declared, str) else declared.meaning


def declare(default: Any, *declaration: Any, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(*declaration, **details)})


class OptionConflict(TextclfError):
    """Options that are each valid, but mean nothing together."""


def _template(task: TaskSpec, given: Any) -> str:
    if given == IN_TURN or (given == NUMBERED and given not in task.templates):
        return str(given)
    return choose("template", given, task.templates, f"for {task.name}")


def _order(_: TaskSpec, given: Any) -> int:
    order = as_integer("order", given)
    if order > MAX_ORDER:
        raise TextclfError(f"order must be from 0 to {MAX_ORDER:,}, not {order}")
    return order


def _percent(_: TaskSpec, given: Any) -> int:
    digits = str(given).strip().removesuffix("%").strip()
    if not digits.isdecimal() or len(digits) > 3 or int(digits) > 100:
        raise TextclfError(f"percent_correct must be a whole number from 0 to 100, not {given!r}")
    return int(digits)


def _format_number(options: "Options", task: TaskSpec) -> int | None:
    """Returns the format's number, or None for the original. Past the last, numbers start again."""
    number = options.prompt_format
    if options.takes_turns:  # Each template counts its own.
        return number or None
    return (number and number % len(formats_of(options.written_template(task)))) or None


def _thresholds(task: TaskSpec, given: Any) -> tuple[float, ...] | None:
    if not task.labels.multilabel:
        return None
    names = task.labels.names
    if not isinstance(given, Mapping):
        given = dict.fromkeys(names, given)
    cutoffs = dict.fromkeys(names, 0.5)
    for label, value in given.items():
        name = choose("label", label, names, "in thresholds")
        try:
            cutoffs[name] = float(value)
        except (TypeError, ValueError):
            cutoffs[name] = -1
        if not 0 <= cutoffs[name] <= 1:
            raise TextclfError(f"the threshold of {name!r} must be from 0 to 1, not {value!r}")
    return tuple(cutoffs.values())


def _scores_classes(options: "Options", task: TaskSpec) -> bool:
    return not options.generates and not task.labels.multilabel


def _signed_end(options: "Options", task: TaskSpec) -> bool | None:
    if options.ends_labels(task):
        return True
    return False if replace(options, label_end=None).ends_labels(task) else None


def _limit(name: str, unit: str) -> Any:
    def sign(options: "Options", task: TaskSpec) -> int | str | None:
        limit = getattr(options.limits(task), name)
        if limit == getattr(task, name):
            return None
        return ALL if limit == NO_CUT else limit

    return declare(
        None,
        Affects.TEXTS,
        f"cut texts at this many {unit}, or all for no cut",
        lambda _, given: as_limit(name, given),
        row=f"{name}={{}}",
        sign=sign,
    )


@dataclass(frozen=True)
class Options:
    template: str = declare(MISSING, Affects.PROMPT, "the wording", _template, axis="templates")
    split: str = declare(
        "test", Affects.ITEMS, "the items to score", dict.fromkeys(("test", "dev", "train"), "")
    )
    sampler: str = declare(
        "balanced", Affects.SHOTS, "how shots are chosen", SAMPLERS, axis="samplers", row="{} shots"
    )
    per_class: bool = declare(
        False,
        Affects.SHOTS,
        "count the shots of each class",
        lambda _, given: as_flag("per_class", given),
        form=Form.SWITCH,
        applies=lambda options, _: options.hides_classes,  # Otherwise the signature has the total.
    )
    order: int | None = declare(
        None, Affects.SHOTS, "orders of the same shots", _order, axis="orders", form=Form.COUNT
    )
    shot_labels: str = declare(
        "gold", Affects.SHOTS, "the labels that shots show", SHOT_LABELS, row="{} labels"
    )
    mode: str = declare(
        "logprob",
        Affects.PROMPT,
        "how the model answers",
        MODES,
        per_model=True,
        rewords=True,
        row="{}",
    )
    scoring: str = declare(
        "direct", Affects.PROMPT, "what is scored", SCORINGS, row="{}", applies=_scores_classes
    )
    calibration: str = declare(
        "none",
        Affects.DECISION,
        "how scores are adjusted",
        CALIBRATIONS,
        row="{}",
        applies=_scores_classes,
    )
    decoding: str = declare(
        "flat",
        Affects.DECISION,
        "how a class tree is read",
        DECODINGS,
        row="{}",
        applies=lambda options, task: _scores_classes(options, task) and bool(task.labels.parents),
    )
    thresholds: tuple[float, ...] | None = declare(
        None,
        Affects.DECISION,
        "when a label is on",
        _thresholds,
        form=Form.BLOCK,
        row="thresholds",
        meaning="Each label had its own threshold.",
    )
    label_end: bool | None = declare(
        None,
        Affects.PROMPT,
        "true or false: also score the answer's end; default: if one label starts another",
        lambda _, given: as_flag("label_end", given),
        row="label_end={}",
        sign=_signed_end,
    )
    max_words: int | None = _limit("max_words", "words")
    max_chars: int | None = _limit("max_chars", "characters")
    ask_for: str | None = declare(
        None,
        Affects.PROMPT,
        "add the task's `generate:` line, which asks for a label's word or for its letter",
        {
            WORDS: "The prompt also asked for the label and nothing else.",
            LETTERS: "The classes were listed under letters, and the model gave a letter.",
        },
        per_model=True,
        rewords=True,
        row="asks for {}",
        applies=lambda options, _: not (options.generates and options.ask_for == WORDS),
    )
    constrain: bool = declare(
        False,
        Affects.PROMPT,
        "have a chat API write nothing but a label, by a JSON schema",
        lambda _, given: as_flag("constrain", given),
        form=Form.SWITCH,
        per_model=True,
        row="constrained",
        meaning="The server let the model write nothing but a label.",
        signs_default=False,
    )
    shot_encoder: str = declare(
        SENTENCE_ENCODER,
        Affects.SHOTS,
        "the sentence encoder of the embedding sampler",
        lambda _, given: str(given).strip(),
        row="shots by {}",
        applies=lambda *_: False,  # The shots sign it, with its revision.
    )
    percent_correct: int = declare(
        100,
        Affects.SHOTS,
        "how many of the shots, in percent, keep their label; the rest get a wrong one",
        _percent,
        row="{}% correct",
        signs_default=False,
    )
    ordering: str = declare(
        "sampled",
        Affects.PROMPT,
        "have the model choose the order of the shots, with no labels",
        {
            "sampled": "",
            "global_entropy": (
                "The examples stood in the order that spread predictions most evenly."
            ),
            "local_entropy": "The examples stood in the order that left the model least certain.",
        },
        min_shots=2,
        row="{}",
        signs_default=False,
    )
    label_words: str = declare(
        OWN_WORDS,
        Affects.LABELS,
        "the template's words, unrelated ones such as foo, or numbers that each block shuffles",
        {
            OWN_WORDS: "",
            UNRELATED: "Words such as foo and bar stood for the classes.",
            SHUFFLED: "Numbers stood for the classes, which had to be learnt from the examples.",
        },
        rewords=True,
        row="{} words",
        signs_default=False,
    )
    prompt_format: int | None = declare(
        None,
        Affects.PROMPT,
        "formats of the template, which differ in separators, spacing and case",
        lambda _, given: as_integer("prompt_format", given),
        axis="formats",
        form=Form.COUNT,
        rewords=True,
        sign=_format_number,
    )
    # Not `block_size`: lm-eval merges --model_args into the options, and vLLM has that one.
    items_per_block: int | None = declare(
        None,
        Affects.ITEMS,
        "give each block of this many items its own shots and the next template; 0 for no blocks",
        lambda _, given: as_integer("items_per_block", given),
        sign=lambda options, _: options.items_per_block or None,
    )

    @classmethod
    def parse(cls, task: TaskSpec, metadata: Mapping[str, Any] | None = None) -> "Options":
        """Returns the options in `metadata`, over the task's own. Other keys are left alone."""
        merged = {**task.defaults, **(metadata or {})}
        values = {
            name: option.parse(name, task, merged[name])
            for name, option in OPTIONS.items()
            if merged.get(name) is not None
            if DEFAULTS[name] is not None or str(merged[name]).casefold() != UNSET
        }
        if values.keys() & {"order", "ordering"}:  # They study one set of shots.
            values.setdefault("items_per_block", 0)
        template = IN_TURN if values.get("items_per_block") else task.default_template
        options = cls(**{"template": template, **values})
        if options.hides_classes:
            if values.get("per_class") is False:
                raise OptionConflict(f"shuffled numbers count the shots by class ({task.name})")
            chosen = (metadata or {}).get("template")
            options = replace(
                options, template=values["template"] if chosen else NUMBERED, per_class=True
            )
        can_ask = task.generate or options.hides_classes
        if options.mode_info.lists_tokens and merged.get("ask_for") is None and can_ask:
            options = replace(options, ask_for=WORDS)  # or the list would hold few of the labels
        if conflict := conflict_in(options, task):
            raise OptionConflict(f"{conflict} ({task.name})")
        return options

    def with_shots(self, task: TaskSpec, count: int) -> "Options":
        """Returns the options of a run with this many shots, whose blocks are then settled."""
        if self.items_per_block is not None:
            return self
        has_sets = count and SAMPLERS.get(self.sampler).shared
        size = task.items_per_shot_set or (BLOCK_TO_LEARN if self.hides_classes else 0)
        return replace(self, items_per_block=size if has_sets else 0)

    @property
    def hides_classes(self) -> bool:
        """Whether shuffled numbers stand for the classes, which only the shots can teach."""
        return self.label_words == SHUFFLED

    @property
    def default_shots(self) -> int:
        return SHOTS_TO_LEARN if self.hides_classes else 0

    @property
    def takes_turns(self) -> bool:
        return self.template == IN_TURN and bool(self.items_per_block)

    def turns(self, task: TaskSpec) -> list["Options"]:
        """Returns these options for each template that takes a turn; mostly there is one.

        The methods that give a template or its words need one of these.
        """
        if not self.takes_turns:
            return [self]
        return [replace(self, template=name, items_per_block=0) for name in task.templates]

    @property
    def generates(self) -> bool:
        return self.mode_info.generates

    @property
    def mode_info(self) -> Mode:
        return MODES[self.mode]

    @property
    def chosen_by_model(self) -> str | None:
        """Returns the name of the sampler or ordering that needs the model's scores, if any."""
        if SAMPLERS.get(self.sampler).needs_model:
            return self.sampler
        return self.ordering if self.is_set("ordering") else None

    @property
    def is_rescored(self) -> bool:
        return any(map(self.is_set, ("scoring", "calibration", "decoding")))

    def is_set(self, name: str) -> bool:
        """Whether an option is not at its default."""
        return bool(getattr(self, name) != DEFAULTS[name])

    def written_template(self, task: TaskSpec) -> Template:
        if self.hides_classes:
            return numbered_template(len(task.labels))
        return task.templates[self.template]

    def resolved_template(self, task: TaskSpec) -> Template:
        """Returns the template, in the format and with the words that these options ask for."""
        template = self.written_template(task)
        if number := _format_number(self, task):
            template = formats_of(template)[number]
        return with_unrelated_words(template) if self.label_words == UNRELATED else template

    def generate_line(self, task: TaskSpec) -> str:
        """Returns the line that asks for a label, or "" if the prompt has none."""
        line = self.written_template(task).generate or task.generate
        return line if self.generates or self.ask_for else ""

    def words(self, task: TaskSpec) -> tuple[str, ...]:
        """Returns the word or letter that stands for each class in an answer."""
        words = self.resolved_template(task).words
        return tuple(ascii_uppercase[: len(words)]) if self.ask_for == LETTERS else words

    def synonyms(self, task: TaskSpec) -> tuple[tuple[int, str], ...]:
        """Returns a class's further words. Only the probabilities of whole words can be added."""
        are_added = self.ask_for != LETTERS and SCORINGS[self.scoring].is_plain
        return self.resolved_template(task).synonyms if are_added else ()

    def ends_labels(self, task: TaskSpec) -> bool:
        """Whether the token that ends an answer is scored with each label word."""
        if self.mode_info.model_writes or SCORINGS[self.scoring].label_first:
            return False
        for given in (self.label_end, task.defaults.get("label_end")):
            if given is not None and str(given).casefold() != UNSET:
                return as_flag("label_end", given)
        scored = (
            (*t.words(task), *(word for _, word in t.synonyms(task))) for t in self.turns(task)
        )
        return any(one_starts_another(task.yes_no or words) for words in scored)

    def limits(self, task: TaskSpec) -> Limits:
        """Returns where texts are cut. A limit that is not given grows with the other one."""
        words, chars = self.max_words or task.max_words, self.max_chars or task.max_chars
        growth = max(words / task.max_words, chars / task.max_chars, 1)
        is_uncut = NO_CUT in (self.max_words, self.max_chars)

        def scaled(limit: int) -> int:
            return NO_CUT if is_uncut else min(round(limit * growth), NO_CUT)

        return Limits(self.max_words or scaled(words), self.max_chars or scaled(chars))

    def signed(self, task: TaskSpec, *affects: Affects, shots: int = 0) -> dict[str, Any]:
        """Returns the signature's fields for the options that change these parts of a run."""
        return {
            name: option.signed(name, self, task)
            for name, option in OPTIONS.items()
            if option.affects in affects and option.applies(self, task)
            if shots >= option.min_shots
            if option.signs_default or self.is_set(name)
        }

    def plugins(self) -> dict[str, Plugin]:
        """Returns the registered functions that these options name, by option."""
        return {
            name: option.values.get(getattr(self, name))
            for name, option in OPTIONS.items()
            if isinstance(option.values, Registry)
        }


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Options)}
DEFAULTS: dict[str, Any] = {each.name: each.default for each in fields(Options)}


def lacks_split(task: TaskSpec, splits: Iterable[str]) -> bool:
    is_train = {each.casefold() for each in splits} == {"train"}
    return (
        is_train and isinstance(task.dataset, str) and task.dataset.casefold() in _CROSS_VALIDATED
    )


def conflict_in(options: Options, task: TaskSpec) -> str | None:
    """Returns a message on the first conflict among the options, or None."""
    if options.hides_classes:
        if conflict := _in_learning(options, task):
            return conflict
    elif options.template == NUMBERED and NUMBERED not in task.templates:
        return f"the template {NUMBERED} needs label_words {SHUFFLED}"
    elif not options.takes_turns and options.template not in task.templates:
        return f"the templates take turns by block, so {IN_TURN} needs items_per_block"
    if lacks_split(task, [options.split]):
        return "a cross-validated task has no training split to score"
    checks = _in_deciding, _in_scoring, _in_asking, _in_shots, _in_wording
    found = (check(turn, task) for turn in options.turns(task) for check in checks)
    return next(filter(None, found), None)


def _in_learning(options: Options, task: TaskSpec) -> str | None:
    if options.template != NUMBERED:
        return f"shuffled numbers take only the template {NUMBERED}, as another might name a class"
    if task.labels.multilabel:
        return "shuffled numbers need a single-label task"
    if options.mode_info.lists_tokens and len(options.words(task)[0]) > 1:
        return "top_logprobs reads one token, so at most 10 numbered classes; use --mode generate"
    return None


def _in_deciding(options: Options, _: TaskSpec) -> str | None:
    if not options.mode_info.decides:
        return None
    for name in filter(options.is_set, ("scoring", "ask_for", "prompt_format")):
        return f"a decision API gets no prompt, so it takes no {name}"
    if CALIBRATIONS.get(options.calibration).is_probed:
        return (
            f"the options' order changes with the text, so the probes of {options.calibration} "
            "would not show its bias; use batch or log_batch"
        )
    return None


def _in_scoring(options: Options, task: TaskSpec) -> str | None:
    scoring, calibration = SCORINGS[options.scoring], CALIBRATIONS.get(options.calibration)
    if options.generates and (options.is_rescored or options.thresholds):
        return "generate mode has no scores for scoring, calibration, decoding or thresholds"
    if task.labels.multilabel and options.is_rescored:
        return "a multi-label task takes thresholds, not scoring, calibration or decoding"
    if calibration.is_probed and not scoring.is_plain:
        return f"{options.calibration} calibration needs direct scoring, not {options.scoring}"
    if DECODINGS[options.decoding].by_level and not task.labels.parents:
        return f"{options.decoding} decoding needs a task with a class tree"
    if options.per_class and not SAMPLERS.get(options.sampler).balanced:
        ours = " or ".join(name for name, each in SAMPLERS.builtins().items() if each.balanced)
        needing = "a task with shuffled numbers" if options.hides_classes else "per_class"
        return f"{needing} needs a balanced sampler, such as {ours}, not {options.sampler}"
    template = options.resolved_template(task)
    needs_cue = scoring.label_first or (calibration.probes_cue and not template.probe)
    if needs_cue and not template.split_prompt(template.prompt)[-1]:
        return "channel scoring and pmi need a template with a cue after {text}"
    return None


def _in_asking(options: Options, task: TaskSpec) -> str | None:
    template, line = options.resolved_template(task), options.generate_line(task)
    lists_labels = "{labels}" in line + template.instruction + template.prompt
    is_lettered = options.ask_for == LETTERS
    needs_list = is_lettered or ((options.generates or options.ask_for) and not template.generate)
    if needs_list and not (line and lists_labels):
        asking = "generate mode" if options.generates else "ask_for"
        return f"{asking} needs a `generate:` line with {{labels}} in the task's YAML file"
    if is_lettered and (task.labels.multilabel or len(task.labels) > len(ascii_uppercase)):
        return "letters need a single-label task of at most 26 classes; use --mode generate"
    if (is_lettered or options.mode_info.lists_tokens) and not SCORINGS[options.scoring].is_plain:
        return f"{options.scoring} scoring needs whole label words, in logprob mode"
    if options.constrain and not options.generates:
        return "constrain needs --mode generate"
    return None


def _in_shots(options: Options, task: TaskSpec) -> str | None:
    if options.is_set("percent_correct") and options.is_set("shot_labels"):
        return f"percent_correct starts from gold labels, not {options.shot_labels} ones"
    if options.mode_info.model_writes and options.chosen_by_model:
        return f"{options.chosen_by_model} needs logprob mode"
    if not options.is_set("ordering"):
        return None
    if options.order:
        return f"{options.ordering} chooses the order itself; drop order"
    if not SAMPLERS.get(options.sampler).shared:
        return f"{options.ordering} needs one set of shots for all items, not {options.sampler}"
    return f"{options.ordering} needs a single-label task" if task.labels.multilabel else None


def _in_wording(options: Options, task: TaskSpec) -> str | None:
    scoring = SCORINGS[options.scoring]
    if options.is_set("label_words") and options.ask_for == LETTERS:
        return f"letters would stand for {options.label_words} words; keep one of the two"
    if options.prompt_format and scoring.label_first:
        return f"{options.scoring} scoring lays the prompt out itself, so it takes no format"
    return None
