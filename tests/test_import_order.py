import ast
from pathlib import Path

import pytest

import textclf_tasks

PACKAGE = Path(textclf_tasks.__file__).parent
SHARED = ["errors", "grouping", "atomic_write"]
CORE = ["spec", "corpora", "prompting", "scoring"]
STAGES = [*SHARED, *CORE, "harness", "runs", "systems", "sweeps"]
STAGES += ["predicting", "authoring", "report", "cli"]


def imports_of(stage):
    """Every module that a stage imports, also inside a function or only for types."""
    for path in [*PACKAGE.glob(f"{stage}.py"), *PACKAGE.glob(f"{stage}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def test_every_module_belongs_to_a_stage():
    found = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {name.removesuffix(".py") for name in found} == {"__init__", *STAGES}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_earlier_ones(stage):
    imports = list(imports_of(stage))
    ours = {parts[1] for parts in imports if parts[0] == "textclf_tasks"}
    assert ours <= set(STAGES[: STAGES.index(stage) + 1])
    libraries = {parts[0] for parts in imports}
    assert ("lm_eval" in libraries) == (stage == "harness")
    assert stage not in SHARED + CORE or "torch" not in libraries
