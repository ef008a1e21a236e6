"""A prompt that does not fit the model's context is never scored."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support.command import HEAD, lm_eval
from support.models import tokenizer
from support.runs import make_run, save
from transformers import GPT2LMHeadModel

from textclf_tasks import Options, PromptPlan, TextclfError, load_task, read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.run import RunDetails

TASK = load_task("textclf_demo")
ITEMS = 12


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def longest(shots, seed=1234, **options):
    """The reference: the tokens that the model must read for the longest request."""
    plan = PromptPlan(TASK, Options.parse(TASK, options), shots, seed)
    requests = (each for item in plan.items[:ITEMS] for each in plan.requests(item))
    written = plan.generation.get("max_gen_toks", -1)  # A label's last token is not read.
    return written + max(len(tokenizer().encode(text + (end or ""))) for text, end in requests)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("hf", {}),
        ("hf_plain", {}),
        ("textclf_hf", {"items_per_block": 4}),
        ("hf", {"mode": "generate"}),
        ("hf", {"per_class": True}),
        ("hf", {"ordering": "local_entropy"}),
    ],
)
def test_the_run_stops_before_any_scoring_and_names_the_shots_that_fit(
    tiny_model, monkeypatch, model, options
):
    def run(shots, context):
        flags = f"--num_fewshot={shots}", f"--limit={ITEMS}"
        return lm_eval(
            f"pretrained={tiny_model},max_length={context}", *flags, model=model, **options
        )

    context = longest(3, **options)
    with monkeypatch.context() as patch:
        patch.setattr(GPT2LMHeadModel, "forward", None)
        for room, fit in ((context, 3), (context - 1, 2)):
            with pytest.raises(
                TextclfError, match=f"^with 7 shots.*; {fit} would. Use --num_fewshot {fit}"
            ):
                run(7, room)
    if "ordering" not in options:  # Its probing texts may be longer than the items.
        assert len(run(3, context).samples()) == ITEMS


def test_where_a_text_alone_does_not_fit_the_most_words_that_do_are_named(tiny_model):
    arguments = f"pretrained={tiny_model},max_length={longest(0) - 8}", f"--limit={ITEMS}"
    with pytest.raises(TextclfError, match="even with no shots") as refusal:
        lm_eval(*arguments)
    words = int(re.search(r"max_words=(\d+)", str(refusal.value))[1])
    assert longest(0, max_words=words) <= longest(0) - 8 < longest(0, max_words=words + 1)
    assert f"max_words:{words}" in lm_eval(*arguments, max_words=words).signature()


@pytest.mark.parametrize("shards", [["1/1"], ["1/2", "2/2"]])
def test_a_sweep_skips_a_count_for_all_its_seeds_and_runs_the_rest(textclf, tiny_model, shards):
    lengths = [longest(6, seed) for seed in (1, 2, 3)]
    assert min(lengths) < max(lengths)  # so one seed alone would fit
    flags = ["sweep", f"--model_args=pretrained={tiny_model},max_length={min(lengths)}"]
    flags += ["--tasks=textclf_demo", "--shots=1,6", "--seeds=1,2,3", f"--limit={ITEMS}"]
    foreseen = textclf(*flags, "--dry_run")[1]
    assert (foreseen.count("skip "), foreseen.count("with 6 shots, the prompts")) == (3, 1)
    statuses, outputs = zip(*(textclf(*flags, f"--shard={each}") for each in shards), strict=True)
    assert statuses[0] == 0 and "Skipped: " in outputs[-1] and "; 5 would." in outputs[-1]
    assert [run.signature.shots for run in saved()] == [1, 1, 1]


def saved():
    return list(map(read_run, Path("runs").rglob("*.parquet")))


def test_a_sweep_in_python_says_what_it_skipped(tiny_model):
    arguments = f"pretrained={tiny_model},max_length=200"
    with pytest.warns(UserWarning, match="Skipped: with 30 shots"):
        results = sweep(model_args=arguments, tasks="textclf_demo", shots="0,30", limit=ITEMS)
    assert [(each.status, bool(each.error)) for each in results] == [("ran", 0), ("skipped", 1)]


@pytest.mark.parametrize("mode", ["logprob", "generate"])
def test_predict_marks_a_row_that_does_not_fit_and_goes_on(textclf, tiny_model, mode):
    arguments = f"pretrained={tiny_model},max_length={longest(0, mode=mode)}"
    (result,) = sweep(model_args=arguments, tasks="textclf_demo", limit=ITEMS, mode=mode)
    texts = [item.text for item in PromptPlan(TASK).items[:2]]
    pd.DataFrame({"text": [texts[0], "zq" * 150, texts[1]]}).to_csv("new.csv", index=False)
    flags = f"--model_args={arguments}", "--output=out.csv"
    assert textclf("predict", result.path, "new.csv", *flags)[0] == 0
    table, run = pd.read_csv("out.csv", keep_default_na=False), read_run(result.path)
    assert list(table.reason == "the prompt is too long for the model") == [False, True, False]
    first, second = ([*TASK.labels.names, ""][each] for each in run.pred[:2])
    assert list(table.prediction) == [first, "", second]


def test_a_stored_run_that_was_cut_opens_and_is_neither_ranked_nor_plotted(textclf, tmp_path):
    fit = RunDetails(shots_fit={"fewest": 3, "most": 4, "share_short": 1.0})
    save(
        tmp_path,
        *(make_run(name, 0.5, shots=2) for name in ("short", "whole")),
        replace(make_run("short", 0.9, shots=8), share_cut=1.0, details=fit),
        replace(make_run("once", 0.8, shots=8), share_cut=0.02),
        make_run("whole", 0.3, shots=8),
    )
    report = build_report([tmp_path])
    entries = report.boards[1].tasks["textclf_demo"].entries
    assert {name: entry.rank for name, entry in entries.items()} == {
        "whole": 1,
        "short": None,
        "once": None,
    }
    lines = report.plots[0].charts[0].lines
    assert {name: [x for x, _ in line] for name, line in lines.items()} == {
        "whole": [2, 8],
        "short": [2],
    }
    _, output = textclf("report", tmp_path, "--output", tmp_path / "report")
    assert "90.0\u2020" in output and "Not ranked, because prompts were cut" in output
    assert textclf("summary", tmp_path, "--csv=runs.csv")[0] == 0
    assert pd.read_csv("runs.csv").shots_fit.dropna().tolist() == [3]


def test_the_words_that_are_named_leave_room_for_the_shots(tiny_model):
    Path("t.yaml").write_text(f"task: t\n{HEAD}extends: textclf_demo\ndefault_template: minimal")
    context = longest(0, template="minimal") - 1
    arguments = (
        f"pretrained={tiny_model},max_length={context}",
        f"--limit={ITEMS}",
        "--num_fewshot=1",
    )
    with pytest.raises(TextclfError, match=r"even with no shots.*To fit 1 shot") as refusal:
        lm_eval(*arguments, tasks="t.yaml")
    name, most = re.search(r"(max_\w+)=(\d+)", str(refusal.value)).groups()
    assert "shots:1" in lm_eval(*arguments, tasks="t.yaml", **{name: int(most)}).signature("t")


def test_the_count_that_is_named_fits_every_task_of_the_run(tiny_model):
    for name, words in (("a", 2), ("b", 70), ("c", 4)):
        Path(f"{name}.yaml").write_text(
            f"task: {name}\n{HEAD}extends: textclf_demo\nmax_words: {words}"
        )
    arguments = (
        f"pretrained={tiny_model},max_length={longest(3)}",
        f"--limit={ITEMS}",
        "--include_path=.",
    )
    with pytest.raises(TextclfError, match=r"prompts of b do not.*; 3 would"):
        lm_eval(*arguments, "--num_fewshot=30", tasks="a,b,c")
    assert len(lm_eval(*arguments, "--num_fewshot=3", tasks="a,b,c").results["results"]) == 3
