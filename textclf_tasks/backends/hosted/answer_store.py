"""Stores what models wrote. It may quote private text, so it lies beside the records."""

import json
import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.digest import digest

ANSWERS_FILE = "answers.sqlite"
ANSWERS_FORMAT = 3
_KEY_RANGES = 4096  # in which a damaged file is read
logger = logging.getLogger("textclf_tasks")


def answer_key(*parts: object) -> int:
    """Returns the signed 64-bit key under which an answer is stored."""
    return int(digest(parts, 16), 16) - 2**63


class AnswerStore:
    """A folder's answers, in an SQLite file that the first one creates. Processes may share it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / ANSWERS_FILE
        self._database: sqlite3.Connection | None = None
        self._format = ANSWERS_FORMAT

    def get(self, key: int) -> Reply | None:
        if not self._database and not self.path.exists():
            return None
        with self._opened() as database:
            row = database.execute("SELECT reply FROM answers WHERE key = ?", (key,)).fetchone()
            return row and _parsed(row[0])

    def update(self, replies: Mapping[int, Reply]) -> None:
        if not replies:
            return
        rows = [(key, json.dumps(_without_defaults(reply))) for key, reply in replies.items()]
        with self._opened() as database, database:
            # The first answer stands: a record may already rest on it.
            database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
            if self._format < ANSWERS_FORMAT:
                database.execute(f"PRAGMA user_version = {ANSWERS_FORMAT}")
                self._format = ANSWERS_FORMAT

    def forget(self, key: int) -> None:
        with self._opened() as database, database:
            database.execute("DELETE FROM answers WHERE key = ?", (key,))

    def copy_from(self, path: Path) -> int:
        """Adds every answer that can be read in another such file, and returns their number."""
        count, step = 0, 2**64 // _KEY_RANGES
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as other:
            with suppress(sqlite3.Error):
                other.execute("PRAGMA writable_schema = ON")  # so that a cut file still opens
            replies: dict[int, Reply] = {}
            for low in range(-(2**63), 2**63, step):  # A bad page ends only its own ranges.
                query = "SELECT key, CAST(reply AS BLOB) FROM answers WHERE key BETWEEN ? AND ?"
                with suppress(sqlite3.Error):
                    for key, stored in other.execute(query, (low, low + step - 1)):
                        with suppress(sqlite3.Error):
                            replies[key] = _parsed(stored)
                if len(replies) >= _KEY_RANGES or low + step == 2**63:
                    self.update(replies)
                    count, replies = count + len(replies), {}
        return count

    @contextmanager
    def locked(self, work: object) -> Iterator[None]:
        """Waits until no other process is asking for the answers that `work` stands for."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path.with_name(f".{digest(work)}.lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.warning("Waiting for another command, which is asking for the same answers.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self._database = self._database or self._connect()
            yield self._database
        except (sqlite3.Error, OSError) as error:
            # Its subclasses are for a file that is locked or read-only, and for bad text.
            if type(error) is not sqlite3.DatabaseError and "decode" not in str(error):
                said = f"cannot use the answers in {self.path}: {error}"
                raise TextclfError(
                    f"{said}; check that its disk has room, and may be written"
                ) from error
            raise self._mended(error) from error

    def _mended(self, error: Exception) -> TextclfError:
        self.close()
        aside = self.path.rename(self.path.with_name(f"{ANSWERS_FILE}.damaged-{time.time_ns()}"))
        return TextclfError(
            f"{self.path} was damaged ({error}), and is now {aside.name}. The "
            f"{self.copy_from(aside):,} answers that could be read are kept. Run this again, and "
            "a sweep asks only for the rest; --dry_run counts them"
        )

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = self._database = sqlite3.connect(self.path, timeout=60)
        (self._format,) = database.execute("PRAGMA user_version").fetchone()
        if self._format > ANSWERS_FORMAT:
            self.close()
            raise TextclfError(f"a newer textclf-tasks wrote {self.path}; upgrade to read it")
        if not self._format:
            database.executescript(
                "CREATE TABLE IF NOT EXISTS answers (key INTEGER PRIMARY KEY, reply TEXT NOT NULL);"
                f"PRAGMA user_version = {ANSWERS_FORMAT};"
            )
        return database


def _parsed(stored: str | bytes) -> Reply:
    try:
        values = json.loads(stored)
        return Reply(**values | {"top": tuple(map(tuple, values.get("top", ())))})
    except (ValueError, TypeError, AttributeError) as error:
        raise sqlite3.DatabaseError("an answer is unreadable") from error


def _without_defaults(reply: Reply) -> dict[str, Any]:
    values = ((each, getattr(reply, each.name)) for each in fields(Reply))
    return {field.name: value for field, value in values if value != field.default}
