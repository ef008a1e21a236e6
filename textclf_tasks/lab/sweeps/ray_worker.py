"""A worker of a Ray cluster, and what travels between it and the driver. They share no disk."""

import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from textclf_tasks.backends.hosted.answer_store import AnswerStore
from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.errors import described
from textclf_tasks.lab.runs.answers import ANSWER_COLUMN
from textclf_tasks.lab.runs.record import read_run
from textclf_tasks.lab.runs.store import RecordStore, run_key
from textclf_tasks.lab.sweeps.runner import Cell, run_cell
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.catalog import TASK_CONFIGS
from textclf_tasks.spec.plugins import load_plugins, loaded_files


class PluginSources(NamedTuple):
    """The plug-in files, and the modules beside them that they have imported."""

    sources: Mapping[str, bytes]  # by a folder's number and the path within it
    plugins: Sequence[str]

    @classmethod
    def loaded(cls) -> "PluginSources":
        plugins = loaded_files()
        folders = list(dict.fromkeys(path.parent for path in plugins))
        files = {(path, path.parent) for path in plugins}
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            path = Path(str(getattr(module, "__dict__", {}).get("__file__")))
            for folder in folders if top != "textclf_tasks" else ():
                if path == folder / f"{top}.py" or folder / top in path.parents:
                    files.add((path, folder))
        places = {
            path: f"{folders.index(top)}/{path.relative_to(top).as_posix()}" for path, top in files
        }
        sources = {place: path.read_bytes() for path, place in places.items()}
        return cls(sources, [places[path] for path in plugins])


class WorkerSetup(NamedTuple):
    """What a worker starts with. The system stays pickled until its plugin has loaded."""

    code: PluginSources
    system: bytes
    folder: str  # the driver's, against which paths were typed
    hides_gpus: bool


class WorkRequest(NamedTuple):
    """Cells that share their scores, without their system and their data."""

    cells: Sequence[Mapping[str, Any]]  # each one's other fields
    store: RecordStore
    keys: Sequence[str]  # of their runs, as the driver signs them
    saved: Mapping[str, bytes]  # the records that already have those scores

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "WorkRequest":
        store, task = cells[0].store, cells[0].task
        if task.path and task.path.parent == TASK_CONFIGS:  # That may be elsewhere on the worker.
            task = replace(task, path=None)
        sent = {each.name for each in fields(Cell)} - {"system", "store", "corpus"}
        return cls(
            [{name: getattr(cell, name) for name in sent} | {"task": task} for cell in cells],
            store.at(Path()),
            [run_key(cell.planned) for cell in cells],
            {path.name: path.read_bytes() for path in store.paths_with_scores(cells[0].planned)},
        )


class WorkResult(NamedTuple):
    status: str
    error: str
    warnings: tuple[str, ...] = ()
    record: bytes = b""
    answers: Mapping[int, Reply] = {}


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
        import ray

        if setup.hides_gpus:  # Ray shows them all to a worker that asked for none.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with suppress(OSError):
            os.chdir(setup.folder)
        for name, source in setup.code.sources.items():
            (self._scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self._scratch / name).write_bytes(source)
        load_plugins([self._scratch / name for name in setup.code.plugins])
        self._system = ray.cloudpickle.loads(setup.system)

    def ready(self) -> None:
        """Returns once Ray has placed this worker."""

    def run(self, request: WorkRequest, digest: str, data: list[Any]) -> list[WorkResult]:
        """Runs the cells. `data` holds a reference to their corpus, which is fetched once."""
        if self._failure:
            return [WorkResult("failed", self._failure)] * len(request.cells)
        if digest not in self._corpora:
            import ray

            splits = ray.get(data[0])
            self._corpora[digest] = Corpus(digest, list(splits), splits.__getitem__)
        store = request.store.at(self._scratch / "runs")
        folder, corpus = store.folder, self._corpora[digest]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, record in request.saved.items():
                (folder / name).write_bytes(record)
            cells = (Cell(self._system, store, corpus=corpus, **each) for each in request.cells)
            return list(map(self._run_cell, cells, request.keys))
        finally:
            shutil.rmtree(folder)

    def _run_cell(self, cell: Cell, key: str) -> WorkResult:
        try:
            cell.system.check_weights()
            if run_key(cell.planned) != key:
                reason = "a worker signs it otherwise; install one version everywhere"
                return WorkResult("failed", reason)
        except Exception as error:  # noqa: BLE001  As in the runner, the rest go on.
            reason = f"a worker lacks the driver's model or plug-in: {described(error)}"
            return WorkResult("failed", reason)
        result = run_cell(cell)
        if result.error:
            return WorkResult(result.status, result.error)
        column = read_run(result.path).reply_column(ANSWER_COLUMN)
        keys = [] if column is None else column.ravel().tolist()
        with closing(AnswerStore(cell.store.folder)) as answers:
            replies = {key: reply for key in keys if (reply := answers.get(key))}
        return WorkResult(result.status, "", result.warnings, result.path.read_bytes(), replies)
