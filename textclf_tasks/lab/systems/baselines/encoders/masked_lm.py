"""A cloze prompt for a masked language model (Schick and Schütze 2021)."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.encoders.loading import Encoder, load_encoder
from textclf_tasks.lab.systems.baselines.neural.loop import max_length
from textclf_tasks.lab.systems.interface import Job

_PURPOSE = "a masked language model, such as FacebookAI/roberta-base"


class _Cloze(NamedTuple):
    tokens: tuple[int, ...]  # with a mask for each token of the word
    places: list[int]
    word: list[int]


def masked_lm(job: Job) -> np.ndarray:
    """Scores each label word by the mean log-probability of its tokens, all masked at once."""
    encoder = load_encoder(job, "AutoModelForMaskedLM", _PURPOSE)
    wording = job.task.encoder_prompts["masked_lm"][job.turn]
    asked: dict[tuple[int, ...], list[tuple[int, int, _Cloze]]] = defaultdict(list)
    for row, text in enumerate(job.test):
        for column, word in enumerate(wording.words):
            cloze = _cloze(encoder, wording.prompt, text, word)
            asked[cloze.tokens].append((row, column, cloze))
    scores, sharing = np.zeros((len(job.items), len(wording.words))), list(asked.values())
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
    own = [encoded.input_ids[number] for number in in_word]
    if not own or tokenizer.unk_token_id in own:
        raise TextclfError(
            f"the encoder has no tokens for {word!r}; choose another under `rivals:`"
        )
    kept = [n for n in range(len(encoded.input_ids)) if n not in dropped or n in in_word]
    tokens = (tokenizer.mask_token_id if n in in_word else encoded.input_ids[n] for n in kept)
    return _Cloze(tuple(tokens), list(map(kept.index, in_word)), own)
