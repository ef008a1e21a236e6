"""All that one run of one task asks of a model, and the signature of that run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.prompting import generation as settings
from textclf_tasks.prompting.answers import PARSER
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.methods import Method, Request
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.prompting.shuffles import Rng
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.catalog import TASK_CONFIGS
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import DEFAULT_SEED, Changes, Options
from textclf_tasks.spec.seams import CALIBRATIONS, as_probes
from textclf_tasks.spec.signature import Description, Signature
from textclf_tasks.spec.task import TaskSpec


class PromptPlan:
    def __init__(
        self,
        task: TaskSpec,
        options: Options | None = None,
        shots: int | Shots = 0,
        seed: int = DEFAULT_SEED,
        framing: Framing | None = None,
        generation: Mapping[str, Any] | None = None,
    ) -> None:
        self.task = task
        self.options = options or Options.parse(task)
        self.framing = framing or Framing()
        if not isinstance(shots, Shots):
            shots = Shots(task, load_corpus(task), self.options, shots, seed)
        self.shots, self.corpus = shots, shots.corpus
        self.items = self.corpus.items(self.options.split)
        self.method = Method(task, self.options, self.framing)
        self.calibration = CALIBRATIONS.get(self.options.calibration)
        self._made_probes: dict[int | None, tuple[str, ...]] = {}
        self.seed = seed
        self.generation = self._generation(generation or {})
        self.samples = self.options.generates and settings.samples(self.generation)

    def _generation(self, given: Mapping[str, Any]) -> dict[str, Any]:
        mode = self.options.answers
        if not mode.replies:
            return {}
        schema = settings.as_one_of(self.method.choices) if self.options.constrain else {}
        if self.framing.sends_as_given:
            return schema | settings.for_the_api(given, mode.lists_tokens)
        return schema | settings.for_lm_eval(given, self.framing.is_chat)

    def arguments(self, request: Request) -> tuple[Any, Any]:
        """As lm-eval hands them to a backend."""
        context, ending = request
        return context, dict(self.generation) if ending is None else ending

    def requests(self, item: Example | Item) -> list[Request]:
        return self.method.requests(item.text, self.shots.for_item(item))

    def probe_key(self, item: Example | Item) -> str:
        """Equal for items whose calibration probes are equal."""
        shots = self.shots.for_item(item) if self.calibration.probes else ()
        fold = [str(item.fold)] if callable(self.calibration.probes) else []
        return digest("\n".join([*fold, *(shot.id for shot in shots)]), 32)

    def probes(self, item: Example | Item) -> list[Request]:
        """The requests that measure the model's bias: one per label word for each probe."""
        requests = []
        for text in self._probe_texts(item.fold):
            requests += self.method.requests(text, self.shots.for_item(item))
        if self.calibration.probes_cue:
            requests += self.method.after_the_cue_alone()
        return requests

    def _probe_texts(self, fold: int | None) -> tuple[str, ...]:
        calibration = self.calibration
        if not callable(calibration.probes):
            return calibration.probes
        if fold not in self._made_probes:
            limits = self.method.wording.limits
            texts = [shorten(each.text, limits) for each in self.corpus.training(fold)]
            made = calibration.call(calibration.probes, texts, Rng(self.shots.signed_seed, fold))
            self._made_probes[fold] = as_probes(calibration.name, made)
        return self._made_probes[fold]

    @property
    def chooses_order(self) -> bool:
        return self.options.departs_in("ordering") and self.shots.count > 1

    def signed(self) -> dict[str, Any]:
        """The signature's fields, but for those of the task and the items."""
        fields = self.options.signed(self.task, Changes.PROMPT, Changes.DECISION)
        fields |= self.shots.signed() | self.framing.signed(
            self.shots.count, self.options.answers.replies
        )
        if self.options.answers.replies:
            # Our schema follows from the label words, and would give each task another row.
            schema = settings.as_one_of(self.method.choices)
            sent = {k: v for k, v in self.generation.items() if (k, v) not in schema.items()}
            fields |= {"generation": digest(sent), "parser": PARSER}
        if not self.chooses_order:
            fields.pop("ordering", None)
        if self.samples:
            fields["seed"] = self.seed
        return fields | {"prompt": self.wording_digest()}

    def wording_digest(self) -> str:
        task, wording = self.task, self.method.wording
        shown: list[object] = [
            wording.instruction,
            wording.lead,
            wording.cue,
            list(wording.word_of.items()),
        ]
        shown += [task.max_words, task.max_chars, task.answers, task.labels.parents]
        if replace(self.options, label_end=None).ends_labels(task):
            shown.append("label_end")  # so that no run from before that option shares its row
        return digest(shown + wording.layout())

    def describe(self, items: Sequence[Example | Item]) -> Description:
        """The signature of a run over `items`."""
        return describe_run(self.task, self.corpus, self.options, items, self.signed())


def describe_run(
    task: TaskSpec,
    corpus: Corpus,
    options: Options,
    items: Sequence[Example | Item],
    fields: Mapping[str, Any],
) -> Description:
    """`fields` are what the system signs."""
    signature = Signature.of(
        {
            "task": task.name,
            "version": task.version,
            "data": corpus.digest,
            "n": len(items),
            "items": digest([item.id for item in items]),
            **options.signed(task, Changes.ITEMS),
            **fields,
        }
    )
    words = options.words(task) if signature.template else task.labels.names
    task_file = str(task.path) if task.path and task.path.parent != TASK_CONFIGS else None
    return Description(signature, task.title, task.metric, task.labels, words, task_file)
