"""The manual's links lead somewhere, and its tables list what the code declares."""

import argparse
import inspect
import re
from ast import literal_eval
from dataclasses import fields
from operator import attrgetter

import pytest
from support.manual import PAGES, ROOT, section_of, text_of

import textclf_tasks
from textclf_tasks.backends.hosted.settings import ServerSettings
from textclf_tasks.cli.main import COMMANDS, build_parser
from textclf_tasks.lab.sweeps.study import STUDY_KEYS
from textclf_tasks.lab.sweeps.system_config import AXES
from textclf_tasks.lab.systems.baselines.catalog import SETTINGS
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.spec.options import DEFAULTS, OPTIONS
from textclf_tasks.spec.task import HARNESS_KEYS, OWN_KEYS

# Of lm_eval, Inspect, llama.cpp and the benchmarks.
OTHER_PROGRAMS_FLAGS = {
    *("--log_samples", "--use_cache", "--cache_requests"),
    *("--reasoning-effort", "--solver", "--epochs-reducer", "--system-message"),
    *("--model-base-url", "--cache", "--port", "--llama", "--forked", "--chat"),
}


def prose_of(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.S | re.M)


def rows_of(page, heading, table=0):
    tables = re.findall(r"(?:^\|.*\n)+", section_of(f"docs/reference/{page}.md", heading), re.M)
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in tables[table].splitlines()[2:]]


def names_in(cell):
    return re.findall(r"`-*([\w-]+)[^`]*`", cell)


def listed(page, heading, table=0):
    return {name for row in rows_of(page, heading, table) for name in names_in(row[0])}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in text_of("README.md")] == []


def test_every_flag_that_is_named_exists():
    actions = build_parser()._actions
    (commands,) = (each for each in actions if isinstance(each, argparse._SubParsersAction))
    ours = set()
    for parser in commands.choices.values():
        parser.error = lambda message: None  # Parsing makes a command declare its flags.
        parser.parse_known_args([])
        ours.update(flag for action in parser._actions for flag in action.option_strings)
    named = {flag for page in PAGES for flag in re.findall(r"(?<![\w-])--\w[\w-]*", text_of(page))}
    assert named - ours == OTHER_PROGRAMS_FLAGS


def test_every_option_is_listed_with_its_values_and_its_default_first():
    values = {}
    for row in rows_of("options", "Options"):
        names = names_in(row[0]) or list(values)[-1:]
        for name in names:
            values.setdefault(name, []).extend(names_in(row[1]))
    assert values.keys() == OPTIONS.keys()
    for name, option in OPTIONS.items():
        if option.choices():
            assert set(values[name]) == set(option.choices())
            assert DEFAULTS[name] in (values[name][0], None)


@pytest.mark.parametrize(
    ("page", "heading", "declared"),
    [
        ("installation", "Commands", COMMANDS),
        ("sweeps", "Axes", {*AXES, "shots", "seeds", "metadata"} - {"thresholds"}),
        ("task-files", "The task file", HARNESS_KEYS + OWN_KEYS),
        ("python", "Python API", [*textclf_tasks.__all__, "EvaluationCallback"]),
    ],
)
def test_a_table_lists_what_is_declared(page, heading, declared):
    assert listed(page, heading) == set(declared)


def test_every_call_of_the_python_api_has_the_parameters_that_are_shown():
    cells = (row[0] for row in rows_of("python", "Python API"))
    calls = [call for cell in cells for call in re.findall(r"`([\w.]+)\((.*?)\)`", cell)]
    assert len(calls) > 9
    for name, shown in calls:
        declared = inspect.signature(attrgetter(name)(textclf_tasks))
        arguments = [each for each in shown.split(", ") if not each.startswith("**")]
        by_name = dict(each.split("=") for each in arguments if "=" in each)
        declared.bind(*arguments[: len(arguments) - len(by_name)], **by_name)
        assert {key: literal_eval(value) for key, value in by_name.items()} == {
            key: declared.parameters[key].default for key in by_name
        }


def test_every_key_of_a_study_is_listed():
    keys = listed("sweeps", "Study files") | listed("sweeps", "Axes") - {"metadata"}
    assert keys == set(STUDY_KEYS)


def test_every_argument_of_the_hosted_backend_is_listed():
    names = listed("hosted", "Hosted models and written answers")
    assert names == {each.name for each in fields(ServerSettings)}


@pytest.mark.parametrize(
    ("kind", "table"), [("sampler", 0), ("calibration", 0), ("system", 1)], ids=str
)
def test_every_keyword_of_a_plug_in_is_listed(kind, table):
    parameters = inspect.signature(getattr(textclf_tasks, f"register_{kind}")).parameters
    assert listed("plugins", f"{kind.title()}s", table) == parameters.keys() - {"name", "version"}


def test_every_baseline_and_setting_is_described():
    kinds = (listed("baselines", heading) for heading in ("Classical", "Encoders", "Neural"))
    assert set().union(*kinds) == BASELINES.builtins().keys()
    assert SETTINGS.keys() <= set(re.findall(r"--(\w+)", text_of("docs/reference/baselines.md")))
