"""lm-eval's own API backends, asked one request at a time."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import requests
from lm_eval.api.instance import Instance
from lm_eval.models.api_models import TemplateAPI

from textclf_tasks.backends.hosted.budget import Call, Endpoint, TokenCounts
from textclf_tasks.errors import TextclfError, described
from textclf_tasks.harness.models import backend_of, without_progress_bar
from textclf_tasks.harness.responses import (
    Failure,
    FailureKind,
    failure_in,
    has_known_shape,
    parse_reply,
    parse_usage,
    read_generation,
)
from textclf_tasks.prompting.generation import token_limit
from textclf_tasks.prompting.replies import Reply

MAX_CONCURRENT = 256


def endpoint_of(lm: Any) -> Endpoint:
    """Returns the endpoint that sends single requests through an lm-eval API backend."""
    if backend_of(lm).sends_as_given:
        return lm
    is_standard = type(lm).generate_until is TemplateAPI.generate_until
    return TemplateEndpoint(lm) if is_standard else OpaqueEndpoint(lm)


class TemplateEndpoint:
    """Has a `TemplateAPI` build and send each request, bypassing its retries and parsing."""

    def __init__(self, lm: Any) -> None:
        self._lm, self._own_seed = lm, lm._seed
        self.concurrency = min(max(lm._concurrent, 1) * lm._batch_size, MAX_CONCURRENT)
        self.retries = max(lm.max_retries - 1, 0)  # It counts the first try too.
        self.timeout: float | None = lm.timeout
        lm._batch_size = 1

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
                "model_args, or use --mode generate"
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
            return read_generation(self._lm, response, body)
        try:
            text = self._lm.parse_generations(outputs=response, contexts=[context])[0]
        except (LookupError, TypeError):
            text = None
        return Reply(text) if text else parse_reply(response, body)

    def _score(self, tokens: Any, starts: Any, body: Mapping[str, Any]) -> Reply:
        response = self._exchange(body, messages=tokens, generate=False)
        if isinstance(response, Mapping) and response.get("error"):
            raise failure_in(200, response, {}, body)
        try:
            score, _ = self._lm.parse_logprobs(outputs=[response], tokens=tokens, ctxlens=starts)[0]
        except (LookupError, TypeError):
            raise Failure(
                FailureKind.TRANSIENT,
                "the server sent no log-probabilities for the prompt. If it has none, use "
                "--model textclf_api --mode top_logprobs",
                billed=Reply(),
            ) from None
        return Reply(score=score, **parse_usage(response) if isinstance(response, Mapping) else {})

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
        except Exception as error:  # noqa: BLE001  Raised again, unless it has a status.
            raise _as_failure(error, body) from None


class OpaqueEndpoint:
    """A backend that shows nothing of its requests, and retries them itself."""

    concurrency, retries = 1, 0
    timeout: float | None = None

    def __init__(self, lm: Any) -> None:
        self._lm = lm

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
            (response,) = without_progress_bar(getattr(self._lm, kind), [request])
        except Exception as error:  # noqa: BLE001  Raised again, unless it has a status.
            raise _as_failure(error, {}) from None
        if response in (None, ""):
            raise Failure(
                FailureKind.BLANK, "the server sent an answer with nothing in it", billed=Reply()
            )
        return Reply(response) if isinstance(response, str) else Reply(score=response[0])


def _as_failure(error: Exception, sent: Mapping[str, Any]) -> Exception:
    """Returns the meaning of an error with a status, as LiteLLM's and Anthropic's have."""
    if not isinstance(status := getattr(error, "status_code", None), int):
        return error
    headers = getattr(getattr(error, "response", None), "headers", {})
    return failure_in(status, described(error), headers, sent)
