"""lm-eval's own API backends, asked one request at a time."""

import inspect
from collections.abc import Mapping
from copy import copy, deepcopy
from functools import partial
from typing import Any

import requests
from lm_eval.api.instance import Instance
from lm_eval.models.api_models import TemplateAPI

from textclf_tasks.backends.hosted import ollama
from textclf_tasks.backends.hosted.budget import Call, Endpoint, TokenCounts
from textclf_tasks.backends.hosted.keys import ANTHROPIC, OPENAI, Key
from textclf_tasks.backends.hosted.responses import (
    NO_ECHO,
    Failure,
    FailureKind,
    failure_in,
    has_known_shape,
    parse_reply,
    read_generation,
    reply_fields,
)
from textclf_tasks.errors import TextclfError, described
from textclf_tasks.lm_eval_workarounds import without_progress_bar
from textclf_tasks.prompting.generation import token_limit
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.credentials import long_keys, scrubbed

MAX_CONCURRENT = 256


def endpoint_of(lm: Any, arguments: Mapping[str, Any], key: Key | None = None) -> Endpoint:
    """Returns what sends single requests through a backend, and hides `arguments`' credentials."""
    if isinstance(lm, Endpoint):
        return lm
    is_standard = inspect.unwrap(type(lm).generate_until) is TemplateAPI.generate_until
    return _Redacted(TemplateEndpoint(lm) if is_standard else OpaqueEndpoint(lm), arguments, key)


def restrict_key(lm: Any, arguments: Mapping[str, Any]) -> Key | None:
    """Gives one of lm-eval's backends the key that its server may have. It would send any."""
    owner = next((kind for kind in type(lm).__mro__ if "api_key" in vars(kind)), object)
    if not (owner.__module__.startswith("lm_eval.") and lm.base_url) or lm._header:
        return None
    key = Key.of(lm.base_url, arguments, ANTHROPIC if "anthropic" in owner.__module__ else OPENAI)
    lm.__class__ = type(type(lm).__name__, (type(lm),), {"api_key": key.value})
    return key


class _Redacted(Endpoint):
    """Hides credentials in what comes back: a proxy may answer with its error."""

    def __init__(self, inner: Endpoint, arguments: Mapping[str, Any], key: Key | None) -> None:
        self._inner, self._key = inner, key
        self._secrets = {**arguments, "key": key.value if key else ""}
        self._long_keys = long_keys(self._secrets)
        self.concurrency, self.retries = inner.concurrency, inner.retries
        self.timeout, self.version_argument = inner.timeout, inner.version_argument

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        call = self._inner.call(context, ending, seed)
        return call._replace(send=partial(self._send, call))

    def _send(self, call: Call) -> Reply:
        try:
            return call.send().without(self._long_keys)
        except Exception as error:  # noqa: BLE001  Any may quote a URL or a key.
            failure = error if isinstance(error, Failure) else _as_failure(error, call.body)
            failure = failure.reworded(scrubbed(str(failure), self._secrets))
            raise self._key.explained(failure) if self._key else failure from None


class TemplateEndpoint(Endpoint):
    """Has a `TemplateAPI` build and send each request, bypassing its retries and parsing."""

    def __init__(self, lm: Any) -> None:
        self._lm, self._own_seed = copy(lm), lm._seed  # Other tasks keep its batches.
        self._lm._batch_size = 1
        self.concurrency = min(max(lm._concurrent, 1) * lm._batch_size, MAX_CONCURRENT)
        self.retries = max(lm.max_retries - 1, 0)  # It counts the first try too.
        self.timeout = lm.timeout
        if lm.tokenizer is not None:  # It takes `revision` for the tokenizer's.
            self.version_argument = "release"

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        lm = self._lm
        # It always sends a seed, and its own would give every seed the same sample.
        lm._seed = self._own_seed if seed is None else seed
        if isinstance(ending, str):
            return self._scoring_call(context, ending)
        if lm.tokenized_requests:
            context = lm.tok_encode(context, add_special_tokens=lm.add_bos_token)
        prompt = lm.create_message([context])
        body = self._body(prompt, generate=True, gen_kwargs=deepcopy(ending))
        prompt = prompt[0] if lm.tokenized_requests else prompt
        size = TokenCounts.of(prompt, token_limit(body), body.get("response_format", ""))
        return Call(body, size, partial(self._generate, context, ending, body))

    def _scoring_call(self, context: str, ending: str) -> Call:
        lm = self._lm
        if lm.tokenizer is None:
            raise TextclfError(
                "scoring labels on a server needs its tokenizer; add tokenizer=NAME to "
                "model_args. On llama.cpp or Ollama, use --model textclf_api --mode top_logprobs"
            )
        request = (context, ending), *lm._encode_pair(context, ending)
        tokens, starts, _ = lm.batch_loglikelihood_requests([[request]])
        body = self._body(lm.create_message(tokens), generate=False, gen_kwargs=None)
        return Call(body, TokenCounts.of(tokens[0], 1), partial(self._score, tokens, starts, body))

    def _body(self, prompt: Any, **how: Any) -> dict[str, Any]:
        lm = self._lm
        return lm._create_payload(prompt, seed=lm._seed, eos=lm.eos_string, **how)

    def _generate(self, context: Any, settings: Any, body: Mapping[str, Any]) -> Reply:
        response = self._exchange(body, messages=[context], generate=True, gen_kwargs=settings)
        if has_known_shape(response):
            reply = read_generation(self._lm, response, body)
            ollama.check_response(self._lm.base_url, response, body, reply)
            return reply
        try:
            text = self._lm.parse_generations(outputs=response, contexts=[context])[0]
        except (LookupError, TypeError):
            text = None
        return Reply(text) if text else parse_reply(response, body)

    def _score(self, tokens: Any, starts: Any, body: Mapping[str, Any]) -> Reply:
        response = self._exchange(body, messages=tokens, generate=False)
        if isinstance(response, Mapping) and response.get("error"):
            raise failure_in(200, response, {}, body)
        fields = reply_fields(response) if isinstance(response, Mapping) else {}
        choices = response.get("choices") if fields else None
        # lm-eval sums what is listed after the prompt, even if that is nothing.
        listed = choices and (choices[0].get("logprobs") or {}).get("token_logprobs")
        if choices and not (listed or [])[starts[0] : -1]:
            raise Failure(FailureKind.EVERY_REQUEST, NO_ECHO, billed=Reply(**fields))
        try:
            score, _ = self._lm.parse_logprobs(outputs=[response], tokens=tokens, ctxlens=starts)[0]
        except (LookupError, TypeError):
            raise Failure(
                FailureKind.TRANSIENT, "the server sent status 200 and no scores", billed=Reply()
            ) from None
        return Reply(score=float(score), **fields)

    def _exchange(self, body: Mapping[str, Any], **arguments: Any) -> Any:
        """Sends a request, and returns the response's JSON."""
        try:
            return self._lm.model_call(**arguments)
        except requests.HTTPError as error:
            response: Any = error.response
            try:
                said = response.json()
            except ValueError:
                said = response.text
            raise failure_in(response.status_code, said, response.headers, body) from None
        except requests.RequestException as error:
            billed = Reply() if isinstance(error, requests.ReadTimeout) else None
            raise Failure(FailureKind.TRANSIENT, described(error), billed=billed) from None


class OpaqueEndpoint(Endpoint):
    """A backend that shows nothing of its requests, and retries them itself."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self.concurrency, self.retries, self.timeout = 1, 0, None

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        if isinstance(ending, str):
            size = TokenCounts.of(context + ending, 1)
        else:
            size = TokenCounts.of(context, token_limit(ending))
        body = {"context": context, "ending": ending}
        return Call(body, size, partial(self._send, context, deepcopy(ending)))

    def _send(self, context: Any, ending: Any) -> Reply:
        kind = "loglikelihood" if isinstance(ending, str) else "generate_until"
        request = Instance(kind, {}, (context, ending), 0)
        try:
            response = without_progress_bar(getattr(self._lm, kind), [request])[0]
        except IndexError:  # `gguf` finds no scores for the prompt, or returns none.
            raise Failure(FailureKind.EVERY_REQUEST, NO_ECHO, billed=Reply()) from None
        if response in (None, ""):
            raise Failure(
                FailureKind.BLANK, "the server sent an answer with nothing in it", billed=Reply()
            )
        return Reply(response) if isinstance(response, str) else Reply(score=float(response[0]))


def _as_failure(error: Exception, sent: Mapping[str, Any]) -> Failure:
    """Returns the meaning of an error. LiteLLM's and Anthropic's have a status."""
    if not isinstance(status := getattr(error, "status_code", None), int):
        return Failure(FailureKind.THIS_REQUEST, described(error))
    headers = getattr(getattr(error, "response", None), "headers", {})
    return failure_in(status, described(error), headers, sent)
