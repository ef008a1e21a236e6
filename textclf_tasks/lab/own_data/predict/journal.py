"""The rows that are done, on disk, so that a killed command goes on where it stopped."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.replies import INVALID
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.labels import LabelSpace

JOURNAL_FORMAT = 1
_ROWS_AT_ONCE = 10_000


def work_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.unfinished")


@contextmanager
def working_on(output: Path) -> Iterator[None]:
    """The folder goes when the work is done, or if it holds none."""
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
    """`key` is all that the rows depend on."""

    def __init__(self, output: Path, key: object, labels: LabelSpace) -> None:
        shape = (len(labels),) if labels.multilabel else ()
        self._row = np.dtype([("pred", "<i2", shape), ("confidence", "<f8")])
        self._path = work_folder(output) / f"{digest([JOURNAL_FORMAT, key], 24)}.rows"
        self.has_others = any(path != self._path for path in self._path.parent.glob("*.rows"))
        with self._path.open("ab") as file:
            self.count = file.tell() // self._row.itemsize
            file.truncate(self.count * self._row.itemsize)  # A kill may leave half a row.

    def blank(self, count: int) -> np.ndarray:
        return np.full(count, np.array((INVALID, np.nan), dtype=self._row))

    def append(self, rows: np.ndarray) -> None:
        with self._path.open("ab") as file:
            file.write(rows.tobytes())
        self.count += len(rows)

    def __iter__(self) -> Iterator[tuple[int | list[int], float]]:
        with self._path.open("rb") as file:
            while len(rows := np.fromfile(file, self._row, _ROWS_AT_ONCE)):
                yield from zip(rows["pred"].tolist(), rows["confidence"].tolist(), strict=True)
