"""Gathers the runs under some paths, checks them against one another, and says what it left out."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from textclf_tasks.backends.hosted.answer_store import ANSWERS_FILE
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.inspect_logs import read_log
from textclf_tasks.lab.runs.lm_eval_output import read_results
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import with_variants
from textclf_tasks.lab.runs.record import DAMAGE, read_run, why_damaged
from textclf_tasks.lab.runs.run import Run

MAX_RESULTS_BYTES = 200_000_000
_NO_RUNS = (ANSWERS_FILE, "eval-set.json", "logs.json")  # the last two are Inspect's
_CLOCK_SKEW = timedelta(minutes=10)


def read_all(paths: Iterable[str | Path], notes: list[str], refused: list[str]) -> Iterator[Run]:
    """Yields every run under `paths`, and adds a line to `refused` for each unreadable record."""
    for file in _files([Path(path) for path in paths], notes):
        yield from _read(file, notes, notes if file.suffix == ".json" else refused)


def load_runs(
    paths: Iterable[str | Path], lookup: TaskLookup | None = None, check_all: bool = False
) -> tuple[list[Run], list[str]]:
    """Loads the run records and the harnesses' logs under `paths`, with notes on files left out.

    Gold labels are checked against the data where runs disagree on them, or with `check_all`.
    """
    places = [Path(path) for path in paths]
    notes: list[str] = []
    runs = [_without_bad_date(run, notes) for run in read_all(places, notes, notes)]
    lookup = lookup or TaskLookup()
    runs = [lookup.with_copies(run) for run in check_gold(runs, lookup, notes, check_all)]
    counted = newest_of_each(_apart_by_served_name(runs), notes)
    notes += sorted({run.caveat for run in runs if run.caveat})
    codes = {pair for run in counted for pair in run.details.code.items()}
    for plugin, texts in sorted(grouped(codes, lambda pair: pair[0]).items()):
        if len(texts) > 1:
            notes.append(
                f"The {plugin} was edited between runs, under one version, so a row may average "
                "what are two methods. Run them again."
            )
    if not counted:
        looked = ", ".join(map(str, places))
        advice = (
            "textclf sweep, textclf baseline, inspect eval and "
            "lm_eval --output_path FOLDER --log_samples write them"
        )
        raise TextclfError("\n".join([f"no runs in {looked}; {advice}", *notes]))
    return with_variants(counted), notes


def _apart_by_served_name(runs: Sequence[Run]) -> Iterator[Run]:
    """Keeps apart the models that one server has had under one name."""
    names = grouped({(run.model.key, run.details.served) for run in runs}, lambda pair: pair[0])
    for run in runs:
        served = run.details.served
        if served and sum(bool(name) for _, name in names[run.model.key]) > 1:
            run = replace(run, model=replace(run.model, doubt=f"served as {served}"))
        yield run


def newest_of_each(runs: Iterable[Run], notes: list[str] | None = None) -> list[Run]:
    """Returns the newest run of each model and signature, oldest first."""
    newest: dict[tuple[object, ...], Run] = {}
    for run in sorted(runs, key=lambda run: run.created, reverse=True):
        kept = newest.setdefault((*run.signature.settings().items(), run.model.key), run)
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
            if path.name.startswith(_NO_RUNS) or not path.is_file() or path.resolve() in seen:
                continue
            seen.add(path.resolve())
            if path.suffix in (".parquet", ".json", ".eval"):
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


def _read(path: Path, notes: list[str], refused: list[str]) -> list[Run]:
    try:
        if path.suffix == ".parquet":
            return [read_run(path)]
        if path.stat().st_size > MAX_RESULTS_BYTES:
            raise ValueError(f"it is over the limit of {MAX_RESULTS_BYTES:,} bytes")
        results = None if path.suffix == ".eval" else json.loads(path.read_bytes())
        if results is None or {"eval", "plan"} <= set(results):
            return list(read_log(path, notes))
        return list(read_results(path, results, notes))
    except TextclfError as error:
        refused.append(f"Skipped: {error}")
    except DAMAGE as error:
        refused.append(f"Skipped {path}: {why_damaged(error)}.")
    return []


def is_misdated(run: Run) -> bool:
    """Whether the run's date is missing or in the future."""
    latest = datetime.now(timezone.utc) + _CLOCK_SKEW
    dates = run.created, run.details.renamed or run.created
    try:
        return any(datetime.fromisoformat(each) > latest for each in dates)
    except (TypeError, ValueError):
        return True


def _without_bad_date(run: Run, notes: list[str]) -> Run:
    """Returns the run, made the oldest of all if its date cannot be true."""
    if not is_misdated(run):
        return run
    notes.append(f"{run.path} has a date in the future, or none, so it replaces no other run.")
    return replace(run, created="", details=replace(run.details, renamed="", was=""))


def check_gold(
    runs: Sequence[Run], lookup: TaskLookup, notes: list[str], always: bool = False
) -> list[Run]:
    """Drops the runs whose gold labels are not the data's, or marks them if it is missing.

    Loading the data takes time, so unless `always` it is asked only where runs disagree.
    """
    dropped: set[Run] = set()
    disputed: set[Run] = set()
    with_items = (run for run in runs if run.has_items)
    for alike in grouped(with_items, lambda r: (r.signature.data, r.signature.split)).values():
        disagree = _disagree(alike)
        if not (disagree or always):
            continue
        # One run's task file is enough to check all that have its data.
        if reference := next((run for run in alike if lookup.of(run)), None):
            for run in alike:
                if wrong := lookup.count_wrong_gold(run, reference):
                    reason = f"{wrong:,} of its gold labels are not the data's"
                    notes.append(f"Skipped {run.path}: {reason}.")
                    dropped.add(run)
        elif disagree:
            disputed.update(alike)
            notes.append(
                f"Runs of {alike[0].signature.task} disagree on its gold labels, and the data is "
                "not at hand to say which are right, so none is ranked; try --include_path."
            )
    kept = (run for run in runs if run not in dropped)
    return [replace(run, is_disputed=True) if run in disputed else run for run in kept]


def _disagree(runs: Sequence[Run]) -> bool:
    kinds = {(r.signature.items, r.description.labels.names, r.gold.tobytes()): r for r in runs}
    seen: dict[str, object] = {}
    for run in kinds.values() if len(kinds) > 1 else ():
        names = run.description.labels.names
        for item, gold in zip(run.ids, run.gold, strict=True):
            given = {names[index] for index in (np.flatnonzero(gold) if gold.ndim else [gold])}
            if seen.setdefault(item, given) != given:
                return True
    return False
