"""Labels a file in three passes: it checks the rows, predicts into a journal, and writes."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from textclf_tasks.backends.hosted.answer_store import ANSWERS_FILE, AnswerStore
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.own_data.predict.labeller import Labeller
from textclf_tasks.lab.own_data.predict.unlabelled import InputFile, InputRow
from textclf_tasks.lab.own_data.predict.writers import Columns, LabelledTable, Writer
from textclf_tasks.lab.runs.identity import folder_name
from textclf_tasks.lab.runs.run import Run, package_versions
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.systems.interface import Quote
from textclf_tasks.prompting.replies import INVALID
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.table_source import TableSource
from textclf_tasks.spec.task import TaskSpec

JOURNAL_FORMAT = 2
_FIELDS = "pred", "confidence", "reason"
_ROWS_AT_ONCE = 10_000
_FIRST_ROWS, _MAX_ROWS, _MAX_CHARS = 32, 10_000, 5_000_000  # of a batch
_BATCH_SECONDS = 5  # A batch grows until it takes about this long.
_RETRAINING_SCALE = 10  # times as large a batch, for a system that trains for each


def work_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.unfinished")


def answers_folder(run: Run, output: Path) -> Path:
    """Returns the folder of runs under which a server's answers are kept: the run's own."""
    assert run.path
    beside, name = run.path.absolute().parent, folder_name(run.model)
    folder = beside.parent if beside.name == name else beside
    # An earlier release kept them under the output's name.
    if (earlier := output.with_suffix(".answers") / name / ANSWERS_FILE).is_file():
        with closing(AnswerStore(folder / name)) as store:
            store.copy_from(earlier)
    return folder


@contextmanager
def locked_work_folder(output: Path) -> Iterator[None]:
    """Locks the output's work folder, and removes it when the work is done or if it holds none."""
    folder, is_done = work_folder(output), False
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock", timeout=0)
        lock.acquire()
    except Timeout:
        raise TextclfError(f"another command is writing {output}") from None
    try:
        yield
        is_done = True
    finally:
        lock.release()
        if is_done or not any(path.stat().st_size for path in folder.glob("*.rows")):
            shutil.rmtree(folder, ignore_errors=True)


class Journal:
    """Stores the predictions so far, for resuming. `key` is all that they depend on."""

    def __init__(self, output: Path, key: object, labels: LabelSpace) -> None:
        shape = (len(labels),) if labels.multilabel else ()
        self._row = np.dtype([("pred", "<i2", shape), ("confidence", "<f8"), ("reason", "i1")])
        self._path = work_folder(output) / f"{digest([JOURNAL_FORMAT, key], 24)}.rows"
        self.has_others = any(path != self._path for path in self._path.parent.glob("*.rows"))
        with self._path.open("ab") as file:
            self.count = file.tell() // self._row.itemsize
            file.truncate(self.count * self._row.itemsize)  # A kill may leave half a row.

    def blank(self, count: int) -> np.ndarray:
        return np.full(count, np.array((INVALID, np.nan, 0), dtype=self._row))

    def append(self, rows: np.ndarray) -> None:
        with self._path.open("ab") as file:
            file.write(rows.tobytes())
        self.count += len(rows)

    def __iter__(self) -> Iterator[tuple[int | list[int], float, int]]:
        with self._path.open("rb") as file:
            while len(rows := np.fromfile(file, self._row, _ROWS_AT_ONCE)):
                yield from zip(*(rows[name].tolist() for name in _FIELDS), strict=True)


def check_output(output: Path, file: Path, run: Run, task: TaskSpec, replacing: bool) -> None:
    """Raises if `output` is an input or a folder, or exists and may not be replaced."""
    if not output.exists():
        return
    data = task.dataset.paths if isinstance(task.dataset, TableSource) else ()
    inputs = [file, run.path, task.path, *data]
    if any(each and each.exists() and output.samefile(each) for each in inputs):
        raise TextclfError(f"{output} is an input of this command; name another --output")
    if output.is_dir():
        raise TextclfError(f"{output} is a folder; name a file")
    if not replacing:
        raise TextclfError(f"{output} exists; name another --output, or replace it with --force")


def journal_for(output: Path, source: InputFile, run: Run, cell: Cell) -> Journal:
    """Opens the journal of this file and system. Call it before loading adds to the identity."""
    query = source.query
    file = [str(query.path.resolve()), query.part, query.wanted, asdict(query.layout), source.stamp]
    system = [cell.system.identity.key, str(cell.planned.signature), cell.code, run.created]
    return Journal(output, [file, system, package_versions()], cell.task.labels)


def predict_batches(
    journal: Journal, source: InputFile, labeller: Labeller, check: Callable[[], None]
) -> Iterator[int]:
    """Predicts the rows left, yielding each batch's size. `check` runs once the system loads."""
    is_checked = False
    scale = _RETRAINING_SCALE if labeller.trains_again else 1
    size = scale * _MAX_ROWS if labeller.trains_again else _FIRST_ROWS
    lines = islice(source, journal.count, None)
    while texts := list(_batch(lines, size, scale * _MAX_CHARS)):
        rows, start = journal.blank(len(texts)), time.monotonic()
        if filled := [number for number, text in enumerate(texts) if text]:
            predictions = labeller([texts[number] for number in filled])
            for name, values in zip(_FIELDS, predictions, strict=True):
                rows[name][filled] = values
            if not is_checked:
                check()
                is_checked = True
            if time.monotonic() - start < _BATCH_SECONDS / 2:
                size = min(2 * size, scale * _MAX_ROWS)
        journal.append(rows)
        yield len(texts)


def quote_for(source: InputFile, labeller: Labeller) -> Quote:
    """Returns what a server would still be asked for the file."""
    lines, total = iter(source), Quote()
    while texts := list(_batch(lines, _MAX_ROWS, _MAX_CHARS)):
        total = total.plus(labeller.quote(list(filter(None, texts))))
    return total


def _batch(lines: Iterator[InputRow], max_rows: int, max_chars: int) -> Iterator[str]:
    for line in islice(lines, max_rows):
        yield line.text
        if (max_chars := max_chars - len(line.text)) < 0:
            return


def write_output(
    output: Path, writer: Writer, source: InputFile, journal: Journal, columns: Columns
) -> Sequence[str]:
    """Writes the output atomically, and returns the names of the added columns."""
    partial, added = work_folder(output) / "output", columns.named_apart_from(source.names)
    writer.write(partial, LabelledTable(source, added, columns.rows(source, journal)))
    with partial.open("ab") as file:
        os.fsync(file.fileno())
    partial.replace(output)
    return list(added)
