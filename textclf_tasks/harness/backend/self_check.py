"""Compares packed scores with a plain forward pass, early in a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from textclf_tasks.harness.backend.trie import Encoded, Trie, model_input

TOLERANCE = 1e-3  # nats a token, on top of what the precision of the logits explains
LAST_ITEMS = 2


class Inexact(Exception):
    """The packed path disagrees with the plain one."""


def check(
    lm: Any, requests: Sequence[Encoded], trie: Trie, read_logprob: np.ndarray, done: int
) -> None:
    """Checks the longest prompt and the last ones finished, which a wrong mask harms most."""
    finished = np.flatnonzero(trie.last_node < done)
    _, distinct = np.unique(trie.last_node[finished], return_index=True)
    for index in {trie.longest, *finished[distinct[-LAST_ITEMS:]].tolist()}:
        targets = requests[index][1]
        tokens = torch.from_numpy(model_input(requests[index], lm.max_length)).long()
        logits = lm._model_call(tokens[None].to(lm.device))[0, -len(targets) :]
        plain = torch.log_softmax(logits.float(), dim=-1)[range(len(targets)), targets]
        gap = np.abs(plain.cpu().numpy() - read_logprob[trie.read_request == index]).max()
        dtypes = (logits.dtype, lm.model.dtype, lm.softmax_dtype or logits.dtype)
        rounding = 4 * max(torch.finfo(dtype).eps for dtype in dtypes) * float(logits.abs().max())
        if not gap <= TOLERANCE + rounding:
            raise Inexact(f"packed scores were {gap:.2g} nats from a plain forward pass")
