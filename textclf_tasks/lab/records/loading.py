"""Gathers the runs under some paths, and says what it left out."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.answers import ANSWERS_FILE
from textclf_tasks.lab.records.consistency import dated, with_true_gold
from textclf_tasks.lab.records.lm_eval_output import read_results
from textclf_tasks.lab.records.lookup import TaskLookup
from textclf_tasks.lab.records.record import DAMAGE, read_run
from textclf_tasks.lab.records.run import Run

MAX_RESULTS_BYTES = 200_000_000


def read_all(paths: Iterable[str | Path], notes: list[str], refused: list[str]) -> Iterator[Run]:
    """Every run under `paths`, with a line in `refused` for each record that cannot be read."""
    for file in _files([Path(path) for path in paths], notes):
        yield from _read(file, refused if file.suffix == ".parquet" else notes)


def load_runs(
    paths: Iterable[str | Path], lookup: TaskLookup | None = None, check_all: bool = False
) -> tuple[list[Run], list[str]]:
    """The run records and lm-eval results under `paths`, and notes on files that do not count.

    Gold labels are checked against the data where runs disagree on them, or with `check_all`.
    """
    places = [Path(path) for path in paths]
    notes: list[str] = []
    runs = [dated(run, notes) for run in read_all(places, notes, notes)]
    runs = with_true_gold(runs, lookup or TaskLookup(), notes, check_all)
    counted = newest_of_each(runs, notes)
    notes += sorted({run.caveat for run in runs if run.caveat})
    codes = {pair for run in counted for pair in run.details.get("code", {}).items()}
    for plugin, texts in sorted(grouped(codes, lambda pair: pair[0]).items()):
        if len(texts) > 1:
            notes.append(
                f"The {plugin} was edited between runs, under one version, so a row may average "
                "what are two methods. Raise its version, and run them again."
            )
    if not counted:
        looked = ", ".join(map(str, places))
        advice = (
            "textclf sweep, textclf baseline and "
            "lm_eval --output_path FOLDER --log_samples write them"
        )
        raise TextclfError("\n".join([f"no runs in {looked}; {advice}", *notes]))
    return counted, notes


def newest_of_each(runs: Iterable[Run], notes: list[str] | None = None) -> list[Run]:
    """Returns the newest run of each model and signature, oldest first."""
    newest: dict[tuple[object, ...], Run] = {}
    for run in sorted(runs, key=lambda run: run.created, reverse=True):
        kept = newest.setdefault((run.signature, run.model.key), run)
        if kept is not run and notes is not None:
            notes.append(
                f"{run.model.name} ran {run.signature.task} twice with one signature; "
                f"the newer {kept.path} counts, not {run.path}."
            )
    return list(newest.values())[::-1]


def _files(places: list[Path], notes: list[str]) -> Iterator[Path]:
    seen = set()
    for place in places:
        if not place.exists():
            raise TextclfError(f"{place} does not exist")
        for path in sorted(_visible_files(place)) if place.is_dir() else [place]:
            if path.name.startswith(ANSWERS_FILE) or not path.is_file() or path.resolve() in seen:
                continue
            seen.add(path.resolve())
            if path.suffix in (".parquet", ".json"):
                yield path
            elif not (path.name.startswith("samples_") and place.is_dir() and _has_results(path)):
                notes.append(f"Skipped {path}: it is neither a run record nor a results file.")


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yields the files under a folder. Hidden folders come and go while a sweep writes there."""
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _has_results(samples: Path) -> bool:
    date = samples.stem.rpartition("_")[2]
    return any(path.name.endswith(f"_{date}.json") for path in samples.parent.iterdir())


def _read(path: Path, notes: list[str]) -> list[Run]:
    try:
        if path.suffix == ".parquet":
            return [read_run(path)]
        if path.stat().st_size > MAX_RESULTS_BYTES:
            raise ValueError(f"it is over the limit of {MAX_RESULTS_BYTES:,} bytes")
        return list(read_results(path, notes))
    except TextclfError as error:
        notes.append(f"Skipped: {error}")
    except DAMAGE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        notes.append(f"Skipped {path}: {reason}.")
    return []
