import pytest

from textclf_tasks.cli.main import build_parser
from textclf_tasks.lab.sweeps.configs.system import AXES
from textclf_tasks.spec.options import DEFAULTS, OPTIONS, Form


@pytest.mark.parametrize("name", [name for name in OPTIONS if OPTIONS[name].form is Form.LIST])
def test_an_options_flags_and_axis_follow_from_its_declaration(name):
    shown = build_parser().parse_args(["show", "task", f"--{name}=x"])
    swept = build_parser().parse_args(["sweep", f"--{name}=x,y"])
    assert vars(shown)[name] == "x"
    assert {AXES[axis] for axis in AXES if vars(swept).get(axis) == "x,y"} == {name}
    assert DEFAULTS[name] is None or OPTIONS[name].choices()[:1] in ([], [DEFAULTS[name]])
