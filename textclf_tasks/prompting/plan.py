"""All that one run of one task asks of a model, and the signature of that run."""

from collections.abc import Mapping, Sequence
from typing import Any

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.methods import Request, method_for
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.catalog import TASK_CONFIGS
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import DEFAULT_SEED, Options
from textclf_tasks.spec.signature import Description, Signature
from textclf_tasks.spec.task import TaskSpec

CONTENT_FREE_TEXTS = ("N/A", "[MASK]", "")  # Zhao et al. 2021
# A chat model may explain before it answers, and stops by itself. A base model runs on.
# Some servers refuse an empty list of stop strings, so it holds one that no answer has.
_CHAT_GENERATION = {"until": ["</s>"], "max_gen_toks": 256}
_PLAIN_GENERATION = {"until": ["\n\n"], "max_gen_toks": 32}


class PromptPlan:
    def __init__(
        self,
        task: TaskSpec,
        options: Options | None = None,
        shots: int = 0,
        seed: int = DEFAULT_SEED,
        framing: Framing | None = None,
        generation: Mapping[str, Any] | None = None,
    ) -> None:
        self.task = task
        self.options = options or Options.parse(task)
        self.framing = framing or Framing()
        self.corpus = load_corpus(task)
        self.items = self.corpus.items(self.options.split)
        self.shots = Shots(task, self.corpus, self.options, shots, seed)
        self.method = method_for(task, self.options, self.framing)
        defaults = _CHAT_GENERATION if self.framing.chat_template else _PLAIN_GENERATION
        self.generation = {**defaults, "do_sample": False, "temperature": 0.0, **(generation or {})}

    def requests(self, item: Example) -> list[Request]:
        return self.method.requests(item.text, self.shots.for_item(item))

    def probe_key(self, item: Example) -> str:
        """Equal for items whose calibration probes are equal."""
        shots = self.shots.for_item(item) if self.options.calibration == "contextual" else ()
        return digest([shot.id for shot in shots], 32)

    def probes(self, item: Example) -> list[Request]:
        """The requests that measure the model's bias: one per class for each probe."""
        if self.options.calibration == "contextual":
            shots = self.shots.for_item(item)
            return [
                each for text in CONTENT_FREE_TEXTS for each in self.method.requests(text, shots)
            ]
        if self.options.calibration == "pmi":
            cue = self.method.wording.cue.strip()
            context = self.framing.context("", [], cue)
            words = self.method.wording.words
            return [Request(context, self.framing.continuation(cue, word)) for word in words]
        return []

    def describe(self, items: Sequence[Example]) -> Description:
        """The signature of a run over `items`."""
        task, options, wording = self.task, self.options, self.method.wording
        fields = self.shots.signed() | self.framing.signed(self.shots.count)
        if options.mode == "generate":
            fields["generation"] = digest(self.generation)
        elif task.labels.multilabel:
            fields["thresholds"] = options.thresholds
        else:
            fields |= {"scoring": options.scoring, "calibration": options.calibration}
            fields["decoding"] = options.decoding if task.labels.parents else None
        shown = [wording.instruction, wording.lead, wording.cue, list(wording.word_of.items())]
        limits = [task.max_words, task.max_chars]
        fields["prompt"] = digest([*shown, *limits, task.answers, task.labels.parents])
        fields |= {"mode": options.mode, "template": options.template}
        return describe_run(task, options.split, items, wording.words, fields)


def describe_run(
    task: TaskSpec,
    split: str,
    items: Sequence[Example],
    words: tuple[str, ...],
    fields: Mapping[str, Any],
) -> Description:
    signature = Signature(
        task=task.name,
        version=task.version,
        data=load_corpus(task).digest,
        split=split,
        n=len(items),
        items=digest([item.id for item in items]),
        **fields,
    )
    task_file = str(task.path) if task.path and task.path.parent != TASK_CONFIGS else None
    return Description(signature, task.title, task.metric, task.labels, words, task_file)
