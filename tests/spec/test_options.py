import pytest

from textclf_tasks.cli.main import build_parser
from textclf_tasks.lab.sweeps.model_configs import MODEL_KEYS
from textclf_tasks.lab.sweeps.system_config import AXES
from textclf_tasks.spec.options import DEFAULTS, OPTIONS, Form


@pytest.mark.parametrize("name", [name for name in OPTIONS if OPTIONS[name].form is Form.LIST])
def test_an_options_flags_and_axis_follow_from_its_declaration(name):
    shown = build_parser().parse_args(["show", "task", f"--{name}=x"])
    swept = build_parser().parse_args(["sweep", f"--{name}=x,y"])
    assert vars(shown)[name] == "x"
    assert {AXES[axis] for axis in AXES if vars(swept).get(axis) == "x,y"} == {name}
    assert DEFAULTS[name] is None or OPTIONS[name].choices()[:1] in ([], [DEFAULTS[name]])


@pytest.mark.parametrize("name", [name for name in OPTIONS if OPTIONS[name].row])
def test_each_value_that_names_a_row_declares_its_meaning(name):
    option = OPTIONS[name]
    others = [value for value in option.choices() if value != DEFAULTS[name]]
    assert [value for value in others if not option.meaning_of(value).endswith(".")] == []


def test_an_option_says_whether_a_model_of_a_study_may_set_it():
    assert set(MODEL_KEYS) & set(OPTIONS) == {name for name in OPTIONS if OPTIONS[name].per_model}
