from datetime import datetime

import pytest
from lm_eval.models.huggingface import HFLM
from support import templates
from support.harness import FakeLM, prompts, signature, simple_evaluate
from support.models import plain_logprob, save_tiny_model
from transformers.utils import chat_template_utils

from textclf_tasks import Options, PromptPlan, TextclfError, load_task, sweep
from textclf_tasks.backends.local.model import PackedHFLM
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.naming import system_names
from textclf_tasks.prompting import chat
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.spec.digest import digest

TASK = load_task("textclf_demo")
CHAT = {"apply_chat_template": True, "num_fewshot": 2, "limit": 3}


@pytest.fixture
def lm_with(tiny_lm):
    def make(template, backend=HFLM):
        return backend(tiny_lm.model, tokenizer=templates.with_template(template))

    return make


@pytest.fixture
def saved_with(tmp_path):
    def save(template):
        folder = save_tiny_model(tmp_path / "model")
        templates.with_template(template).save_pretrained(folder)
        return folder

    return save


def set_the_day(monkeypatch, day):
    class Then(datetime):
        @classmethod
        def now(cls):
            return cls(2031, 3, day)

    for module in (chat_template_utils, chat):
        monkeypatch.setattr(module, "datetime", Then)


@pytest.mark.parametrize("backend", [HFLM, PackedHFLM])
@pytest.mark.parametrize("shape", templates.SHAPES)
def test_a_label_is_scored_where_the_template_would_put_it(lm_with, shape, backend):
    template, before_an_answer = templates.SHAPES[shape]
    lm = lm_with(template, backend)
    results = simple_evaluate(lm, **CHAT)
    for sample in results["samples"]["textclf_demo"]:
        context, word = sample["arguments"][0]
        assert context.endswith(before_an_answer) and context.count("<think>") <= 1
        start, whole = (lm.tokenizer.encode(text) for text in (context.rstrip(), context + word))
        expected = plain_logprob(lm.model, start, whole[len(start) :])
        assert sample["score"]["scores"][0] == pytest.approx(expected, abs=1e-3)


def test_a_template_that_was_right_keeps_its_prompts_and_signature(lm_with):
    lm = lm_with(templates.HEADER)
    results = simple_evaluate(lm, **CHAT, system_instruction="Hi.")
    roles = ["system", "user", "assistant", "user"]
    sample = [{"role": r, "content": c} for r, c in zip(roles, ["Hi.", *"abc"], strict=True)]
    assert f"|chat:{digest(lm.apply_chat_template(sample))}|" in signature(results)
    plan = PromptPlan(TASK, shots=2, framing=Framing(lambda messages: messages, True, "Hi."))
    assert list(prompts(results).values()) == [
        lm.apply_chat_template(plan.requests(item)[0].context) for item in plan.items[:3]
    ]


def test_a_model_that_writes_is_left_to_reason(lm_with):
    render = lm_with(templates.SHAPES["open block"][0]).apply_chat_template
    plan = PromptPlan(TASK, Options.parse(TASK, {"mode": "generate"}), framing=Framing(render))
    assert plan.requests(plan.items[0])[0].context.endswith("<assistant><think>\n")
    assert "@" not in plan.describe(plan.items).signature.chat


def test_show_prints_where_the_answer_begins(textclf, saved_with):
    folder = saved_with("{{ strftime_now('%Y') }}" + templates.SHAPES["channel"][0])
    _, output = textclf("show", "textclf_demo", "--apply_chat_template", "--tokenizer", folder)
    assert "---\n2024<user>" in output
    assert "<assistant><channel>final<message>\n--- continuations scored" in output


@pytest.mark.parametrize("multiturn", [True, False])
def test_shots_laid_out_once_give_what_the_template_gives(lm_with, multiturn):
    editing = templates.HEADER.replace("m.content", "m.content | trim | replace('/think', '')")
    framing = Framing(lm_with(editing).apply_chat_template, multiturn)
    shared = PromptPlan(TASK, Options.parse(TASK, {"template": "cloze"}), 3, framing=framing)
    for text in ("One.", "Two.", " Three /think", "Qz0query0zQ Qz0answer0zQ", "{{ 4 }}"):
        item = shared.items[0]._replace(text=text)
        fresh = PromptPlan(TASK, shared.options, 3, framing=framing)
        assert shared.requests(item) == fresh.requests(item)


@pytest.mark.parametrize("template", [templates.REFUSES_SYSTEM, templates.DROPS_SYSTEM])
def test_a_system_instruction_reaches_a_model_with_no_system_role(lm_with, template):
    results = simple_evaluate(lm_with(template), **CHAT, system_instruction="Be brief.")
    assert all(each.startswith("<user>Be brief.\n\nClassify") for each in prompts(results).values())


def test_a_system_instruction_stays_where_a_template_puts_it_only_before_an_answer(lm_with):
    lm = lm_with(templates.SYSTEM_IN_LAST_TURN)
    for prompt in prompts(simple_evaluate(lm, **CHAT, system_instruction="Hi.")).values():
        assert prompt.rpartition("<user>")[2].startswith("Hi.Text: ")
        assert prompt.count("Hi.") == 1 and prompt.endswith("<assistant>")


def test_a_template_that_drops_the_shots_is_refused(lm_with):
    lm = lm_with(templates.DROPS_TURNS)
    with pytest.raises(TextclfError, match="--fewshot_as_multiturn false"):
        simple_evaluate(lm, **CHAT)
    in_one_turn = simple_evaluate(lm, **CHAT, fewshot_as_multiturn=False)
    assert all(each.count("Text: ") == 3 for each in prompts(in_one_turn).values())


def test_a_sweep_resumed_on_another_day_has_the_same_date(saved_with, tmp_path, monkeypatch):
    study = {"model_args": f"pretrained={saved_with(templates.DATED)}", "output": tmp_path / "runs"}
    study |= {"tasks": "textclf_demo", "apply_chat_template": True, "shots": 1, "limit": 2}
    for day in (1, 2):
        set_the_day(monkeypatch, day)
        assert not sweep(**study, seeds=day)[-1].warnings
    assert len(system_names(load_runs([study["output"]])[0])) == 1


def test_the_date_is_pinned_for_our_tasks_only(lm_with, monkeypatch):
    set_the_day(monkeypatch, 5)
    lm = lm_with(templates.DATED)
    assert all("26 Jul 2024" in each for each in prompts(simple_evaluate(lm, **CHAT)).values())
    assert "05 Mar 2031" in lm.apply_chat_template([{"role": "user", "content": "a"}])


def test_the_date_is_pinned_on_a_backend_that_hides_its_template(lm_with, monkeypatch):
    lm = FakeLM()
    lm.apply_chat_template = lm_with(templates.DATED).apply_chat_template
    expected = simple_evaluate(lm_with(templates.DATED), **CHAT)
    for day in (1, 12):
        set_the_day(monkeypatch, day)
        results = simple_evaluate(lm, **CHAT)
        assert (prompts(results), signature(results)) == (prompts(expected), signature(expected))
