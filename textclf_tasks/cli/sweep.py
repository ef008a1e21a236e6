"""`sweep` and `summary`."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from textclf_tasks.cli.arguments import (
    add_chat_flags,
    add_command,
    add_count_or_one,
    add_flag,
    add_include_path,
    parse_metadata,
)
from textclf_tasks.cli.terminal import print_table, printable, warn
from textclf_tasks.spec.options import CHOICES

if TYPE_CHECKING:
    from textclf_tasks.runs.record import Run
    from textclf_tasks.sweeps.grid import Grid

SUMMARY_FORMAT = 1
_SOURCES = {"items": "Items", "shots": "Shot choice", "order": "Order", "templates": "Templates"}


def register(commands: Any) -> None:
    parser = add_command(commands, "sweep", sweep)
    parser.add_argument("study", nargs="?", help="a YAML file whose keys are these flags")
    model = parser.add_argument_group("the model, as for lm_eval")
    add_flag(model, "model", metavar="BACKEND", help="default: textclf_hf")
    for name in ("model_args", "batch_size", "device", "gen_kwargs"):
        add_flag(model, name)
    add_chat_flags(model)
    add_flag(model, "name", help="what reports call the model")
    grid = parser.add_argument_group("the grid; separate values with commas")
    add_flag(grid, "tasks", help="names, YAML files, or textclf for all six")
    add_flag(grid, "shots", "num_fewshot", metavar="K,...", help="default: 0")
    add_flag(grid, "per_class", action="store_true", default=None, help="K shots of each class")
    add_count_or_one(grid, "seed", help="how many, counted from 1234; or a list: 1,2,3")
    add_count_or_one(grid, "order", help="how many orders of the same shots; or a list")
    add_flag(
        grid, "templates", "template", metavar="NAME,...", help="or all; default: each task's own"
    )
    for name, choices in CHOICES.items():
        add_flag(grid, *["samplers"] * (name == "sampler"), name, metavar=",".join(choices))
    add_flag(grid, "limit", metavar="N", help="score the first N items, a fair sample")
    add_flag(grid, "metadata", metavar="JSON", help="single options, as lm_eval takes them")
    add_include_path(parser)
    add_flag(parser, "output", "output_path", metavar="FOLDER", help="default: runs")
    add_flag(parser, "shard", default="1/1", metavar="I/N", help="run one of N parts of the grid")
    add_flag(parser, "dry_run", action="store_true", help="list the cells and run nothing")
    parser = add_command(commands, "summary", summary)
    parser.add_argument("paths", nargs="+", metavar="FOLDER")
    add_flag(parser, "csv", metavar="FILE", help="also write a row per run as CSV")
    add_flag(parser, "json", metavar="FILE", help="also write a row per run as JSON")


def sweep(arguments: argparse.Namespace) -> int:
    """Run a grid of few-shot settings, loading each model once. Run it again to resume."""
    from tqdm import tqdm

    from textclf_tasks.runs.record import read_run
    from textclf_tasks.sweeps.runner import checked_grid, run_grid
    from textclf_tasks.sweeps.study import read_study

    study = read_study(arguments.study, **_settings(arguments))
    grid = checked_grid(study).shard(arguments.shard)
    for reason in grid.left_out:
        warn(f"Left out of the grid: {reason}")
    if arguments.dry_run:
        _print_cells(grid)
        return 0
    results = []
    to_do = {cell for cell in grid.cells if not cell.path.is_file()}
    total = sum(cell.signature.n for cell in to_do)
    with tqdm(total=total, desc="Sweep", unit="item", smoothing=0, disable=not total) as bar:
        for result in run_grid(grid, study):
            results.append(result)
            bar.set_postfix_str(f"cell {len(results)} of {len(grid.cells)}", refresh=False)
            bar.update(result.cell.signature.n * (result.cell in to_do))
    print_summary([read_run(result.path) for result in results if not result.error])
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none"
    print(printable(f"Cells in {study.output}: {tally}."))
    for error, count in Counter(result.error for result in results if result.error).items():
        first = next(result.cell for result in results if result.error == error)
        warn(f"Failed: {first}{f' and {count - 1} more' * (count > 1)}\n  {error}")
    return 1 if counts["failed"] else 0


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    from textclf_tasks.errors import TextclfError, choose
    from textclf_tasks.spec.options import OPTION_NAMES
    from textclf_tasks.sweeps.study import AXES, STUDY_KEYS

    settings = {key: value for key, value in vars(arguments).items() if key in STUDY_KEYS}
    axis_of = {option: axis for axis, option in AXES.items()}
    for key, value in parse_metadata(arguments.metadata).items():
        option = choose("option", key, OPTION_NAMES, "in --metadata")
        name = axis_of.get(option, option)
        if settings.get(name) is not None:
            raise TextclfError(f"--{name} and --metadata both set {option}; keep one")
        settings[name] = [value] if option in axis_of else value
    return settings


def _print_cells(grid: "Grid") -> None:
    rows = [
        ("done" if cell.path.is_file() else "to do", cell.signature.n, cell) for cell in grid.cells
    ]
    print_table(("State", "Items", "Cell"), rows)
    to_do = [items for state, items, _ in rows if state == "to do"]
    print(f"\nCells: {len(rows):,}. To do: {len(to_do):,}, with {sum(to_do):,} items.")


def summary(arguments: argparse.Namespace) -> None:
    """Print the means and spreads of saved runs, and export a row per run."""
    from textclf_tasks.atomic_write import write_atomically
    from textclf_tasks.runs.export import as_csv, as_json
    from textclf_tasks.runs.loading import load_runs
    from textclf_tasks.runs.summary import tidy_rows

    runs, notes = load_runs(arguments.paths)
    print_summary(runs)
    for note in notes:
        warn(note)
    rows = tidy_rows(runs) if arguments.csv or arguments.json else []
    if arguments.csv:
        write_atomically(Path(arguments.csv), as_csv(rows).encode())
    if arguments.json:
        rows = [{"format": SUMMARY_FORMAT, **row} for row in rows]
        write_atomically(Path(arguments.json), as_json(rows).encode())


def print_summary(runs: Sequence["Run"]) -> None:
    from textclf_tasks.runs.summary import summarise

    for task in summarise(runs):
        items = task.items
        majority = "" if task.majority is None else f"; majority class {100 * task.majority:.1f}"
        heading = f"{items.task}: {items.metric} in % on {items.n:,} {items.split} items{majority}"
        print(printable(f"{heading} (version {items.version}, data {items.data})\n"))
        print_table(
            ("Model", "Shots", "Template", "Runs", "Mean", "SD", "Range", "Flags"),
            [
                (
                    row.system,
                    _shots(row.shots),
                    row.template,
                    *_spread(row.scores),
                    "; ".join(row.flags),
                )
                for row in task.rows
            ],
        )
        varied = {key: parts for key, parts in task.variation.items() if len(parts) > 1}
        if varied:
            sources = [name for name in _SOURCES if any(name in parts for parts in varied.values())]
            print("\nSources of variation: SD in points, and share of the variance\n")
            print_table(
                ("Model", "Shots", *(_SOURCES[name] for name in sources)),
                [
                    (system, _shots(shots), *(_component(parts, name) for name in sources))
                    for (system, shots), parts in varied.items()
                ],
            )
        print()


def _shots(shots: int | None) -> str:
    return "all data" if shots is None else str(shots)


def _spread(scores: list[float]) -> tuple[object, ...]:
    points = [100 * score for score in scores]
    if len(points) == 1:
        return 1, f"{points[0]:.1f}", "", ""
    span = f"{min(points):.1f} to {max(points):.1f}"
    return len(points), f"{fmean(points):.1f}", f"{stdev(points):.1f}", span


def _component(parts: dict[str, float], name: str) -> str:
    if name not in parts:
        return ""
    return f"{100 * parts[name] ** 0.5:.1f} ({parts[name] / (sum(parts.values()) or 1):.0%})"
