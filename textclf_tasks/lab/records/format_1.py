"""All that is known of format 1: how to upgrade a run where it is read, and how to find one."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from textclf_tasks.lab.records.identity import BASELINE, Model, backend_name, file_name
from textclf_tasks.lab.records.run import Run
from textclf_tasks.spec.checkpoints import Checkpoint
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.signature import Description

_DOUBT = "format 1"
_FILE_NAME = re.compile(r".*-[0-9a-f]{16}-[0-9a-f]{8}\.parquet")
_DECIMAL = re.compile(r"\d+\.\d+")


def upgraded_record(run: Run) -> Run:
    """Returns a record of format 1 in today's terms."""
    run = replace(run, model=_upgraded(run.model))
    return _in_doubt(run) if run.model.doubt else run


def upgraded_result(run: Run) -> Run:
    """Returns an lm-eval result of format 1 in today's terms."""
    return _in_doubt(run) if not run.model.doubt and _lost_spelling(run.model.arguments) else run


def _in_doubt(run: Run) -> Run:
    caveat = (
        f"Runs of {run.model.name} in format 1 are kept apart from newer ones, and may mix models: "
        "that format lost a URL's query, its headers, and the difference between 1.1 and 1.10."
    )
    return replace(run, model=replace(run.model, doubt=_DOUBT), caveat=caveat)


def _lost_spelling(arguments: Mapping[str, Any]) -> bool:
    """Whether an argument such as 1.1 may have been typed as 1.10."""
    return any(_DECIMAL.fullmatch(str(value)) for value in arguments.values())


def _upgraded(stored: Model) -> Model:
    """Drops the credentials that the format kept, and marks a model that it may have confused."""
    if stored.backend == BASELINE:
        return stored
    values = {**stored.arguments, "model": stored.name, "revision": stored.revision}
    is_doubtful = _lost_spelling(values) or any("://" in value for value in values.values())
    return replace(
        stored,
        backend=backend_name(stored.backend),
        arguments=storable(stored.arguments),
        doubt=_DOUBT if is_doubtful else "",
    )


class OldRecords:
    """Finds the records of format 1 in a folder that surely are this model's."""

    def __init__(
        self, folder: Path, model: Model, checkpoints: Sequence[Checkpoint], instruction: str | None
    ) -> None:
        self._folder, self._model, self._instruction = folder, model, instruction
        stored = {each.key: each for each in _stored_models(folder)}
        self._stored = [each for each in stored.values() if self._is_same(each, checkpoints)]

    def paths(self, description: Description) -> Iterator[Path]:
        """Yields the names that the format would have given a run."""
        for stored in self._stored:
            signed = description.signature.as_dict()
            if "chat" in signed:  # The name held a digest of these messages, not of the template.
                roles, texts = ("system", "user", "assistant", "user"), (self._instruction, *"abc")
                turns = zip(roles, texts, strict=True)
                signed["chat"] = digest(str([{"role": r, "content": t} for r, t in turns if t]))
            key = stored.name, stored.revision, self._model.dtype, *sorted(stored.arguments.items())
            yield self._folder / file_name((stored.backend, key), description, signed, 16)

    def _is_same(self, stored: Model, checkpoints: Sequence[Checkpoint]) -> bool:
        then, now = replace(_upgraded(stored), dtype=self._model.dtype), self._model
        if then.key == now.key:
            return True
        if then.doubt or (then.name, then.backend) != (now.name, now.backend):
            return False
        key = repr(now.key)
        for checkpoint in checkpoints:  # The format's digest took in documents too.
            key = key.replace(checkpoint.revision, checkpoint.digest_of_all_files())
        return key == repr(then.key)


def _stored_models(folder: Path) -> Iterator[Model]:
    for path in filter(lambda path: _FILE_NAME.fullmatch(path.name), folder.glob("*")):
        with suppress(OSError, ValueError, LookupError, TypeError, pa.ArrowException):
            header = json.loads(pq.read_schema(path).metadata[b"PANDAS_ATTRS"])["textclf"]
            yield Model(**header["model"])
