"""Which paths may serve a model. The tests hold each listed family to a plain forward pass."""

from collections.abc import Collection
from enum import Enum
from typing import Any, NamedTuple

from textclf_tasks.backends.local.head import output_head

_ONE_FULL_MASK = {
    *("gpt2", "llama", "gpt_neox", "opt", "falcon", "cohere", "granite", "gemma"),
    *("olmo2", "olmoe", "glm4", "glm4_moe", "deepseek_v3"),
}
_ONE_WINDOWED_MASK = {"mistral", "mixtral", "phi3", "qwen3_moe", "ministral3"}
_MASK_PER_LAYER_TYPE = {
    *("qwen2", "qwen3", "qwen2_moe", "gemma2", "gemma3", "gemma3_text", "gemma4_text", "olmo3"),
    *("smollm3", "gpt_oss", "ministral", "cohere2", "llama4_text"),
}
PROVEN = _ONE_FULL_MASK | _ONE_WINDOWED_MASK | _MASK_PER_LAYER_TYPE
FORKED = {
    *("qwen3_5_text", "qwen3_next", "lfm2", "granitemoehybrid", "falcon_h1"),
    *("gpt_neo", "gptj", "bloom", "mpt"),
}
# They continue from a cache one token at a time only, and are wrong with no error otherwise.
NEVER_FORKED = {"mamba", "mamba2", "jamba", "falcon_mamba"}


class ScoringPath(str, Enum):
    PACKED = "packed"
    FORKED = "forked"
    UNSHARED = "unshared"  # whole inputs, with the head only where it is read
    HF = "plain"


class AttentionSpan(NamedTuple):
    """How far back a layer attends."""

    tokens: int
    in_chunks: bool = False


def needs_hf(model: Any) -> str | None:
    """Returns why this causal model must be called just as `hf` calls it, or None."""
    if any(hasattr(weight, "device_mesh") for weight in model.parameters()):
        return "a sharded model needs every process to make the same calls"
    for adapter in getattr(model, "peft_config", {}).values():
        if adapter.peft_type != "LORA" or getattr(adapter, "alora_invocation_tokens", 0):
            return "plain LoRA is the only adapter for which sharing is proven exact"
    config = model.config.get_text_config()
    if getattr(config, "use_bidirectional_attention", False) in (True, "all"):
        return "with bidirectional attention, a prefix depends on what follows it"
    return None if output_head(model) else "the model names no output head"


def rotary_limit(model: Any) -> int | None:
    """Returns the input length past which the rotary embedding changes for all tokens, if any."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    for each in (rope, *rope.values()):  # one set of parameters, or one per layer type
        kind = each.get("rope_type") if isinstance(each, dict) else None
        if kind == "longrope":
            limit = each.get("original_max_position_embeddings")
            return limit or config.original_max_position_embeddings
        if kind == "dynamic":
            return config.max_position_embeddings
    return None


def sharing_paths(model: Any, slots: int) -> list[ScoringPath]:
    """Returns the paths to try, best first. A pack and the tokens before it fill `slots`."""
    config, family = model.config.get_text_config(), model.config.model_type
    if family in NEVER_FORKED:
        return []
    takes_a_mask = config._attn_implementation in ("sdpa", "eager")
    # Llama 4 scales attention by a token's slot in the cache, which in a pack is not its position.
    counts_slots = getattr(config, "attn_temperature_tuning", False) and slots >= config.floor_scale
    has_alibi = getattr(config, "alibi", False)
    if is_proven(model) and takes_a_mask and not has_alibi and not counts_slots:
        return [ScoringPath.PACKED, ScoringPath.FORKED]
    return [ScoringPath.FORKED]


def writes_exactly(model: Any) -> bool:
    """Whether the tests hold this model's shared generation to that of transformers."""
    return is_proven(model, FORKED)


def is_proven(model: Any, others: Collection[str] = ()) -> bool:
    """Whether the tests hold this model's code to a plain forward pass."""
    is_remote = type(base_model(model)).__module__.startswith("transformers_modules.")
    return model.config.model_type in {*PROVEN, *others} and not is_remote


def base_model(model: Any) -> Any:
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def attention_spans(config: Any) -> dict[str | None, AttentionSpan | None]:
    """Returns the span of each mask that the model takes. The key None stands for a lone mask."""
    family, config = config.model_type, config.get_text_config()
    if family in _MASK_PER_LAYER_TYPE:
        return {kind: _span(config, kind) for kind in config.layer_types}
    return {None: _span(config, "sliding_attention") if family in _ONE_WINDOWED_MASK else None}


def _span(config: Any, layer_type: str) -> AttentionSpan | None:
    if layer_type == "chunked_attention":
        return AttentionSpan(config.attention_chunk_size, in_chunks=True)
    window = config.sliding_window if layer_type == "sliding_attention" else None
    return AttentionSpan(window) if window else None
