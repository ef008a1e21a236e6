"""Finds a model's records in a folder of runs, by what their headers say."""

from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from textclf_tasks.lab.runs.identity import Model, folder_name, safe_name
from textclf_tasks.lab.runs.record import DAMAGE, read_header, read_run_or_none, write_run
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.prompting.framing import AWAITED
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import OPTIONS, Affects
from textclf_tasks.spec.signature import MODEL_FIELDS, Description

_DECISIONS = {name for name, option in OPTIONS.items() if option.affects is Affects.DECISION}


def run_key(description: Description) -> str:
    """Returns what is equal for a model's runs that give the same record."""
    return digest([_known_early(description), description.metric, asdict(description.labels)], 20)


def scores_key(description: Description) -> str:
    """Returns what is equal for a model's runs that only decide differently from their scores."""
    signed = {k: v for k, v in _known_early(description).items() if k not in _DECISIONS}
    if reused := description.signature.scoring_info.reuses:
        signed["scoring"] = reused
    return digest([signed, description.labels.names], 20)


def _known_early(description: Description) -> dict[str, Any]:
    """Returns the signature's fields that are known before the model loads."""
    signed = description.signature.settings()
    early = {key: value for key, value in signed.items() if key not in MODEL_FIELDS}
    return early | ({"chat": AWAITED} if "chat" in signed else {})


class RecordStore:
    """One model's records in a folder of runs.

    `model` is as it was asked for, since records are found before it loads. `loads_as` is the
    dtype that it will then have, if that is known and is not the one that was asked for.
    """

    def __init__(self, output: Path, model: Model, loads_as: str = "") -> None:
        self.output, self.folder = output, output / folder_name(model)
        self._model, self._loads_as = model, loads_as

    def at(self, output: Path) -> "RecordStore":
        """Returns the same model's store in another folder."""
        return RecordStore(output, self._model, self._loads_as)

    def new_name(self, description: Description) -> str:
        """Returns the name for a new record. Equal runs get the same, so they cannot pile up."""
        signature = description.signature
        shots = "full" if signature.shots is None else f"{signature.shots}shot"
        key = digest([*self._model.key, run_key(description)], 20)
        return f"{safe_name(signature.task)}-{shots}-{key}.parquet"

    def path(self, description: Description) -> Path:
        """Returns where the run's record is, under any name, or else where it will go."""
        new = self.folder / self.new_name(description)
        return new if new.is_file() else self._paths.get(run_key(description), [new])[0]

    def find(self, description: Description) -> Run | None:
        """Returns the saved run, if there is one and its record is sound."""
        run = read_run_or_none(self.path(description))
        if run is None or run.is_outdated or not self._is_ours(run.model):
            return None
        return run if run_key(run.description) == run_key(description) else None

    def paths_with_scores(self, description: Description) -> list[Path]:
        """Returns the records whose scores are this run's too."""
        return self._paths.get(scores_key(description), [])

    def save(self, run: Run) -> Run:
        """Writes a run's record, in place of any that it has, and returns it with its path."""
        path = self.path(run.description)
        write_run(run, path)
        _add(self._paths, run.description, path)
        return replace(run, path=path)

    @cached_property
    def _paths(self) -> dict[str, list[Path]]:
        """The records that need not be made again, under both kinds of key."""
        paths: dict[str, list[Path]] = {}
        dtypes = {self._model.dtype, self._loads_as or self._model.dtype}
        for path in sorted(self.folder.glob("*.parquet")):
            with suppress(*DAMAGE):
                header = read_header(path)
                model, description = header["model"], header["description"]
                has_dtype = model.dtype in dtypes or path.name == self.new_name(description)
                if has_dtype and self._is_ours(model) and not header.get("is_outdated"):
                    _add(paths, description, path)
        return paths

    def _is_ours(self, model: Model) -> bool:
        return replace(model, dtype=self._model.dtype).key == self._model.key


def _add(paths: dict[str, list[Path]], description: Description, path: Path) -> None:
    for key in (run_key(description), scores_key(description)):
        if path not in paths.setdefault(key, []):
            paths[key].append(path)
