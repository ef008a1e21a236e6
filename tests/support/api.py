"""A chat API for the demo task. Its answers follow from the prompt, and its faults from a test."""

import json
import math
import threading
import time
import zlib
from collections import Counter
from contextlib import contextmanager

from support.servers import serve

WORDS = ("food", "sports", "technology", "travel")
USAGE = {"prompt_tokens": 40, "completion_tokens": 2, "total_tokens": 42}
FILTER = 400, {"error": {"code": "content_filter", "message": "The prompt was filtered."}}


def completion(content, finish="stop", top=None, usage=USAGE, **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    if top is not None:
        listed = [{"token": token, "logprob": math.log(share)} for token, share in top.items()]
        choice["logprobs"] = {"content": [{"token": "", "logprob": 0, "top_logprobs": listed}]}
    return 200, {"model": "m", "choices": [choice], "usage": usage}


def prompt_of(body):
    return json.dumps(body.get("messages", body))


def shares_for(body):
    """Each word's probability, all different."""
    start = zlib.crc32(prompt_of(body).encode())
    return {WORDS[(start + place) % 4]: each for place, each in enumerate((0.5, 0.2, 0.1, 0.05))}


class Api:
    """`fault(body, tries)` gives the response to a prompt's n-th try, or None for a good one."""

    def __init__(self, fault=lambda body, tries: None, latency=0):
        self.fault, self.latency = fault, latency
        self.name = "m"  # of the model, in a good response
        self._own = threading.local()
        self.bodies, self.keys, self.paths, self.headers = [], [], [], []
        self.tries, self.bought = Counter(), Counter()
        self.most_at_once = self._at_once = 0
        self._lock = threading.Lock()

    def __call__(self, path, body):
        prompt = prompt_of(body)
        with self._lock:
            self.bodies.append(body)
            self.paths.append(path)
            self.tries[prompt] += 1
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            tries, name = self.tries[prompt], self.name
        time.sleep(self.latency)
        response = self.fault(body, tries)
        with self._lock:
            self._at_once -= 1
            self.bought[prompt] += response is None
        shares = shares_for(body)
        top, usage = shares if "logprobs" in body else None, vars(self._own).pop("usage", USAGE)
        word = next(iter(shares))
        written = json.dumps({"label": word}) if "response_format" in body else word
        return response or (200, completion(written, top=top, usage=usage)[1] | {"model": name})

    def bill(self, usage):
        """Called by a fault, sets the counts of the good response that follows."""
        self._own.usage = usage

    def bought_once(self):
        with self._lock:
            return set(+self.bought)

    @contextmanager
    def running(self):
        with serve(self, self.keys, self.headers) as url:
            self.url = f"{url}/v1"
            yield self

    def settings(self, model="textclf_api", more=""):
        url = self.url if model == "textclf_api" else f"{self.url}/chat/completions"
        return {"model": model, "model_args": f"model=m,base_url={url}{more and ','}{more}"}
