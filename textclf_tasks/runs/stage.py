"""Where a model stands in its training. That names and sorts it, and is no part of its identity."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

_STEP = re.compile(
    r"(?<![a-z])(?:checkpoint|ckpt|step|iter)s?[-_=]?(\d{1,15})(?!\d)", re.IGNORECASE
)


class Stage(NamedTuple):
    series: str  # the training run
    label: str  # what tables call this checkpoint
    step: int | None

    @classmethod
    def of(cls, series: str, checkpoint: str, joint: str = "/") -> "Stage":
        found = _STEP.search(checkpoint)
        return cls(series, f"{series}{joint}{checkpoint}", int(found[1]) if found else None)

    def check(self) -> None:
        if not (isinstance(self.series, str) and isinstance(self.label, str)) or not is_count(
            self.step
        ):
            raise ValueError("its training stage is damaged")


def is_count(value: object) -> bool:
    return value is None or (type(value) is int and 0 <= value < 10**16)


def stage_in(arguments: Mapping[str, Any]) -> Stage | None:
    """As far as the name of a folder or a revision says."""
    for key in ("peft", "pretrained"):
        place = arguments.get(key)
        if (
            isinstance(place, str | Path)
            and _STEP.search((path := Path(place).expanduser()).name)
            and path.is_dir()
        ):
            return Stage.of(path.resolve().parent.name, path.name)
    if _STEP.search(revision := str(arguments.get("revision", ""))):
        return Stage.of(Path(str(arguments.get("pretrained", "model"))).name, revision, "@")
    return None
