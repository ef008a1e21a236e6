from pathlib import Path

import pytest

from textclf_tasks import Options, PromptPlan, TextclfError, load_task

TASK = """
task: described
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_demo
descriptions:
  Food: meals and {text}
  travel: trips
templates:
  direct:
    instruction: "Topics: {labels}."
    prompt: "{text}"
  reasoning:
    prompt: "{text}"
    generate: "Think first, then end with one of {labels}."
    descriptions: false
default_template: direct
"""
PLAIN = "food, sports, technology, travel"
DESCRIBED = "food (meals and {text}), sports, technology, travel (trips)"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(text=TASK, **options):
    path = Path(f"{len(text)}.yaml")
    path.write_text(text)
    task = load_task(path)
    return PromptPlan(task, Options.parse(task, options))


def prompt(**options):
    return plan(**options).methods[0].requests("Hi", [])[0].context


def test_the_first_list_of_labels_describes_them():
    assert prompt() == f"Topics: {DESCRIBED}.\n\nHi"
    assert prompt(mode="generate").count("(trips)") == 1
    assert "D (travel: trips)" in prompt(ask_for="letters")


def test_a_template_has_its_own_generate_line():
    assert prompt(template="reasoning") == "Hi"
    wanted = f"Think first, then end with one of {PLAIN}.\n\nHi"
    assert prompt(template="reasoning", mode="generate") == wanted


def test_a_description_is_signed():
    assert plan().wording_digest() != plan(TASK.replace("trips", "journeys")).wording_digest()


def test_a_description_of_no_class_is_refused():
    with pytest.raises(TextclfError, match="did you mean 'travel'"):
        plan(TASK.replace("travel:", "travels:"))


def test_a_new_task_lists_its_labels_once(textclf):
    rows = "".join(f"text {n},{('apples', 'pears')[n % 2]}\n" for n in range(20))
    Path("fruit.csv").write_text(f"text,label\n{rows}")
    textclf("new", "fruit", "--train", "fruit.csv")
    task = load_task("fruit.yaml")
    for template in task.templates:
        made = PromptPlan(task, Options.parse(task, {"template": template, "mode": "generate"}))
        assert made.methods[0].requests("Hi", [])[0].context.count("apples, pears") == 1
