"""`--model textclf_api`: any OpenAI-compatible chat endpoint, through the `openai` package."""

from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.harness.responses import failure_in

require_extra("api", "--model textclf_api", "openai")

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import openai
from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr
from tqdm import tqdm

from textclf_tasks.backends.hosted.budget import Call, TokenCounts
from textclf_tasks.backends.hosted.dispatch import Dispatcher, timed_out
from textclf_tasks.backends.hosted.settings import ServerSettings
from textclf_tasks.harness.models import CHAT_ONLY
from textclf_tasks.harness.responses import UNAUTHORISED, Failure, FailureKind, parse_reply
from textclf_tasks.lm_eval_workarounds import ReplyText
from textclf_tasks.prompting import generation
from textclf_tasks.prompting.chat_api import request_body
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.credentials import scrubbed


class OpenAICompatible(LM):
    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self._server = server = ServerSettings.of(arguments)
        self.concurrency, self.retries = server.num_concurrent, server.max_retries
        self.timeout: float | None = server.timeout
        self._key = os.environ.get(server.key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise TextclfError(f"{server.key_env} holds a character that no key has; set it again")
        self._client = openai.OpenAI(
            api_key=self._key or "none",  # A local server needs no key, but the client does.
            base_url=server.root,
            default_query=server.query,
            timeout=server.timeout,
            max_retries=0,  # Its own would not count against a budget.
        )

    @property
    def tokenizer_name(self) -> str:
        return ""

    def chat_template(self, chat_template: bool | str = False) -> str:
        return ""

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> Any:
        return JsonChatStr(json.dumps(chat_history, ensure_ascii=False))

    def loglikelihood(self, requests: Sequence[Any], **_: Any) -> Any:
        raise TextclfError(CHAT_ONLY)

    loglikelihood_rolling = loglikelihood

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        with tqdm(total=len(requests), desc="Requesting API", disable=disable_tqdm) as bar:
            answers = _Answers(requests, self.cache_hook, bar)
            Dispatcher(self, answers).run(enumerate(self.call(*each.args) for each in requests))
        return [answers.texts[index] for index in range(len(requests))]

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        body = request_body(self._server.model, context, ending)
        limit = generation.token_limit(body)
        size = TokenCounts.of(body["messages"], limit, body.get("response_format", ""))
        return Call(body, size, partial(self._send, body))

    def _send(self, body: Mapping[str, Any]) -> Reply:
        try:
            return self._exchange(body)
        except Failure as failure:
            message = scrubbed(str(failure), {"key": self._key, "base_url": self._server.base_url})
            if message == UNAUTHORISED:
                name = self._server.key_env
                message += f"; check {name}" if self._key else f"; set {name} to your key"
            raise failure.reworded(message) from None

    def _exchange(self, body: Mapping[str, Any]) -> Reply:
        try:
            # Not `chat.completions.create`, whose checks of the body take longer than sending it.
            response = self._client.post("/chat/completions", body=body, cast_to=object)
        except openai.APIStatusError as error:
            raise failure_in(error.status_code, error.body, error.response.headers, body) from None
        except openai.APITimeoutError:
            raise timed_out(self._server.timeout) from None
        except openai.APIConnectionError as error:
            lost = f"the connection to {self._server.host} failed: {error.__cause__ or error}"
            raise Failure(FailureKind.TRANSIENT, lost) from None
        except ValueError:
            raise Failure(FailureKind.TRANSIENT, "the server sent status 200 and no JSON") from None
        return parse_reply(response, body)


class _Answers:
    """Hands each answer to lm-eval's `--use_cache` as it arrives."""

    def __init__(self, requests: Sequence[Any], cache: Any, bar: Any) -> None:
        self._requests, self._cache, self._bar = requests, cache, bar
        self.texts: dict[int, ReplyText] = {}

    def get(self, index: int) -> Reply | None:
        return self.texts[index].reply if index in self.texts else None

    def update(self, replies: Mapping[int, Reply]) -> None:
        for index, reply in replies.items():
            self.texts[index] = ReplyText.of(reply)
            self._cache.add_partial("generate_until", self._requests[index].args, self.texts[index])
        self._bar.update(len(replies))
