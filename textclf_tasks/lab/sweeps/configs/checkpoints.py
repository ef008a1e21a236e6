"""The checkpoints of a training run, as a study names them."""

import glob
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.records.run import TrainingStage
from textclf_tasks.spec.fields import Fields, as_integer, listed

MAX_CHECKPOINTS = 2000

Entry = tuple[dict[str, Any], TrainingStage | None]  # extra model arguments, and the stage


def pattern_beside(study: Path, pattern: str) -> str:
    return os.path.join(glob.escape(str(study.parent)), os.path.expanduser(pattern))


def series_entries(fields: Fields, arguments: Mapping[str, Any], loaded: str | None) -> list[Entry]:
    """Returns an entry for each checkpoint, or one for a lone model. `loaded` is a model's name."""
    name = fields.text("name", "")
    keys = [key for key in ("checkpoints", "revisions", "step") if key in fields]
    if len(keys) > 1 or (loaded and keys not in ([], ["step"])):
        both = " and ".join(keys if len(keys) > 1 else ["a loaded model", *keys])
        raise TextclfError(f"{both} do not go together; keep one")
    model = arguments.get("pretrained", arguments.get("model", ""))
    series = name or loaded or Path(str(model)).name
    if "checkpoints" in fields:
        return _folders(listed(fields.get("checkpoints")), name, arguments)
    if "revisions" in fields:
        revisions = listed(fields.get("revisions"))
        return [({"revision": each}, TrainingStage.of(series, each, "@")) for each in revisions]
    if "step" in fields:
        return [({}, TrainingStage.of(series, f"step-{as_integer('step', fields.get('step'))}"))]
    return [({}, None)]


def _folders(patterns: tuple[str, ...], name: str, arguments: Mapping[str, Any]) -> list[Entry]:
    folders = list(dict.fromkeys(folder for pattern in patterns for folder in _matches(pattern)))
    if len(folders) > MAX_CHECKPOINTS:
        raise TextclfError(
            f"{len(folders):,} checkpoints are over the limit of {MAX_CHECKPOINTS:,}"
        )
    # Each series is named by as much of its path as tells it from the others.
    parents = {folder.parent for folder in folders}
    common = Path(os.path.commonpath(list(parents)))
    root = common.parent if common in parents else common
    stages = {}
    for folder in folders:
        own = folder.parent.relative_to(root).as_posix()
        series = own if not name else name if len(parents) == 1 else f"{name}/{own}"
        stage = TrainingStage.of(series, folder.name)
        if stage.step is None:
            stage = stage._replace(step=_step_saved_in(folder))
        stages[folder] = stage
    folders.sort(key=lambda each: (stages[each].series, stages[each].step or 0, each.name))
    return [(_arguments_for(folder, arguments), stages[folder]) for folder in folders]


def _matches(pattern: str) -> list[Path]:
    found = [Path(os.path.abspath(each)) for each in glob.glob(os.path.expanduser(pattern))]
    configs = ("config.json", "adapter_config.json")
    if not (models := [each for each in found if any((each / name).is_file() for name in configs)]):
        raise TextclfError(
            f"the checkpoints {pattern} match no folder that has a {configs[0]}; "
            "give a pattern such as 'out/checkpoint-*'"
        )
    return models


def _arguments_for(folder: Path, arguments: Mapping[str, Any]) -> dict[str, Any]:
    if (folder / "config.json").is_file():
        if "pretrained" in arguments:
            raise TextclfError(f"{folder} is a whole model, so drop pretrained from model_args")
        return {"pretrained": str(folder)}
    if "pretrained" not in arguments:
        raise TextclfError(f"{folder} is an adapter; name its base with model_args pretrained=NAME")
    return {"peft": str(folder)}


def _step_saved_in(folder: Path) -> int | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        state = json.loads((folder / "trainer_state.json").read_bytes())
        return as_integer("step", state["global_step"])
    return None
