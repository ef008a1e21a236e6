"""Keeps each model's answers apart in a `--use_cache` file, whose keys know only the request."""

from typing import Any

import torch
import xxhash

from textclf_tasks.backends.local.head import precisions
from textclf_tasks.backends.local.weights import checkpoint_weights, notes_of
from textclf_tasks.spec.checkpoints import checkpoints_in, needs_revision
from textclf_tasks.spec.credentials import without_credentials
from textclf_tasks.spec.digest import digest

_SPEED_ONLY = ("batch_size", "max_batch_size", "device", "token_budget")


def use_own_table(store: Any, lm: Any) -> None:
    """Points lm-eval's `SqliteDict` at this model's table, before lm-eval looks up a request."""
    store.tablename = f"textclf_{fingerprint(lm)}"
    store.conn.execute(
        f'CREATE TABLE IF NOT EXISTS "{store.tablename}" (key TEXT PRIMARY KEY, value BLOB)'
    )
    store.commit()


def fingerprint(lm: Any) -> str:
    """Returns a digest of all about an `HFLM` that can change an answer."""
    arguments = notes_of(lm).arguments
    found = checkpoints_in(arguments, loaded=True)
    weights: object = {key: each.revision for key, each in found.items()}
    unknown = any(needs_revision(arguments, key) and not found[key].revision for key in found)
    if unknown or "pretrained" not in found:
        with checkpoint_weights(lm):
            weights = _weights_digest(lm.model), lm.model.config.to_json_string()
    settings = {
        key: str(value)
        for key, value in without_credentials(arguments).items()
        if key not in (*_SPEED_ONLY, "pretrained", "tokenizer")
    }
    tokenizer = sorted(lm.tokenizer.get_vocab().items()), lm.tok_encode("A b.")
    return digest([weights, settings, tokenizer, list(map(str, precisions(lm))), lm.max_length], 20)


def _weights_digest(model: Any) -> str:
    total = xxhash.xxh3_128()
    for name, weight in model.state_dict().items():
        total.update(name.encode())
        if isinstance(weight, torch.Tensor):
            total.update(weight.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
    return total.hexdigest()
