from dataclasses import replace
from functools import partial

import pytest
from support.tasks import extended

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.corpora.corpus import Example
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.catalog import builtin_paths
from textclf_tasks.spec.task import Limits

TASK = load_task("textclf_demo")
SHOT = Example("s", "Soup.", "food", "")
INSTRUCTION = "Classify the topic of each text as one of: food, sports, technology, travel."


def plan(shots=0, seed=1, framing=None, task=TASK, **options):
    options = Options.parse(task, {"template": "instruction", **options})
    return PromptPlan(task, options, shots, seed, framing)


def signature(*args, **kwargs):
    made = plan(*args, **kwargs)
    return made.describe(made.items).signature


def as_messages(messages, **_):
    return messages


def tagged(messages, tag="", **_):
    return "".join(f"<{tag}{each['role']}>{each['content']}" for each in messages)


def test_a_plain_prompt():
    first, *_, last = plan().methods[0].requests("Goal!", [SHOT])
    assert first == (f"{INSTRUCTION}\n\nText: Soup.\nTopic: food\n\nText: Goal!\nTopic:", " food")
    assert last == (first.context, " travel")


def test_a_chat_prompt_in_many_turns_or_one():
    turns, word = (
        plan(framing=Framing(as_messages, True, "Be brief."))
        .methods[0]
        .requests("Goal!", [SHOT])[0]
    )
    assert word == "food"
    assert [(turn["role"], turn["content"]) for turn in turns] == [
        ("system", "Be brief."),
        ("user", f"{INSTRUCTION}\n\nText: Soup.\nTopic:"),
        ("assistant", "food"),
        ("user", "Text: Goal!\nTopic:"),
    ]
    single, _ = plan(framing=Framing(as_messages, False)).methods[0].requests("Goal!", [SHOT])[0]
    assert single == [
        {"role": "user", "content": plan().methods[0].requests("Goal!", [SHOT])[0][0]}
    ]


def test_a_channel_prompt_scores_the_text_after_the_label():
    request = plan(template="minimal", scoring="channel").methods[0].requests("Goal!", [SHOT])[1]
    assert request == ("Topic: food\nText: Soup.\n\nTopic: sports\nText:", " Goal!")


@pytest.mark.parametrize("text", ["{{ 7*7 }}", "123", "[1, 2]", "{text} {labels} {0}", "\\1 %s"])
def test_text_reaches_the_prompt_unchanged(text):
    request = plan(template="minimal").methods[0].requests(text, [SHOT._replace(text=text)])[0]
    assert request.context == f"Text: {text}\nTopic: food\n\nText: {text}\nTopic:"


def test_long_texts_are_cut_by_words_and_by_characters():
    limits = Limits(max_words=4, max_chars=20)
    assert shorten("one two, three", limits) == "one two, three"
    assert shorten("a b, c d e", limits) == "a b, c..."
    assert shorten("x" * 50, limits) == "x" * 20 + "..."


def test_all_that_can_change_a_score_changes_the_signature():
    reworded = {"instruction": replace(TASK.templates["instruction"], prompt="T: {text}")}
    signatures = [
        signature(4),
        signature(5),
        signature(4, seed=2),
        *(signature(4, **{key: value}) for key, value in [
            ("template", "cloze"), ("sampler", "random"), ("split", "dev"), ("order", 1),
            ("shot_labels", "random"), ("scoring", "channel"), ("calibration", "batch"),
            ("mode", "generate"), ("label_end", True), ("max_words", 5), ("max_chars", "all"),
        ]),
        *(signature(4, framing=Framing(*parts)) for parts in [
            (None, True, "Hi"), (tagged, True), (tagged, False), (partial(tagged, tag="/"), True),
        ]),
        *(signature(4, task=replace(TASK, **change)) for change in [
            {"version": 2}, {"max_words": 5}, {"templates": reworded},
        ]),
        plan(4).describe(plan().items[:10]).signature,
        plan(4).describe(plan().items[10:20]).signature,
    ]  # fmt: skip
    assert len(set(map(str, signatures))) == len(signatures)


def test_what_cannot_change_a_score_leaves_the_signature_alone():
    assert signature(0) == signature(0, seed=2, sampler="random", order=3, shot_labels="flipped")
    assert signature(4, sampler="nearest") == signature(4, seed=2, sampler="nearest")
    assert signature(1, per_class=True) == signature(4, framing=Framing(None, False))


def test_a_texts_quotation_marks_stay_with_it_where_the_label_comes_first(tmp_path):
    task = extended(tmp_path, 'templates: {minimal: {prompt: "Text: \\"{text}\\"\\nTopic:"}}')
    plan = PromptPlan(task, Options.parse(task, {"template": "minimal", "scoring": "channel"}), 1)
    item = plan.items[0]
    (shot,) = plan.shots.for_item(item)
    context = f'Topic: {shot.label}\nText: "{shot.text}"\n\nTopic: food\nText:'
    assert plan.requests(item)[0] == (context, f' "{item.text}"')


@pytest.mark.parametrize("name", builtin_paths())
def test_no_built_in_probe_starts_with_half_a_quotation(name):
    for template in load_task(name).templates.values():
        assert not (template.probe or template.split_prompt(template.prompt)[-1]).startswith('"')
