"""Asks lm-eval whether it can read a task file. When it cannot, it skips the file in silence."""

from pathlib import Path

from lm_eval.tasks._yaml_loader import load_yaml

from textclf_tasks.errors import TextclfError


def check_loadable(path: Path) -> None:
    if path.suffix != ".yaml":
        raise TextclfError(f"lm-eval finds only files that end in .yaml; rename {path}")
    try:
        config = load_yaml(path, resolve_func=False)
    except Exception as error:
        raise TextclfError(f"lm-eval cannot read {path}: {error}") from error
    if not isinstance(config.get("task"), str):
        raise TextclfError(
            f"lm-eval reads the task's name in {path} as {config.get('task')!r}; quote it"
        )
    if b"!function" not in path.read_bytes().replace(b"\0", b""):
        raise TextclfError(f"the `class:` line of {path} needs `!function` before the name")
