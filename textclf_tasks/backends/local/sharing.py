"""Chooses the path for a set of requests, checks it against a plain forward pass, and runs it."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from textclf_tasks.backends.local import families, forks
from textclf_tasks.backends.local.encoding import Encoded, Tokens
from textclf_tasks.backends.local.families import ScoringPath, attention_spans, is_proven
from textclf_tasks.backends.local.head import float32_head, precisions
from textclf_tasks.backends.local.packs import PackRunner
from textclf_tasks.backends.local.runner import InexactPath, PathRunner
from textclf_tasks.backends.local.trie import Trie, build_trie
from textclf_tasks.errors import described

TOLERANCE = 5e-4  # of a logit, as a root mean square
# Times the dtype's precision, as a share of the logits' spread: 12% in bfloat16. With gpt2 and
# SmolLM2, its rounding moves them by under 3%, and a mask that leaks by over 30%.
ROUNDING = 16
SHORT_PREFIX = 3
BRANCH = 16
READS = 6

Loglikelihood = tuple[float, bool]


class PrefixSharing:
    """Scores requests, and remembers which paths one model allows. It does not hold the model."""

    def __init__(self) -> None:
        self._checked: dict[ScoringPath, int] = {}  # the length up to which each path has passed
        self.failed: dict[ScoringPath, str] = {}

    def score(
        self, lm: Any, encoded: Sequence[Encoded], quiet: bool
    ) -> tuple[ScoringPath, list[Loglikelihood]]:
        trie = build_trie(encoded, lm.max_length)
        path, groups = self.choose(lm, trie)
        runner = _runner(lm, path, trie, groups)
        with tqdm(total=runner.size, desc="Scoring", unit="tok", disable=quiet) as bar:
            runner.run(lambda: bar.update(runner.done - bar.n))
        logprobs, is_greedy = runner.results()
        totals = np.bincount(trie.read_request, logprobs)
        misses = np.bincount(trie.read_request, ~is_greedy)
        return path, list(zip(totals.tolist(), (misses == 0).tolist(), strict=True))

    def choose(self, lm: Any, trie: Trie) -> tuple[ScoringPath, list[forks.Group]]:
        """Returns the first path that passes its check, and saves more than that check costs."""
        whole = forks.unshared(trie)
        longest = max(whole[0].leaves, key=lambda leaf: leaf.depth)
        length = _length_to_check(lm, longest.depth)
        paths = families.sharing_paths(lm.model, min(len(trie), longest.depth + lm.token_budget))
        for path in paths:
            groups = forks.groups_of(trie) if path is ScoringPath.FORKED else []
            saving = forks.count_tokens(whole) - (forks.count_tokens(groups) or len(trie))
            is_checked = self._checked.get(path, -1) >= length
            if path in self.failed or saving <= (0 if is_checked else _cost_of_check(length)):
                continue
            if self._passes(lm, path, longest.tokens_from(0), length):
                return path, groups
        return ScoringPath.UNSHARED, whole

    def why_unshared(self, model: Any) -> str:
        if model.config.model_type in families.NEVER_FORKED:
            return f"{model.config.model_type} models cannot resume from a prefix"
        return self._failures() or "so few prompts share too little"

    def _failures(self) -> str:
        return "; ".join(f"{path.value}, {why}" for path, why in self.failed.items())

    def choose_to_write(self, lm: Any, trie: Trie, limit: int, slots: int) -> ScoringPath:
        """Returns the first path that passes its check. Even with no prefix, it batches answers."""
        longest = max(trie.leaves, key=lambda leaf: leaf.depth)
        length = _length_to_check(lm, longest.depth + limit)
        for path in families.sharing_paths(lm.model, slots):
            if path not in self.failed and self._passes(lm, path, longest.tokens_from(0), length):
                return path
        raise InexactPath(self._failures())

    def _passes(self, lm: Any, path: ScoringPath, prompt: Tokens, length: int) -> bool:
        if self._checked.get(path, -1) >= length:
            return True
        try:
            _check_path(lm, path, prompt, length)
        except Exception as error:  # noqa: BLE001  An unknown family may fail in any way.
            self.failed[path] = described(error)
            return False
        self._checked[path] = length
        return True


def _runner(
    lm: Any, path: ScoringPath, trie: Trie, groups: list[forks.Group], keeps_logits: bool = False
) -> PathRunner:
    if path is ScoringPath.PACKED:
        return PackRunner(lm, trie, keeps_logits)
    return forks.ForkRunner(lm, trie, groups, keeps_logits)


def _length_to_check(lm: Any, longest: int) -> int:
    """Returns the length to check at. A proven family needs one only past an attention window."""
    spans = filter(None, attention_spans(lm.model.config).values())
    if not is_proven(lm.model):
        return longest
    outgrown = [span.tokens + 2 * BRANCH for span in spans if span.tokens < longest]
    return min(longest, max(outgrown, default=0))


def _cost_of_check(length: int) -> int:
    """Returns how many tokens the check of a path computes."""
    return sum(2 * (prefix + READS + forks.CALL_COST) + BRANCH for prefix in _prefixes(length))


def _check_path(lm: Any, path: ScoringPath, prompt: Tokens, length: int) -> None:
    """Raises unless the path equals a plain forward pass over `prompt`'s tokens.

    On real requests, a wrong mask may move a label's score less than bfloat16's rounding does. So
    the check makes its own: two branches behind a short prefix, read over the whole vocabulary.
    There, anything that leaks or is lost changes all the logits.
    """
    for size in _prefixes(length):
        tokens = tuple(islice(cycle(prompt), size + BRANCH))
        prefix, first = tokens[:size], tokens[size:]
        second = tuple(islice(cycle(reversed(prompt)), READS))
        if second[0] == first[0]:
            second = (0 if first[0] else 1, *second[1:])
        # The second branch is read after each of its tokens. The first is only there to leak.
        probed = Encoded(prefix, second[:1], (*second[1:], 0))
        trie = build_trie([Encoded(prefix, first, (0,)), probed], size + BRANCH)
        groups = [forks.Group(trie.branches[1], trie.leaves)]
        runner = _runner(lm, path, trie, groups, keeps_logits=True)
        runner.run()
        _compare(lm, runner.logits()[-READS:].float(), _plain_logits(lm, prefix + second))


def _plain_logits(lm: Any, tokens: Tokens) -> torch.Tensor:
    """Returns the last logits by `hf`'s own call. To save memory, a long input gets no others."""
    inputs = torch.tensor([tokens], device=lm.device)
    last = torch.arange(len(tokens) - READS, len(tokens), device=lm.device)
    is_short = len(tokens) <= 2 * BRANCH
    with float32_head(lm.model, None if is_short else (torch.zeros_like(last), last)):
        return lm._model_call(inputs)[0, -READS:].float().cpu()


def _prefixes(length: int) -> list[int]:
    return [SHORT_PREFIX, length - BRANCH] if length > 2 * BRANCH else [SHORT_PREFIX]


def _compare(lm: Any, shared: torch.Tensor, plain: torch.Tensor) -> None:
    usable = plain.isfinite().all(dim=0)  # Some models rule tokens out.
    if not usable.any():
        return  # The model itself overflows, which the task reports.
    shared, plain = shared[:, usable], plain[:, usable]
    gap = float((shared - plain).std(dim=-1).mean())
    precision = max(torch.finfo(each).eps for each in precisions(lm))
    rounding = precision * float(plain.std(dim=-1).mean())
    # Rounding also grows with their size, and Pythia's logits are near 1,000.
    rounding += torch.finfo(plain.dtype).eps * float(plain.abs().mean())
    if not gap <= TOLERANCE + ROUNDING * rounding:
        raise InexactPath(f"its scores were {gap:.2g} nats from a plain forward pass")
