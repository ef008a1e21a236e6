"""All that one run of one task asks of a model, and the signature of that run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.corpora.splits import first_copies
from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.blocks import Blocks
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.methods import Method, Request
from textclf_tasks.prompting.replies import PARSER_VERSION, Reply
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.prompting.shuffles import Rng
from textclf_tasks.prompting.wording import Wording, shorten
from textclf_tasks.spec.catalog import ROBUST, TASK_CONFIGS
from textclf_tasks.spec.config import RunConfig
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.options import DEFAULT_SEED, Affects, Options
from textclf_tasks.spec.seams import CALIBRATIONS, SCORINGS, as_probes
from textclf_tasks.spec.signature import Description, Signature
from textclf_tasks.spec.task import ANY_QUESTION, TaskSpec

if TYPE_CHECKING:
    from textclf_tasks.prompting.decision_questions import DecisionQuestions


class PromptPlan:
    """Builds the requests for each item of a run, and the run's signature."""

    def __init__(
        self,
        task: TaskSpec,
        options: Options | None = None,
        shots: int | Shots | None = None,
        seed: int = DEFAULT_SEED,
        framing: Framing | None = None,
        generation: Mapping[str, Any] | None = None,
    ) -> None:
        self.task = task
        options = options or Options.parse(task)
        shots = options.default_shots if shots is None else shots
        count = (
            shots.count if isinstance(shots, Shots) else as_integer("the number of shots", shots)
        )
        self.options = options.with_shots(task, count)
        self.framing = framing or Framing()
        if self.options.mode_info.decides:
            if self.framing.system or generation:
                raise TextclfError(
                    "a decision API takes no system_instruction and no gen_kwargs; drop them, and "
                    "say what it should know in the task's `question:` and `descriptions:`"
                )
            self.framing = Framing()  # It is no chat.
        if not isinstance(shots, Shots):
            shots = Shots(task, load_corpus(task), self.options, count, seed)
        self.shots, self.corpus = shots, shots.corpus
        self.items = self.corpus.items(self.options.split)
        ended, turns = self.options.ends_labels(task), self.options.turns(task)
        self.methods = [Method(task, turn, self.framing, ended) for turn in turns]
        self.calibration = CALIBRATIONS.get(self.options.calibration)
        self._made_probes: dict[int | None, tuple[str, ...]] = {}
        self.seed = seed
        self.generation: dict[str, Any] = {}  # the settings that the model writes with
        self._schemas: dict[Method, dict[str, Any]] = {}
        self._signed_settings: dict[str, Any] = {}
        self._sends_seeds = False
        self.is_random = False  # The model samples its answers.
        self._questions: dict[Method, DecisionQuestions] = {}
        if self.options.mode_info.decides:
            self._set_questions()
        elif self.options.mode_info.model_writes:
            self._set_generation(generation or {})

    def _set_questions(self) -> None:
        from textclf_tasks.prompting.decision_questions import QUESTIONS, DecisionQuestions

        self.generation = {QUESTIONS: []}  # Each item has its own.
        task = (
            replace(self.task, question=ANY_QUESTION) if self.options.hides_classes else self.task
        )
        for method in self.methods:
            texts = (item.text for item in self.items if self.method_for(item) is method)
            self._questions[method] = DecisionQuestions(task, method.wording, texts)

    def _set_generation(self, given: Mapping[str, Any]) -> None:
        from textclf_tasks.prompting import generation

        if self.framing.sends_as_given:
            settings = generation.for_the_api(given, self.options.mode_info.lists_tokens)
        else:
            settings = generation.for_lm_eval(given, self.framing.is_chat)
        for method in self.methods if self.options.constrain else ():
            self._schemas[method] = generation.label_schema(method.wording.choices)
        schema, self.generation = generation.label_schema(self.methods[0].wording.choices), settings
        self.is_random = self.options.generates and generation.samples(settings)
        # Our schema follows from the label words, and would give each task another row.
        self._signed_settings = {k: v for k, v in settings.items() if (k, v) not in schema.items()}
        self._sends_seeds = self.is_random and self.framing.takes_seeds and "seed" not in settings
        if self._sends_seeds:
            self._signed_settings["seed"] = "by item"

    def method_for(self, item: Example | Item) -> Method:
        """Returns the method of the item's template."""
        return self.methods[self.shots.blocks.get(item.id, 0) % len(self.methods)]

    def words(self, item: Example | Item) -> dict[str, str]:
        """Returns the label words of the item's prompt, each with its class, for `parse_answer`."""
        wording, names = self.method_for(item).wording, self.task.labels.names
        classes = np.argsort(self.shots.numbering(item))[list(wording.classes)]
        return dict(zip(wording.scored_words, (names[n] for n in classes), strict=True))

    def _shown(self, item: Example | Item, shots: Sequence[Example]) -> Sequence[Example]:
        """Returns the shots, each labelled with the class whose word it shows."""
        if not self.options.hides_classes:
            return shots
        names = self.task.labels.names
        shown = dict(zip(names, (names[n] for n in self.shots.numbering(item)), strict=True))
        return [shot._replace(label=shown[shot.labels[0]]) for shot in shots]

    def _shots_for(self, item: Example | Item) -> Sequence[Example]:
        return self._shown(item, self.shots.for_item(item))

    def by_class(self, item: Example | Item, by_word: Sequence[float]) -> list[float]:
        """Returns scores in the order of the classes, given them in that of the words."""
        return [by_word[place] for place in self.shots.numbering(item)]

    def generation_for(self, item: Example | Item) -> dict[str, Any]:
        """Returns the settings that the model writes with, and any schema of the item's words."""
        if questions := self._questions.get(self.method_for(item)):
            return dict.fromkeys(self.generation, questions.about(item.text, self._shots_for(item)))
        # One seed for all the items would give them all the same random numbers.
        seed = {"seed": int(digest([self.seed, item.id], 7), 16)} if self._sends_seeds else {}
        return self._schemas.get(self.method_for(item), {}) | seed | self.generation

    def blocks(self, items: Sequence[Example | Item]) -> Blocks | None:
        """Returns the blocks of a run over `items`, for `Decision.of` and `measure`, or None."""
        numbers = [self.shots.blocks.get(item.id, 0) for item in items]
        return Blocks.of(self.describe(items), numbers)

    def copies(self, items: Sequence[Example | Item]) -> list[int] | None:
        """Returns a number for each item, equal where their texts are, for `measure`; or None."""
        numbers = first_copies(self.corpus, self.options.split)
        return [numbers[item.id] for item in items] if numbers else None

    def bind_model(self, loglikelihood: Callable[[list[Request]], Sequence[float]]) -> None:
        """Lets a sampler that needs the model have requests scored, before any item's are built."""

        def score(item: Item, shots: Sequence[Example], texts: Sequence[str]) -> np.ndarray:
            method, shown = self.method_for(item), self._shown(item, shots)
            requests = [each for text in texts for each in method.requests(text, shown)]
            rows = np.reshape(loglikelihood(requests), (len(texts), -1))
            return np.array([self.class_scores(item, row) for row in rows.tolist()])

        self.shots.bind_model(lambda item: partial(score, item))

    def requests(self, item: Example | Item) -> list[Request]:
        if self._questions:
            return [Request(str(shorten(item.text, self.options.limits(self.task))), None)]
        return self.method_for(item).requests(item.text, self._shots_for(item))

    def read(self, item: Example | Item, replies: Sequence[Reply]) -> dict[str, Any]:
        """Returns an item's `pred` or `scores` from a model's answers, and why it is `invalid`."""
        method = self.method_for(item)
        row = (self._questions.get(method) or method.reader).read(replies)
        if "scores" in row:
            row["scores"] = self.by_class(item, row["scores"])
        elif self.options.hides_classes and not row["invalid"]:
            row["pred"] = self.shots.numbering(item).index(row["pred"])
        return row

    def class_scores(self, item: Example | Item, logprobs: Sequence[float]) -> list[float]:
        """Returns the item's score for each class, from the log-probability of each request."""
        return self.by_class(item, self.method_for(item).wording.class_scores(logprobs))

    def probe_key(self, item: Example | Item) -> str:
        """Returns a key that is equal for items whose calibration probes are equal."""
        shots = self.shots.for_item(item) if self.calibration.probes else ()
        fold = item.fold if callable(self.calibration.probes) else None
        wording = self.method_for(item).options.template, self.shots.numbering(item)
        return digest([*wording, fold, *(shot.id for shot in shots)], 32)

    def probes(self, item: Example | Item) -> list[Request]:
        """Returns the requests that measure the model's bias: one per label word and probe."""
        method, requests = self.method_for(item), []
        for text in self._probe_texts(item.fold):
            requests += method.requests(text, self._shots_for(item))
        if self.calibration.probes_cue:
            requests += method.cue_requests()
        return requests

    def _probe_texts(self, fold: int | None) -> tuple[str, ...]:
        calibration = self.calibration
        if not callable(calibration.probes):
            return calibration.probes
        if fold not in self._made_probes:
            limits = self.options.limits(self.task)
            texts = [shorten(each.text, limits) for each in self.corpus.training(fold)]
            made = calibration.call(calibration.probes, texts, Rng(self.shots.signed_seed, fold))
            self._made_probes[fold] = as_probes(calibration.name, made)
        return self._made_probes[fold]

    def _signed(self) -> dict[str, Any]:
        """Returns the signature's fields, but for those of the task and the items."""
        count, writes = self.shots.count, self.options.mode_info.model_writes
        affected = Affects.TEXTS, Affects.LABELS, Affects.PROMPT, Affects.DECISION
        fields = self.options.signed(self.task, *affected, shots=count)
        fields |= self.shots.signed() | self.framing.signed(count, writes)
        if writes:
            fields |= {"generation": digest(self._signed_settings), "parser": PARSER_VERSION}
        if self.is_random:
            fields["seed"] = self.seed
        return fields | {"prompt": self.wording_digest()}

    def wording_digest(self) -> str:
        digests = [each.digest for each in self._questions.values()]
        digests = digests or [self._digest_of(method.wording) for method in self.methods]
        return digest(digests) if self.options.takes_turns else digests[0]

    def _digest_of(self, wording: Wording) -> str:
        task = self.task
        shown: list[object] = [wording.instruction, wording.lead, wording.cue]
        shown.append(list(wording.word_of.items()))
        shown += [task.max_words, task.max_chars, task.yes_no, task.labels.parents]
        if replace(self.options, label_end=None).ends_labels(task):
            shown.append("label_end")
        if wording.quote and SCORINGS[self.options.scoring].label_first:
            shown.append(wording.quote)  # It is scored with the text.
        return digest(shown + wording.digest_extras())

    def describe(self, items: Sequence[Example | Item], **of_the_model: Any) -> Description:
        """Returns the description, with the signature, of a run over `items`."""
        fields = self._signed() | of_the_model
        return describe_run(self.task, self.corpus, self.options, items, fields)


def describe_run(
    task: TaskSpec,
    corpus: Corpus,
    options: Options,
    items: Sequence[Example | Item],
    fields: Mapping[str, Any],
) -> Description:
    """Describes a run over `items`, given the settings that its system adds."""
    settings = {"task": task.name, "n": len(items), **options.signed(task, Affects.ITEMS), **fields}
    config = RunConfig.of(settings, task.labels)
    versions = {name: each.signed for name, each in options.plugins().items() if name in settings}
    digests = {"data": corpus.digest, "items": digest([item.id for item in items])}
    if not isinstance(task.dataset, str) and task.dataset.keep_overlap:
        digests["overlap"] = "kept"
    signature = Signature.of({**settings, "version": task.version, **versions, **digests})
    turns = options.turns(task) if signature.template else []
    templates = tuple((turn.template, turn.words(task)) for turn in turns)
    words = templates[0][1] if templates else task.labels.names
    task_file = str(task.path) if task.path and task.path.parent != TASK_CONFIGS else None
    in_turn = templates if options.takes_turns else ()
    has_lost_blocks = task.name.endswith(ROBUST) and not options.items_per_block
    title = f"{task.title} without blocks" if has_lost_blocks and not task_file else task.title
    return Description(
        config, signature, title, task.metric, task.labels, words, task_file, in_turn
    )
