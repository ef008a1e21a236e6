"""Runs tasks through lm-eval's own entry point."""

import zlib

import lm_eval
from lm_eval.api.model import LM
from lm_eval.tasks import TaskManager

from textclf_tasks.spec.catalog import TASK_CONFIGS


class FakeLM(LM):
    """Answers by a function of the request; by default, a hash of it."""

    tokenizer_name = "fake"

    def __init__(self, score=None, write=None, rank=0, world_size=1):
        super().__init__()
        self._rank, self._world_size = rank, world_size
        self.score = score or (lambda *pair: -zlib.crc32(repr(pair).encode()) / 2**30)
        self.write = write
        self.seen = []

    def loglikelihood(self, requests):
        self.seen += [request.args for request in requests]
        return [(self.score(*request.args), False) for request in requests]

    def generate_until(self, requests):
        self.seen += [request.args for request in requests]
        return [self.write(request.args[0]) for request in requests]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError

    def chat_template(self, *_):
        return ""

    def apply_chat_template(self, messages, add_generation_prompt=True):
        return "".join(f"<{each['role']}>{each['content']}" for each in messages) + "<assistant>"


def manager(options=None, folder=None):
    # Without lm-eval's own tasks, which take seconds to index.
    paths = [str(TASK_CONFIGS), *([str(folder)] if folder else [])]
    return TaskManager(include_path=paths, include_defaults=False, metadata=options or {})


def simple_evaluate(model, tasks="textclf_demo", options=None, folder=None, **flags):
    if isinstance(flags.get("model_args"), dict):  # as the command merges them
        options = flags["model_args"] | (options or {})
    return lm_eval.simple_evaluate(
        model=model, tasks=tasks.split(","), task_manager=manager(options, folder), **flags
    )


def gold_and_pred(results, task="textclf_demo"):
    """From the raw responses, not from what the task made of them."""
    samples = results["samples"][task]
    scores = [[score for score, _ in sample["filtered_resps"]] for sample in samples]
    return [sample["target"] for sample in samples], [row.index(max(row)) for row in scores]


def prompts(results, task="textclf_demo"):
    return {sample["doc"]["id"]: sample["arguments"][0][0] for sample in results["samples"][task]}


def signature(results, task="textclf_demo"):
    return results["configs"][task]["metadata"]["signature"]
