"""The distinct cells of a study."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.harness.models import MODE_CHOSEN
from textclf_tasks.lab.runs.store import RecordStore, scores_key
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.sweeps.study import Study
from textclf_tasks.lab.sweeps.system_config import SystemConfig
from textclf_tasks.lab.systems.interface import Prompted, System
from textclf_tasks.prompting.first_token import first_token_warning
from textclf_tasks.prompting.shots import NOTHING_TO_LEARN
from textclf_tasks.spec.near_misses import refuse_near_misses
from textclf_tasks.spec.options import OptionConflict, Options, lacks_split
from textclf_tasks.spec.seams import SAMPLERS
from textclf_tasks.spec.task import ALL, TaskSpec

MAX_CELLS = 100_000

_CANNOT_LEARN = "a baseline that takes no shots cannot learn shuffled numbers"


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    left_out: list[str]  # why some combinations are not in it
    configs: Mapping[System, SystemConfig]

    def shard(self, shard: str) -> "Grid":
        """Returns shard `i/n`, which has few models. Cells that share scores stay together."""
        parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise TextclfError(f"a shard is i/n with i from 1 to n, such as 1/4, not {shard!r}")
        index, count = int(parts[1]) - 1, int(parts[2])
        groups, mine = self.groups(), []
        for numbers in grouped(range(len(groups)), lambda n: groups[n][0].system).values():
            # The shards that share a model take turns, so that each gets some of every task.
            shares = grouped(numbers, lambda n: n * count // len(groups))
            turns = sorted(
                (n / len(dealt), owner)
                for owner, dealt in shares.items()
                for n in range(len(dealt))
            )
            mine += [n for n, (_, owner) in zip(numbers, turns, strict=True) if owner == index]
        return self.only(cell for number in mine for cell in groups[number])

    def groups(self) -> list[list[Cell]]:
        """Returns the cells, grouped by the scores that they share."""
        return list(grouped(self.cells, lambda c: (c.system, scores_key(c.planned))).values())

    def only(self, cells: Iterable[Cell]) -> "Grid":
        return replace(self, cells=list(filter(set(cells).__contains__, self.cells)))

    def warnings_before_running(self) -> Iterator[str]:
        """Returns the warnings to give before any request is paid for."""
        asked = {(c.task.name, c.options): c for c in self.cells}.values()
        found: list[str] = []
        for cell in asked:
            if cell.options.mode_info.lists_tokens:
                said = (first_token_warning(cell.task, t) for t in cell.options.turns(cell.task))
                found += islice(filter(None, said), 1)
        for cell in (cell for cell in self.cells if cell.options.chosen_by_model):
            if (shots := cell.job().shots) and not cell.path.is_file():
                found += filter(None, [shots.cost_note(cell.examples)])
        if any(self.configs[cell.system].chosen_options(cell.task) for cell in self.cells):
            found.append(MODE_CHOSEN)
        return iter(dict.fromkeys(found))

    def to_do(self) -> set[Cell]:
        """Returns the cells that have no record file yet."""
        return {cell for cell in self.cells if not cell.path.is_file()}


def build_grid(study: Study) -> Grid:
    """Returns a study's grid. Every cell is checked, so a bad one fails before any model loads."""
    left_out = dict.fromkeys(each for config in study.configs for each in config.left_out)
    options = {
        (config, task.name): list(_options(config, task, left_out, len(study.tasks) > 1))
        for config, task in product(study.configs, study.tasks)
    }
    for task in study.tasks:
        refuse_near_misses(task.defaults, task)
    asked = [each for listed in options.values() for each in listed]
    has_encoder = any(config.axes.get("shot_encoder", (None,))[0] for config in study.configs)
    if has_encoder and not any(SAMPLERS.get(each.sampler).embeds for each in asked):
        raise TextclfError("no cell would use shot_encoder; add --samplers embedding, or drop it")
    size = len(study.seeds) * sum(len(key[0].shots) * len(each) for key, each in options.items())
    if size > MAX_CELLS:
        raise TextclfError(f"the grid has {size:,} cells, over the limit of {MAX_CELLS:,}")
    corpora = {task.name: load_corpus(task) for task in study.tasks}
    cells: dict[Path, Cell] = {}
    configs = {}
    for config in study.configs:
        system = config.system()
        configs[system] = config
        store = RecordStore(study.output, system.identity, system.loads_as)
        for task in study.tasks:
            corpus = corpora[task.name]
            axes = config.shots, options[config, task.name], study.seeds
            for shots, chosen, seed in product(*axes):
                sampler = SAMPLERS.get(chosen.sampler)
                if shots and sampler.needs_model and not isinstance(system, Prompted):
                    left_out[f"{sampler} needs a language model, and so serves no baseline"] = None
                    continue
                if shots == 0 and chosen.hides_classes:
                    why = NOTHING_TO_LEARN if isinstance(system, Prompted) else _CANNOT_LEARN
                    left_out[f"{why} ({task.name})"] = None
                    continue
                cell = Cell(
                    system,
                    store,
                    task,
                    corpus,
                    chosen,
                    shots,
                    seed,
                    study.limit,
                    name=config.name,
                    details=config.details,
                    seeds=study.seeds,
                )
                cells.setdefault(cell.path, cell)
    if not cells:
        raise TextclfError("; ".join(left_out))
    return Grid(list(cells.values()), list(left_out), configs)


def _options(
    config: SystemConfig, task: TaskSpec, left_out: dict[str, None], has_others: bool
) -> Iterator[Options]:
    chosen = config.chosen_options(task)
    axes = {**config.axes, **{name: (value,) for name, value in chosen.items()}}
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
    # A suite's other tasks still have training items.
    is_spared = has_others and lacks_split(task, map(str, axes.get("split", ())))
    if len(conflicts) == len(combinations) and not is_spared:
        raise OptionConflict(f"{conflicts[0]}. {MODE_CHOSEN}") if chosen else conflicts[0]
