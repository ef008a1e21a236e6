import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import textclf_tasks

PACKAGE = Path(textclf_tasks.__file__).parent
SHARED = ["errors", "grouping", "atomic_write"]
CORE = ["spec", "corpora", "prompting", "scoring"]
LAB = [f"lab/{name}" for name in ("runs", "analysis", "systems", "sweeps", "report", "own_data")]
PLUGIN = ["lm_eval_workarounds", "backends/local", "backends/hosted", "harness", "adapters"]
STAGES = [*SHARED, *CORE, *PLUGIN, *LAB, "cli"]


def stage_of(parts):
    return "/".join(parts[:2]) if parts[0] in ("lab", "backends") else parts[0]


def imports_in(path):
    """Every name that a file imports, also inside a function or only for types."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def imports_of(stage):
    for path in [*PACKAGE.glob(f"{stage}.py"), *PACKAGE.glob(f"{stage}/**/*.py")]:
        yield from imports_in(path)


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
    assert "lm_eval" not in libraries or stage in (*PLUGIN, "lab/systems")
    assert "torch" not in libraries or stage in ("backends/local", "lab/systems")


def test_no_imports_form_a_cycle():
    def files_of(parts):
        named = (PACKAGE.joinpath(*each).with_suffix(".py") for each in (parts[1:], parts[1:-1]))
        return filter(Path.is_file, named) if parts[0] == "textclf_tasks" else ()

    graph = {
        path: {file for parts in imports_in(path) for file in files_of(parts)}
        for path in PACKAGE.rglob("*.py")
    }
    assert sum(map(len, graph.values())) > len(graph)
    TopologicalSorter(graph).prepare()  # raises on a cycle


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        (r"runs\.upgrade import", {"record"}),
        (r"walk_stack|^ +[^\s\"].*sys\.argv|^class \w+\((dict|tuple)\[", {"lm_eval_workarounds"}),
        (r"isinstance\([\w.]+, Baseline\)", set()),
    ],
)
def test_a_special_case_is_known_in_few_places(pattern, files):
    texts = {path: path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
    assert {path.stem for path in texts if re.search(pattern, texts[path], re.M)} == files
