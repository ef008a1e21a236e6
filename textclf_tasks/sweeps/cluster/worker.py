"""Keeps one system loaded, and runs its cells with the one runner, in a scratch folder."""

import os
import shutil
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.errors import described
from textclf_tasks.runs.answers import ANSWER, AnswerStore
from textclf_tasks.runs.record import read_run
from textclf_tasks.spec.plugins import load_plugins
from textclf_tasks.sweeps.cell import Cell
from textclf_tasks.sweeps.cluster.parcels import Done, Order, Setup
from textclf_tasks.sweeps.runner import result_of
from textclf_tasks.sweeps.shelf import Shelf


class Worker:
    def __init__(self, setup: Setup) -> None:
        self._corpora: dict[str, Corpus] = {}
        self._failure, self._kept = "", tempfile.TemporaryDirectory(prefix="textclf-worker-")
        self._scratch = Path(self._kept.name)
        try:
            self._set_up(setup)
        except Exception as error:  # noqa: BLE001  Each cell reports it.
            self._failure = f"a worker could not start: {described(error)}"

    def _set_up(self, setup: Setup) -> None:
        with suppress(OSError):
            os.chdir(setup.folder)
        for name, source in setup.code.sources.items():
            (self._scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self._scratch / name).write_bytes(source)
        load_plugins([self._scratch / name for name in setup.code.plugins])
        self._system = ray.cloudpickle.loads(setup.system)
        self._system.keep_answers_in(self._scratch / "runs")
        self._shelf = Shelf(self._scratch / "runs", self._system)

    def ready(self) -> None:
        """It returns once Ray has found this worker a place."""

    def run(self, order: Order, digest: str, data: list[Any]) -> list[Done]:
        """`data` holds a reference, which is fetched once."""
        if self._failure:
            return [Done("failed", self._failure)] * len(order.cells)
        if digest not in self._corpora:
            splits = ray.get(data[0])
            self._corpora[digest] = Corpus(digest, list(splits), splits.__getitem__)
        folder, own = self._shelf.folder, {"system": self._system, "corpus": self._corpora[digest]}
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, record in order.saved.items():
                (folder / name).write_bytes(record)
            pairs = zip(order.cells, order.names, strict=True)
            return [self._done(replace(cell, **own), name) for cell, name in pairs]
        finally:
            shutil.rmtree(folder)

    def _done(self, cell: Cell, name: str) -> Done:
        try:
            cell.check_weights()
            if self._shelf.path(cell).name != name:
                return Done("failed", "a worker signs it otherwise; install one version everywhere")
        except Exception as error:  # noqa: BLE001  As in the runner, the rest go on.
            return Done(
                "failed", f"a worker lacks the driver's model or plug-in: {described(error)}"
            )
        result = result_of(cell, self._shelf)
        if result.error:
            return Done(result.status, result.error)
        keys = read_run(result.path).of_replies(ANSWER)
        with closing(AnswerStore(self._shelf.folder)) as store:
            found = {key: store.get(key) for key in ([] if keys is None else keys.ravel().tolist())}
        answers = {key: reply for key, reply in found.items() if reply}
        return Done(result.status, "", result.warnings, result.path.read_bytes(), answers)
