"""Answers `generate_until` with the tokens, limits and trimming of `hf`, on a path that shares."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from tqdm.auto import tqdm

from textclf_tasks.backends.local import families
from textclf_tasks.backends.local.decoding import Decoding
from textclf_tasks.backends.local.encoding import Encoded, encode_contexts
from textclf_tasks.backends.local.families import ScoringPath
from textclf_tasks.backends.local.runner import InexactPath
from textclf_tasks.backends.local.trie import build_trie
from textclf_tasks.backends.local.writers import ForkWriter, PackWriter, slots_for


def generate(
    lm: Any, requests: Sequence[Any], given: Mapping[str, Any], quiet: bool
) -> tuple[ScoringPath, list[str]]:
    """Returns the answers to requests with equal settings, or raises `InexactPath` at once."""
    if not families.writes_exactly(lm.model):
        raise InexactPath(f"shared generation is not proven for {lm.config.model_type} models")
    settings = dict(normalize_gen_kwargs(given, lm.max_gen_toks))
    end = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False)
    stops, limit = handle_stop_sequences(settings.pop("until"), end), settings.pop("max_gen_toks")
    window = lm.max_length - limit
    if "max_length" in settings or lm.truncation or window < 2 or limit < 1:
        raise InexactPath("max_length or truncation is set, or the token limit leaves no prompt")
    decoding = Decoding(lm, settings, stops, limit)
    prompts = _encoded(lm, [request.args[0] for request in requests])
    trie = build_trie(prompts, window - 1)
    if int(trie.position.max()) + 1 + decoding.limit > (families.rotary_limit(lm.model) or 1e9):
        raise InexactPath("the model's rotary embedding changes at this length")
    path = lm.sharing.choose_to_write(lm, trie, decoding.limit, slots_for(lm, trie, decoding.limit))
    lm.report_truncation(requests, [max(each.context_length + 1 - window, 0) for each in prompts])
    writer = (PackWriter if path is ScoringPath.PACKED else ForkWriter)(lm, trie, prompts, decoding)
    with tqdm(total=writer.size, desc="Generating", disable=quiet) as bar:
        writer.run(lambda: bar.update(writer.done - bar.n))
    return path, [_text(lm, tokens, stops) for tokens in writer.answers()]


def _encoded(lm: Any, texts: list[str]) -> list[Encoded]:
    """Returns each prompt with its last token as the ending."""
    contexts = encode_contexts(lm, list(dict.fromkeys(texts)))
    split = {text: (stem, rest) if rest else ((), stem) for text, (stem, rest) in contexts.items()}
    prompts = {text: Encoded(stem, rest[:-1], rest[-1:]) for text, (stem, rest) in split.items()}
    if not all(each.context_length for each in prompts.values()):
        raise InexactPath("a prompt has under two tokens")
    if lm.tok_batch_encode(texts[:1])[0][0].tolist() != list(sum(contexts[texts[0]], ())):
        raise InexactPath("it adds other special tokens to a prompt for writing")
    return [prompts[text] for text in texts]


def _text(lm: Any, tokens: list[int], stops: list[str]) -> str:
    marker = lm.think_end_token
    if not isinstance(marker, int):
        return postprocess_generated_text(lm.tok_decode(tokens), stops, marker)
    start = max((place for place, token in enumerate(tokens, 1) if token == marker), default=0)
    return postprocess_generated_text(lm.tok_decode(tokens[start:]).lstrip(), stops, None)
