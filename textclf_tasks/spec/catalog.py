"""Finds tasks by name or path, without lm-eval's slow index."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.fields import Fields, read_yaml
from textclf_tasks.spec.task import HARNESS_KEYS, OWN_KEYS, TASK_CLASS, TaskSpec, parse_task

GROUP = "textclf"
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
    return {path.stem: path for path in sorted(TASK_CONFIGS.glob(f"{GROUP}_*.yaml"))}


def suite() -> list[str]:
    """Returns the names of the six tasks in the group."""
    return list(read_yaml(TASK_CONFIGS / f"{GROUP}.yaml")["task"])


def load_task(name_or_path: str | Path, include_path: str | Path | None = None) -> TaskSpec:
    """Loads a task by its name, built in or under `include_path`, or by its YAML file's path."""
    path = Path(name_or_path)
    if path.suffix.lower() not in YAML_SUFFIXES:
        paths = builtin_paths() | (_user_paths(Path(include_path)) if include_path else {})
        if name_or_path == GROUP:
            raise TextclfError(f"{GROUP} is a group; name one of its tasks: {', '.join(suite())}")
        path = paths[choose("task", str(name_or_path), paths)]
    config = read_yaml(path)
    if "task" not in config or config.get("class") != TASK_CLASS:
        raise TextclfError(
            f"{path} needs these two lines, in lower case, for lm-eval to find it:\n"
            f"  task: NAME\n  class: !function {TASK_CLASS}"
        )
    return task_from_config(config, path.resolve())


def load_tasks(names: Iterable[str], include_path: str | Path | None = None) -> list[TaskSpec]:
    """Loads several tasks, each once. The group's name stands for its six."""
    tasks: dict[str, TaskSpec] = {}
    for name in names:
        for member in suite() if name.casefold() == GROUP else [name]:
            task = load_task(member, include_path)
            if tasks.setdefault(task.name, task) != task:
                raise TextclfError(f"two different tasks are named {task.name!r}; rename one")
    return list(tasks.values())


def task_from_config(config: Mapping[str, Any], path: Path | None) -> TaskSpec:
    fields = Fields(config, HARNESS_KEYS + OWN_KEYS, str(path or config.get("task")))
    if "extends" not in fields:
        return parse_task(config, path)
    builtin = builtin_paths()
    base = read_yaml(builtin[choose("task", fields.text("extends"), builtin, "under `extends`")])
    del base["title"]
    if "labels" in fields or "dataset" in fields:  # These speak of the base's classes.
        base |= {"about": "", "rivals": {}}
    rivals = base.get("rivals", {}) | fields.block("rivals", {})
    templates = base["templates"] | fields.block("templates", {})
    metadata = base["metadata"] | fields.block("metadata", {})
    joined = {"templates": templates, "rivals": rivals, "metadata": metadata}
    return parse_task(base | fields.values | joined, path)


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
