import ast
import re
from pathlib import Path

import pytest

import textclf_tasks

PACKAGE = Path(textclf_tasks.__file__).parent
SHARED = ["errors", "grouping", "atomic_write"]
CORE = ["spec", "corpora", "prompting", "scoring"]
LAB = [f"lab/{name}" for name in ("records", "systems", "sweeps", "report", "own_data")]
STAGES = [*SHARED, *CORE, "backends/local", "harness", "adapters", "backends/hosted", *LAB, "cli"]


def stage_of(parts):
    return "/".join(parts[:2]) if parts[0] in ("lab", "backends") else parts[0]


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
    paths = (path.relative_to(PACKAGE).with_suffix("") for path in PACKAGE.rglob("*.py"))
    assert {stage_of(path.parts) for path in paths} == {
        "__init__",
        "lab/__init__",
        "backends/__init__",
        *STAGES,
    }


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_earlier_ones(stage):
    imports = list(imports_of(stage))
    ours = {stage_of(parts[1:]) for parts in imports if parts[0] == "textclf_tasks"}
    assert ours <= set(STAGES[: STAGES.index(stage) + 1])
    libraries = {parts[0] for parts in imports}
    assert "lm_eval" not in libraries or stage.startswith(("harness", "backends", "lab/systems"))
    assert "torch" not in libraries or stage in ("backends/local", "lab/systems")


@pytest.mark.parametrize(
    ("module", "importers"),
    [
        ("format_1", {"record", "lm_eval_output", "store"}),  # where records are read and found
        ("ordering", {"shots"}),
    ],
)
def test_a_special_case_is_known_in_few_places(module, importers):
    importing = re.compile(rf"^ *from textclf_tasks\S*[. ](import )?{module}\b", re.MULTILINE)
    paths = PACKAGE.rglob("*.py")
    assert {path.stem for path in paths if importing.search(path.read_text("utf-8"))} == importers
