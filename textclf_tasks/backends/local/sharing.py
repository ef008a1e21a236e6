"""Chooses the path for a set of requests, and runs it."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from textclf_tasks.backends.local import families, self_check
from textclf_tasks.backends.local.encoding import Encoded, Tokens
from textclf_tasks.backends.local.families import ScoringPath
from textclf_tasks.backends.local.forks import ForkRunner, Group, groups_of, tokens_in, unshared
from textclf_tasks.backends.local.packs import PackRunner
from textclf_tasks.backends.local.runner import PathRunner
from textclf_tasks.backends.local.trie import Trie, build_trie
from textclf_tasks.errors import described

logger = logging.getLogger("lm_eval.textclf")

Loglikelihood = tuple[float, bool]


class Sharing:
    """What one model has been found to allow. It keeps no hold of the model."""

    def __init__(self) -> None:
        self._checked: dict[
            ScoringPath, int
        ] = {}  # each path that has passed, and up to what length
        self.failed: dict[ScoringPath, str] = {}
        self._has_warned = False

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

    def choose(self, lm: Any, trie: Trie) -> tuple[ScoringPath, list[Group]]:
        """The first path that passes its check, and saves more than that check costs."""
        whole = unshared(trie)
        longest = max(whole[0].leaves, key=lambda leaf: leaf.depth)
        length = self_check.length_to_check(lm, longest.depth)
        paths = families.sharing_paths(lm.model, min(len(trie), longest.depth + lm.token_budget))
        for path in paths:
            groups = groups_of(trie) if path is ScoringPath.FORKED else []
            saving = tokens_in(whole) - (tokens_in(groups) or len(trie))
            is_checked = self._checked.get(path, -1) >= length
            if path in self.failed or saving <= (0 if is_checked else self_check.cost(length)):
                continue
            if is_checked or self._passes(lm, path, longest.tokens_from(0), length):
                return path, groups
        if not self._has_warned and all(path in self.failed for path in paths):
            self._has_warned = True
            reason = "; ".join(f"{path.value}, {self.failed[path]}" for path in paths)
            logger.warning(
                "textclf_hf shares no prefix, so it is about as slow as hf: %s.",
                reason or f"{lm.config.model_type} models cannot resume from one",
            )
        return ScoringPath.UNSHARED, whole

    def _passes(self, lm: Any, path: ScoringPath, prompt: Tokens, length: int) -> bool:
        try:
            self_check.check(lm, partial(_runner, lm, path, keeps_logits=True), prompt, length)
        except Exception as error:  # noqa: BLE001  An unknown family may fail in any way.
            self.failed[path] = described(error)
            return False
        self._checked[path] = length
        return True


def _runner(
    lm: Any, path: ScoringPath, trie: Trie, groups: list[Group], keeps_logits: bool = False
) -> PathRunner:
    if path is ScoringPath.PACKED:
        return PackRunner(lm, trie, keeps_logits)
    return ForkRunner(lm, trie, groups, keeps_logits)
