"""Sets a user's runs beside the records of our leaderboard, which ship in the package."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.subset import calibration_note, limit_runs
from textclf_tasks.lab.runs.naming import ItemSet, system_key, with_variants
from textclf_tasks.lab.runs.record import read_run
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import ROBUST_GROUP, suite

RECORDS = Path(__file__).resolve().parents[1] / "leaderboard"


def is_ours(run: Run) -> bool:
    return run.path is not None and RECORDS in run.path.parents


def _data_of(run: Run) -> ItemSet:
    return ItemSet.of(run)._replace(n=0, items="")


def _setting(run: Run) -> Hashable:
    return _data_of(run), run.signature.shots


def beside_the_leaderboard(runs: Sequence[Run], limit: int | None, notes: list[str]) -> list[Run]:
    """Returns the runs that it can rank and its own like them, on the items that all share."""
    ours = [read_run(path) for path in sorted(RECORDS.glob("*/*.parquet"))]
    ours = [run for run in ours if run.signature.split == "test"]
    settings = set(map(_setting, ours))
    placed = [run for run in runs if _setting(run) in settings]
    has = f"the test items of {_in_words(ours)}"
    if not placed:
        raise TextclfError(
            f"the leaderboard has {has}. You have {_in_words(runs)}, and none of those runs is "
            "like its own. Run:\n"
            "  lm_eval --tasks textclf_robust --num_fewshot 6 --limit 200 --log_samples "
            "--output_path my_runs --model hf --model_args pretrained=MODEL"
        )
    if left_out := [run for run in runs if run not in placed]:
        notes.append(f"Left out: {_in_words(left_out)}. The leaderboard has {has}.")
    # A trial on a few items does not shrink the table, once the same run has been made on more.
    cells = grouped(placed, _cell)
    placed = [run for run in placed if _size(run) == max(map(_size, cells[_cell(run)]))]
    wanted = {*map(_setting, placed), *((_data_of(run), None) for run in placed)}
    chosen = [*placed, *(r for r in ours if _setting(r) in wanted and _cell(r) not in cells)]
    shared, sizes = [], set()
    for of_task in grouped(chosen, _data_of).values():
        smallest = min(map(_size, of_task))
        size = min(smallest, limit) if limit else smallest
        shared += limit_runs(of_task, size, [])
        sizes |= {size} if max(map(_size, of_task)) > size else set()
    if sizes:
        listed = " or ".join(f"{size:,}" for size in sorted(sizes))
        said = f"The limits differ, so all are ranked on the {listed} items that they share."
        notes.append(said + calibration_note([run for run in placed if run not in shared]))
    return with_variants(shared)


def _in_words(runs: Sequence[Run]) -> str:
    """Names the runs' tasks with their shots, as in "textclf_trec at 0 or 6 shots"."""
    by_task = grouped(runs, lambda run: run.signature.task)
    said = []
    for shots, tasks in grouped(sorted(by_task), lambda task: _shots(by_task[task])).items():
        is_suite = set(tasks) == set(suite(ROBUST_GROUP))
        said.append(f"{'the robust tasks' if is_suite else ', '.join(tasks)} {shots}")
    return "; ".join(said)


def _shots(runs: Sequence[Run]) -> str:
    counts = sorted({run.signature.shots for run in runs if run.signature.shots is not None})
    listed = " or ".join(", ".join(map(str, counts)).rsplit(", ", 1))
    return f"at {listed} shots" if counts else "on all the data"


def _cell(run: Run) -> Hashable:
    return system_key(run), _setting(run)


def _size(run: Run) -> int:
    return run.signature.n
