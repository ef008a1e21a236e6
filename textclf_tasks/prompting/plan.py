"""All that one run of one task asks of a model, and the signature of that run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.methods import Method, Request
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.catalog import TASK_CONFIGS
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import DEFAULT_SEED, Changes, Options
from textclf_tasks.spec.seams import CALIBRATIONS
from textclf_tasks.spec.signature import Description, Signature
from textclf_tasks.spec.task import TaskSpec

# A chat model may explain before it answers, and stops by itself. A base model runs on.
# Some servers refuse an empty list of stop strings, so it holds one that no answer has.
_CHAT_GENERATION = {"until": ["</s>"], "max_gen_toks": 256}
_PLAIN_GENERATION = {"until": ["\n\n"], "max_gen_toks": 32}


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
        defaults = _CHAT_GENERATION if self.framing.is_chat else _PLAIN_GENERATION
        self.generation = {**defaults, "do_sample": False, "temperature": 0.0, **(generation or {})}

    def requests(self, item: Example | Item) -> list[Request]:
        return self.method.requests(item.text, self.shots.for_item(item))

    def probe_key(self, item: Example | Item) -> str:
        """Equal for items whose calibration probes are equal."""
        shots = self.shots.for_item(item) if self.calibration.probes else ()
        return digest("\n".join(shot.id for shot in shots), 32)

    def probes(self, item: Example | Item) -> list[Request]:
        """The requests that measure the model's bias: one per class for each probe."""
        requests = []
        for text in self.calibration.probes:
            requests += self.method.requests(text, self.shots.for_item(item))
        if self.calibration.probes_cue:
            requests += self.method.after_the_cue_alone()
        return requests

    def signed(self) -> dict[str, Any]:
        """The signature's fields, but for those of the task and the items."""
        task, wording = self.task, self.method.wording
        fields = self.options.signed(task, Changes.PROMPT, Changes.DECISION)
        fields |= self.shots.signed() | self.framing.signed(
            self.shots.count, self.options.generates
        )
        if self.options.generates:
            fields["generation"] = digest(self.generation)
        shown: list[object] = [
            wording.instruction,
            wording.lead,
            wording.cue,
            list(wording.word_of.items()),
        ]
        shown += [task.max_words, task.max_chars, task.answers, task.labels.parents]
        if replace(self.options, label_end=None).ends_labels(task):
            shown.append("label_end")  # so that no run from before that option shares its row
        fields["prompt"] = digest(shown)
        return fields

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
    words = task.templates[signature.template].words if signature.template else task.labels.names
    task_file = str(task.path) if task.path and task.path.parent != TASK_CONFIGS else None
    return Description(signature, task.title, task.metric, task.labels, words, task_file)
