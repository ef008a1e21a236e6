"""The architectures for which the tests prove packing exact."""

from typing import Any

_ONE_FULL_MASK = {"gpt2", "llama", "gpt_neox", "opt", "falcon", "cohere", "granite"}
_ONE_WINDOWED_MASK = {"mistral", "mixtral", "phi3"}
_MASK_PER_LAYER_TYPE = {"qwen2", "qwen3", "gemma2", "gemma3_text"}
PROVEN = _ONE_FULL_MASK | _ONE_WINDOWED_MASK | _MASK_PER_LAYER_TYPE


def obstacle(model: Any) -> str | None:
    """Why this model cannot be packed, or None."""
    config = model.config
    if config.model_type not in PROVEN:
        return f"packing is not proven exact for {config.model_type} models"
    adapters = getattr(model, "peft_config", {}).values()
    if any(
        each.peft_type != "LORA" or getattr(each, "alora_invocation_tokens", 0) for each in adapters
    ):
        return "of adapters, packing is proven exact only for plain LoRA"
    if not type(base_model(model)).__module__.startswith("transformers.models."):
        return "the model runs its own code"
    if getattr(config, "alibi", False) or getattr(config, "use_bidirectional_attention", False):
        return "ALiBi and bidirectional attention cannot be packed"
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("longrope", "dynamic")):
        return "the model's rotary embedding changes with the length of its input"
    if config._attn_implementation not in ("sdpa", "eager"):
        return f"{config._attn_implementation} takes no tree-shaped mask (sdpa does)"
    return None


def base_model(model: Any) -> Any:
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def attention_windows(config: Any) -> dict[str | None, int | None]:
    """The window of each mask that the model takes. The key None stands for a lone mask."""
    if config.model_type in _MASK_PER_LAYER_TYPE:
        return {
            kind: config.sliding_window if kind == "sliding_attention" else None
            for kind in config.layer_types
        }
    return {None: config.sliding_window if config.model_type in _ONE_WINDOWED_MASK else None}
