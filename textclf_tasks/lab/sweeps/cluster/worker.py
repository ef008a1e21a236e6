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
from textclf_tasks.lab.records.answer_store import AnswerStore
from textclf_tasks.lab.records.answers import ANSWER_COLUMN
from textclf_tasks.lab.records.record import read_run
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.sweeps.cluster.payloads import WorkerSetup, WorkRequest, WorkResult
from textclf_tasks.lab.sweeps.runner import run_cell
from textclf_tasks.lab.sweeps.store import RecordStore
from textclf_tasks.spec.plugins import load_plugins


class Worker:
    def __init__(self, setup: WorkerSetup) -> None:
        self._corpora: dict[str, Corpus] = {}
        self._failure = ""
        self._temporary = tempfile.TemporaryDirectory(prefix="textclf-worker-")
        self._scratch = Path(self._temporary.name)
        try:
            self._set_up(setup)
        except Exception as error:  # noqa: BLE001  Each cell reports it.
            self._failure = f"a worker could not start: {described(error)}"

    def _set_up(self, setup: WorkerSetup) -> None:
        if setup.hides_gpus:  # Ray shows them all to a worker that asked for none.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with suppress(OSError):
            os.chdir(setup.folder)
        for name, source in setup.code.sources.items():
            (self._scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self._scratch / name).write_bytes(source)
        load_plugins([self._scratch / name for name in setup.code.plugins])
        self._system = ray.cloudpickle.loads(setup.system)
        self._store = RecordStore(self._scratch / "runs", self._system)

    def ready(self) -> None:
        """Returns once Ray has placed this worker."""

    def run(self, request: WorkRequest, digest: str, data: list[Any]) -> list[WorkResult]:
        """Runs the cells. `data` holds a reference to their corpus, which is fetched once."""
        if self._failure:
            return [WorkResult("failed", self._failure)] * len(request.cells)
        if digest not in self._corpora:
            splits = ray.get(data[0])
            self._corpora[digest] = Corpus(digest, list(splits), splits.__getitem__)
        folder, corpus = self._store.folder, self._corpora[digest]
        own: dict[str, Any] = {"system": self._system, "corpus": corpus, "output": folder.parent}
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, record in request.saved.items():
                (folder / name).write_bytes(record)
            pairs = zip(request.cells, request.names, strict=True)
            return [self._run_cell(replace(cell, **own), name) for cell, name in pairs]
        finally:
            shutil.rmtree(folder)

    def _run_cell(self, cell: Cell, name: str) -> WorkResult:
        try:
            cell.check_weights()
            if self._store.path(cell).name != name:
                reason = "a worker signs it otherwise; install one version everywhere"
                return WorkResult("failed", reason)
        except Exception as error:  # noqa: BLE001  As in the runner, the rest go on.
            reason = f"a worker lacks the driver's model or plug-in: {described(error)}"
            return WorkResult("failed", reason)
        result = run_cell(cell, self._store)
        if result.error:
            return WorkResult(result.status, result.error)
        column = read_run(result.path).reply_column(ANSWER_COLUMN)
        keys = [] if column is None else column.ravel().tolist()
        with closing(AnswerStore(self._store.folder)) as answers:
            replies = {key: reply for key in keys if (reply := answers.get(key))}
        return WorkResult(result.status, "", result.warnings, result.path.read_bytes(), replies)
