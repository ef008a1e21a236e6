"""Loads an encoder with the head that it was trained with, and feeds it in batches."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import transformers
from tqdm.auto import tqdm

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.neural.loop import prepare
from textclf_tasks.lab.systems.interface import Job
from textclf_tasks.lab.systems.meter import size_of
from textclf_tasks.spec.checkpoints import Checkpoint

_CPU_BATCH_TOKENS = 1024
_GPU_BATCH_TOKENS = 8192

Encoding = Mapping[str, Sequence[int]]


class Encoder(NamedTuple):
    tokenizer: Any
    model: Any

    @torch.inference_mode()
    def logits(self, inputs: Sequence[Encoding]) -> Iterator[tuple[int, torch.Tensor]]:
        """Yields each input's index and logits. Batches are by length, so little is padding."""
        device, lengths = self.model.device, [len(each["input_ids"]) for each in inputs]
        order = sorted(range(len(inputs)), key=lambda number: -lengths[number])
        budget = _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_TOKENS
        start = 0
        with tqdm(total=len(order), desc="Encoding", leave=False, mininterval=1) as progress:
            while start < len(order):
                numbers = order[start : start + max(budget // lengths[order[start]], 1)]
                rows = [inputs[number] for number in numbers]
                batch = self.tokenizer.pad(rows, padding_side="right", return_tensors="pt")
                yield from zip(numbers, self.model(**batch.to(device)).logits, strict=True)
                start += len(numbers)
                progress.update(len(numbers))


def load_encoder(job: Job, kind: str, purpose: str) -> Encoder:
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
