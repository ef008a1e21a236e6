"""What each of lm-eval's common backends can do, known without importing it."""

from dataclasses import dataclass, replace

from textclf_tasks.harness.discovery import BACKEND


@dataclass(frozen=True)
class Backend:
    name: str  # the same for all of its aliases
    chat_only: bool = False  # It takes messages, and gives no log-probabilities.
    in_process: bool = False  # It is lm-eval's `HFLM`, or built on it.
    extra: tuple[str, ...] = ()  # our extra, and then the modules that it brings


_HF = Backend("hf", in_process=True, extra=("hf", "torch", "transformers", "accelerate"))
_API = ("api", "aiohttp", "tenacity")
_ANTHROPIC = Backend("anthropic-chat", chat_only=True, extra=_API)
_LITELLM = Backend("litellm", chat_only=True, extra=_API)
BACKENDS = {
    **dict.fromkeys(("hf", "hf-auto", "huggingface"), _HF),
    BACKEND: replace(_HF, name=BACKEND),
    **{name: Backend(name) for name in ("dummy", "vllm", "sglang")},
    **dict.fromkeys(("gguf", "ggml"), Backend("gguf")),
    **{name: Backend(name, extra=_API) for name in ("local-completions", "openai-completions")},
    **{
        name: Backend(name, chat_only=True, extra=_API)
        for name in ("local-chat-completions", "openai-chat-completions")
    },
    **dict.fromkeys(("anthropic-chat", "anthropic-chat-completions"), _ANTHROPIC),
    **dict.fromkeys(("litellm", "litellm-chat", "litellm-chat-completions"), _LITELLM),
}
