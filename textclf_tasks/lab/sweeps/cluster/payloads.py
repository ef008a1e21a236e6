"""What travels between the driver and a worker, which share no disk."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from textclf_tasks.lab.records.identity import scores_stem
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.sweeps.store import RecordStore
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.catalog import TASK_CONFIGS
from textclf_tasks.spec.plugins import loaded_files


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

    cells: Sequence[Cell]
    names: Sequence[str]  # that their records must get
    saved: Mapping[str, bytes]  # the records that already have those scores

    @classmethod
    def of(cls, cells: Sequence[Cell], store: RecordStore) -> "WorkRequest":
        paths = [store.path(cell) for cell in cells]
        alike = store.folder.glob(f"{scores_stem(paths[0])}-*.parquet")
        task = cells[0].task
        if task.path and task.path.parent == TASK_CONFIGS:  # That may be elsewhere on the worker.
            task = replace(task, path=None)
        bare = [replace(cell, system=None, corpus=None, task=task) for cell in cells]  # type: ignore[arg-type]
        return cls(bare, [path.name for path in paths], {p.name: p.read_bytes() for p in alike})


class WorkResult(NamedTuple):
    status: str
    error: str
    warnings: tuple[str, ...] = ()
    record: bytes = b""
    answers: Mapping[int, Reply] = {}
