import pytest
import transformers
from lm_eval.models.huggingface import HFLM
from support import templates
from support.families import T5
from support.harness import FakeLM, gold_and_pred, signature, simple_evaluate
from support.models import random_model, tokenizer

from textclf_tasks import Options, PromptPlan, TextclfError, load_task, read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.prompting.framing import Framing

TASK = load_task("textclf_demo")


@pytest.fixture
def cards(tmp_path):
    (tmp_path / "cards.yaml").write_text(
        "task: cards\nclass: !function textclf_tasks.harness.task.ClassificationTask\n"
        "extends: textclf_demo\nlabels: {food: card, sports: card stolen, technology: a, travel: b}"
    )
    return tmp_path / "cards.yaml"


def test_a_label_that_starts_with_another_can_win(cards):
    # The model is sure of "card", and then nine to one that it goes on.
    logprobs = {" card": -0.01, " card\n": -2.3, " card stolen": -0.1, " card stolen\n": -0.11}
    lm = FakeLM(lambda _, ending: logprobs.get(ending, -9))
    ended, bare = (
        simple_evaluate(lm, "cards", options, cards.parent, limit=2)
        for options in ({}, {"label_end": False})
    )
    assert (gold_and_pred(ended, "cards")[1], gold_and_pred(bare, "cards")[1]) == ([1, 1], [0, 0])
    assert signature(ended, "cards").endswith("|label_end:True")
    assert "label_end" not in signature(simple_evaluate(lm, limit=1))


@pytest.mark.parametrize(("shape", "ending"), [("header", "card</s>"), ("colon", "card\n")])
def test_in_a_chat_the_template_says_how_an_answer_ends(cards, tiny_lm, shape, ending):
    lm = HFLM(tiny_lm.model, tokenizer=templates.with_template(templates.SHAPES[shape][0]))
    task = load_task(cards)
    options = Options.parse(task, {"calibration": "pmi"})
    plan = PromptPlan(task, options, framing=Framing(lm.apply_chat_template))
    assert plan.requests(plan.items[0])[0][1] == plan.probes(plan.items[0])[0][1] == ending


def test_an_encoder_decoder_ends_an_answer_with_its_end_token(cards, textclf):
    model = random_model("t5", transformers.AutoModelForSeq2SeqLM, decoder_start_token_id=2, **T5)
    lm = HFLM(model, tokenizer=tokenizer("ended"), backend="seq2seq")
    (sample,) = simple_evaluate(lm, "cards", folder=cards.parent, limit=1)["samples"]["cards"]
    assert sample["arguments"][0][1] == " card</s>"
    for part in (model.config, tokenizer("ended")):
        part.save_pretrained(cards.parent / "t5")
    assert "' card</s>'" in textclf("show", cards, "--tokenizer", cards.parent / "t5")[1]


def test_only_what_departs_from_a_tasks_default_is_in_a_rows_name(cards, tmp_path):
    grid = {"model": "dummy", "tasks": [cards, "textclf_demo"], "limit": 4}
    sweep(**grid, label_end="true,false", output=tmp_path / "runs")
    tasks = build_report([tmp_path / "runs"]).boards[0].tasks
    assert {name: set(column.entries) for name, column in tasks.items()} == {
        "cards": {"dummy", "dummy [label_end=False]"},
        "textclf_demo": {"dummy", "dummy [label_end=True]"},
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, 70),
        ({"max_words": 5}, 5),
        ({"max_chars": 40}, 10),
        ({"max_words": 200}, 200),
        ({"max_words": 200, "max_chars": 400}, 100),
        ({"max_words": "all"}, 900),
        ({"max_chars": "ALL"}, 900),
        ({"max_chars": "all", "max_words": 80}, 80),
    ],
    ids=str,
)
def test_a_run_sets_where_texts_are_cut(options, words):
    plan = PromptPlan(TASK, Options.parse(TASK, options))
    assert plan.requests(plan.items[0]._replace(text="zzz " * 900))[0][0].count("zzz") == words


def test_limits_are_an_axis_and_the_tasks_own_sign_as_before(tmp_path):
    cells = sweep(model="dummy", tasks="textclf_demo", max_words="70,5,all", output=tmp_path)
    plan = PromptPlan(TASK)
    assert read_run(cells[0].path).signature == plan.describe(plan.items).signature
    assert set(build_report([tmp_path]).boards[0].systems()) == {
        *("dummy", "dummy [max_words=5]", "dummy [max_words=all, max_chars=all]")
    }
    with pytest.raises(TextclfError, match="from 1, or all"):
        Options.parse(TASK, {"max_words": 0})
