"""Encoders that classify with no shots, by the head that they were trained with."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from scipy.special import log_softmax
from tqdm.auto import tqdm

from textclf_tasks.backends.local.kernels import quicker_forwards, using
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.training_data import TrainingJob
from textclf_tasks.lab.systems.baselines.training_loop import max_length, prepare
from textclf_tasks.lab.systems.meter import size_of
from textclf_tasks.spec.checkpoints import Checkpoint

_CPU_BATCH_TOKENS = 1024
_GPU_BATCH_TOKENS = 8192

Encoding = Mapping[str, Sequence[int]]
_AN_NLI_MODEL = "an entailment model, such as facebook/bart-large-mnli"
_A_MASKED_LM = "a masked language model, such as FacebookAI/roberta-base"


class Encoder(NamedTuple):
    tokenizer: Any
    model: Any

    @torch.inference_mode()
    def logits(self, inputs: Sequence[Encoding]) -> Iterator[tuple[int, torch.Tensor]]:
        """Yields each input's index and logits. Batches are by length, so little is padding."""
        device, lengths = self.model.device, [len(each["input_ids"]) for each in inputs]
        order = sorted(range(len(inputs)), key=lambda number: -lengths[number])
        budget = _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_TOKENS
        start, forwards = 0, quicker_forwards(self.model)
        with tqdm(total=len(order), desc="Encoding", leave=False, mininterval=1) as progress:
            while start < len(order):
                numbers = order[start : start + max(budget // lengths[order[start]], 1)]
                rows = [inputs[number] for number in numbers]
                batch = self.tokenizer.pad(rows, padding_side="right", return_tensors="pt")
                with using(forwards):
                    logits = self.model(**batch.to(device)).logits
                yield from zip(numbers, logits, strict=True)
                start += len(numbers)
                progress.update(len(numbers))


def load_encoder(job: TrainingJob, kind: str, purpose: str) -> Encoder:
    """Loads the job's encoder with the Auto class of transformers that `kind` names."""
    name = job.settings["encoder"]
    encoder = _load(name, Checkpoint.at(name).revision, kind, purpose, prepare(job))
    job.meter.ready(size_of(encoder.model), encoder.model.device)
    return encoder


@lru_cache(maxsize=1)
def _load(name: str, _revision: str, kind: str, purpose: str, device: torch.device) -> Encoder:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model, report = getattr(transformers, kind).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TextclfError(f"cannot load {name} as {purpose}: {reason}") from error
    if report["missing_keys"]:
        raise TextclfError(f"{name} is not {purpose}: it has no trained head for that")
    return Encoder(tokenizer, model.to(device).eval())


def nli(job: TrainingJob) -> np.ndarray:
    """Scores each class by the entailment of its hypothesis (Yin et al. 2019)."""
    encoder = load_encoder(job, "AutoModelForSequenceClassification", _AN_NLI_MODEL)
    names = {name.casefold(): int(n) for n, name in encoder.model.config.id2label.items()}
    entails = next((n for name, n in names.items() if name.startswith("entail")), None)
    if entails is None:
        raise TextclfError(
            f"{job.settings['encoder']} is not {_AN_NLI_MODEL}: its classes are {', '.join(names)}"
        )
    hypotheses = job.task.encoder_prompts["nli"][job.turn].sentences()
    encoded = encoder.tokenizer(
        [text for text in job.test for _ in hypotheses],
        hypotheses * len(job.test),
        truncation="only_first",
        max_length=max_length(encoder.tokenizer, encoder.model),
        split_special_tokens=True,
    )
    inputs = [dict(zip(encoded, row, strict=True)) for row in zip(*encoded.values(), strict=True)]
    logits: np.ndarray = np.zeros((len(inputs), len(names)))
    for number, row in encoder.logits(inputs):
        logits[number] = row.tolist()
    logits = logits.reshape(len(job.test), len(hypotheses), -1)
    if not job.labels.multilabel:
        return log_softmax(logits[..., entails], axis=1)
    fallback = 0 if entails else -1
    denies = next((n for name, n in names.items() if name.startswith("contra")), fallback)
    return logits[..., entails] - logits[..., denies]


class _Cloze(NamedTuple):
    tokens: tuple[int, ...]  # with a mask for each token of the word
    places: list[int]
    word: list[int]


def masked_lm(job: TrainingJob) -> np.ndarray:
    """Scores each label word by the mean log-probability of its tokens, all masked at once.

    It is the cloze prompt of Schick and Schütze 2021.
    """
    encoder = load_encoder(job, "AutoModelForMaskedLM", _A_MASKED_LM)
    wording = job.task.encoder_prompts["masked_lm"][job.turn]
    asked: dict[tuple[int, ...], list[tuple[int, int, _Cloze]]] = defaultdict(list)
    for row, text in enumerate(job.test):
        for column, word in enumerate(wording.words):
            cloze = _cloze(encoder, wording.prompt, text, word)
            asked[cloze.tokens].append((row, column, cloze))
    scores, sharing = np.zeros((len(job.test), len(wording.words))), list(asked.values())
    for number, logits in encoder.logits([{"input_ids": list(tokens)} for tokens in asked]):
        for row, column, (_, places, word) in sharing[number]:
            scores[row, column] = logits[places].log_softmax(-1)[range(len(word)), word].mean()
    return scores


def _cloze(encoder: Encoder, prompt: str, text: str, word: str) -> _Cloze:
    """Tokenises the prompt with the word in place, and masks it. A long text loses its end."""
    tokenizer = encoder.tokenizer
    lead, cue = prompt.split("{text}")
    is_first = "{label}" in lead
    start = lead.index("{label}") if is_first else len(lead + text) + cue.index("{label}")
    lead, cue = lead.replace("{label}", word), cue.replace("{label}", word)
    encoded = tokenizer(
        lead + text + cue, return_offsets_mapping=True, split_special_tokens=True, verbose=False
    )

    def within(first: int, length: int) -> list[int]:
        spans = enumerate(encoded.offset_mapping)
        return [n for n, (low, high) in spans if low < first + length and high > first]

    surplus = len(encoded.input_ids) - max_length(tokenizer, encoder.model)
    in_word = within(start, len(word))
    dropped = set(within(len(lead), len(text))[-surplus:] if surplus > 0 else ())
    word_ids = [encoded.input_ids[number] for number in in_word]
    if not word_ids or tokenizer.unk_token_id in word_ids:
        raise TextclfError(
            f"the encoder has no tokens for {word!r}; choose another under `rivals:`"
        )
    kept = [n for n in range(len(encoded.input_ids)) if n not in dropped or n in in_word]
    tokens = (tokenizer.mask_token_id if n in in_word else encoded.input_ids[n] for n in kept)
    return _Cloze(tuple(tokens), list(map(kept.index, in_word)), word_ids)
