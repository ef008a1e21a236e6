"""Finds tasks by name or path, without lm-eval's slow index."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError, choose, refuse_table
from textclf_tasks.spec.fields import Fields, read_yaml
from textclf_tasks.spec.options import OPTIONS
from textclf_tasks.spec.task import HARNESS_KEYS, OWN_KEYS, TASK_CLASS, TaskSpec, parse_task
from textclf_tasks.spec.template import TEMPLATE_KEYS

GROUP, ROBUST_GROUP, LEARNING_GROUP = GROUPS = "textclf", "textclf_robust", "textclf_learning"
ROBUST, LEARNING = "_robust", "_learning"  # These end the names of a plain task's other versions.
YAML_SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the folder inside the package, a checkout beside it.
TASK_CONFIGS = next(
    folder / "task_configs"
    for folder in (_PACKAGE, _PACKAGE.parent)
    if (folder / "task_configs" / f"{GROUP}.yaml").is_file()
)


def builtin_paths() -> dict[str, Path]:
    """Returns the YAML file of each built-in task, by name."""
    paths = sorted(TASK_CONFIGS.glob(f"{GROUP}_*.yaml"))
    return {path.stem: path for path in paths if path.stem not in GROUPS}


@cache
def default_block_size(name: str) -> int:
    """Returns a built-in task's `items_per_shot_set`, and 0 for any other name."""
    path = builtin_paths().get(name)
    return int(read_yaml(path).get("items_per_shot_set", 0)) if path else 0


def suite(group: str = GROUP) -> list[str]:
    """Returns the names of the tasks in a group."""
    return list(read_yaml(TASK_CONFIGS / f"{group}.yaml")["task"])


def load_task(name_or_path: str | Path, include_path: str | Path | None = None) -> TaskSpec:
    """Loads a task by its name, built in or under `include_path`, or by its YAML file's path."""
    refuse_table(name_or_path, "load_task")
    refuse_table(include_path, "include_path")
    path = Path(name_or_path)
    if path.suffix.lower() not in YAML_SUFFIXES:
        paths = builtin_paths() | (_user_paths(Path(include_path)) if include_path else {})
        if (name := str(name_or_path)) in GROUPS:
            raise TextclfError(
                f"{name} is a group; name one of its tasks: {', '.join(suite(name))}"
            )
        path = paths[choose("task", name, paths)]
    config = read_yaml(path)
    if "task" not in config or config.get("class") != TASK_CLASS:
        raise TextclfError(
            f"{path} needs these two lines, in lower case, for lm-eval to find it:\n"
            f"  task: NAME\n  class: !function {TASK_CLASS}"
        )
    return task_from_config(config, path.resolve())


def load_tasks(names: Iterable[str], include_path: str | Path | None = None) -> list[TaskSpec]:
    """Loads several tasks, each once. A group's name stands for its tasks."""
    tasks: dict[str, TaskSpec] = {}
    for name in names:
        for member in suite(name.casefold()) if name.casefold() in GROUPS else [name]:
            task = load_task(member, include_path)
            if tasks.setdefault(task.name, task) != task:
                raise TextclfError(f"two different tasks are named {task.name!r}; rename one")
    return list(tasks.values())


def task_from_config(config: Mapping[str, Any], path: Path | None) -> TaskSpec:
    return parse_task(_extended(config, path), path)


def _extended(config: Mapping[str, Any], path: Path | None) -> dict[str, Any]:
    """Returns a task's keys, over those of the built-in task that it extends, if any."""
    where = str(path or config.get("task"))
    for key in config.keys() & OPTIONS.keys() - {*HARNESS_KEYS, *OWN_KEYS}:
        raise TextclfError(f"{key} is an option, so in {where} indent it under a line `metadata:`")
    fields = Fields(config, HARNESS_KEYS + OWN_KEYS, where)
    if "extends" not in fields:
        return dict(config)
    builtin = builtin_paths()
    place = builtin[choose("task", fields.text("extends"), builtin, "under `extends`")]
    base = _extended(read_yaml(place), place)
    del base["title"]
    base.pop("items_per_shot_set", None)  # `predict` needs the one set that a run has scored.
    if "labels" in fields or "dataset" in fields:  # These speak of the base's classes.
        base |= {"about": "", "rivals": {}}
        base.pop("question", None)
    joined = {
        key: base.get(key, {}) | fields.block(key, {})
        for key in ("templates", "rivals", "metadata")
    }
    for name, template in base["templates"].items():
        block = joined["templates"][name]
        if isinstance(block, Mapping) and "prompt" not in map(str.casefold, map(str, block)):
            edits = Fields(block, TEMPLATE_KEYS, f"template {name!r} of {fields.where}")
            words = template.get("words", {}) | edits.block("words", {})
            joined["templates"][name] = template | edits.values | {"words": words}
    return base | fields.values | joined


def _user_paths(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise TextclfError(f"the include path {folder} is not a folder")
    paths = {}
    for path in sorted(folder.rglob("*.yaml")):
        # Parsing is slow, and a folder may hold thousands of other files, as a .venv does.
        if path.is_file() and b"textclf_tasks" in path.read_bytes().replace(b"\0", b""):
            try:
                paths[str(read_yaml(path).get("task", path.stem))] = path
            except TextclfError:
                paths[path.stem] = path  # Asking for it then reports what is wrong with it.
    return paths
