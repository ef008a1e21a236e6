"""What each of lm-eval's backends can do, and what a loaded model means for a run's prompts."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.patches import API_BACKEND, HF_BACKEND
from textclf_tasks.prompting.framing import Framing, Render
from textclf_tasks.prompting.replies import AT_THE_LIMIT, Reply, ReplyText
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec


@dataclass(frozen=True)
class Backend:
    """What one of lm-eval's model classes can do, known without importing it."""

    name: str  # the same for all of its aliases
    chat_only: bool = False  # It takes messages, and cannot score a continuation that it is given.
    in_process: bool = False  # It is lm-eval's `HFLM`, or built on it.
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
    f"probabilities and calibration, {API_BACKEND} also has the mode top_logprobs."
)

_HF = Backend("hf", in_process=True, extra=("hf", "torch", "transformers", "accelerate"))
_API = Backend("", remote=True, extra=("api", "aiohttp", "tenacity"))
_CHAT_API = replace(_API, chat_only=True, takes_schema=True)
BACKENDS = {
    **dict.fromkeys(("hf", "hf-auto", "huggingface"), _HF),
    HF_BACKEND: replace(_HF, name=HF_BACKEND),
    API_BACKEND: replace(_CHAT_API, name=API_BACKEND, sends_as_given=True, extra=("api", "openai")),
    **{name: Backend(name) for name in ("dummy", "sglang")},
    "vllm": Backend("vllm", takes_seeds=True),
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
    "PackedHFLM": HF_BACKEND,
    "HFLM": "hf",
    "VLLM": "vllm",
}


def backend_of(lm: Any) -> Backend:
    """Returns what a model or a model class can do, by the classes that it is built on."""
    kind = lm if isinstance(lm, type) else type(lm)
    known = (_BY_CLASS[each.__name__] for each in kind.__mro__ if each.__name__ in _BY_CLASS)
    return BACKENDS.get(next(known, ""), Backend(kind.__name__))


_CONTEXT_READ = 200  # characters; what comes earlier cannot change a label's tokens
_OTHER_HEADS = {
    "ForSequenceClassification": "a classifier",
    "ForTokenClassification": "a classifier",
    "ForMultipleChoice": "a classifier",
    "ForQuestionAnswering": "a question-answering model",
    "ForMaskedLM": "an encoder",
    "EncoderModel": "an encoder",
}
_ENCODERS = {
    *("bert", "roberta", "distilbert", "xlm-roberta", "camembert", "albert", "electra", "mpnet"),
    *("deberta", "deberta-v2", "modernbert", "big_bird", "longformer", "nomic_bert", "ernie"),
}


def framing_for(lm: Any, template: Render | None, multiturn: bool, system: str | None) -> Framing:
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

    if isinstance(text, ReplyText):
        return text.reply
    tokenizer, limit = getattr(lm, "tokenizer", None), token_limit(generation)
    if not limit or not hasattr(tokenizer, "chat_template"):  # only transformers' kind
        return Reply(text)
    count = len(lm.tokenizer.encode(text, add_special_tokens=False))
    # Text does not always split into the very tokens that were written.
    return Reply(text, AT_THE_LIMIT if count >= limit - min(2, limit // 16) else "")


def tokens_in_label(lm: Any, context: str, label: str | None) -> int:
    """Returns the number of tokens in a label, as the backend splits the request."""
    if not hasattr(lm, "_encode_pair") or lm.tokenizer is None:
        raise TextclfError("per_token needs a backend that has a tokenizer; use per_char")
    return max(len(lm._encode_pair(context[-_CONTEXT_READ:], label)[1]), 1)


def model_fields(lm: Any, options: Options) -> dict[str, Any]:
    """Returns the fields that a loaded model adds to a signature."""
    return {} if options.mode_info.model_writes else dict(getattr(lm, "textclf_signed", {}))


def check_is_a_language_model(name: object, config: Mapping[str, Any]) -> None:
    """Refuses other models, which transformers would score with a head that was never trained."""
    classes = [str(each) for each in config.get("architectures") or ()]
    kinds = [kind for end, kind in _OTHER_HEADS.items() for each in classes if each.endswith(end)]
    if config.get("model_type") in _ENCODERS and not config.get("is_decoder"):
        kinds.append("an encoder")
    if kinds:
        raise TextclfError(
            f"{name} is {kinds[0]} ({', '.join(classes) or config['model_type']}), not a language "
            "model, so its scores for label words would mean nothing. Run an encoder with "
            "`textclf baseline NAME --encoder MODEL`, where NAME is nli, embedding, masked_lm, "
            "setfit or finetune; or run it by its own pipeline and `textclf import` its predictions"
        )


def without_progress_bar(method: Any, requests: list[Any]) -> Any:
    silenced = "disable_tqdm" in inspect.signature(method).parameters
    return method(requests, disable_tqdm=True) if silenced else method(requests)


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
