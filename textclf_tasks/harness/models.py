"""What each of lm-eval's backends can do, and what a loaded model means for a run's prompts."""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.patches import API_BACKEND, HF_BACKEND, PLAIN_BACKEND
from textclf_tasks.lm_eval_workarounds import ReplyText
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import AT_THE_LIMIT, Reply
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec


@dataclass(frozen=True)
class Backend:
    """What one of lm-eval's model classes can do, known without importing it."""

    name: str  # the same for all of its aliases
    chat_only: bool = False  # It takes messages, and cannot score a continuation that it is given.
    in_process: bool = False  # It is lm-eval's `HFLM`, or built on it.
    has_our_scorer: bool = False  # That answers our tasks, and not the class's own code.
    is_unmended: bool = False  # The user asks for lm-eval's own numbers, with their faults.
    may_round: bool = False  # Its scores may come in half precision, and nothing shows it.
    batch_size: str = "1"  # in a sweep that gives none
    extra_room: int = 0  # the tokens that a scored request may have beyond `max_length`
    extra: tuple[str, ...] = ()  # our extra, and then the modules that it brings
    remote: bool = False  # A server answers, so an answer may cost money, or fail to come.
    takes_schema: bool = False  # It sends OpenAI's `response_format`.
    sends_as_given: bool = False  # It adds no setting, and passes on the likeliest tokens.
    takes_seeds: bool = False  # It samples by a request's own seed, and by no global one.

    def default_options(self, task: TaskSpec) -> dict[str, str]:
        """Returns the options that it needs, where the task's file sets none."""
        return {"mode": "generate"} if self.chat_only and not task.defaults.get("mode") else {}

    def check(self, options: Options) -> None:
        """Refuses the options that this backend cannot run."""
        if options.mode_info.decides and not self.sends_as_given:
            raise TextclfError(f"the mode decision needs --model {API_BACKEND}, not {self.name}")
        if options.mode_info.lists_tokens and not self.sends_as_given:
            raise TextclfError(
                f"--model {self.name} does not pass on a server's top_logprobs; use --model "
                f"{API_BACKEND}, or another mode"
            )
        if options.constrain and not self.takes_schema:
            raise TextclfError(
                f"--model {self.name} sends no JSON schema; use --model {API_BACKEND}, or drop "
                "constrain"
            )
        if self.remote and options.chosen_by_model:
            raise TextclfError(
                f"{options.chosen_by_model} needs a model in this process, since its requests "
                "cannot be counted beforehand; with a server, compare --orders N or --seeds N on "
                "--split dev"
            )
        if self.chat_only and not options.mode_info.model_writes:
            raise TextclfError(f"{self.name}: {CHAT_ONLY}")


CHAT_ONLY = (
    "a chat API cannot score whole label words, as logprob mode does. Choose --mode generate, "
    f"or for class probabilities --mode top_logprobs with --model {API_BACKEND} (under lm_eval: "
    """--metadata '{"mode": "generate"}' --apply_chat_template)"""
)
MODE_CHOSEN = (
    "No mode was given, so the chat API writes its answers (mode generate). For class "
    f"probabilities and calibration, {API_BACKEND} also has the modes top_logprobs and decision."
)

# Arguments that change how fast a score comes, and not what it is.
SPEED_ARGUMENTS = {
    *("batch_size", "max_batch_size", "device", "device_map", "parallelize", "token_budget"),
    *("cache_dir", "local_files_only", "trust_remote_code", "logits_cache", "offload_folder"),
    *("num_concurrent", "max_retries", "timeout", "verify_certificate", "gpu_memory_utilization"),
    *("tensor_parallel_size", "data_parallel_size", "max_memory_per_gpu", "max_cpu_memory"),
    "key_env",
}
# So do these, which the key of a stored answer has always held, and so must keep.
KEYED_SPEED_ARGUMENTS = {
    *("enforce_eager", "max_num_seqs", "max_num_batched_tokens", "enable_prefix_caching"),
    *("enable_chunked_prefill", "pipeline_parallel_size", "enable_expert_parallel", "swap_space"),
    *("cpu_offload_gb", "distributed_executor_backend", "disable_custom_all_reduce", "block_size"),
    *("download_dir", "disable_log_stats", "max_lora_rank", "tp_size", "dp_size", "pp_size"),
    *(
        "ep_size",
        "mem_fraction_static",
        "chunked_prefill_size",
        "max_running_requests",
        "log_level",
    ),
    *("disable_radix_cache", "disable_cuda_graph", "low_cpu_mem_usage", "tp_plan", "ca_cert_path"),
    "max_transient_retries",
}
HF_NAMES = ("hf", "hf-auto", "huggingface")
# It never feeds a request's last token to the model.
_HF = Backend(
    "", in_process=True, extra_room=1, extra=("hf", "torch", "transformers", "accelerate")
)
_API = Backend("", remote=True, may_round=True, extra=("api", "aiohttp", "tenacity"))
_CHAT_API = replace(_API, chat_only=True, takes_schema=True)
BACKENDS = {
    **dict.fromkeys((*HF_NAMES, HF_BACKEND), replace(_HF, name=HF_BACKEND, has_our_scorer=True)),
    PLAIN_BACKEND: replace(_HF, name=PLAIN_BACKEND, is_unmended=True),
    API_BACKEND: replace(_CHAT_API, name=API_BACKEND, sends_as_given=True, extra=("api", "openai")),
    "dummy": Backend("dummy"),
    "sglang": Backend("sglang", may_round=True, batch_size="auto"),
    "vllm": Backend("vllm", may_round=True, batch_size="auto", extra_room=-1, takes_seeds=True),
    **dict.fromkeys(("gguf", "ggml"), Backend("gguf", remote=True)),
    **{
        name: Backend(name, remote=True)
        for name in ("anthropic-completions", "textsynth", "watsonx_llm")
    },
    **{name: replace(_API, name=name) for name in ("local-completions", "openai-completions")},
    **{
        name: replace(_CHAT_API, name=name)
        for name in ("local-chat-completions", "openai-chat-completions")
    },
    **dict.fromkeys(
        ("anthropic-chat", "anthropic-chat-completions"),
        replace(_API, name="anthropic-chat", chat_only=True),
    ),
    **dict.fromkeys(
        ("litellm", "litellm-chat", "litellm-chat-completions"), replace(_CHAT_API, name="litellm")
    ),
}
_BY_CLASS = {
    "OpenAICompatible": API_BACKEND,
    "AnthropicChat": "anthropic-chat",
    "LocalChatCompletion": "local-chat-completions",
    "TemplateAPI": "local-completions",
    "GGUFLM": "gguf",
    "AnthropicLM": "anthropic-completions",
    "TextSynthLM": "textsynth",
    "WatsonxLLM": "watsonx_llm",
    "PackedHFLM": HF_BACKEND,
    "TokenizerOnlyLM": HF_BACKEND,
    "PlainHFLM": PLAIN_BACKEND,
    "HFLM": "hf",
    "VLLM": "vllm",
    "SGLangLM": "sglang",
}


def backend_of(lm: Any) -> Backend:
    """Returns what a model or a model class can do, by the classes that it is built on."""
    kind = lm if isinstance(lm, type) else type(lm)
    base = next((each for each in kind.__mro__ if each.__name__ in _BY_CLASS), None)
    if base is None:
        return Backend(kind.__name__)
    if base.__name__ == "HFLM" and base is not kind:  # Its own code may do anything.
        return replace(_HF, name=kind.__name__)
    return BACKENDS[_BY_CLASS[base.__name__]]


def framing_for(lm: Any, template: Any, multiturn: bool, system: str | None) -> Framing:
    """Returns how prompts are laid out for a model. `lm` is None if it is not at hand."""
    backend = backend_of(lm)
    if template and hasattr(getattr(lm, "tokenizer", None), "chat_template"):
        from textclf_tasks.prompting.chat import with_a_fixed_date

        template = with_a_fixed_date(lm.tokenizer, template)
    if backend.in_process and lm.backend == "seq2seq":  # T5 has no token for a line break.
        return Framing(template, multiturn, system, plain_end=lm.tokenizer.eos_token)
    return Framing(
        template,
        multiturn,
        system,
        sends_as_given=backend.sends_as_given,
        takes_seeds=backend.takes_seeds,
    )


def reply_of(lm: Any, text: str, generation: Mapping[str, Any]) -> Reply:
    """Returns a backend's text as a reply. Only its length can say that it was cut off."""
    from textclf_tasks.prompting.generation import token_limit

    reply = text.reply if isinstance(text, ReplyText) else Reply(text)
    tokenizer, limit = getattr(lm, "tokenizer", None), token_limit(generation)
    is_known = reply.finish or (isinstance(text, ReplyText) and backend_of(lm).remote)
    if is_known or not limit or not hasattr(tokenizer, "chat_template"):  # only transformers' kind
        return reply
    count = len(lm.tokenizer.encode(reply.reasoning + reply.text, add_special_tokens=False))
    # Text does not always split into the very tokens that were written.
    return replace(reply, finish=AT_THE_LIMIT) if count >= limit - min(2, limit // 16) else reply


def tokenizes(lm: Any, plan: PromptPlan) -> bool:
    """Whether the backend makes this plan's tokens here, and leaves nothing to a server."""
    has_tokenizer = hasattr(lm, "_encode_pair") and lm.tokenizer is not None
    return has_tokenizer and (not plan.generation or getattr(lm, "tokenized_requests", True))


def model_fields(lm: Any, plan: PromptPlan) -> dict[str, Any]:
    """Returns the fields that a loaded model adds to a signature."""
    fields: dict[str, Any] = {}
    if backend_of(lm).has_our_scorer and not plan.generation:
        from textclf_tasks.backends.local.head import is_half

        fields["head"] = "float32" if is_half(lm) else None
    if tokenizes(lm, plan) and hasattr(lm.tokenizer, "chat_template"):
        prompt = plan.framing.context("", [], "A text", bool(plan.generation))
        if isinstance(prompt, str):
            bare = lm.tokenizer.encode(prompt, add_special_tokens=False)
            fields["bos"] = lm.tok_encode(prompt)[: len(bare)] != bare or None
    return fields


def check_temperature(lm: Any, plan: PromptPlan) -> None:
    """Refuses a run whose temperature the backend would replace, as it does for some names."""
    if not (backend_of(lm).chat_only and hasattr(lm, "_create_payload") and plan.generation):
        return
    messages, wanted = [{"role": "user", "content": "A text"}], plan.generation["temperature"]
    body = lm._create_payload(messages, generate=True, gen_kwargs=deepcopy(plan.generation))
    if (sent := body.get("temperature", wanted)) != wanted:
        raise TextclfError(
            f"lm-eval would send the temperature {sent}, and not {wanted:g}, to a model of this "
            f"name. Use --model {API_BACKEND}, which sends what you ask for, or add --gen_kwargs "
            f"temperature={sent}"
        )


_NUMBER = re.compile(r"""\b(\w+)(?:=|"\s*:)\s*([-+.\d][-+.\deE_]*)""")


def raw_arguments(arguments: Mapping[str, Any], given: object) -> dict[str, Any]:
    """Returns the arguments with each number as `given` spells it: `release=1.10` is not 1.1."""
    from lm_eval.utils import handle_arg_string

    if isinstance(given, Mapping):
        texts = {key: value for key, value in given.items() if isinstance(value, str)}
    else:
        texts = dict(_NUMBER.findall(str(given)))
    return {
        key: texts[key].strip()
        if type(value) in (int, float) and handle_arg_string(texts.get(key, "")) == value
        else value
        for key, value in arguments.items()
    }
