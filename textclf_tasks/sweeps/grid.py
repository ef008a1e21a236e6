"""The distinct cells of a study, each with the shelf that will hold its record."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.prompting.wording import first_token_caution
from textclf_tasks.runs.paths import scores_stem
from textclf_tasks.spec.options import OptionConflict, Options, ignored_keys
from textclf_tasks.spec.seams import SAMPLERS
from textclf_tasks.spec.task import ALL, TaskSpec
from textclf_tasks.sweeps.cell import Cell
from textclf_tasks.sweeps.entrants.entrant import Axes
from textclf_tasks.sweeps.shelf import Shelf
from textclf_tasks.sweeps.study import Study
from textclf_tasks.systems.interface import Quote, System

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Grid:
    cells: dict[Cell, Shelf]
    left_out: list[str]  # why some combinations are not in it
    resources: Mapping[System, Mapping[str, float]]

    def shard(self, shard: str) -> "Grid":
        """A part that has few models. Cells that share their scores stay together."""
        parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise TextclfError(f"a shard is i/n with i from 1 to n, such as 1/4, not {shard!r}")
        index, count = int(parts[1]) - 1, int(parts[2])
        groups, mine = self.groups(), []
        for numbers in grouped(range(len(groups)), lambda n: groups[n][0].system).values():
            # The shards that share a model take turns, so that each gets some of every task.
            shares = grouped(numbers, lambda n: n * count // len(groups))
            turns = sorted(
                (n / len(own), owner) for owner, own in shares.items() for n in range(len(own))
            )
            mine += [n for n, (_, owner) in zip(numbers, turns, strict=True) if owner == index]
        return self.only(cell for number in mine for cell in groups[number])

    def groups(self) -> list[list[Cell]]:
        """Of cells that share their scores."""
        return list(grouped(self.cells, lambda c: scores_stem(self.cells[c].path(c))).values())

    def only(self, cells: Iterable[Cell]) -> "Grid":
        wanted = set(cells)
        return replace(self, cells={c: shelf for c, shelf in self.cells.items() if c in wanted})

    def quote(self, cell: Cell) -> Quote | None:
        """What a server would be asked for a cell that has no record."""
        if not cell.system.is_hosted:
            return None
        has_scores = self.cells[cell].with_scores(cell) is not None
        return cell.system.quote(replace(cell.job(), probes_only=has_scores))

    def cautions(self) -> Iterator[str]:
        """What is better known before a request is paid for."""
        asked = {(c.task.name, c.options): c for c in self.cells}.values()
        found = [each for cell in asked for each in ignored_keys(cell.task.defaults)]
        for cell in asked:
            if cell.options.answers.lists_tokens:
                found += filter(None, [first_token_caution(cell.task, cell.options)])
        if any(cell.options.departs_in("shot_encoder") for cell in asked) and not any(
            SAMPLERS.get(cell.options.sampler).embeds for cell in asked
        ):
            found.append("No cell uses shot_encoder; add --samplers embedding.")
        return iter(dict.fromkeys(found))

    def to_do(self) -> set[Cell]:
        return {cell for cell, shelf in self.cells.items() if not shelf.holds(cell)}


def build_grid(study: Study) -> Grid:
    """Checks every cell, so that a bad one is refused before any model loads."""
    left_out = dict.fromkeys(each for entrant in study.entrants for each in entrant.left_out)
    options = {
        (entrant, task.name): list(_options(entrant.axes, task, left_out))
        for entrant, task in product(study.entrants, study.tasks)
    }
    size = len(study.seeds) * sum(len(key[0].shots) * len(each) for key, each in options.items())
    if size > MAX_CELLS:
        raise TextclfError(f"the grid has {size:,} cells, over the limit of {MAX_CELLS:,}")
    corpora = {task.name: load_corpus(task) for task in study.tasks}
    cells: dict[Path, tuple[Cell, Shelf]] = {}
    resources = {}
    for entrant in study.entrants:
        system = entrant.system()
        resources[system] = entrant.resources
        shelf = Shelf(study.output, system, entrant.instruction)
        for task in study.tasks:
            axes = entrant.shots, options[entrant, task.name], study.seeds
            for shots, chosen, seed in product(*axes):
                corpus = corpora[task.name]
                cell = Cell(system, entrant.name, task, corpus, chosen, shots, seed, study.limit)
                cells.setdefault(shelf.path(cell), (cell, shelf))
    return Grid(dict(cells.values()), list(left_out), resources)


def _options(axes: Axes, task: TaskSpec, left_out: dict[str, None]) -> Iterator[Options]:
    if [str(name).casefold() for name in axes.get("template", ())] == [ALL]:
        axes = {**axes, "template": tuple(task.templates)}
    if math.prod(map(len, axes.values())) > MAX_CELLS:
        raise TextclfError(f"the grid is over the limit of {MAX_CELLS:,} cells")
    conflicts = []
    combinations = list(product(*axes.values()))
    for values in combinations:
        given = {key: value for key, value in zip(axes, values, strict=True) if value is not None}
        try:
            yield Options.parse(task, given)
        except OptionConflict as conflict:
            conflicts.append(conflict)
            left_out[str(conflict)] = None
    if len(conflicts) == len(combinations):
        raise conflicts[0]
