"""From the `config` that lm-eval hands a task to our `TaskSpec`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.catalog import load_task, task_from_config
from textclf_tasks.spec.fields import read_yaml
from textclf_tasks.spec.task import HARNESS_KEYS, TaskSpec


def spec_from(config: Mapping[str, Any]) -> TaskSpec:
    """Reads the YAML file again, because lm-eval has made False of `no` and 1 of `01`."""
    path = _source_file(config)
    if path is None:
        return task_from_config({key: config[key] for key in config if key != "metadata"}, None)
    in_file = read_yaml(path)
    for key in config.keys() - set(HARNESS_KEYS):
        if key not in in_file or (isinstance(config[key], str) and config[key] != in_file[key]):
            raise TextclfError(
                f"{key!r} cannot be set on {config.get('task')} from outside its YAML file; "
                "write a task that `extends` it, or set an option under `metadata`"
            )
    return load_task(path)


def _source_file(config: Mapping[str, Any]) -> Path | None:
    source = Path(config.get("metadata", {}).get("config_source", "inline"))
    if source.is_file():
        return source
    # Under `--tasks my.yaml` lm-eval forgets the path, which relative data paths need.
    for argument in sys.argv[1:]:
        for path in map(Path, argument.removeprefix("--tasks=").split(",")):
            is_yaml = path.suffix == ".yaml" and path.is_file()
            if is_yaml and read_yaml(path).get("task") == config.get("task"):
                return path
    return None
