"""`--model textclf_api`: an OpenAI-compatible chat or decision API, through `openai`."""

from textclf_tasks.errors import TextclfError, require_extra

require_extra("api", "--model textclf_api", "openai")

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import openai
from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr

from textclf_tasks.backends.hosted import ollama
from textclf_tasks.backends.hosted.asking import ask
from textclf_tasks.backends.hosted.budget import Call, TokenCounts
from textclf_tasks.backends.hosted.decision_apis import DECISION_APIS, parse_decision
from textclf_tasks.backends.hosted.dispatch import timed_out
from textclf_tasks.backends.hosted.keys import Key, is_trusted
from textclf_tasks.backends.hosted.responses import Failure, FailureKind, failure_in, parse_reply
from textclf_tasks.backends.hosted.settings import ServerSettings
from textclf_tasks.prompting import generation
from textclf_tasks.prompting.chat_api import request_body
from textclf_tasks.prompting.decision_questions import QUESTIONS, Question, as_text
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.credentials import long_keys, scrubbed

_TOKENS_AN_OPTION = 16  # out, for want of a limit on them in a decision API


class OpenAICompatible(LM):
    version_argument = "revision"

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self._server = server = ServerSettings.of(arguments)
        self.base_url, self._api = server.base_url, DECISION_APIS[server.decision_api]
        self.concurrency, self.retries = server.num_concurrent, server.max_retries
        self.timeout: float | None = server.timeout
        self._key = Key(server.base_url, server.key_env)
        key = self._key.value or "none"  # A local server needs no key, but the client does.
        self._client = openai.OpenAI(
            api_key=key,
            base_url=server.root,
            default_query=server.query,
            timeout=server.timeout,
            max_retries=0,  # Its own would not count against a budget.
        )
        self._headers: dict[str, Any] = {}
        if not is_trusted(server.base_url):  # The client adds headers from OpenAI's variables.
            names = self._client.default_headers.keys() - {"Accept", "Content-Type", "User-Agent"}
            omitted = {name: openai.Omit() for name in names if name.lower() != "authorization"}
            self._headers = omitted | {"Authorization": f"Bearer {key}"}

    @property
    def tokenizer_name(self) -> str:
        return ""

    def chat_template(self, chat_template: bool | str = False) -> str:
        return ""

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> Any:
        return JsonChatStr(json.dumps(chat_history, ensure_ascii=False))

    def loglikelihood(self, requests: Sequence[Any], **_: Any) -> Any:
        raise TextclfError(
            "textclf_api asks a chat API, which cannot score a text that it is given"
        )

    loglikelihood_rolling = loglikelihood

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        return ask(self, requests, {}, self.cache_hook, disable_tqdm) if requests else []

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        if QUESTIONS in ending:
            return self._decision_call(context, ending[QUESTIONS])
        body = request_body(self._server.model, context, ending)
        limit = generation.token_limit(body)
        size = TokenCounts.of(body["messages"], limit, body.get("response_format", ""))
        return Call(body, size, partial(self._send, self._chat, body))

    def _decision_call(self, text: str, questions: Sequence[Question]) -> Call:
        body = self._api.body(self._server.model, text, questions)
        # A server may read the text anew for each question.
        prompts = [{"content": f"{text} {as_text([each])}"} for each in questions]
        most_out = _TOKENS_AN_OPTION * sum(len(each["options"]) for each in questions)
        keyed = {"in_order": json.dumps(body)}  # A digest would sort the options.
        send = partial(self._send, partial(self._decide, questions), body)
        return Call(keyed, TokenCounts.of(prompts, most_out), send)

    def _send(self, exchange: Callable[[Any], Reply], body: Mapping[str, Any]) -> Reply:
        secrets = {"key": self._key.value, "base_url": self.base_url}
        try:
            return exchange(body).without(long_keys(secrets))
        except Failure as failure:
            raise self._key.explained(failure.reworded(scrubbed(str(failure), secrets))) from None

    def _chat(self, body: Mapping[str, Any]) -> Reply:
        response = self._post("/chat/completions", body)
        reply = parse_reply(response, body)
        ollama.check_response(self.base_url, response, body, reply)
        return reply

    def _decide(self, questions: Sequence[Question], body: Mapping[str, Any]) -> Reply:
        try:
            return parse_decision(self._post(self._api.path, body), questions)
        except Failure as failure:
            raise self._api.explained(failure) from None

    def _post(self, path: str, body: Mapping[str, Any]) -> Any:
        try:
            # Not `chat.completions.create`, whose checks of the body take longer than sending it.
            return self._client.post(
                path, body=body, cast_to=object, options={"headers": self._headers}
            )
        except openai.APIStatusError as error:
            raise failure_in(error.status_code, error.body, error.response.headers, body) from None
        except openai.APITimeoutError:
            raise timed_out(self._server.timeout) from None
        except openai.APIConnectionError as error:
            lost = f"the connection to {self._server.host} failed: {error.__cause__ or error}"
            raise Failure(FailureKind.TRANSIENT, lost) from None
        except ValueError:
            raise Failure(FailureKind.TRANSIENT, "the server sent status 200 and no JSON") from None
