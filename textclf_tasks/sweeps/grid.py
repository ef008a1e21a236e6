"""The distinct cells of a study, each with the file that will hold it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.runs.identity import Model, find_revisions, identify
from textclf_tasks.runs.paths import record_path
from textclf_tasks.spec.options import OptionConflict, Options
from textclf_tasks.spec.signature import Signature
from textclf_tasks.spec.task import TaskSpec
from textclf_tasks.sweeps.study import MAX_CELLS, ModelSettings, Study


@dataclass(frozen=True, eq=False)
class Cell:
    settings: ModelSettings
    model: Model
    task: TaskSpec
    options: Options
    shots: int
    seed: int
    signature: Signature  # with a stand-in for the chat template, which the model supplies
    path: Path

    @property
    def stem(self) -> str:
        """Shared by the cells that differ only in what they make of the model's scores."""
        return self.path.name.rpartition("-")[0]

    def plan(self, chat_template: Any) -> PromptPlan:
        return _plan(self.settings, self.task, self.options, self.shots, self.seed, chat_template)

    def __str__(self) -> str:
        hidden = ("task", "version", "data", "items", "n", "prompt", "chat", "system", "generation")
        shown = (f"{k}={v}" for k, v in self.signature.as_dict().items() if k not in hidden)
        return f"{self.settings.name or self.model.name} {self.task.name} {' '.join(shown)}"


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    left_out: list[str]  # why some combinations are not in it

    def shard(self, shard: str) -> "Grid":
        """Every n-th group of cells that share their scores."""
        parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise TextclfError(f"a shard is i/n with i from 1 to n, such as 1/4, not {shard!r}")
        stems = list(dict.fromkeys(cell.stem for cell in self.cells))
        mine = set(stems[int(parts[1]) - 1 :: int(parts[2])])
        return replace(self, cells=[cell for cell in self.cells if cell.stem in mine])


def build_grid(study: Study) -> Grid:
    """Checks every cell, so that a bad one is refused before any model loads."""
    left_out: dict[str, None] = {}
    options = [
        (settings, task, list(_options(study, settings, task, left_out)))
        for settings in study.models
        for task in study.tasks
    ]
    size = sum(len(each) for _, _, each in options) * len(study.shots) * len(study.seeds)
    if size > MAX_CELLS:
        raise TextclfError(f"the grid has {size:,} cells, over the limit of {MAX_CELLS:,}")
    models: dict[int, Model] = {}
    cells: dict[Path, Cell] = {}
    for settings, task, choices in options:
        for shots, chosen, seed in product(study.shots, choices, study.seeds):
            plan = _plan(settings, task, chosen, shots, seed, str)
            description = plan.describe(plan.items[: study.limit])
            if id(settings) not in models:
                models[id(settings)] = _identify(settings)
            model = models[id(settings)]
            path = record_path(study.output, model, description)
            cell = Cell(settings, model, task, chosen, shots, seed, description.signature, path)
            cells.setdefault(path, cell)
    return Grid(list(cells.values()), list(left_out))


def _identify(settings: ModelSettings) -> Model:
    arguments = settings.arguments
    if settings.backend in ("hf", "textclf_hf") and "pretrained" not in arguments:
        raise TextclfError(f"--model {settings.backend} needs --model_args pretrained=NAME")
    dtype = str(arguments.get("dtype", ""))
    model = identify(settings.backend, arguments, find_revisions(arguments), dtype)
    return replace(model, display_name=settings.name)


def _plan(
    settings: ModelSettings, task: TaskSpec, options: Options, shots: int, seed: int, chat: Any
) -> PromptPlan:
    framing = Framing(chat if settings.chat else None, settings.multiturn, settings.system)
    return PromptPlan(task, options, shots, seed, framing, settings.generation)


def _options(
    study: Study, settings: ModelSettings, task: TaskSpec, left_out: dict[str, None]
) -> Iterator[Options]:
    axes = {**study.axes, "mode": settings.modes}
    if str(axes["template"][0]).casefold() == "all" and len(axes["template"]) == 1:
        axes["template"] = tuple(task.templates)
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
