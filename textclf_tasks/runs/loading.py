"""Gathers the runs under some paths, and says what it left out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.runs import format_1
from textclf_tasks.runs.answers import ANSWERS_FILE
from textclf_tasks.runs.lm_eval_output import read_results
from textclf_tasks.runs.record import DAMAGE, read_run
from textclf_tasks.runs.run import Run
from textclf_tasks.runs.sources import Sources
from textclf_tasks.runs.trust import dated, with_true_gold

MAX_RESULTS_BYTES = 200_000_000


def read_all(paths: Iterable[str | Path], notes: list[str], refused: list[str]) -> Iterator[Run]:
    """Every run under `paths`, with a line in `refused` for each record that cannot be read."""
    for file in _files([Path(path) for path in paths], notes):
        yield from _read(file, refused if file.suffix == ".parquet" else notes)


def load_runs(
    paths: Iterable[str | Path], sources: Sources | None = None, check_all: bool = False
) -> tuple[list[Run], list[str]]:
    """The run records and lm-eval results under `paths`, and notes on files that do not count.

    Gold labels are checked against the data where runs disagree on them, or with `check_all`.
    """
    places = [Path(path) for path in paths]
    notes: list[str] = []
    newest: dict[tuple[object, ...], Run] = {}
    runs = [dated(run, notes) for run in read_all(places, notes, notes)]
    runs = with_true_gold(runs, sources or Sources(), notes, check_all)
    for run in sorted(runs, key=lambda run: run.created, reverse=True):
        kept = newest.setdefault((run.signature, run.model.key), run)
        if kept is not run:
            notes.append(
                f"{run.model.name} ran {run.signature.task} twice with one signature; "
                f"the newer {kept.path} counts, not {run.path}."
            )
    for name in sorted({run.model.name for run in runs if run.model.doubt == format_1.DOUBT}):
        notes.append(
            f"Runs of {name} in format 1 are kept apart from newer ones, and may mix models: that "
            "format lost a URL's query, its headers, and the difference between 1.1 and 1.10."
        )
    codes = {pair for run in newest.values() for pair in run.details.get("code", {}).items()}
    for piece, texts in sorted(grouped(codes, lambda pair: pair[0]).items()):
        if len(texts) > 1:
            notes.append(
                f"The {piece} was edited between runs, under one version, so a row may average "
                "what are two methods. Raise its version, and run them again."
            )
    if not newest:
        looked = ", ".join(map(str, places))
        advice = (
            "textclf sweep, textclf baseline and "
            "lm_eval --output_path FOLDER --log_samples write them"
        )
        raise TextclfError("\n".join([f"no runs in {looked}; {advice}", *notes]))
    return list(newest.values())[::-1], notes


def _files(places: list[Path], notes: list[str]) -> Iterator[Path]:
    seen = set()
    for place in places:
        if not place.exists():
            raise TextclfError(f"{place} does not exist")
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            hidden = any(part.startswith(".") for part in path.relative_to(place).parts)
            if (
                hidden
                or path.name.startswith(ANSWERS_FILE)
                or not path.is_file()
                or path.resolve() in seen
            ):
                continue
            seen.add(path.resolve())
            if path.suffix in (".parquet", ".json"):
                yield path
            elif not (path.name.startswith("samples_") and place.is_dir() and _has_results(path)):
                notes.append(f"Skipped {path}: it is neither a run record nor a results file.")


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
