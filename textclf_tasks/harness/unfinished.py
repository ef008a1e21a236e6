"""Keeps a server's answers to the `lm_eval` command until it has them all."""

import logging
import re
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from filelock import FileLock, Timeout

from textclf_tasks.backends.hosted.answer_store import AnswerStore
from textclf_tasks.backends.hosted.asking import ask
from textclf_tasks.backends.hosted.dispatch import SERVED_KEY, ReplyStore, Unanswered
from textclf_tasks.backends.hosted.endpoints import endpoint_of
from textclf_tasks.corpora.sources import cache_folder
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.models import SPEED_ARGUMENTS
from textclf_tasks.harness.patches import scrubbed_logs
from textclf_tasks.lm_eval_workarounds import ReplyText, model_arguments, tasks_being_evaluated
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.digest import digest

logger = logging.getLogger("lm_eval.textclf")
DAYS_KEPT = 3  # After that, a run counts as given up.
_THIS_MACHINE = re.compile(r"://(localhost|127\.|0\.0\.0\.0|\[::1\])")


def answer_by_server(
    _: Callable[..., Any], lm: Any, requests: list[Any], disable_tqdm: bool = False
) -> list[Any]:
    """Answers our requests, and adds to each task's results the name of the model that did."""
    ours = [task.config.metadata or {} for task, _ in tasks_being_evaluated()]
    ours = [metadata for metadata in ours if "textclf" in metadata]
    url = str(getattr(lm, "base_url", ""))
    given = model_arguments(lm) | {"base_url": url}
    secrets = given | {"header": getattr(lm, "_header", None) or {}}
    run = [
        storable({key: given[key] for key in given.keys() - SPEED_ARGUMENTS}),
        sorted(metadata["signature"] for metadata in ours),
        socket.gethostname() if _THIS_MACHINE.search(url) else "",  # A cluster shares its cache.
    ]
    with _store(digest(run, 24)) as store, scrubbed_logs(secrets):
        responses = ask(endpoint_of(lm, secrets), requests, store, lm.cache_hook, disable_tqdm)
        served = store.get(SERVED_KEY)
    replies = (each.reply for each in responses if isinstance(each, ReplyText))
    if refusal := next((reply.text for reply in replies if reply.refusal and reply.text), None):
        logger.warning("Some requests were refused. For one: %s", refusal)
    for metadata in ours if served else ():
        metadata["textclf_model"]["served"] = served and served.model
    return responses


@contextmanager
def _store(run: str) -> Iterator[ReplyStore]:
    """Yields the answers of an unfinished run, and deletes them unless the block raises."""
    folder = cache_folder() / "unfinished" / run
    for other in folder.parent.glob("*/"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > DAYS_KEPT * 86_400:
                shutil.rmtree(other)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except OSError as error:
        cause = "an equal command is running" if isinstance(error, Timeout) else error
        logger.warning("If this run stops early, its answers are lost: %s", cause)
        lock = None
    if lock is None:
        yield {}
        return
    with lock, closing(AnswerStore(folder)) as store:
        if store.path.exists():
            logger.warning(
                "Going on with the answers of an unfinished run. If another model is now served "
                "under the same name, stop, and delete %s",
                folder,
            )
        try:
            yield store
        except Unanswered as error:
            kept = "\n  The answers that came are kept, so another run asks only for the rest."
            raise TextclfError(f"{error}{kept if store.path.exists() else ''}") from None
    shutil.rmtree(folder, ignore_errors=True)
