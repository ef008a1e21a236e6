"""What models and baselines have in common: a system, its axes and its worker's resources."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from textclf_tasks.harness.models import Backend
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.systems.interface import System
from textclf_tasks.spec.fields import Fields, as_amount, as_integer, counted, listed
from textclf_tasks.spec.options import OPTIONS, UNSET, Form
from textclf_tasks.spec.task import TaskSpec

RESOURCES = ("gpus", "cpus")  # of a worker on a cluster
AXES = {option.axis or name: name for name, option in OPTIONS.items()}

Axes = Mapping[str, tuple[Any, ...]]  # by option; None is the task's default


@dataclass(frozen=True, eq=False)
class SystemConfig:
    """A model or a baseline, and what it is to run."""

    system: Callable[[], System]  # called late, because knowing weights takes time
    name: str
    shots: tuple[int | None, ...]  # None stands for all the training data
    axes: Axes
    is_hosted: bool = False
    is_in_memory: bool = False  # The caller holds it, so it can go to no other process.
    details: RunDetails = field(default_factory=RunDetails)  # for its records' headers
    resources: Mapping[str, float] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()  # what was asked of it, and does not apply to it
    device: str = ""  # as the user gave it
    uses_gpu: bool = True
    backend: Backend | None = None  # of a language model

    def chosen_options(self, task: TaskSpec) -> dict[str, str]:
        """Returns the options that its backend needs, where the user has given none."""
        needed = self.backend.default_options(task) if self.backend else {}
        return {name: value for name, value in needed.items() if self.axes[name] == (None,)}


def axis_of(fields: Fields, axis: str) -> tuple[Any, ...]:
    if axis not in fields:
        return (None,)
    form, value = OPTIONS[AXES[axis]].form, fields.get(axis)
    if form is Form.LIST:
        return listed(value)
    if form is Form.COUNT and listed(value) == (UNSET,):
        return (UNSET,)
    if form is Form.COUNT:
        return counted(axis, value, first=0)
    return (value if form is Form.SWITCH else value or None,)


def shot_counts(given: object) -> tuple[int, ...]:
    return tuple(as_integer("shots", value) for value in listed(given))


def resources_of(fields: Fields) -> dict[str, float]:
    return {key: as_amount(key, fields.get(key)) for key in RESOURCES if key in fields}
